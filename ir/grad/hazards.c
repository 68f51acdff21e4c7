// Finds where the chain rule may multiply zero by infinity although the function is finite.
//
// Checking for that costs several instructions an element. With a check at every step, the gradient
// of a layer norm in bf16 takes twice as long.
#include "ir/builder/state.h"
#include "ir/grad/rules.h"

// Whether the result is infinite or NaN whenever operand k is.
static bool propagates(const struct vyre_instr *instr, int k) {
    switch (instr->op) {
    case VYRE_OP_ADD:
    case VYRE_OP_SUB:
    case VYRE_OP_MUL:
    case VYRE_OP_FMA:
    case VYRE_OP_NEG:
    case VYRE_OP_ABS:
    case VYRE_OP_SQRT:
    case VYRE_OP_LOG:
    case VYRE_OP_LOG2:
    case VYRE_OP_SIN:
    case VYRE_OP_COS:
    case VYRE_OP_CAST:
    case VYRE_OP_BROADCAST:
    case VYRE_OP_RESHAPE:
    case VYRE_OP_TRANSPOSE:
    case VYRE_OP_CONCAT:
        return true;
    case VYRE_OP_DIV:
        return k == 0;
    case VYRE_OP_REDUCE:
        return instr->attrs[0] == VYRE_OP_ADD || instr->attrs[0] == VYRE_OP_MUL;
    default:
        return false;
    }
}

// Whether the slope can be infinite where the result is finite.
static bool is_singular(unsigned op) {
    return op == VYRE_OP_SQRT || op == VYRE_OP_RSQRT || op == VYRE_OP_POW;
}

// As in sqrt(variance + epsilon), which keeps the root away from zero.
static bool adds_a_number(const vyre_builder *b, const struct vyre_instr *instr, int k) {
    if (instr->op != VYRE_OP_ADD)
        return false;
    const struct vyre_instr *other = vyre_instr_of(b, instr->args[1 - k]);
    while (other->op == VYRE_OP_BROADCAST || other->op == VYRE_OP_CAST)
        other = vyre_instr_of(b, other->args[0]);
    return other->op == VYRE_OP_SCALAR || (other->op == VYRE_OP_CONST && other->attrs[0]);
}

void vyre_find_hazards(const vyre_builder *b, struct vyre_grad_node *nodes, vyre_value first,
                       vyre_value y) {
    nodes[y].is_needed = nodes[y].must_be_finite = true;
    for (vyre_value at = y; at > first; at--) {
        const struct vyre_instr *instr = vyre_instr_of(b, at);
        const struct vyre_grad_node *node = &nodes[at];
        if (!node->varies || !node->is_needed || !vyre_has_slope(instr->op))
            continue;
        // An infinite operand of a matmul makes the other operand's gradient NaN in any case.
        bool contracts = vyre_op_has(instr->op, VYRE_TRAIT_CONTRACTION);
        bool both_vary = contracts && nodes[instr->args[0]].varies && nodes[instr->args[1]].varies;
        for (int k = 0; k < instr->arg_count; k++) {
            struct vyre_grad_node *operand = &nodes[instr->args[k]];
            operand->is_needed = true;
            operand->must_be_finite |= both_vary && k < 2;
            operand->must_be_finite |=
                node->must_be_finite && (propagates(instr, k) || instr->op == VYRE_OP_MATMUL);
            operand->may_be_steep |= is_singular(instr->op) || (node->may_be_steep && !contracts &&
                                                                !adds_a_number(b, instr, k));
        }
    }
}

bool vyre_slope_may_be_infinite(const struct vyre_adjoint *a, int k) {
    unsigned op = a->instr.op;
    if (op == VYRE_OP_MUL || op == VYRE_OP_FMA)
        return k < 2 && !a->nodes[a->instr.args[1 - k]].must_be_finite;
    return is_singular(op) || !a->nodes[a->y].must_be_finite;
}
