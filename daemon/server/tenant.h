// Tenants: the sets of connections that share limits.
#pragma once

#include "daemon/server/counts.h"
#include "daemon/server/peer.h"
#include "ir/base/link.h"

struct server;

struct tenant {
    struct link link;
    uint64_t id;
    struct vyre_account *account;
    const struct tenant_section *settings; // In the server's config.
    size_t connections;
    struct job_counts jobs;

    // One large request at a time is decoded on a worker, and its other connections wait in line.
    bool decoding;
    struct list waiting_to_decode;

    char *section; // With `member`, which is empty unless the section is split, its identity.
    char *member;
    char *name; // For people.
};

// The first section that a peer matches. For a cgroup, `path` is cut down to the part that matched.
const struct tenant_section *section_for(const struct config *config, const struct peer *peer,
                                         char *path);

// Counts a new connection in the peer's tenant, unless that has too many.
vyre_status tenant_join(struct server *server, const struct peer *peer, struct tenant **out,
                        struct vyre_error *error);
void tenant_leave(struct tenant *tenant);

// Gives each tenant its section's settings in the server's new config, or else the defaults.
void tenants_reconfigure(struct server *server);
void tenants_free(struct server *server);

static inline vyre_urgency as_urgency(uint64_t priority) {
    return (vyre_urgency)((int)priority - PRIORITY_NORMAL);
}
