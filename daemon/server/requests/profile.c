// Serves the requests that start and stop a connection's profile.
#include "daemon/server/requests/handlers.h"

#include <stdlib.h>

// Until its real size is known, a profile counts as this much toward the limit on replies.
enum { PROFILE_REPLY_BYTES = 64 << 10 };

vyre_status serve_start_profile(struct client_request *request, struct vyre_error *error) {
    vyre_status status = stream_start_profile(request->connection->stream, error);
    if (!status)
        connection_reply(request->connection, request->serial, NULL, 0);
    return status;
}

static Vyre__ProfileRow encode_row(const struct profile_row *row) {
    Vyre__ProfileRow message = VYRE__PROFILE_ROW__INIT;
    message.source = (char *)row->source;
    message.layout = (char *)row->layout;
    message.count = row->count;
    message.device_ns = row->device_ns;
    message.bytes = row->bytes;
    message.operations = row->operations;
    message.uses_tensor_cores = row->uses_matrices;
    return message;
}

// Returns false if memory ran out.
static bool reply(struct connection *connection, uint64_t serial, const struct profile *profile,
                  struct vyre_arena *arena) {
    struct profile_report report;
    profile_report(profile, &report);
    Vyre__Profile message = VYRE__PROFILE__INIT;
    message.contended_ns = report.contended_ns;
    message.room_bytes = report.room_bytes;
    message.is_cpu = connection->server->device->is_cpu;
    message.n_rows = report.row_count;
    message.rows = VYRE_NEW(arena, Vyre__ProfileRow *, report.row_count);
    Vyre__ProfileRow *rows = VYRE_NEW(arena, Vyre__ProfileRow, report.row_count);
    if (arena->failed)
        return false;
    for (size_t i = 0; i < report.row_count; i++) {
        rows[i] = encode_row(&report.rows[i]);
        message.rows[i] = &rows[i];
    }
    uint8_t *bytes = VYRE_NEW(arena, uint8_t, vyre__profile__get_packed_size(&message));
    if (bytes)
        connection_reply(connection, serial, bytes, vyre__profile__pack(&message, bytes));
    return bytes;
}

struct stopped_profile {
    struct profile *profile;
    uint64_t serial;
};

static void finish_stop(struct connection *connection, void *context, struct vyre_error *outcome) {
    struct stopped_profile *stopped = context;
    struct vyre_arena arena = {0};
    if (!outcome->code && !reply(connection, stopped->serial, stopped->profile, &arena))
        vyre_out_of_memory(outcome);
    vyre_arena_free(&arena);
    profile_unref(stopped->profile);
    free(stopped);
}

vyre_status serve_stop_profile(struct client_request *request, struct vyre_error *error) {
    struct stopped_profile *stopped = malloc(sizeof *stopped);
    if (!stopped)
        return vyre_out_of_memory(error);
    stopped->serial = request->serial;
    if (stream_stop_profile(request->connection->stream, request->serial, &stopped->profile,
                            error)) {
        free(stopped);
        return error->code;
    }
    // It is not marked as a call, since finish_stop() sends the reply unless there is an error.
    struct pending_request pending = {.serial = request->serial,
                                      .reply_bytes = PROFILE_REPLY_BYTES,
                                      .finish = finish_stop,
                                      .context = stopped};
    connection_add_pending(request->connection, &pending);
    return VYRE_OK;
}
