// How the rows of a reduction are spread over threads.
#pragma once

#include "ir/kernels/emitter.h"

// A cluster of threads reduces one row, or one strip of neighbouring columns, or one part of
// either.
struct vyre_reduction_tiling {
    uint32_t group_size;
    uint32_t clusters;     // In a workgroup.
    uint32_t depth, width; // A cluster's threads: along the reduced axis, and across it.
    // A thread takes `runs` runs of neighbouring elements, which lie along the axis or across it.
    uint32_t runs, lanes_along, lanes_across;
    bool streams;  // The runs do not cover the span, so the cluster loops over it at each level.
    uint32_t span; // How much of the reduced axis one cluster covers.
    uint32_t parts, strips; // How many divide the reduced axis, and how many divide the columns.
};

struct vyre_reduction_tiling vyre_choose_reduction_tiling(const struct vyre_emitter *k);
