// Rewrites of what the planner does not handle itself, in terms of what it does.
#pragma once

#include "ir/plan.h"

// A kernel program with the same parameters and meaning as a block body.
vyre_status vyre_lower_block(const struct vyre_body *block, const struct vyre_target *target,
                             vyre_program **out, struct vyre_error *error);

// These append calls and other primitives to a tensor builder. x is not empty.
vyre_value vyre_expand_cumsum(vyre_builder *b, const struct vyre_target *target, vyre_value x,
                              int axis, bool exclusive, bool reverse);
vyre_value vyre_expand_sort(vyre_builder *b, const struct vyre_target *target, vyre_value x,
                            int axis, bool descending, vyre_value *indices);
