// Describes the daemon as JSON. An ordinary user sees their own details, and totals for the rest.
#include "daemon/log/log.h"
#include "daemon/server/requests/device.h"
#include "daemon/server/requests/handlers.h"
#include "daemon/server/requests/json.h"

static const char *priority_name(uint64_t priority) {
    return priority == WIRE_PRIORITY_LOW    ? "low"
           : priority == WIRE_PRIORITY_HIGH ? "high"
                                            : "normal";
}

// clang-format off
static json_t *describe_tenant(const struct tenant *tenant) {
    struct account_usage usage;
    account_usage(tenant->account, &usage);
    return json_pack("{sI so sI ss sI sI sI sI sI sI sI sI sI sI sI sI sI sI sI sI sI sI sI sb}",
        "id", as_json(tenant->id),
        "name", json_text(tenant->name),
        "weight", as_json(tenant->settings->weight),
        "priority", priority_name(tenant->settings->priority),
        "connections", as_json(tenant->connections),
        "connection_limit", as_json(tenant->settings->connections),
        "memory_bytes", as_json(usage.device_bytes + usage.host_bytes),
        "device_bytes", as_json(usage.device_bytes),
        "host_bytes", as_json(usage.host_bytes),
        "memory_limit", as_json(usage.memory_limit),
        "resident_bytes", as_json(usage.resident_bytes),
        "swapped_bytes", as_json(usage.swapped_bytes),
        "swap_in_bytes", as_json(usage.swap_in_bytes),
        "swap_out_bytes", as_json(usage.swap_out_bytes),
        "device_ns", as_json(usage.device_ns),
        "queued", as_json(usage.jobs_queued),
        "queue_depth", as_json(tenant->settings->queue_depth),
        "jobs_done", as_json(tenant->jobs.done),
        "jobs_failed", as_json(tenant->jobs.failed),
        "queue_ns", as_json(tenant->jobs.queue_ns),
        "compile_ns", as_json(tenant->jobs.compile_ns),
        "swap_ns", as_json(tenant->jobs.swap_ns),
        "latency_ns", as_json(tenant->jobs.latency_ns),
        "suspended", usage.suspended);
}

static json_t *describe_connection(const struct connection *connection) {
    struct stream_usage usage;
    stream_usage(connection->stream, &usage);
    uint64_t priority = VYRE_MIN(connection->priority, connection->tenant->settings->priority);
    return json_pack("{sI sI so ss so ss sI sI sI sI sI sI sI sI sI}",
        "id", as_json(connection->id),
        "pid", as_json(connection->peer.pid),
        "user", json_text(connection->peer.user),
        "name", connection->name,
        "tenant", json_text(connection->tenant->name),
        "priority", priority_name(priority),
        "memory_bytes", as_json(connection->buffer_bytes),
        "device_ns", as_json(usage.device_ns),
        "queued", as_json(usage.jobs_queued),
        "jobs_done", as_json(connection->jobs.done),
        "jobs_failed", as_json(connection->jobs.failed),
        "queue_ns", as_json(connection->jobs.queue_ns),
        "compile_ns", as_json(connection->jobs.compile_ns),
        "swap_ns", as_json(connection->jobs.swap_ns),
        "latency_ns", as_json(connection->jobs.latency_ns));
}

static json_t *describe_daemon(const struct server *server, bool sees_all, json_t *tenants,
                               json_t *clients) {
    struct engine_stats stats;
    engine_stats(server->engine, &stats);
    return json_pack("{ss sI sI ss sb so* so sI"
                     " s{sI sI sI sI sI sI sI sI sI sI} s{sI sI sI sI sI sI sI sI sI sI sI sI}"
                     " s{sI sI} s{sI sI} s{sI} s{sI sI} sb so so}",
        "version", VYRE_VERSION,
        "uptime_ns", as_json(uv_hrtime() - server->started_ns),
        "restarts", as_json(server->restarts),
        "health", server_is_stalled(server) ? "stalled" : "ready",
        "on_demand", server->on_demand,
        "log", log_file() ? json_text(log_file()) : NULL,
        "device", describe_device(&stats),
        "connections", as_json(server->connection_count),
        "memory",
            "buffer_bytes", as_json(stats.buffer_bytes),
            "scratch_bytes", as_json(stats.scratch_bytes),
            "allocated_bytes", as_json(stats.allocated_bytes),
            "limit_bytes", as_json(stats.memory_limit),
            "swapped_bytes", as_json(stats.swapped_bytes),
            "swap_held_bytes", as_json(stats.swap_held_bytes),
            "swap_limit_bytes", as_json(stats.swap_limit),
            "host_bytes", as_json(stats.host_bytes),
            "host_limit_bytes", as_json(stats.host_limit),
            "compacted_bytes", as_json(stats.compacted_bytes),
        "jobs",
            "done", as_json(server->jobs.done),
            "failed", as_json(server->jobs.failed),
            "merged", as_json(server->jobs.merged),
            "queued", as_json(stats.jobs_queued),
            "launches", as_json(stats.launches),
            "submissions", as_json(stats.submissions),
            "weaves", as_json(stats.interleaved),
            "device_ns", as_json(stats.device_ns),
            "queue_ns", as_json(server->jobs.queue_ns),
            "compile_ns", as_json(server->jobs.compile_ns),
            "swap_ns", as_json(server->jobs.swap_ns),
            "latency_ns", as_json(server->jobs.latency_ns),
        "pipelines",
            "compiled", as_json(stats.pipelines_compiled),
            "from_disk", as_json(stats.pipelines_from_disk),
        "plans",
            "made", as_json(stats.plans_made),
            "products_tuned", as_json(stats.matmuls_tuned),
        "cache",
            "bytes", as_json(stats.cache_bytes),
        "limits",
            "buffer_bytes", as_json(stats.max_buffer_bytes),
            "binding_bytes", as_json(stats.max_binding_bytes),
        "sees_all", sees_all,
        "tenants", tenants,
        "clients", clients);
}
// clang-format on

vyre_status serve_status(struct client_request *request, struct vyre_error *error) {
    const struct connection *asker = request->connection;
    const struct server *server = asker->server;
    bool sees_all = peer_is_admin(&asker->peer, server->config);
    json_t *tenants = json_array(), *clients = json_array();
    EACH (tenant, &server->tenants.list, struct tenant, link)
        if (sees_all || tenant == asker->tenant)
            tenants = json_extend(tenants, describe_tenant(tenant));
    EACH (connection, &server->connections, struct connection, link)
        if (sees_all || connection->peer.uid == asker->peer.uid)
            clients = json_extend(clients, describe_connection(connection));
    return request_reply_json(request, describe_daemon(server, sees_all, tenants, clients), error);
}
