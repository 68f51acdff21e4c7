// Connects to the daemon, greets it, and asks it about itself.
#include "client/lib/client.h"

#include "client/lib/find.h"
#include "ir/base/math.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_MS = 30 * 1000, TRIES = 2, TRIES_WITH_START = 8 };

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

static vyre_client *create_client(const struct vyre_endpoint *daemon) {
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

static vyre_status explain_silence(const struct vyre_endpoint *daemon, struct vyre_error *error) {
    char fix[sizeof error->fix] = "Try again, or have its administrator restart it.";
    struct ucred listener = vyre_listener_of(daemon->socket);
    if (listener.uid == geteuid() && listener.pid > 1)
        snprintf(fix, sizeof fix,
                 "Try again, or restart it. `ps %d` shows it, or its service manager.",
                 listener.pid);
    return vyre_fail(error, VYRE_E_TIMEOUT, fix, "the daemon at %s does not answer",
                     daemon->address.sun_path);
}

static vyre_status try_to_connect(const struct vyre_connect_params *params, int timeout_ms,
                                  vyre_deadline deadline, vyre_client **out,
                                  struct vyre_output *message, struct vyre_error *error) {
    struct vyre_endpoint daemon = {.socket = -1};
    vyre_status status = vyre_find_daemon(params, deadline, &daemon, message, error);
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
    if (status == VYRE_E_TIMEOUT)
        explain_silence(&daemon, error);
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
    int timeout_ms = params->timeout_ms ? (int)VYRE_MIN(params->timeout_ms, INT_MAX) : VYRE_FOREVER;
    vyre_deadline deadline = vyre_deadline_in(params->timeout_ms ? timeout_ms : CONNECT_TIMEOUT_MS);
    struct vyre_output message = {0};
    // A daemon that took the connection just as it stopped may be replaced at once, so it is worth
    // trying again. It is more so if this process can replace it.
    vyre_status status = VYRE_E_DISCONNECTED;
    for (int tries = params->vyred ? TRIES_WITH_START : TRIES;
         tries > 0 && (status == VYRE_E_DISCONNECTED || status == VYRE_E_DEVICE_LOST); tries--)
        status = try_to_connect(params, timeout_ms, deadline, out, &message, error);
    if (*out && *message.text)
        (*out)->start_message = strdup(message.text);
    return status;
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
    free(client->start_message);
    free(client);
}

uint64_t vyre_connection_id(const vyre_client *client) {
    return client ? client->id : 0;
}

const char *vyre_socket_path(const vyre_client *client) {
    return client ? client->address.sun_path : NULL;
}

const char *vyre_start_message(const vyre_client *client) {
    return client ? client->start_message : NULL;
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
