// Polls the clients' sockets, reads and writes them, and applies back-pressure.
#include "daemon/server/transport.h"

#include "daemon/server/input.h"
#include "daemon/server/listener.h"
#include "ir/base/math.h"

#include <sys/socket.h>

// How much is read from one socket before the loop turns to the others.
enum { READ_SIZE = 4 << 10, LARGE_READ_SIZE = 256 << 10 };

static void on_poll_closed(uv_handle_t *poll) {
    connection_unref(poll->data);
}

static void close_poll(uv_poll_t *poll) {
    if (poll->data)
        uv_close((uv_handle_t *)poll, on_poll_closed);
}

static void tear_down(struct connection *connection) {
    connection_close(connection);
    input_abandon(connection);
    shutdown(connection->channel.socket, SHUT_RDWR);
    close_poll(&connection->socket_poll);
    close_poll(&connection->process_poll);
    connection_unref(connection);
}

static void send_replies(struct connection *connection) {
    struct vyre_channel *channel = &connection->channel;
    if (!connection->send_blocked && !vyre_queue_size(&channel->out))
        return;
    pthread_mutex_lock(&connection->server->monitor->lock);
    if (!vyre_channel_send(channel))
        connection->ending = true;
    connection->send_blocked = vyre_queue_size(&channel->out) > 0;
    pthread_mutex_unlock(&connection->server->monitor->lock);
}

void transport_abandon(struct server *server, const struct vyre_error *why) {
    EACH (connection, &server->connections, struct connection, link) {
        // A full socket may end in half a frame, and the error would corrupt that frame.
        if (!connection->send_blocked)
            send_last_error(connection->channel.socket, why);
        shutdown(connection->channel.socket, SHUT_RDWR);
    }
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void run_connection(struct connection *connection) {
    // Sending replies can make room for more requests, which in turn make more replies.
    do {
        input_run(connection);
        if (!connection->send_blocked)
            connection_report_progress(connection);
        bool had_room = connection_has_room(connection);
        if (!connection->send_blocked || connection->ending)
            send_replies(connection);
        if (had_room)
            break;
    } while (!connection->ending && connection_has_room(connection));

    list_remove(&connection->server->runnable, &connection->runnable_link);
    if (connection->ending) {
        tear_down(connection);
        return;
    }
    connection_charge_output(connection);
    int events = (connection->input_paused ? UV_DISCONNECT : UV_READABLE) |
                 (connection->send_blocked ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->socket_poll, connection->events = events, on_socket);
}

void transport_run(struct server *server) {
    while (server->runnable.first)
        run_connection(OWNER(server->runnable.first, struct connection, runnable_link));
}

static void on_socket(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    struct vyre_channel *channel = &connection->channel;
    monitor_wake(connection->server->monitor);
    if (status < 0 || (events & UV_DISCONNECT))
        connection->ending = true;
    if (events & UV_WRITABLE)
        send_replies(connection);
    if ((events & UV_READABLE) && !connection->ending) {
        size_t wanted =
            connection->skipping ? connection->skipping : vyre_channel_peek(channel).missing;
        size_t size = VYRE_MIN(VYRE_MAX(wanted, READ_SIZE), LARGE_READ_SIZE);
        connection->ending = vyre_channel_receive(channel, size) < 0;
        engine_poke(connection->server->engine);
    }
    connection_mark_runnable(connection);
    transport_run(connection->server);
}

// The process is watched too, because its socket stays open if a child has inherited it.
static void on_process_ended(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct connection *connection = poll->data;
    monitor_wake(connection->server->monitor);
    connection_end(connection, NULL);
    transport_run(connection->server);
}

static bool open_poll(struct connection *connection, uv_poll_t *poll, int fd, uv_poll_cb callback) {
    if (fd < 0 || uv_poll_init(connection->server->loop, poll, fd) != 0)
        return false;
    poll->data = connection;
    connection->references++;
    return uv_poll_start(poll, UV_READABLE, callback) == 0;
}

void transport_add_client(struct server *server, int socket) {
    struct vyre_error error;
    struct connection *connection = connection_create(server, socket, &error);
    if (!connection) {
        reject_client(socket, &error);
        return;
    }
    connection->events = UV_READABLE;
    if (connection->stream && open_poll(connection, &connection->socket_poll, socket, on_socket))
        open_poll(connection, &connection->process_poll, connection->peer.pidfd, on_process_ended);
    else
        tear_down(connection);
}
