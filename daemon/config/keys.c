// The keys of the config file, and how their values are read.
#include "daemon/config/keys.h"

#include "daemon/config/quantity.h"
#include "daemon/config/users.h"
#include "daemon/log/log.h"
#include "ir/base/fail.h"
#include "ir/base/nearest.h"

#include <string.h>

enum { NS_PER_MS = 1000 * 1000 };

// How a value is written. USERS, GROUPS and CGROUPS are lists.
enum key_type { COUNT, OCTAL, BYTES, DURATION, MEMORY, WORD, GROUP, USERS, GROUPS, CGROUPS };

struct key {
    const char *name;
    size_t offset; // Of its field, in struct config or struct tenant_section.
    enum key_type type;
    const char *wants;    // Completes the sentence "Give it ...".
    uint64_t least, most; // The range of a number. If `most` is 0, there is no upper bound.
    const char *words[4]; // The choices for a WORD, which are stored as 1, 2 and so on.
    bool may_be_zero;     // A MEMORY may be 0 or 0%, whatever its range is.
};

static bool in_range(const struct key *key, const uint64_t *number) {
    return *number >= key->least && (!key->most || *number <= key->most);
}

static bool read_memory(const struct key *key, const char *text, struct memory_setting *memory) {
    *memory = (struct memory_setting){.is_set = true};
    double percent;
    if (parse_percent(text, &percent))
        memory->percent = percent;
    else if (!parse_bytes(text, &memory->bytes))
        return false;
    if (memory->percent)
        return memory->percent >= 0.01;
    return memory->bytes ? in_range(key, &memory->bytes) : key->may_be_zero;
}

static bool read_word(const struct key *key, const char *text, uint64_t *number) {
    for (size_t i = 0; key->words[i]; i++)
        if (strcasecmp(text, key->words[i]) == 0) {
            *number = i + 1;
            return true;
        }
    return false;
}

static gid_t find_group(const char *name) {
    gid_t group = group_named(name);
    if (group == NO_GROUP)
        log_warning("the config names a group '%s', and there is none", name);
    return group;
}

static bool read_group(const char *text, struct vyre_arena *arena, const char **name) {
    if (!*text || strchr(text, ','))
        return false;
    find_group(text);
    return (*name = vyre_arena_string(arena, text));
}

static bool add_user(const char *name, struct vyre_arena *arena, name_list *users) {
    if (user_named(name) == NO_USER)
        log_warning("the config names a user '%s', and there is none", name);
    return VYRE_PUSH(arena, users, name);
}

// A pattern must start at the root, because a user may give any name to a cgroup below their own.
static bool add_cgroup(char *pattern, struct vyre_arena *arena, name_list *patterns) {
    for (size_t end = strlen(pattern); end > 1 && pattern[end - 1] == '/';)
        pattern[--end] = '\0';
    return *pattern == '/' && VYRE_PUSH(arena, patterns, pattern);
}

// Appends the items of `text`, of which there must be at least one, to a list.
static bool read_list(enum key_type type, const char *text, struct vyre_arena *arena, void *list) {
    char *copy = vyre_arena_string(arena, text), *rest;
    char *item = copy ? strtok_r(copy, ", \t", &rest) : NULL;
    bool ok = item != NULL;
    for (; ok && item; item = strtok_r(NULL, ", \t", &rest))
        ok = type == USERS    ? add_user(item, arena, list)
             : type == GROUPS ? VYRE_PUSH(arena, (group_list *)list, find_group(item))
                              : add_cgroup(item, arena, list);
    return ok;
}

static bool read_value(const struct key *key, const char *text, struct vyre_arena *arena,
                       void *field) {
    switch (key->type) {
    case COUNT:
    case OCTAL:
        return parse_count(text, key->type == OCTAL ? 8 : 10, field) && in_range(key, field);
    case BYTES:
        return parse_bytes(text, field) && in_range(key, field);
    case DURATION:
        return parse_duration(text, field) && in_range(key, field);
    case MEMORY:
        return read_memory(key, text, field);
    case WORD:
        return read_word(key, text, field);
    case GROUP:
        return read_group(text, arena, field);
    default:
        return read_list(key->type, text, arena, field);
    }
}

#define DAEMON(field) offsetof(struct config, field)
#define TENANT(field) offsetof(struct tenant_section, field)
#define SIZE_OR_SHARE "a size of 64KiB or more, such as 8GiB, or a share such as 90%"
#define SIZE_SHARE_OR_ZERO \
    "a size of 64KiB or more, such as 8GiB, a share such as 50%, or 0 for none"

static const struct key daemon_keys[] = {
    {"memory", DAEMON(memory), MEMORY, SIZE_OR_SHARE, .least = 64 << 10},
    {"swap", DAEMON(swap), MEMORY, SIZE_SHARE_OR_ZERO, .least = 64 << 10, .may_be_zero = true},
    {"host_memory", DAEMON(host_memory), MEMORY, SIZE_OR_SHARE, .least = 64 << 10},
    {"cache_size", DAEMON(cache_bytes), BYTES, .wants = "a size, such as 1GiB"},
    {"admin_group", DAEMON(admin_groups), GROUPS, .wants = "names or numbers of groups"},
    {"socket_mode", DAEMON(socket.mode), OCTAL, "an octal mode, such as 0660", .most = 0777},
    {"socket_group", DAEMON(socket.group), GROUP, .wants = "the name or number of one group"},
    {"drain_time", DAEMON(drain_ns), DURATION, .wants = "a time with its unit, such as 5s"},
    {"idle_exit", DAEMON(idle_exit_ns), DURATION,
     .wants = "a time with its unit, such as 10min, or 0 for never"},
    {"client_spin", DAEMON(client_spin_ns), DURATION, "a time of up to 10ms, such as 50us",
     .most = 10 * NS_PER_MS},
    {"hold_clocks", DAEMON(hold_clocks), WORD, "yes or no", .words = {"yes", "no"}},
    {0},
};

static const struct key tenant_keys[] = {
    {"user", TENANT(users), USERS, .wants = "names or numbers of users"},
    {"group", TENANT(groups), GROUPS, .wants = "names or numbers of groups"},
    {"cgroup", TENANT(cgroups), CGROUPS,
     .wants = "paths from the root, such as /system.slice/search.service"},
    {"split", TENANT(split), WORD, "none, user or cgroup", .words = {"none", "user", "cgroup"}},
    {"memory", TENANT(memory), MEMORY, SIZE_OR_SHARE, .least = 64 << 10},
    {"resident", TENANT(resident), MEMORY, SIZE_SHARE_OR_ZERO, .least = 64 << 10,
     .may_be_zero = true},
    {"weight", TENANT(weight), COUNT, "a whole number from 1 to 10000", .least = 1, .most = 10000},
    {"priority", TENANT(priority), WORD, "low, normal or high", .words = {"low", "normal", "high"}},
    {"queue_depth", TENANT(queue_depth), COUNT, "a whole number from 1 to 65536", .least = 1,
     .most = 65536},
    {"connections", TENANT(connections), COUNT, "a whole number from 1", .least = 1},
    {"shared_buffers", TENANT(shared_buffers), COUNT, "a whole number from 1 to 32768", .least = 1,
     .most = 32768},
    {"time_limit", TENANT(time_limit_ns), DURATION, "a time of 1ms or more, such as 500ms",
     .least = NS_PER_MS},
    {0},
};

static const struct key *find_key(const struct key *keys, const char *name) {
    for (const struct key *key = keys; key->name; key++)
        if (strcasecmp(name, key->name) == 0)
            return key;
    return NULL;
}

static vyre_status refuse_key(const char *name, bool in_tenant, struct vyre_error *error) {
    char fix[128];
    struct vyre_nearest nearest = {.wanted = name};
    for (const struct key *key = in_tenant ? tenant_keys : daemon_keys; key->name; key++)
        vyre_nearest_offer(&nearest, key->name);
    if (find_key(in_tenant ? daemon_keys : tenant_keys, name))
        snprintf(fix, sizeof fix, "Move it under [%s].", in_tenant ? "daemon" : "tenant default");
    else
        snprintf(fix, sizeof fix, "Did you mean '%s'?", nearest.best);
    return vyre_fail(error, VYRE_E_FILE, fix, "a [%s] section has no key '%s'",
                     in_tenant ? "tenant" : "daemon", name);
}

static vyre_status refuse_value(const struct key *key, const char *value,
                                struct vyre_error *error) {
    char fix[160];
    struct vyre_nearest nearest = {.wanted = value};
    for (size_t i = 0; key->words[i]; i++)
        vyre_nearest_offer(&nearest, key->words[i]);
    if (nearest.best)
        snprintf(fix, sizeof fix, "Give it %s. Did you mean '%s'?", key->wants, nearest.best);
    else
        snprintf(fix, sizeof fix, "Give it %s.", key->wants);
    return vyre_fail(error, VYRE_E_FILE, fix, "%s cannot be '%s'", key->name, value);
}

bool config_key_is_list(const char *name) {
    const struct key *key = find_key(tenant_keys, name);
    key = key ? key : find_key(daemon_keys, name);
    return key && (key->type == USERS || key->type == GROUPS || key->type == CGROUPS);
}

vyre_status config_set(struct config *config, struct tenant_section *tenant, const char *name,
                       const char *value, struct vyre_error *error) {
    const struct key *key = find_key(tenant ? tenant_keys : daemon_keys, name);
    if (!key)
        return refuse_key(name, tenant != NULL, error);
    char *section = tenant ? (char *)tenant : (char *)config;
    if (read_value(key, value, &config->arena, section + key->offset))
        return VYRE_OK;
    return config->arena.failed ? vyre_out_of_memory(error) : refuse_value(key, value, error);
}
