// Identifies the process at the other end of a socket.
#include "daemon/server/state/peer.h"

#include "daemon/config/quantity.h"
#include "ir/base/fail.h"

#include <errno.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 // Linux 6.5
#endif

// Returns NULL if memory ran out.
static const char *user_name(struct user_cache *users, uid_t uid) {
    uint32_t *number = vyre_map_at(&users->numbers, &users->arena, &uid, sizeof uid);
    if (number && !*number) {
        char digits[16];
        snprintf(digits, sizeof digits, "%u", uid);
        const struct passwd *entry = getpwuid(uid);
        const char *name = vyre_arena_string(&users->arena, entry ? entry->pw_name : digits);
        if (name && VYRE_PUSH(&users->arena, &users->names, name))
            *number = users->names.count;
    }
    return number && *number ? users->names.items[*number - 1] : NULL;
}

// Returns false if memory ran out. The list stays empty if the kernel cannot report the groups.
static bool read_groups(int socket, group_list *groups) {
    socklen_t size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE || !size)
        return true;
    if (!(groups->items = malloc(size)))
        return false;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups->items, &size) == 0)
        groups->count = size / sizeof(gid_t);
    return true;
}

static int open_pidfd(int socket, pid_t pid) {
    int fd = -1;
    socklen_t size = sizeof fd;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &fd, &size) == 0)
        return fd;
    return errno == ENOPROTOOPT && pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

vyre_status peer_identify(int socket, struct user_cache *users, struct peer *peer,
                          struct vyre_error *error) {
    *peer = (struct peer){.pidfd = -1};
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
        return vyre_fail(error, VYRE_E_PERMISSION, "Connect through a Unix socket.",
                         "the kernel does not say who you are: %s", strerror(errno));
    peer->pid = credentials.pid;
    peer->uid = credentials.uid;
    peer->gid = credentials.gid;
    peer->pidfd = open_pidfd(socket, peer->pid);
    peer->user = user_name(users, peer->uid);
    return peer->user && read_groups(socket, &peer->groups) ? VYRE_OK : vyre_out_of_memory(error);
}

void peer_free(struct peer *peer) {
    if (peer->pidfd >= 0)
        close(peer->pidfd);
    free(peer->groups.items);
}

void peer_cgroup(const struct peer *peer, char *path, size_t size) {
    *path = '\0';
    char name[32], line[4096];
    snprintf(name, sizeof name, "/proc/%d/cgroup", peer->pid);
    FILE *file = fopen(name, "re");
    if (!file)
        return;
    for (bool at_start = true; fgets(line, sizeof line, file); at_start = strchr(line, '\n'))
        if (at_start && strncmp(line, "0::", 3) == 0)
            snprintf(path, size, "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    fclose(file);

    // If the peer has ended, the file may have belonged to another process that reused its pid.
    struct pollfd ended = {.fd = peer->pidfd, .events = POLLIN};
    if (poll(&ended, 1, 0) != 0)
        *path = '\0';
}

bool peer_in_group(const struct peer *peer, gid_t group) {
    for (size_t i = 0; i < peer->groups.count; i++)
        if (peer->groups.items[i] == group)
            return true;
    return peer->gid == group;
}

bool peer_in_any(const struct peer *peer, const group_list *groups) {
    for (size_t i = 0; i < groups->count; i++)
        if (peer_in_group(peer, groups->items[i]))
            return true;
    return false;
}

bool peer_is_admin(const struct peer *peer, const struct config *config) {
    return peer->uid == 0 || peer->uid == geteuid() || peer_in_any(peer, &config->admin_groups);
}

bool names_user(const char *text, uid_t uid, const char *name) {
    uint64_t number;
    return parse_count(text, 10, &number) ? number == uid : strcmp(text, name) == 0;
}
