// The state that all connections share. It belongs to the loop's thread; monitor.h has exceptions.
#pragma once

#include "daemon/process/monitor.h"
#include "daemon/server/state/tenant.h"
#include "daemon/sharing/handoff.h"
#include "daemon/sharing/publications.h"
#include "ir/base/units.h"
#include "proto/pool.h"

struct server {
    // Set by the daemon, which owns what these point to.
    uv_loop_t *loop;
    const struct config *config; // A reload changes what it holds.
    struct monitor *monitor;
    struct engine *engine;
    const struct vyre_device_info *device;
    uint64_t started_ns;
    unsigned restarts;
    bool on_demand;                      // It is a user's own, which a client started.
    bool stopping;                       // No more requests are taken.
    void (*disconnected)(void *context); // Called after each connection has closed.
    void *context;

    struct user_cache users;
    struct tenants tenants;
    struct publications publications;
    struct handoffs handoffs;
    struct job_counts jobs;

    struct list connections;
    size_t connection_count;
    uint64_t last_connection_id;
    struct list runnable;     // Connections that may have requests to take or replies to send.
    struct list yielded;      // Connections that have used up their time in this loop iteration.
    uv_idle_t next_iteration; // Makes those runnable again.
    struct vyre_pool pool;    // For the small request that is being served.
};

// Whether the device has held a submission for a second longer than its time limits can explain.
static inline bool server_is_stalled(const struct server *server) {
    return engine_progress(server->engine).overdue_ns > SECOND;
}
