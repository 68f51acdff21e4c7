// The derivative of each primitive.
#pragma once

#include "ir/program.h"

// An instruction whose own gradient is known.
struct vyre_adjoint {
    vyre_builder *b;
    struct vyre_instr instr;
    vyre_value y; // The instruction's value.
    vyre_value g; // The gradient with respect to y, or to a SORT's values.
};

// Whether the operation's result has a slope in its float operands.
bool vyre_has_slope(unsigned op);

// Adds the instruction's share to `so_far`, the gradient of operand k or VYRE_NO_VALUE for zero.
vyre_value vyre_pull_back(const struct vyre_adjoint *adjoint, int k, vyre_value so_far);

// For ATTENTION, whose operands share the work: sets the share of each that is wanted.
void vyre_pull_back_attention(const struct vyre_adjoint *a, const bool *wanted, vyre_value *shares);

// Zeros in the type and shape of x.
vyre_value vyre_zeros_like(vyre_builder *b, vyre_value x);
