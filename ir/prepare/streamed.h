// How a thin matmul without cooperative matrices is spread over threads, if its weights are large.
//
// Each thread then loads its own weights, once, and multiplies them by a few rows. No operand
// passes through shared memory.
#pragma once

#include "ir/plan.h"

// The first three decide the order of the sums, and depend on the right operand alone.
struct vyre_streaming {
    uint32_t along, across; // A workgroup's threads, along K and across the columns.
    uint32_t run;           // How many neighbours along K a thread takes at a time...
    uint32_t rows, columns; // ...for a block of this many results.
    uint32_t round;         // How many of those results are added up at a time.
};

enum { VYRE_MOST_STREAMED_ROWS = 16, VYRE_MOST_STREAMED_COLUMNS = 8 };

// `along` is 1, or a multiple of a team's threads. A workgroup has eight teams, whose sums lie in
// shared memory as [results, members, teams], padded against bank conflicts.
enum { VYRE_STREAMED_TEAM = 32, VYRE_STREAMED_MEMBER_PITCH = 9, VYRE_STREAMED_RESULT_PITCH = 296 };

// For a thin matmul, or the parts of one.
bool vyre_is_streamed(const struct vyre_target *target, const struct vyre_matmul_shape *shape);
struct vyre_streaming vyre_choose_streaming(const struct vyre_target *target,
                                            const struct vyre_matmul_shape *shape);
// Split-K: how many parts give the device enough threads.
uint32_t vyre_count_streamed_parts(const struct vyre_target *target,
                                   const struct vyre_matmul_shape *shape);
