// Copies instructions from the body that a pass reads to the one that it builds.
#include "ir/passes/pass.h"

vyre_value vyre_copy_instr(struct vyre_pass *pass, vyre_value x) {
    enum { MOST_OPERANDS = 34 };
    vyre_value operands[MOST_OPERANDS];
    struct vyre_operation operation = vyre_operation_of(&pass->from->instrs[x]);
    for (size_t i = 0; i < operation.operand_count; i++)
        operands[i] = pass->moved[operation.operands[i]];
    operation.operands = operands;
    operation.name = NULL;
    return pass->moved[x] = vyre_emit(pass->b, &operation);
}

vyre_value vyre_moved_condition(struct vyre_pass *pass, vyre_value x) {
    const struct vyre_instr *instr = &pass->from->instrs[x];
    unsigned usual = instr->op == VYRE_OP_LOAD ? 2 : 3;
    return instr->arg_count > usual ? vyre_moved_arg(pass, x, usual) : vyre_true(pass->b);
}
