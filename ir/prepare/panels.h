// The sizes of what kernels on cooperative matrices keep in shared memory.
#pragma once

#include "ir/plan.h"

#include <string.h>

// A kernel's shared memory is a single array, so that later uses can overlay earlier ones. Offsets
// into it count units of 16 bytes.
enum { VYRE_HALVES_IN_UNIT = 8, VYRE_WORDS_IN_UNIT = 4 };

// The units from one line of 16-bit floats to the next. A spare one prevents bank conflicts.
static inline uint32_t vyre_panel_pitch(uint32_t length) {
    return length / VYRE_HALVES_IN_UNIT + 1;
}

// The units of `columns` accumulators, side by side.
static inline uint32_t vyre_strip_units(uint32_t side, uint32_t columns) {
    return side * (columns * side / VYRE_WORDS_IN_UNIT + 1);
}

// The units that a kernel may take. One is left for a poll.
static inline uint32_t vyre_most_units(const struct vyre_target *target) {
    return target->max_shared_bytes / VYRE_UNIT_BYTES - 1;
}

// Of a block that is `columns` accumulators wide, an epilogue stores this many at a time.
static inline uint32_t vyre_strip_width(const struct vyre_target *target, uint32_t subgroups,
                                        uint32_t columns) {
    enum { WIDEST_STRIP = 4 };
    uint32_t width = WIDEST_STRIP, room = vyre_most_units(target) / subgroups;
    while (width > 1 && (columns % width || vyre_strip_units(target->matrix_size, width) > room))
        width--;
    return width;
}

static inline uint32_t vyre_epilogue_units(const struct vyre_target *target, uint32_t subgroups,
                                           uint32_t columns) {
    return subgroups *
           vyre_strip_units(target->matrix_size, vyre_strip_width(target, subgroups, columns));
}

// How many elements of a matrix each thread holds.
static inline uint32_t vyre_fragment_size(const struct vyre_target *target) {
    return target->matrix_size * target->matrix_size / target->subgroup_size;
}

// Whether each thread holds the same elements of an accumulator as of a left operand, so that one
// can become the other without shared memory.
static inline bool vyre_converts_in_registers(const struct vyre_target *target) {
    unsigned first = (unsigned)__builtin_ctz(vyre_fragment_size(target));
    const uint8_t *left = target->fragments[VYRE_MATRIX_A].bits;
    const uint8_t *accumulator = target->fragments[VYRE_MATRIX_ACCUMULATOR].bits;
    return target->knows_fragments &&
           memcmp(left + first, accumulator + first, sizeof *target->fragments - first) == 0;
}

// Along K, a thread of a direct matmul takes a unit of each of its lines, for this many matrices.
enum { VYRE_MATRICES_IN_UNIT = 2 };

// The bits of a place along K in which one thread's elements of an operand differ.
static inline uint32_t vyre_own_depths(const struct vyre_target *target, enum vyre_matrix_use use) {
    uint32_t places = 0;
    for (int j = 0; j < __builtin_ctz(vyre_fragment_size(target)); j++)
        places |= 1U << target->fragments[use].bits[j];
    return use == VYRE_MATRIX_A ? places % target->matrix_size : places / target->matrix_size;
}

// Whether threads can load both operands' elements themselves, a unit at a time. They must hold
// the same places along K of each, and neighbours there as neighbours.
static inline bool vyre_loads_fragments(const struct vyre_target *target) {
    if (!target->knows_fragments)
        return false;
    uint32_t depths = vyre_own_depths(target, VYRE_MATRIX_A);
    return depths == vyre_own_depths(target, VYRE_MATRIX_B) &&
           VYRE_MATRICES_IN_UNIT << __builtin_popcount(depths) == VYRE_HALVES_IN_UNIT &&
           target->fragments[VYRE_MATRIX_A].bits[0] == 0;
}
