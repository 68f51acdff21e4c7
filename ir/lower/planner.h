// A plan under construction.
#pragma once

#include "ir/passes/pass.h"

struct vyre_planner {
    const struct vyre_target *target;
    const vyre_program *program;
    const uint32_t *skews;
    const struct vyre_feed *arguments; // While `program` is one that another calls.
    struct vyre_plan *plan;
    struct vyre_arena arena; // Freed with the planner.
    struct vyre_error error; // The first.
    VYRE_LIST(struct vyre_step) steps;
    VYRE_LIST(uint64_t) scratch_sizes;
    // A kernel had too few bindings for its large arrays; and fusion is to allow for those.
    bool lacked_bindings, counts_bindings;
};

// False once there is an error, or memory has run out, which becomes the error.
bool vyre_planner_ok(struct vyre_planner *p);

// How the program's own parameter reaches a kernel.
struct vyre_feed vyre_param_feed(const struct vyre_planner *p, uint32_t param);
