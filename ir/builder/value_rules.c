// Rules for constants, parameters and elementwise operations.
#include "ir/builder/rules.h"

#include <inttypes.h>

// The operands from `first` on share a type, which the result has; all share its shape.
static bool elementwise(struct vyre_draft *d, size_t first, unsigned classes) {
    if (!vyre_need_attrs(d, 0) || !vyre_need_value(d, first, classes))
        return false;
    for (size_t i = first + 1; i < d->arg_count; i++)
        if (!vyre_need_same_type(d, first, i))
            return false;
    for (size_t i = 1; i < d->arg_count; i++)
        if (!vyre_need_same_shape(d, 0, i))
            return false;
    d->type = vyre_operand(d, first)->type;
    d->shape = *vyre_operand(d, 0)->shape;
    return true;
}

bool vyre_rule_any(struct vyre_draft *d) {
    return elementwise(d, 0, VYRE_ANY_TYPE);
}

bool vyre_rule_number(struct vyre_draft *d) {
    return elementwise(d, 0, VYRE_NUMBERS);
}

bool vyre_rule_real(struct vyre_draft *d) {
    return elementwise(d, 0, VYRE_FLOATS);
}

bool vyre_rule_integer(struct vyre_draft *d) {
    return elementwise(d, 0, VYRE_INTS);
}

bool vyre_rule_logical(struct vyre_draft *d) {
    return elementwise(d, 0, VYRE_BOOLS | VYRE_INTS);
}

bool vyre_rule_word(struct vyre_draft *d) {
    return vyre_rule_integer(d) &&
           (d->type == VYRE_U32 || vyre_reject(d, VYRE_E_TYPE, "Cast it to u32.",
                                               "it needs a u32, not %s", VYRE_OPERAND_TEXT(d, 0)));
}

bool vyre_rule_compare(struct vyre_draft *d) {
    bool valid = vyre_rule_any(d);
    d->type = VYRE_BOOL;
    return valid;
}

bool vyre_rule_where(struct vyre_draft *d) {
    return vyre_need_value(d, 0, VYRE_BOOLS) && elementwise(d, 1, VYRE_ANY_TYPE);
}

bool vyre_rule_cast(struct vyre_draft *d) {
    vyre_type type = d->type;
    bool valid = vyre_need_typed(d) && vyre_rule_any(d);
    d->type = type;
    return valid;
}

bool vyre_rule_bitcast(struct vyre_draft *d) {
    if (!vyre_rule_cast(d) || !vyre_need_value(d, 0, VYRE_NUMBERS))
        return false;
    return (d->type != VYRE_BOOL &&
            vyre_type_size(d->type) == vyre_type_size(vyre_operand(d, 0)->type)) ||
           vyre_reject(d, VYRE_E_TYPE, "Bitcast between numbers of one size, or use a cast.",
                       "%s cannot be read as %s", VYRE_OPERAND_TEXT(d, 0), vyre_type_name(d->type));
}

bool vyre_rule_constant(struct vyre_draft *d) {
    if (!vyre_need_typed(d) || !vyre_need_attrs(d, 1))
        return false;
    vyre_cell cell = (vyre_cell)d->attrs[0];
    vyre_cell proper =
        vyre_type_is_float(d->type) ? (uint32_t)cell : vyre_cell_from_int(d->type, d->attrs[0]);
    return cell == proper ||
           vyre_reject(d, VYRE_E_TYPE, "Make the cell with vyre_cell_from_int() or _from_double().",
                       "0x%" PRIx64 " is not a value of type %s", cell, vyre_type_name(d->type));
}

static bool count_param(struct vyre_draft *d, uint32_t *count, uint32_t limit, const char *kind) {
    vyre_builder *b = d->b;
    ++*count;
    if (b->is_compiler)
        return true;
    if (b->depth)
        return vyre_reject(d, VYRE_E_PROGRAM, "Declare it before the if or loop.",
                           "a parameter cannot be declared inside a construct");
    if (*count > limit)
        return vyre_reject(d, VYRE_E_LIMIT, "Join some parameters, or split the program.",
                           "the program is past the limit of %u %s", limit, kind);
    return b->buffer_count + b->scalar_count <= VYRE_MAX_PARAMETERS ||
           vyre_reject(d, VYRE_E_LIMIT, "Join some parameters, or split the program.",
                       "the program is past the limit of %d parameters", VYRE_MAX_PARAMETERS);
}

bool vyre_rule_buffer(struct vyre_draft *d) {
    if (!vyre_need_typed(d) || !vyre_read_dims(d, 1))
        return false;
    if (d->attrs[0] < VYRE_IN || d->attrs[0] > VYRE_INOUT)
        return vyre_reject(d, VYRE_E_PROGRAM, "Use in, out or inout.",
                           "access %" PRId64 " does not exist", d->attrs[0]);
    bool is_tensor = d->b->body.level == VYRE_TENSOR;
    return count_param(d, &d->b->buffer_count,
                       is_tensor ? VYRE_MAX_PARAMETERS : VYRE_MAX_KERNEL_BUFFERS, "buffers");
}

bool vyre_rule_scalar(struct vyre_draft *d) {
    return (d->attr_count ? vyre_rule_constant(d) : vyre_need_typed(d)) &&
           count_param(d, &d->b->scalar_count, VYRE_MAX_SCALARS, "scalars");
}
