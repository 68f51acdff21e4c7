// Drops instructions that no effect depends on.
#include "ir/passes/passes.h"

void vyre_drop_dead_code(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    bool *live = VYRE_NEW(pass->arena, bool, from->count);
    if (!live)
        return;
    for (vyre_value x = from->count - 1; x; x--) {
        const struct vyre_instr *instr = &from->instrs[x];
        live[x] |= vyre_op_has(instr->op, VYRE_TRAIT_EFFECT);
        for (unsigned i = 0; live[x] && i < instr->arg_count; i++)
            live[instr->args[i]] = true;
    }
    // The copy bypasses the simplifier. There is nothing left to simplify, and it would merge the
    // extents that the division pass has kept apart.
    pass->b->filter = NULL;
    for (vyre_value x = 1; x < from->count; x++)
        if (live[x])
            vyre_copy_instr(pass, x);
}
