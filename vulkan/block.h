// Blocks: allocations of device memory, each with one buffer over all of it. These calls are slow,
// and safe on any thread.
#pragma once

#include "vulkan/device.h"

// Whatever the host can map is coherent.
enum vyre_memory_kind {
    VYRE_MEMORY_DEVICE,
    // Mapped, so that a running kernel sees the host's writes: on NVIDIA's GPUs that needs the
    // device's own memory, and on AMD's uncached memory. The host's reads are slow.
    VYRE_MEMORY_ARGUMENTS,
    VYRE_MEMORY_HOST, // Mapped, and cached if possible.
    VYRE_MEMORY_KINDS
};

struct vyre_block {
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t size;
    char *bytes; // Or NULL, if the host cannot reach it.
    bool imported;
};

// The best of the memory types whose bits are set in `allowed`, or false if none will do.
bool vyre_find_memory_type(const struct vyre_adapter *adapter, enum vyre_memory_kind kind,
                           uint32_t allowed, uint32_t *type);

// What it holds at first is unspecified.
vyre_status vyre_block_allocate(struct vyre_device *device, enum vyre_memory_kind kind,
                                uint64_t size, struct vyre_block **out, struct vyre_error *error);
// Lets the device use memory of the host's, which must outlast the block. NULL if it cannot.
struct vyre_block *vyre_block_import(struct vyre_device *device, void *bytes, uint64_t size);
void vyre_block_free(struct vyre_device *device, struct vyre_block *block); // Accepts NULL.
