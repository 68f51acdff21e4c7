// Retires finished submissions: charges their time, and updates their commands' cost estimates.
#include "daemon/engine/schedule/merging.h"

// How many units of one of its commands a part holds.
static uint64_t part_units(const struct part *part, uint32_t i) {
    uint64_t end = i == part->to.command ? part->to.unit : part->job->list->commands[i].base.units;
    return end - (i == part->from.command ? part->from.unit : 0);
}

#define EACH_COMMAND(s, part, i)                                                            \
    for (const struct part *part = (s)->parts; part < (s)->parts + (s)->part_count; part++) \
        for (uint32_t i = part->from.command; i < part->to.command + (part->to.unit != 0); i++)

// Subtracts from a measurement the time that went to the other queue.
static double own_time(const struct submission *s, double ns) {
    struct device_queue *queue = s->queue, *other = queue->other;
    if (queue->id == QUEUE_LONG)
        return VYRE_MAX(ns - (other->used_ns - queue->other_used_ns), ns / 4);
    if (other->issued == s->other_retired || ns <= s->estimate)
        return ns;
    // A batch may have waited for a slice at each end and at each barrier, and for any overrun.
    const struct submission *slices = queue_oldest(other);
    double age = (double)(queue->scheduler->env->now - other->started_at);
    double overrun = slices ? VYRE_MAX(age - slices->estimate, 0) : 0;
    double waited = 2 * (s->barriers + 2) * other->slice_ns + overrun;
    return s->can_stop ? VYRE_MAX(ns - waited, s->estimate) : s->estimate;
}

// How long a timed submission took. `host_ns` is its time by the host's clock.
static double measure(const struct submission *s, double host_ns) {
    const struct device_queue *queue = s->queue;
    bool idle = queue->finished == queue->issued && queue->other->finished == queue->other->issued;
    double ns = host_ns;
    bool stamped = (idle || !queue->scheduler->env->properties->timestamps_block) &&
                   vyre_command_queue_duration(queue->handle, s->serial, &ns);
    if (!stamped || has_two_queues(queue->scheduler))
        ns = own_time(s, ns);
    // A loop that wakes late may see a submission start and end at once. If that were believed, the
    // next slice would be all that is left of its launch.
    return VYRE_MAX(ns, stamped ? 1 : VYRE_MAX(s->estimate / 4, 1));
}

static bool overran(const struct submission *s, double ns) {
    return ns > 2 * s->estimate + (double)s->queue->scheduler->env->settings.short_ns;
}

static bool is_launch(const struct command *command) {
    return command->base.kind == VYRE_COMMAND_LAUNCH;
}

// Has the launches that may be to blame for an overrun measured again, one by one.
static void reset_estimates(const struct submission *s) {
    EACH_COMMAND (s, part, i) {
        const struct command *command = &part->job->list->commands[i];
        if (is_launch(command) && (part->job->list->can_stop || !s->can_stop))
            command->estimate->known = false;
    }
}

// A merged matmul never runs alone, so it takes the blame for any submission that it dominates.
static void update_merged_matmuls(struct scheduler *scheduler, const struct submission *s,
                                  double ns) {
    double ratio = ns / s->overlapped_ns;
    uint64_t sample = ++scheduler->samples;
    for (uint32_t i = 0;
         i < s->matmul_count && (2 * s->matmuls_ns >= s->overlapped_ns || ratio > 2); i++)
        estimate_adjust(s->matmuls[i], ratio, sample);
}

static void update_estimates(struct scheduler *scheduler, const struct submission *s, double ns) {
    double expected = 0;
    uint32_t count = 0;
    bool known = true, stopped = false;
    EACH_COMMAND (s, part, i) {
        const struct estimate *estimate = part->job->list->commands[i].estimate;
        expected += estimate_ns(estimate, part_units(part, i));
        known &= estimate->known;
        stopped |= part->job->error && part->job->list->can_stop;
        count++;
    }
    if (!stopped)
        update_merged_matmuls(scheduler, s, ns);
    if (overran(s, ns) && (stopped || s->part_count > 1)) {
        reset_estimates(s);
        return;
    }
    // Interleaved launches overlap, so their time says nothing of any one.
    bool overlaps = s->kind == SUBMISSION_INTERLEAVED || s->kind == SUBMISSION_MERGED;
    if (stopped || overlaps || (!known && s->kind != SUBMISSION_PROBE))
        return;

    // All transfers of a kind share an estimate, so only a large one on its own is a fair sample.
    bool large = count == 1 && 2 * expected >= (double)scheduler->env->settings.short_ns;
    uint64_t sample = ++scheduler->samples;
    EACH_COMMAND (s, part, i) {
        const struct command *command = &part->job->list->commands[i];
        if (s->kind == SUBMISSION_PROBE)
            estimate_set(command->estimate, part_units(part, i), ns);
        else if (is_launch(command) || large)
            estimate_adjust(command->estimate, ns / expected, sample);
    }
}

// The parts share any difference from the estimate, but an overrun goes to those that have loops.
static void charge_parts(struct scheduler *scheduler, const struct submission *s, double ns) {
    bool only_loops = s->can_stop && overran(s, ns);
    double sharing = 0;
    for (uint32_t i = 0; i < s->part_count; i++)
        if (!only_loops || s->parts[i].job->list->can_stop)
            sharing += s->parts[i].estimate;

    for (const struct part *part = s->parts; part < s->parts + s->part_count; part++) {
        struct scheduled_stream *stream = stream_of(part->job);
        bool shares = sharing > 0 && (!only_loops || part->job->list->can_stop);
        double extra = shares ? (ns - s->estimate) * part->estimate / sharing : 0;
        if (extra != 0)
            policy_charge(&scheduler->policy, &stream->share, extra);
        uint64_t used = (uint64_t)VYRE_MAX(part->estimate + extra, 0);
        scheduler->device_ns += used;
        stream->parts--;
        job_part_done(part->job, used);
    }
}

static void retire_oldest(struct device_queue *queue, double host_ns) {
    struct scheduler *scheduler = queue->scheduler;
    const struct submission *s = queue_oldest(queue);
    watchdog_release(scheduler, s);
    double ns = s->timed ? measure(s, host_ns) : s->estimate;
    if (s->timed)
        update_estimates(scheduler, s, ns);
    if (s->profile)
        profiled_retire(s);
    charge_parts(scheduler, s, ns);

    // Later work in the other queue may have been waiting for this.
    if (queue_depth(queue->other) && queue_is_ahead(queue))
        queue->other->started_at = scheduler->env->now;
    queue->retired++;
    queue->used_ns += ns;
    queue->pending_ns = queue_depth(queue) ? queue->pending_ns - s->estimate : 0;
    queue_restart_clock(queue);
    if (s->kind == SUBMISSION_MERGED)
        merges_retire(scheduler);
}

// Submissions that are found finished together share the host's time by their estimates.
static void retire_finished(struct device_queue *queue) {
    double estimates = 1, elapsed = (double)(queue->scheduler->env->now - queue->started_at);
    for (uint64_t serial = queue->retired + 1; serial <= queue->finished; serial++)
        estimates += queue_at(queue, serial)->estimate;
    while (queue->retired < queue->finished)
        retire_oldest(queue, elapsed * queue_oldest(queue)->estimate / estimates);
}

vyre_status scheduler_retire(struct scheduler *scheduler, struct vyre_error *error) {
    struct device_queue *queues = scheduler->queues;
    for (struct device_queue *queue = queues; queue < queues + QUEUE_COUNT; queue++)
        if (vyre_command_queue_poll(queue->handle, queue->issued, &queue->finished, error))
            return VYRE_E_DEVICE_LOST;
    for (struct device_queue *queue = queues; queue < queues + QUEUE_COUNT; queue++)
        retire_finished(queue);
    return VYRE_OK;
}
