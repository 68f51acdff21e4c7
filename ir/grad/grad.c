// Reverse-mode gradients: finds the paths from the variables to the result, and walks them back.
#include "ir/base/math.h"
#include "ir/builder/attention.h"
#include "ir/builder/state.h"
#include "ir/grad/rules.h"

#include <stdlib.h>
#include <vyre/grad.h>

static bool check_operand(vyre_builder *b, vyre_value x, const char *role) {
    if (!vyre_type_is_float(vyre_type_of(b, x)))
        vyre_refuse(b, VYRE_E_TYPE, "Cast it to a float first.",
                    "the %s of a gradient must be a float, not %s", role, vyre_describe(b, x).text);
    return !vyre_builder_error(b);
}

static bool check_request(vyre_builder *b, vyre_value y, const vyre_value *xs, size_t count) {
    if (vyre_level_of(b) != VYRE_TENSOR)
        vyre_refuse(b, VYRE_E_PROGRAM, "Write the computation as a tensor program.",
                    "only a tensor program has gradients");
    for (size_t i = 0; i < count && check_operand(b, xs[i], "variable"); i++)
        if (vyre_is_literal(xs[i]))
            vyre_refuse(b, VYRE_E_ARGUMENT, "Pass a parameter, or a value computed from one.",
                        "a gradient cannot be taken with respect to a literal");
    return check_operand(b, y, "function");
}

// The seed in the type and shape of y.
static vyre_value first_gradient(vyre_builder *b, vyre_value y, vyre_value seed) {
    vyre_type type = vyre_type_of(b, y);
    if (!seed && vyre_shape_count(vyre_shape_of(b, y)) != 1)
        return vyre_refuse(b, VYRE_E_SHAPE, "Reduce it to a single value first, with sum or mean.",
                           "a gradient needs a single value, not %s", vyre_describe(b, y).text);
    seed = vyre_settle(b, seed ? seed : vyre_float(b, 1), type);
    if (vyre_type_of(b, seed) != type)
        return vyre_refuse(b, VYRE_E_TYPE, "Cast the seed to the type of the function.",
                           "the seed of a gradient is %s, but its function is %s",
                           vyre_type_name(vyre_type_of(b, seed)), vyre_type_name(type));
    return vyre_broadcast(b, seed, vyre_shape_of(b, y));
}

// Nothing varies in an empty array, so no rule ever meets one.
static bool can_vary(const struct vyre_instr *instr) {
    return instr->op == VYRE_OP_CALL || instr->op == VYRE_OP_SORT ||
           (vyre_type_is_float(instr->type) && vyre_shape_count(instr->shape) > 0);
}

static void mark_varying(const vyre_builder *b, struct vyre_grad_node *nodes, vyre_value first,
                         vyre_value last) {
    for (vyre_value at = first; at <= last; at++) {
        const struct vyre_instr *instr = vyre_instr_of(b, at);
        for (int k = 0; k < instr->arg_count && vyre_has_slope(instr->op); k++)
            nodes[at].varies |= nodes[instr->args[k]].varies;
        nodes[at].varies &= can_vary(instr);
    }
}

static void pass_through_attention(const struct vyre_adjoint *adjoint,
                                   struct vyre_grad_node *nodes) {
    bool wanted[VYRE_MOST_ATTENTION_OPERANDS] = {0};
    vyre_value shares[VYRE_MOST_ATTENTION_OPERANDS] = {0};
    for (int k = 0; k < adjoint->instr.arg_count; k++)
        wanted[k] = nodes[adjoint->instr.args[k]].varies;
    vyre_pull_back_attention(adjoint, wanted, shares);
    for (int k = 0; k < adjoint->instr.arg_count; k++) {
        vyre_value *sum = &nodes[adjoint->instr.args[k]].gradient;
        if (shares[k])
            *sum = *sum ? vyre_add(adjoint->b, *sum, shares[k]) : shares[k];
    }
}

static void pass_to_operands(vyre_builder *b, struct vyre_grad_node *nodes, vyre_value at) {
    struct vyre_adjoint adjoint = {b, *vyre_instr_of(b, at), at, nodes[at].gradient, nodes};
    if (adjoint.instr.op == VYRE_OP_ATTENTION || adjoint.instr.op == VYRE_OP_ATTENTION_GRADIENT) {
        pass_through_attention(&adjoint, nodes);
        return;
    }
    for (int k = 0; k < adjoint.instr.arg_count && vyre_has_slope(adjoint.instr.op); k++) {
        vyre_value x = adjoint.instr.args[k];
        if (!nodes[x].varies)
            continue;
        if (vyre_instr_of(b, x)->op == VYRE_OP_CALL)
            vyre_refuse(b, VYRE_E_UNSUPPORTED,
                        "Write that step with tensor ops, or detach its result.",
                        "a gradient cannot pass through a call to a kernel or block");
        else
            nodes[x].gradient = vyre_pull_back(&adjoint, k, nodes[x].gradient);
    }
}

static void propagate(vyre_builder *b, struct vyre_grad_node *nodes, vyre_value first,
                      vyre_value y) {
    for (vyre_value at = y; at > first && !vyre_builder_error(b); at--) {
        if (!nodes[at].varies || !nodes[at].gradient)
            continue;
        // Explanations and errors then name the step that the gradient belongs to.
        struct vyre_label outer = vyre_set_label(b, vyre_label_of(b, at));
        pass_to_operands(b, nodes, at);
        vyre_set_label(b, outer);
    }
}

void vyre_gradients(vyre_builder *b, vyre_value y, vyre_value seed, const vyre_value *xs,
                    size_t count, vyre_value *gradients) {
    struct vyre_grad_node *nodes = NULL;
    y = vyre_settle(b, y, VYRE_VOID);
    if (!vyre_builder_error(b) && check_request(b, y, xs, count)) {
        nodes = calloc(vyre_instr_count(b), sizeof *nodes);
        if (!nodes)
            vyre_exhausted(b);
    }
    if (nodes) {
        vyre_value first = y;
        for (size_t i = 0; i < count; i++) {
            nodes[xs[i]].varies = true;
            first = VYRE_MIN(first, xs[i]);
        }
        mark_varying(b, nodes, first, y);
        vyre_find_hazards(b, nodes, first, y);
        nodes[y].gradient = first_gradient(b, y, seed);
        propagate(b, nodes, first, y);
    }
    for (size_t i = 0; i < count; i++) {
        if (!nodes || vyre_builder_error(b))
            gradients[i] = VYRE_NO_VALUE;
        else
            gradients[i] =
                nodes[xs[i]].gradient ? nodes[xs[i]].gradient : vyre_zeros_like(b, xs[i]);
    }
    free(nodes);
}

vyre_value vyre_grad(vyre_builder *b, vyre_value loss, vyre_value x) {
    vyre_value gradient;
    vyre_gradients(b, loss, VYRE_NO_VALUE, &x, 1, &gradient);
    return gradient;
}
