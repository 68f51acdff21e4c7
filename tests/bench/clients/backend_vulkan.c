// One tiny job at a time on a Vulkan device of the worker's own: the floor under vyre's latency.
//
// It takes every short cut that such a program could: a compute-only queue, device memory, a
// command buffer that is recorded once and has no barrier, and a timeline semaphore that it polls.
#include "backend.h"
#include "measure.h"

#include "ir/base/math.h"

#include <err.h>
#include <shaderc/shaderc.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

extern const char tiny_glsl[];

struct arrays {
    uint32_t x[GROUP_SIZE], y[GROUP_SIZE];
};

enum { LAUNCH, SHOW_TO_HOST, COMMAND_BUFFERS };

struct backend {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t family;
    VkQueue queue;
    VkSemaphore timeline;
    uint64_t submitted;

    VkBuffer buffer;
    VkDeviceMemory memory;
    struct arrays *arrays;

    VkDescriptorSetLayout set_layout;
    VkDescriptorPool descriptors;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkCommandPool pool;
    VkCommandBuffer commands[COMMAND_BUFFERS];
};

static void must(VkResult result) {
    if (result < VK_SUCCESS)
        errx(1, "Vulkan failed with error %d", result);
}

static VkPhysicalDevice find_device(VkInstance instance, const char *name) {
    VkPhysicalDevice devices[32];
    uint32_t count = VYRE_LEN(devices);
    must(vkEnumeratePhysicalDevices(instance, &count, devices));
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(devices[i], &properties);
        if (!name || strcmp(properties.deviceName, name) == 0)
            return devices[i];
    }
    errx(1, "Vulkan does not list the daemon's device");
}

static uint32_t find_family(VkPhysicalDevice physical) {
    VkQueueFamilyProperties families[16];
    uint32_t count = VYRE_LEN(families), found = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT))
            continue;
        found = i;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT))
            break;
    }
    return found;
}

static void open_device(struct backend *b, const char *name) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
    must(vkCreateInstance(&instance, NULL, &b->instance));
    b->physical = find_device(b->instance, name);
    b->family = find_family(b->physical);

    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = b->family, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkPhysicalDeviceVulkan12Features features = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE};
    VkDeviceCreateInfo device = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                                 .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    must(vkCreateDevice(b->physical, &device, NULL, &b->device));
    vkGetDeviceQueue(b->device, b->family, 0, &b->queue);

    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    must(vkCreateSemaphore(b->device, &semaphore, NULL, &b->timeline));
}

// A type that the host can map, and that is the device's own if there is such a one.
static uint32_t find_memory_type(VkPhysicalDevice physical, uint32_t allowed) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    const VkFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t found = 0;
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++) {
        VkFlags flags = memory.memoryTypes[i].propertyFlags;
        if (!(allowed >> i & 1) || (flags & mappable) != mappable)
            continue;
        found = i;
        if (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
            break;
    }
    return found;
}

static void create_buffer(struct backend *b) {
    VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = sizeof *b->arrays,
                                 .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    must(vkCreateBuffer(b->device, &buffer, NULL, &b->buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(b->device, b->buffer, &needs);
    VkMemoryAllocateInfo memory = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = find_memory_type(b->physical, needs.memoryTypeBits)};
    must(vkAllocateMemory(b->device, &memory, NULL, &b->memory));
    must(vkBindBufferMemory(b->device, b->buffer, b->memory, 0));
    must(vkMapMemory(b->device, b->memory, 0, VK_WHOLE_SIZE, 0, (void **)&b->arrays));
}

static void create_descriptors(struct backend *b) {
    const VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                              .bindingCount = 1, .pBindings = &binding};
    must(vkCreateDescriptorSetLayout(b->device, &layout, NULL, &b->set_layout));
    VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &(VkDescriptorPoolSize){type, 1}};
    must(vkCreateDescriptorPool(b->device, &pool, NULL, &b->descriptors));
    VkDescriptorSetAllocateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                       .descriptorPool = b->descriptors, .descriptorSetCount = 1,
                                       .pSetLayouts = &b->set_layout};
    must(vkAllocateDescriptorSets(b->device, &set, &b->set));
    VkDescriptorBufferInfo range = {b->buffer, 0, VK_WHOLE_SIZE};
    VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = b->set,
                                  .descriptorCount = 1, .descriptorType = type,
                                  .pBufferInfo = &range};
    vkUpdateDescriptorSets(b->device, 1, &write, 0, NULL);
}

static VkShaderModule compile_shader(VkDevice device) {
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    shaderc_compilation_result_t spirv = shaderc_compile_into_spv(
        compiler, tiny_glsl, strlen(tiny_glsl), shaderc_compute_shader, "tiny", "main", NULL);
    if (shaderc_result_get_compilation_status(spirv) != shaderc_compilation_status_success)
        errx(1, "%s", shaderc_result_get_error_message(spirv));
    VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = shaderc_result_get_length(spirv),
                                     .pCode = (const void *)shaderc_result_get_bytes(spirv)};
    VkShaderModule shader;
    must(vkCreateShaderModule(device, &info, NULL, &shader));
    shaderc_result_release(spirv);
    shaderc_compiler_release(compiler);
    return shader;
}

static void create_pipeline(struct backend *b) {
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1, .pSetLayouts = &b->set_layout};
    must(vkCreatePipelineLayout(b->device, &layout, NULL, &b->layout));
    VkPipelineShaderStageCreateInfo stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = compile_shader(b->device), .pName = "main"};
    VkComputePipelineCreateInfo pipeline = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                            .stage = stage, .layout = b->layout};
    must(vkCreateComputePipelines(b->device, VK_NULL_HANDLE, 1, &pipeline, NULL, &b->pipeline));
    vkDestroyShaderModule(b->device, stage.module, NULL);
}

static void record(struct backend *b) {
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = b->family};
    must(vkCreateCommandPool(b->device, &pool, NULL, &b->pool));
    VkCommandBufferAllocateInfo buffers = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = b->pool,
                                           .commandBufferCount = COMMAND_BUFFERS};
    must(vkAllocateCommandBuffers(b->device, &buffers, b->commands));
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};

    VkCommandBuffer launch = b->commands[LAUNCH];
    must(vkBeginCommandBuffer(launch, &begin));
    vkCmdBindPipeline(launch, VK_PIPELINE_BIND_POINT_COMPUTE, b->pipeline);
    vkCmdBindDescriptorSets(launch, VK_PIPELINE_BIND_POINT_COMPUTE, b->layout, 0, 1, &b->set, 0,
                            NULL);
    vkCmdDispatch(launch, 1, 1, 1);
    must(vkEndCommandBuffer(launch));

    VkCommandBuffer show = b->commands[SHOW_TO_HOST];
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    must(vkBeginCommandBuffer(show, &begin));
    vkCmdPipelineBarrier(show, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0,
                         1, &barrier, 0, NULL, 0, NULL);
    must(vkEndCommandBuffer(show));
}

struct backend *backend_open(const struct backend_params *params) {
    struct backend *b = allocate(1, sizeof *b);
    open_device(b, params->device);
    create_buffer(b);
    create_descriptors(b);
    create_pipeline(b);
    record(b);
    return b;
}

void backend_close(struct backend *b) {
    must(vkDeviceWaitIdle(b->device));
    vkDestroyCommandPool(b->device, b->pool, NULL);
    vkDestroyPipeline(b->device, b->pipeline, NULL);
    vkDestroyPipelineLayout(b->device, b->layout, NULL);
    vkDestroyDescriptorPool(b->device, b->descriptors, NULL);
    vkDestroyDescriptorSetLayout(b->device, b->set_layout, NULL);
    vkDestroyBuffer(b->device, b->buffer, NULL);
    vkFreeMemory(b->device, b->memory, NULL);
    vkDestroySemaphore(b->device, b->timeline, NULL);
    vkDestroyDevice(b->device, NULL);
    vkDestroyInstance(b->instance, NULL);
    free(b);
}

void backend_load(struct backend *b, const struct load *load, const uint32_t *x) {
    if (load->groups || load->lanes * load->batch != 1)
        errx(2, "raw Vulkan runs only one tiny job at a time");
    memcpy(b->arrays->x, x, sizeof b->arrays->x);
    memset(b->arrays->y, 0, sizeof b->arrays->y);
}

static void submit(struct backend *b, VkCommandBuffer commands) {
    b->submitted++;
    VkTimelineSemaphoreSubmitInfo value = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                           .signalSemaphoreValueCount = 1,
                                           .pSignalSemaphoreValues = &b->submitted};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &value,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands,
                         .signalSemaphoreCount = 1,
                         .pSignalSemaphores = &b->timeline};
    must(vkQueueSubmit(b->queue, 1, &info, VK_NULL_HANDLE));
}

void backend_submit(struct backend *b, uint32_t lane) {
    (void)lane;
    submit(b, b->commands[LAUNCH]);
}

void backend_wait(struct backend *b, uint32_t lane) {
    (void)lane;
    for (uint64_t ended = 0; ended < b->submitted;)
        must(vkGetSemaphoreCounterValue(b->device, b->timeline, &ended));
}

void backend_read(struct backend *b, uint32_t output, uint32_t *y) {
    (void)output;
    submit(b, b->commands[SHOW_TO_HOST]);
    backend_wait(b, 0);
    memcpy(y, b->arrays->y, sizeof b->arrays->y);
}
