// Works out how a tensor instruction reads its operands.
#include "ir/prepare/tensors.h"

#include "ir/shape.h"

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

bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x) {
    for (unsigned i = 0; i < VYRE_MOST_VIEWS; i++, x = instrs[x].args[0]) {
        const struct vyre_instr *instr = &instrs[x];
        int last = instr->shape->rank - 1;
        if (instr->op == VYRE_OP_TRANSPOSE && instr->attrs[last] != last)
            return true;
        if (!vyre_is_view(instr->op) && instr->op != VYRE_OP_CAST)
            break;
    }
    return false;
}
