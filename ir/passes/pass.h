// What every pass is given, and how it copies an instruction.
#pragma once

#include "ir/passes/simplify.h"
#include "ir/plan.h"

// Where one of a kernel's parameters gets its value.
struct vyre_feed {
    enum vyre_feed_kind { VYRE_FROM_SLOT, VYRE_FROM_JOB, VYRE_FROM_CONSTANT } kind;
    uint32_t place;  // The slot, or the place among the job's scalars.
    uint64_t offset; // In the slot, in bytes.
    vyre_cell cell;
    // If this is not 0, workgroup g touches only the elements g * per_group to (g + 1) * per_group.
    // The launch can then be cut into pieces that each bind a part of the buffer.
    uint64_t per_group;
    bool is_published;
};

// A pass reads one body and builds the next. Parameters keep their numbers throughout.
struct vyre_pass {
    const struct vyre_target *target;
    const struct vyre_feed *feeds;
    const struct vyre_body *from;
    struct vyre_arena *arena; // Freed after the pass.
    vyre_builder *b;          // It starts with the group size and launch of `from`.
    vyre_value *moved;        // What each instruction of `from` has become.
};

// Builds instruction x again, from what its operands have become, and notes the result.
vyre_value vyre_copy_instr(struct vyre_pass *pass, vyre_value x);

static inline vyre_value vyre_moved_arg(const struct vyre_pass *pass, vyre_value x, unsigned i) {
    return pass->moved[pass->from->instrs[x].args[i]];
}

// What the condition of a LOAD or STORE has become, or `true` if it has none.
vyre_value vyre_moved_condition(struct vyre_pass *pass, vyre_value x);
