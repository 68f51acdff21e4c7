// Algebraic identities, which the simplifier applies to each pure operation.
#pragma once

#include "ir/builder/state.h"

// A simpler way to make an operation, or VYRE_NO_VALUE if the identities know none.
vyre_value vyre_apply_identities(vyre_builder *b, const struct vyre_operation *operation);

// The identities move constants outward, so any 32-bit integer is a base plus an offset.
struct vyre_sum {
    vyre_value base; // VYRE_NO_VALUE for a constant.
    uint32_t offset;
};
struct vyre_sum vyre_as_sum(const struct vyre_instr *instrs, vyre_value x);
