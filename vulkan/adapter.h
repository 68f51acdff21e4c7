// What a physical device can do.
#pragma once

#include "vulkan/api.h"
#include "vulkan/backend.h"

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
    struct vyre_device_properties common; // What the layers above may know.

    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint8_t uuid[VK_UUID_SIZE], driver_uuid[VK_UUID_SIZE];
    struct vyre_features features; // Those to enable.
    uint32_t family, timestamp_bits;
    bool subgroups_vary;       // A pipeline must ask for the subgroup size that it needs.
    bool may_emulate_matrices; // With less precision than their types promise.
    bool has_budget;           // The driver says how much memory its other users have left.
    bool imports_swap;         // Swap is made of imported pages.
    bool uploads_on_submit;    // The code of a new pipeline goes to the device with a submission.
};

// Leaves out the capabilities in `masked`.
void vyre_adapter_probe(struct vyre_adapter *adapter, VkPhysicalDevice handle, unsigned masked);

// Fills in the target's cooperative matrices, if the adapter can use any.
void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance);
