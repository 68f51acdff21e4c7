// Plans a tensor program.
#pragma once

#include "ir/lower/planner.h"

// Adds the steps of the planner's entry body, which is at the tensor level. This is entered again
// for each tensor body that it calls, to a depth that the builder has limited.
void vyre_plan_tensors(struct vyre_planner *p);
