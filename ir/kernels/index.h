// The index of an element, kept as the digits of a mixed radix.
//
// A view rearranges the digits, so it needs a division only where an axis ends inside a digit.
#pragma once

#include "ir/passes/simplify.h"

// An axis this short may count the fields of a packed word, so its index arithmetic uses constants.
enum { VYRE_MOST_FIELDS = 8 };

enum { VYRE_MOST_DIGITS = 12 };

// A zeroed index is that of a single value. The struct has no padding, so it can be a map's key.
struct vyre_index {
    uint32_t count;
    // The first digit is the most significant. If a value is not below its extent, the index is
    // safe to use but names an arbitrary element.
    struct vyre_digit {
        vyre_value value;
        uint32_t extent;
    } digits[VYRE_MOST_DIGITS];
    vyre_value needed; // If set, the element matters only where this condition holds.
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

// x && y, where VYRE_NO_VALUE stands for a condition that always holds.
static inline vyre_value vyre_both(vyre_builder *b, vyre_value x, vyre_value y) {
    return x && y ? vyre_and(b, x, y) : x | y;
}

// Returns `*number % extent`, and leaves the quotient in `*number`.
static inline vyre_value vyre_take_digit(vyre_builder *b, vyre_value *number, uint64_t extent) {
    vyre_value digit = vyre_rem(b, *number, vyre_extent(b, extent));
    *number = vyre_div(b, *number, vyre_extent(b, extent));
    return digit;
}

// The same, with the extent compiled into the pipeline instead of passed as a push constant.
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
