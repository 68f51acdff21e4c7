// Finds the daemon, greets it, and asks it about itself.
#include "client/lib/client.h"

#include "ir/base/math.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_MS = 30 * 1000 };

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

struct endpoint {
    struct sockaddr_un address;
    int socket;
};

static vyre_status dial(const char *path, int timeout_ms, struct endpoint *out,
                        struct vyre_error *error) {
    struct sockaddr_un address;
    vyre_status status = vyre_socket_address(path, &address, error);
    if (status)
        return status;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return explain_refusal(path, errno, error);

    // This bounds the wait for room in the daemon's backlog.
    struct timeval limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) != 0) {
        status = explain_refusal(path, errno, error);
        close(fd);
        return status;
    }
    *out = (struct endpoint){address, fd};
    return VYRE_OK;
}

static vyre_status find_daemon(const char *path, int timeout_ms, struct endpoint *out,
                               struct vyre_error *error) {
    const char *named = secure_getenv("VYRE_SOCKET"), *runtime = secure_getenv("XDG_RUNTIME_DIR");
    if (path || (named && *named))
        return dial(path ? path : named, timeout_ms, out, error);
    if (runtime && *runtime) {
        char own[256];
        snprintf(own, sizeof own, "%s/" VYRE_USER_SOCKET, runtime);
        if (dial(own, timeout_ms, out, NULL) == VYRE_OK)
            return VYRE_OK;
    }
    return dial(VYRE_SYSTEM_SOCKET, timeout_ms, out, error);
}

// fork() zeroes this page, so reading it tells a child from its parent with no system call and no
// global state.
static char *make_fork_witness(void) {
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (madvise(page, 1, MADV_WIPEONFORK) != 0) {
        munmap(page, 1);
        return NULL;
    }
    *page = 1;
    return page;
}

static vyre_client *create_client(const struct endpoint *daemon) {
    vyre_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->address = daemon->address;
    vyre_channel_open(&client->channel, daemon->socket);
    client->poll_fd = client->ready_fd = -1;
    client->pid = getpid();
    client->fork_witness = make_fork_witness();

    pthread_mutex_init(&client->lock, NULL);
    pthread_mutex_init(&client->staging_lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&client->received_more, &attributes);
    pthread_condattr_destroy(&attributes);
    return client;
}

static vyre_status greet(vyre_client *client, const char *name, vyre_deadline deadline,
                         struct vyre_error *error) {
    char shortened[VYRE_MAX_NAME + 1];
    snprintf(shortened, sizeof shortened, "%s", name ? name : program_invocation_short_name);
    Vyre__Hello hello = VYRE__HELLO__INIT;
    hello.least_version = hello.most_version = VYRE_PROTOCOL_VERSION;
    hello.name = shortened;

    ProtobufCBinaryData data;
    vyre_status status =
        vyre_ask(client, VYRE_REQUEST(HELLO, 0, .hello = &hello), deadline, &data, error);
    if (status)
        return status;
    const Vyre__Welcome *welcome =
        vyre_pool_unpack(&client->pool, &vyre__welcome__descriptor, data.data, data.len);
    free(data.data);
    if (!welcome || welcome->version != VYRE_PROTOCOL_VERSION || !welcome->queue_depth)
        return vyre_bad_reply(error);
    client->id = welcome->connection;
    client->queue_depth = welcome->queue_depth;
    client->spin_ns = welcome->spin_ns;
    return vyre_trace_open(client, shortened, error);
}

static vyre_status try_to_connect(const struct vyre_connect_params *params, vyre_client **out,
                                  struct vyre_error *error) {
    int timeout_ms = params->timeout_ms ? (int)VYRE_MIN(params->timeout_ms, INT_MAX) : VYRE_FOREVER;
    int connect_ms = params->timeout_ms ? timeout_ms : CONNECT_TIMEOUT_MS;
    vyre_deadline deadline = vyre_deadline_in(connect_ms);

    struct endpoint daemon = {.socket = -1};
    vyre_status status = find_daemon(params->socket, connect_ms, &daemon, error);
    if (status)
        return status;
    vyre_client *client = create_client(&daemon);
    if (!client) {
        close(daemon.socket);
        return vyre_out_of_memory(error);
    }
    client->timeout_ms = timeout_ms;
    pthread_mutex_lock(&client->lock);
    status = vyre_leave(client, greet(client, params->name, deadline, error));
    if (status)
        vyre_disconnect(client);
    else
        *out = client;
    return status;
}

vyre_status vyre_connect(const struct vyre_connect_params *params, vyre_client **out,
                         struct vyre_error *error) {
    const struct vyre_connect_params defaults = {0};
    params = params ? params : &defaults;
    *out = NULL;
    vyre_status status = try_to_connect(params, out, error);
    // A daemon that took the connection just as it stopped may be replaced at once, so it is worth
    // trying again.
    bool ended = status == VYRE_E_DISCONNECTED || status == VYRE_E_DEVICE_LOST;
    return ended ? try_to_connect(params, out, error) : status;
}

void vyre_disconnect(vyre_client *client) {
    if (!client)
        return;
    if (!vyre_is_inherited(client)) {
        // Closing would not be enough if a child still had the socket.
        shutdown(client->channel.socket, SHUT_RDWR);
        pthread_cond_destroy(&client->received_more);
    } else if (pthread_mutex_trylock(&client->lock) == 0) {
        pthread_mutex_unlock(&client->lock);
        client->calls = NULL; // They lay on the stacks of the parent's threads.
    } else {
        // Another thread was changing it at the moment of the fork, so none of it can be trusted.
        close(client->channel.socket);
        return;
    }
    vyre_objects_free(client);
    vyre_outcomes_free(client);
    vyre_callbacks_free(client);
    vyre_trace_close(client);
    vyre_channel_close(&client->channel);
    vyre_pool_reset(&client->pool);
    if (client->fork_witness)
        munmap(client->fork_witness, 1);
    free(client);
}

uint64_t vyre_connection_id(const vyre_client *client) {
    return client ? client->id : 0;
}

const char *vyre_socket_path(const vyre_client *client) {
    return client ? client->address.sun_path : NULL;
}

vyre_status vyre_daemon_status(vyre_client *client, char **json, struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(STATUS, 0, .status = VYRE_EMPTY), json, error);
}

vyre_status vyre_daemon_metrics(vyre_client *client, char **text, struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(METRICS, 0, .metrics = VYRE_EMPTY), text, error);
}

vyre_status vyre_set_priority(vyre_client *client, vyre_priority priority,
                              struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(SET_PRIORITY, 0, .set_priority = priority), NULL,
                         error);
}

vyre_status vyre_kill(vyre_client *client, uint64_t connection, struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(KILL, 0, .kill = connection), NULL, error);
}
