// Sorts peers into tenants, and gives those their limits.
#include "daemon/server/tenant.h"

#include "daemon/server/server.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// --- Matching

static bool matches_user(const struct names *users, const struct peer *peer) {
    for (size_t i = 0; i < users->count; i++)
        if (names_user(users->items[i], peer->uid, peer->user))
            return true;
    return !users->count;
}

// A pattern takes in all that lies below what it matches.
static bool matches_cgroup(const struct names *patterns, char *path) {
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        if (fnmatch(pattern, path, CGROUP_MATCHING) != 0)
            continue;
        char *end = path;
        for (const char *slash = pattern; slash; slash = strchr(slash + 1, '/'))
            end = strchrnul(end + 1, '/');
        *end = '\0';
        return true;
    }
    return !patterns->count;
}

const struct tenant_section *section_for(const struct config *config, const struct peer *peer,
                                         char *path) {
    for (uint32_t i = 0; i < config->tenants.count; i++) {
        const struct tenant_section *section = &config->tenants.items[i];
        if (matches_user(&section->users, peer) &&
            (!section->groups.count || peer_in_any(peer, &section->groups)) &&
            matches_cgroup(&section->cgroups, path))
            return section;
    }
    return &config->defaults;
}

static bool needs_cgroups(const struct config *config) {
    for (uint32_t i = 0; i < config->tenants.count; i++)
        if (config->tenants.items[i].cgroups.count ||
            config->tenants.items[i].split == SPLIT_CGROUP)
            return true;
    return config->defaults.split == SPLIT_CGROUP;
}

// --- Life

static struct vyre_account_limits limits_of(const struct server *server,
                                            const struct tenant_section *section) {
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    uint64_t share = (uint64_t)((double)stats.memory_limit * section->memory.percent / 100);
    return (struct vyre_account_limits){.weight = (uint32_t)section->weight,
                                        .priority = as_urgency(section->priority),
                                        .memory_bytes = share ? share : section->memory.bytes,
                                        .time_limit_ns = section->time_limit_ns,
                                        .imports = (uint32_t)section->shared_buffers};
}

static void destroy_tenant(struct server *server, struct tenant *tenant) {
    list_remove(&server->tenants, &tenant->link);
    vyre_account_release(tenant->account);
    free(tenant->section);
    free(tenant->member);
    free(tenant->name);
    free(tenant);
}

static struct tenant *create_tenant(struct server *server, const struct tenant_section *section,
                                    const char *member) {
    struct tenant *tenant = calloc(1, sizeof *tenant);
    if (!tenant)
        return NULL;
    list_append(&server->tenants, &tenant->link);
    tenant->id = ++server->last_tenant_id;
    struct vyre_account_limits limits = limits_of(server, section);
    tenant->account = vyre_account_create(server->engine, &limits);
    tenant->settings = section;
    tenant->section = strdup(section->name);
    tenant->member = strdup(member);
    const char *prefix = section == &server->config->defaults && *member ? "" : section->name;
    if (asprintf(&tenant->name, "%s%s%s", prefix, *prefix && *member ? ":" : "", member) < 0)
        tenant->name = NULL;
    if (tenant->account && tenant->section && tenant->member && tenant->name)
        return tenant;
    destroy_tenant(server, tenant);
    return NULL;
}

// Jobs and containers come and go without end, so tenants that hold nothing are not kept for ever.
static void forget_idle_tenants(struct server *server) {
    enum { KEPT = 64 };
    size_t idle = 0;
    EACH (tenant, &server->tenants, struct tenant, link) {
        struct vyre_account_usage usage;
        vyre_account_usage(tenant->account, &usage);
        if (!tenant->connections && !tenant->decoding && !usage.device_bytes && !usage.host_bytes &&
            !usage.suspended && ++idle > KEPT)
            destroy_tenant(server, tenant);
    }
}

static struct tenant *tenant_for(struct server *server, const struct peer *peer) {
    char cgroup[PATH_MAX] = "";
    if (needs_cgroups(server->config))
        peer_cgroup(peer, cgroup, sizeof cgroup);
    const struct tenant_section *section = section_for(server->config, peer, cgroup);
    const char *member = "";
    if (section->split == SPLIT_USER || section->split == SPLIT_CGROUP)
        member = section->split == SPLIT_CGROUP && *cgroup ? cgroup : peer->user;

    EACH (tenant, &server->tenants, struct tenant, link)
        if (strcmp(tenant->section, section->name) == 0 && strcmp(tenant->member, member) == 0)
            return tenant;
    forget_idle_tenants(server);
    return create_tenant(server, section, member);
}

vyre_status tenant_join(struct server *server, const struct peer *peer, struct tenant **out,
                        struct vyre_error *error) {
    struct tenant *tenant = tenant_for(server, peer);
    if (!tenant)
        return vyre_out_of_memory(error);
    size_t limit = VYRE_MIN(tenant->settings->connections, server->most_connections_each);
    if (tenant->connections >= limit)
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Close some, share one between threads, or have `connections` raised.",
                         "tenant '%s' has %zu connections open, and its limit is %zu", tenant->name,
                         tenant->connections, limit);
    tenant->connections++;
    *out = tenant;
    return VYRE_OK;
}

void tenant_leave(struct tenant *tenant) {
    tenant->connections--;
}

void tenants_reconfigure(struct server *server) {
    const struct config *config = server->config;
    EACH (tenant, &server->tenants, struct tenant, link) {
        tenant->settings = &config->defaults;
        for (uint32_t i = 0; i < config->tenants.count; i++)
            if (strcmp(config->tenants.items[i].name, tenant->section) == 0)
                tenant->settings = &config->tenants.items[i];
        struct vyre_account_limits limits = limits_of(server, tenant->settings);
        vyre_account_set_limits(tenant->account, &limits);
    }
}

void tenants_free(struct server *server) {
    EACH (tenant, &server->tenants, struct tenant, link)
        destroy_tenant(server, tenant);
}
