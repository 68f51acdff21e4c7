// Serves the requests that make and free buffers and modules.
#include "daemon/server/requests/handlers.h"
#include "ir/program.h"

#include <fcntl.h>

// Until its real size is known, an explanation counts as this much toward the limit on replies.
enum { EXPLANATION_BYTES = 256 << 10 };

static vyre_status import(struct client_request *request, uint64_t size, struct buffer **out,
                          struct vyre_error *error) {
    const struct vyre_channel *channel = &request->connection->channel;
    if (!channel->incoming_count)
        return MALFORMED_REQUEST(error, "no memfd came with a CreateBuffer that is shared");
    // The engine gets a duplicate, because the request may have to be dispatched again.
    int sent = channel->incoming_fds[0], fd = sent < 0 ? -1 : fcntl(sent, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return vyre_fail(error, VYRE_E_LIMIT,
                         "Try again later, or raise vyred's limit on open files.",
                         "the daemon has no file descriptor left for a shared buffer");
    return buffer_import(request->connection->stream, request->serial, fd, size, out, error);
}

vyre_status serve_create_buffer(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__CreateBuffer *create = request->message->create_buffer;
    struct buffer *buffer = NULL;
    vyre_status status = create->shared ? import(request, create->size, &buffer, error)
                                        : buffer_allocate(connection->stream, request->serial,
                                                          create->size, &buffer, error);
    if (status)
        return status;
    connection_add_pending(connection, &(struct pending_request){.serial = request->serial});
    struct grant *grant = grant_create(request->new_handle, buffer);
    buffer_unref(buffer);
    if (!grant)
        return vyre_out_of_memory(error);
    grant->is_shared = create->shared;
    grant->owner_bytes = &connection->buffer_bytes;
    *grant->owner_bytes += create->size;
    return VYRE_OK;
}

vyre_status serve_load(struct client_request *request, struct vyre_error *error) {
    struct executable *executable = request->executable;
    if (!executable)
        return vyre_pass_on(error, request->load_error);
    vyre_status status = executable_charge(executable, request->connection->tenant->account,
                                           executable_program(executable)->arena.total, error);
    if (!status)
        *request->new_handle = (struct handle){&module_kind, executable_ref(executable)};
    return status;
}

vyre_status serve_explain(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    struct executable *executable =
        handles_find(&connection->handles, request->message->handle, &module_kind, error);
    if (!executable || stream_explain(connection->stream, request->serial, executable, true, error))
        return error->code;
    struct pending_request pending = {
        .serial = request->serial, .is_call = true, .reply_bytes = EXPLANATION_BYTES};
    connection_add_pending(connection, &pending);
    return VYRE_OK;
}

vyre_status serve_release(struct client_request *request, struct vyre_error *error) {
    (void)error;
    handles_release(&request->connection->handles, request->message->handle);
    request->connection->last_release = request->serial;
    return VYRE_OK;
}
