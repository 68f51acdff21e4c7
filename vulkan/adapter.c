// Finds out what a physical device can do.
#include "vulkan/adapter.h"

#include "ir/base/math.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICE_TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

// All that the driver reports. What belongs to an extension that it lacks stays zero.
struct report {
    VkExtensionProperties *extensions;
    uint32_t extension_count;
    struct vyre_features features;
    bool has_budget;
    unsigned headers_lack;

    VkPhysicalDeviceProperties2 core;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT subgroups;
    VkPhysicalDevicePushDescriptorPropertiesKHR push;
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
};

static void chain(void *head, void *item, VkStructureType type) {
    VkBaseOutStructure first;
    memcpy(&first, head, sizeof first);
    memcpy(item, &(VkBaseOutStructure){.sType = type, .pNext = first.pNext}, sizeof first);
    first.pNext = item;
    memcpy(head, &first, sizeof first);
}

static bool has_extension(const struct report *report, const char *extension) {
    for (uint32_t i = 0; i < report->extension_count; i++)
        if (strcmp(report->extensions[i].extensionName, extension) == 0)
            return true;
    return false;
}

// Chains `item`, so that the driver fills it in, if the device has the extension.
static void ask(const struct report *report, const char *extension, void *head, void *item,
                VkStructureType type) {
    if (has_extension(report, extension))
        chain(head, item, type);
}

static void start_features(struct vyre_features *features) {
    features->core.sType = DEVICE_TYPE(FEATURES_2);
    chain(&features->core, &features->v11, DEVICE_TYPE(VULKAN_1_1_FEATURES));
    chain(&features->core, &features->v12, DEVICE_TYPE(VULKAN_1_2_FEATURES));
}

static void read_report(VkPhysicalDevice handle, struct report *r) {
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(handle, NULL, &count, NULL);
    r->extensions = calloc(count + 1, sizeof *r->extensions);
    if (r->extensions &&
        vkEnumerateDeviceExtensionProperties(handle, NULL, &count, r->extensions) >= 0)
        r->extension_count = count;

    struct vyre_features *f = &r->features;
    start_features(f);
    ask(r, VK_EXT_ROBUSTNESS_2_EXTENSION_NAME, &f->core, &f->robustness,
        DEVICE_TYPE(ROBUSTNESS_2_FEATURES_EXT));
    ask(r, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &f->core, &f->subgroups,
        DEVICE_TYPE(SUBGROUP_SIZE_CONTROL_FEATURES_EXT));
    ask(r, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, &f->core, &f->atomics,
        DEVICE_TYPE(SHADER_ATOMIC_FLOAT_FEATURES_EXT));
    ask(r, VK_AMD_DEVICE_COHERENT_MEMORY_EXTENSION_NAME, &f->core, &f->coherence,
        DEVICE_TYPE(COHERENT_MEMORY_FEATURES_AMD));
#ifdef VK_KHR_shader_bfloat16
    ask(r, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, &f->core, &f->bfloat16,
        DEVICE_TYPE(SHADER_BFLOAT16_FEATURES_KHR));
#endif
#ifdef VK_KHR_cooperative_matrix
    ask(r, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &f->core, &f->matrices,
        DEVICE_TYPE(COOPERATIVE_MATRIX_FEATURES_KHR));
#endif
    vkGetPhysicalDeviceFeatures2(handle, &f->core);

    r->core.sType = DEVICE_TYPE(PROPERTIES_2);
    chain(&r->core, &r->v11, DEVICE_TYPE(VULKAN_1_1_PROPERTIES));
    chain(&r->core, &r->v12, DEVICE_TYPE(VULKAN_1_2_PROPERTIES));
    ask(r, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &r->core, &r->subgroups,
        DEVICE_TYPE(SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT));
    ask(r, VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME, &r->core, &r->push,
        DEVICE_TYPE(PUSH_DESCRIPTOR_PROPERTIES_KHR));
    ask(r, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME, &r->core, &r->host,
        DEVICE_TYPE(EXTERNAL_MEMORY_HOST_PROPERTIES_EXT));
    ask(r, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, &r->core, &r->nvidia,
        DEVICE_TYPE(SHADER_SM_BUILTINS_PROPERTIES_NV));
    ask(r, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME, &r->core, &r->amd,
        DEVICE_TYPE(SHADER_CORE_PROPERTIES_AMD));
    vkGetPhysicalDeviceProperties2(handle, &r->core);

    r->has_budget = has_extension(r, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
#ifndef VK_KHR_cooperative_matrix
    r->headers_lack |= has_extension(r, "VK_KHR_cooperative_matrix") ? VYRE_CAN_MATRICES : 0;
#endif
#ifndef VK_KHR_shader_bfloat16
    r->headers_lack |= has_extension(r, "VK_KHR_shader_bfloat16") ? VYRE_CAN_BFLOAT16 : 0;
#endif
    free(r->extensions);
}

// Takes the family with two queues, timestamps and no graphics, or the nearest to that.
static unsigned choose_family(struct vyre_adapter *adapter) {
    VkQueueFamilyProperties families[16];
    uint32_t count = VYRE_LEN(families);
    vkGetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);

    int best = -1;
    for (uint32_t i = 0; i < count; i++) {
        const VkQueueFamilyProperties *family = &families[i];
        int score = 4 * (family->queueCount > 1) + 2 * (family->timestampValidBits > 0) +
                    !(family->queueFlags & VK_QUEUE_GRAPHICS_BIT);
        if ((family->queueFlags & VK_QUEUE_COMPUTE_BIT) && score > best) {
            best = score;
            adapter->family = i;
        }
    }
    if (best < 0) {
        adapter->common.info.lacks = "a compute queue";
        return 0;
    }
    adapter->timestamp_bits = families[adapter->family].timestampValidBits;
    return (families[adapter->family].queueCount > 1 ? VYRE_CAN_SECOND_QUEUE : 0) |
           (adapter->timestamp_bits ? VYRE_CAN_TIMESTAMPS : 0);
}

static uint32_t max_group_size(const VkPhysicalDeviceLimits *limits) {
    return VYRE_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
}

static bool is_anv(const struct report *r) {
    return r->v12.driverID == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA;
}

static bool makes_largest_group(const struct report *r, uint32_t subgroup_size) {
    return (uint64_t)r->subgroups.maxComputeWorkgroupSubgroups * subgroup_size >=
           VYRE_MIN(max_group_size(&r->core.properties.limits), VYRE_MAX_GROUP_SIZE);
}

// On Intel's GPUs a subgroup of any size has the same registers, and ANV's usual 32 threads would
// have too few each. Cooperative matrices need 16.
static uint32_t choose_subgroup_size(const struct report *r) {
    bool narrows = is_anv(r) && r->subgroups.minSubgroupSize <= 16 && makes_largest_group(r, 16);
    return narrows ? 16 : r->v11.subgroupSize;
}

static bool has_subgroups(const struct report *r) {
    const VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
        VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    if ((r->v11.subgroupSupportedOperations & needed) != needed || r->v11.subgroupSize > 64 ||
        !(r->v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        !r->features.subgroups.computeFullSubgroups || !r->features.v12.shaderSubgroupExtendedTypes)
        return false;
    if (r->subgroups.minSubgroupSize == r->subgroups.maxSubgroupSize)
        return true;
    return r->features.subgroups.subgroupSizeControl &&
           (r->subgroups.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
           makes_largest_group(r, choose_subgroup_size(r));
}

static bool f32_rounds_as_f16(const struct report *r) {
    return r->v12.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
}

static bool f64_rounds_as_f16(const struct report *r) {
    return r->v12.roundingModeIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
           r->v12.shaderRoundingModeRTEFloat64;
}

static bool rounds_f16_to_even(const struct report *r) {
    return r->v12.shaderRoundingModeRTEFloat16 &&
           (r->v12.shaderRoundingModeRTEFloat32 || !f32_rounds_as_f16(r));
}

static unsigned capabilities(const struct report *r) {
    const struct vyre_features *f = &r->features;
    unsigned can = 0;
    if (r->host.minImportedHostPointerAlignment)
        can |= VYRE_CAN_IMPORT;
    if (r->push.maxPushDescriptors >= VYRE_MAX_DESCRIPTORS)
        can |= VYRE_CAN_PUSH_DESCRIPTORS;
    if (f->core.features.robustBufferAccess)
        can |= VYRE_CAN_ROBUST_ACCESS;
    if (has_subgroups(r))
        can |= VYRE_CAN_SUBGROUPS;
    if (f->atomics.shaderBufferFloat32AtomicAdd)
        can |= VYRE_CAN_FLOAT_ATOMICS;
    if (f->v12.shaderBufferInt64Atomics)
        can |= VYRE_CAN_WIDE_ATOMICS;
    if (f->v12.shaderSharedInt64Atomics)
        can |= VYRE_CAN_SHARED_WIDE_ATOMICS;
    if (f->v12.shaderFloat16 && rounds_f16_to_even(r))
        can |= VYRE_CAN_FLOAT16;
#ifdef VK_KHR_shader_bfloat16
    if (f->bfloat16.shaderBFloat16Type)
        can |= VYRE_CAN_BFLOAT16;
#endif
#ifdef VK_KHR_cooperative_matrix
    if (f->matrices.cooperativeMatrix && f->v12.vulkanMemoryModel &&
        f->v12.vulkanMemoryModelDeviceScope && f->v12.shaderFloat16)
        can |= VYRE_CAN_MATRICES;
#endif
    return can;
}

static const char *missing_feature(const struct vyre_features *f) {
    if (!f->core.features.shaderInt64)
        return "64-bit integers";
    if (!f->v12.storageBuffer8BitAccess || !f->v11.storageBuffer16BitAccess)
        return "8- and 16-bit access to buffers";
    if (!f->v12.timelineSemaphore || !f->v12.hostQueryReset)
        return "timeline semaphores and host query reset";
    return NULL;
}

static void enable(struct vyre_features *on, const char *extension, void *item,
                   VkStructureType type) {
    on->extensions[on->extension_count++] = extension;
    chain(&on->core, item, type);
}

static void choose_features(struct vyre_features *on, const struct vyre_features *has,
                            unsigned can) {
    start_features(on);
    on->core.features.shaderInt64 = VK_TRUE;
    on->core.features.shaderInt16 = has->core.features.shaderInt16;
    on->core.features.robustBufferAccess = !!(can & VYRE_CAN_ROBUST_ACCESS);
    on->v11.storageBuffer16BitAccess = on->v12.storageBuffer8BitAccess = VK_TRUE;
    on->v11.uniformAndStorageBuffer16BitAccess = has->v11.uniformAndStorageBuffer16BitAccess;
    on->v12.uniformAndStorageBuffer8BitAccess = has->v12.uniformAndStorageBuffer8BitAccess;
    on->v12.timelineSemaphore = on->v12.hostQueryReset = VK_TRUE;
    on->v12.shaderInt8 = has->v12.shaderInt8;
    on->v12.shaderFloat16 = !!(can & (VYRE_CAN_FLOAT16 | VYRE_CAN_MATRICES));
    on->v12.shaderBufferInt64Atomics = !!(can & VYRE_CAN_WIDE_ATOMICS);
    on->v12.shaderSharedInt64Atomics = !!(can & VYRE_CAN_SHARED_WIDE_ATOMICS);
    on->v12.shaderSubgroupExtendedTypes = !!(can & VYRE_CAN_SUBGROUPS);

    if (can & VYRE_CAN_IMPORT)
        on->extensions[on->extension_count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (can & VYRE_CAN_PUSH_DESCRIPTORS)
        on->extensions[on->extension_count++] = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
    if ((can & VYRE_CAN_ROBUST_ACCESS) && has->robustness.robustBufferAccess2) {
        enable(on, VK_EXT_ROBUSTNESS_2_EXTENSION_NAME, &on->robustness, has->robustness.sType);
        on->robustness.robustBufferAccess2 = VK_TRUE;
    }
    if (can & VYRE_CAN_SUBGROUPS) {
        enable(on, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &on->subgroups,
               has->subgroups.sType);
        on->subgroups.subgroupSizeControl = has->subgroups.subgroupSizeControl;
        on->subgroups.computeFullSubgroups = VK_TRUE;
    }
    if (can & VYRE_CAN_FLOAT_ATOMICS) {
        enable(on, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, &on->atomics, has->atomics.sType);
        on->atomics.shaderBufferFloat32Atomics = has->atomics.shaderBufferFloat32Atomics;
        on->atomics.shaderBufferFloat32AtomicAdd = VK_TRUE;
    }
    if (has->coherence.deviceCoherentMemory) {
        enable(on, VK_AMD_DEVICE_COHERENT_MEMORY_EXTENSION_NAME, &on->coherence,
               has->coherence.sType);
        on->coherence.deviceCoherentMemory = VK_TRUE;
    }
#ifdef VK_KHR_shader_bfloat16
    if (can & VYRE_CAN_BFLOAT16) {
        enable(on, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, &on->bfloat16, has->bfloat16.sType);
        on->bfloat16.shaderBFloat16Type = VK_TRUE;
        on->bfloat16.shaderBFloat16CooperativeMatrix =
            (can & VYRE_CAN_MATRICES) && has->bfloat16.shaderBFloat16CooperativeMatrix;
    }
#endif
#ifdef VK_KHR_cooperative_matrix
    if (can & VYRE_CAN_MATRICES) {
        enable(on, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &on->matrices, has->matrices.sType);
        on->matrices.cooperativeMatrix = VK_TRUE;
        on->v12.vulkanMemoryModel = on->v12.vulkanMemoryModelDeviceScope = VK_TRUE;
    }
#endif
}

static struct vyre_target target_of(const struct report *r, unsigned can, bool is_cpu) {
    const VkPhysicalDeviceLimits *limits = &r->core.properties.limits;
    return (struct vyre_target){
        .max_group_size = max_group_size(limits),
        .max_shared_bytes = limits->maxComputeSharedMemorySize,
        .max_bindings =
            VYRE_MIN(limits->maxPerStageDescriptorStorageBuffers - 1, VYRE_MAX_DESCRIPTORS - 2),
        .max_binding_bytes = limits->maxStorageBufferRange,
        .binding_alignment = (uint32_t)VYRE_MAX(limits->minStorageBufferOffsetAlignment, 16),
        .max_constants = VYRE_MIN(limits->maxPushConstantsSize / 4, VYRE_MAX_CONSTANTS),
        .subgroup_size = can & VYRE_CAN_SUBGROUPS ? choose_subgroup_size(r) : 1,
        // Intel's GPUs have 128, each as wide as the narrowest subgroup.
        .few_registers = is_anv(r) ? 128 * r->subgroups.minSubgroupSize : 0,
        .is_cpu = is_cpu,
        .cpu_layouts = is_cpu,
        // Which releases stopped doing so is not on record, and the check costs a CPU little.
        .cuts_loops = r->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE,
        .keeps_nan = r->v12.shaderSignedZeroInfNanPreserveFloat32,
        .zeroes_outside =
            (can & VYRE_CAN_ROBUST_ACCESS) && r->features.robustness.robustBufferAccess2,
        .atomic_float = can & VYRE_CAN_FLOAT_ATOMICS,
        .atomic_64 = can & VYRE_CAN_WIDE_ATOMICS,
        .shared_atomic_64 = can & VYRE_CAN_SHARED_WIDE_ATOMICS,
        .float16 = can & VYRE_CAN_FLOAT16,
        .bfloat16 = can & VYRE_CAN_BFLOAT16,
        .f32_rounds_as_f16 = f32_rounds_as_f16(r),
        .f64_rounds_as_f16 = f64_rounds_as_f16(r),
        .fma = r->v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY ? VYRE_FMA_FUSES
                                                                  : VYRE_FMA_MAY_SPLIT,
    };
}

static void count_multiprocessors(struct vyre_adapter *adapter, const struct report *r) {
    const VkPhysicalDeviceShaderCorePropertiesAMD *amd = &r->amd;
    uint32_t amd_units =
        amd->shaderEngineCount * amd->shaderArraysPerEngineCount * amd->computeUnitsPerShaderArray;
    adapter->common.target.multiprocessors = adapter->common.is_discrete ? 64 : 16;
    adapter->common.multiprocessor_threads = 2048;
    if (adapter->common.info.is_cpu) {
        cpu_set_t cores;
        bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
        adapter->common.target.multiprocessors = known ? (uint32_t)CPU_COUNT(&cores) : 1;
        adapter->common.multiprocessor_threads = 1;
    } else if (r->nvidia.shaderSMCount) {
        adapter->common.target.multiprocessors = r->nvidia.shaderSMCount;
        adapter->common.multiprocessor_threads = r->nvidia.shaderWarpsPerSM * r->v11.subgroupSize;
    } else if (amd_units) {
        adapter->common.target.multiprocessors = amd_units;
    }
}

// ANV offers cooperative matrices on every GPU. Where there are no matrix units, it adds up each
// 16 products in f16, and does not say so. The units are certain on GPUs whose narrowest subgroup
// has 16 threads (Xe2 on), and on discrete ones that have float atomics (Arc, but not DG1).
static bool may_emulate_matrices(const struct vyre_adapter *adapter, const struct report *r) {
    bool is_arc = adapter->common.is_discrete && r->features.atomics.shaderBufferFloat32AtomicAdd;
    return is_anv(r) && !is_arc && r->subgroups.minSubgroupSize < 16;
}

static uint64_t memory_bytes(const struct vyre_adapter *adapter) {
    // A software driver's heap size may be any number.
    if (adapter->common.info.is_cpu)
        return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++)
        if (adapter->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            largest = VYRE_MAX(largest, adapter->memory.memoryHeaps[i].size);
    return largest;
}

static void format_uuid(char *text, const uint8_t *uuid) {
    for (int i = 0; i < (int)VK_UUID_SIZE; i++) {
        bool dash = i == 4 || i == 6 || i == 8 || i == 10;
        text += snprintf(text, sizeof "-00", "%s%02x", dash ? "-" : "", uuid[i]);
    }
}

void vyre_adapter_probe(struct vyre_adapter *adapter, VkPhysicalDevice handle, unsigned masked) {
    memset(adapter, 0, sizeof *adapter);
    adapter->handle = handle;
    vkGetPhysicalDeviceProperties(handle, &adapter->properties);
    vkGetPhysicalDeviceMemoryProperties(handle, &adapter->memory);

    struct vyre_device_info *info = &adapter->common.info;
    snprintf(info->name, sizeof info->name, "%s", adapter->properties.deviceName);
    info->is_cpu = adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    adapter->common.is_discrete =
        adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    memcpy(adapter->common.cache_uuid, adapter->properties.pipelineCacheUUID, VK_UUID_SIZE);
    info->memory_bytes = memory_bytes(adapter);
    if (adapter->properties.apiVersion < VK_API_VERSION_1_2) {
        info->lacks = "Vulkan 1.2";
        return;
    }

    struct report report = {0};
    read_report(handle, &report);
    snprintf(info->driver, sizeof info->driver, "%s %s", report.v12.driverName,
             report.v12.driverInfo);
    format_uuid(info->uuid, report.v11.deviceUUID);
    memcpy(adapter->uuid, report.v11.deviceUUID, VK_UUID_SIZE);
    memcpy(adapter->driver_uuid, report.v11.driverUUID, VK_UUID_SIZE);
    info->lacks = missing_feature(&report.features);

    adapter->common.can = (capabilities(&report) | choose_family(adapter)) & ~masked;
    choose_features(&adapter->features, &report.features, adapter->common.can);
    adapter->common.target = target_of(&report, adapter->common.can, info->is_cpu);
    adapter->subgroups_vary = report.subgroups.minSubgroupSize != report.subgroups.maxSubgroupSize;
    adapter->may_emulate_matrices = may_emulate_matrices(adapter, &report);
    adapter->common.timestamps_block = report.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    adapter->common.compiles_on_launch = report.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    adapter->uploads_on_submit = report.v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
    adapter->has_budget = report.has_budget && !info->is_cpu; // See memory_bytes().
    // Other drivers may check each imported block at every submission. A CPU device is for tests.
    adapter->imports_swap =
        (adapter->common.can & VYRE_CAN_IMPORT) &&
        (report.v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY || info->is_cpu);
    adapter->common.headers_lack = report.headers_lack & ~masked;
    adapter->common.max_allocations = adapter->properties.limits.maxMemoryAllocationCount;
    adapter->common.max_allocation = report.v11.maxMemoryAllocationSize;
    adapter->common.import_alignment = report.host.minImportedHostPointerAlignment;
    count_multiprocessors(adapter, &report);
}
