// Arithmetic on shapes, and their spelling in messages.
#pragma once

#include <vyre/types.h>

// The shape of a single value.
extern const struct vyre_shape vyre_single;

// The product of dimensions first..end of a valid shape.
int64_t vyre_shape_span(const struct vyre_shape *shape, int first, int end);

// The shape that both broadcast to, if there is one. `out` may be either of them.
bool vyre_shape_unify(const struct vyre_shape *a, const struct vyre_shape *b,
                      struct vyre_shape *out);

// Text that is returned by value, to be used within the same expression.
struct vyre_phrase {
    char text[256];
};

// "f32[2, 3]", or "[2, 3]" for VYRE_VOID.
struct vyre_phrase vyre_shape_phrase(vyre_type type, const struct vyre_shape *shape);

static inline bool vyre_type_is_half(vyre_type type) {
    return type == VYRE_F16 || type == VYRE_BF16;
}

// The type that it is computed in.
static inline vyre_type vyre_register_type(vyre_type type) {
    return vyre_type_is_half(type) ? VYRE_F32 : type;
}

// What an element takes in shared memory or in a thread's array.
static inline size_t vyre_slot_size(vyre_type type) {
    return vyre_type_size(type) == 8 ? 8 : 4;
}

// The unsigned type of the same size.
static inline vyre_type vyre_bits_type(vyre_type type) {
    static const vyre_type bits[] = {[1] = VYRE_U8, [2] = VYRE_U16, [4] = VYRE_U32, [8] = VYRE_U64};
    return bits[vyre_type_size(type)];
}
