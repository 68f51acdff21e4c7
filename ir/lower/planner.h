// A plan under construction.
#pragma once

#include "ir/passes/passes.h"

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

// How many bindings an array takes if a launch needs all of it, whatever its offset.
uint64_t vyre_bindings_for(const struct vyre_target *target, uint64_t bytes);

// Optimises a kernel or block and adds the steps that launch it. `about` gives them their layout
// and sources, which must be in the plan's arena.
void vyre_add_launch(struct vyre_planner *p, const struct vyre_body *body,
                     const struct vyre_feed *feeds, const struct vyre_step *about);

// Adds the steps of the entry body, which is at the tensor level.
void vyre_plan_tensors(struct vyre_planner *p);

// Fills in how each loop of a lowered kernel is stopped. False if memory ran out.
struct vyre_note;
bool vyre_place_polls(struct vyre_arena *arena, const struct vyre_body *body,
                      const struct vyre_range *ranges, const struct vyre_target *target,
                      struct vyre_note *notes);
// What an instruction may cost a thread, where simple arithmetic costs 1.
uint64_t vyre_cost_of(const struct vyre_instr *instrs, vyre_value x);
// A bound on the turns of a loop, which is UINT32_MAX if none is known.
uint64_t vyre_max_trip_count(const struct vyre_instr *loop, const struct vyre_range *ranges);
// Sets the kernel's `polls_at_start` and `group_cost`.
void vyre_bound_worst_case(struct vyre_arena *arena, const struct vyre_target *target,
                           struct vyre_kernel *kernel);
