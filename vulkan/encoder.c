// Records launches, copies, fills and barriers into command buffers.
#include "vulkan/encoder.h"

#include "ir/base/math.h"
#include "vulkan/block.h"
#include "vulkan/pipeline.h"

#include <stdlib.h>
#include <string.h>

#define STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)
#define SETS_IN_POOL 64

static VkResult add_set_pool(struct vyre_encoder *encoder) {
    VkDescriptorPool *pools =
        realloc(encoder->set_pools, (encoder->set_pool_count + 1) * sizeof(VkDescriptorPool));
    if (!pools)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    encoder->set_pools = pools;
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_IN_POOL * VYRE_MAX_DESCRIPTORS},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, SETS_IN_POOL}};
    VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = SETS_IN_POOL,
                                       .poolSizeCount = VYRE_LEN(sizes),
                                       .pPoolSizes = sizes};
    VkResult result = vkCreateDescriptorPool(encoder->device->handle, &info, NULL,
                                             &pools[encoder->set_pool_count]);
    encoder->set_pool_count += result == VK_SUCCESS;
    return result;
}

VkResult vyre_encoder_create(struct vyre_encoder *encoder, const struct vyre_device *device,
                             VkCommandPool pool, bool is_secondary) {
    *encoder = (struct vyre_encoder){.device = device, .pool = pool, .is_secondary = is_secondary};
    VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = pool,
                                        .level = is_secondary ? VK_COMMAND_BUFFER_LEVEL_SECONDARY
                                                              : VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                        .commandBufferCount = 1};
    VkResult result = vkAllocateCommandBuffers(device->handle, &info, &encoder->buffer);
    // A submission that cannot be recorded loses the device, so most should allocate nothing.
    return result == VK_SUCCESS && !is_secondary && !device->push_descriptors
               ? add_set_pool(encoder)
               : result;
}

void vyre_encoder_destroy(struct vyre_encoder *encoder) {
    if (encoder->buffer)
        vkFreeCommandBuffers(encoder->device->handle, encoder->pool, 1, &encoder->buffer);
    for (uint32_t i = 0; i < encoder->set_pool_count; i++)
        vkDestroyDescriptorPool(encoder->device->handle, encoder->set_pools[i], NULL);
    free(encoder->set_pools);
    *encoder = (struct vyre_encoder){0};
}

void vyre_encoder_begin(struct vyre_encoder *encoder, struct vyre_hazards *hazards) {
    VkCommandBufferInheritanceInfo nothing = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = encoder->is_secondary ? 0 : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
        .pInheritanceInfo = encoder->is_secondary ? &nothing : NULL};
    encoder->result = vkBeginCommandBuffer(encoder->buffer, &info);
    for (uint32_t i = 0; i * SETS_IN_POOL < encoder->sets_used; i++)
        vkResetDescriptorPool(encoder->device->handle, encoder->set_pools[i], 0);
    encoder->sets_used = 0;
    encoder->hazards = hazards;
    encoder->bound = NULL;
    encoder->wrote_mapped = false;
}

VkResult vyre_encoder_end(struct vyre_encoder *encoder) {
    encoder->hazards = NULL;
    return encoder->result != VK_SUCCESS ? encoder->result : vkEndCommandBuffer(encoder->buffer);
}

static void barrier(struct vyre_encoder *encoder, VkPipelineStageFlags stages,
                    VkAccessFlags accesses) {
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = WRITES,
                              .dstAccessMask = accesses};
    if (encoder->result == VK_SUCCESS)
        vkCmdPipelineBarrier(encoder->buffer, STAGES, stages, 0, 1, &memory, 0, NULL, 0, NULL);
}

void vyre_encode_barrier(struct vyre_encoder *encoder) {
    if (!vyre_hazards_any(encoder->hazards))
        return;
    barrier(encoder, STAGES, READS | WRITES);
    vyre_hazards_forget(encoder->hazards, UINT64_MAX);
}

void vyre_encode_host_barrier(struct vyre_encoder *encoder) {
    if (encoder->wrote_mapped)
        barrier(encoder, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
}

static VkResult allocate_set(struct vyre_encoder *encoder, VkDescriptorSet *set) {
    uint32_t pool = encoder->sets_used / SETS_IN_POOL;
    VkResult result = pool < encoder->set_pool_count ? VK_SUCCESS : add_set_pool(encoder);
    if (result != VK_SUCCESS)
        return result;
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = encoder->set_pools[pool],
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &encoder->bound->set_layout};
    encoder->sets_used++;
    return vkAllocateDescriptorSets(encoder->device->handle, &info, set);
}

static void bind_ranges(struct vyre_encoder *encoder, const struct vyre_command *command) {
    const struct vyre_device *device = encoder->device;
    const struct vyre_pipeline *pipeline = command->pipeline;
    VkDescriptorSet set = VK_NULL_HANDLE;
    if (!device->push_descriptors)
        encoder->result = allocate_set(encoder, &set);
    if (encoder->result != VK_SUCCESS)
        return;

    VkDescriptorBufferInfo buffers[VYRE_MAX_DESCRIPTORS];
    VkWriteDescriptorSet writes[VYRE_MAX_DESCRIPTORS];
    for (uint32_t i = 0; i < command->range_count; i++) {
        const struct vyre_memory_range *range = &command->ranges[i];
        buffers[i] = (VkDescriptorBufferInfo){vyre_buffer_of(range), range->offset, range->size};
        writes[i] = (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = vyre_descriptor_type(pipeline, i),
                                           .pBufferInfo = &buffers[i]};
    }
    if (device->push_descriptors) {
        device->push_descriptors(encoder->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout,
                                 0, command->range_count, writes);
        return;
    }
    vkUpdateDescriptorSets(device->handle, command->range_count, writes, 0, NULL);
    vkCmdBindDescriptorSets(encoder->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1,
                            &set, 0, NULL);
}

static void push_constants(struct vyre_encoder *encoder, uint32_t first_group,
                           const uint32_t *constants) {
    size_t size = encoder->bound->shape.constant_count * sizeof *constants;
    if (encoder->pushed && encoder->constants[0] == first_group &&
        (!size || memcmp(encoder->constants + 1, constants, size) == 0))
        return;
    encoder->pushed = true;
    encoder->constants[0] = first_group;
    if (size)
        memcpy(encoder->constants + 1, constants, size);
    vkCmdPushConstants(encoder->buffer, encoder->bound->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       (uint32_t)(sizeof first_group + size), encoder->constants);
}

static void launch(struct vyre_encoder *encoder, const struct vyre_command *command, uint64_t first,
                   uint64_t count) {
    if (encoder->bound != command->pipeline) {
        encoder->bound = command->pipeline;
        encoder->pushed = false;
        vkCmdBindPipeline(encoder->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, encoder->bound->handle);
    }
    if (command->range_count)
        bind_ranges(encoder, command);

    uint64_t most = encoder->device->adapter.properties.limits.maxComputeWorkGroupCount[0];
    for (uint64_t done = 0; done < count && encoder->result == VK_SUCCESS; done += most) {
        // The pieces of a grid write the same ranges, as far as Vulkan can tell.
        if (done)
            barrier(encoder, STAGES, READS | WRITES);
        push_constants(encoder, command->first_group + (uint32_t)(first + done),
                       command->constants);
        vkCmdDispatch(encoder->buffer, (uint32_t)VYRE_MIN(count - done, most), 1, 1);
    }
}

bool vyre_encode(struct vyre_encoder *encoder, const struct vyre_command *command, uint64_t first,
                 uint64_t count) {
    const struct vyre_memory_range *ranges = command->ranges;
    if (encoder->result != VK_SUCCESS)
        return true;
    if (vyre_hazards_conflict(encoder->hazards, ranges, command->range_count))
        return false;
    vyre_hazards_add(encoder->hazards, ranges, command->range_count);
    for (uint32_t i = 0; i < command->range_count; i++)
        encoder->wrote_mapped |= ranges[i].written && ranges[i].mapped;

    if (command->kind == VYRE_COMMAND_LAUNCH) {
        launch(encoder, command, first, count);
    } else if (command->kind == VYRE_COMMAND_COPY) {
        VkBufferCopy copy = {ranges[0].offset + first, ranges[1].offset + first, count};
        vkCmdCopyBuffer(encoder->buffer, vyre_buffer_of(&ranges[0]), vyre_buffer_of(&ranges[1]), 1,
                        &copy);
    } else {
        vkCmdFillBuffer(encoder->buffer, vyre_buffer_of(&ranges[0]), ranges[0].offset + first,
                        count, command->pattern);
    }
    return true;
}

void vyre_encode_secondary(struct vyre_encoder *encoder, const struct vyre_encoder *secondary) {
    if (encoder->result != VK_SUCCESS)
        return;
    vyre_encode_barrier(encoder);
    vkCmdExecuteCommands(encoder->buffer, 1, &secondary->buffer);
    encoder->hazards->unknown = encoder->hazards->serial;
    encoder->bound = NULL;
    encoder->wrote_mapped |= secondary->wrote_mapped;
}

struct vyre_encoder *vyre_secondary_begin(struct vyre_device *device) {
    struct vyre_encoder *secondary = malloc(sizeof *secondary);
    if (!secondary)
        return NULL;
    if (vyre_encoder_create(secondary, device, device->secondary_pool, true) != VK_SUCCESS) {
        vyre_secondary_destroy(secondary);
        return NULL;
    }
    vyre_hazards_forget(&device->secondary_hazards, UINT64_MAX);
    vyre_encoder_begin(secondary, &device->secondary_hazards);
    return secondary;
}

bool vyre_secondary_end(struct vyre_encoder *secondary) {
    return vyre_encoder_end(secondary) == VK_SUCCESS;
}

void vyre_secondary_destroy(struct vyre_encoder *secondary) {
    if (secondary)
        vyre_encoder_destroy(secondary);
    free(secondary);
}
