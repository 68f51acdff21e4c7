// The config file. docs/daemon.md describes its keys.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/string.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/types.h>
#include <vyre/error.h>

// One of the two is set, or neither.
struct memory_setting {
    uint64_t bytes;
    double percent;
};

struct names {
    const char **items;
    size_t count;
};

// Groups that do not exist are counted, and match nobody.
struct groups {
    gid_t *items;
    size_t count;
};

enum answer { ANSWER_YES = 1, ANSWER_NO };
enum split { SPLIT_NONE = 1, SPLIT_USER, SPLIT_CGROUP };
enum priority { PRIORITY_LOW = 1, PRIORITY_NORMAL, PRIORITY_HIGH }; // As on the wire.

// The flags of fnmatch() for a cgroup pattern, which takes in all that lies below what it matches.
#define CGROUP_MATCHING (FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE)

// Once the file is loaded, a setting that a section leaves out holds the default section's.
struct tenant_section {
    const char *name;

    // A peer must be in each of these lists that is not empty.
    struct names users, cgroups;
    struct groups groups;
    uint64_t split;

    struct memory_setting memory; // A percentage is of the daemon's.
    uint64_t weight, queue_depth, connections, shared_buffers;
    uint64_t priority;
    uint64_t time_limit_ns; // 0 for the device's default.
};

#define CONFIG_UNSET UINT64_MAX

// As the file gives it. daemon/server/access.c has the defaults.
struct socket_access {
    uint64_t mode;     // Or CONFIG_UNSET.
    const char *group; // Or NULL.
};

struct config {
    struct vyre_arena arena;
    struct vyre_string text; // What it was read from, for a restart to read again.

    struct memory_setting memory;
    uint64_t cache_bytes; // Or CONFIG_UNSET, as is the next.
    uint64_t client_spin_ns;
    uint64_t drain_ns;
    uint64_t idle_exit_ns; // 0 for never.
    struct socket_access socket;
    uint64_t hold_clocks;
    struct groups admin_groups;

    struct tenant_section fallback;
    VYRE_LIST(struct tenant_section) tenants; // In the file's order.
};

// A NULL path gives the defaults. An error has the line that caused it. Users and groups that do
// not exist are logged as warnings, since they may be made later; so are settings with no effect.
vyre_status config_load(const char *path, struct config *config, struct vyre_error *error);
// The same, from an open file.
vyre_status config_read(FILE *file, struct config *config, struct vyre_error *error);
void config_free(struct config *config);
