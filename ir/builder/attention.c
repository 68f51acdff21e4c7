// Describes and validates attention, its statistics and its gradient.
#include "ir/builder/attention.h"

#include "ir/builder/rules.h"

#include <inttypes.h>

struct vyre_attention_args vyre_attention_args_of(const struct vyre_operation *operation) {
    struct vyre_attention_args args = {.scale = (vyre_cell)operation->attributes[0]};
    size_t own = vyre_attention_operands(operation->op, operation->operand_count);
    for (size_t i = 0; i < operation->operand_count; i++)
        *(i < own ? &args.own[i] : &args.more[i - own]) = operation->operands[i];
    return args;
}

static bool need_shape(struct vyre_draft *d, size_t i, const struct vyre_shape *shape) {
    return vyre_shape_equal(vyre_operand(d, i)->shape, shape) ||
           vyre_reject(d, VYRE_E_SHAPE, VYRE_FIX_SHAPES, "with %s it needs the shape %s, not %s",
                       VYRE_OPERAND_TEXT(d, 0), vyre_shape_phrase(VYRE_VOID, shape).text,
                       VYRE_OPERAND_TEXT(d, i));
}

// Checks the attention's own operands, and gives the draft the type and shape of its result.
static bool need_attention(struct vyre_draft *d, size_t attr_count) {
    bool masked = vyre_attention_operands(d->op, d->arg_count) > VYRE_MASK;
    if (!vyre_need_value(d, VYRE_QUERIES, VYRE_FLOATS) || !vyre_need_attrs(d, attr_count) ||
        !vyre_need_same_type(d, 0, VYRE_KEYS) || !vyre_need_same_type(d, 0, VYRE_VALUES) ||
        !vyre_need_value(d, VYRE_OFFSETS, VYRE_INTS) ||
        (masked && !vyre_need_same_type(d, 0, VYRE_MASK)))
        return false;
    if (vyre_operand(d, VYRE_OFFSETS)->type != VYRE_I32 || d->attrs[0] != (uint32_t)d->attrs[0])
        return vyre_reject(d, VYRE_E_TYPE, "Give it what <vyre/opcodes.h> lists.",
                           "its offsets must be i32, and its scale an f32");
    const struct vyre_instr *queries = vyre_operand(d, VYRE_QUERIES);
    const struct vyre_shape *values = vyre_operand(d, VYRE_VALUES)->shape;
    const int64_t *q = queries->shape->dims, *v = values->dims;
    if (queries->shape->rank != 4 || values->rank != 4 || q[0] != v[0] || !v[1] || q[1] % v[1] ||
        !q[3])
        return vyre_mismatch(
            d, VYRE_VALUES,
            "are not [B, H, S, D] and [B, G, T, E], with G dividing H and D above 0");
    if (q[3] > VYRE_MAX_HEAD_WIDTH || v[3] > VYRE_MAX_HEAD_WIDTH)
        return vyre_reject(d, VYRE_E_LIMIT, "Use more heads, and narrower ones.",
                           "%s or %s has heads past the limit of %d elements",
                           VYRE_OPERAND_TEXT(d, 0), VYRE_OPERAND_TEXT(d, VYRE_VALUES),
                           VYRE_MAX_HEAD_WIDTH);
    d->type = queries->type;
    d->shape = *VYRE_SHAPE(q[0], q[1], q[2], v[3]);
    return need_shape(d, VYRE_KEYS, VYRE_SHAPE(v[0], v[1], v[2], q[3])) &&
           need_shape(d, VYRE_OFFSETS, VYRE_SHAPE(q[0])) &&
           (!masked || need_shape(d, VYRE_MASK, VYRE_SHAPE(q[0], q[1], q[2], v[2])));
}

static bool need_values(struct vyre_draft *d) {
    return d->shape.dims[3] > 0 || vyre_mismatch(d, VYRE_VALUES, "need values of some width");
}

bool vyre_rule_attention(struct vyre_draft *d) {
    bool is_prepared = d->b->is_compiler && d->attr_count == 3;
    if (!need_attention(d, is_prepared ? 3 : 1))
        return false;
    if (is_prepared && d->attrs[1]) {
        int64_t keys = vyre_operand(d, VYRE_KEYS)->shape->dims[2];
        d->type = VYRE_F32;
        d->shape.dims[1] *= (keys + d->attrs[1] - 1) / d->attrs[1];
    }
    return true;
}

static bool gives_statistics(struct vyre_draft *d) {
    d->type = VYRE_F32;
    d->shape.dims[3] = 2;
    return true;
}

bool vyre_rule_attention_statistics(struct vyre_draft *d) {
    return need_attention(d, 1) && need_values(d) && gives_statistics(d);
}

bool vyre_rule_statistics_of(struct vyre_draft *d) {
    d->shape = *vyre_operand(d, 0)->shape;
    return gives_statistics(d);
}

bool vyre_rule_attention_gradient(struct vyre_draft *d) {
    size_t more = vyre_attention_operands(d->op, d->arg_count);
    if (!need_attention(d, 2) || !need_values(d) ||
        !vyre_need_value(d, more + VYRE_STATISTICS, VYRE_FLOATS))
        return false;
    for (size_t i = more + VYRE_OUTPUT; i < d->arg_count; i++)
        if (!vyre_need_same_type(d, 0, i) || !need_shape(d, i, &d->shape))
            return false;
    if (vyre_operand(d, more + VYRE_STATISTICS)->type != VYRE_F32)
        return vyre_reject(d, VYRE_E_TYPE, "Give it what attention_statistics gave.",
                           "its statistics are %s, not f32",
                           VYRE_OPERAND_TEXT(d, more + VYRE_STATISTICS));
    if (d->attrs[1] < VYRE_QUERIES || d->attrs[1] > VYRE_VALUES)
        return vyre_reject(d, VYRE_E_PROGRAM, "Use 0, 1 or 2, for q, k or v.",
                           "it has no gradient for operand %" PRId64, d->attrs[1]);
    d->shape.dims[3] = 2;
    if (!need_shape(d, more + VYRE_STATISTICS, &d->shape))
        return false;
    d->shape = *vyre_operand(d, (size_t)d->attrs[1])->shape;
    return true;
}

bool vyre_rule_fused_gradient(struct vyre_draft *d) {
    if (!need_attention(d, 2))
        return false;
    bool both = d->attrs[1] == VYRE_KEYS_AND_VALUES;
    d->shape = *vyre_operand(d, both ? VYRE_KEYS : (size_t)d->attrs[1])->shape;
    d->shape.dims[3] += both ? vyre_operand(d, VYRE_VALUES)->shape->dims[3] : 0;
    return true;
}
