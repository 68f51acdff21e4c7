// Serves the requests that concern a connection itself: hello, sync, its priority, and killing it.
#include "daemon/server/requests/handlers.h"
#include "daemon/server/requests/json.h"

#include <inttypes.h>
#include <stdio.h>

// By default a client polls for long enough to cover a small job behind one slice of a large one.
enum { CLIENT_SPIN_NS = 150 * 1000 };

static uint32_t client_spin_ns(const struct server *server) {
    if (server->config->client_spin_ns != CONFIG_UNSET)
        return (uint32_t)server->config->client_spin_ns;
    // On a CPU device, a spinning client would take a core from its own job.
    return server->device->is_cpu ? 0 : CLIENT_SPIN_NS;
}

vyre_status serve_hello(struct client_request *request, struct vyre_error *error) {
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
    connection_reply_message(connection, request->serial, &welcome.base);
    connection->greeted = true;
    return VYRE_OK;
}

vyre_status serve_sync(struct client_request *request, struct vyre_error *error) {
    (void)error;
    request->connection->awaited = request->serial;
    request->connection->progress_due = true;
    return VYRE_OK;
}

vyre_status serve_set_priority(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    uint32_t priority = request->message->set_priority;
    if (priority < WIRE_PRIORITY_LOW || priority > WIRE_PRIORITY_HIGH)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use low, normal or high.",
                         "set_priority is %u, which is no priority", priority);
    if (priority > connection->tenant->settings->priority)
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Have an administrator raise the tenant's `priority` in vyred's config.",
                         "a connection cannot have a higher priority than its tenant, '%s'",
                         connection->tenant->name);
    connection->priority = priority;
    stream_set_priority(connection->stream, to_engine_priority(priority));
    connection_reply(connection, request->serial, NULL, 0);
    return VYRE_OK;
}

vyre_status serve_kill(struct client_request *request, struct vyre_error *error) {
    struct connection *killer = request->connection;
    uint64_t id = request->message->kill;
    EACH (victim, &killer->server->connections, struct connection, link) {
        if (victim->id != id)
            continue;
        if (victim->peer.uid != killer->peer.uid &&
            !peer_is_admin(&killer->peer, killer->server->config))
            return vyre_fail(error, VYRE_E_PERMISSION, "Ask its user, or an administrator.",
                             "connection %" PRIu64 " is another user's", id);
        connection_reply(killer, request->serial, NULL, 0);
        struct vyre_error why;
        vyre_fail(&why, VYRE_E_DISCONNECTED, "Ask them why, before you connect again.",
                  "the connection was killed by user %s", killer->peer.user);
        connection_end(victim, &why);
        return VYRE_OK;
    }
    return vyre_fail(error, VYRE_E_NOT_FOUND, "Take its number from `vyre-client status`.",
                     "there is no connection %" PRIu64, id);
}
