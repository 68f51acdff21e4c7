// Facts about element types and shapes.
#include "ir/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum type_kind { OTHER, SIGNED, UNSIGNED, FLOAT };

static const struct type_info {
    const char *name;
    size_t size;
    enum type_kind kind;
} types[VYRE_TYPE_COUNT] = {
    [VYRE_VOID] = {"void", 0, OTHER}, [VYRE_BOOL] = {"bool", 1, OTHER},
    [VYRE_I8] = {"i8", 1, SIGNED},    [VYRE_U8] = {"u8", 1, UNSIGNED},
    [VYRE_I16] = {"i16", 2, SIGNED},  [VYRE_U16] = {"u16", 2, UNSIGNED},
    [VYRE_I32] = {"i32", 4, SIGNED},  [VYRE_U32] = {"u32", 4, UNSIGNED},
    [VYRE_I64] = {"i64", 8, SIGNED},  [VYRE_U64] = {"u64", 8, UNSIGNED},
    [VYRE_F16] = {"f16", 2, FLOAT},   [VYRE_BF16] = {"bf16", 2, FLOAT},
    [VYRE_F32] = {"f32", 4, FLOAT},
};

static const struct type_info *info(vyre_type type) {
    return &types[(unsigned)type < VYRE_TYPE_COUNT ? type : VYRE_VOID];
}

const char *vyre_type_name(vyre_type type) {
    return info(type)->name;
}

vyre_type vyre_type_named(const char *name) {
    for (vyre_type type = VYRE_BOOL; name && type < VYRE_TYPE_COUNT; type++)
        if (strcmp(name, types[type].name) == 0)
            return type;
    return VYRE_VOID;
}

size_t vyre_type_size(vyre_type type) {
    return info(type)->size;
}

bool vyre_type_is_float(vyre_type type) {
    return info(type)->kind == FLOAT;
}

bool vyre_type_is_int(vyre_type type) {
    return info(type)->kind == SIGNED || info(type)->kind == UNSIGNED;
}

bool vyre_type_is_signed(vyre_type type) {
    return info(type)->kind == SIGNED;
}

const struct vyre_shape vyre_single = {0};

int64_t vyre_shape_count(const struct vyre_shape *shape) {
    shape = shape ? shape : &vyre_single;
    if (shape->rank < 0 || shape->rank > VYRE_MAX_RANK)
        return -1;
    // An empty array's other dimensions are bounded too, so that no product of them overflows.
    int64_t product = 1;
    bool empty = false;
    for (int i = 0; i < shape->rank; i++) {
        int64_t dim = shape->dims[i];
        if (dim < 0 || dim > VYRE_MAX_ELEMENTS / product)
            return -1;
        empty |= dim == 0;
        product *= dim ? dim : 1;
    }
    return empty ? 0 : product;
}

bool vyre_shape_equal(const struct vyre_shape *a, const struct vyre_shape *b) {
    a = a ? a : &vyre_single;
    b = b ? b : &vyre_single;
    return a->rank == b->rank && a->rank >= 0 && a->rank <= VYRE_MAX_RANK &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

int64_t vyre_shape_span(const struct vyre_shape *shape, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape->dims[i];
    return product;
}

bool vyre_shape_unify(const struct vyre_shape *a, const struct vyre_shape *b,
                      struct vyre_shape *out) {
    struct vyre_shape joint = a->rank > b->rank ? *a : *b;
    const struct vyre_shape *shorter = a->rank > b->rank ? b : a;
    for (int i = 0; i < shorter->rank; i++) {
        int64_t *dim = &joint.dims[joint.rank - shorter->rank + i];
        if (*dim == 1)
            *dim = shorter->dims[i];
        else if (shorter->dims[i] != 1 && shorter->dims[i] != *dim)
            return false;
    }
    *out = joint;
    return true;
}

struct vyre_phrase vyre_shape_phrase(vyre_type type, const struct vyre_shape *shape) {
    struct vyre_phrase phrase;
    int at = sprintf(phrase.text, "%s[", type ? vyre_type_name(type) : "");
    for (int i = 0; i < shape->rank; i++)
        at += sprintf(phrase.text + at, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    sprintf(phrase.text + at, "]");
    return phrase;
}
