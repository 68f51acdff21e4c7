// Serves the requests that make and free buffers and modules.
#include "daemon/server/request.h"
#include "ir/program.h"

#include <fcntl.h>

// What an explanation counts for against the limit on unsent replies, until its size is known.
enum { EXPLANATION_BYTES = 256 << 10 };

static vyre_status import(struct request *request, uint64_t size, struct vyre_buffer **out,
                          struct vyre_error *error) {
    const struct vyre_channel *channel = &request->connection->channel;
    if (!channel->incoming_count)
        return MALFORMED_REQUEST(error, "no memfd came with a CreateBuffer that is shared");
    // A copy, since the request may have to be tried again.
    int sent = channel->incoming_fds[0], fd = sent < 0 ? -1 : fcntl(sent, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return vyre_fail(error, VYRE_E_LIMIT,
                         "Try again later, or raise vyred's limit on open files.",
                         "the daemon has no file descriptor left for a shared buffer");
    return vyre_buffer_import(request->connection->stream, request->serial, fd, size, out, error);
}

vyre_status serve_create_buffer(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__CreateBuffer *create = request->message->create_buffer;
    struct vyre_buffer *buffer = NULL;
    vyre_status status = create->shared ? import(request, create->size, &buffer, error)
                                        : vyre_buffer_allocate(connection->stream, request->serial,
                                                               create->size, &buffer, error);
    if (status)
        return status;
    connection_expect(connection, &(struct pending){.serial = request->serial});
    struct grant *grant = grant_create(request->made, buffer);
    vyre_buffer_unref(buffer);
    if (!grant)
        return vyre_out_of_memory(error);
    grant->is_shared = create->shared;
    grant->tally = &connection->buffer_bytes;
    *grant->tally += create->size;
    return VYRE_OK;
}

vyre_status request_buffer(const struct request *request, uint32_t handle, struct grant **out,
                           struct vyre_error *error) {
    *out = handles_find(&request->connection->handles, handle, &grant_kind, error);
    return *out ? grant_check(*out, false, error) : error->code;
}

static void release_module(void *executable) {
    vyre_executable_unref(executable);
}

const struct handle_kind module_kind = {"module", release_module};

vyre_status serve_load(struct request *request, struct vyre_error *error) {
    struct vyre_executable *executable = request->executable;
    if (!executable)
        return vyre_pass_on(error, request->fault);
    vyre_status status =
        vyre_executable_charge(executable, request->connection->tenant->account,
                               vyre_executable_program(executable)->arena.total, error);
    if (!status)
        *request->made = (struct handle){&module_kind, vyre_executable_ref(executable)};
    return status;
}

vyre_status serve_explain(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    struct vyre_executable *executable =
        handles_find(&connection->handles, request->message->handle, &module_kind, error);
    if (!executable ||
        vyre_stream_explain(connection->stream, request->serial, executable, true, error))
        return error->code;
    struct pending pending = {
        .serial = request->serial, .is_call = true, .reply_bytes = EXPLANATION_BYTES};
    connection_expect(connection, &pending);
    return VYRE_OK;
}

vyre_status serve_release(struct request *request, struct vyre_error *error) {
    (void)error;
    handles_release(&request->connection->handles, request->message->handle);
    request->connection->last_release = request->serial;
    return VYRE_OK;
}
