// Interleaves several streams' chains of small launches, so that they share their barriers.
//
// A chain such as a decoded token leaves the device waiting at a barrier most of the time, so eight
// of them interleaved take little longer than one. The order differs each time, so no command
// buffer can be reused. Encoding then takes longer than running, and goes to several threads.
#include "daemon/engine/schedule/scheduler.h"

#define MAX_STREAMS 8
#define MAX_TRIED (2 * MAX_STREAMS)
#define LEAST_COMMANDS 4 // From one stream.

// A stream's next commands, up to `end`.
struct contribution {
    struct scheduled_stream *stream;
    uint32_t end;
    double ns;
};

// Takes commands that need no slicing, for a quarter of a submission, and none that could be
// merged. Returns false if those are too few to be worth interleaving, unless they end a job or a
// chain.
static bool find_commands(struct scheduled_stream *stream, struct contribution *out) {
    const struct job *job = stream->base.next;
    const struct merge_point *point =
        stream->sharer.has_company ? sharer_point(stream, job->at) : NULL;
    struct slicing slicing = stream_slicing(stream);
    uint32_t first = job->at.command, last = point ? point->command : job->list->count;
    *out = (struct contribution){stream, first};
    while (!job->profile && !job->at.unit && out->end < last &&
           out->ns < (double)slicing.submission_ns / 4 &&
           command_is_whole(&job->list->commands[out->end], &slicing))
        out->ns += job->list->commands[out->end++].planned_ns;
    return out->end - first >= LEAST_COMMANDS ||
           (out->end > first && (first >= LEAST_COMMANDS || stream->next_is_short) &&
            out->end == last);
}

// Takes the streams in the policy's order, and none if the first has other work. Each is hidden
// from the policy meanwhile, so that it is picked only once.
static uint32_t gather(struct scheduled_stream *stream, struct contribution found[MAX_STREAMS]) {
    struct policy *policy = &stream->scheduler->policy;
    struct scheduled_stream *tried[MAX_TRIED];
    uint64_t now = stream->scheduler->env->now;
    uint32_t count = 0, tries = 0;
    while (stream) {
        tried[tries++] = stream;
        // A short job would end late among long ones.
        count += stream->next_is_short == tried[0]->next_is_short &&
                 may_accompany(stream, tried[0]) && find_commands(stream, &found[count]);
        policy_set_demand(policy, &stream->share, QUEUE_RUNNING, now);
        if (!count || count == MAX_STREAMS || tries == MAX_TRIED)
            break;
        stream = OWNER(policy_pick_to_interleave(policy, now), struct scheduled_stream, share);
    }
    while (tries--)
        policy_set_demand(policy, &tried[tries]->share, QUEUE_LONG, now);
    return count;
}

static void encode(struct work *work) {
    const struct encode_thread *encoder = OWNER(work, struct encode_thread, work);
    submission_encode(encoder->submission, encoder->number);
}

static void finish_encoding(struct work *work) {
    OWNER(work, struct encode_thread, work)->submission = NULL;
}

static bool has_room(const struct scheduler *scheduler, const struct slicing *slicing) {
    uint32_t most = slicing->is_shallow ? 2 : scheduler->encoder_count + 2;
    return scheduler->encoder_count && queue_depth(&scheduler->queues[QUEUE_LONG]) < most;
}

struct encode_thread *encoder_find(struct scheduler *scheduler, const struct slicing *slicing) {
    for (uint32_t i = 0; has_room(scheduler, slicing) && i < scheduler->encoder_count; i++)
        if (!scheduler->encoders[i].submission)
            return &scheduler->encoders[i];
    return NULL;
}

void encoder_start(struct encode_thread *encoder, struct submission *submission) {
    encoder->submission = submission;
    encoder->work = (struct work){encode, finish_encoding};
    work_submit(&encoder->thread, &encoder->work);
}

enum issue_result issue_interleaved(struct scheduled_stream *first) {
    struct scheduler *scheduler = first->scheduler;
    struct device_queue *queue = &scheduler->queues[QUEUE_LONG];
    struct contribution found[MAX_STREAMS] = {0};
    struct slicing slicing = stream_slicing(first);
    bool room = has_room(scheduler, &slicing);
    if (!room && queue_at(queue, queue->issued)->kind == SUBMISSION_INTERLEAVED)
        return ISSUE_MUST_WAIT;
    uint32_t count = room ? gather(first, found) : 0;
    if (count < 2)
        return ISSUE_NOTHING;
    struct encode_thread *encoder = encoder_find(scheduler, &slicing);
    if (!encoder)
        return ISSUE_MUST_WAIT;

    struct submission *submission = submission_begin(queue, SUBMISSION_INTERLEAVED);
    queue->slice_ns = submission->slice_ns = (double)slicing.slice_ns;
    for (const struct contribution *c = found; c < found + count; c++) {
        const struct job *job = c->stream->base.next;
        struct command_span span = {job->list->commands + job->at.command,
                                    job->list->commands + c->end};
        submission_add_span(submission, c->stream, span);
        submission_add_part(submission, c->stream, (struct position){c->end}, c->ns);
    }
    submission_end(submission);
    scheduler->interleaved++;
    encoder_start(encoder, submission);
    return ISSUE_SENT;
}
