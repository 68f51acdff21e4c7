// Spells the operations on cooperative matrices with those of plain threads.
#pragma once

#include "ir/plan.h"

struct matrices {
    vyre_builder *b;
    const struct vyre_target *target;
    const vyre_value *moved; // What each plain instruction has become.
    vyre_value **elements;   // What a thread holds of each matrix.
    vyre_value exchange;     // From declare_exchange().
};

// Declares the shared memory in which the threads of a subgroup make an operand from their words.
vyre_value declare_exchange(vyre_builder *b, const struct vyre_target *target, uint32_t threads);

// Returns the instruction's result, if it has a plain one.
vyre_value spell_matrix(const struct matrices *m, const struct vyre_instr *instr, vyre_value x);
