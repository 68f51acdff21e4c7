// The running daemon. One thread, its loop's, owns everything here; monitor.h has the exceptions.
#pragma once

#include "daemon/server/listener.h"
#include "daemon/server/monitor.h"
#include "daemon/server/restart.h"
#include "daemon/server/service.h"
#include "daemon/server/tenant.h"
#include "proto/pool.h"

struct server_params {
    const char *socket, *device;
    const char *cache_dir, *config_path, *testing; // Each may be NULL.
    bool looks_for_config; // No path was named, so each load looks in the usual places.
    // For a restart. NULL if the process is not the daemon's own: a lost device then ends it.
    char *const *argv;
};

// Serves until a signal. False, once it has logged why, if all did not end well. It does not return
// if the device is lost, or if a stop runs out of time.
bool server_run(const struct server_params *params);

struct server {
    const struct server_params *params;
    struct config *config;
    uv_loop_t loop;
    struct vyre_engine *engine;

    struct listener listener;
    uv_poll_t listener_poll;
    struct service service;
    struct monitor monitor;
    struct handover handover; // From before the last restart.
    uv_timer_t drain_timer;
    struct vyre_error ending; // Set once it takes no more requests: what clients will be told.
    bool closed;

    struct directory directory;
    struct list tenants;
    struct list connections;
    struct list unsettled; // Connections with something to send or to resume.
    struct list yielded;   // Those that have had their share of this turn of the loop...
    uv_idle_t next_turn;   // ...until this runs.
    size_t connection_count;
    size_t most_connections_each; // So that one tenant cannot take every descriptor.
    uint64_t last_connection_id, last_tenant_id;

    struct list publications, claims, offers;

    struct job_counts jobs;
    uint64_t started_ns;
    struct vyre_pool pool; // For the request in hand.
};

// Logs `news`, takes no more requests, and closes once the jobs under way have had their time.
void server_stop(struct server *server, const char *news);
// What clients are told of that.
void server_describe_stop(struct vyre_error *why);
void server_reload(struct server *server);

// "ready" or "stalled".
const char *server_health(const struct server *server);

// Root, the daemon's own user, and the config's `admin_group`.
bool server_is_admin(const struct server *server, const struct peer *peer);
