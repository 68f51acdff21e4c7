// The core of attention: softmax(scale * q @ k' + mask) @ v.
#include "ops/nn/nn.h"

#include <math.h>

vyre_value vyre_attend(vyre_builder *b, const struct vyre_attention *attention) {
    const int64_t *q = vyre_shape_of(b, attention->q)->dims,
                  *v = vyre_shape_of(b, attention->v)->dims;
    int64_t batch = q[0], heads = q[1], queries = q[2], groups = v[1], keys = v[2];
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;

    // The heads of a group are stacked as rows, so that its keys and values are read once.
    int64_t rows = heads / groups * queries;
    vyre_value stacked = vyre_reshape(b, attention->q, VYRE_SHAPE(batch, groups, rows, q[3]));
    vyre_value scores = vyre_matmul(b, stacked, vyre_transposed(b, attention->k));
    scores = vyre_reshape(b, vyre_times(b, scores, attention->scale),
                          VYRE_SHAPE(batch, heads, queries, keys));
    if (attention->mask)
        scores = vyre_add(b, scores, vyre_broadcast(b, attention->mask, vyre_shape_of(b, scores)));
    vyre_value hidden = vyre_number(b, vyre_type_of(b, scores), -INFINITY);
    if (attention->offset) {
        vyre_value ahead = vyre_sub(b, vyre_count_up(b, keys, 0), vyre_count_up(b, queries, 1));
        scores = vyre_where(b, vyre_gt(b, ahead, attention->offset), hidden, scores);
    }

    vyre_value peak = vyre_peak(b, scores, -1), blind = vyre_eq(b, peak, hidden);
    vyre_value e = vyre_exp(b, vyre_sub(b, scores, vyre_where(b, blind, vyre_int(b, 0), peak)));
    vyre_value weights = vyre_div(b, e, vyre_where(b, blind, vyre_int(b, 1), vyre_sum(b, e, -1)));
    weights = vyre_reshape(b, weights, VYRE_SHAPE(batch, groups, rows, keys));
    return vyre_reshape(b, vyre_matmul(b, weights, attention->v),
                        VYRE_SHAPE(batch, heads, queries, v[3]));
}
