// The elements of a cooperative matrix that one thread holds, which are its fragment.
//
// Where the device's layouts are known and suit, a thread reaches them in its registers. Elsewhere
// they pass through the subgroup's own scratch in shared memory, in a layout of our choice.
#pragma once

#include "ir/kernels/matrices.h"

enum { VYRE_LARGEST_FRAGMENT = 16 };

// Where a thread's elements lie in a matrix. Each pair is a row, and then a column.
struct vyre_fragment {
    uint32_t count;
    vyre_value first[2];                        // The place of its first element.
    uint32_t offsets[VYRE_LARGEST_FRAGMENT][2]; // From there to each element.
    uint32_t row_lanes; // The bits of a lane's number in which the threads that share a row differ.
};

struct vyre_fragment vyre_fragment_in(const struct vyre_matmul_context *c,
                                      struct vyre_fragment_layout layout);

// Access to accumulators, and to left operands that are made from their elements.
struct vyre_fragment_access {
    const struct vyre_matmul_context *c;
    struct vyre_fragment fragment;
    vyre_value scratch; // The offset of a strip of one matrix, or VYRE_NO_VALUE if none is needed.
};

// The subgroups' scratch starts at `offset`, and is used unless vyre_converts_in_registers().
struct vyre_fragment_access vyre_access_fragments(const struct vyre_matmul_context *c,
                                                  uint32_t offset);

void vyre_read_fragment(const struct vyre_fragment_access *f, vyre_value acc, vyre_value *elements);

// How f32 is rounded to bf16, from the slowest way to the fastest. For f16, ties always go to even.
enum vyre_rounding { VYRE_TIES_TO_EVEN, VYRE_TIES_AWAY, VYRE_TIES_AWAY_LOSING_NAN };

// Makes a matrix of the thread's f32 elements: an accumulator, or a left operand, for which they
// are rounded.
vyre_value vyre_accumulator_of(const struct vyre_fragment_access *f, const vyre_value *elements);
vyre_value vyre_left_operand_of(const struct vyre_fragment_access *f, const vyre_value *elements,
                                enum vyre_rounding rounding);

// Combines x over the threads that share a row.
vyre_value vyre_reduce_along_row(const struct vyre_fragment_access *f, vyre_opcode op,
                                 vyre_value x);
