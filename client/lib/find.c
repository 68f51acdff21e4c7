// Finds the daemon to connect to: a named one, the system's, or the user's own, which it may start.
#include "client/lib/find.h"

#include "ir/base/math.h"
#include "proto/folder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// --- One socket

// It gives the group's number, since its name may differ, or be missing, in a container.
static vyre_status explain_denial(const char *path, struct vyre_error *error) {
    struct stat file;
    if (stat(path, &file) != 0)
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Have its owner open the folder to you (`chmod o+x`), or start the daemon "
                         "with a --socket elsewhere.",
                         "you may not use the daemon at %s, which is in a folder closed to you",
                         path);
    if (!(file.st_mode & S_IWGRP) || file.st_gid == 0)
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Have its owner set socket_group to one of your groups and socket_mode to "
                         "0660, under [daemon] in its config, and send it SIGHUP.",
                         "you may not use the daemon at %s, which is for user %u", path,
                         file.st_uid);
    char fix[sizeof error->fix];
    snprintf(fix, sizeof fix,
             "Have an administrator run `usermod -aG %u USER` (for the service, `adduser USER "
             "vyre`), and log in again. A container needs `--group-add %u`, and a pod "
             "`supplementalGroups: [%u]`.",
             file.st_gid, file.st_gid, file.st_gid);
    return vyre_fail(error, VYRE_E_PERMISSION, fix,
                     "you may not use the daemon at %s, which is for user %u and group %u", path,
                     file.st_uid, file.st_gid);
}

static vyre_status explain_refusal(const char *path, int reason, struct vyre_error *error) {
    if (reason == EACCES || reason == EPERM)
        return explain_denial(path, error);
    if (reason == EMFILE || reason == ENFILE)
        return vyre_fail(error, VYRE_E_LIMIT, "Close some files, or raise `ulimit -n`.",
                         "no file descriptor is left for a connection to %s", path);
    char text[128];
    return vyre_fail(error, reason == EAGAIN ? VYRE_E_TIMEOUT : VYRE_E_NO_DAEMON,
                     "Start vyred (as a service, `systemctl start vyred.socket`), or set "
                     "VYRE_SOCKET to the socket of one that is running.",
                     "no daemon answers at %s: %s", path, strerror_r(reason, text, sizeof text));
}

static vyre_status dial(const char *path, vyre_deadline deadline, struct vyre_endpoint *out,
                        struct vyre_error *error) {
    struct sockaddr_un address;
    vyre_status status = vyre_socket_address(path, &address, error);
    if (status)
        return status;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return explain_refusal(path, errno, error);

    // This bounds the wait for room in the daemon's backlog. A limit of 0 would be none.
    uint64_t us = vyre_sub_or_0(deadline, vyre_deadline_in(0)) / 1000 + 1;
    struct timeval limit = {(time_t)(us / 1000000), (long)(us % 1000000)};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) != 0) {
        status = explain_refusal(path, errno, error);
        close(fd);
        return status;
    }
    *out = (struct vyre_endpoint){address, fd};
    return VYRE_OK;
}

struct ucred vyre_listener_of(int socket) {
    struct ucred listener = {-1, (uid_t)-1, (gid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &listener, &(socklen_t){sizeof listener});
    return listener;
}

// --- The user's own daemon

// Where it may listen.
struct own_sockets {
    char paths[3][sizeof(struct sockaddr_un){0}.sun_path];
    size_t count;
    size_t start; // The first that a daemon can be started at.
};

// Under su and sudo, or in a batch job, the variable may name a folder that is another's or gone.
static bool is_usable(const char *folder) {
    struct stat file;
    return stat(folder, &file) == 0 && file.st_uid == geteuid() && access(folder, W_OK | X_OK) == 0;
}

static void add_runtime_folder(struct own_sockets *own, const char *folder) {
    if (!folder || *folder != '/')
        return;
    char *path = own->paths[own->count];
    int length = snprintf(path, sizeof *own->paths, "%s/" VYRE_USER_SOCKET, folder);
    if ((size_t)length >= sizeof *own->paths || strcmp(path, VYRE_SYSTEM_SOCKET) == 0)
        return;
    if (own->start == own->count && !is_usable(folder))
        own->start++;
    own->count++;
}

// All are searched, so that a login shell and a cron job, whose variables differ, share one daemon.
static struct own_sockets list_own_sockets(void) {
    struct own_sockets own = {0};
    char usual[32];
    snprintf(usual, sizeof usual, "/run/user/%u", geteuid());
    add_runtime_folder(&own, secure_getenv("XDG_RUNTIME_DIR"));
    add_runtime_folder(&own, usual);
    snprintf(own.paths[own.count++], sizeof *own.paths, "/tmp/vyre-%u/vyre.sock", geteuid());
    return own;
}

// Even if its folder is no longer usable, since another user may have made that folder again.
static bool is_own_socket(const char *path) {
    struct own_sockets own = list_own_sockets();
    for (size_t i = 0; i < own.count; i++)
        if (strcmp(path, own.paths[i]) == 0)
            return true;
    return false;
}

// Nothing is sent before the kernel has said whose daemon it is.
static vyre_status dial_own(const char *path, vyre_deadline deadline, struct vyre_endpoint *out,
                            struct vyre_error *error) {
    vyre_status status = vyre_check_socket_folder(path, error);
    if (status || (status = dial(path, deadline, out, error)))
        return status;
    uid_t owner = vyre_listener_of(out->socket).uid;
    if (owner == geteuid())
        return VYRE_OK;
    close(out->socket);
    return vyre_fail(error, VYRE_E_PERMISSION,
                     "Remove the socket. To trust that daemon with your data, name it in "
                     "VYRE_SOCKET.",
                     "the daemon at %s runs as user %u, and not as you", path, owner);
}

static vyre_status start_own(const char *vyred, const char *path, vyre_deadline deadline,
                             struct vyre_endpoint *out, struct vyre_output *message,
                             struct vyre_error *error) {
    const char *arguments[] = {vyred, "--on-demand", "--socket", path, NULL};
    struct vyre_output output;
    vyre_status status = vyre_run_vyred(arguments, deadline, &output, error);
    if (status)
        return status;
    if (*output.text)
        *message = output;
    status = dial_own(path, deadline, out, error);
    if (status != VYRE_E_NO_DAEMON)
        return status;
    return vyre_fail(error, VYRE_E_DISCONNECTED, "Run `vyre-client doctor`.",
                     "your own daemon was started, but does not listen at %s", path);
}

// --- The search

const char *vyre_system_daemon_file(void) {
    static const char *const files[] = {
        "/etc/systemd/system/vyred.socket",
        "/usr/local/lib/systemd/system/vyred.socket",
        "/usr/lib/systemd/system/vyred.socket",
        "/lib/systemd/system/vyred.socket",
        "/etc/vyre",
        "/run/vyre",
    };
    for (size_t i = 0; i < VYRE_LEN(files); i++)
        if (access(files[i], F_OK) == 0)
            return files[i];
    return NULL;
}

static vyre_status dial_system(const char *installed, vyre_deadline deadline,
                               struct vyre_endpoint *out, struct vyre_error *error) {
    vyre_status status = dial(VYRE_SYSTEM_SOCKET, deadline, out, error);
    if (status != VYRE_E_NO_DAEMON)
        return status;
    return vyre_fail(error, status,
                     "Have an administrator start it (`systemctl start vyred.socket`), or remove "
                     "what is left of it (`apt purge vyre`). If it listens elsewhere, set "
                     "VYRE_SOCKET.",
                     "no daemon answers at " VYRE_SYSTEM_SOCKET
                     ", though %s shows that this system has one",
                     installed);
}

static vyre_status search(const char *vyred, vyre_deadline deadline, struct vyre_endpoint *out,
                          struct vyre_output *message, struct vyre_error *error) {
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR"), *installed = vyre_system_daemon_file();
    if (runtime && *runtime) {
        char preferred[PATH_MAX];
        snprintf(preferred, sizeof preferred, "%s/" VYRE_USER_SOCKET, runtime);
        if (dial_own(preferred, deadline, out, NULL) == VYRE_OK)
            return VYRE_OK;
    }
    // Another daemon would take the device's time and memory past this one's quotas.
    if (installed)
        return dial_system(installed, deadline, out, error);

    struct own_sockets own = list_own_sockets();
    for (size_t i = own.start + 1; i < own.count; i++)
        if (dial_own(own.paths[i], deadline, out, NULL) == VYRE_OK)
            return VYRE_OK;
    const char *path = own.paths[own.start];
    vyre_status status = dial_own(path, deadline, out, error);
    if (status != VYRE_E_NO_DAEMON)
        return status;
    if (vyred)
        return start_own(vyred, path, deadline, out, message, error);
    return vyre_fail(error, status,
                     "Run a job with `vyre-client` or Python, which start your own daemon. Or "
                     "start vyred, or set VYRE_SOCKET to the socket of one that is running.",
                     "no daemon answers at %s, and the system has none", path);
}

vyre_status vyre_find_daemon(const struct vyre_connect_params *params, vyre_deadline deadline,
                             struct vyre_endpoint *out, struct vyre_output *message,
                             struct vyre_error *error) {
    const char *path = params->socket, *named = secure_getenv("VYRE_SOCKET");
    if (!path)
        return named && *named ? dial(named, deadline, out, error)
                               : search(params->vyred, deadline, out, message, error);
    if (!params->vyred || !is_own_socket(path))
        return dial(path, deadline, out, error);
    vyre_status status = dial_own(path, deadline, out, error);
    if (status != VYRE_E_NO_DAEMON || vyre_system_daemon_file())
        return status;
    return search(params->vyred, deadline, out, message, error);
}
