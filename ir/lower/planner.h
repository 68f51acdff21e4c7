// A plan under construction.
#pragma once

#include "ir/passes/pass.h"

struct vyre_planner {
    const struct vyre_target *target;
    const vyre_program *program;
    const struct vyre_placement *placements;
    // Its feeds, while `program` is a tensor body that another calls.
    const struct vyre_feed *arguments;
    struct vyre_plan *plan;
    struct vyre_arena arena; // Freed with the planner.
    struct vyre_error error; // The first error.
    VYRE_LIST(struct vyre_step) steps;
    VYRE_LIST(uint64_t) scratch_sizes;
    // `lacked_bindings` says that a kernel had too few bindings for its large arrays. The next
    // attempt then sets `counts_bindings`, which makes fusion count every binding that an array may
    // take.
    bool lacked_bindings, counts_bindings;
};

// False once there is an error. If memory has run out, this makes that the error.
bool vyre_planner_ok(struct vyre_planner *p);

// Where a parameter of the program that is being planned gets its value.
struct vyre_feed vyre_param_feed(const struct vyre_planner *p, uint32_t param);
