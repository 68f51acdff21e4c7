// Kernels that the compiler writes for itself and calls from a tensor program.
#pragma once

#include "ir/passes/simplify.h"
#include "ir/plan.h"

enum {
    VYRE_ROUTINE_PARAMETERS = 12,
    VYRE_ROUTINE_RUN = 16, // The most elements of a tile that one thread holds.
};

// A kernel under construction, with the arguments of its one call. Each parameter is declared
// together with its argument. Lengths go in as scalars, so that one pipeline serves every shape.
struct vyre_routine {
    vyre_builder *caller, *b;
    vyre_value arguments[VYRE_ROUTINE_PARAMETERS];
    vyre_value *results[VYRE_ROUTINE_PARAMETERS];
    unsigned count;
};

struct vyre_routine vyre_routine_start(vyre_builder *caller, const char *name, uint32_t group_size,
                                       int64_t groups);
// Each of these declares a parameter, and returns it. `x` is the caller's array. `*result` becomes
// an array of the caller's when the routine is called. The kernel must write every element of an
// output.
vyre_value vyre_routine_input(struct vyre_routine *routine, const char *name, vyre_value x);
vyre_value vyre_routine_output(struct vyre_routine *routine, const char *name, vyre_type type,
                               const struct vyre_shape *shape, vyre_value *result);
vyre_value vyre_routine_number(struct vyre_routine *routine, const char *name, int64_t u32);
// Destroys the routine's builder. An error in it becomes the caller's.
void vyre_routine_call(struct vyre_routine *routine);

// --- Pieces of kernels

// The threads in a workgroup that works on a tile: the largest power of two, up to 256, whose tile
// of 4-byte elements fits in shared memory together with its scan.
uint32_t vyre_tile_threads(const struct vyre_target *target);

// `index` if the condition holds, and otherwise an index that is out of range in any memory.
vyre_value vyre_index_if(vyre_builder *b, vyre_value condition, vyre_value index);
// x * factor + term, for constants that fit the type of x.
vyre_value vyre_affine(vyre_builder *b, vyre_value x, int64_t factor, int64_t term);

// An exclusive scan over threads: the sum of x over those before this one, back to the nearest
// whose `rank` is 0. Ranks count up by one a thread. A barrier must come before this code runs
// again.
vyre_value vyre_sum_of_lower(vyre_builder *b, uint32_t group_size, vyre_value rank, vyre_value x);
