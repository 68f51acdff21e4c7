// Finds what may differ between the threads of a group.
#pragma once

#include "ir/program.h"

struct vyre_uniformity {
    // For each instruction. For an IF, FOR or LOOP: whether threads may take different paths in it.
    bool *varies;
    // The first barrier or group reduction that some of a group's threads may not reach, if any.
    vyre_value divergent_barrier;
};

// For a kernel, in linear time. False if memory ran out.
bool vyre_find_uniformity(struct vyre_arena *arena, const struct vyre_body *body,
                          struct vyre_uniformity *out);
