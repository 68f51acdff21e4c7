// Takes a kernel to the form that a code generator accepts: see "ir/lower/kernel.h".
#pragma once

#include "ir/passes/pass.h"

// Runs every pass, in order. `feeds` has an entry for each parameter.
vyre_status vyre_optimize(const struct vyre_body *kernel, const struct vyre_feed *feeds,
                          const struct vyre_target *target, vyre_program **out,
                          struct vyre_error *error);
