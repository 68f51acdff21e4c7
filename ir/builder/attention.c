// The weights of ATTENTION, in other primitives.
#include "ir/builder/attention.h"

#include <math.h>

vyre_value vyre_stack_heads(vyre_builder *b, vyre_value x, int64_t groups) {
    const int64_t *dims = vyre_shape_of(b, x)->dims;
    return vyre_reshape(b, x, VYRE_SHAPE(dims[0], groups, dims[1] / groups * dims[2], dims[3]));
}

vyre_value vyre_attention_weights(vyre_builder *b, const struct vyre_instr *attention) {
    const vyre_value *args = attention->args;
    const int64_t *q = vyre_shape_of(b, args[VYRE_QUERIES])->dims;
    const int64_t *k = vyre_shape_of(b, args[VYRE_KEYS])->dims;
    const struct vyre_shape *shape = VYRE_SHAPE(q[0], q[1], q[2], k[2]);
    vyre_value scores = vyre_matmul(b, vyre_stack_heads(b, args[VYRE_QUERIES], k[1]),
                                    vyre_transpose(b, args[VYRE_KEYS], (int[]){0, 1, 3, 2}));
    scores = vyre_mul(b, vyre_reshape(b, scores, shape),
                      vyre_const(b, attention->type, (vyre_cell)attention->attrs[0]));
    if (k[2] == 0)
        return scores;
    if (attention->arg_count > VYRE_MASK)
        scores = vyre_add(b, scores, args[VYRE_MASK]);
    vyre_value ahead =
        vyre_sub(b, vyre_iota(b, VYRE_I32, shape, 3), vyre_iota(b, VYRE_I32, shape, 2));
    vyre_value offsets = vyre_reshape(b, args[VYRE_OFFSETS], VYRE_SHAPE(q[0], 1, 1, 1));
    vyre_value hidden = vyre_float(b, -INFINITY);
    scores = vyre_where(b, vyre_gt(b, ahead, offsets), hidden, scores);

    vyre_value peak = vyre_detach(b, vyre_reduce(b, VYRE_OP_MAXIMUM, scores, 1U << 3));
    vyre_value blind = vyre_eq(b, peak, hidden);
    vyre_value e = vyre_exp(b, vyre_sub(b, scores, vyre_where(b, blind, vyre_int(b, 0), peak)));
    return vyre_div(b, e,
                    vyre_where(b, blind, vyre_int(b, 1), vyre_reduce(b, VYRE_OP_ADD, e, 1U << 3)));
}
