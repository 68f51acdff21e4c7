// Range analysis: what is known of a 32-bit integer, taken as unsigned.
#pragma once

#include "ir/program.h"

struct vyre_range {
    uint32_t low, high;
    uint8_t zeros; // It is a multiple of 2 to this power.
};

static inline bool vyre_type_is_word(vyre_type type) {
    return type == VYRE_U32 || type == VYRE_I32;
}

// The range of a body's instruction, from those of the earlier ones. Nothing is deduced through a
// variable or memory, so no fact depends on a loop running to its end.
struct vyre_range vyre_deduce_range(const struct vyre_instr *instrs, vyre_value x,
                                    const struct vyre_range *ranges, const uint32_t group[3]);

// The ranges of a body's instructions, or NULL if memory ran out.
struct vyre_range *vyre_deduce_ranges(struct vyre_arena *arena, const struct vyre_body *body);
