// Keeps an NVIDIA GPU from slowing down between jobs.
//
// Under a light or uneven load, that driver slows the processors to as little as a sixth, unless
// the GPU has a CUDA context. Vulkan has no way to ask for the same, so this opens an empty one.
#pragma once

#include <stdint.h>
#include <vyre/error.h>

enum { VYRE_UUID_BYTES = 16, VYRE_VENDOR_NVIDIA = 0x10de };

struct vyre_clocks {
    int (*release)(int device); // NULL unless they are held.
    int device;
};

// `library` is CUDA's driver, as dlopen() takes it.
vyre_status vyre_clocks_hold(struct vyre_clocks *clocks, const char *library,
                             const uint8_t uuid[VYRE_UUID_BYTES], struct vyre_error *error);
void vyre_clocks_release(struct vyre_clocks *clocks);
