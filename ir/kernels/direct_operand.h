// A matmul's operand whose elements go from memory straight to the matrices.
//
// A sum may take its terms in any order. So the places along K are dealt out anew, in the same way
// for both operands, such that a thread's elements of two matrices are one unit of each line.
#pragma once

#include "ir/kernels/fragments.h"

struct vyre_direct_operand {
    const struct vyre_matmul_context *c;
    enum vyre_matrix_use use;
    uint32_t count; // Of a thread's elements in both matrices.
    // The line of its first element, and which unit of its lines it takes.
    vyre_value line, unit;
    // For each element, its line from that one on, and its place in the unit.
    uint32_t offsets[VYRE_MATRICES_IN_UNIT * VYRE_LARGEST_FRAGMENT][2];
};

// Only if vyre_loads_fragments().
struct vyre_direct_operand vyre_describe_direct_operand(const struct vyre_matmul_context *c,
                                                        enum vyre_matrix_use use);

// Loads the thread's elements of `pairs` pairs of matrices, one below the other, from a source
// whose lines lie along K.
vyre_prefetch vyre_prefetch_fragments(const struct vyre_direct_operand *d,
                                      const struct vyre_panel_source *source, uint32_t pairs);

// Makes one matrix of the words that a thread has of it.
vyre_value vyre_matrix_of_words(const struct vyre_direct_operand *d, const vyre_value *words);
