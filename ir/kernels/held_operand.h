// A matmul's left operand of a few rows, which each workgroup computes whole into shared memory.
#pragma once

#include "ir/kernels/direct_operand.h"
#include "ir/kernels/matmul.h"

// The panel has `rows` lines for each step of K. A matrix that is loaded from it takes the lines
// that follow those too, but only into rows of the result that do not exist.
struct vyre_held_operand {
    const struct vyre_matmul_problem *p;
    struct vyre_index batch;
    struct vyre_panel panel;
    uint32_t rows; // A power of two.
};

// If a thread has few of its elements, loads now what it will read for them.
void vyre_prefetch_held_operand(const struct vyre_matmul_context *c,
                                const struct vyre_held_operand *held);

// Computes the reductions that the operand needs and then its elements, and fills the panel.
void vyre_store_held_operand(const struct vyre_matmul_context *c,
                             const struct vyre_held_operand *held);

// Computes the same bits, and writes them to a buffer [rows, batches, depth]. It needs no panel.
void vyre_write_held_operand(const struct vyre_matmul_context *c,
                             const struct vyre_held_operand *held, vyre_value rows);

// For a direct matmul: the thread's words of the pair of matrices that starts at a unit of a step.
vyre_prefetch vyre_load_held_fragments(const struct vyre_direct_operand *d,
                                       const struct vyre_held_operand *held, vyre_value step,
                                       vyre_value first_unit);
