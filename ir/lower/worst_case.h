// Bounds the work that a launch can still do after an order to stop.
#pragma once

#include "ir/plan.h"

// Sets the kernel's `polls_at_start` and `group_cost`.
void vyre_bound_worst_case(struct vyre_arena *arena, const struct vyre_target *target,
                           struct vyre_kernel *kernel);
