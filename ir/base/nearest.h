// Finds the name that a mistyped one was most likely meant to be.
#pragma once

#include <stddef.h>

// Starts zeroed, but for `wanted`.
struct vyre_nearest {
    const char *wanted;
    const char *best; // The first of the nearest so far.
    size_t distance;  // Letters inserted, deleted or replaced, whatever their case.
};

void vyre_nearest_offer(struct vyre_nearest *nearest, const char *candidate);
