// Submits command buffers, and follows them with a timeline semaphore and timestamps.
#include "vulkan/queue.h"

static VkResult create_parts(struct vyre_queue *queue) {
    const struct vyre_device *device = queue->device;
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = device->adapter.family};
    VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                       .pNext = &timeline};
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = 2 * VYRE_QUEUE_DEPTH};

    VkResult result = vkCreateCommandPool(device->handle, &pool, NULL, &queue->pool);
    if (result == VK_SUCCESS)
        result = vkCreateSemaphore(device->handle, &semaphore, NULL, &queue->timeline);
    if (result == VK_SUCCESS && (device->adapter.can & VYRE_CAN_TIMESTAMPS))
        result = vkCreateQueryPool(device->handle, &queries, NULL, &queue->timestamps);
    for (int i = 0; i < VYRE_QUEUE_DEPTH && result == VK_SUCCESS; i++) {
        result = vkCreateCommandPool(device->handle, &pool, NULL, &queue->encoder_pools[i]);
        if (result == VK_SUCCESS)
            result =
                vyre_encoder_create(&queue->encoders[i], device, queue->encoder_pools[i], false);
    }
    return result;
}

vyre_status vyre_queue_create(struct vyre_queue *queue, struct vyre_device *device, VkQueue handle,
                              struct vyre_error *error) {
    queue->device = device;
    queue->handle = handle;
    VkResult result = create_parts(queue);
    // Drivers set a command buffer up on its first use, which no job should have to wait for.
    for (int i = 0; i < VYRE_QUEUE_DEPTH && result == VK_SUCCESS; i++) {
        vyre_queue_begin(queue, ++queue->submitted, true);
        result = vyre_queue_submit(queue, queue->submitted);
    }
    if (result == VK_SUCCESS)
        result = vyre_queue_wait(queue, queue->submitted, UINT64_MAX);
    if (result == VK_SUCCESS)
        result = vyre_queue_poll(queue);
    return vyre_vk_check(result, "setting up a queue", error);
}

void vyre_queue_destroy(struct vyre_queue *queue) {
    if (!queue->device)
        return;
    VkDevice device = queue->device->handle;
    vkQueueWaitIdle(queue->handle);
    for (int i = 0; i < VYRE_QUEUE_DEPTH; i++) {
        vyre_encoder_destroy(&queue->encoders[i]);
        vkDestroyCommandPool(device, queue->encoder_pools[i], NULL);
    }
    vkDestroyQueryPool(device, queue->timestamps, NULL);
    vkDestroySemaphore(device, queue->timeline, NULL);
    vkDestroyCommandPool(device, queue->pool, NULL);
}

// Both stamps wait for all earlier work, so the first is not taken while the queue is still busy.
static void stamp(struct vyre_queue *queue, uint32_t slot, uint32_t which) {
    const struct vyre_encoder *encoder = &queue->encoders[slot];
    if (queue->timed[slot] && encoder->result == VK_SUCCESS)
        vkCmdWriteTimestamp(encoder->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                            queue->timestamps, 2 * slot + which);
}

static struct vyre_encoder *begin(struct vyre_queue *queue, uint64_t serial, bool timed,
                                  struct vyre_hazards *hazards) {
    uint32_t slot = serial % VYRE_QUEUE_DEPTH;
    hazards->serial = serial;
    queue->timed[slot] = timed && queue->timestamps;
    if (queue->timed[slot])
        vkResetQueryPool(queue->device->handle, queue->timestamps, 2 * slot, 2);
    vyre_encoder_begin(&queue->encoders[slot], hazards);
    stamp(queue, slot, 0);
    return &queue->encoders[slot];
}

struct vyre_encoder *vyre_queue_begin(struct vyre_queue *queue, uint64_t serial, bool timed) {
    vyre_hazards_forget(&queue->hazards, queue->finished);
    return begin(queue, serial, timed, &queue->hazards);
}

struct vyre_encoder *vyre_queue_begin_apart(struct vyre_queue *queue, uint64_t serial,
                                            struct vyre_hazards *hazards) {
    hazards->unknown = serial;
    return begin(queue, serial, true, hazards);
}

VkResult vyre_queue_submit(struct vyre_queue *queue, uint64_t serial) {
    uint32_t slot = serial % VYRE_QUEUE_DEPTH;
    struct vyre_encoder *encoder = &queue->encoders[slot];
    vyre_encode_release(encoder);
    stamp(queue, slot, 1);
    VkResult result = vyre_encoder_end(encoder);
    if (result != VK_SUCCESS)
        return result;

    VkTimelineSemaphoreSubmitInfo timeline = {.sType =
                                                  VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                              .signalSemaphoreValueCount = 1,
                                              .pSignalSemaphoreValues = &serial};
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .pNext = &timeline,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &encoder->buffer,
                           .signalSemaphoreCount = 1,
                           .pSignalSemaphores = &queue->timeline};
    pthread_rwlock_wrlock(&queue->device->submitting);
    result = vkQueueSubmit(queue->handle, 1, &submit, VK_NULL_HANDLE);
    pthread_rwlock_unlock(&queue->device->submitting);
    return result;
}

VkResult vyre_queue_poll(struct vyre_queue *queue) {
    if (queue->finished == queue->submitted)
        return VK_SUCCESS;
    uint64_t value = 0;
    VkResult result = vkGetSemaphoreCounterValue(queue->device->handle, queue->timeline, &value);
    // Some drivers tell of a lost device by signalling every value.
    if (result == VK_SUCCESS && value > queue->submitted)
        return VK_ERROR_DEVICE_LOST;
    if (result == VK_SUCCESS && value > queue->finished)
        queue->finished = value;
    return result;
}

VkResult vyre_queue_wait(const struct vyre_queue *queue, uint64_t serial, uint64_t timeout_ns) {
    VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &queue->timeline,
                                .pValues = &serial};
    return vkWaitSemaphores(queue->device->handle, &info, timeout_ns);
}

bool vyre_queue_duration(const struct vyre_queue *queue, uint64_t serial, double *ns) {
    const struct vyre_adapter *adapter = &queue->device->adapter;
    uint32_t slot = serial % VYRE_QUEUE_DEPTH;
    uint64_t ticks[2];
    if (!queue->timed[slot] ||
        vkGetQueryPoolResults(queue->device->handle, queue->timestamps, 2 * slot, 2, sizeof ticks,
                              ticks, sizeof *ticks, VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
        return false;
    uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - adapter->timestamp_bits));
    *ns = (double)elapsed * adapter->properties.limits.timestampPeriod;
    return true;
}
