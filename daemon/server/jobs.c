// Serves the requests that queue, record and cancel jobs.
#include "daemon/server/tasks.h"

#include <stdlib.h>

static vyre_status queue_job(struct request *request, struct vyre_job_params *params,
                             struct pending pending, struct vyre_error *error) {
    struct connection *connection = request->connection;
    params->heard = request->message->heard;
    if (!params->refusal && connection->dropped > params->heard)
        params->refusal = &connection->dropped_error;
    vyre_status status = vyre_stream_submit(connection->stream, request->serial, params, error);
    pending.serial = request->serial;
    if (!status)
        connection_expect(connection, &pending);
    return status;
}

// --- Recordings

struct recording {
    struct vyre_recording *recording;
    struct vyre_account *account;
    uint64_t checked; // The request that last found all of its uses allowed.
    size_t use_count;
    struct use uses[];
};

static size_t recording_size(size_t use_count) {
    return sizeof(struct recording) + use_count * sizeof(struct use);
}

static void release_recording(void *object) {
    struct recording *recording = object;
    vyre_recording_unref(recording->recording);
    for (size_t i = 0; i < recording->use_count; i++)
        grant_unref(recording->uses[i].grant);
    vyre_account_refund(recording->account, recording_size(recording->use_count));
    free(recording);
}

static const struct handle_kind recording_kind = {"recording", release_recording};

vyre_status serve_record(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__Record *record = request->message->record;
    struct task_list list;
    vyre_status status = resolve_tasks(request, record->tasks, record->n_tasks, true, &list, error);
    if (status || list.refusal.code)
        return status ? status : vyre_pass_on(error, &list.refusal);

    struct recording *recording = calloc(1, recording_size(list.uses.count));
    if (!recording)
        return vyre_out_of_memory(error);
    recording->account = connection->tenant->account;
    if ((status =
             vyre_account_charge(recording->account, recording_size(list.uses.count), error))) {
        free(recording);
        return status;
    }
    recording->checked = request->serial;
    recording->use_count = list.uses.count;
    for (size_t i = 0; i < list.uses.count; i++) {
        recording->uses[i] = list.uses.items[i];
        recording->uses[i].grant->references++;
    }
    status = vyre_recording_create(connection->stream, request->serial, list.tasks, list.count,
                                   list.slot_count, &recording->recording, error);
    if (status) {
        release_recording(recording);
        return status;
    }
    connection_expect(connection, &(struct pending){.serial = request->serial});
    *request->made = (struct handle){&recording_kind, recording};
    return VYRE_OK;
}

// Its buffers may have been published or handed off since it was made.
static vyre_status check_uses(const struct request *request, struct recording *recording,
                              struct vyre_error *error) {
    if (recording->checked > request->connection->last_limiting)
        return VYRE_OK;
    for (size_t i = 0; i < recording->use_count; i++)
        if (grant_check(recording->uses[i].grant, recording->uses[i].writes, error))
            return error->code;
    recording->checked = request->serial;
    return VYRE_OK;
}

// --- Jobs

static vyre_status replay(struct request *request, struct pending pending,
                          struct vyre_error *error) {
    const Vyre__Submit *submit = request->message->submit;
    if (submit->n_tasks)
        return MALFORMED_REQUEST(error, "a Submit has both tasks and a recording");
    struct recording *recording = handles_find(&request->connection->handles,
                                               request->message->handle, &recording_kind, error);
    if (!recording || check_uses(request, recording, error))
        return error->code;
    struct vyre_job_params params = {
        .recording = recording->recording, .slots = submit->slots, .slot_count = submit->n_slots};
    return queue_job(request, &params, pending, error);
}

vyre_status serve_submit(struct request *request, struct vyre_error *error) {
    const Vyre__Submit *submit = request->message->submit;
    struct pending pending = {
        .is_job = true, .is_counted = !submit->transfer, .is_timed = submit->timed};
    if (request->message->handle)
        return replay(request, pending, error);

    struct task_list list;
    vyre_status status =
        resolve_tasks(request, submit->tasks, submit->n_tasks, false, &list, error);
    if (status)
        return status;
    struct vyre_job_params params = {.tasks = list.tasks,
                                     .task_count = list.count,
                                     .refusal = list.refusal.code ? &list.refusal : NULL};
    return queue_job(request, &params, pending, error);
}

vyre_status serve_read(struct request *request, struct vyre_error *error) {
    const Vyre__Read *read = request->message->read;
    if (read->size > VYRE_MAX_READ)
        return vyre_fail(error, VYRE_E_LIMIT, "Read in pieces, or copy to a shared buffer.",
                         "Read.size is %u, and the limit is %d", read->size, VYRE_MAX_READ);
    struct grant *grant;
    vyre_status status = request_buffer(request, request->message->handle, &grant, error);
    if (status)
        return status;
    struct vyre_task task = {.kind = VYRE_TASK_READ,
                             .from = {.buffer = grant->buffer, .offset = read->offset},
                             .size = read->size};
    return queue_job(request, &(struct vyre_job_params){.tasks = &task, .task_count = 1},
                     (struct pending){.is_call = true, .reply_bytes = read->size}, error);
}

// Reading a byte of each buffer makes the job depend on whatever writes it.
vyre_status request_await_buffers(struct request *request, struct grant *const *grants,
                                  size_t count, struct pending pending, struct vyre_error *error) {
    struct vyre_task *tasks = VYRE_TAKE(request->pool, struct vyre_task, count);
    if (!tasks)
        return vyre_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        tasks[i] = (struct vyre_task){.kind = VYRE_TASK_READ,
                                      .from.buffer = grants[i]->buffer,
                                      .size = vyre_buffer_bytes(grants[i]->buffer) > 0};
    return queue_job(request, &(struct vyre_job_params){.tasks = tasks, .task_count = count},
                     pending, error);
}

vyre_status serve_cancel(struct request *request, struct vyre_error *error) {
    (void)error;
    uint64_t job = request->message->cancel;
    vyre_stream_cancel(request->connection->stream, job, job);
    return VYRE_OK;
}
