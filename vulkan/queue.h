// Submissions to one queue, numbered from 1, which finish in order and can be timed.
#pragma once

#include "vulkan/encoder.h"

#define VYRE_QUEUE_DEPTH 8 // Submissions that may be unfinished at once.

// Starts zeroed. Several may share a VkQueue, but nothing orders the work of one against another's.
struct vyre_queue {
    struct vyre_device *device;
    VkQueue handle;
    VkCommandPool pool; // For clips. Each encoder has its own, so that threads can record at once.
    VkCommandPool encoder_pools[VYRE_QUEUE_DEPTH];
    VkSemaphore timeline;
    VkQueryPool timestamps; // Or none.
    struct vyre_encoder encoders[VYRE_QUEUE_DEPTH];
    bool timed[VYRE_QUEUE_DEPTH];
    struct vyre_hazards hazards;
    uint64_t submitted; // The owner counts each here, before it is handed to the driver.
    atomic_uint_fast64_t finished;
};

// Destroy it even if this fails.
vyre_status vyre_queue_create(struct vyre_queue *queue, struct vyre_device *device, VkQueue handle,
                              struct vyre_error *error);
void vyre_queue_destroy(struct vyre_queue *queue); // It must be idle.

// These two may be left to another thread, but must come in the order of the serials.
struct vyre_encoder *vyre_queue_begin(struct vyre_queue *queue, uint64_t serial, bool timed);
VkResult vyre_queue_submit(struct vyre_queue *queue, uint64_t serial);
// Begins a timed one out of order, with a thread's own hazards, and after all that came before. The
// owner must set `hazards.unknown` to its serial.
struct vyre_encoder *vyre_queue_begin_apart(struct vyre_queue *queue, uint64_t serial,
                                            struct vyre_hazards *hazards);

// Brings `finished` up to date, without blocking.
VkResult vyre_queue_poll(struct vyre_queue *queue);
// Blocks for up to `timeout_ns`, and may give VK_TIMEOUT. Safe on any thread.
VkResult vyre_queue_wait(const struct vyre_queue *queue, uint64_t serial, uint64_t timeout_ns);
// How long a finished submission ran, or false if it was not timed or the device cannot tell.
bool vyre_queue_duration(const struct vyre_queue *queue, uint64_t serial, double *ns);
