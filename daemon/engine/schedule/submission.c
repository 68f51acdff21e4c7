// Fills a submission with work, and hands it to the driver.
#include "daemon/engine/schedule/scheduler.h"

#include <stdio.h>
#include <unistd.h>

struct submission *submission_begin(struct device_queue *queue, enum submission_kind kind) {
    struct submission *submission = queue_at(queue, queue->issued + 1);
    submission->queue = queue;
    submission->kind = kind;
    submission->part_count = submission->span_count = submission->chain_count = 0;
    submission->stage_count = submission->matmul_count = 0;
    submission->estimate = submission->overlapped_ns = submission->matmuls_ns = 0;
    submission->timed = true;
    submission->can_stop = false;
    submission->profile = NULL;
    submission_begin_stage(submission);
    return submission;
}

void submission_begin_stage(struct submission *submission) {
    uint32_t count = submission->stage_count;
    submission->queue->scheduler->stages++;
    if (!count || submission->stage_starts[count - 1] < submission->chain_count)
        submission->stage_starts[submission->stage_count++] = (uint16_t)submission->chain_count;
}

static struct command_span *append(struct submission *submission, struct command_span *last,
                                   struct command_span span) {
    struct command_span *added = &submission->spans[submission->span_count++];
    *added = span;
    return *(last ? &last->next : &submission->chains[submission->chain_count++]) = added;
}

void submission_add_span(struct submission *submission, struct scheduled_stream *stream,
                         struct command_span span) {
    if (!stream) {
        submission_begin_stage(submission);
        append(submission, NULL, span);
        submission_begin_stage(submission);
        return;
    }
    uint64_t number = stream->scheduler->stages;
    struct command_span *last = stream->last_span_in == number ? stream->last_span : NULL;
    if (last && last->end == span.first && !last->units && !span.units && !last->secondary &&
        !span.secondary) {
        last->end = span.end;
        return;
    }
    stream->last_span_in = number;
    stream->last_span = append(submission, last, span);
}

void submission_add_part(struct submission *submission, struct scheduled_stream *stream,
                         struct position to, double estimate) {
    struct job *job = stream->base.next;
    struct policy *policy = &stream->scheduler->policy;
    enum queue_id id = submission->queue->id;
    submission->parts[submission->part_count++] = (struct part){job, job->at, to, estimate};
    submission->estimate += estimate;
    submission->can_stop |= job->list->can_stop;
    if (job->state == JOB_READY) {
        stream->scheduler->jobs_started += job->kind == JOB_RUN;
        stream->followers = stream->next_is_short && id == QUEUE_LONG ? stream->followers + 1 : 0;
        if (!stream->next_is_short && submission->kind != SUBMISSION_PROBE &&
            sharer_is_light(stream))
            policy_note_light_job(policy, &stream->share, stream->scheduler->env->now);
    }
    job_part_submitted(job, to);
    stream->parts++;
    stream->queue = id;
    policy_charge(policy, &stream->share, estimate);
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

static void encode_stages(struct submission *submission, struct vyre_encoder *encoder,
                          double *since_barrier) {
    submission->barriers = 0;
    for (uint32_t i = 0; i < submission->stage_count; i++) {
        uint32_t first = submission->stage_starts[i];
        uint32_t end = i + 1 < submission->stage_count ? submission->stage_starts[i + 1]
                                                       : submission->chain_count;
        submission->barriers += encode_chains(encoder, submission->chains + first, end - first,
                                              submission->slice_ns, since_barrier);
    }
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
        encode_stages(submission, encoder, since);
    // The loop finds the failure when it next polls the queue.
    if (!vyre_command_queue_submit(queue->handle, submission->serial))
        uv_async_send(&queue->scheduler->env->mailbox.wake);
}
