// Maps an element's index through each kind of view, to the index in its operand.
#include "ir/kernels/views.h"

// The index with its axes in the order `place`.
static struct vyre_index reorder(vyre_builder *b, const struct vyre_shape *shape, const int *place,
                                 struct vyre_index at) {
    struct vyre_index index = {.needed = at.needed};
    // Axes that stay neighbours move together.
    for (int first = 0, end = 1; first < shape->rank; first = end++) {
        while (end < shape->rank && place[end] == place[end - 1] + 1)
            end++;
        vyre_push_index(b, &index, vyre_index_axes(b, at, shape, place[first], place[end - 1] + 1));
    }
    return index;
}

static struct vyre_index through_transpose(vyre_builder *b, const struct vyre_instr *instr,
                                           struct vyre_index at) {
    int place[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < instr->shape->rank; i++)
        place[instr->attrs[i]] = i;
    return reorder(b, instr->shape, place, at);
}

struct vyre_index vyre_index_in_transpose(vyre_builder *b, const struct vyre_instr *instrs,
                                          vyre_value transpose, struct vyre_index at) {
    int place[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < instrs[transpose].shape->rank; i++)
        place[i] = (int)instrs[transpose].attrs[i];
    return reorder(b, instrs[instrs[transpose].args[0]].shape, place, at);
}

// This drops the index's condition, so that all the readers of one element share a single load.
static struct vyre_index through_broadcast(vyre_builder *b, const struct vyre_shape *to,
                                           const struct vyre_shape *from, struct vyre_index at) {
    struct vyre_index index = {0};
    int lacking = to->rank - from->rank;
    for (int first = lacking, end = first; first < to->rank; first = ++end) {
        while (end < to->rank && from->dims[end - lacking] == to->dims[end])
            end++;
        vyre_push_index(b, &index, vyre_index_axes(b, at, to, first, end));
    }
    return index;
}

// Turns an index into one for an array whose shape differs only in the length of this axis, and
// updates `shape` to match.
static struct vyre_index move_to(vyre_builder *b, struct vyre_index at, struct vyre_shape *shape,
                                 int axis, vyre_value coordinate, int64_t length) {
    at = vyre_replace_axes(b, at, shape, axis, axis + 1,
                           (struct vyre_digit){coordinate, (uint32_t)length});
    shape->dims[axis] = length;
    return at;
}

static struct vyre_index through_slice(vyre_builder *b, const struct vyre_instr *instr,
                                       const struct vyre_shape *from, struct vyre_index at) {
    struct vyre_shape shape = *instr->shape;
    const int64_t *run = instr->attrs;
    for (int axis = 0; axis < shape.rank; axis++, run += 3) {
        if (run[1] == 1 && run[2] == from->dims[axis])
            continue;
        // Slices of a short axis are often the fields of a record. With constant starts, one wide
        // load can fetch them all.
        uint64_t start = (uint64_t)run[0];
        vyre_value coordinate = vyre_scaled(
            b, vyre_coordinate(b, at, &shape, axis), (uint64_t)run[1],
            from->dims[axis] <= VYRE_MOST_FIELDS ? vyre_u32(b, start) : vyre_extent(b, start));
        at = move_to(b, at, &shape, axis, coordinate, from->dims[axis]);
    }
    return at;
}

static struct vyre_index through_pad(vyre_builder *b, const struct vyre_instr *instr,
                                     const struct vyre_shape *from, struct vyre_index at,
                                     vyre_value *inside) {
    struct vyre_shape shape = *instr->shape;
    const int64_t *pad = instr->attrs;
    *inside = vyre_true(b);
    for (int axis = 0; axis < shape.rank; axis++, pad += 3) {
        if (shape.dims[axis] == from->dims[axis])
            continue;
        // In the padding before the first element this wraps, and so is out of range too.
        vyre_value offset =
            vyre_sub(b, vyre_coordinate(b, at, &shape, axis), vyre_extent(b, (uint64_t)pad[0]));
        vyre_value step = vyre_u32(b, (uint64_t)pad[2] + 1);
        vyre_value within =
            vyre_lt(b, offset, vyre_extent(b, (uint64_t)(shape.dims[axis] - pad[0] - pad[1])));
        vyre_value on_step = vyre_eq(b, vyre_rem(b, offset, step), vyre_u32(b, 0));
        *inside = vyre_and(b, *inside, vyre_and(b, within, on_step));
        at = move_to(b, at, &shape, axis, vyre_div(b, offset, step), from->dims[axis]);
    }
    at.needed = vyre_both(b, at.needed, *inside);
    return at;
}

static struct vyre_index through_concat(vyre_builder *b, const struct vyre_instr *instr,
                                        const struct vyre_shape *from, struct vyre_index at,
                                        bool second, vyre_value *in_first) {
    struct vyre_shape shape = *instr->shape;
    int axis = (int)instr->attrs[0];
    int64_t length = from->dims[axis];
    vyre_value seam = vyre_extent(b, (uint64_t)(second ? shape.dims[axis] - length : length));
    vyre_value coordinate = vyre_coordinate(b, at, &shape, axis);
    *in_first = vyre_lt(b, coordinate, seam);
    at.needed = vyre_both(b, at.needed, second ? vyre_not(b, *in_first) : *in_first);
    return move_to(b, at, &shape, axis, second ? vyre_sub(b, coordinate, seam) : coordinate,
                   length);
}

struct vyre_index vyre_index_in_indices(vyre_builder *b, const struct vyre_shape *taken,
                                        const struct vyre_shape *table, int axis,
                                        struct vyre_index at) {
    return vyre_index_axes(b, at, taken, axis, taken->rank - (table->rank - 1 - axis));
}

struct vyre_index vyre_index_in_table(vyre_builder *b, const struct vyre_shape *taken,
                                      const struct vyre_shape *table, int axis,
                                      struct vyre_index at, vyre_value choice, vyre_value *inside) {
    struct vyre_digit digit = {vyre_to_index(b, choice), (uint32_t)table->dims[axis]};
    *inside = vyre_lt(b, digit.value, vyre_extent(b, digit.extent));
    at.needed = vyre_both(b, at.needed, *inside);
    return vyre_replace_axes(b, at, taken, axis, taken->rank - (table->rank - 1 - axis), digit);
}

struct vyre_index vyre_index_in_operand(vyre_builder *b, const struct vyre_instr *instrs,
                                        vyre_value x, unsigned operand, struct vyre_index at,
                                        vyre_value choice, vyre_value *condition) {
    const struct vyre_instr *instr = &instrs[x];
    const struct vyre_shape *from = instrs[instr->args[operand]].shape;
    const struct vyre_shape *first = instrs[instr->args[0]].shape;
    switch (instr->op) {
    case VYRE_OP_TRANSPOSE:
        return through_transpose(b, instr, at);
    case VYRE_OP_BROADCAST:
        return through_broadcast(b, instr->shape, from, at);
    case VYRE_OP_SLICE:
        return through_slice(b, instr, from, at);
    case VYRE_OP_PAD:
        return operand ? (struct vyre_index){0} : through_pad(b, instr, from, at, condition);
    case VYRE_OP_CONCAT:
        return through_concat(b, instr, from, at, operand, condition);
    case VYRE_OP_GATHER:
        return operand ? vyre_index_in_indices(b, instr->shape, first, (int)instr->attrs[0], at)
                       : vyre_index_in_table(b, instr->shape, first, (int)instr->attrs[0], at,
                                             choice, condition);
    default:
        return at;
    }
}
