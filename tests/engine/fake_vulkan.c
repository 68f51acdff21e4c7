// Describes a physical device, in the place of the Vulkan loader's calls.
#include "tests/engine/fake_vulkan.h"

#include <stdio.h>

#define DEVICE_TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

// Sets fields of the struct in a chain that has this type, if there is one.
#define FILL(head, type, name, ...)                                           \
    for (VkBaseOutStructure *item = (void *)(head); item; item = item->pNext) \
        if (item->sType == DEVICE_TYPE(name))                                 \
            *(type *)item = (type) {                                          \
                item->sType, item->pNext, __VA_ARGS__                         \
            }

static const struct fake_driver *driver_of(VkPhysicalDevice handle) {
    return (const struct fake_driver *)handle;
}

void fake_probe(const struct fake_driver *driver, struct vyre_adapter *adapter) {
    vyre_adapter_probe(adapter, (VkPhysicalDevice)driver, 0);
    vyre_adapter_find_matrices(adapter, VK_NULL_HANDLE);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): Vulkan's are in its own style.

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice handle, const char *layer,
                                              uint32_t *count, VkExtensionProperties *extensions) {
    (void)handle, (void)layer;
    static const char *const names[] = {
        "VK_EXT_subgroup_size_control", "VK_EXT_shader_atomic_float",
        "VK_AMD_device_coherent_memory", "VK_KHR_cooperative_matrix"};
    *count = VYRE_LEN(names);
    for (uint32_t i = 0; extensions && i < *count; i++)
        snprintf(extensions[i].extensionName, VK_MAX_EXTENSION_NAME_SIZE, "%s", names[i]);
    return VK_SUCCESS;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice handle, VkPhysicalDeviceProperties *out) {
    *out = (VkPhysicalDeviceProperties){.apiVersion = VK_API_VERSION_1_2,
                                        .deviceType = driver_of(handle)->type,
                                        .limits = {.maxComputeWorkGroupInvocations = 1024,
                                                   .maxComputeWorkGroupSize = {1024},
                                                   .maxComputeSharedMemorySize = 48 << 10,
                                                   .maxPerStageDescriptorStorageBuffers = 64,
                                                   .maxStorageBufferRange = UINT32_MAX,
                                                   .maxPushConstantsSize = 128}};
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice handle, VkPhysicalDeviceProperties2 *out) {
    const struct fake_driver *driver = driver_of(handle);
    vkGetPhysicalDeviceProperties(handle, &out->properties);
    FILL(out, VkPhysicalDeviceVulkan11Properties, VULKAN_1_1_PROPERTIES,
         .subgroupSize = driver->subgroup_size, .subgroupSupportedStages = VK_SHADER_STAGE_ALL,
         .subgroupSupportedOperations = UINT32_MAX);
    FILL(out, VkPhysicalDeviceVulkan12Properties, VULKAN_1_2_PROPERTIES, .driverID = driver->id,
         .roundingModeIndependence = driver->rounding, .shaderRoundingModeRTEFloat16 = true,
         .shaderRoundingModeRTEFloat32 = true, .shaderRoundingModeRTEFloat64 = true);
    FILL(out, VkPhysicalDeviceSubgroupSizeControlPropertiesEXT,
         SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, .minSubgroupSize = driver->min_subgroup_size,
         .maxSubgroupSize = driver->subgroup_size, .maxComputeWorkgroupSubgroups = 64,
         .requiredSubgroupSizeStages = VK_SHADER_STAGE_ALL);
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice handle, VkPhysicalDeviceFeatures2 *out) {
    const struct fake_driver *driver = driver_of(handle);
    out->features.shaderInt64 = true;
    FILL(out, VkPhysicalDeviceVulkan12Features, VULKAN_1_2_FEATURES, .shaderFloat16 = true,
         .shaderBufferInt64Atomics = true, .shaderSharedInt64Atomics = driver->shared_wide_atomics,
         .shaderSubgroupExtendedTypes = true, .vulkanMemoryModel = true,
         .vulkanMemoryModelDeviceScope = true);
    FILL(out, VkPhysicalDeviceSubgroupSizeControlFeaturesEXT, SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
         .subgroupSizeControl = true, .computeFullSubgroups = true);
    FILL(out, VkPhysicalDeviceShaderAtomicFloatFeaturesEXT, SHADER_ATOMIC_FLOAT_FEATURES_EXT,
         .shaderBufferFloat32AtomicAdd = driver->float_atomics);
    FILL(out, VkPhysicalDeviceCoherentMemoryFeaturesAMD, COHERENT_MEMORY_FEATURES_AMD,
         .deviceCoherentMemory = driver->coherent_memory);
#ifdef VK_KHR_cooperative_matrix
    FILL(out, VkPhysicalDeviceCooperativeMatrixFeaturesKHR, COOPERATIVE_MATRIX_FEATURES_KHR,
         .cooperativeMatrix = true);
#endif
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice handle,
                                         VkPhysicalDeviceMemoryProperties *out) {
    (void)handle;
    *out = (VkPhysicalDeviceMemoryProperties){0};
}

void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice handle, uint32_t *count,
                                              VkQueueFamilyProperties *families) {
    (void)handle;
    *count = 1;
    families[0] = (VkQueueFamilyProperties){VK_QUEUE_COMPUTE_BIT, 1};
}

#ifdef VK_KHR_cooperative_matrix

static VkResult list_matrices(VkPhysicalDevice handle, uint32_t *count,
                              VkCooperativeMatrixPropertiesKHR *kinds) {
    const struct fake_driver *driver = driver_of(handle);
    const VkComponentTypeKHR f16 = VK_COMPONENT_TYPE_FLOAT16_KHR,
                             f32 = VK_COMPONENT_TYPE_FLOAT32_KHR;
    for (*count = 0; *count < VYRE_LEN(driver->matrices) && driver->matrices[*count].m; ++*count) {
        struct vyre_matrix_pieces shape = driver->matrices[*count];
        kinds[*count] = (VkCooperativeMatrixPropertiesKHR){
            .MSize = shape.m, shape.n, shape.k, f16, f16, f32, f32, .scope = VK_SCOPE_SUBGROUP_KHR};
    }
    return VK_SUCCESS;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    (void)instance, (void)name;
    return (PFN_vkVoidFunction)list_matrices;
}

#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
