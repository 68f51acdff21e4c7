// Enforces time limits, which count only the time for which a job is seen to run.
//
// A late submission may hold many jobs, or be stuck behind the other queue's. So the watchdog sends
// heartbeats, which a running kernel acknowledges whenever it polls. A job that has used up its
// time is ordered to stop, and fails only if it then does.
#include "daemon/engine/schedule/scheduler.h"

#define HEARTBEATS_PER_LIMIT 16

// The parts that poll, in the submissions that may have begun.
struct watch_list {
    struct watched {
        struct part *part;
        uint64_t started_at, limit;
        bool acknowledged;
    } items[QUEUE_COUNT * MAX_PARTS], *end;
    uint64_t started_at; // The earliest.
    uint64_t least_limit, longest_limit;
};

static void add_queue(struct watch_list *list, struct device_queue *queue) {
    struct submission *oldest = queue_oldest(queue);
    for (uint32_t i = 0; oldest && oldest->can_stop && i < oldest->part_count; i++) {
        const struct job *job = oldest->parts[i].job;
        if (!job->list->can_stop)
            continue;
        uint64_t limit = account_time_limit(job->stream->account);
        *list->end++ = (struct watched){&oldest->parts[i], queue->started_at, limit, false};
        list->started_at = VYRE_MIN(list->started_at, queue->started_at);
        list->least_limit = VYRE_MIN(list->least_limit, limit);
        list->longest_limit = VYRE_MAX(list->longest_limit, limit);
    }
}

static void list_parts(struct scheduler *scheduler, struct watch_list *list) {
    list->end = list->items;
    list->started_at = list->least_limit = NEVER;
    list->longest_limit = 0;
    struct device_queue *older = &scheduler->queues[QUEUE_LONG];
    older = queue_is_ahead(older) ? older : older->other;
    add_queue(list, older);
    // If the device has only one queue, the younger submission has not begun.
    if (has_two_queues(scheduler))
        add_queue(list, older->other);
}

static bool read_acknowledgements(struct watch_list *list) {
    bool any = false;
    for (struct watched *item = list->items; item < list->end; item++) {
        struct watch *watch = &item->part->watch;
        uint32_t latest = control_acknowledgement(item->part->job->list);
        any |= item->acknowledged = watch->has_heartbeat && latest != watch->acknowledgement;
        watch->acknowledgement = latest;
    }
    return any;
}

// A stream's jobs in one submission share a clock, or each could hold the device for a whole limit.
static bool stream_acknowledged(const struct watch_list *list, const struct stream *stream) {
    for (const struct watched *item = list->items; item < list->end; item++)
        if (item->acknowledged && item->part->job->stream == stream)
            return true;
    return false;
}

// The jobs that gave the last acknowledgement count as running until another comes.
static void send_heartbeat(struct watchdog *watchdog, struct watch_list *list, uint64_t now) {
    bool any = read_acknowledgements(list);
    watchdog->beat_at = now;
    watchdog->heartbeat++;
    for (const struct watched *item = list->items; item < list->end; item++) {
        struct watch *watch = &item->part->watch;
        struct job *job = item->part->job;
        // A job that should have stopped is no sign of progress.
        if (item->acknowledged && !watch->expired && !job->error)
            watchdog->acknowledged_at = now;
        watch->running = any ? stream_acknowledged(list, job->stream) : watch->running;
        watch->ran_ns += watch->running ? now - watch->counted_to : 0;
        watch->counted_to = watch->has_heartbeat ? now : item->started_at;
        watch->has_heartbeat = true;
        control_set_heartbeat(job->list, watchdog->heartbeat);
        // The order to stop stands until the submission ends, since its loops may poll seldom.
        watch->expired |= watch->ran_ns >= item->limit;
        if (watch->expired)
            control_set_stop(job->list, true);
    }
}

// When the part will have used up its time. Vulkan does not promise that the host sees an
// acknowledgement before the kernel ends. So a part that is not known to run is due after a silence
// that no job's limit explains.
static uint64_t due_at(const struct watchdog *watchdog, const struct watch_list *list,
                       const struct watched *item) {
    const struct watch *watch = &item->part->watch;
    if (item->part->job->error || watch->expired)
        return NEVER;
    if (watch->running)
        return watch->counted_to + vyre_sub_or_0(item->limit, watch->ran_ns);
    return VYRE_MAX(item->started_at, watchdog->acknowledged_at) + list->longest_limit;
}

static uint64_t next_heartbeat(const struct watchdog *watchdog, const struct watch_list *list) {
    uint64_t at = VYRE_MAX(list->started_at, watchdog->beat_at) +
                  VYRE_MAX(list->least_limit / HEARTBEATS_PER_LIMIT, MILLISECOND);
    for (const struct watched *item = list->items; item < list->end; item++) {
        uint64_t due = due_at(watchdog, list, item);
        at = due > watchdog->beat_at ? VYRE_MIN(at, due) : at;
    }
    return watchdog->candidate ? VYRE_MIN(at, watchdog->review_at) : at;
}

// After such a silence, the jobs are ordered to stop one at a time, until one does.
static void try_next_candidate(struct scheduler *scheduler, const struct watch_list *list) {
    struct watchdog *watchdog = &scheduler->watchdog;
    struct job *late[VYRE_LEN(list->items)];
    uint32_t count = 0;
    for (const struct watched *item = list->items; item < list->end; item++)
        if (!item->part->watch.running && due_at(watchdog, list, item) <= scheduler->env->now)
            late[count++] = item->part->job;
    if (!count) {
        watchdog->candidates_tried = 0;
        return;
    }
    watchdog->candidate = late[watchdog->candidates_tried++ % count];
    watchdog->review_at = scheduler->env->now + scheduler->env->settings.grace_ns;
    control_set_stop(watchdog->candidate->list, true);
}

// Fails a job that was ordered to stop if it has stopped, and otherwise withdraws the order.
static bool fail_if_stopped(struct job *job) {
    job_check_stopped(job);
    if (!job->error)
        control_set_stop(job->list, false);
    return job->error != NULL;
}

static void review_candidate(struct scheduler *scheduler) {
    struct watchdog *watchdog = &scheduler->watchdog;
    struct job *job = watchdog->candidate;
    watchdog->candidate = NULL;
    if (!fail_if_stopped(job))
        return;
    watchdog->candidates_tried = 0;
    watchdog->acknowledged_at = scheduler->env->now;
    // The stream's other jobs in that submission could each run for as long again.
    const struct submission *oldest = queue_oldest(&scheduler->queues[stream_of(job)->queue]);
    for (uint32_t i = 0; oldest && i < oldest->part_count; i++) {
        struct job *other = oldest->parts[i].job;
        if (other->stream == job->stream && other->list->can_stop)
            control_set_stop(other->list, true);
    }
}

uint64_t watchdog_check(struct scheduler *scheduler) {
    struct watchdog *watchdog = &scheduler->watchdog;
    struct watch_list list;
    list_parts(scheduler, &list);
    if (list.end == list.items)
        return NEVER;
    uint64_t now = scheduler->env->now, at = next_heartbeat(watchdog, &list);
    if (now < at)
        return at;
    if (watchdog->candidate && now >= watchdog->review_at)
        review_candidate(scheduler);
    send_heartbeat(watchdog, &list, now);
    if (!watchdog->candidate)
        try_next_candidate(scheduler, &list);
    return next_heartbeat(watchdog, &list);
}

void watchdog_release(struct scheduler *scheduler, const struct submission *submission) {
    for (uint32_t i = 0; submission->can_stop && i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        if (scheduler->watchdog.candidate && part->job == scheduler->watchdog.candidate)
            review_candidate(scheduler);
        if (part->watch.expired)
            fail_if_stopped(part->job);
        if (part->watch.has_heartbeat)
            control_set_heartbeat(part->job->list, 0);
    }
}
