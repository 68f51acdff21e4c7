// How the rows of a reduction are spread over threads.
#pragma once

#include "ir/kernels/emitter.h"

// A team of threads reduces one row, or one strip of neighbouring columns, or one part of either.
struct vyre_reduction_tiling {
    uint32_t group_size, clusters; // Teams in a group.
    uint32_t depth, width;         // A team's threads along the reduced axis, and across it.
    // A thread takes `runs` runs of neighbouring elements, which lie along the axis or across it.
    uint32_t runs, lanes_along, lanes_across;
    bool streams;           // That does not cover the row, so the team loops, once for each level.
    uint32_t span;          // The length of what a team reduces.
    uint32_t parts, strips; // Of each row or block of columns.
};

struct vyre_reduction_tiling vyre_choose_reduction_tiling(const struct vyre_emitter *k);
