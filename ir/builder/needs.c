// The checks that rules are made of.
#include "ir/builder/needs.h"

#include "ir/base/fail.h"

#include <inttypes.h>

bool vyre_reject(struct vyre_draft *d, vyre_status code, const char *fix, const char *cause, ...) {
    struct vyre_error error;
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(&error, code, fix, cause, arguments);
    va_end(arguments);
    return vyre_refuse(d->b, code, fix, "%s: %s", d->name, error.cause);
}

bool vyre_need_attrs(struct vyre_draft *d, size_t count) {
    return d->attr_count == count ||
           vyre_reject(d, VYRE_E_PROGRAM, "Give the attributes that <vyre/opcodes.h> lists.",
                       "it takes %zu attributes, not %zu", count, d->attr_count);
}

bool vyre_need_typed(struct vyre_draft *d) {
    return vyre_type_size(d->type) ||
           vyre_reject(d, VYRE_E_TYPE, "Use one of bool, i8 to u64, f16, bf16 and f32.",
                       "element type %d does not exist", (int)d->type);
}

static bool is_value(const vyre_builder *b, const struct vyre_instr *instr) {
    switch (instr->op) {
    case VYRE_OP_BUFFER:
        return b->body.level == VYRE_TENSOR;
    case VYRE_OP_VAR:
    case VYRE_OP_SHARED:
    case VYRE_OP_ARRAY:
        return false;
    default:
        return instr->type != VYRE_VOID;
    }
}

static unsigned class_of(vyre_type type) {
    if (type == VYRE_BOOL)
        return VYRE_BOOLS;
    return vyre_type_is_int(type) ? VYRE_INTS : VYRE_FLOATS;
}

bool vyre_need_value(struct vyre_draft *d, size_t i, unsigned classes) {
    static const char *const wanted[VYRE_ANY_TYPE + 1] = {[VYRE_BOOLS] = "a bool",
                                                          [VYRE_INTS] = "an integer",
                                                          [VYRE_FLOATS] = "a float",
                                                          [VYRE_NUMBERS] = "a number",
                                                          [VYRE_BOOLS | VYRE_INTS] =
                                                              "a bool or an integer"};
    if (!is_value(d->b, vyre_operand(d, i)))
        return vyre_reject(d, VYRE_E_PROGRAM,
                           "Load an element of memory, or read a variable, to get a value.",
                           "%s is not a value", VYRE_OPERAND_TEXT(d, i));
    return (class_of(vyre_operand(d, i)->type) & classes) ||
           vyre_reject(d, VYRE_E_TYPE, "Cast or compare it; nothing converts by itself.",
                       "it needs %s, not %s", wanted[classes], VYRE_OPERAND_TEXT(d, i));
}

bool vyre_need_single(struct vyre_draft *d, size_t i, unsigned classes) {
    return vyre_need_value(d, i, classes) &&
           (vyre_operand(d, i)->shape->rank == 0 ||
            vyre_reject(d, VYRE_E_SHAPE, "Reduce or reshape it to a single value.",
                        "it needs a single value, not %s", VYRE_OPERAND_TEXT(d, i)));
}

bool vyre_need_same_type(struct vyre_draft *d, size_t model, size_t i) {
    return vyre_need_value(d, i, VYRE_ANY_TYPE) &&
           (vyre_operand(d, model)->type == vyre_operand(d, i)->type ||
            vyre_reject(d, VYRE_E_TYPE, "Cast one of them; nothing converts by itself.",
                        "%s and %s have different types", VYRE_OPERAND_TEXT(d, model),
                        VYRE_OPERAND_TEXT(d, i)));
}

bool vyre_need_same_shape(struct vyre_draft *d, size_t model, size_t i) {
    return vyre_shape_equal(vyre_operand(d, model)->shape, vyre_operand(d, i)->shape) ||
           vyre_reject(d, VYRE_E_SHAPE, "Reshape or broadcast one of them.",
                       "%s and %s have different shapes", VYRE_OPERAND_TEXT(d, model),
                       VYRE_OPERAND_TEXT(d, i));
}

bool vyre_need_writable(struct vyre_draft *d, size_t i, bool any_memory) {
    const struct vyre_instr *memory = vyre_operand(d, i);
    if (any_memory && (memory->op == VYRE_OP_SHARED || memory->op == VYRE_OP_ARRAY))
        return true;
    if (memory->op != VYRE_OP_BUFFER)
        return vyre_reject(d, VYRE_E_PROGRAM, "Write to an out or inout parameter.",
                           "%s is not a buffer", VYRE_OPERAND_TEXT(d, i));
    return vyre_is_written(memory->attrs[0]) ||
           vyre_reject(d, VYRE_E_PROGRAM, "Declare it as out or inout.",
                       "%s is an in buffer, which cannot be written", VYRE_OPERAND_TEXT(d, i));
}

bool vyre_need_reducer(struct vyre_draft *d) {
    switch (d->attrs[0]) {
    case VYRE_OP_ADD:
    case VYRE_OP_MUL:
        return vyre_need_value(d, 0, VYRE_NUMBERS);
    case VYRE_OP_MINIMUM:
    case VYRE_OP_MAXIMUM:
        return vyre_need_value(d, 0, VYRE_ANY_TYPE);
    default:
        return vyre_reject(d, VYRE_E_PROGRAM, "Use add, mul, minimum or maximum.",
                           "operation %" PRId64 " cannot reduce", d->attrs[0]);
    }
}

bool vyre_read_dims(struct vyre_draft *d, size_t first) {
    if (d->attr_count < first)
        return vyre_need_attrs(d, first);
    if (d->attr_count - first > VYRE_MAX_RANK)
        return vyre_reject(d, VYRE_E_LIMIT, "Merge some axes.", "%zu axes are past the limit of %d",
                           d->attr_count - first, VYRE_MAX_RANK);
    d->shape.rank = (int)(d->attr_count - first);
    for (int i = 0; i < d->shape.rank; i++) {
        d->shape.dims[i] = d->attrs[first + (size_t)i];
        if (d->shape.dims[i] < 0)
            return vyre_reject(d, VYRE_E_SHAPE, "Use dimensions of 0 or more.",
                               "dimension %" PRId64 " is negative", d->shape.dims[i]);
    }
    return true;
}

bool vyre_mismatch(struct vyre_draft *d, size_t i, const char *why) {
    return vyre_reject(d, VYRE_E_SHAPE, VYRE_FIX_SHAPES, "%s and %s %s", VYRE_OPERAND_TEXT(d, 0),
                       VYRE_OPERAND_TEXT(d, i), why);
}
