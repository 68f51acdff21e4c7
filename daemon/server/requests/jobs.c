// Serves the requests that queue, record and cancel jobs.
#include "daemon/server/requests/handlers.h"
#include "daemon/server/requests/tasks.h"

#include <stdlib.h>

// --- Recordings

// A recording, with the grants of the buffers that its tasks use.
struct granted_recording {
    struct recording *recording;
    struct account *account;
    size_t use_count;
    struct grant_use uses[];
};

static size_t recording_size(size_t use_count) {
    return sizeof(struct granted_recording) + use_count * sizeof(struct grant_use);
}

static void release_recording(void *object) {
    struct granted_recording *recording = object;
    recording_unref(recording->recording);
    for (size_t i = 0; i < recording->use_count; i++)
        grant_unref(recording->uses[i].grant);
    account_refund(recording->account, recording_size(recording->use_count));
    free(recording);
}

static const struct handle_kind recording_kind = {"recording", release_recording};

vyre_status serve_record(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__Record *record = request->message->record;
    struct task_list list;
    if (resolve_tasks(request, record->tasks, record->n_tasks, true, &list, error))
        return error->code;
    if (list.refusal.code)
        return vyre_pass_on(error, &list.refusal);

    struct granted_recording *recording = calloc(1, recording_size(list.uses.count));
    if (!recording)
        return vyre_out_of_memory(error);
    recording->account = connection->tenant->account;
    if (account_charge(recording->account, recording_size(list.uses.count), error)) {
        free(recording);
        return error->code;
    }
    recording->use_count = list.uses.count;
    for (size_t i = 0; i < list.uses.count; i++) {
        recording->uses[i] = list.uses.items[i];
        recording->uses[i].grant->references++;
    }
    if (recording_create(connection->stream, request->serial, list.tasks, list.count,
                         list.slot_count, &recording->recording, error)) {
        release_recording(recording);
        return error->code;
    }
    connection_add_pending(connection, &(struct pending_request){.serial = request->serial});
    *request->new_handle = (struct handle){&recording_kind, recording};
    return VYRE_OK;
}

// --- Jobs

static vyre_status replay(struct client_request *request, struct pending_request pending,
                          struct vyre_error *error) {
    const Vyre__Submit *submit = request->message->submit;
    if (submit->n_tasks)
        return MALFORMED_REQUEST(error, "a Submit has both tasks and a recording");
    struct granted_recording *recording = handles_find(
        &request->connection->handles, request->message->handle, &recording_kind, error);
    if (!recording)
        return error->code;
    // The buffers may have been published or passed since the recording was made.
    for (size_t i = 0; i < recording->use_count; i++)
        if (grant_check(recording->uses[i].grant, recording->uses[i].writes, error))
            return error->code;
    struct job_params params = {
        .recording = recording->recording, .slots = submit->slots, .slot_count = submit->n_slots};
    return request_queue_job(request, &params, pending, error);
}

vyre_status serve_submit(struct client_request *request, struct vyre_error *error) {
    const Vyre__Submit *submit = request->message->submit;
    struct pending_request pending = {
        .is_job = true, .is_counted = !submit->transfer, .is_timed = submit->timed};
    if (request->message->handle)
        return replay(request, pending, error);

    struct task_list list;
    if (resolve_tasks(request, submit->tasks, submit->n_tasks, false, &list, error))
        return error->code;
    struct job_params params = {.tasks = list.tasks,
                                .task_count = list.count,
                                .refusal = list.refusal.code ? &list.refusal : NULL};
    return request_queue_job(request, &params, pending, error);
}

vyre_status serve_read(struct client_request *request, struct vyre_error *error) {
    const Vyre__Read *read = request->message->read;
    if (read->size > VYRE_MAX_READ)
        return vyre_fail(error, VYRE_E_LIMIT, "Read in pieces, or copy to a shared buffer.",
                         "Read.size is %u, and the limit is %d", read->size, VYRE_MAX_READ);
    struct grant *grant = request_buffer(request, request->message->handle, error);
    if (!grant)
        return error->code;
    struct task task = {.kind = TASK_READ,
                        .from = {.buffer = grant->buffer, .offset = read->offset},
                        .size = read->size};
    return request_queue_job(request, &(struct job_params){.tasks = &task, .task_count = 1},
                             (struct pending_request){.is_call = true, .reply_bytes = read->size},
                             error);
}

vyre_status serve_cancel(struct client_request *request, struct vyre_error *error) {
    (void)error;
    uint64_t job = request->message->cancel;
    stream_cancel(request->connection->stream, job, job);
    return VYRE_OK;
}
