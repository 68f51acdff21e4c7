// Keeps an NVIDIA GPU from slowing down between jobs.
//
// Under a light or uneven load, that driver slows the clocks to as little as a sixth, unless
// the GPU has a CUDA context. Vulkan has no way to ask for the same, so this opens an empty one.
#pragma once

#include "vulkan/backend.h"

struct vyre_clocks {
    int (*release)(int device); // NULL unless the clocks are held.
    int device;
};

// `library` is CUDA's driver, as dlopen() takes it.
vyre_status vyre_clocks_hold(struct vyre_clocks *clocks, const char *library,
                             const uint8_t uuid[VYRE_UUID_BYTES], struct vyre_error *error);
void vyre_clocks_release(struct vyre_clocks *clocks);
