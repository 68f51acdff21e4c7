// Fills a submission with work, and hands it to the driver.
#include "daemon/engine/schedule/scheduler.h"

#include <stdio.h>
#include <unistd.h>

struct submission *submission_begin(struct device_queue *queue, enum submission_kind kind) {
    struct submission *submission = queue_at(queue, queue->issued + 1);
    submission->queue = queue;
    submission->kind = kind;
    submission->part_count = submission->span_count = submission->chain_count = 0;
    submission->estimate = 0;
    submission->timed = true;
    submission->can_stop = false;
    submission->profile = NULL;
    return submission;
}

void submission_add_span(struct submission *submission, struct scheduled_stream *stream,
                         struct command_span span) {
    uint64_t number = stream->scheduler->submissions + 1;
    struct command_span *last = stream->last_span_in == number ? stream->last_span : NULL;
    if (last && last->end == span.first && !last->units && !span.units && !last->secondary &&
        !span.secondary) {
        last->end = span.end;
        return;
    }
    stream->last_span_in = number;
    stream->last_span = &submission->spans[submission->span_count++];
    *stream->last_span = span;
    *(last ? &last->next : &submission->chains[submission->chain_count++]) = stream->last_span;
}

void submission_add_part(struct submission *submission, struct scheduled_stream *stream,
                         struct position to, double estimate) {
    struct job *job = stream->base.next;
    enum queue_id id = submission->queue->id;
    submission->parts[submission->part_count++] = (struct part){job, job->at, to, estimate};
    submission->estimate += estimate;
    submission->can_stop |= job->list->can_stop;
    if (job->state == JOB_READY) {
        stream->scheduler->jobs_started += job->kind == JOB_RUN;
        stream->followers = stream->next_is_short && id == QUEUE_LONG ? stream->followers + 1 : 0;
    }
    job_part_submitted(job, to);
    stream->parts++;
    stream->queue = id;
    policy_charge(&stream->share, estimate);
    stream_reschedule(stream);
}

static void inject_faults(const struct submission *submission) {
    const struct scheduler *scheduler = submission->queue->scheduler;
    const struct settings *settings = &scheduler->env->settings;
    while (scheduler->jobs_started > settings->block_after) {
        fputs("block-after is blocking the event loop\n", stderr);
        pause();
    }
    if (scheduler->jobs_started > settings->stall_after)
        vyre_command_queue_inject_stall(submission->queue->handle, submission->serial);
    if (scheduler->jobs_started > settings->lose_device_after)
        vyre_command_queue_inject_loss(submission->queue->handle);
}

void submission_end(struct submission *submission) {
    struct device_queue *queue = submission->queue;
    if (!queue_depth(queue))
        queue_restart_clock(queue);
    submission->serial = ++queue->issued;
    submission->sent_at = queue->scheduler->env->now;
    submission->other_retired = queue->other->retired;
    queue->pending_ns += submission->estimate;
    queue->scheduler->submissions++;
    inject_faults(submission);
}

void submission_encode(struct submission *submission, unsigned thread) {
    struct device_queue *queue = submission->queue;
    struct vyre_encoder *encoder =
        vyre_command_queue_begin(queue->handle, submission->serial, submission->timed, thread);
    // Only submissions of slices may run into one another with no barrier between them.
    double none = 0, *since = queue->id == QUEUE_LONG && !thread ? &queue->since_barrier : &none;
    if (submission->profile)
        profiled_encode(submission, encoder);
    else
        submission->barriers = encode_chains(encoder, submission->chains, submission->chain_count,
                                             submission->slice_ns, since);
    // The loop finds the failure when it next polls the queue.
    if (!vyre_command_queue_submit(queue->handle, submission->serial))
        uv_async_send(&queue->scheduler->env->mailbox.wake);
}
