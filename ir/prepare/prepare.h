// Rewrites a tensor program into the few, regular operations that fusion handles.
#pragma once

#include "ir/lower/planner.h"

// A prepared program has no dead, empty or repeated instruction, and no scan or sort. It assigns to
// each buffer at most once, at its end, and assigns no value to two buffers.
struct vyre_prepared {
    vyre_builder *b;           // Holds the instructions.
    const vyre_value *moved;   // For each instruction of the original body: what it has become.
    const vyre_value *origins; // For each new instruction: the original one that it came from.
    const bool *exact;      // For each new instruction: whether it needs no rounding to its type.
    vyre_value repeat_flag; // A buffer that says whether to run again, or VYRE_NO_VALUE.
};

// Prepares the entry body of the planner's program. The result is good only if vyre_planner_ok()
// still holds, but the caller must destroy its builder in any case.
struct vyre_prepared vyre_prepare(struct vyre_planner *planner);
