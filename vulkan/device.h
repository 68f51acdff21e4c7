// What an open device holds.
#pragma once

#include "vulkan/adapter.h"
#include "vulkan/clocks.h"
#include "vulkan/hazards.h"

#include <pthread.h>
#include <stdatomic.h>

struct vyre_device {
    struct vyre_device_params params;
    struct vyre_adapter adapter;
    struct vyre_clocks clocks;
    VkInstance instance;
    VkDebugUtilsMessengerEXT messenger;
    VkDevice handle;
    VkQueue
        queues[2]; // The one for short jobs first. They are the same if the device has only one.
    // A submission locks this for writing, since two queues may be one VkQueue. Calls that must not
    // overlap a submission lock it for reading.
    pthread_rwlock_t submitting;
    atomic_uint pipeline_calls; // How many threads are making or destroying a pipeline.

    VkCommandPool secondary_pool;
    struct vyre_hazards secondary_hazards; // For the one that is being recorded.

    PFN_vkCmdPushDescriptorSetKHR push_descriptors;        // Or NULL.
    PFN_vkGetMemoryHostPointerPropertiesEXT query_pointer; // Or NULL.

    atomic_uint findings; // Errors that the validation layers have reported.
    atomic_uint_fast64_t allocations, allocated_bytes;
};

// The pool lets its command buffers be reset one by one.
VkResult vyre_device_create_command_pool(const struct vyre_device *device, VkCommandPool *pool);
