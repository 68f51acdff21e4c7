// Sorts peers into tenants, and gives each tenant its limits.
#include "daemon/server/state/tenant.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

// --- Matching

static bool matches_user(const name_list *users, const struct peer *peer) {
    for (size_t i = 0; i < users->count; i++)
        if (names_user(users->items[i], peer->uid, peer->user))
            return true;
    return !users->count;
}

// A pattern matches a cgroup and all below it. On a match, `path` is cut to the pattern's depth.
static bool matches_cgroup(const name_list *patterns, char *path) {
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

// --- Creating and destroying

static uint64_t bytes_of(const struct memory_setting *setting, uint64_t whole) {
    return setting->percent ? vyre_percent_of(whole, setting->percent) : setting->bytes;
}

static struct account_limits limits_of(const struct tenants *all,
                                       const struct tenant_section *section) {
    struct engine_stats stats;
    engine_stats(all->engine, &stats);
    return (struct account_limits){.weight = (uint32_t)section->weight,
                                   .priority = to_engine_priority(section->priority),
                                   .memory_bytes = bytes_of(&section->memory, stats.memory_limit),
                                   .resident_bytes =
                                       bytes_of(&section->resident, stats.memory_limit),
                                   .time_limit_ns = section->time_limit_ns,
                                   .imports = (uint32_t)section->shared_buffers};
}

static void destroy_tenant(struct tenants *all, struct tenant *tenant) {
    list_remove(&all->list, &tenant->link);
    account_release(tenant->account);
    free(tenant->section);
    free(tenant->member);
    free(tenant->name);
    free(tenant);
}

static struct tenant *create_tenant(struct tenants *all, const struct tenant_section *section,
                                    const char *member) {
    struct tenant *tenant = calloc(1, sizeof *tenant);
    if (!tenant)
        return NULL;
    list_append(&all->list, &tenant->link);
    tenant->id = ++all->last_id;
    struct account_limits limits = limits_of(all, section);
    tenant->account = account_create(all->engine, &limits);
    tenant->settings = section;
    tenant->section = strdup(section->name);
    tenant->member = strdup(member);
    const char *prefix = section == &all->config->defaults && *member ? "" : section->name;
    if (asprintf(&tenant->name, "%s%s%s", prefix, *prefix && *member ? ":" : "", member) < 0)
        tenant->name = NULL;
    if (tenant->account && tenant->section && tenant->member && tenant->name)
        return tenant;
    destroy_tenant(all, tenant);
    return NULL;
}

// Each batch job or container may be a new tenant, so only a few that hold nothing are kept.
static void forget_idle_tenants(struct tenants *all) {
    enum { KEPT = 64 };
    size_t idle = 0;
    EACH (tenant, &all->list, struct tenant, link) {
        struct account_usage usage;
        account_usage(tenant->account, &usage);
        if (!tenant->connections && !tenant->decoding && !usage.device_bytes && !usage.host_bytes &&
            !usage.suspended && ++idle > KEPT)
            destroy_tenant(all, tenant);
    }
}

static struct tenant *tenant_for(struct tenants *all, const struct peer *peer) {
    char cgroup[PATH_MAX] = "";
    if (needs_cgroups(all->config))
        peer_cgroup(peer, cgroup, sizeof cgroup);
    const struct tenant_section *section = section_for(all->config, peer, cgroup);
    const char *member = "";
    if (section->split == SPLIT_USER || section->split == SPLIT_CGROUP)
        member = section->split == SPLIT_CGROUP && *cgroup ? cgroup : peer->user;

    EACH (tenant, &all->list, struct tenant, link)
        if (strcmp(tenant->section, section->name) == 0 && strcmp(tenant->member, member) == 0)
            return tenant;
    forget_idle_tenants(all);
    return create_tenant(all, section, member);
}

vyre_status tenant_join(struct tenants *all, const struct peer *peer, struct tenant **out,
                        struct vyre_error *error) {
    struct tenant *tenant = tenant_for(all, peer);
    if (!tenant)
        return vyre_out_of_memory(error);
    size_t limit = VYRE_MIN(tenant->settings->connections, all->most_connections_each);
    if (tenant->connections >= limit)
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Close some, share one between threads, or have `connections` raised.",
                         "tenant '%s' has %zu connections open, and its limit is %zu", tenant->name,
                         tenant->connections, limit);
    tenant->connections++;
    *out = tenant;
    return VYRE_OK;
}

void tenants_reconfigure(struct tenants *all) {
    const struct config *config = all->config;
    EACH (tenant, &all->list, struct tenant, link) {
        tenant->settings = &config->defaults;
        for (uint32_t i = 0; i < config->tenants.count; i++)
            if (strcmp(config->tenants.items[i].name, tenant->section) == 0)
                tenant->settings = &config->tenants.items[i];
        struct account_limits limits = limits_of(all, tenant->settings);
        account_set_limits(tenant->account, &limits);
    }
}

void tenants_free(struct tenants *all) {
    EACH (tenant, &all->list, struct tenant, link)
        destroy_tenant(all, tenant);
}
