// What an encoder holds, and the calls that queues use to run one.
#pragma once

#include "vulkan/device.h"

// Starts zeroed. It keeps its first failure, for vyre_encoder_end().
struct vyre_encoder {
    const struct vyre_device *device;
    VkCommandPool pool;
    VkCommandBuffer buffer;
    bool is_secondary;

    VkResult result;
    struct vyre_hazards *hazards;
    const struct vyre_pipeline *bound;
    uint32_t constants[VYRE_MAX_CONSTANTS]; // The last that were pushed for that pipeline...
    bool pushed;                            // ...if any were.
    bool wrote_mapped;

    // For devices without push descriptors.
    VkDescriptorPool *set_pools;
    uint32_t set_pool_count, sets_used;
};

// Destroy the encoder even if this fails.
VkResult vyre_encoder_create(struct vyre_encoder *encoder, const struct vyre_device *device,
                             VkCommandPool pool, bool is_secondary);
void vyre_encoder_destroy(struct vyre_encoder *encoder);

// Drops the encoder's old commands, which must have finished. `hazards` must last until the end.
void vyre_encoder_begin(struct vyre_encoder *encoder, struct vyre_hazards *hazards);
VkResult vyre_encoder_end(struct vyre_encoder *encoder);

// Lets the host read what was written to mapped memory, once the submission has finished.
void vyre_encode_host_barrier(struct vyre_encoder *encoder);
