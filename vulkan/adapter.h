// What a physical device can do.
#pragma once

#include "ir/plan.h"
#include "vulkan/api.h"
#include "vulkan/listing.h"

// What vyre uses if it is there, and does without otherwise.
enum vyre_capability {
    VYRE_CAN_IMPORT = 1 << 0,
    VYRE_CAN_PUSH_DESCRIPTORS = 1 << 1,
    VYRE_CAN_ROBUST_ACCESS = 1 << 2,
    VYRE_CAN_SUBGROUPS = 1 << 3,
    VYRE_CAN_FLOAT_ATOMICS = 1 << 4,
    VYRE_CAN_WIDE_ATOMICS = 1 << 5,
    VYRE_CAN_FLOAT16 = 1 << 6,
    VYRE_CAN_BFLOAT16 = 1 << 7,
    VYRE_CAN_SECOND_QUEUE = 1 << 8,
    VYRE_CAN_TIMESTAMPS = 1 << 9,
    VYRE_CAN_MATRICES = 1 << 10,
    VYRE_CAN_ALL = (1 << 11) - 1
};

// Descriptors in one launch, the control and scalar blocks included.
#define VYRE_MAX_DESCRIPTORS 32
#define VYRE_MAX_CONSTANTS 64

// As vkCreateDevice() takes them.
struct vyre_features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceRobustness2FeaturesEXT robustness;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics;
    VkPhysicalDeviceCoherentMemoryFeaturesAMD coherence;
#ifdef VK_KHR_shader_bfloat16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16;
#endif
#ifdef VK_KHR_cooperative_matrix
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
#endif
    const char *extensions[12];
    uint32_t extension_count;
};

// It points into itself, so it cannot be copied.
struct vyre_adapter {
    VkPhysicalDevice handle;
    struct vyre_device_info info;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint8_t uuid[VK_UUID_SIZE], driver_uuid[VK_UUID_SIZE];

    unsigned can;
    struct vyre_features features; // Those to enable.
    struct vyre_target target;     // It speaks for the device alone, and not the shader compiler.
    const char *matrices_lack;     // Why it has no cooperative matrices, or NULL.
    bool subgroups_vary;           // A pipeline must ask for the size that it needs.

    bool timestamps_block;   // Reading one waits for the whole device.
    bool uploads_on_submit;  // The code of a new pipeline goes to the device with a submission.
    bool compiles_on_launch; // The driver makes machine code during a pipeline's first launch.

    uint32_t family, timestamp_bits;
    uint32_t processors;        // Multiprocessors, compute units or cores. It may be a guess.
    uint32_t processor_threads; // How many threads each can hold at once.
    uint64_t max_allocation, import_alignment;
};

// Leaves out the capabilities in `masked`.
void vyre_adapter_probe(struct vyre_adapter *adapter, VkPhysicalDevice handle, unsigned masked);

// Fills in the target's cooperative matrices, if the adapter can use any.
void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance);
