// Sends ready work to the queues that have room, and arranges for the loop to learn of its end.
#include "daemon/engine/schedule/scheduler.h"

static bool issue_long_work(struct scheduler *scheduler) {
    struct device_queue *queue = &scheduler->queues[QUEUE_LONG];
    sharers_review(scheduler);
    struct scheduled_stream *first =
        queue_depth(queue) < VYRE_QUEUE_DEPTH ? queue_pick(queue) : NULL;
    if (!first)
        return false;
    uint32_t until = WHOLE_JOB;
    enum issue_result result = issue_merged(first, &until);
    if (result == ISSUE_NOTHING)
        result = issue_interleaved(first);
    return result == ISSUE_NOTHING ? issue_slices(first, until) : result == ISSUE_SENT;
}

void scheduler_issue(struct scheduler *scheduler) {
    while (issue_batch(scheduler) || issue_long_work(scheduler))
        continue;
}

// Waking up takes tens of microseconds, so the loop stays awake for work that is about to end.
bool scheduler_expects_completion(const struct scheduler *scheduler) {
    double margin = (double)scheduler->env->settings.device_spin_ns;
    if (scheduler->waits_end_at < scheduler->env->now + (uint64_t)margin)
        return true;
    for (int i = 0; i < QUEUE_COUNT; i++) {
        const struct device_queue *queue = &scheduler->queues[i];
        double left = queue_time_left(queue);
        if (queue_depth(queue) && left < margin && left > -margin)
            return true;
    }
    return false;
}

// The wait is bounded, since a driver need not end it when the device is lost.
static void wait_for_device(struct work *work) {
    const struct device_queue *queue = OWNER(work, struct device_queue, wait);
    vyre_command_queue_wait(queue->handle, queue->awaited, 100 * MILLISECOND);
}

static void finish_waiting(struct work *work) {
    OWNER(work, struct device_queue, wait)->awaited = 0;
}

void scheduler_watch_queues(struct scheduler *scheduler) {
    for (int i = 0; i < QUEUE_COUNT; i++) {
        struct device_queue *queue = &scheduler->queues[i];
        if (!queue_depth(queue) || queue->awaited)
            continue;
        queue->awaited = queue->retired + 1;
        queue->wait = (struct work){wait_for_device, finish_waiting};
        work_submit(&queue->wait_thread, &queue->wait);
    }
}
