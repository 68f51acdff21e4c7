// Hands each request to its handler, and serves those that concern the connection itself.
#include "daemon/server/request.h"

#include "daemon/server/json.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Long enough to cover a small job behind one slice of a large one.
enum { CLIENT_SPIN_NS = 150 * 1000 };

vyre_status request_answer(struct request *request, const ProtobufCMessage *message,
                           struct vyre_error *error) {
    ProtobufCBinaryData data;
    if (!vyre_pack(message, &data))
        return vyre_out_of_memory(error);
    connection_answer(request->connection, request->serial, data.data, data.len);
    free(data.data);
    return VYRE_OK;
}

// --- The connection itself

static uint32_t client_spin_ns(const struct server *server) {
    if (server->config->client_spin_ns != CONFIG_UNSET)
        return (uint32_t)server->config->client_spin_ns;
    // On a CPU device, a spinning client would take a core from its own job.
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    return stats.device->is_cpu ? 0 : CLIENT_SPIN_NS;
}

static vyre_status serve_hello(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__Hello *hello = request->message->hello;
    if (connection->greeted)
        return MALFORMED_REQUEST(error, "a connection says hello only once");
    if (hello->least_version > VYRE_PROTOCOL_VERSION || hello->most_version < VYRE_PROTOCOL_VERSION)
        return vyre_fail(error, VYRE_E_PROTOCOL, "Upgrade the older of the two.",
                         "the client speaks protocol versions %u to %u, and the daemon %d",
                         hello->least_version, hello->most_version, VYRE_PROTOCOL_VERSION);
    snprintf(connection->name, sizeof connection->name, "%s", hello->name);
    make_printable(connection->name);

    Vyre__Welcome welcome = VYRE__WELCOME__INIT;
    welcome.version = VYRE_PROTOCOL_VERSION;
    welcome.connection = connection->id;
    welcome.queue_depth = (uint32_t)connection->tenant->settings->queue_depth;
    welcome.spin_ns = client_spin_ns(connection->server);
    vyre_status status = request_answer(request, &welcome.base, error);
    connection->greeted = !status;
    return status;
}

static vyre_status serve_sync(struct request *request, struct vyre_error *error) {
    (void)error;
    request->connection->awaited = request->serial;
    request->connection->has_news = true;
    return VYRE_OK;
}

static vyre_status serve_set_priority(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    uint32_t priority = request->message->set_priority;
    if (priority < PRIORITY_LOW || priority > PRIORITY_HIGH)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use low, normal or high.",
                         "set_priority is %u, which is no priority", priority);
    if (priority > connection->tenant->settings->priority)
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Have an administrator raise the tenant's `priority` in vyred's config.",
                         "a connection cannot have a higher priority than its tenant, '%s'",
                         connection->tenant->name);
    connection->priority = priority;
    vyre_stream_set_priority(connection->stream, as_urgency(priority));
    connection_answer(connection, request->serial, NULL, 0);
    return VYRE_OK;
}

static vyre_status serve_kill(struct request *request, struct vyre_error *error) {
    struct connection *killer = request->connection;
    uint64_t id = request->message->kill;
    EACH (victim, &killer->server->connections, struct connection, link) {
        if (victim->id != id)
            continue;
        if (victim->peer.uid != killer->peer.uid && !server_is_admin(killer->server, &killer->peer))
            return vyre_fail(error, VYRE_E_PERMISSION, "Ask its user, or an administrator.",
                             "connection %" PRIu64 " is another user's", id);
        connection_answer(killer, request->serial, NULL, 0);
        struct vyre_error why;
        vyre_fail(&why, VYRE_E_DISCONNECTED, "Ask them why, before you connect again.",
                  "the connection was killed by user %s", killer->peer.user);
        connection_end(victim, &why);
        return VYRE_OK;
    }
    return vyre_fail(error, VYRE_E_NOT_FOUND, "Take its number from `vyre-client status`.",
                     "there is no connection %" PRIu64, id);
}

// --- Dispatch

static const struct request_kind {
    request_handler *serve;
    bool makes_handle;
    bool is_job;   // Later jobs may depend on it.
    bool is_brief; // What it is charged comes back when it ends.
} kinds[] = {
    [VYRE__REQUEST__KIND_HELLO] = {.serve = serve_hello},
    [VYRE__REQUEST__KIND_SUBMIT] = {serve_submit, .is_job = true, .is_brief = true},
    [VYRE__REQUEST__KIND_READ] = {serve_read, .is_brief = true},
    [VYRE__REQUEST__KIND_CREATE_BUFFER] = {serve_create_buffer, .makes_handle = true},
    [VYRE__REQUEST__KIND_LOAD] = {serve_load, .makes_handle = true},
    [VYRE__REQUEST__KIND_RECORD] = {serve_record, .makes_handle = true},
    [VYRE__REQUEST__KIND_RELEASE] = {.serve = serve_release},
    [VYRE__REQUEST__KIND_CANCEL] = {.serve = serve_cancel},
    [VYRE__REQUEST__KIND_SYNC] = {.serve = serve_sync},
    [VYRE__REQUEST__KIND_EXPLAIN] = {serve_explain, .is_brief = true},
    [VYRE__REQUEST__KIND_STATUS] = {.serve = serve_status},
    [VYRE__REQUEST__KIND_METRICS] = {.serve = serve_metrics},
    [VYRE__REQUEST__KIND_SET_PRIORITY] = {.serve = serve_set_priority},
    [VYRE__REQUEST__KIND_KILL] = {.serve = serve_kill},
    [VYRE__REQUEST__KIND_PUBLISH] = {serve_publish, .is_brief = true},
    [VYRE__REQUEST__KIND_UNPUBLISH] = {.serve = serve_unpublish},
    [VYRE__REQUEST__KIND_LIST_PUBLISHED] = {.serve = serve_list_published},
    [VYRE__REQUEST__KIND_ATTACH] = {serve_attach, .makes_handle = true},
    [VYRE__REQUEST__KIND_OPEN_PART] = {serve_open_part, .makes_handle = true},
    [VYRE__REQUEST__KIND_OFFER] = {.serve = serve_offer},
    [VYRE__REQUEST__KIND_ACCEPT] = {serve_accept, .makes_handle = true},
    [VYRE__REQUEST__KIND_PASS] = {serve_pass, .is_brief = true},
    [VYRE__REQUEST__KIND_AWAIT_TURN] = {.serve = serve_await_turn},
};

static const struct request_kind *kind_of(const Vyre__Request *message) {
    size_t number = message ? message->kind_case : 0;
    return number < VYRE_LEN(kinds) && kinds[number].serve ? &kinds[number] : NULL;
}

static vyre_status dispatch(struct request *request, const struct request_kind *kind,
                            struct vyre_error *error) {
    struct connection *connection = request->connection;
    if (!request->message)
        return request->pool->starved ? vyre_out_of_memory(error)
                                      : MALFORMED_REQUEST(error, "the Request is malformed");
    if (!connection->greeted && request->message->kind_case != VYRE__REQUEST__KIND_HELLO)
        return MALFORMED_REQUEST(error, "the first Request must be a hello");
    if (!kind)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Upgrade vyred.",
                         "Request.kind is none that this daemon knows");
    vyre_status status =
        kind->makes_handle
            ? handles_reserve(&connection->handles, request->message->handle, &request->made, error)
            : VYRE_OK;
    if (!status && !vyre_queue_reserve(&connection->pending, sizeof(struct pending)))
        status = vyre_out_of_memory(error);
    return status ? status : kind->serve(request, error);
}

// A client that runs ahead of the device is not over its quota: it would fit if it had waited.
static bool may_fit_later(const struct connection *connection, const struct request_kind *kind) {
    const struct pending *oldest = vyre_queue_front(&connection->pending);
    return oldest && (kind->is_brief || connection->last_release > oldest->serial);
}

void request_drop(struct connection *connection, const struct vyre_error *why) {
    connection->dropped = connection->awaited = ++connection->last;
    connection->has_news = true;
    vyre_fail(&connection->dropped_error, VYRE_E_DEPENDENCY,
              "Mend that, and call vyre_sync() before going on.", "an earlier job failed: %s: %s",
              vyre_status_name(why->code), why->cause);
    connection_refuse(connection, connection->last, why);
}

static bool brings_fd(const Vyre__Request *message) {
    return message && message->kind_case == VYRE__REQUEST__KIND_CREATE_BUFFER &&
           message->create_buffer->shared;
}

bool request_take(struct request *request) {
    struct connection *connection = request->connection;
    const struct request_kind *kind = kind_of(request->message);
    request->serial = connection->last + 1;
    request->made = NULL;
    struct vyre_error error;
    vyre_status status = dispatch(request, kind, &error);
    if (status == VYRE_E_QUOTA && kind && may_fit_later(connection, kind))
        return false;

    if (brings_fd(request->message))
        vyre_channel_pop_fd(&connection->channel);
    if (!status) {
        connection->last++;
    } else if (!connection->greeted) {
        connection_end(connection, &error);
    } else if (!kind || kind->is_job) {
        request_drop(connection, &error);
    } else {
        if (request->made)
            handles_spoil(&connection->handles, request->made, &error);
        connection_refuse(connection, ++connection->last, &error);
    }
    return true;
}
