// Who is at the other end of a socket, as the kernel tells it.
#pragma once

#include "daemon/config/config.h"
#include "ir/base/map.h"

struct peer {
    pid_t pid; // 0 if it is outside our pid namespace.
    uid_t uid;
    gid_t gid;
    struct groups groups; // Besides `gid`.
    const char *user;     // Its name, or its number if it has none. Lasts with the directory.
    int pidfd;            // Readable once the process has ended; or -1.
};

// Users' names, remembered because a look-up may ask a server. Starts zeroed.
struct directory {
    struct vyre_arena arena;
    struct vyre_map numbers;
    VYRE_LIST(const char *) names;
};

// On failure the peer still needs peer_free().
vyre_status peer_identify(int socket, struct directory *directory, struct peer *peer,
                          struct vyre_error *error);
void peer_free(struct peer *peer);

// Its path in the unified hierarchy, such as "/system.slice/a.service"; empty if it is unknown.
void peer_cgroup(const struct peer *peer, char *path, size_t size);

bool peer_in_group(const struct peer *peer, gid_t group);
bool peer_in_any(const struct peer *peer, const struct groups *groups);
// Whether `text` is the user's name or number.
bool names_user(const char *text, uid_t uid, const char *name);
