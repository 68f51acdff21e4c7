// Makes groups and the grid one-dimensional, so that a launch is a range that can be cut anywhere.
#include "ir/passes/passes.h"

typedef vyre_value make_size(vyre_builder *b, uint64_t size);

// One axis of a position, from its flat form. x varies fastest.
static vyre_value coordinate(vyre_builder *b, vyre_value flat, const uint32_t sizes[3], int axis,
                             make_size *size) {
    uint64_t below = 1, above = 1;
    for (int i = 0; i < 3; i++) {
        below *= i < axis ? sizes[i] : 1;
        above *= i > axis ? sizes[i] : 1;
    }
    vyre_value rest = vyre_div(b, flat, size(b, below));
    return above == 1 ? rest : vyre_rem(b, rest, size(b, sizes[axis]));
}

static vyre_value position(struct vyre_pass *pass, unsigned op, int axis) {
    vyre_builder *b = pass->b;
    const struct vyre_body *from = pass->from;
    if (op == VYRE_OP_GROUP_COUNT)
        return vyre_extent(b, from->groups[axis]);
    vyre_value local = coordinate(b, vyre_local_id(b, 0), from->group, axis, vyre_u32);
    vyre_value group = coordinate(b, vyre_group_id(b, 0), from->groups, axis, vyre_extent);
    if (op == VYRE_OP_GLOBAL_ID)
        return vyre_scaled(b, group, from->group[axis], local);
    return op == VYRE_OP_LOCAL_ID ? local : group;
}

void vyre_flatten(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    vyre_set_group(pass->b, vyre_volume(from->group), 1, 1);
    vyre_set_groups(pass->b, vyre_volume(from->groups), 1, 1);
    for (vyre_value x = 1; x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        if (vyre_op_has(instr->op, VYRE_TRAIT_POSITION))
            pass->moved[x] = position(pass, instr->op, (int)instr->attrs[0]);
        else
            vyre_copy_instr(pass, x);
    }
}
