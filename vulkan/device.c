// Lists, chooses and opens devices.
#include "vulkan/device.h"

#include "ir/base/math.h"
#include "vulkan/shader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_ADAPTERS 64
#define VENDOR_AMD 0x1002
#define VENDOR_NVIDIA 0x10de
#define FIX_DRIVER                                                                               \
    "Install a Vulkan driver: mesa-vulkan-drivers for AMD, Intel or the CPU alone; for NVIDIA, " \
    "nvidia-vulkan-icd on Debian or libnvidia-gl-VERSION on Ubuntu. If there is one, "           \
    "`vyre-client doctor` says why it finds no GPU."

static VKAPI_ATTR VkBool32 VKAPI_CALL on_finding(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                 VkDebugUtilsMessageTypeFlagsEXT types,
                                                 const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                 void *context) {
    (void)types;
    struct vyre_device *device = context;
    if (severity == VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT)
        device->findings++;
    if (device->params.warn)
        device->params.warn(device->params.context, data->pMessage);
    return VK_FALSE;
}

#ifdef VYRE_SANITIZE_ADDRESS
#include <sanitizer/lsan_interface.h>

// Debian 12's validation layer never frees its record of a command buffer that held a timestamp.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libVkLayer_khronos_validation.so";
}

// Every process would print a table of them, among which a failed test is hard to find.
__attribute__((visibility("default"))) const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}
#endif

// The loader unloads drivers with the instance, which orphans what their globals point to, and
// leak checkers then blame this program.
static void keep_libraries_loaded(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    struct link_map *library = NULL;
    if (!program)
        return;
    dlinfo(program, RTLD_DI_LINKMAP, (void *)&library);
    for (; library; library = library->l_next) {
        void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        if (handle)
            dlclose(handle);
    }
    dlclose(program);
}

static vyre_status create_instance(struct vyre_device *device, struct vyre_error *error) {
    const char *layer = "VK_LAYER_KHRONOS_validation";
    const char *extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    VkValidationFeatureEnableEXT check =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    VkValidationFeaturesEXT checks = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                      .enabledValidationFeatureCount = 1,
                                      .pEnabledValidationFeatures = &check};
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "vyre",
                                     .apiVersion = VK_API_VERSION_1_2};
    bool validate = device->params.validate;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pNext = validate ? &checks : NULL,
                                 .pApplicationInfo = &application,
                                 .enabledLayerCount = validate,
                                 .ppEnabledLayerNames = &layer,
                                 .enabledExtensionCount = validate ? VYRE_LEN(extensions) : 0,
                                 .ppEnabledExtensionNames = extensions};
    VkResult result = vkCreateInstance(&info, NULL, &device->instance);
    if (result == VK_ERROR_LAYER_NOT_PRESENT)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Install vulkan-validationlayers.",
                         "Vulkan's validation layers were asked for, and are missing");
    if (result != VK_SUCCESS)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, FIX_DRIVER,
                         "no Vulkan driver could be started (VkResult %d)", (int)result);
    keep_libraries_loaded();
    if (!validate)
        return VYRE_OK;

    VkDebugUtilsMessengerCreateInfoEXT messenger = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = on_finding,
        .pUserData = device};
    PFN_vkCreateDebugUtilsMessengerEXT create =
        (PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(device->instance,
                                                                  "vkCreateDebugUtilsMessengerEXT");
    return vyre_vk_check(create(device->instance, &messenger, NULL, &device->messenger),
                         "starting validation", error);
}

static uint32_t enumerate(VkInstance instance, VkPhysicalDevice handles[MAX_ADAPTERS]) {
    uint32_t count = MAX_ADAPTERS;
    return vkEnumeratePhysicalDevices(instance, &count, handles) >= 0 ? count : 0;
}

vyre_status vyre_list_devices(struct vyre_device_info *devices, size_t capacity, size_t *count,
                              struct vyre_error *error) {
    *count = 0;
    struct vyre_device *device = calloc(1, sizeof *device);
    if (!device)
        return vyre_out_of_memory(error);
    vyre_status status = create_instance(device, error);
    VkPhysicalDevice handles[MAX_ADAPTERS];
    uint32_t found = status == VYRE_OK ? enumerate(device->instance, handles) : 0;
    for (uint32_t i = 0; i < found && i < capacity; i++) {
        vyre_adapter_probe(&device->adapter, handles[i], 0);
        devices[(*count)++] = device->adapter.common.info;
    }
    vyre_device_close(device);
    return status;
}

static bool matches(const char *choice, const struct vyre_device_info *info, uint32_t index) {
    char number[16];
    snprintf(number, sizeof number, "%u", index);
    // nvidia-smi prints a UUID with this prefix.
    const char *uuid = strncasecmp(choice, "GPU-", 4) == 0 ? choice + 4 : choice;
    return strcasecmp(choice, "auto") == 0 ||
           strcasecmp(choice, info->is_cpu ? "cpu" : "gpu") == 0 || strcmp(choice, number) == 0 ||
           (*uuid && strcasecmp(uuid, info->uuid) == 0);
}

// Two drivers for one device give it the same UUID, so this tells them apart too.
static bool has_cache_uuid(const struct vyre_adapter *adapter, const uint8_t *uuid) {
    return !uuid || memcmp(uuid, adapter->common.cache_uuid, VK_UUID_SIZE) == 0;
}

static int merit(const struct vyre_adapter *adapter) {
    if (adapter->common.info.lacks)
        return 1;
    if (adapter->common.info.is_cpu)
        return 2;
    return adapter->common.is_discrete ? 4 : 3;
}

static vyre_status choose(struct vyre_device *device, struct vyre_error *error) {
    const char *choice = device->params.choice ? device->params.choice : "auto";
    const uint8_t *cache_uuid = device->params.cache_uuid;
    struct vyre_adapter *adapter = &device->adapter;
    VkPhysicalDevice handles[MAX_ADAPTERS];
    VkPhysicalDevice best = VK_NULL_HANDLE;
    int best_merit = 0;
    uint32_t count = enumerate(device->instance, handles);
    for (uint32_t i = 0; i < count; i++) {
        vyre_adapter_probe(adapter, handles[i], device->params.masked);
        if (matches(choice, &adapter->common.info, i) && has_cache_uuid(adapter, cache_uuid) &&
            merit(adapter) > best_merit) {
            best = handles[i];
            best_merit = merit(adapter);
        }
    }
    if (!best && (count == 0 || strcasecmp(choice, "gpu") == 0))
        return vyre_fail(error, VYRE_E_NOT_FOUND, FIX_DRIVER, "Vulkan sees no GPU");
    const char *fix = "Choose auto, gpu, cpu, or an index or UUID from `vyred --list-devices`.";
    if (!best)
        return vyre_fail(error, VYRE_E_NOT_FOUND, fix, "no device matches '%s'%s", choice,
                         cache_uuid ? " with the same driver as before" : "");

    vyre_adapter_probe(adapter, best, device->params.masked);
    vyre_adapter_find_matrices(adapter, device->instance);
    if (adapter->common.info.lacks)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Update its driver, or choose another device.",
                         "%s lacks %s", adapter->common.info.name, adapter->common.info.lacks);
    return VYRE_OK;
}

VkResult vyre_device_create_command_pool(const struct vyre_device *device, VkCommandPool *pool) {
    VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = device->adapter.family};
    return vkCreateCommandPool(device->handle, &info, NULL, pool);
}

static vyre_status create_device(struct vyre_device *device, struct vyre_error *error) {
    const struct vyre_adapter *adapter = &device->adapter;
    const float priorities[] = {1, 0};
    VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter->family,
                                      .queueCount =
                                          adapter->common.can & VYRE_CAN_SECOND_QUEUE ? 2 : 1,
                                      .pQueuePriorities = priorities};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &adapter->features.core,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queues,
                               .enabledExtensionCount = adapter->features.extension_count,
                               .ppEnabledExtensionNames = adapter->features.extensions};
    VkResult result = vkCreateDevice(adapter->handle, &info, NULL, &device->handle);
    if (result != VK_SUCCESS)
        return vyre_vk_check(result, "opening the device", error);

    vkGetDeviceQueue(device->handle, adapter->family, 0, &device->queues[0]);
    vkGetDeviceQueue(device->handle, adapter->family, queues.queueCount - 1, &device->queues[1]);
    if (adapter->common.can & VYRE_CAN_PUSH_DESCRIPTORS)
        device->push_descriptors = (PFN_vkCmdPushDescriptorSetKHR)vkGetDeviceProcAddr(
            device->handle, "vkCmdPushDescriptorSetKHR");
    if (adapter->common.can & VYRE_CAN_IMPORT)
        device->query_pointer = (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(
            device->handle, "vkGetMemoryHostPointerPropertiesEXT");
    return vyre_vk_check(vyre_device_create_command_pool(device, &device->secondary_pool),
                         "opening the device", error);
}

// AMD's GPUs before Vega have no memory that bypasses their L2 cache.
static void warn_of_cached_stop_word(const struct vyre_device *device) {
    const struct vyre_adapter *adapter = &device->adapter;
    if (device->params.warn && adapter->properties.vendorID == VENDOR_AMD &&
        !adapter->features.coherence.deviceCoherentMemory)
        device->params.warn(device->params.context,
                            "this GPU has no uncached memory, so a running kernel may miss an "
                            "order to stop, and one that never ends may make the daemon restart");
}

vyre_status vyre_device_open(const struct vyre_device_params *params, struct vyre_device **out,
                             struct vyre_error *error) {
    struct vyre_device *device = calloc(1, sizeof *device);
    if (!device)
        return vyre_out_of_memory(error);
    device->params = *params;
    device->submitting = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    vyre_status status = create_instance(device, error);
    if (status == VYRE_OK)
        status = choose(device, error);
    if (status == VYRE_OK)
        status = create_device(device, error);
    if (status != VYRE_OK) {
        vyre_device_close(device);
        return status;
    }
    warn_of_cached_stop_word(device);
    *out = device;
    return VYRE_OK;
}

bool vyre_device_close(struct vyre_device *device) {
    if (!device)
        return true;
    vyre_clocks_release(&device->clocks);
    if (device->handle) {
        vkDestroyCommandPool(device->handle, device->secondary_pool, NULL);
        vkDestroyDevice(device->handle, NULL);
    }
    if (device->messenger) {
        PFN_vkDestroyDebugUtilsMessengerEXT destroy =
            (PFN_vkDestroyDebugUtilsMessengerEXT)vkGetInstanceProcAddr(
                device->instance, "vkDestroyDebugUtilsMessengerEXT");
        destroy(device->instance, device->messenger, NULL);
    }
    vkDestroyInstance(device->instance, NULL);
    bool clean = device->findings == 0;
    free(device);
    return clean;
}

const struct vyre_device_properties *vyre_device_properties(const struct vyre_device *device) {
    return &device->adapter.common;
}

void vyre_device_identify(const struct vyre_device *device, struct vyre_string *out) {
    const struct vyre_adapter *adapter = &device->adapter;
    const VkPhysicalDeviceProperties *properties = &adapter->properties;
    vyre_append(out, "%x %x %x %s %s %x ", properties->vendorID, properties->deviceID,
                properties->driverVersion, properties->deviceName, adapter->common.info.driver,
                adapter->common.can);
    vyre_append_bytes(out, properties->pipelineCacheUUID, VK_UUID_SIZE);
    vyre_append_bytes(out, adapter->driver_uuid, VK_UUID_SIZE);
    vyre_shaderc_identify(out);
}

uint64_t vyre_device_allocated_bytes(const struct vyre_device *device) {
    return device->allocated_bytes;
}

bool vyre_device_is_making_pipelines(const struct vyre_device *device) {
    return device->pipeline_calls > 0;
}

vyre_status vyre_device_hold_clocks(struct vyre_device *device, bool hold,
                                    struct vyre_error *error) {
    if (hold && device->adapter.properties.vendorID == VENDOR_NVIDIA)
        return vyre_clocks_hold(&device->clocks, "libcuda.so.1", device->adapter.uuid, error);
    vyre_clocks_release(&device->clocks);
    return VYRE_OK;
}
