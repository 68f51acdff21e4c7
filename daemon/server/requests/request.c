// The steps that several handlers share.
#include "daemon/server/requests/request.h"

struct grant *request_buffer(const struct client_request *request, uint32_t handle,
                             struct vyre_error *error) {
    struct grant *grant = handles_find(&request->connection->handles, handle, &grant_kind, error);
    return grant && grant_check(grant, false, error) == VYRE_OK ? grant : NULL;
}

vyre_status request_queue_job(struct client_request *request, struct job_params *params,
                              struct pending_request pending, struct vyre_error *error) {
    struct connection *connection = request->connection;
    params->heard = request->message->heard;
    if (!params->refusal && connection->dropped > params->heard)
        params->refusal = &connection->dropped_error;
    vyre_status status = stream_submit(connection->stream, request->serial, params, error);
    pending.serial = request->serial;
    if (!status)
        connection_add_pending(connection, &pending);
    return status;
}

// The job reads a byte of each buffer, which makes it depend on the jobs that write them.
vyre_status request_await_buffers(struct client_request *request, struct grant *const *grants,
                                  size_t count, struct pending_request pending,
                                  struct vyre_error *error) {
    struct task *tasks = VYRE_TAKE(request->pool, struct task, count);
    if (!tasks)
        return vyre_out_of_memory(error);
    // A read of no bytes fails as any other would, but does not need its buffer on the device.
    for (size_t i = 0; i < count; i++)
        tasks[i] = (struct task){.kind = TASK_READ, .from.buffer = grants[i]->buffer};
    struct job_params params = {.tasks = tasks, .task_count = count};
    if (request_queue_job(request, &params, pending, error))
        return error->code;
    for (size_t i = 0; i < count; i++)
        grants[i]->references++;
    return VYRE_OK;
}
