// Arithmetic on indices that are kept as digits.
#include "ir/kernels/index.h"

#include "ir/base/math.h"

#include <string.h>

vyre_value vyre_flat_index(vyre_builder *b, struct vyre_index index) {
    vyre_value flat = vyre_u32(b, 0);
    for (uint32_t i = 0; i < index.count; i++) {
        struct vyre_digit digit = index.digits[i];
        flat = i ? vyre_add(b, vyre_mul(b, flat, vyre_extent(b, digit.extent)), digit.value)
                 : digit.value;
    }
    return flat;
}

static void merge_digits(vyre_builder *b, struct vyre_index *index) {
    struct vyre_digit whole = {vyre_flat_index(b, *index), 1};
    for (uint32_t i = 0; i < index->count; i++)
        whole.extent *= index->digits[i].extent;
    *index = (struct vyre_index){1, {whole}, index->needed};
}

void vyre_push_digit(vyre_builder *b, struct vyre_index *index, vyre_value value, uint64_t extent) {
    // vyre_index_axes() may split two digits, so room for two more is kept free.
    if (index->count + 2 >= VYRE_MOST_DIGITS)
        merge_digits(b, index);
    if (extent > 1)
        index->digits[index->count++] = (struct vyre_digit){value, (uint32_t)extent};
}

void vyre_push_index(vyre_builder *b, struct vyre_index *index, struct vyre_index lower) {
    for (uint32_t i = 0; i < lower.count; i++)
        vyre_push_digit(b, index, lower.digits[i].value, lower.digits[i].extent);
}

// Joins a digit and the one before it.
static void merge_pair(vyre_builder *b, struct vyre_index *index, uint32_t lower) {
    struct vyre_digit *pair = &index->digits[lower - 1];
    pair[0] = (struct vyre_digit){vyre_flat_index(b, (struct vyre_index){2, {pair[0], pair[1]}}),
                                  pair[0].extent * pair[1].extent};
    memmove(pair + 1, pair + 2, (--index->count - lower) * sizeof *pair);
}

// Makes `stride` a boundary between digits, by splitting one digit if need be. If its extent does
// not divide that way, it is first merged with as few others as will do, since whatever depends on
// a merged digit must be divided out of it again.
static void cut(vyre_builder *b, struct vyre_index *index, uint64_t stride) {
    for (uint32_t at = index->count; at && stride > 1; at--) {
        struct vyre_digit *digit = &index->digits[at - 1];
        if (stride % digit->extent == 0) {
            stride /= digit->extent;
        } else if (digit->extent % stride && at > 1) {
            merge_pair(b, index, at - 1);
        } else {
            memmove(digit + 1, digit, (index->count++ - at + 1) * sizeof *digit);
            // The fields of a word are then taken with constant shifts.
            bool is_small = stride <= VYRE_MOST_FIELDS && vyre_is_power_of_2(stride);
            vyre_value divisor = is_small ? vyre_u32(b, stride) : vyre_extent(b, stride);
            digit[1] = (struct vyre_digit){vyre_rem(b, digit->value, divisor), (uint32_t)stride};
            digit[0] = (struct vyre_digit){vyre_div(b, digit->value, divisor),
                                           digit->extent / (uint32_t)stride};
            return;
        }
    }
}

struct vyre_index vyre_index_axes(vyre_builder *b, struct vyre_index index,
                                  const struct vyre_shape *shape, int first, int end) {
    uint64_t low = (uint64_t)vyre_shape_span(shape, end, shape->rank);
    uint64_t high = (uint64_t)vyre_shape_span(shape, first, shape->rank);
    struct vyre_index part = {0};
    if (low == high)
        return part;
    cut(b, &index, low);
    cut(b, &index, high);
    uint64_t above = (uint64_t)vyre_shape_count(shape);
    for (uint32_t i = 0; i < index.count; above /= index.digits[i++].extent)
        if (above <= high && above > low)
            vyre_push_digit(b, &part, index.digits[i].value, index.digits[i].extent);
    return part;
}

struct vyre_index vyre_replace_axes(vyre_builder *b, struct vyre_index index,
                                    const struct vyre_shape *shape, int first, int end,
                                    struct vyre_digit with) {
    struct vyre_index result = vyre_index_axes(b, index, shape, 0, first);
    vyre_push_digit(b, &result, with.value, with.extent);
    vyre_push_index(b, &result, vyre_index_axes(b, index, shape, end, shape->rank));
    result.needed = index.needed;
    return result;
}
