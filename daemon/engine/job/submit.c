// The calls that queue jobs.
#include "daemon/engine/job/jobs.h"

// Queues the job that gives a new buffer its memory. It drops the buffer if it fails.
static vyre_status queue_creation(struct stream *stream, uint64_t tag, struct buffer *buffer,
                                  struct buffer **out, struct vyre_error *error) {
    struct task zero = {
        .kind = TASK_FILL, .to.buffer = buffer, .size = vyre_chunk_size(buffer->size)};
    // The recording holds the job's reference to the buffer.
    struct job model = {.stream = stream, .kind = JOB_CREATE, .tag = tag, .buffer = buffer};
    buffer->creator = stream->id;
    vyre_status status =
        recording_copy_tasks(stream->account, &zero, 1, false, &model.recording, error);
    if (status == VYRE_OK)
        status = job_create(&model, NULL, 0, NULL, error);
    if (status == VYRE_OK)
        *out = buffer;
    else
        buffer_unref(buffer);
    return status;
}

vyre_status buffer_allocate(struct stream *stream, uint64_t tag, uint64_t size, struct buffer **out,
                            struct vyre_error *error) {
    struct buffer *buffer = NULL;
    vyre_status status = buffer_create(stream->account, BUFFER_DEVICE, size, &buffer, error);
    return status == VYRE_OK ? queue_creation(stream, tag, buffer, out, error) : status;
}

vyre_status buffer_import(struct stream *stream, uint64_t tag, int fd, uint64_t size,
                          struct buffer **out, struct vyre_error *error) {
    struct buffer *buffer = NULL;
    vyre_status status = buffer_create_shared(stream->account, fd, size, &buffer, error);
    return status == VYRE_OK ? queue_creation(stream, tag, buffer, out, error) : status;
}

vyre_status stream_create_scratch(struct scratch_cache *cache, uint64_t size, struct buffer **out,
                                  struct vyre_error *error) {
    struct stream *stream = OWNER(cache, struct stream, scratch);
    struct buffer *buffer = NULL;
    vyre_status status = buffer_create(stream->account, BUFFER_SCRATCH, size, &buffer, error);
    return status == VYRE_OK ? queue_creation(stream, 0, buffer, out, error) : status;
}

static vyre_status check_job(const struct stream *stream, const struct job_params *params,
                             struct vyre_error *error) {
    if (!params->recording)
        return check_tasks(params->tasks, params->task_count, 0, error);
    if (params->recording->stream_id != stream->id)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Record it on this connection.",
                         "the recording belongs to another connection");
    if (params->slot_count != params->recording->slot_count)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give one value for each slot.",
                         "the recording has %zu slots, but was given %zu values",
                         params->recording->slot_count, params->slot_count);
    return VYRE_OK;
}

// A faulty job is queued too, so that it fails in its turn and poisons what it would have written.
vyre_status stream_submit(struct stream *stream, uint64_t tag, const struct job_params *params,
                          struct vyre_error *error) {
    struct vyre_error found;
    const struct vyre_error *fault = params->refusal;
    if (!fault && check_job(stream, params, &found) != VYRE_OK)
        fault = &found;

    struct job model = {.stream = stream, .kind = JOB_RUN, .tag = tag, .heard = params->heard};
    vyre_status status = VYRE_OK;
    if ((model.recording = params->recording))
        model.recording->refs++;
    else
        status = recording_copy_tasks(stream->account, params->tasks, params->task_count, fault,
                                      &model.recording, error);
    if (status != VYRE_OK)
        return status;
    if (!fault && !params->recording && check_overlaps(model.recording, &found) != VYRE_OK)
        fault = &found;

    struct job *job = NULL;
    status =
        job_create(&model, params->slots, fault ? 0 : model.recording->slot_count, &job, error);
    if (status == VYRE_OK && fault)
        job_fail(job, fault);
    return status;
}

// Queues a job that has a program and no arguments.
static vyre_status queue_program(struct job *model, struct executable *executable,
                                 struct vyre_error *error) {
    struct task task = {.kind = TASK_RUN, .executable = executable};
    vyre_status status =
        recording_copy_tasks(model->stream->account, &task, 1, false, &model->recording, error);
    return status == VYRE_OK ? job_create(model, NULL, 0, NULL, error) : status;
}

vyre_status stream_compile(struct stream *stream, uint64_t tag, struct executable *executable,
                           struct vyre_error *error) {
    struct job model = {.stream = stream, .kind = JOB_COMPILE, .tag = tag};
    return queue_program(&model, executable, error);
}

vyre_status stream_explain(struct stream *stream, uint64_t tag, struct executable *executable,
                           bool with_code, struct vyre_error *error) {
    struct job model = {.stream = stream, .kind = JOB_EXPLAIN, .tag = tag, .with_code = with_code};
    return queue_program(&model, executable, error);
}

vyre_status recording_create(struct stream *stream, uint64_t tag, const struct task *tasks,
                             size_t task_count, size_t slot_count, struct recording **out,
                             struct vyre_error *error) {
    struct recording *recording = NULL;
    vyre_status status = check_tasks(tasks, task_count, slot_count, error);
    if (status == VYRE_OK)
        status = recording_copy_tasks(stream->account, tasks, task_count, false, &recording, error);
    if (status != VYRE_OK)
        return status;
    recording->stream_id = stream->id;
    recording->slot_count = slot_count;
    status = check_overlaps(recording, error);
    if (status == VYRE_OK) {
        struct job model = {
            .stream = stream, .kind = JOB_COMPILE, .tag = tag, .recording = recording};
        recording->refs++;
        status = job_create(&model, NULL, 0, NULL, error);
    }
    if (status == VYRE_OK)
        *out = recording;
    else
        recording_unref(recording);
    return status;
}

vyre_status stream_stop_profile(struct stream *stream, uint64_t tag, struct profile **out,
                                struct vyre_error *error) {
    if (!stream->profile)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Start a profile first.",
                         "this connection is not being profiled");
    vyre_status status = stream_submit(stream, tag, &(struct job_params){0}, error);
    if (status == VYRE_OK) {
        *out = stream->profile;
        stream->profile = NULL;
    }
    return status;
}
