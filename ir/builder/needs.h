// The checks that the validator's rules are made of. Each fails the builder if it returns false.
#pragma once

#include "ir/builder/state.h"

// An instruction that is being validated. Its operands exist and are in scope, and there are as
// many as the operation takes.
struct vyre_draft {
    vyre_builder *b;
    unsigned op;
    const char *name; // Of the operation.
    const vyre_value *args;
    const int64_t *attrs;
    size_t arg_count, attr_count;

    // The rule sets these. The type starts as the one asked for, and the shape as a single value.
    vyre_type type;
    struct vyre_shape shape;
};

static inline const struct vyre_instr *vyre_operand(const struct vyre_draft *d, size_t i) {
    return &d->b->instrs.items[d->args[i]];
}

// Fails with a cause that starts with the operation's name, and returns false.
bool vyre_reject(struct vyre_draft *d, vyre_status code, const char *fix, const char *cause, ...)
    __attribute__((format(printf, 4, 5)));
#define VYRE_OPERAND_TEXT(d, i) (vyre_describe((d)->b, (d)->args[i]).text)

#define VYRE_FIX_SHAPES "Check the operands' shapes against the op's description."
// Rejects the shapes of operands 0 and i. `why` completes a sentence about the two.
bool vyre_mismatch(struct vyre_draft *d, size_t i, const char *why);

enum vyre_type_class {
    VYRE_BOOLS = 1,
    VYRE_INTS = 2,
    VYRE_FLOATS = 4,
    VYRE_NUMBERS = VYRE_INTS | VYRE_FLOATS,
    VYRE_ANY_TYPE = VYRE_BOOLS | VYRE_NUMBERS
};

bool vyre_need_attrs(struct vyre_draft *d, size_t count);
// The type asked for is an element type.
bool vyre_need_typed(struct vyre_draft *d);
// Operand i is a value, rather than memory or a variable, with a type of one of these classes.
bool vyre_need_value(struct vyre_draft *d, size_t i, unsigned classes);
// Likewise, and it is a single value.
bool vyre_need_single(struct vyre_draft *d, size_t i, unsigned classes);
// Operand i is a value of the type that operand `model` has.
bool vyre_need_same_type(struct vyre_draft *d, size_t model, size_t i);
bool vyre_need_same_shape(struct vyre_draft *d, size_t model, size_t i);
// Operand i is a buffer that may be written or, if `any_memory`, shared memory or a thread's array.
bool vyre_need_writable(struct vyre_draft *d, size_t i, bool any_memory);
// The first attribute is an operation that can reduce operand 0.
bool vyre_need_reducer(struct vyre_draft *d);
// Takes the shape from the attributes, from `first` on.
bool vyre_read_dims(struct vyre_draft *d, size_t first);
