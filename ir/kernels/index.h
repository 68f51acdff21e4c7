// The index of an element, kept as the digits of a mixed radix.
//
// A view rearranges digits, and needs a division only where it cuts through one.
#pragma once

#include "ir/passes/simplify.h"

enum { VYRE_MOST_DIGITS = 12 };

// Starts zeroed, as the index of a single value. It has no padding, so it can be a key.
struct vyre_index {
    uint32_t count;
    // The first is the most significant. Where a value is not below its extent, the index is
    // harmless but means nothing.
    struct vyre_digit {
        vyre_value value;
        uint32_t extent;
    } digits[VYRE_MOST_DIGITS];
    vyre_value needed; // If set, the element need not be loaded unless this holds.
};

// These add less significant digits.
void vyre_push_digit(vyre_builder *b, struct vyre_index *index, vyre_value value, uint64_t extent);
void vyre_push_index(vyre_builder *b, struct vyre_index *index, struct vyre_index lower);

vyre_value vyre_flat_index(vyre_builder *b, struct vyre_index index);

// The part of an index into `shape` that axes first..end make.
struct vyre_index vyre_index_axes(vyre_builder *b, struct vyre_index index,
                                  const struct vyre_shape *shape, int first, int end);

// The index with axes first..end replaced by one axis, at `value`, of `extent` elements.
struct vyre_index vyre_replace_axes(vyre_builder *b, struct vyre_index index,
                                    const struct vyre_shape *shape, int first, int end,
                                    struct vyre_digit with);

static inline vyre_value vyre_coordinate(vyre_builder *b, struct vyre_index index,
                                         const struct vyre_shape *shape, int axis) {
    return vyre_flat_index(b, vyre_index_axes(b, index, shape, axis, axis + 1));
}

// Both conditions, either of which may be VYRE_NO_VALUE for one that always holds.
static inline vyre_value vyre_both(vyre_builder *b, vyre_value x, vyre_value y) {
    return x && y ? vyre_and(b, x, y) : x | y;
}

// Divides the least significant digit out of a number, and returns it.
static inline vyre_value vyre_take_digit(vyre_builder *b, vyre_value *number, uint64_t extent) {
    vyre_value digit = vyre_rem(b, *number, vyre_extent(b, extent));
    *number = vyre_div(b, *number, vyre_extent(b, extent));
    return digit;
}

// Likewise, for an extent that the pipeline does depend on.
static inline vyre_value vyre_take_fixed_digit(vyre_builder *b, vyre_value *number,
                                               uint64_t extent) {
    vyre_value digit = vyre_rem(b, *number, vyre_u32(b, extent));
    *number = vyre_div(b, *number, vyre_u32(b, extent));
    return digit;
}

// Adds a digit whose element is needed only if it is below its extent.
static inline void vyre_push_bounded(vyre_builder *b, struct vyre_index *index, vyre_value value,
                                     uint64_t extent) {
    vyre_push_digit(b, index, value, extent);
    index->needed = vyre_both(b, index->needed, vyre_lt(b, value, vyre_extent(b, extent)));
}
