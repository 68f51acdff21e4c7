// Finishes a job: passes its failure on to the jobs that depend on it, reports it, and frees it.
#include "daemon/engine/job/jobs.h"

const struct vyre_error *job_poisoned_input(const struct job *job) {
    const struct stream *stream = job->stream;
    if (job->kind != JOB_RUN || stream->last_failure <= job->heard)
        return NULL;
    for (size_t i = 0; i < job->recording->use_count; i++) {
        const struct buffer *buffer = job->recording->uses[i].buffer;
        if (job->recording->uses[i].read && buffer->poisoned_stream == stream->id &&
            buffer->poisoned_tag > job->heard)
            return buffer->error;
    }
    return NULL;
}

static void poison_outputs(const struct job *job) {
    // Each job in a chain of dependent ones names the first failure.
    struct vyre_error error = *job->error;
    if (error.code != VYRE_E_DEPENDENCY)
        vyre_fail(&error, VYRE_E_DEPENDENCY, job->error->fix,
                  "this reads what an earlier job should have written, but that failed with %s: %s",
                  vyre_status_name(job->error->code), job->error->cause);

    job->stream->last_failure = job->tag;
    for (size_t i = 0; i < job->recording->use_count; i++) {
        struct buffer *buffer = job->recording->uses[i].buffer;
        if (!job->recording->uses[i].written || buffer->failed)
            continue;
        buffer->poisoned_stream = job->stream->id;
        buffer->poisoned_tag = job->tag;
        buffer_set_error(buffer, &error);
    }
}

// A buffer that has been written whole holds nothing of an earlier failure.
static void unpoison_outputs(const struct job *job) {
    if (job->stream->last_failure <= job->heard)
        return;
    for (size_t i = 0; i < job->recording->use_count; i++) {
        const struct buffer_use *use = &job->recording->uses[i];
        if (use->replaced && use->size == use->buffer->size)
            use->buffer->poisoned_stream = 0;
    }
}

static void record_effects(const struct job *job) {
    struct recording *recording = job->recording;
    if (job->kind == JOB_CREATE)
        job->buffer->creator = 0;
    if (job->kind == JOB_CREATE && job->error)
        buffer_fail(job->buffer, job->error);
    else if (job->kind == JOB_COMPILE && job->error)
        recording->error = error_keep(recording->account, job->error);
    else if (job->kind == JOB_RUN)
        (job->error ? poison_outputs : unpoison_outputs)(job);
    if (job->is_staged)
        staging_unlock(recording->uses, recording->use_count);
    if (job->is_staged || (job->buffer && job->buffer->awaited))
        jobs_wake_blocked(job->stream->jobs);
}

static void count(const struct job *job) {
    struct totals *totals = job->stream->account->totals;
    job->stream->usage.jobs_queued--;
    job->stream->account->usage.jobs_queued--;
    totals->jobs_queued--;
    if (job->kind == JOB_RUN)
        ++*(job->error ? &totals->jobs_failed : &totals->jobs_done);
}

static void report(const struct job *job) {
    const struct stream *stream = job->stream;
    uint64_t now = VYRE_MAX(stream->jobs->env->now, job->queued_at);
    struct completion completion = {.tag = job->tag,
                                    .error = job->error,
                                    .was_merged = job->was_merged,
                                    .queue_ns = job->queue_ns,
                                    .compile_ns = job->compile_ns,
                                    .swap_ns = job->swap_ns,
                                    .device_ns = job->device_ns,
                                    .arrival_ns = job->queued_at,
                                    .latency_ns = now - job->queued_at};
    if (!job->error && job->explanation) {
        completion.data = job->explanation->text.text;
        completion.size = job->explanation->text.length;
    } else if (!job->error && job->list && job->list->read_bytes) {
        completion.data = vyre_chunk_bytes(job->list->transfer);
        completion.size = job->list->read_bytes;
    }
    stream->jobs->completed = true;
    stream->params.completed(stream->params.context, &completion);
}

void job_finish(struct job *job) {
    struct stream *stream = job->stream;
    record_effects(job);
    list_remove(&stream->queue, &job->link);
    if (!stream->queue.first)
        working_set_note_jobs(&stream->working_set, false, stream->jobs->env->now);
    stream->jobs->count--;
    if (!job_is_internal(job))
        count(job);
    if (!job_is_internal(job) && !stream->closed)
        report(job);

    job_drop_list(job);
    free(job->task);
    explanation_destroy(job->explanation);
    profile_unref(job->profile);
    recording_unref(job->recording);
    error_drop(stream->account, job->error);
    account_free(stream->account, job, job->charged, 0);
}
