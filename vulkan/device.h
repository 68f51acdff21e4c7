// An open device. Threads may share it.
#pragma once

#include "vulkan/adapter.h"

#include <pthread.h>
#include <stdatomic.h>

// Zero means the default.
struct vyre_device_params {
    const char *choice;        // "auto", "gpu", "cpu", an index or a UUID.
    const uint8_t *cache_uuid; // Only a driver with this pipeline cache UUID will do.
    void *context;
    void (*warn)(void *context, const char *message);

    // For tests and benchmarks.
    unsigned masked; // Capabilities to do without.
    bool validate;
    bool equal_queues;                      // The second queue has the first one's priority.
    uint64_t memory_bytes, max_allocations; // Past these, act as if the driver had refused.
};

struct vyre_device {
    struct vyre_device_params params;
    struct vyre_adapter adapter;
    VkInstance instance;
    VkDebugUtilsMessengerEXT messenger;
    VkDevice handle;
    VkQueue queues[2]; // The same twice, if there is only one.
    // A submission holds this alone, since two queues may be one VkQueue. Calls that must not
    // overlap a submission share it.
    pthread_rwlock_t submitting;
    atomic_uint slow_calls; // Calls under way that may rightly hold up a submission for seconds.

    PFN_vkCmdPushDescriptorSetKHR push_descriptors;        // Or NULL.
    PFN_vkGetMemoryHostPointerPropertiesEXT query_pointer; // Or NULL.

    atomic_uint findings; // Of the validation layers.
    atomic_uint_fast64_t allocations, allocated_bytes;
};

vyre_status vyre_device_open(const struct vyre_device_params *params, struct vyre_device **out,
                             struct vyre_error *error);
// False if the validation layers found a fault at any time. Accepts NULL.
bool vyre_device_close(struct vyre_device *device);
