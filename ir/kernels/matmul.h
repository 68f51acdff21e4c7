// What the two layouts for matrix products share.
#pragma once

#include "ir/kernels/emitter.h"

// The rows of the left operand, or the columns of the right one.
struct vyre_matmul_operand {
    vyre_value operand;
    uint32_t length;
    bool k_major; // Neighbours in memory lie along the inner dimension.
};

struct vyre_matmul_problem {
    vyre_type type;
    uint32_t batches, depth;
    struct vyre_matmul_operand operands[2];
};

// Describes the MATMUL that is the first member of the fusion.
struct vyre_matmul_problem vyre_matmul_problem_of(const struct vyre_emitter *k);

// Which of `count` tilings to use: the device's choice, or else 0.
unsigned vyre_tuned_tiling(const struct vyre_emitter *k, const struct vyre_matmul_problem *p,
                           unsigned count);

// For tiles of these breadths.
uint64_t vyre_count_tiles(const struct vyre_matmul_problem *p, uint32_t rows, uint32_t columns);
// Finds where a group's tile starts on each side, and returns its batch.
vyre_value vyre_place_tile(vyre_builder *b, const struct vyre_matmul_problem *p,
                           const uint32_t tile_sizes[2], vyre_value firsts[2]);
