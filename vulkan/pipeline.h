// The Vulkan objects behind a pipeline.
#pragma once

#include "vulkan/api.h"
#include "vulkan/backend.h"

struct vyre_pipeline {
    struct vyre_pipeline_layout shape;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;
};

static inline VkDescriptorType vyre_descriptor_type(const struct vyre_pipeline *pipeline,
                                                    uint32_t binding) {
    return binding < pipeline->shape.storage_count ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                                                   : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
}
