// Makes the long queue's usual submissions: slices of one stream's work.
#include "daemon/engine/schedule/scheduler.h"

// In one submission, since short jobs wait while the loop encodes it.
#define MAX_SLICES 4

struct slicer {
    struct submission *submission;
    struct scheduled_stream *stream;
    struct slicing slicing;
    double probe_ns; // What a wave that has not been measured is assumed to take, if it polls.
    double used_ns;
    uint32_t until;
    bool full;
};

// The first piece of a submission always fits.
static bool make_room(struct slicer *s, double ns) {
    s->full = s->used_ns > 0 && s->used_ns + ns > SLICE_LEEWAY * (double)s->slicing.submission_ns;
    s->used_ns += s->full ? 0 : ns;
    return !s->full;
}

static void add_span(struct slicer *s, struct command_span span) {
    submission_add_span(s->submission, s->stream, span);
    s->full |= s->submission->span_count == MAX_SPANS;
}

// Adds the command at `at`, or a slice of it, and moves `at` on.
static void add_command(struct slicer *s, struct command *command, struct position *at) {
    struct device_queue *queue = s->submission->queue;
    const struct estimate *estimate = command->estimate;
    uint64_t left = command->base.units - at->unit, units = left;
    if (!queue->scheduler->env->settings.no_slicing)
        units = estimate_slice(estimate, left, s->slicing.slice_ns, s->slicing.may_grow);
    double ns = estimate_ns(estimate, units);
    struct command_span span = {command, command + 1, at->unit, units, ns};
    if (!estimate->known) {
        // It goes alone, to be measured. Only a loop is likely to make one wave take long.
        s->full = true;
        if (s->used_ns > 0)
            return;
        s->submission->kind = SUBMISSION_PROBE;
        s->used_ns = ns = s->probe_ns / (command->can_stop ? 1 : 4);
        span.slice_ns = (double)s->slicing.slice_ns;
    } else if (!make_room(s, ns)) {
        return;
    } else if (units == command->base.units && !s->submission->profile) {
        // As a whole command, it can join the span before it.
        command_plan(command);
        span.units = 0;
    }
    queue->slice_ns = VYRE_MAX(queue->slice_ns, ns);
    add_span(s, span);
    s->full |= command->repeat_if != NULL; // What follows a repeat is not known yet.
    *at = units == left ? (struct position){at->command + 1}
                        : (struct position){at->command, at->unit + units};
}

static void add_job(struct slicer *s, const struct job *job) {
    struct position to = job->at;
    double before = s->used_ns, ns;
    while (!s->full && to.command < VYRE_MIN(job->list->count, s->until)) {
        const struct secondary *secondary =
            to.unit || job->profile || s->until != WHOLE_JOB
                ? NULL
                : secondary_find(job->list, to.command, &s->slicing, &ns);
        if (!secondary) {
            add_command(s, &job->list->commands[to.command], &to);
        } else if (make_room(s, ns)) {
            add_span(s, (struct command_span){.secondary = secondary->encoder});
            to.command = secondary->end;
        }
    }
    if (to.command != job->at.command || to.unit != job->at.unit)
        submission_add_part(s->submission, s->stream, to, s->used_ns - before);
}

// A second submission keeps the device busy while the first is replaced. More would only make
// others wait, unless they are small. Even a second is left out behind one that takes much of the
// time limit, or others could wait for two limits.
bool slices_have_room(const struct device_queue *queue, const struct slicing *slicing) {
    const struct settings *settings = &queue->scheduler->env->settings;
    if (queue->pending_ns > (double)settings->time_limit_ns / 4)
        return false;
    if (slicing->is_shallow && queue->other->retired < queue->scheduler->light_job_follows)
        return false;
    // A light job would wait for the second too, so that is sent only just in time.
    if (slicing->is_shallow)
        return !queue_depth(queue) || (queue_depth(queue) == 1 && settings->light_ahead_ns &&
                                       queue_time_left(queue) < (double)settings->light_ahead_ns);
    return queue_depth(queue) < 2 ||
           (has_two_queues(queue->scheduler) && queue_depth(queue) < VYRE_QUEUE_DEPTH &&
            queue->pending_ns < (double)settings->ahead_ns);
}

// Whether the job that the stream now has next can go in the same submission.
static bool takes_next_job(const struct slicer *s) {
    const struct scheduled_stream *stream = s->stream;
    return !s->full && s->until == WHOLE_JOB && s->submission->part_count < MAX_PARTS &&
           stream->share.queue == QUEUE_LONG &&
           stream->base.next->profile == s->submission->profile &&
           !(stream->sharer.has_company && stream->base.next->list->point_count);
}

bool issue_slices(struct scheduled_stream *stream, uint32_t until) {
    struct device_queue *queue = &stream->scheduler->queues[QUEUE_LONG];
    struct slicing slicing = stream_slicing(stream);
    if (!slices_have_room(queue, &slicing))
        return false;

    struct slicer s = {submission_begin(queue, SUBMISSION_SLICES), stream, slicing, .until = until};
    s.probe_ns = (double)s.slicing.submission_ns;
    s.slicing.submission_ns = VYRE_MIN(s.slicing.submission_ns, MAX_SLICES * s.slicing.slice_ns);
    queue->slice_ns = s.submission->slice_ns = (double)s.slicing.slice_ns;
    s.submission->profile = stream->base.next->profile;
    do
        add_job(&s, stream->base.next);
    while (takes_next_job(&s));
    submission_end(s.submission);
    submission_encode(s.submission, 0);
    return true;
}
