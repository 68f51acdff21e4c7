// Rewrites attention and its gradient: rounds their operands, splits attention by key if few
// queries meet many keys, and writes the gradient out where it has no kernel.
#include "ir/builder/layers.h"
#include "ir/grad/attention_formula.h"
#include "ir/prepare/attention_tiling.h"
#include "ir/prepare/rewrites.h"

#include <string.h>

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

static vyre_value attend(vyre_builder *b, const struct vyre_attention_args *args) {
    const vyre_value *own = args->own;
    uint64_t queries = (uint64_t)vyre_shape_span(vyre_shape_of(b, own[VYRE_QUERIES]), 0, 3);
    const int64_t *v = vyre_shape_of(b, own[VYRE_VALUES])->dims;
    int64_t chunk = (int64_t)VYRE_MAX(
        FEWEST_KEYS, vyre_power_of_2_up((uint64_t)v[2] * queries / (4 * PLENTY_OF_GROUPS)));
    if (v[2] < 8 * chunk)
        return vyre_emit_attention(b, VYRE_OP_ATTENTION, args, 0);
    vyre_value parts = VYRE_EMIT(b, .op = VYRE_OP_ATTENTION, .operands = own,
                                 .operand_count = VYRE_MASK + !!own[VYRE_MASK],
                                 VYRE_ATTRS((int64_t)args->scale, chunk));
    return vyre_cast(b, vyre_type_of(b, own[VYRE_QUERIES]), merge_parts(b, parts, v[3]));
}

static vyre_value multiply(void *rewriter, vyre_value x, vyre_value y) {
    return vyre_rewrite_matmul(rewriter, x, y);
}

// The three gradients are written out together, so that each slab's weights serve them all before
// the next slab's are made.
static vyre_value written_out(struct vyre_rewriter *r, const struct vyre_attention_args *args,
                              int operand) {
    vyre_value key[VYRE_MOST_ATTENTION_OPERANDS + 2] = {(vyre_value)operand,
                                                        (vyre_value)args->scale};
    memcpy(key + 2, args->own, sizeof args->own);
    memcpy(key + 2 + VYRE_ATTENTION_OPERANDS, args->more, sizeof args->more);
    vyre_value known = vyre_map_get(&r->gradients, key, sizeof key);
    if (known)
        return known;
    vyre_value gradients[VYRE_ATTENTION_OPERANDS] = {0};
    vyre_write_out_attention_gradient(&(struct vyre_attention_formula){r->b, *args, multiply, r},
                                      (bool[VYRE_ATTENTION_OPERANDS]){true, true, true}, gradients);
    for (key[0] = VYRE_QUERIES; key[0] <= VYRE_VALUES; key[0]++) {
        uint32_t *entry = vyre_map_at(&r->gradients, r->arena, key, sizeof key);
        if (entry)
            *entry = gradients[key[0]];
    }
    return gradients[operand];
}

static vyre_value pull_back(struct vyre_rewriter *r, struct vyre_attention_args args, int operand) {
    vyre_builder *b = r->b;
    vyre_type type = vyre_type_of(b, args.own[VYRE_KEYS]);
    uint32_t features = (uint32_t)vyre_shape_of(b, args.own[VYRE_KEYS])->dims[3];
    uint32_t values = (uint32_t)vyre_shape_of(b, args.own[VYRE_VALUES])->dims[3];
    args.more[VYRE_OUTPUT] = vyre_rounded(r, args.more[VYRE_OUTPUT]);
    args.more[VYRE_OUTPUT_GRADIENT] = vyre_rounded(r, args.more[VYRE_OUTPUT_GRADIENT]);
    if (!vyre_attention_suits_matrices(r->target, type, features, values))
        return written_out(r, &args, operand);
    args.more[VYRE_OUTPUT] = vyre_attention_row_dots(b, &args);
    if (operand == VYRE_QUERIES || !vyre_gradients_share_a_kernel(r->target, features, values))
        return vyre_emit_attention(b, VYRE_OP_FUSED_GRADIENT, &args, operand);
    vyre_value both = vyre_emit_attention(b, VYRE_OP_FUSED_GRADIENT, &args, VYRE_KEYS_AND_VALUES);
    return operand == VYRE_KEYS ? vyre_slice_axis(b, both, 3, 0, features)
                                : vyre_slice_axis(b, both, 3, features, values);
}

vyre_value vyre_rewrite_attention(struct vyre_rewriter *r, const struct vyre_operation *attention) {
    vyre_builder *b = r->b;
    struct vyre_attention_args args = vyre_attention_args_of(attention);
    for (int i = VYRE_QUERIES; i <= VYRE_VALUES; i++)
        args.own[i] = vyre_rounded(r, args.own[i]);
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    if (attention->op == VYRE_OP_ATTENTION)
        return attend(b, &args);
    if (attention->op == VYRE_OP_ATTENTION_GRADIENT)
        return pull_back(r, args, (int)attention->attributes[1]);
    return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_STATISTICS_OF,
                     VYRE_VALUES(vyre_emit_attention(b, VYRE_OP_ATTENTION, &args, 0)));
}
