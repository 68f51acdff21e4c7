// Adds a kernel's launches to a plan.
#pragma once

#include "ir/lower/planner.h"

// How many bindings an array takes if a launch needs all of it, whatever its offset.
uint64_t vyre_bindings_for(const struct vyre_target *target, uint64_t bytes);

// Optimises a kernel or block and adds the steps that launch it. `about` gives them their layout
// and sources, which must be in the plan's arena.
void vyre_add_launch(struct vyre_planner *p, const struct vyre_body *body,
                     const struct vyre_feed *feeds, const struct vyre_step *about);
