// Small pieces that formulas of every family are written with.
#include "ops/arrays.h"

vyre_value vyre_number(vyre_builder *b, vyre_type type, double value) {
    return vyre_const(b, type, vyre_cell_from_double(type, value));
}

vyre_value vyre_convert(vyre_builder *b, vyre_type type, vyre_value x) {
    return vyre_type_of(b, x) == type ? x : vyre_cast(b, type, x);
}

vyre_value vyre_weigh(vyre_builder *b, vyre_value x, vyre_value weight, vyre_value bias) {
    x = weight ? vyre_mul(b, x, weight) : x;
    return bias ? vyre_add(b, x, bias) : x;
}

int64_t vyre_length(vyre_builder *b, vyre_value x, int axis) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    axis = vyre_axis(b, x, axis);
    return axis < shape->rank ? shape->dims[axis] : 0;
}

static vyre_value reshape_joined(vyre_builder *b, vyre_value x, struct vyre_shape head,
                                 const struct vyre_shape *tail) {
    int added = tail ? tail->rank : 0;
    if (head.rank + added > VYRE_MAX_RANK)
        return vyre_refuse(b, VYRE_E_LIMIT, "Merge some leading axes with reshape.",
                           "this needs more than the limit of %d axes", VYRE_MAX_RANK);
    for (int i = 0; i < added; i++)
        head.dims[head.rank++] = tail->dims[i];
    return vyre_reshape(b, x, &head);
}

vyre_value vyre_reshape_tail(vyre_builder *b, vyre_value x, int dropped,
                             const struct vyre_shape *tail) {
    struct vyre_shape head = *vyre_shape_of(b, x);
    head.rank = VYRE_MAX(head.rank - dropped, 0);
    return reshape_joined(b, x, head, tail);
}

vyre_value vyre_with_leading(vyre_builder *b, const struct vyre_args *a, vyre_value x,
                             const struct vyre_shape *tail) {
    return reshape_joined(b, x, a->leading, tail);
}

vyre_value vyre_squeeze(vyre_builder *b, vyre_value x, unsigned axes) {
    const struct vyre_shape *from = vyre_shape_of(b, x);
    struct vyre_shape to = {0};
    for (int i = 0; i < from->rank; i++)
        if (!(axes >> i & 1))
            to.dims[to.rank++] = from->dims[i];
    return to.rank == from->rank ? x : vyre_reshape(b, x, &to);
}

vyre_value vyre_transposed(vyre_builder *b, vyre_value x) {
    int axes[VYRE_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    int rows = vyre_axis(b, x, -2);
    axes[rows] = rows + 1;
    axes[rows + 1] = rows;
    return vyre_transpose(b, x, axes);
}

vyre_value vyre_narrow(vyre_builder *b, vyre_value x, int axis, struct vyre_stride range) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    struct vyre_stride ranges[VYRE_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        ranges[i] = (struct vyre_stride){0, 1, shape->dims[i]};
    ranges[vyre_axis(b, x, axis)] = range;
    return vyre_slice(b, x, ranges);
}

vyre_value vyre_count_up(vyre_builder *b, int64_t length, int trailing) {
    struct vyre_shape shape = {1 + trailing, {length, 1, 1, 1, 1, 1, 1, 1}};
    return vyre_iota(b, VYRE_I32, &shape, 0);
}

vyre_value vyre_positions(vyre_builder *b, vyre_value x, int axis) {
    int trailing = vyre_shape_of(b, x)->rank - 1 - vyre_axis(b, x, axis);
    return vyre_count_up(b, vyre_length(b, x, axis), trailing);
}

vyre_value vyre_along(vyre_builder *b, vyre_value vector, vyre_value x, int axis) {
    int rank = vyre_shape_of(b, x)->rank - vyre_axis(b, x, axis);
    return vyre_reshape(
        b, vector, &(struct vyre_shape){rank, {vyre_length(b, vector, 0), 1, 1, 1, 1, 1, 1, 1}});
}

vyre_value vyre_sum(vyre_builder *b, vyre_value x, int axis) {
    return vyre_reduce(b, VYRE_OP_ADD, x, vyre_axis_bit(b, x, axis));
}

vyre_value vyre_max(vyre_builder *b, vyre_value x, int axis) {
    return vyre_reduce(b, VYRE_OP_MAXIMUM, x, vyre_axis_bit(b, x, axis));
}

vyre_value vyre_min(vyre_builder *b, vyre_value x, int axis) {
    return vyre_reduce(b, VYRE_OP_MINIMUM, x, vyre_axis_bit(b, x, axis));
}

vyre_value vyre_mean(vyre_builder *b, vyre_value x, int axis) {
    return vyre_mean_over(b, x, vyre_axis_bit(b, x, axis));
}

vyre_value vyre_sum_rows(vyre_builder *b, vyre_value x) {
    unsigned leading = vyre_axis_bit(b, x, -1) - 1;
    return vyre_squeeze(b, vyre_reduce(b, VYRE_OP_ADD, x, leading), leading);
}

vyre_value vyre_detached_max(vyre_builder *b, vyre_value x, int axis) {
    return vyre_detach(b, vyre_length(b, x, axis) ? vyre_max(b, x, axis) : vyre_sum(b, x, axis));
}

vyre_value vyre_mean_over(vyre_builder *b, vyre_value x, unsigned axes) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    double count = 1;
    for (int i = 0; i < shape->rank; i++)
        count *= axes >> i & 1 ? (double)shape->dims[i] : 1;
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, x, axes);
    return vyre_div(b, total, vyre_number(b, vyre_type_of(b, x), count));
}

vyre_value vyre_variance_over(vyre_builder *b, vyre_value x, unsigned axes) {
    return vyre_mean_over(b, vyre_square(b, vyre_sub(b, x, vyre_mean_over(b, x, axes))), axes);
}

vyre_value vyre_tally(vyre_builder *b, vyre_value index, int64_t bins) {
    vyre_value ones = vyre_filled(b, VYRE_U32, vyre_shape_of(b, index), 1);
    return vyre_add_at(b, vyre_filled(b, VYRE_U32, VYRE_SHAPE(bins), 0), index, ones, 0);
}

vyre_value vyre_bounded_offsets(vyre_builder *b, vyre_value offsets, int64_t length) {
    offsets = vyre_minimum(b, vyre_maximum(b, offsets, vyre_int(b, 0)), vyre_int(b, length));
    return vyre_convert(b, VYRE_U32, offsets);
}
