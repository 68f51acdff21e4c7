// Makes the socket that clients connect to, sets who may connect, and accepts them.
#include "daemon/server/listener.h"

#include "daemon/config/users.h"
#include "daemon/log/log.h"
#include "ir/base/fail.h"
#include "proto/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC, LOCK_TRIES = 100, LOCK_PAUSE_US = 5000 };

// --- The file's group and mode

#define DEFAULT_GROUP "vyre"
enum { DEFAULT_MODE = 0660 };

static mode_t mode_of(const struct socket_access *access) {
    return access->mode == CONFIG_UNSET ? DEFAULT_MODE : (mode_t)access->mode;
}

// The group's name, or NULL if only a mode is set and the file keeps the group of any new file.
static const char *access_group(const struct socket_access *access) {
    return access->group || access->mode != CONFIG_UNSET ? access->group : DEFAULT_GROUP;
}

static gid_t group_of_new_file(const char *path) {
    char copy[PATH_MAX];
    struct stat folder;
    snprintf(copy, sizeof copy, "%s", path);
    bool inherits = stat(dirname(copy), &folder) == 0 && folder.st_mode & S_ISGID;
    return inherits ? folder.st_gid : getegid();
}

static bool set_mode(const char *path, mode_t mode) {
    struct stat file;
    return lstat(path, &file) == 0 && ((file.st_mode & ACCESSPERMS) == mode ||
                                       fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) == 0);
}

static vyre_status set_group(const char *path, const char *name, struct vyre_error *error) {
    gid_t group = name ? group_named(name) : group_of_new_file(path);
    if (group == NO_GROUP)
        return vyre_fail(error, VYRE_E_NOT_FOUND,
                         "Make the group with `groupadd`, or name another as socket_group.",
                         "there is no group '%s'", name);
    if (lchown(path, (uid_t)-1, group) == 0)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_PERMISSION,
                     "Add the daemon's user to the group and log in again, or name one of its own "
                     "groups as socket_group.",
                     "the socket cannot be given to the group '%s': %s", name ? name : "(its own)",
                     strerror(errno));
}

static vyre_status refuse_mode(const char *path, struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_FILE, "Choose a --socket on a local file system.",
                     "cannot set the mode of %s: %s", path, strerror(errno));
}

// Gives the file its group and mode. `old` is the previous setting, or NULL for a new file. If the
// default group cannot be used, only the file's owner is admitted. If a configured group cannot be
// used, the call fails and changes nothing.
static vyre_status set_access(const char *path, const struct socket_access *access,
                              const struct socket_access *old, struct vyre_error *error) {
    mode_t mode = mode_of(access);
    struct stat before;
    // While the group changes, the file admits only those whom both the old and new modes admit.
    if (lstat(path, &before) != 0 || !set_mode(path, before.st_mode & mode))
        return refuse_mode(path, error);

    struct vyre_error failure;
    bool changes_group = access_group(access) || (old && access_group(old));
    if (changes_group && set_group(path, access_group(access), &failure)) {
        if (access->group || !access_group(access)) {
            set_mode(path, before.st_mode & ACCESSPERMS);
            return vyre_pass_on(error, &failure);
        }
        log_info("only the daemon's own user may connect, since %s", failure.cause);
        log_info("to admit others: %s", failure.fix);
        mode &= S_IRWXU;
    }
    return set_mode(path, mode) ? VYRE_OK : refuse_mode(path, error);
}

// --- Opening and closing

// Makes the socket's folder and locks it, so that when two daemons start at once, neither takes the
// other's socket for a stale one. Any user could hold the lock, so the wait for it is bounded.
static int lock_folder(struct sockaddr_un address, bool ignores_umask) {
    const char *folder = dirname(address.sun_path);
    if (mkdir(folder, 0755) == 0 && ignores_umask)
        fchmodat(AT_FDCWD, folder, 0755, AT_SYMLINK_NOFOLLOW);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0; i++)
        usleep(LOCK_PAUSE_US);
    return fd;
}

static vyre_status clear_path(const struct sockaddr_un *address, struct vyre_error *error) {
    const char *path = address->sun_path;
    struct stat info;
    if (lstat(path, &info) != 0)
        return VYRE_OK;
    if (!S_ISSOCK(info.st_mode))
        return vyre_fail(error, VYRE_E_EXISTS, "Remove it, or choose another --socket.",
                         "%s exists and is not a socket", path);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (probe < 0)
        return VYRE_OK; // Listening will fail in the same way, and say why.
    int refusal = connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (refusal == EACCES)
        return vyre_fail(
            error, VYRE_E_EXISTS, "Remove it if its daemon has ended, or choose another --socket.",
            "%s is a socket of user %u, which this user may not connect to", path, info.st_uid);
    if (refusal != ECONNREFUSED)
        return vyre_fail(error, VYRE_E_EXISTS, "Stop that daemon, or choose another --socket.",
                         "another daemon is already using %s", path);
    unlink(path);
    return VYRE_OK;
}

static vyre_status refuse_path(const char *path, struct vyre_error *error) {
    return vyre_fail(error, errno == EACCES ? VYRE_E_PERMISSION : VYRE_E_FILE,
                     "Choose a --socket in a folder that you can write to.",
                     "cannot listen at %s: %s", path, strerror(errno));
}

// The socket starts to listen only after its file has the right group and mode.
static vyre_status start_listening(struct listener *listener, const struct sockaddr_un *address,
                                   const struct socket_access *access, struct vyre_error *error) {
    int fd = listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    // Until the file has its group, only its owner is admitted.
    mode_t initial_mode = mode_of(access) & (access_group(access) ? S_IRWXU : ACCESSPERMS);
    mode_t old_mask = umask(~initial_mode & ACCESSPERMS);
    bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(old_mask);
    struct stat info;
    if (!bound || stat(listener->path, &info) != 0)
        return refuse_path(listener->path, error);
    listener->inode = info.st_ino;
    if (set_access(listener->path, access, NULL, error))
        return error->code;
    if (listen(fd, SOMAXCONN) != 0)
        return refuse_path(listener->path, error);
    listener->spare = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return VYRE_OK;
}

vyre_status listener_open(struct listener *listener, const char *path,
                          const struct socket_access *access, struct vyre_error *error) {
    *listener = (struct listener){.socket = -1, .spare = -1, .path = path};
    struct sockaddr_un address;
    if (vyre_socket_address(path, &address, error))
        return error->code;
    // A strict umask must not keep the socket's group out of a new folder.
    int lock = lock_folder(address, access_group(access));
    vyre_status status = clear_path(&address, error);
    if (!status)
        status = start_listening(listener, &address, access, error);
    if (lock >= 0)
        close(lock);
    if (status)
        listener_close(listener);
    return status;
}

void listener_adopt(struct listener *listener, int socket, const char *path, ino_t inode) {
    fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
    *listener = (struct listener){.socket = socket,
                                  .spare = fcntl(socket, F_DUPFD_CLOEXEC, 0),
                                  .inherited = !path,
                                  .path = path,
                                  .inode = inode};
}

bool listener_owns_file(const struct listener *listener) {
    struct stat info;
    return !listener->inherited && lstat(listener->path, &info) == 0 &&
           info.st_ino == listener->inode;
}

vyre_status listener_set_access(const struct listener *listener, const struct socket_access *access,
                                const struct socket_access *old, struct vyre_error *error) {
    bool same_group = strcmp(access->group ? access->group : "", old->group ? old->group : "") == 0;
    if ((same_group && access->mode == old->mode) || !listener_owns_file(listener))
        return VYRE_OK;
    return set_access(listener->path, access, old, error);
}

void listener_close(struct listener *listener) {
    if (listener->socket < 0)
        return;
    if (listener_owns_file(listener))
        unlink(listener->path);
    close(listener->socket);
    close(listener->spare);
    listener->socket = listener->spare = -1;
}

// --- Accepting and rejecting

void send_last_error(int socket, const struct vyre_error *why) {
    Vyre__Error message = vyre_error_encode(why);
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.error = &message;
    struct vyre_channel channel;
    vyre_channel_open(&channel, socket);
    vyre_channel_put(&channel, &reply.base, NULL);
    vyre_channel_send(&channel);
    channel.socket = -1; // The caller still owns the socket.
    vyre_channel_close(&channel);
}

void reject_client(int socket, const struct vyre_error *why) {
    send_last_error(socket, why);
    close(socket);
}

int listener_accept(struct listener *listener) {
    int socket = accept4(listener->socket, NULL, NULL, SOCKET_FLAGS);
    if (socket >= 0 || (errno != EMFILE && errno != ENFILE))
        return socket;

    // Descriptors have run out. Reject the client, or it would keep waking the loop.
    close(listener->spare);
    if ((socket = accept4(listener->socket, NULL, NULL, SOCKET_FLAGS)) >= 0) {
        struct vyre_error why;
        vyre_fail(&why, VYRE_E_LIMIT, "Try again later, or raise vyred's limit on open files.",
                  "the daemon has no file descriptor left for another connection");
        reject_client(socket, &why);
    }
    listener->spare = fcntl(listener->socket, F_DUPFD_CLOEXEC, 0);
    return -1;
}

void listener_reject_all(struct listener *listener, const struct vyre_error *why) {
    // The loop is bounded, so that clients that keep arriving cannot keep the daemon from exiting.
    for (int i = 0, socket; i <= SOMAXCONN && listener->socket >= 0; i++) {
        if ((socket = listener_accept(listener)) < 0)
            break;
        reject_client(socket, why);
    }
    listener_close(listener);
}
