// The calls that queue jobs.
#include "daemon/engine/core.h"

#include <string.h>

static vyre_status check_replay(const struct vyre_stream *stream,
                                const struct vyre_job_params *params, struct vyre_error *error) {
    if (params->recording->stream_id != stream->id)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Record it on this connection.",
                         "the recording belongs to another connection");
    if (params->slot_count != params->recording->slot_count)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give one value for each slot.",
                         "the recording has %zu slots, but was given %zu values",
                         params->recording->slot_count, params->slot_count);
    return VYRE_OK;
}

// Gives the recording to play. `*fault` is NULL or the caller's refusal, and is set to `found` if
// the job turns out to be faulty.
static vyre_status take_tasks(struct vyre_stream *stream, const struct vyre_job_params *params,
                              const struct vyre_error **fault, struct vyre_error *found,
                              struct vyre_recording **out, struct vyre_error *error) {
    if (params->recording) {
        if (!*fault && check_replay(stream, params, found) != VYRE_OK)
            *fault = found;
        params->recording->refs++;
        *out = params->recording;
        return VYRE_OK;
    }
    if (!*fault && check_tasks(params->tasks, params->task_count, 0, found) != VYRE_OK)
        *fault = found;
    vyre_status status =
        recording_create(stream->account, params->tasks, params->task_count, *fault, out, error);
    if (status == VYRE_OK && !*fault && check_overlaps(*out, found) != VYRE_OK)
        *fault = found;
    return status;
}

vyre_status vyre_stream_submit(struct vyre_stream *stream, uint64_t tag,
                               const struct vyre_job_params *params, struct vyre_error *error) {
    const struct vyre_error *fault = params->refusal;
    struct vyre_error found;
    struct vyre_recording *recording = NULL;
    vyre_status status = take_tasks(stream, params, &fault, &found, &recording, error);
    if (status != VYRE_OK)
        return status;

    size_t slot_count = fault ? 0 : recording->slot_count;
    struct job *job = NULL;
    status = job_create(stream, JOB_PLAY, recording, slot_count, &job, error);
    if (status != VYRE_OK)
        return status;
    if (slot_count)
        memcpy(job->slots, params->slots, slot_count * sizeof *job->slots);
    job->heard = params->heard;
    stream_enqueue(job, tag);
    if (fault)
        job_fail(job, fault);
    return VYRE_OK;
}

// Takes over a reference to the recording.
static vyre_status queue_compile(struct vyre_stream *stream, uint64_t tag,
                                 struct vyre_recording *recording, struct vyre_error *error) {
    struct job *job = NULL;
    vyre_status status = job_create(stream, JOB_COMPILE, recording, 0, &job, error);
    if (status == VYRE_OK)
        stream_enqueue(job, tag);
    return status;
}

static vyre_status record_unbound(struct vyre_stream *stream, struct vyre_executable *executable,
                                  struct vyre_recording **out, struct vyre_error *error) {
    struct vyre_task task = {.kind = VYRE_TASK_RUN, .executable = executable};
    return recording_create(stream->account, &task, 1, false, out, error);
}

vyre_status vyre_stream_compile(struct vyre_stream *stream, uint64_t tag,
                                struct vyre_executable *executable, struct vyre_error *error) {
    struct vyre_recording *recording = NULL;
    vyre_status status = record_unbound(stream, executable, &recording, error);
    return status == VYRE_OK ? queue_compile(stream, tag, recording, error) : status;
}

vyre_status vyre_stream_explain(struct vyre_stream *stream, uint64_t tag,
                                struct vyre_executable *executable, bool with_code,
                                struct vyre_error *error) {
    struct vyre_recording *recording = NULL;
    struct job *job = NULL;
    vyre_status status = record_unbound(stream, executable, &recording, error);
    if (status == VYRE_OK)
        status = job_create(stream, JOB_EXPLAIN, recording, 0, &job, error);
    if (status != VYRE_OK)
        return status;
    job->with_code = with_code;
    stream_enqueue(job, tag);
    return VYRE_OK;
}

vyre_status vyre_recording_create(struct vyre_stream *stream, uint64_t tag,
                                  const struct vyre_task *tasks, size_t task_count,
                                  size_t slot_count, struct vyre_recording **out,
                                  struct vyre_error *error) {
    struct vyre_recording *recording = NULL;
    vyre_status status = check_tasks(tasks, task_count, slot_count, error);
    if (status == VYRE_OK)
        status = recording_create(stream->account, tasks, task_count, false, &recording, error);
    if (status != VYRE_OK)
        return status;
    recording->stream_id = stream->id;
    recording->slot_count = slot_count;
    status = check_overlaps(recording, error);
    if (status == VYRE_OK) {
        recording->refs++;
        status = queue_compile(stream, tag, recording, error);
    }
    if (status == VYRE_OK)
        *out = recording;
    else
        vyre_recording_unref(recording);
    return status;
}
