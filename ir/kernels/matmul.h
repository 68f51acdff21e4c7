// What the two layouts for a matmul of [M, K] by [K, N] share.
#pragma once

#include "ir/kernels/emitter.h"

struct vyre_matmul_operand {
    vyre_value operand;
    uint32_t length; // M for the left operand, and N for the right.
    bool k_major;    // Elements that are neighbours in memory lie along K.
};

struct vyre_matmul_problem {
    struct vyre_matmul_shape shape;
    struct vyre_matmul_operand operands[2];
    bool thin; // A row's bits must not depend on the number of rows.
};

// Describes the MATMUL that is the first member of the fusion.
struct vyre_matmul_problem vyre_matmul_problem_of(const struct vyre_emitter *k);

// Which of `count` tilings to use: the one that autotuning chose for this device, or else 0.
unsigned vyre_tuned_tiling(const struct vyre_emitter *k, const struct vyre_matmul_problem *p,
                           unsigned count);

// How many tiles of this size cover the result. Each is a workgroup.
uint64_t vyre_count_tiles(const struct vyre_matmul_problem *p, uint32_t rows, uint32_t columns);
// Sets `firsts` to the row and the column at which this workgroup's tile starts. Returns its batch.
vyre_value vyre_place_tile(vyre_builder *b, const struct vyre_matmul_problem *p,
                           const uint32_t tile_sizes[2], vyre_value firsts[2]);
