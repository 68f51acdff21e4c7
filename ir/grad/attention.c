// The gradient of ATTENTION.
//
// It recomputes the softmax's weights for one slab of queries at a time, so its memory grows only
// linearly with the length.
#include "ir/builder/attention.h"

#include "ir/base/math.h"
#include "ir/grad/rules.h"

#include <math.h>

// A slab is one run of this many queries, or as many runs as stay within this many scores.
enum { SLAB_QUERIES = 512, SLAB_SCORES = 1 << 24 };

// [B, H, S, N] as [B, G, H / G * S, N]: the heads that share keys, as the rows of one matrix.
static vyre_value stack_heads(vyre_builder *b, vyre_value x, int64_t groups) {
    const int64_t *dims = vyre_shape_of(b, x)->dims;
    return vyre_reshape(b, x, VYRE_SHAPE(dims[0], groups, dims[1] / groups * dims[2], dims[3]));
}

static vyre_value swap_last(vyre_builder *b, vyre_value x) {
    return vyre_transpose(b, x, (int[]){0, 1, 3, 2});
}

// The softmax of the scores, as [B, H, S, T].
static vyre_value weights_of(const struct vyre_adjoint *a, const vyre_value *args) {
    vyre_builder *b = a->b;
    const int64_t *q = vyre_shape_of(b, args[VYRE_QUERIES])->dims;
    const int64_t *k = vyre_shape_of(b, args[VYRE_KEYS])->dims;
    const struct vyre_shape *shape = VYRE_SHAPE(q[0], q[1], q[2], k[2]);
    vyre_value scores =
        vyre_matmul(b, stack_heads(b, args[VYRE_QUERIES], k[1]), swap_last(b, args[VYRE_KEYS]));
    scores = vyre_mul(b, vyre_reshape(b, scores, shape),
                      vyre_const(b, a->instr.type, (vyre_cell)a->instr.attrs[0]));
    if (k[2] == 0)
        return scores;
    if (args[VYRE_MASK])
        scores = vyre_add(b, scores, args[VYRE_MASK]);
    vyre_value ahead =
        vyre_sub(b, vyre_iota(b, VYRE_I32, shape, 3), vyre_iota(b, VYRE_I32, shape, 2));
    vyre_value offsets = vyre_reshape(b, args[VYRE_OFFSETS], VYRE_SHAPE(q[0], 1, 1, 1));
    vyre_value hidden = vyre_float(b, -INFINITY);
    scores = vyre_where(b, vyre_gt(b, ahead, offsets), hidden, scores);

    vyre_value maximum = vyre_detach(b, vyre_reduce(b, VYRE_OP_MAXIMUM, scores, 1U << 3));
    vyre_value sees_nothing = vyre_eq(b, maximum, hidden);
    vyre_value e =
        vyre_exp(b, vyre_sub(b, scores, vyre_where(b, sees_nothing, vyre_int(b, 0), maximum)));
    return vyre_div(
        b, e, vyre_where(b, sees_nothing, vyre_int(b, 1), vyre_reduce(b, VYRE_OP_ADD, e, 1U << 3)));
}

// Replaces each wanted operand in `args` by its share, and the others by VYRE_NO_VALUE.
static void pull_slab(const struct vyre_adjoint *a, vyre_value g, const bool *wanted,
                      vyre_value *args) {
    vyre_builder *b = a->b;
    int64_t groups = vyre_shape_of(b, args[VYRE_KEYS])->dims[1];
    vyre_value weights = stack_heads(b, weights_of(a, args), groups);
    g = stack_heads(b, g, groups);
    vyre_value pull = vyre_matmul(b, g, swap_last(b, args[VYRE_VALUES]));
    vyre_value mean = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, weights, pull), 1U << 3);
    vyre_value slope = vyre_mul(b, weights, vyre_sub(b, pull, mean));
    vyre_value scaled = vyre_mul(
        b, slope, vyre_float(b, vyre_cell_to_double(VYRE_F32, (vyre_cell)a->instr.attrs[0])));
    vyre_value shares[VYRE_ATTENTION_OPERANDS] = {[VYRE_MASK] = slope};
    shares[VYRE_QUERIES] = vyre_matmul(b, scaled, args[VYRE_KEYS]);
    shares[VYRE_KEYS] =
        vyre_matmul(b, swap_last(b, scaled), stack_heads(b, args[VYRE_QUERIES], groups));
    shares[VYRE_VALUES] = vyre_matmul(b, swap_last(b, weights), g);
    for (int k = 0; k < VYRE_ATTENTION_OPERANDS; k++)
        args[k] = wanted[k] ? vyre_reshape(b, shares[k], vyre_shape_of(b, args[k])) : VYRE_NO_VALUE;
}

static vyre_value rows_of(vyre_builder *b, vyre_value x, struct vyre_stride rows) {
    const int64_t *dims = vyre_shape_of(b, x)->dims;
    if (rows.count == dims[2])
        return x;
    return vyre_slice(
        b, x, (struct vyre_stride[]){{0, 1, dims[0]}, {0, 1, dims[1]}, rows, {0, 1, dims[3]}});
}

// The operands of the same attention for only some of its queries.
static void cut_slab(const struct vyre_adjoint *a, struct vyre_stride rows, vyre_value *args) {
    vyre_builder *b = a->b;
    for (int k = 0; k < a->instr.arg_count; k++) {
        bool by_query = k == VYRE_QUERIES || k == VYRE_MASK;
        args[k] = by_query ? rows_of(b, a->instr.args[k], rows) : a->instr.args[k];
    }
    if (rows.start) {
        vyre_value most = vyre_int(b, INT32_MAX - rows.start);
        args[VYRE_OFFSETS] =
            vyre_add(b, vyre_minimum(b, args[VYRE_OFFSETS], most), vyre_int(b, rows.start));
    }
}

void vyre_pull_back_attention(const struct vyre_adjoint *a, const bool *wanted,
                              vyre_value *shares) {
    vyre_builder *b = a->b;
    const int64_t *q = vyre_shape_of(b, a->instr.args[VYRE_QUERIES])->dims;
    int64_t keys = VYRE_MAX(vyre_shape_of(b, a->instr.args[VYRE_KEYS])->dims[2], 1);
    int64_t slab = SLAB_QUERIES * VYRE_MAX(SLAB_SCORES / SLAB_QUERIES / (q[0] * q[1]) / keys, 1);
    for (int64_t start = 0; start < q[2] && !vyre_builder_error(b); start += slab) {
        struct vyre_stride rows = {start, 1, VYRE_MIN(slab, q[2] - start)};
        vyre_value parts[VYRE_ATTENTION_OPERANDS] = {0};
        cut_slab(a, rows, parts);
        pull_slab(a, rows_of(b, a->g, rows), wanted, parts);
        for (int k = 0; k < VYRE_ATTENTION_OPERANDS; k++) {
            if (!start || !wanted[k])
                shares[k] = parts[k];
            else if (k == VYRE_KEYS || k == VYRE_VALUES)
                shares[k] = vyre_add(b, shares[k], parts[k]);
            else
                shares[k] = vyre_concat(b, shares[k], parts[k], 2);
        }
    }
}
