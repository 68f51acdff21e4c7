// Serves the requests by which two connections take turns with a buffer.
#include "daemon/server/requests/handlers.h"

vyre_status serve_offer(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    struct grant *grant = request_buffer(request, request->message->handle, error);
    if (!grant)
        return error->code;
    if (grant->is_shared)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Hand off a device buffer.",
                         "a shared buffer cannot be handed off");
    if (grant->handoff && !handoff_is_abandoned(grant->handoff))
        return vyre_fail(error, VYRE_E_EXISTS, "Use a buffer for each pair of processes.",
                         "the buffer is already in a hand-off");
    if (grant_check(grant, true, error))
        return error->code;
    struct handoff_side *side =
        handoff_offer(&connection->server->handoffs, grant->buffer, connection->tenant->account,
                      request->message->offer->lapse_ms, error);
    if (!side)
        return error->code;
    handoff_leave(grant->handoff);
    grant->handoff = side;
    connection_reply(connection, request->serial, handoff_token(side), HANDOFF_TOKEN_LENGTH);
    return VYRE_OK;
}

vyre_status serve_accept(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    struct handoff_side *side =
        handoff_find(&connection->server->handoffs, request->message->accept);
    if (!side)
        return vyre_fail(error, VYRE_E_NOT_FOUND, "Ask the other process for a new token.",
                         "the token is wrong, has been used or has lapsed, or its maker has gone");
    struct grant *grant = grant_create(request->new_handle, handoff_buffer(side));
    if (!grant)
        return vyre_out_of_memory(error);
    handoff_accept(side);
    grant->handoff = side;
    Vyre__Part part = VYRE__PART__INIT;
    part.size = buffer_bytes(grant->buffer);
    connection_reply_message(connection, request->serial, &part.base);
    return VYRE_OK;
}

static struct grant *find_in_handoff(const struct client_request *request,
                                     struct vyre_error *error) {
    struct grant *grant =
        handles_find(&request->connection->handles, request->message->handle, &grant_kind, error);
    if (grant && !grant->handoff)
        vyre_fail(error, VYRE_E_ARGUMENT, "Offer or accept it first.",
                  "the buffer is in no hand-off");
    return grant && grant->handoff ? grant : NULL;
}

static void finish_pass(struct connection *connection, void *context, struct vyre_error *outcome) {
    struct grant *grant = context;
    // A connection that closes during its pass keeps the turn, so the other side gets an error.
    handoff_end_pass(grant->handoff, outcome->code != VYRE_OK, connection->closed);
    grant_unref(grant);
}

vyre_status serve_pass(struct client_request *request, struct vyre_error *error) {
    struct grant *grant = find_in_handoff(request, error);
    if (!grant || grant_check(grant, false, error))
        return error->code;
    struct pending_request pending = {.finish = finish_pass, .context = grant};
    if (request_await_buffers(request, &grant, 1, pending, error)) {
        handoff_refuse_pass(grant->handoff, error);
        return error->code;
    }
    handoff_begin_pass(grant->handoff);
    return VYRE_OK;
}

static void on_turn(void *connection, uint64_t serial, const struct vyre_error *error) {
    connection_reply_status(connection, serial, error);
}

vyre_status serve_await_turn(struct client_request *request, struct vyre_error *error) {
    struct grant *grant = find_in_handoff(request, error);
    if (!grant)
        return error->code;
    struct handoff_waiter waiter = {on_turn, request->connection, request->serial};
    if (!handoff_await_turn(grant->handoff, waiter))
        return MALFORMED_REQUEST(error, "an await_turn for this buffer is already waiting");
    return VYRE_OK;
}
