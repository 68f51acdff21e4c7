// Makes compute pipelines from SPIR-V.
#include "vulkan/pipeline.h"

#include "vulkan/device.h"

#include <stdlib.h>

// Lavapipe passes a destroyed pipeline to its queue's thread under a futex, which ThreadSanitizer
// cannot see. Freeing it there would seem to race with the driver's calls that made it.
#ifdef VYRE_SANITIZE_THREAD
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#define IGNORE_RACES(edge) AnnotateIgnoreWrites##edge(__FILE__, __LINE__)
#else
#define IGNORE_RACES(edge) (void)0
#endif

struct vyre_pipeline_layout vyre_pipeline_layout_of(const struct vyre_kernel *kernel) {
    return (struct vyre_pipeline_layout){.storage_count =
                                             kernel->binding_count + kernel->uses_control,
                                         .constant_count = kernel->constant_count,
                                         .has_uniform = kernel->uses_scalars,
                                         .pins_subgroups = kernel->pins_subgroups,
                                         .fills_subgroups = kernel->fills_subgroups};
}

static VkResult create_layouts(const struct vyre_device *device, struct vyre_pipeline *pipeline) {
    const struct vyre_pipeline_layout *shape = &pipeline->shape;
    VkDescriptorSetLayoutBinding bindings[VYRE_MAX_DESCRIPTORS];
    uint32_t count = shape->storage_count + shape->has_uniform;
    if (count > VYRE_MAX_DESCRIPTORS)
        return VK_ERROR_INITIALIZATION_FAILED;
    for (uint32_t i = 0; i < count; i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){.binding = i,
                                           .descriptorType = vyre_descriptor_type(pipeline, i),
                                           .descriptorCount = 1,
                                           .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags =
            device->push_descriptors ? VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR : 0,
        .bindingCount = count,
        .pBindings = bindings};
    VkResult result =
        vkCreateDescriptorSetLayout(device->handle, &set, NULL, &pipeline->set_layout);
    if (result != VK_SUCCESS)
        return result;

    VkPushConstantRange constants = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                     .size = 4 * (1 + shape->constant_count)};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &pipeline->set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &constants};
    return vkCreatePipelineLayout(device->handle, &layout, NULL, &pipeline->layout);
}

// NVIDIA's driver (580.178.04) sends the code of new pipelines to the device with the next
// submission to any queue. If a pipeline is finished while another thread is in such a submission,
// no submission sends its code, and its first launch never ends. Vulkan allows these calls to
// overlap, but on that driver they must not.
static void exclude_submissions(struct vyre_device *device) {
    device->pipeline_calls++;
    if (device->adapter.uploads_on_submit)
        pthread_rwlock_rdlock(&device->submitting);
}

static void allow_submissions(struct vyre_device *device) {
    if (device->adapter.uploads_on_submit)
        pthread_rwlock_unlock(&device->submitting);
    device->pipeline_calls--;
}

static VkResult create_handle(struct vyre_device *device, VkShaderModule module,
                              VkPipelineCache cache, struct vyre_pipeline *pipeline) {
    const struct vyre_adapter *adapter = &device->adapter;
    bool subgroups = adapter->common.can & VYRE_CAN_SUBGROUPS;
    bool pin = subgroups && pipeline->shape.pins_subgroups && adapter->subgroups_vary;
    bool fill = subgroups && pipeline->shape.fills_subgroups;
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = adapter->common.target.subgroup_size};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = pin ? &size : NULL,
                  .flags =
                      fill ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main"},
        .layout = pipeline->layout};
    exclude_submissions(device);
    VkResult result =
        vkCreateComputePipelines(device->handle, cache, 1, &info, NULL, &pipeline->handle);
    allow_submissions(device);
    return result;
}

// A failure here is not reported, since an empty cache costs only time.
static void save_cache(const struct vyre_device *device, VkPipelineCache cache,
                       struct vyre_string *out) {
    size_t size = 0;
    if (vkGetPipelineCacheData(device->handle, cache, &size, NULL) != VK_SUCCESS || size == 0)
        return;
    void *data = calloc(1, size);
    if (data && vkGetPipelineCacheData(device->handle, cache, &size, data) == VK_SUCCESS)
        vyre_append_bytes(out, data, size);
    free(data);
}

static vyre_status create(struct vyre_device *device, struct vyre_pipeline_layout layout,
                          struct vyre_binary binary, struct vyre_string *cache_out,
                          struct vyre_pipeline **out, struct vyre_error *error) {
    struct vyre_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return vyre_out_of_memory(error);
    pipeline->shape = layout;
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = binary.spirv_size,
                                     .pCode = binary.spirv};
    VkPipelineCacheCreateInfo saved = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                       .initialDataSize = binary.cache_size,
                                       .pInitialData = binary.cache};
    VkShaderModule module = VK_NULL_HANDLE;
    VkPipelineCache cache = VK_NULL_HANDLE;

    IGNORE_RACES(Begin);
    VkResult result = create_layouts(device, pipeline);
    if (result == VK_SUCCESS)
        result = vkCreateShaderModule(device->handle, &code, NULL, &module);
    if (result == VK_SUCCESS && (binary.cache_size || cache_out))
        result = vkCreatePipelineCache(device->handle, &saved, NULL, &cache);
    if (result == VK_SUCCESS)
        result = create_handle(device, module, cache, pipeline);
    IGNORE_RACES(End);
    if (result == VK_SUCCESS && cache_out)
        save_cache(device, cache, cache_out);

    vkDestroyPipelineCache(device->handle, cache, NULL);
    vkDestroyShaderModule(device->handle, module, NULL);
    if (result == VK_SUCCESS)
        *out = pipeline;
    else
        vyre_pipeline_destroy(device, pipeline);
    return vyre_vk_check(result, "making a pipeline", error);
}

vyre_status vyre_pipeline_create(struct vyre_device *device, struct vyre_pipeline_layout layout,
                                 struct vyre_binary binary, struct vyre_pipeline **out,
                                 struct vyre_error *error) {
    return create(device, layout, binary, NULL, out, error);
}

static VkResult launch_no_groups(const struct vyre_device *device, VkCommandPool pool,
                                 const struct vyre_pipeline *pipeline) {
    VkCommandBufferAllocateInfo allocation = {.sType =
                                                  VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = pool,
                                              .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer buffer;
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &buffer};
    VkResult result = vkAllocateCommandBuffers(device->handle, &allocation, &buffer);
    if (result == VK_SUCCESS)
        result = vkBeginCommandBuffer(buffer, &begin);
    if (result != VK_SUCCESS)
        return result;
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vkCmdDispatch(buffer, 0, 0, 0);
    result = vkEndCommandBuffer(buffer);
    if (result == VK_SUCCESS)
        result = vkQueueSubmit(device->queues[0], 1, &submit, VK_NULL_HANDLE);
    return result == VK_SUCCESS ? vkQueueWaitIdle(device->queues[0]) : result;
}

// Some drivers leave most of their compiling to a pipeline's first launch.
static vyre_status finish_compiling(struct vyre_device *device,
                                    const struct vyre_pipeline *pipeline,
                                    struct vyre_error *error) {
    VkCommandPool pool = VK_NULL_HANDLE;
    VkResult result = vyre_device_create_command_pool(device, &pool);
    if (result == VK_SUCCESS)
        result = launch_no_groups(device, pool, pipeline);
    vkDestroyCommandPool(device->handle, pool, NULL);
    return vyre_vk_check(result, "compiling a pipeline", error);
}

vyre_status vyre_pipeline_precompile(struct vyre_device *device, struct vyre_pipeline_layout layout,
                                     struct vyre_binary binary, struct vyre_string *cache,
                                     struct vyre_error *error) {
    struct vyre_pipeline *pipeline = NULL;
    vyre_status status = create(device, layout, binary, cache, &pipeline, error);
    if (pipeline && device->adapter.common.compiles_on_launch)
        status = finish_compiling(device, pipeline, error);
    vyre_pipeline_destroy(device, pipeline);
    return status == VYRE_OK && cache->failed ? vyre_out_of_memory(error) : status;
}

void vyre_pipeline_destroy(struct vyre_device *device, struct vyre_pipeline *pipeline) {
    if (!pipeline)
        return;
    exclude_submissions(device); // Its code may not have been sent yet.
    vkDestroyPipeline(device->handle, pipeline->handle, NULL);
    allow_submissions(device);
    vkDestroyPipelineLayout(device->handle, pipeline->layout, NULL);
    vkDestroyDescriptorSetLayout(device->handle, pipeline->set_layout, NULL);
    free(pipeline);
}
