// The derivative of each primitive.
#pragma once

#include "ir/program.h"

// What is known of one value of the function.
struct vyre_grad_node {
    bool varies;         // It depends on one of the variables.
    bool is_needed;      // The function's result has a slope in it.
    bool must_be_finite; // If it is not, that result or some gradient is not finite either.
    bool may_be_steep;   // Its gradient may be infinite.
    vyre_value gradient;
};

// An instruction whose own gradient is known.
struct vyre_adjoint {
    vyre_builder *b;
    struct vyre_instr instr;
    vyre_value y;                       // The instruction's value.
    vyre_value g;                       // The gradient with respect to y, or to a SORT's values.
    const struct vyre_grad_node *nodes; // By value.
};

// Whether the operation's result has a slope in its float operands.
bool vyre_has_slope(unsigned op);

// Fills in the rest of the nodes' flags from `varies`, for the function whose result is y.
void vyre_find_hazards(const vyre_builder *b, struct vyre_grad_node *nodes, vyre_value first,
                       vyre_value y);

// Whether an elementwise slope in operand k may be infinite or NaN while the function is finite.
bool vyre_slope_may_be_infinite(const struct vyre_adjoint *a, int k);

// Adds the instruction's share to `so_far`, the gradient of operand k or VYRE_NO_VALUE for zero.
vyre_value vyre_pull_back(const struct vyre_adjoint *adjoint, int k, vyre_value so_far);

// For attention and its gradient, whose operands share the work: sets the share of each that is
// wanted.
void vyre_pull_back_attention(const struct vyre_adjoint *a, const bool *wanted, vyre_value *shares);

// Zeros in the type and shape of x.
vyre_value vyre_zeros_like(vyre_builder *b, vyre_value x);
