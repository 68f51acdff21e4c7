// Small pieces that formulas of every family are written with. Negative axes count from the end.
#pragma once

#include "ops/define.h"

// A constant that, unlike a literal, may be too large or too fine for a 16-bit float.
vyre_value vyre_number(vyre_builder *b, vyre_type type, double value);

static inline vyre_value vyre_filled(vyre_builder *b, vyre_type type,
                                     const struct vyre_shape *shape, double value) {
    return vyre_broadcast(b, vyre_number(b, type, value), shape);
}

// x as `type`, with no rounding if it has that type already.
vyre_value vyre_convert(vyre_builder *b, vyre_type type, vyre_value x);

static inline vyre_value vyre_widen(vyre_builder *b, vyre_value x) {
    return vyre_convert(b, VYRE_F32, x);
}

static inline vyre_value vyre_square(vyre_builder *b, vyre_value x) {
    return vyre_mul(b, x, x);
}

static inline vyre_value vyre_times(vyre_builder *b, vyre_value x, double factor) {
    return vyre_mul(b, x, vyre_number(b, vyre_type_of(b, x), factor));
}

static inline vyre_value vyre_plus(vyre_builder *b, vyre_value x, double term) {
    return vyre_add(b, x, vyre_number(b, vyre_type_of(b, x), term));
}

static inline vyre_value vyre_one_minus(vyre_builder *b, vyre_value x) {
    return vyre_sub(b, vyre_int(b, 1), x);
}

static inline vyre_value vyre_or_zero(vyre_builder *b, vyre_value condition, vyre_value x) {
    return vyre_where(b, condition, x, vyre_number(b, vyre_type_of(b, x), 0));
}

// x * weight + bias, where either may be VYRE_NO_VALUE.
vyre_value vyre_weigh(vyre_builder *b, vyre_value x, vyre_value weight, vyre_value bias);

int64_t vyre_length(vyre_builder *b, vyre_value x, int axis);

// x with the last `dropped` axes replaced by `tail`, which may be NULL.
vyre_value vyre_reshape_tail(vyre_builder *b, vyre_value x, int dropped,
                             const struct vyre_shape *tail);
// x with the call's leading axes, followed by `tail`.
vyre_value vyre_with_leading(vyre_builder *b, const struct vyre_args *a, vyre_value x,
                             const struct vyre_shape *tail);
// Drops the axes, each of length 1, whose bits are set.
vyre_value vyre_squeeze(vyre_builder *b, vyre_value x, unsigned axes);
// Swaps the last two axes.
vyre_value vyre_transposed(vyre_builder *b, vyre_value x);
// Slices one axis.
vyre_value vyre_narrow(vyre_builder *b, vyre_value x, int axis, struct vyre_stride range);

// 0 to length - 1 in i32, followed by `trailing` axes of length 1.
vyre_value vyre_count_up(vyre_builder *b, int64_t length, int trailing);
// Each element's position along an axis of x, in i32, shaped to broadcast against x.
vyre_value vyre_positions(vyre_builder *b, vyre_value x, int axis);
// A vector, shaped likewise.
vyre_value vyre_along(vyre_builder *b, vyre_value vector, vyre_value x, int axis);

// The sum over every axis but the last, as a vector.
vyre_value vyre_sum_rows(vyre_builder *b, vyre_value x);
// The maximum with no gradient, to keep exp() from overflowing. It is 0 for an empty axis.
vyre_value vyre_detached_max(vyre_builder *b, vyre_value x, int axis);
// Over the axes whose bits are set, which stay with a length of 1.
vyre_value vyre_mean_over(vyre_builder *b, vyre_value x, unsigned axes);
vyre_value vyre_variance_over(vyre_builder *b, vyre_value x, unsigned axes);

// Over the attribute `axis`, a list, and as `keepdims` says.
vyre_value vyre_reduce_as_asked(vyre_builder *b, const struct vyre_args *a, vyre_opcode op,
                                vyre_value x);

// The second input, with negative indices counted from the end of the first's axis.
vyre_value vyre_wrapped_index(vyre_builder *b, const struct vyre_args *a, int axis);
// How often each number below `bins` occurs, in u32.
vyre_value vyre_tally(vyre_builder *b, vyre_value index, int64_t bins);
// Offsets as u32, clamped to an array of this length.
vyre_value vyre_bounded_offsets(vyre_builder *b, vyre_value offsets, int64_t length);

// The first k of a sort along an axis, and their i64 indices.
vyre_value vyre_top(vyre_builder *b, vyre_value x, int axis, int64_t k, bool largest,
                    vyre_value *indices);

static inline unsigned vyre_axis_bit(vyre_builder *b, vyre_value x, int64_t axis) {
    return 1U << vyre_axis(b, x, axis);
}
