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

// Takes commands that need no slicing, for a quarter of a submission. Returns false if those are
// too few to be worth interleaving, unless they finish a chain.
static bool find_commands(struct scheduled_stream *stream, struct contribution *out) {
    const struct job *job = stream->base.next;
    struct slicing slicing = stream_slicing(stream);
    uint32_t first = job->at.command;
    *out = (struct contribution){stream, first};
    while (!job->profile && !job->at.unit && out->end < job->list->count &&
           out->ns < (double)slicing.submission_ns / 4) {
        struct command *command = &job->list->commands[out->end];
        double ns = command_plan(command);
        if (!command->estimate->known || command->repeat_if || ns > (double)slicing.slice_ns)
            break;
        out->ns += ns;
        out->end++;
    }
    return out->end - first >= LEAST_COMMANDS ||
           (out->end > first && first >= LEAST_COMMANDS && out->end == job->list->count);
}

// Takes the streams in the policy's order, and none if the first has other work. Each is hidden
// from the policy meanwhile, so that it is picked only once.
static uint32_t gather(struct scheduler *scheduler, struct contribution found[MAX_STREAMS]) {
    struct policy *policy = &scheduler->policy;
    struct scheduled_stream *tried[MAX_TRIED], *stream = queue_pick(&scheduler->queues[QUEUE_LONG]);
    uint64_t now = scheduler->env->now;
    uint32_t count = 0, tries = 0;
    while (stream) {
        tried[tries++] = stream;
        count += find_commands(stream, &found[count]);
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

enum interleave_result issue_interleaved(struct scheduler *scheduler) {
    struct device_queue *queue = &scheduler->queues[QUEUE_LONG];
    struct contribution found[MAX_STREAMS] = {0};
    bool room = scheduler->encoder_count && queue_depth(queue) <= scheduler->encoder_count + 1;
    if (!room && queue_at(queue, queue->issued)->kind == SUBMISSION_INTERLEAVED)
        return INTERLEAVE_MUST_WAIT;
    uint32_t count = room ? gather(scheduler, found) : 0;
    if (count < 2)
        return INTERLEAVE_NOTHING;
    struct encode_thread *encoder = scheduler->encoders;
    while (encoder->submission)
        if (++encoder == scheduler->encoders + scheduler->encoder_count)
            return INTERLEAVE_MUST_WAIT;

    struct submission *submission = submission_begin(queue, SUBMISSION_INTERLEAVED);
    queue->slice_ns = submission->slice_ns = (double)stream_slicing(found[0].stream).slice_ns;
    for (const struct contribution *c = found; c < found + count; c++) {
        const struct job *job = c->stream->base.next;
        struct command_span span = {job->list->commands + job->at.command,
                                    job->list->commands + c->end};
        submission_add_span(submission, c->stream, span);
        submission_add_part(submission, c->stream, (struct position){c->end}, c->ns);
    }
    submission_end(submission);
    scheduler->interleaved++;
    encoder->submission = submission;
    encoder->work = (struct work){encode, finish_encoding};
    work_submit(&encoder->thread, &encoder->work);
    return INTERLEAVE_SENT;
}
