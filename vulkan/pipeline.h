// Compute pipelines. These calls are slow, and safe on any thread.
#pragma once

#include "ir/base/string.h"
#include "vulkan/device.h"

// What a pipeline must know of its kernel, besides the code.
struct vyre_layout {
    uint32_t storage_count; // The control block is one of these.
    uint32_t constant_count;
    bool has_uniform, pins_subgroups, fills_subgroups;
};

struct vyre_layout vyre_layout_of(const struct vyre_kernel *kernel);

struct vyre_pipeline {
    struct vyre_layout shape;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;
};

struct vyre_pipeline_params {
    struct vyre_layout shape;
    const void *spirv; // Aligned as words.
    size_t spirv_size;
    const void *saved; // Exactly what this driver once appended to `save`, or NULL.
    size_t saved_size;
    struct vyre_string *save; // Or NULL.
};

// `pipeline` starts zeroed, and is to be destroyed whether or not this succeeds.
vyre_status vyre_pipeline_create(struct vyre_device *device,
                                 const struct vyre_pipeline_params *params,
                                 struct vyre_pipeline *pipeline, struct vyre_error *error);
// Some drivers leave most of their compiling to a pipeline's first launch. On those, this launches
// no groups of it and waits. Nothing else may be using the device's queues.
vyre_status vyre_pipeline_finish_compiling(struct vyre_device *device,
                                           const struct vyre_pipeline *pipeline,
                                           struct vyre_error *error);
void vyre_pipeline_destroy(struct vyre_device *device, struct vyre_pipeline *pipeline);

static inline VkDescriptorType vyre_descriptor_type(const struct vyre_layout *shape, uint32_t i) {
    return i < shape->storage_count ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                                    : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
}
