// How attention and its gradient are spread over subgroups, on cooperative matrices.
#pragma once

#include "ir/builder/attention.h"
#include "ir/plan.h"

enum { VYRE_WIDEST_MATRIX_HEAD = 256, VYRE_LONGEST_STEP = 4 };

// Sizes are counted in matrices. Each subgroup holds one matrix's height of queries, or of keys.
struct vyre_attention_tiling {
    uint32_t subgroups;
    uint32_t step;   // The keys, or the queries, in a panel.
    uint32_t stages; // Sets of panels. With two, an iteration needs only one barrier.
    uint32_t width;  // How much of the result's width a workgroup computes.
    // With one stage, each panel is refilled while the other is read, which also saves a barrier.
    bool staggered;
};

struct vyre_attention_shape {
    int gradient;              // The operand that it is the gradient for, or VYRE_NO_GRADIENT.
    uint32_t features, values; // The widths of a key and of a value.
    uint32_t rows, columns;    // A head's: those that subgroups hold, and those in panels.
    uint64_t heads;
};
enum { VYRE_NO_GRADIENT = -1 };

bool vyre_attention_suits_matrices(const struct vyre_target *target, vyre_type type,
                                   uint32_t features, uint32_t values);

// Whether attention itself uses matrices, given the queries of one head.
bool vyre_attends_on_matrices(const struct vyre_target *target, vyre_type type, uint32_t features,
                              uint32_t values, uint64_t queries);

// How attention of few queries is spread over the device. These are ATTENTION's attributes.
struct vyre_attention_split {
    int64_t chunk; // The keys in each part, or 0 for no parts.
    int64_t heads; // How many heads that share their keys are taken as one, to fill a matrix.
};

struct vyre_attention_split vyre_split_attention(const struct vyre_target *target, vyre_type type,
                                                 const struct vyre_shape *queries,
                                                 const struct vyre_shape *values);

// Whether the gradient has kernels of its own, and is not written out.
bool vyre_fuses_attention_gradient(const struct vyre_target *target, vyre_type type,
                                   uint32_t features, uint32_t values);

// Whether one kernel has the registers for the gradients of both the keys and the values.
bool vyre_gradients_share_a_kernel(const struct vyre_target *target, uint32_t features,
                                   uint32_t values);

// For attention that suits matrices.
struct vyre_attention_tiling vyre_choose_attention_tiling(const struct vyre_target *target,
                                                          const struct vyre_attention_shape *shape);

// The units of shared memory that the loop over the panels takes.
uint32_t vyre_attention_units(const struct vyre_target *target,
                              const struct vyre_attention_shape *shape,
                              const struct vyre_attention_tiling *t);
