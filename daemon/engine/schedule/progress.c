// Tells whether the device is making progress, for those who must notice a stall.
#include "daemon/engine/schedule/scheduler.h"

struct progress scheduler_progress(struct scheduler *scheduler) {
    const struct settings *settings = &scheduler->env->settings;
    struct progress progress = {.at = NEVER};
    // Either queue may be waiting for the other, so the longest time limit in both counts.
    uint64_t limit = 0;
    for (int i = 0; i < QUEUE_COUNT; i++) {
        struct device_queue *queue = &scheduler->queues[i];
        const struct submission *oldest = queue_oldest(queue);
        if (!oldest)
            continue;
        for (uint32_t j = 0; j < oldest->part_count; j++)
            limit = VYRE_MAX(limit, account_time_limit(oldest->parts[j].job->stream->account));
        uint64_t at = VYRE_MAX(queue->started_at, scheduler->watchdog.acknowledged_at);
        progress.at = VYRE_MIN(progress.at, at);
        progress.awaits_submit |= vyre_command_queue_submitted(queue->handle) <= queue->retired;
    }
    progress.is_idle = progress.at == NEVER;

    // Twice the limit leaves time for a late job to be stopped. A low limit must not shorten the
    // bound, since lavapipe compiles inside a kernel's first launch.
    uint64_t now = uv_hrtime();
    progress.overdue_ns = vyre_sub_or_0(vyre_sub_or_0(now, progress.at), 2 * limit);
    progress.bound_ns = 2 * VYRE_MAX(limit, settings->time_limit_ns) + settings->stall_ns;
    progress.asleep_bound_ns = scheduler->env->properties->info.is_cpu ? settings->stall_ns : NEVER;
    return progress;
}
