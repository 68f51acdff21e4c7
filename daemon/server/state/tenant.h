// Tenants: the sets of connections that share limits.
#pragma once

#include "daemon/server/state/counts.h"
#include "daemon/server/state/peer.h"
#include "ir/base/link.h"

struct tenant {
    struct link link;
    uint64_t id;
    struct account *account;
    const struct tenant_section *settings; // Points into the config.
    size_t connections; // tenant_join() adds a connection, and connection_close() subtracts it.
    struct job_counts jobs;

    // A tenant has one large request decoded at a time, while its other connections queue here.
    bool decoding;
    struct list waiting_to_decode;

    // These two identify the tenant. `member` is a user or a cgroup if the section is split.
    char *section, *member;
    char *name; // For people to read.
};

struct tenants {
    // Set by the daemon.
    struct engine *engine;
    const struct config *config;
    size_t most_connections_each; // Keeps one tenant from taking every file descriptor.

    struct list list;
    uint64_t last_id;
};

// The first section that the peer matches. Cuts its cgroup's `path` down to the part that matched.
const struct tenant_section *section_for(const struct config *config, const struct peer *peer,
                                         char *path);

// Counts a new connection in the peer's tenant, which it makes if need be. Fails at its limit.
vyre_status tenant_join(struct tenants *all, const struct peer *peer, struct tenant **out,
                        struct vyre_error *error);

// After a reload, gives each tenant its section's new settings, or the defaults if that has gone.
void tenants_reconfigure(struct tenants *all);
void tenants_free(struct tenants *all);

static inline enum priority to_engine_priority(uint64_t priority) {
    return (enum priority)((int)priority - WIRE_PRIORITY_NORMAL);
}
