// Describes the daemon as JSON. An ordinary user sees their own details, and totals for the rest.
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
        "id", AS_JSON(tenant->id),
        "name", json_text(tenant->name),
        "weight", AS_JSON(tenant->settings->weight),
        "priority", priority_name(tenant->settings->priority),
        "connections", AS_JSON(tenant->connections),
        "connection_limit", AS_JSON(tenant->settings->connections),
        "memory_bytes", AS_JSON(usage.device_bytes + usage.host_bytes),
        "device_bytes", AS_JSON(usage.device_bytes),
        "host_bytes", AS_JSON(usage.host_bytes),
        "memory_limit", AS_JSON(usage.memory_limit),
        "resident_bytes", AS_JSON(usage.resident_bytes),
        "swapped_bytes", AS_JSON(usage.swapped_bytes),
        "swap_in_bytes", AS_JSON(usage.swap_in_bytes),
        "swap_out_bytes", AS_JSON(usage.swap_out_bytes),
        "device_ns", AS_JSON(usage.device_ns),
        "queued", AS_JSON(usage.jobs_queued),
        "queue_depth", AS_JSON(tenant->settings->queue_depth),
        "jobs_done", AS_JSON(tenant->jobs.done),
        "jobs_failed", AS_JSON(tenant->jobs.failed),
        "queue_ns", AS_JSON(tenant->jobs.queue_ns),
        "compile_ns", AS_JSON(tenant->jobs.compile_ns),
        "swap_ns", AS_JSON(tenant->jobs.swap_ns),
        "latency_ns", AS_JSON(tenant->jobs.latency_ns),
        "suspended", usage.suspended);
}

static json_t *describe_connection(const struct connection *connection) {
    struct stream_usage usage;
    stream_usage(connection->stream, &usage);
    uint64_t priority = VYRE_MIN(connection->priority, connection->tenant->settings->priority);
    return json_pack("{sI sI so ss so ss sI sI sI sI sI sI sI sI sI}",
        "id", AS_JSON(connection->id),
        "pid", AS_JSON(connection->peer.pid),
        "user", json_text(connection->peer.user),
        "name", connection->name,
        "tenant", json_text(connection->tenant->name),
        "priority", priority_name(priority),
        "memory_bytes", AS_JSON(connection->buffer_bytes),
        "device_ns", AS_JSON(usage.device_ns),
        "queued", AS_JSON(usage.jobs_queued),
        "jobs_done", AS_JSON(connection->jobs.done),
        "jobs_failed", AS_JSON(connection->jobs.failed),
        "queue_ns", AS_JSON(connection->jobs.queue_ns),
        "compile_ns", AS_JSON(connection->jobs.compile_ns),
        "swap_ns", AS_JSON(connection->jobs.swap_ns),
        "latency_ns", AS_JSON(connection->jobs.latency_ns));
}

static json_t *describe_daemon(const struct server *server, bool sees_all, json_t *tenants,
                               json_t *clients) {
    struct engine_stats stats;
    engine_stats(server->engine, &stats);
    return json_pack("{ss sI sI ss s{so ss so ss sI sb sb ss*} sI"
                     " s{sI sI sI sI sI sI sI sI sI sI} s{sI sI sI sI sI sI sI sI sI sI sI sI}"
                     " s{sI sI} s{sI sI} s{sI} s{sI sI} sb so so}",
        "version", VYRE_VERSION,
        "uptime_ns", AS_JSON(uv_hrtime() - server->started_ns),
        "restarts", AS_JSON(server->restarts),
        "health", server_is_stalled(server) ? "stalled" : "ready",
        "device",
            "name", json_text(stats.device->name),
            "kind", stats.device->is_cpu ? "cpu" : "gpu",
            "driver", json_text(stats.device->driver),
            "uuid", stats.device->uuid,
            "memory_bytes", AS_JSON(stats.device->memory_bytes),
            "imports_memory", stats.imports_memory,
            "tensor_cores", !stats.matrices_lack,
            "no_tensor_cores_because", stats.matrices_lack,
        "connections", AS_JSON(server->connection_count),
        "memory",
            "buffer_bytes", AS_JSON(stats.buffer_bytes),
            "scratch_bytes", AS_JSON(stats.scratch_bytes),
            "allocated_bytes", AS_JSON(stats.allocated_bytes),
            "limit_bytes", AS_JSON(stats.memory_limit),
            "swapped_bytes", AS_JSON(stats.swapped_bytes),
            "swap_held_bytes", AS_JSON(stats.swap_held_bytes),
            "swap_limit_bytes", AS_JSON(stats.swap_limit),
            "host_bytes", AS_JSON(stats.host_bytes),
            "host_limit_bytes", AS_JSON(stats.host_limit),
            "compacted_bytes", AS_JSON(stats.compacted_bytes),
        "jobs",
            "done", AS_JSON(server->jobs.done),
            "failed", AS_JSON(server->jobs.failed),
            "merged", AS_JSON(server->jobs.merged),
            "queued", AS_JSON(stats.jobs_queued),
            "launches", AS_JSON(stats.launches),
            "submissions", AS_JSON(stats.submissions),
            "weaves", AS_JSON(stats.interleaved),
            "device_ns", AS_JSON(stats.device_ns),
            "queue_ns", AS_JSON(server->jobs.queue_ns),
            "compile_ns", AS_JSON(server->jobs.compile_ns),
            "swap_ns", AS_JSON(server->jobs.swap_ns),
            "latency_ns", AS_JSON(server->jobs.latency_ns),
        "pipelines",
            "compiled", AS_JSON(stats.pipelines_compiled),
            "from_disk", AS_JSON(stats.pipelines_from_disk),
        "plans",
            "made", AS_JSON(stats.plans_made),
            "products_tuned", AS_JSON(stats.matmuls_tuned),
        "cache",
            "bytes", AS_JSON(stats.cache_bytes),
        "limits",
            "buffer_bytes", AS_JSON(stats.max_buffer_bytes),
            "binding_bytes", AS_JSON(stats.max_binding_bytes),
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
