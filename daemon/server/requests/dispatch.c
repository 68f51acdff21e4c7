// Hands each request to its handler, and turns a handler's failure into a reply.
#include "daemon/server/requests/dispatch.h"

#include "daemon/server/requests/handlers.h"
#include "ir/base/math.h"

static const struct request_kind {
    request_handler *serve;
    bool makes_handle;
    bool is_job;               // Later jobs may depend on it.
    bool has_transient_charge; // Its charge is refunded when it completes.
} kinds[] = {
    [VYRE__REQUEST__KIND_HELLO] = {.serve = serve_hello},
    [VYRE__REQUEST__KIND_SUBMIT] = {serve_submit, .is_job = true, .has_transient_charge = true},
    [VYRE__REQUEST__KIND_READ] = {serve_read, .has_transient_charge = true},
    [VYRE__REQUEST__KIND_CREATE_BUFFER] = {serve_create_buffer, .makes_handle = true},
    [VYRE__REQUEST__KIND_LOAD] = {serve_load, .makes_handle = true},
    [VYRE__REQUEST__KIND_RECORD] = {serve_record, .makes_handle = true},
    [VYRE__REQUEST__KIND_RELEASE] = {.serve = serve_release},
    [VYRE__REQUEST__KIND_CANCEL] = {.serve = serve_cancel},
    [VYRE__REQUEST__KIND_SYNC] = {.serve = serve_sync},
    [VYRE__REQUEST__KIND_EXPLAIN] = {serve_explain, .has_transient_charge = true},
    [VYRE__REQUEST__KIND_STATUS] = {.serve = serve_status},
    [VYRE__REQUEST__KIND_METRICS] = {.serve = serve_metrics},
    [VYRE__REQUEST__KIND_SET_PRIORITY] = {.serve = serve_set_priority},
    [VYRE__REQUEST__KIND_KILL] = {.serve = serve_kill},
    [VYRE__REQUEST__KIND_PUBLISH] = {serve_publish, .has_transient_charge = true},
    [VYRE__REQUEST__KIND_UNPUBLISH] = {.serve = serve_unpublish},
    [VYRE__REQUEST__KIND_LIST_PUBLISHED] = {.serve = serve_list_published},
    [VYRE__REQUEST__KIND_ATTACH] = {serve_attach, .makes_handle = true},
    [VYRE__REQUEST__KIND_OPEN_PART] = {serve_open_part, .makes_handle = true},
    [VYRE__REQUEST__KIND_OFFER] = {.serve = serve_offer},
    [VYRE__REQUEST__KIND_ACCEPT] = {serve_accept, .makes_handle = true},
    [VYRE__REQUEST__KIND_PASS] = {serve_pass, .has_transient_charge = true},
    [VYRE__REQUEST__KIND_AWAIT_TURN] = {.serve = serve_await_turn},
    [VYRE__REQUEST__KIND_START_PROFILE] = {.serve = serve_start_profile},
    [VYRE__REQUEST__KIND_STOP_PROFILE] = {serve_stop_profile, .has_transient_charge = true},
};

static vyre_status call_handler(struct client_request *request, const struct request_kind *kind,
                                struct vyre_error *error) {
    struct connection *connection = request->connection;
    if (!request->message)
        return request->pool->starved ? vyre_out_of_memory(error)
                                      : MALFORMED_REQUEST(error, "the Request is malformed");
    if (!connection->greeted && request->message->kind_case != VYRE__REQUEST__KIND_HELLO)
        return MALFORMED_REQUEST(error, "the first Request must be a hello");
    if (!kind)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, VYRE_FIX_UPGRADE,
                         "Request.kind is none that this daemon knows");
    if (kind->makes_handle && handles_reserve(&connection->handles, request->message->handle,
                                              &request->new_handle, error))
        return error->code;
    if (!vyre_queue_reserve(&connection->pending, sizeof(struct pending_request)))
        return vyre_out_of_memory(error);
    return kind->serve(request, error);
}

// A client that runs ahead of the device is not refused for memory that its queued jobs will free.
static bool may_fit_later(const struct connection *connection, const struct request_kind *kind) {
    const struct pending_request *oldest = vyre_queue_front(&connection->pending);
    return oldest && (kind->has_transient_charge || connection->last_release > oldest->serial);
}

void dispatch_drop(struct connection *connection, const struct vyre_error *why) {
    connection->dropped = connection->awaited = ++connection->last;
    connection->progress_due = true;
    vyre_fail(&connection->dropped_error, VYRE_E_DEPENDENCY,
              "Mend that, and call vyre_sync() before going on.", "an earlier job failed: %s: %s",
              vyre_status_name(why->code), why->cause);
    connection_reply_status(connection, connection->last, why);
}

bool dispatch_request(struct client_request *request) {
    struct connection *connection = request->connection;
    size_t number = request->message ? request->message->kind_case : 0;
    const struct request_kind *kind =
        number < VYRE_LEN(kinds) && kinds[number].serve ? &kinds[number] : NULL;
    request->serial = connection->last + 1;
    request->new_handle = NULL;
    struct vyre_error error;
    vyre_status status = call_handler(request, kind, &error);
    bool lacks_memory = status == VYRE_E_QUOTA || status == VYRE_E_DEVICE_MEMORY;
    if (lacks_memory && kind && may_fit_later(connection, kind))
        return false;

    // A shared buffer's descriptor is used up, whether or not the buffer was made.
    if (number == VYRE__REQUEST__KIND_CREATE_BUFFER && request->message->create_buffer->shared)
        vyre_channel_pop_fd(&connection->channel);
    if (!status) {
        connection->last++;
    } else if (!connection->greeted) {
        connection_end(connection, &error);
    } else if (!kind || kind->is_job) {
        dispatch_drop(connection, &error);
    } else {
        if (request->new_handle)
            handles_set_error(&connection->handles, request->new_handle, &error);
        connection_reply_status(connection, ++connection->last, &error);
    }
    return true;
}
