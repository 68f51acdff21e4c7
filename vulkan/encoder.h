// Records launches, copies and fills into a command buffer, and knows when they need barriers.
#pragma once

#include "vulkan/hazards.h"
#include "vulkan/pipeline.h"

enum vyre_command_kind { VYRE_COMMAND_LAUNCH, VYRE_COMMAND_COPY, VYRE_COMMAND_FILL };

struct vyre_command {
    enum vyre_command_kind kind;
    uint32_t range_count;
    // A launch's descriptors; a copy's source and destination; or what a fill writes, in words.
    const struct vyre_range *ranges;
    uint64_t units; // Groups or bytes. Never 0.

    const struct vyre_pipeline *pipeline;
    const uint32_t *constants;
    uint32_t first_group;
    uint32_t pattern;
};

// Starts zeroed. It keeps its first failure, for vyre_encoder_end().
struct vyre_encoder {
    const struct vyre_device *device;
    VkCommandPool pool;
    VkCommandBuffer buffer;
    bool is_clip; // Recorded once, to be played by other encoders.

    VkResult result;
    struct vyre_hazards *hazards;
    const struct vyre_pipeline *bound;
    uint32_t constants[VYRE_MAX_CONSTANTS]; // As last pushed for that pipeline...
    bool pushed;                            // ...if any were.
    bool wrote_mapped;

    // For devices without push descriptors.
    VkDescriptorPool *set_pools;
    uint32_t set_pool_count, sets_used;
};

// The pool lets its buffers be reset one by one. Destroy the encoder even if this fails.
VkResult vyre_encoder_create(struct vyre_encoder *encoder, const struct vyre_device *device,
                             VkCommandPool pool, bool is_clip);
void vyre_encoder_destroy(struct vyre_encoder *encoder);

// Drops what it held, which the device must have finished with. `hazards` lasts until the end.
void vyre_encoder_begin(struct vyre_encoder *encoder, struct vyre_hazards *hazards);
VkResult vyre_encoder_end(struct vyre_encoder *encoder);

// Records `count` of the command's units, from `first`. A fill is cut between words. If a
// barrier must come first, it records nothing and gives false.
bool vyre_encode(struct vyre_encoder *encoder, const struct vyre_command *command, uint64_t first,
                 uint64_t count);
void vyre_encode_clip(struct vyre_encoder *encoder, const struct vyre_encoder *clip);
// Does nothing if nothing came since the last one.
void vyre_encode_barrier(struct vyre_encoder *encoder);
// Lets the host read what was written to mapped memory, once the submission has finished.
void vyre_encode_release(struct vyre_encoder *encoder);
