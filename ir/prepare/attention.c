// Rewrites attention and its gradient: rounds their operands, spreads attention of few queries over
// the device, and writes the gradient out where it has no kernel.
#include "ir/builder/layers.h"
#include "ir/grad/attention_formula.h"
#include "ir/prepare/attention_tiling.h"
#include "ir/prepare/rewrites.h"

#include <float.h>
#include <string.h>

// Attention's result, in f32 or in its own type, and its statistics.
struct attended {
    vyre_value result, statistics;
};

// Merges attention in parts, whose arrays are [heads, parts, queries, ..]. The three reductions are
// given one shape, so that they share a kernel.
static struct attended merge_parts(vyre_builder *b, struct attended parts) {
    const unsigned along_parts = 1U << 1;
    vyre_value zero = vyre_int(b, 0), totals = vyre_slice_axis(b, parts.statistics, 3, 1, 1);
    vyre_value maxima = vyre_where(b, vyre_eq(b, totals, zero), vyre_float(b, -FLT_MAX),
                                   vyre_slice_axis(b, parts.statistics, 3, 0, 1));
    maxima = vyre_broadcast(b, maxima, vyre_shape_of(b, parts.result));
    vyre_value maximum = vyre_reduce(b, VYRE_OP_MAXIMUM, maxima, along_parts);
    vyre_value weights = vyre_mul(b, totals, vyre_exp(b, vyre_sub(b, maxima, maximum)));
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, weights, along_parts);
    vyre_value sum = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, parts.result, weights), along_parts);
    vyre_value sees_nothing = vyre_eq(b, total, zero);
    vyre_value is_first = vyre_eq(b, vyre_iota(b, VYRE_U32, VYRE_SHAPE(2), 0), zero);
    return (struct attended){
        vyre_where(b, sees_nothing, zero, vyre_div(b, sum, total)),
        vyre_where(b, is_first,
                   vyre_slice_axis(b, vyre_where(b, sees_nothing, zero, maximum), 3, 0, 1),
                   vyre_slice_axis(b, total, 3, 0, 1))};
}

static vyre_value with_axes(vyre_builder *b, vyre_value x, int64_t first, int64_t second,
                            int64_t third) {
    return vyre_reshape(b, x, VYRE_SHAPE(first, second, third, vyre_shape_of(b, x)->dims[3]));
}

// Gives the statistics, or else the result. Equal operations become one, so both share a kernel.
static vyre_value attend(struct vyre_rewriter *r, struct vyre_attention_args args,
                         bool for_statistics) {
    vyre_builder *b = r->b;
    vyre_value *own = args.own;
    vyre_type type = vyre_type_of(b, own[VYRE_QUERIES]);
    const struct vyre_shape *queries = vyre_shape_of(b, own[VYRE_QUERIES]);
    struct vyre_attention_split split =
        vyre_split_attention(r->target, type, queries, vyre_shape_of(b, own[VYRE_VALUES]));
    const int64_t *q = queries->dims;
    int64_t heads = q[1] / split.heads, rows = q[2] * split.heads;
    own[VYRE_QUERIES] = with_axes(b, own[VYRE_QUERIES], q[0], heads, rows);
    if (own[VYRE_MASK])
        own[VYRE_MASK] = with_axes(b, own[VYRE_MASK], q[0], heads, rows);

    struct attended a = {VYRE_EMIT(b, .op = VYRE_OP_ATTENTION, .operands = own,
                                   .operand_count = VYRE_MASK + !!own[VYRE_MASK],
                                   VYRE_ATTRS((int64_t)args.scale, split.chunk, split.heads))};
    a.statistics = VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_STATISTICS_OF, VYRE_VALUES(a.result));
    if (split.chunk) {
        int64_t parts = vyre_shape_of(b, a.result)->dims[1] / heads;
        a = merge_parts(b,
                        (struct attended){with_axes(b, a.result, q[0] * heads, parts, rows),
                                          with_axes(b, a.statistics, q[0] * heads, parts, rows)});
    }
    return with_axes(b, for_statistics ? a.statistics : vyre_cast(b, type, a.result), q[0], q[1],
                     q[2]);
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
    if (!vyre_fuses_attention_gradient(r->target, type, features, values))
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
    if (attention->op == VYRE_OP_ATTENTION_GRADIENT)
        return pull_back(r, args, (int)attention->attributes[1]);
    return attend(r, args, attention->op == VYRE_OP_ATTENTION_STATISTICS);
}
