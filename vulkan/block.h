// The Vulkan objects behind a block of memory.
#pragma once

#include "vulkan/adapter.h"

struct vyre_allocation {
    struct vyre_block block;
    VkDeviceMemory memory;
    VkBuffer buffer; // Over all of the memory.
    bool imported, owns_pages;
};

static inline VkBuffer vyre_buffer_of(const struct vyre_memory_range *range) {
    return ((const struct vyre_allocation *)range->block)->buffer;
}

// Finds the best of the memory types whose bits are set in `allowed`. False if none will do.
bool vyre_find_memory_type(const struct vyre_adapter *adapter, enum vyre_memory_kind kind,
                           uint32_t allowed, uint32_t *type);
