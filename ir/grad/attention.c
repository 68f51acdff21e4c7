// The derivatives of attention and of its gradient.
#include "ir/builder/emit.h"
#include "ir/builder/layers.h"
#include "ir/grad/attention_formula.h"
#include "ir/grad/rules.h"

#include <vyre/grad.h>

// The fused gradient has none for the mask, so a mask that varies takes the formula.
static void of_attention(const struct vyre_adjoint *a, struct vyre_attention_args args,
                         const bool *wanted, vyre_value *shares) {
    args.more[VYRE_OUTPUT_GRADIENT] = a->g;
    if (args.own[VYRE_MASK] && wanted[VYRE_MASK]) {
        vyre_write_out_attention_gradient(&(struct vyre_attention_formula){a->b, args}, wanted,
                                          shares);
        return;
    }
    args.more[VYRE_STATISTICS] = vyre_emit_attention(a->b, VYRE_OP_ATTENTION_STATISTICS, &args, 0);
    args.more[VYRE_OUTPUT] = a->y;
    for (int k = VYRE_QUERIES; k <= VYRE_VALUES; k++)
        if (wanted[k])
            shares[k] = vyre_emit_attention(a->b, VYRE_OP_ATTENTION_GRADIENT, &args, k);
}

// Differentiates the formula. Each operand gets a new name for that, since two may be one value.
static void of_gradient(const struct vyre_adjoint *a, const bool *wanted, vyre_value *shares) {
    vyre_builder *b = a->b;
    vyre_value renamed[VYRE_MOST_ATTENTION_OPERANDS], variables[VYRE_MOST_ATTENTION_OPERANDS];
    size_t count = 0;
    for (int k = 0; k < a->instr.arg_count; k++) {
        const struct vyre_shape *shape = vyre_shape_of(b, a->instr.args[k]);
        renamed[k] = VYRE_EMIT(b, .op = VYRE_OP_RESHAPE, VYRE_VALUES(a->instr.args[k]),
                               .attributes = shape->dims, .attribute_count = (size_t)shape->rank);
        if (wanted[k])
            variables[count++] = renamed[k];
    }
    struct vyre_operation operation = vyre_operation_of(&a->instr);
    operation.operands = renamed;
    struct vyre_attention_formula formula = {b, vyre_attention_args_of(&operation)};
    formula.args.more[VYRE_STATISTICS] = formula.args.more[VYRE_OUTPUT] = VYRE_NO_VALUE;

    int64_t operand = a->instr.attrs[1];
    bool only[VYRE_ATTENTION_OPERANDS] = {0};
    vyre_value gradients[VYRE_ATTENTION_OPERANDS] = {0}, found[VYRE_MOST_ATTENTION_OPERANDS] = {0};
    only[operand] = true;
    vyre_write_out_attention_gradient(&formula, only, gradients);
    vyre_gradients(b, gradients[operand], a->g, variables, count, found);
    for (int k = 0, next = 0; k < a->instr.arg_count; k++)
        shares[k] = wanted[k] ? found[next++] : VYRE_NO_VALUE;
}

void vyre_pull_back_attention(const struct vyre_adjoint *a, const bool *wanted,
                              vyre_value *shares) {
    struct vyre_operation operation = vyre_operation_of(&a->instr);
    if (a->instr.op == VYRE_OP_ATTENTION)
        of_attention(a, vyre_attention_args_of(&operation), wanted, shares);
    else if (vyre_shape_count(vyre_shape_of(a->b, a->instr.args[VYRE_QUERIES])))
        of_gradient(a, wanted, shares);
}
