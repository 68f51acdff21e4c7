// Rewrites attention: rounds its operands, and splits it by key if few queries meet many keys.
#include "ir/builder/attention.h"
#include "ir/prepare/rewrites.h"

enum {
    PLENTY_OF_GROUPS = 1024,
    FEWEST_KEYS = 512, // In one part.
};

// Merges the rows of attention in parts, which are [queries, parts, width + 2]. The three
// reductions are given one shape, so that they share a kernel.
static vyre_value merge_parts(vyre_builder *b, vyre_value parts, int64_t width) {
    vyre_value sums = vyre_slice_axis(b, parts, 2, 0, width);
    const struct vyre_shape *shape = vyre_shape_of(b, sums);
    vyre_value maxima = vyre_broadcast(b, vyre_slice_axis(b, parts, 2, width, 1), shape);
    vyre_value totals = vyre_slice_axis(b, parts, 2, width + 1, 1);
    vyre_value rescale =
        vyre_exp(b, vyre_sub(b, maxima, vyre_reduce(b, VYRE_OP_MAXIMUM, maxima, 1U << 1)));
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, totals, rescale), 1U << 1);
    vyre_value sum = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, sums, rescale), 1U << 1);
    return vyre_where(b, vyre_eq(b, total, vyre_int(b, 0)), vyre_int(b, 0),
                      vyre_div(b, sum, total));
}

vyre_value vyre_rewrite_attention(struct vyre_rewriter *r, struct vyre_operation attention) {
    vyre_builder *b = r->b;
    vyre_value operands[VYRE_ATTENTION_OPERANDS] = {0};
    for (size_t i = 0; i < attention.operand_count; i++)
        operands[i] =
            i < VYRE_OFFSETS ? vyre_rounded(r, attention.operands[i]) : attention.operands[i];
    attention.operands = operands;
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    uint64_t queries = (uint64_t)vyre_shape_span(vyre_shape_of(b, operands[VYRE_QUERIES]), 0, 3);
    const int64_t *v = vyre_shape_of(b, operands[VYRE_VALUES])->dims;
    int64_t chunk = (int64_t)VYRE_MAX(
        FEWEST_KEYS, vyre_power_of_2_up((uint64_t)v[2] * queries / (4 * PLENTY_OF_GROUPS)));
    if (v[2] < 8 * chunk)
        return vyre_emit(b, &attention);
    attention.attributes = (int64_t[]){attention.attributes[0], chunk};
    attention.attribute_count = 2;
    vyre_type type = vyre_type_of(b, operands[VYRE_QUERIES]);
    return vyre_cast(b, type, merge_parts(b, vyre_emit(b, &attention), v[3]));
}
