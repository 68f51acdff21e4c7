// Writes out the gradient of attention, for the cases that its fused kernels do not cover.
//
// It recomputes the softmax's weights for one slab of queries at a time, so its memory grows only
// linearly with the length.
#include "ir/grad/attention_formula.h"

#include "ir/base/math.h"
#include "ir/builder/arrays.h"

#include <math.h>

// A slab is one run of this many queries, or as many runs as stay within this many scores.
enum { SLAB_QUERIES = 512, SLAB_SCORES = 1 << 24 };

static vyre_value as_type(vyre_builder *b, vyre_type type, vyre_value x) {
    return vyre_type_of(b, x) == type ? x : vyre_cast(b, type, x);
}

// [B, H, S, N] as [B, G, H / G * S, N]: the heads that share keys, as the rows of one matrix.
static vyre_value stack_heads(const struct vyre_attention_formula *f, vyre_value x) {
    const int64_t *dims = vyre_shape_of(f->b, x)->dims;
    int64_t groups = vyre_shape_of(f->b, f->args.own[VYRE_KEYS])->dims[1];
    return vyre_reshape(f->b, x, VYRE_SHAPE(dims[0], groups, dims[1] / groups * dims[2], dims[3]));
}

static vyre_value swap_last(vyre_builder *b, vyre_value x) {
    return vyre_transpose(b, x, (int[]){0, 1, 3, 2});
}

// The product in f32, in the given shape.
static vyre_value multiply(const struct vyre_attention_formula *f, vyre_value x, vyre_value y,
                           const struct vyre_shape *shape) {
    vyre_value product = f->multiply ? f->multiply(f->context, x, y) : vyre_matmul(f->b, x, y);
    return vyre_reshape(f->b, as_type(f->b, VYRE_F32, product), shape);
}

vyre_value vyre_attention_row_dots(vyre_builder *b, const struct vyre_attention_args *args) {
    vyre_value terms = vyre_mul(b, as_type(b, VYRE_F32, args->more[VYRE_OUTPUT]),
                                as_type(b, VYRE_F32, args->more[VYRE_OUTPUT_GRADIENT]));
    return vyre_reduce(b, VYRE_OP_ADD, terms, 1U << 3);
}

// The scores, with -inf for hidden keys.
static vyre_value scores_of(const struct vyre_attention_formula *f,
                            const struct vyre_shape *shape) {
    vyre_builder *b = f->b;
    const vyre_value *own = f->args.own;
    vyre_value dots =
        multiply(f, stack_heads(f, own[VYRE_QUERIES]), swap_last(b, own[VYRE_KEYS]), shape);
    vyre_value scores = vyre_mul(b, dots, vyre_const(b, VYRE_F32, f->args.scale));
    if (own[VYRE_MASK])
        scores = vyre_add(b, scores, as_type(b, VYRE_F32, own[VYRE_MASK]));
    vyre_value ahead =
        vyre_sub(b, vyre_iota(b, VYRE_I32, shape, 3), vyre_iota(b, VYRE_I32, shape, 2));
    vyre_value offsets = vyre_reshape(b, own[VYRE_OFFSETS], VYRE_SHAPE(shape->dims[0], 1, 1, 1));
    return vyre_where(b, vyre_gt(b, ahead, offsets), vyre_float(b, -INFINITY), scores);
}

static vyre_value softmax_of(const struct vyre_attention_formula *f, vyre_value scores) {
    vyre_builder *b = f->b;
    vyre_value statistics = f->args.more[VYRE_STATISTICS], zero = vyre_int(b, 0), maximum;
    if (vyre_shape_of(b, scores)->dims[3] == 0)
        return scores;
    if (statistics) {
        maximum = vyre_slice_axis(b, statistics, 3, 0, 1);
    } else {
        maximum = vyre_detach(b, vyre_reduce(b, VYRE_OP_MAXIMUM, scores, 1U << 3));
        maximum = vyre_where(b, vyre_eq(b, maximum, vyre_float(b, -INFINITY)), zero, maximum);
    }
    vyre_value e = vyre_exp(b, vyre_sub(b, scores, maximum));
    vyre_value total = statistics ? vyre_slice_axis(b, statistics, 3, 1, 1)
                                  : vyre_reduce(b, VYRE_OP_ADD, e, 1U << 3);
    return vyre_div(b, e, vyre_where(b, vyre_eq(b, total, zero), vyre_int(b, 1), total));
}

// Sets what a slab adds to the gradient of each operand, in f32.
static void pull_slab(const struct vyre_attention_formula *f, vyre_value *shares) {
    vyre_builder *b = f->b;
    const vyre_value *own = f->args.own;
    vyre_type type = vyre_type_of(b, own[VYRE_QUERIES]);
    struct vyre_shape shape = *vyre_shape_of(b, own[VYRE_QUERIES]);
    shape.dims[3] = vyre_shape_of(b, own[VYRE_KEYS])->dims[2];
    vyre_value weights = softmax_of(f, scores_of(f, &shape));
    vyre_value g = stack_heads(f, f->args.more[VYRE_OUTPUT_GRADIENT]);
    vyre_value pull = multiply(f, g, swap_last(b, own[VYRE_VALUES]), &shape);
    vyre_value mean = f->args.more[VYRE_STATISTICS]
                          ? vyre_attention_row_dots(b, &f->args)
                          : vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, weights, pull), 1U << 3);
    vyre_value slope = shares[VYRE_MASK] = vyre_mul(b, weights, vyre_sub(b, pull, mean));
    vyre_value scaled = stack_heads(
        f, as_type(b, type, vyre_mul(b, slope, vyre_const(b, VYRE_F32, f->args.scale))));
    const vyre_value factors[][2] = {
        [VYRE_QUERIES] = {scaled, own[VYRE_KEYS]},
        [VYRE_KEYS] = {swap_last(b, scaled), stack_heads(f, own[VYRE_QUERIES])},
        [VYRE_VALUES] = {swap_last(b, stack_heads(f, as_type(b, type, weights))), g},
    };
    for (int k = VYRE_QUERIES; k <= VYRE_VALUES; k++)
        shares[k] = multiply(f, factors[k][0], factors[k][1], vyre_shape_of(b, own[k]));
}

// The same attention for only some of its queries.
static struct vyre_attention_formula cut_slab(struct vyre_attention_formula f, int64_t start,
                                              int64_t count) {
    vyre_builder *b = f.b;
    vyre_value *by_query[] = {&f.args.own[VYRE_QUERIES], &f.args.own[VYRE_MASK],
                              &f.args.more[VYRE_STATISTICS], &f.args.more[VYRE_OUTPUT],
                              &f.args.more[VYRE_OUTPUT_GRADIENT]};
    for (size_t i = 0; i < VYRE_LEN(by_query); i++)
        if (*by_query[i] && count < vyre_shape_of(b, *by_query[i])->dims[2])
            *by_query[i] = vyre_slice_axis(b, *by_query[i], 2, start, count);
    vyre_value *offsets = &f.args.own[VYRE_OFFSETS];
    if (start)
        *offsets = vyre_add(b, vyre_minimum(b, *offsets, vyre_int(b, INT32_MAX - start)),
                            vyre_int(b, start));
    return f;
}

void vyre_write_out_attention_gradient(const struct vyre_attention_formula *f, const bool *wanted,
                                       vyre_value *gradients) {
    vyre_builder *b = f->b;
    vyre_type type = vyre_type_of(b, f->args.own[VYRE_QUERIES]);
    const int64_t *q = vyre_shape_of(b, f->args.own[VYRE_QUERIES])->dims;
    int64_t keys = VYRE_MAX(vyre_shape_of(b, f->args.own[VYRE_KEYS])->dims[2], 1);
    int64_t slab = SLAB_QUERIES * VYRE_MAX(SLAB_SCORES / SLAB_QUERIES / (q[0] * q[1]) / keys, 1);
    for (int64_t start = 0; start < q[2] && !vyre_builder_error(b); start += slab) {
        struct vyre_attention_formula part = cut_slab(*f, start, VYRE_MIN(slab, q[2] - start));
        vyre_value shares[VYRE_ATTENTION_OPERANDS] = {0};
        pull_slab(&part, shares);
        for (int k = 0; k < VYRE_ATTENTION_OPERANDS; k++) {
            if (!wanted[k])
                continue;
            if (!start)
                gradients[k] = shares[k];
            else if (k == VYRE_KEYS || k == VYRE_VALUES)
                gradients[k] = vyre_add(b, gradients[k], shares[k]);
            else
                gradients[k] = vyre_concat(b, gradients[k], shares[k], 2);
        }
    }
    for (int k = 0; k < VYRE_ATTENTION_OPERANDS; k++)
        if (wanted[k])
            gradients[k] = as_type(b, type, gradients[k]);
}
