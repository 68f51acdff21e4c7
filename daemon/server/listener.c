// The socket that clients connect to.
#include "daemon/server/listener.h"

#include "daemon/server/access.h"
#include "ir/base/fail.h"
#include "proto/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC, LOCK_TRIES = 100, LOCK_PAUSE_US = 5000 };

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
    mode_t old_mask = umask(~access_initial_mode(access) & ACCESSPERMS);
    bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(old_mask);
    struct stat info;
    if (!bound || stat(listener->path, &info) != 0)
        return refuse_path(listener->path, error);
    listener->inode = info.st_ino;
    vyre_status status = access_apply(listener->path, access, NULL, error);
    if (status)
        return status;
    if (listen(fd, SOMAXCONN) != 0)
        return refuse_path(listener->path, error);
    listener->spare = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return VYRE_OK;
}

vyre_status listener_open(struct listener *listener, const char *path,
                          const struct socket_access *access, struct vyre_error *error) {
    *listener = (struct listener){.socket = -1, .spare = -1, .path = path};
    struct sockaddr_un address;
    vyre_status status = vyre_socket_address(path, &address, error);
    if (status)
        return status;
    // A strict umask must not keep the socket's group out of a new folder.
    int lock = lock_folder(address, access_group(access));
    status = clear_path(&address, error);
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

// The path may belong to another daemon by now.
static bool owns_file(const struct listener *listener) {
    struct stat info;
    return !listener->inherited && lstat(listener->path, &info) == 0 &&
           info.st_ino == listener->inode;
}

vyre_status listener_set_access(const struct listener *listener, const struct socket_access *access,
                                const struct socket_access *old, struct vyre_error *error) {
    if (access_equal(access, old) || !owns_file(listener))
        return VYRE_OK;
    return access_apply(listener->path, access, old, error);
}

void listener_close(struct listener *listener) {
    if (listener->socket < 0)
        return;
    if (owns_file(listener))
        unlink(listener->path);
    close(listener->socket);
    if (listener->spare >= 0)
        close(listener->spare);
    listener->socket = listener->spare = -1;
}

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
    if (listener->spare >= 0)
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
