// Decides how a block's vectors are spread over threads, and where they are kept.
#pragma once

#include "ir/plan.h"

enum { VYRE_MOST_LANES = 32 };

// A thread holds `lanes` elements of a vector at a time, in runs of `width` neighbours, and the
// threads' runs lie side by side. A vector that is too long for that takes several iterations of a
// loop.
struct vyre_vector_layout {
    uint32_t length, width, lanes, iterations;
};

// A thread's private array, which holds a vector that takes several iterations and outlives their
// loop.
struct vyre_spill_array {
    vyre_type type;
    uint32_t size;
    vyre_value taken_until;
};

struct vyre_block_layout {
    const struct vyre_body *block;
    uint32_t threads, width, most_lanes;
    VYRE_LIST(struct vyre_spill_array) spills;

    // For each instruction.
    bool *fenced; // A barrier comes before it.
    // The first instruction of its segment. A segment is straight-line code with no barrier inside.
    // Its vectors all have one length, and its single values depend on none of them.
    vyre_value *segment;
    uint32_t *spill; // Its spill array, counted from 1, or 0 for none.
};

// False if memory ran out.
bool vyre_lay_out_block(struct vyre_arena *arena, const struct vyre_body *block,
                        const struct vyre_target *target, struct vyre_block_layout *out);

// The length of the vectors that an instruction works on. A vector of 1 counts as a single value.
uint32_t vyre_work_length(const struct vyre_body *block, const struct vyre_instr *instr);

struct vyre_vector_layout vyre_vector_layout_of(const struct vyre_block_layout *layout,
                                                uint32_t length);
