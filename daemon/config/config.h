// The daemon's settings, as read from its config file. docs/daemon.md describes its keys.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/string.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/types.h>
#include <vyre/error.h>

// At most one of `bytes` and `percent` is above 0.
struct memory_setting {
    bool is_set; // Otherwise the default applies.
    uint64_t bytes;
    double percent;
};

typedef VYRE_LIST(const char *) name_list;
// A group that does not exist is kept as NO_GROUP, so that it matches nobody.
typedef VYRE_LIST(gid_t) group_list;

enum config_switch { SWITCH_YES = 1, SWITCH_NO };
enum split { SPLIT_NONE = 1, SPLIT_USER, SPLIT_CGROUP };
enum wire_priority {
    WIRE_PRIORITY_LOW = 1,
    WIRE_PRIORITY_NORMAL,
    WIRE_PRIORITY_HIGH
}; // As on the wire.

// The flags for fnmatch() that make a pattern match a cgroup and every cgroup below it.
#define CGROUP_MATCHING (FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE)

// A [tenant] section. Any limit that the file leaves out is copied from [tenant default].
struct tenant_section {
    const char *name;

    // A peer must be in each of these lists that is not empty.
    name_list users, cgroups;
    group_list groups;
    uint64_t split;

    struct memory_setting memory, resident; // A percentage refers to the daemon's `memory`.
    uint64_t weight, queue_depth, connections, shared_buffers;
    uint64_t priority;
    uint64_t time_limit_ns; // 0 for the device's default.
};

#define CONFIG_UNSET UINT64_MAX

// The socket's mode and group, as the file gives them. server/listener.c has the defaults.
struct socket_access {
    uint64_t mode;     // Or CONFIG_UNSET.
    const char *group; // Or NULL.
};

struct config {
    struct vyre_arena arena;
    struct vyre_string text; // The file's text, which a restart reads in place of the file.

    struct memory_setting memory, swap, host_memory;
    uint64_t cache_bytes, client_spin_ns; // Either may be CONFIG_UNSET.
    uint64_t drain_ns;
    uint64_t idle_exit_ns; // 0 for never, or CONFIG_UNSET.
    struct socket_access socket;
    uint64_t hold_clocks;
    group_list admin_groups;

    struct tenant_section defaults;           // [tenant default]
    VYRE_LIST(struct tenant_section) tenants; // In the file's order.
};

// A NULL path gives the defaults. An error carries the number of the line that caused it. Unknown
// users and groups, which may be made later, and settings with no effect only cause warnings.
vyre_status config_load(const char *path, struct config *config, struct vyre_error *error);
// Like config_load(), but reads an open file.
vyre_status config_read(FILE *file, struct config *config, struct vyre_error *error);
void config_free(struct config *config);
