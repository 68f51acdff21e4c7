// Works out how a tensor instruction reads its operands.
#include "ir/prepare/tensors.h"

#include "ir/base/math.h"
#include "ir/shape.h"

#include <stdlib.h>

struct vyre_domain vyre_domain_of(const struct vyre_shape *operand, const int64_t *attrs,
                                  size_t attr_count) {
    int first = (int)attrs[1], end = (int)attrs[2];
    return (struct vyre_domain){(uint32_t)vyre_shape_span(operand, 0, first),
                                (uint32_t)vyre_shape_span(operand, first, end),
                                (uint32_t)vyre_shape_span(operand, end, operand->rank),
                                attr_count > 3 ? (uint32_t)attrs[3] : 0};
}

struct vyre_index_map vyre_broadcast_map(const struct vyre_instr *instrs, vyre_value x) {
    const struct vyre_shape *to = instrs[x].shape, *from = instrs[instrs[x].args[0]].shape;
    struct vyre_index_map map = {VYRE_INDEX_BROADCAST, 1, 1};
    for (int axis = 0, lacking = to->rank - from->rank; axis < to->rank; axis++) {
        bool spreads = to->dims[axis] > 1 && (axis < lacking || from->dims[axis - lacking] == 1);
        if (spreads && map.inner > 1)
            return (struct vyre_index_map){VYRE_INDEX_OTHER};
        if (spreads)
            map.length *= (uint32_t)to->dims[axis];
        else if (map.length > 1)
            map.inner *= (uint32_t)to->dims[axis];
    }
    return map;
}

// Turns a step between elements of x into the step between the elements that they take from x's
// first operand.
static int64_t step_in_operand(const struct vyre_instr *instrs, const struct vyre_instr *x,
                               int64_t step) {
    const struct vyre_shape *to = x->shape, *from = instrs[x->args[0]].shape;
    if (x->op == VYRE_OP_RESHAPE)
        return step;
    int axis = to->rank - 1;
    for (; axis > 0 && step >= to->dims[axis]; axis--)
        step /= to->dims[axis];
    int lacking = to->rank - from->rank;
    if (x->op == VYRE_OP_TRANSPOSE) {
        axis = (int)x->attrs[axis];
    } else if (x->op == VYRE_OP_SLICE) {
        step *= VYRE_MIN(llabs(x->attrs[3 * axis + 1]), from->dims[axis]);
    } else if (x->op == VYRE_OP_BROADCAST) {
        axis -= lacking;
        if (axis < 0 || from->dims[axis] == 1)
            return 0;
    } else if (x->op == VYRE_OP_GATHER && axis >= x->attrs[0]) {
        if (axis <= x->attrs[0] + lacking)
            return VYRE_MAX_ELEMENTS;
        axis -= lacking;
    }
    return VYRE_MIN(step, from->dims[axis]) * vyre_shape_span(from, axis + 1, from->rank);
}

int64_t vyre_stride_along(const struct vyre_instr *instrs, vyre_value x, int axis) {
    const struct vyre_shape *shape = instrs[x].shape;
    int64_t step = shape->dims[axis] > 1 ? vyre_shape_span(shape, axis + 1, shape->rank) : 0;
    for (unsigned i = 0; i < VYRE_MOST_VIEWS && vyre_is_read_in_place(instrs[x].op); i++) {
        if (step == 0 || step >= VYRE_MAX_ELEMENTS)
            break;
        step = step_in_operand(instrs, &instrs[x], step);
        x = instrs[x].args[0];
    }
    return step;
}

bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x) {
    int last = instrs[x].shape->rank - 1;
    int64_t down = vyre_stride_along(instrs, x, last - 1);
    return down && down < vyre_stride_along(instrs, x, last);
}
