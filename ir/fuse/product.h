// What the two layouts for matrix products share.
#pragma once

#include "ir/fuse/kernel.h"

// The rows of the left operand, or the columns of the right one.
struct vyre_factor {
    vyre_value operand;
    uint32_t length;
    bool runs_deep; // Neighbours in memory lie along the inner dimension.
};

struct vyre_product {
    vyre_type type;
    uint32_t batches, depth;
    struct vyre_factor factors[2];
};

// Which of `count` tilings to use: the device's choice, or else 0.
unsigned vyre_tuned_tiling(const struct vyre_fused *k, const struct vyre_product *p,
                           unsigned count);

// For tiles of these breadths.
uint64_t vyre_product_groups(const struct vyre_product *p, uint32_t rows, uint32_t columns);
// Finds where a group's tile starts on each side, and returns its batch.
vyre_value vyre_place_tile(vyre_builder *b, const struct vyre_product *p,
                           const uint32_t breadths[2], vyre_value firsts[2]);

void vyre_multiply_by_threads(struct vyre_fused *k, const struct vyre_product *whole);
void vyre_multiply_by_subgroups(struct vyre_fused *k, const struct vyre_product *p);
