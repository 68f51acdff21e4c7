// Finds tenant sections that cannot apply, because an earlier one takes their clients first.
#include "daemon/config/shadow.h"

#include "daemon/config/users.h"
#include "daemon/log/log.h"

#include <string.h>

// A subset of a section's clients: those with one given user, group and cgroup from its lists.
struct clients {
    const char *user, *cgroup; // Or NULL.
    uid_t uid;
    gid_t group; // Or NO_GROUP.
};

// A section, with the ids of its users, which may be slow to look up.
struct resolved_section {
    const struct tenant_section *section;
    uid_t *uids;
};

static bool takes_user(const struct resolved_section *earlier, const struct clients *clients) {
    const name_list *users = &earlier->section->users;
    for (size_t i = 0; clients->user && i < users->count; i++)
        if (clients->uid == NO_USER ? strcmp(users->items[i], clients->user) == 0
                                    : earlier->uids[i] == clients->uid)
            return true;
    return !users->count;
}

static bool takes_group(const group_list *groups, const struct clients *clients) {
    for (size_t i = 0; i < groups->count; i++)
        if (groups->items[i] != NO_GROUP &&
            (groups->items[i] == clients->group ||
             (clients->uid != NO_USER && user_has_group(clients->uid, groups->items[i]))))
            return true;
    return !groups->count;
}

static bool takes_cgroup(const name_list *patterns, const struct clients *clients) {
    for (size_t i = 0; clients->cgroup && i < patterns->count; i++)
        if (strcmp(patterns->items[i], clients->cgroup) == 0 ||
            fnmatch(patterns->items[i], clients->cgroup, CGROUP_MATCHING) == 0)
            return true;
    return !patterns->count;
}

static void warn(const char *earlier, const char *later, const struct clients *clients) {
    char who[256];
    if (clients->user)
        snprintf(who, sizeof who, "the user '%s'", clients->user);
    else if (clients->cgroup)
        snprintf(who, sizeof who, "the cgroup %s", clients->cgroup);
    else
        snprintf(who, sizeof who, "the group %u", clients->group);
    log_warning("[tenant %s] does not apply to %s, because [tenant %s] matches first. Merge the "
                "two, or put the narrower one first",
                later, who, earlier);
}

// Warns if one of the sections from `first` up to `later` takes all of these clients.
static bool is_taken(const struct resolved_section *first, const struct resolved_section *later,
                     const struct clients *clients) {
    for (const struct resolved_section *earlier = first; earlier < later; earlier++) {
        if (takes_user(earlier, clients) && takes_cgroup(&earlier->section->cgroups, clients) &&
            takes_group(&earlier->section->groups, clients)) {
            warn(earlier->section->name, later->section->name, clients);
            return true;
        }
    }
    return false;
}

// Tries each combination of a group and a cgroup, and warns once at most.
static void check_user(const struct resolved_section *first, const struct resolved_section *later,
                       struct clients clients) {
    const group_list *groups = &later->section->groups;
    const name_list *cgroups = &later->section->cgroups;
    for (size_t g = 0; !g || g < groups->count; g++) {
        for (size_t c = 0; !c || c < cgroups->count; c++) {
            clients.group = groups->count ? groups->items[g] : NO_GROUP;
            clients.cgroup = cgroups->count ? cgroups->items[c] : NULL;
            if (is_taken(first, later, &clients))
                return;
        }
    }
}

bool warn_of_shadowed_sections(const struct config *config) {
    struct vyre_arena arena = {0};
    struct resolved_section *all = VYRE_NEW(&arena, struct resolved_section, config->tenants.count);
    for (uint32_t i = 0; all && i < config->tenants.count; i++) {
        const name_list *users = &config->tenants.items[i].users;
        uid_t *uids = VYRE_NEW(&arena, uid_t, users->count);
        if (!uids)
            break;
        all[i] = (struct resolved_section){&config->tenants.items[i], uids};
        for (size_t u = 0; u < users->count; u++) {
            uids[u] = user_named(users->items[u]);
            check_user(all, &all[i], (struct clients){.user = users->items[u], .uid = uids[u]});
        }
        if (!users->count)
            check_user(all, &all[i], (struct clients){.uid = NO_USER});
    }
    bool done = !arena.failed;
    vyre_arena_free(&arena);
    return done;
}
