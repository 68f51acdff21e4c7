// The sizes of what kernels on cooperative matrices keep in shared memory.
#pragma once

#include "ir/plan.h"

#include <string.h>

// A kernel's shared memory is a single array, so that later uses can overlay earlier ones. Offsets
// into it count units of 16 bytes.
enum { VYRE_HALVES_IN_UNIT = 8, VYRE_WORDS_IN_UNIT = 4, VYRE_UNIT_BYTES = 16 };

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
