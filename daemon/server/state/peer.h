// Identifies the process at the other end of a socket, from what the kernel reports.
#pragma once

#include "daemon/config/config.h"
#include "ir/base/map.h"

struct peer {
    pid_t pid; // 0 if the process is outside the daemon's pid namespace.
    uid_t uid;
    gid_t gid;
    group_list groups; // The supplementary groups.
    const char *user;  // The user's name, or else number. The user cache owns the text.
    int pidfd;         // Readable once the process has ended; or -1.
};

// Caches users' names, because a look-up may go to a directory server. Starts zeroed.
struct user_cache {
    struct vyre_arena arena;
    struct vyre_map numbers;
    VYRE_LIST(const char *) names;
};

// On failure the peer still needs peer_free().
vyre_status peer_identify(int socket, struct user_cache *users, struct peer *peer,
                          struct vyre_error *error);
void peer_free(struct peer *peer);

// The peer's path in the unified hierarchy, such as "/system.slice/a.service", or "" if unknown.
void peer_cgroup(const struct peer *peer, char *path, size_t size);

bool peer_in_group(const struct peer *peer, gid_t group);
bool peer_in_any(const struct peer *peer, const group_list *groups);
// Administrators are root, the daemon's own user, and the members of the config's `admin_group`.
bool peer_is_admin(const struct peer *peer, const struct config *config);
// Whether `text` is the user's name or number.
bool names_user(const char *text, uid_t uid, const char *name);
