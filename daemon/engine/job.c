// How a job begins, fails and ends.
#include "daemon/engine/core.h"

#include <string.h>

vyre_status job_create(struct vyre_stream *stream, enum job_kind kind,
                       struct vyre_recording *recording, size_t slot_count, struct job **out,
                       struct vyre_error *error) {
    size_t size = sizeof **out + slot_count * sizeof(vyre_cell);
    struct job *job = malloc(size);
    vyre_status status =
        job ? account_charge(stream->account, CHARGE_JOB, size, error) : vyre_out_of_memory(error);
    if (!job || status != VYRE_OK) {
        free(job);
        vyre_recording_unref(recording);
        return status;
    }
    *job = (struct job){.stream = stream,
                        .kind = kind,
                        .charged = size,
                        .recording = recording,
                        .queued_at = uv_hrtime()};
    *out = job;
    return VYRE_OK;
}

void job_fail(struct job *job, const struct vyre_error *error) {
    if (job->error)
        return;
    job->error = error_keep(job->stream->account, error);
    // Nobody would poll them now.
    if (job == job->stream->next && job->kind != JOB_CREATE && !recording_is_ready(job->recording))
        recording_drop_plans(job->recording);
    job_abandon_explanation(job);
    if (job->started && job->script->loops)
        script_set_cancel(job->script, true);
    stream_stir(job->stream);
}

void job_check_stopped(struct job *job) {
    uint32_t status =
        !job->error && job->started && job->script->loops ? script_status(job->script) : 0;
    if (!(status & (VYRE_STOPPED_BY_CANCEL | VYRE_STOPPED_BY_DRIVER)))
        return;
    struct vyre_error error;
    struct vyre_account *account = job->stream->account;
    uint64_t limit = account_time_limit(account);
    if (status & VYRE_STOPPED_BY_CANCEL) {
        vyre_fail(&error, VYRE_E_TIME_LIMIT,
                  "Check that its loops end, spread the work over more groups, or ask the "
                  "administrator for a longer `time_limit`. If new data has made a kernel much "
                  "slower, send it again.",
                  "a slice of the job ran past the time limit of %g ms",
                  (double)limit / MILLISECOND);
        policy_strike(&account->share, limit, account->engine->now);
    } else {
        vyre_fail(&error, VYRE_E_TIME_LIMIT,
                  "Check that its loops end, spread the work over more threads, or use a GPU.",
                  "the software driver cut a thread's loops short at its limit of 65,535 turns");
    }
    job_fail(job, &error);
}

void job_check_conditions(struct job *job) {
    struct vyre_error error;
    if (!job->error && job->started && script_failed_check(job->script, &error) != VYRE_OK)
        job_fail(job, &error);
}

void job_decide(struct job *job) {
    const struct cue *last = &job->script->cues[job->at.cue - 1];
    uint32_t flag;
    memcpy(&flag, last->flag, sizeof flag);
    job->at.cue = flag ? last->back_to : job->at.cue;
    job->undecided = false;
    job_check_stopped(job);
    job_check_conditions(job);
}

bool job_check_inputs(struct job *job) {
    const struct vyre_stream *stream = job->stream;
    if (job->kind != JOB_PLAY || stream->last_fault <= job->heard)
        return true;
    for (size_t i = 0; i < job->recording->touch_count; i++) {
        const struct touch *touch = &job->recording->touches[i];
        const struct vyre_buffer *buffer = touch->buffer;
        if (!touch->read || buffer->spoiled_stream != stream->id ||
            buffer->spoiled_tag <= job->heard)
            continue;
        // A job that is still ahead of this one may write the buffer again.
        if (job_is_first(job))
            job_fail(job, buffer->error);
        return false;
    }
    return true;
}

static void spoil_outputs(const struct job *job) {
    // A chain of dependent jobs all name the first failure.
    struct vyre_error error = *job->error;
    if (error.code != VYRE_E_DEPENDENCY)
        vyre_fail(&error, VYRE_E_DEPENDENCY, job->error->fix,
                  "this reads what an earlier job should have written, but that failed with %s: %s",
                  vyre_status_name(job->error->code), job->error->cause);

    job->stream->last_fault = job->tag;
    for (size_t i = 0; i < job->recording->touch_count; i++) {
        struct vyre_buffer *buffer = job->recording->touches[i].buffer;
        if (!job->recording->touches[i].written || buffer->failed)
            continue;
        buffer->spoiled_stream = job->stream->id;
        buffer->spoiled_tag = job->tag;
        buffer_keep_error(buffer, &error);
    }
}

// A buffer that has been written whole holds nothing of an earlier failure.
static void unspoil_outputs(const struct job *job) {
    if (job->stream->last_fault <= job->heard)
        return;
    for (size_t i = 0; i < job->recording->touch_count; i++) {
        const struct touch *touch = &job->recording->touches[i];
        if (touch->replaced && touch->size == touch->buffer->size)
            touch->buffer->spoiled_stream = 0;
    }
}

static void count(const struct job *job) {
    struct vyre_stream *stream = job->stream;
    struct vyre_account_usage *account = &stream->account->usage;
    struct vyre_engine_stats *engine = stream->account->tally;
    stream->usage.jobs_queued--;
    account->jobs_queued--;
    engine->jobs_queued--;
    if (job->kind != JOB_PLAY)
        return;
    ++*(job->error ? &stream->usage.jobs_failed : &stream->usage.jobs_done);
    ++*(job->error ? &account->jobs_failed : &account->jobs_done);
    ++*(job->error ? &engine->jobs_failed : &engine->jobs_done);
}

static void report(const struct job *job) {
    const struct vyre_stream *stream = job->stream;
    uint64_t now = VYRE_MAX(stream->engine->now, job->queued_at);
    struct vyre_completion completion = {.tag = job->tag,
                                         .error = job->error,
                                         .queue_ns = job->queue_ns,
                                         .compile_ns = job->compile_ns,
                                         .device_ns = job->device_ns,
                                         .arrival_ns = job->queued_at,
                                         .latency_ns = now - job->queued_at};
    if (!job->error && job->text) {
        completion.data = job->text;
        completion.size = strlen(job->text);
    } else if (!job->error && job->script && job->script->read_bytes) {
        completion.data = vyre_chunk_bytes(job->script->transfer);
        completion.size = job->script->read_bytes;
    }
    stream->engine->completed = true;
    stream->params.completed(stream->params.context, &completion);
}

static void release_script(struct job *job) {
    struct script *script = job->script;
    if (script->written && job->recording->stream_id) {
        script_drop_clips(script, false);
        list_insert(&job->recording->scripts, NULL, &script->link);
    } else {
        script_destroy(script);
    }
}

void job_finish(struct job *job) {
    struct vyre_stream *stream = job->stream;
    if (job->kind == JOB_CREATE)
        buffer_created(job->buffer, job->error);
    if (job->error && job->kind == JOB_PLAY)
        spoil_outputs(job);
    else if (job->kind == JOB_PLAY)
        unspoil_outputs(job);
    if (job->error && job->kind == JOB_COMPILE)
        job->recording->error = error_keep(job->recording->account, job->error);
    job_unstage(job);
    list_remove(&stream->jobs, &job->link);
    stream->engine->job_count--;
    if (!job->silent)
        count(job);
    if (!job->silent && !stream->closed)
        report(job);

    if (job->script)
        release_script(job);
    vyre_recording_unref(job->recording);
    account_refund(stream->account, CHARGE_JOB, job->charged);
    error_drop(stream->account, job->error);
    free(job->text);
    free(job);
}
