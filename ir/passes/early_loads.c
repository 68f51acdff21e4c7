// Issues a thread's loads before the arithmetic between them, so that they are in flight together.
#include "ir/passes/passes.h"

// More would only cost registers.
enum { MOST_IN_FLIGHT = 16 };

static bool reads_buffer(const struct vyre_body *body, vyre_value x) {
    const struct vyre_instr *instr = &body->instrs[x];
    return vyre_op_has(instr->op, VYRE_TRAIT_LOAD) &&
           body->instrs[instr->args[0]].op == VYRE_OP_BUFFER;
}

// Copies first..end, with the loads and all that they need first. Nothing there has an effect, so
// any order is right that puts operands before their uses.
static void reorder(struct vyre_pass *pass, vyre_value first, vyre_value end, bool *early) {
    for (vyre_value x = end; x-- > first;) {
        const struct vyre_instr *instr = &pass->from->instrs[x];
        early[x] |= reads_buffer(pass->from, x);
        for (unsigned i = 0; early[x] && i < instr->arg_count; i++)
            early[instr->args[i]] = true;
    }
    for (int round = 0; round < 2; round++)
        for (vyre_value x = first; x < end; x++)
            if (early[x] == (round == 0))
                vyre_copy_instr(pass, x);
}

void vyre_hoist_loads(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    bool *early = VYRE_NEW(pass->arena, bool, from->count);
    unsigned loads = 0;
    for (vyre_value x = 1, first = 1; early && x <= from->count; x++) {
        if (x < from->count && !vyre_op_has(from->instrs[x].op, VYRE_TRAIT_EFFECT) &&
            loads < MOST_IN_FLIGHT) {
            loads += reads_buffer(from, x);
            continue;
        }
        reorder(pass, first, x, early);
        if (x < from->count)
            vyre_copy_instr(pass, x);
        first = x + 1;
        loads = 0;
    }
}
