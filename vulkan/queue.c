// Submits command buffers, and follows them with a timeline semaphore and timestamps.
#include "vulkan/block.h"
#include "vulkan/encoder.h"

#include <stdlib.h>

// Each slot's command buffer is submitted once at the start, so the timeline is ahead of the
// serials by this much.
#define WARM_UPS VYRE_QUEUE_DEPTH

// Each slot has a query for its start and one for its end, and then those for its commands.
#define SLOT_QUERIES (2 + VYRE_MAX_TIMESTAMPS)

struct queue_slot {
    VkCommandPool pool; // One for each slot, so that threads can record at the same time.
    struct vyre_encoder encoder;
    bool timed;
    uint64_t ended; // The serial of its last submission that has been recorded in full.
};

struct vyre_command_queue {
    struct vyre_device *device;
    VkQueue handle;
    VkSemaphore timeline;
    VkQueryPool timestamps; // Null if the device has none.
    struct queue_slot slots[VYRE_QUEUE_DEPTH];

    pthread_mutex_t lock; // Held while submissions go to the driver.
    atomic_uint_fast64_t submitted, finished, stalled_from;
    _Atomic VkResult failure;

    uint64_t in_order; // The last serial that thread 0 began.
    struct vyre_hazards hazards[1 + VYRE_MAX_ENCODE_THREADS];
};

// Both timestamps wait for all earlier work, so the first is not taken while the queue is busy.
static void write_timestamp(struct vyre_command_queue *queue, uint32_t index, uint32_t which) {
    const struct queue_slot *slot = &queue->slots[index];
    if (slot->timed && slot->encoder.result == VK_SUCCESS)
        vkCmdWriteTimestamp(slot->encoder.buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                            queue->timestamps, SLOT_QUERIES * index + which);
}

static struct vyre_encoder *begin_slot(struct vyre_command_queue *queue, uint32_t index, bool timed,
                                       struct vyre_hazards *hazards) {
    struct queue_slot *slot = &queue->slots[index];
    slot->timed = timed && queue->timestamps;
    if (slot->timed)
        vkResetQueryPool(queue->device->handle, queue->timestamps, SLOT_QUERIES * index, 2);
    vyre_encoder_begin(&slot->encoder, hazards);
    write_timestamp(queue, index, 0);
    return &slot->encoder;
}

static VkResult submit_slot(struct vyre_command_queue *queue, uint32_t index, uint64_t signal) {
    struct vyre_encoder *encoder = &queue->slots[index].encoder;
    vyre_encode_host_barrier(encoder);
    write_timestamp(queue, index, 1);
    VkResult result = vyre_encoder_end(encoder);
    if (result != VK_SUCCESS)
        return result;

    VkTimelineSemaphoreSubmitInfo timeline = {.sType =
                                                  VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                              .signalSemaphoreValueCount = 1,
                                              .pSignalSemaphoreValues = &signal};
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

static VkResult wait_for(const struct vyre_command_queue *queue, uint64_t value,
                         uint64_t timeout_ns) {
    VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &queue->timeline,
                                .pValues = &value};
    return vkWaitSemaphores(queue->device->handle, &info, timeout_ns);
}

static VkResult create_objects(struct vyre_command_queue *queue) {
    const struct vyre_device *device = queue->device;
    VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                       .pNext = &timeline};
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = SLOT_QUERIES * VYRE_QUEUE_DEPTH};

    VkResult result = vkCreateSemaphore(device->handle, &semaphore, NULL, &queue->timeline);
    if (result == VK_SUCCESS && (device->adapter.common.can & VYRE_CAN_TIMESTAMPS))
        result = vkCreateQueryPool(device->handle, &queries, NULL, &queue->timestamps);
    for (int i = 0; i < VYRE_QUEUE_DEPTH && result == VK_SUCCESS; i++) {
        struct queue_slot *slot = &queue->slots[i];
        result = vyre_device_create_command_pool(device, &slot->pool);
        if (result == VK_SUCCESS)
            result = vyre_encoder_create(&slot->encoder, device, slot->pool, false);
    }
    return result;
}

vyre_status vyre_command_queue_create(struct vyre_device *device, bool for_short_jobs,
                                      struct vyre_command_queue **out, struct vyre_error *error) {
    struct vyre_command_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return vyre_out_of_memory(error);
    queue->device = device;
    queue->handle = device->queues[for_short_jobs ? 0 : 1];
    queue->stalled_from = UINT64_MAX;
    pthread_mutex_init(&queue->lock, NULL);

    VkResult result = create_objects(queue);
    // Drivers set a command buffer up on its first use, which no job should have to wait for.
    for (uint32_t i = 0; i < WARM_UPS && result == VK_SUCCESS; i++) {
        begin_slot(queue, i, true, &queue->hazards[0]);
        result = submit_slot(queue, i, i + 1);
    }
    if (result == VK_SUCCESS)
        result = wait_for(queue, WARM_UPS, UINT64_MAX);
    if (result == VK_SUCCESS)
        *out = queue;
    else
        vyre_command_queue_destroy(queue);
    return vyre_vk_check(result, "setting up a queue", error);
}

void vyre_command_queue_destroy(struct vyre_command_queue *queue) {
    if (!queue)
        return;
    VkDevice device = queue->device->handle;
    vkQueueWaitIdle(queue->handle);
    for (int i = 0; i < VYRE_QUEUE_DEPTH; i++) {
        vyre_encoder_destroy(&queue->slots[i].encoder);
        vkDestroyCommandPool(device, queue->slots[i].pool, NULL);
    }
    vkDestroyQueryPool(device, queue->timestamps, NULL);
    vkDestroySemaphore(device, queue->timeline, NULL);
    free(queue);
}

struct vyre_encoder *vyre_command_queue_begin(struct vyre_command_queue *queue, uint64_t serial,
                                              bool timed, unsigned thread) {
    struct vyre_hazards *hazards = &queue->hazards[thread];
    hazards->serial = serial;
    // No thread knows what the others' submissions have touched.
    if (thread) {
        hazards->unknown = serial;
    } else {
        if (serial != queue->in_order + 1)
            hazards->unknown = serial - 1;
        queue->in_order = serial;
        vyre_hazards_forget(hazards, queue->finished);
    }
    return begin_slot(queue, serial % VYRE_QUEUE_DEPTH, timed, hazards);
}

bool vyre_command_queue_submit(struct vyre_command_queue *queue, uint64_t serial) {
    pthread_mutex_lock(&queue->lock);
    queue->slots[serial % VYRE_QUEUE_DEPTH].ended = serial;
    for (uint64_t next = queue->submitted + 1; queue->slots[next % VYRE_QUEUE_DEPTH].ended == next;
         next++) {
        VkResult result = queue->failure == VK_SUCCESS && next < queue->stalled_from
                              ? submit_slot(queue, next % VYRE_QUEUE_DEPTH, WARM_UPS + next)
                              : VK_SUCCESS;
        if (result != VK_SUCCESS)
            queue->failure = result;
        queue->submitted = next;
    }
    pthread_mutex_unlock(&queue->lock);
    return queue->failure == VK_SUCCESS;
}

uint64_t vyre_command_queue_submitted(const struct vyre_command_queue *queue) {
    return queue->submitted;
}

static VkResult read_timeline(struct vyre_command_queue *queue, uint64_t issued) {
    uint64_t value = 0;
    VkResult result = vkGetSemaphoreCounterValue(queue->device->handle, queue->timeline, &value);
    // Some drivers tell of a lost device by signalling every value.
    if (result == VK_SUCCESS && value > WARM_UPS + issued)
        return VK_ERROR_DEVICE_LOST;
    if (result != VK_SUCCESS || value <= WARM_UPS + queue->finished)
        return result;
    // Lavapipe reads the value outside its lock, so only a wait orders its writes before our reads.
    if (queue->device->adapter.common.info.is_cpu)
        wait_for(queue, value, 0);
    queue->finished = value - WARM_UPS;
    return VK_SUCCESS;
}

vyre_status vyre_command_queue_poll(struct vyre_command_queue *queue, uint64_t issued,
                                    uint64_t *finished, struct vyre_error *error) {
    VkResult result = queue->failure;
    if (result == VK_SUCCESS && queue->finished < issued)
        result = read_timeline(queue, issued);
    *finished = queue->finished;
    if (result == VK_SUCCESS)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_DEVICE_LOST, "Open the device again.",
                     "the device was lost (VkResult %d)", (int)result);
}

void vyre_command_queue_wait(const struct vyre_command_queue *queue, uint64_t serial,
                             uint64_t timeout_ns) {
    wait_for(queue, WARM_UPS + serial, timeout_ns);
}

double vyre_command_queue_elapsed_ns(const struct vyre_command_queue *queue, uint64_t from_ticks,
                                     uint64_t to_ticks) {
    const struct vyre_adapter *adapter = &queue->device->adapter;
    uint64_t elapsed = (to_ticks - from_ticks) & (UINT64_MAX >> (64 - adapter->timestamp_bits));
    return (double)elapsed * adapter->properties.limits.timestampPeriod;
}

bool vyre_command_queue_duration(const struct vyre_command_queue *queue, uint64_t serial,
                                 double *ns) {
    uint32_t index = serial % VYRE_QUEUE_DEPTH;
    uint64_t ticks[2];
    if (!queue->slots[index].timed ||
        vkGetQueryPoolResults(queue->device->handle, queue->timestamps, SLOT_QUERIES * index, 2,
                              sizeof ticks, ticks, sizeof *ticks,
                              VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
        return false;
    *ns = vyre_command_queue_elapsed_ns(queue, ticks[0], ticks[1]);
    return true;
}

void vyre_command_queue_stamp(struct vyre_command_queue *queue, uint64_t serial, uint32_t number) {
    uint32_t index = serial % VYRE_QUEUE_DEPTH, query = SLOT_QUERIES * index + 2 + number;
    struct vyre_encoder *encoder = &queue->slots[index].encoder;
    if (encoder->result != VK_SUCCESS)
        return;
    vkResetQueryPool(queue->device->handle, queue->timestamps, query, 1);
    vkCmdWriteTimestamp(encoder->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queue->timestamps,
                        query);
    vyre_encode_barrier(encoder);
}

void vyre_command_queue_copy_stamps(struct vyre_command_queue *queue, uint64_t serial,
                                    uint32_t count, const struct vyre_chunk *to, uint64_t offset) {
    uint32_t index = serial % VYRE_QUEUE_DEPTH;
    struct vyre_encoder *encoder = &queue->slots[index].encoder;
    struct vyre_memory_range range = {
        to->block,       to->offset + offset, count * sizeof(uint64_t), (uint32_t)(uintptr_t)to,
        .written = true, .mapped = true};
    if (encoder->result != VK_SUCCESS)
        return;
    vyre_encode_barrier(encoder);
    vyre_hazards_add(encoder->hazards, &range, 1);
    encoder->wrote_mapped = true;
    vkCmdCopyQueryPoolResults(encoder->buffer, queue->timestamps, SLOT_QUERIES * index + 2, count,
                              vyre_buffer_of(&range), range.offset, sizeof(uint64_t),
                              VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

void vyre_command_queue_inject_loss(struct vyre_command_queue *queue) {
    queue->failure = VK_ERROR_DEVICE_LOST;
}

void vyre_command_queue_inject_stall(struct vyre_command_queue *queue, uint64_t serial) {
    if (serial < queue->stalled_from)
        queue->stalled_from = serial;
}
