// A connection's life and its socket: reading, replying, back-pressure and teardown.
#include "daemon/server/connection.h"

#include "daemon/server/intake.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <stdlib.h>
#include <sys/socket.h>

enum {
    // What one connection may have taken in before the loop turns to the others.
    READ_SIZE = 4 << 10,
    LARGE_READ_SIZE = 256 << 10,
    MOST_UNSENT = 256 << 10,
    UNCHARGED_OUTPUT = 16 << 10,
};

// --- Replies

void connection_unsettle(struct connection *connection) {
    struct list *unsettled = &connection->server->unsettled;
    if (!connection->closed && !list_has(unsettled, &connection->unsettled_link))
        list_append(unsettled, &connection->unsettled_link);
}

// connection_has_room() bounds most replies, but not a large one, nor the answers to many claims.
static vyre_status charge_ahead(struct connection *connection, size_t size,
                                struct vyre_error *error) {
    if (!size || vyre_queue_size(&connection->channel.out) + size <= (size_t)2 * MOST_UNSENT)
        return VYRE_OK;
    vyre_status status = vyre_account_charge(connection->tenant->account, size, error);
    connection->output_charge += status ? 0 : size;
    return status;
}

static void put_reply(struct connection *connection, Vyre__Reply *reply,
                      const struct vyre_error *error) {
    if (connection->ending)
        return;
    struct vyre_error refusal;
    if (charge_ahead(connection, reply->data.len, &refusal)) {
        reply->data = (ProtobufCBinaryData){0};
        error = &refusal;
    }
    Vyre__Error message;
    if (error) {
        message = vyre_error_encode(error);
        reply->error = &message;
    }
    // A client that has missed a reply would wait for ever.
    connection->ending = vyre_channel_put(&connection->channel, &reply->base, NULL) != VYRE_OK;
    reply->error = NULL;
}

void connection_answer(struct connection *connection, uint64_t serial, const void *data,
                       size_t size) {
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = serial;
    reply.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    put_reply(connection, &reply, NULL);
    connection_unsettle(connection);
}

void connection_refuse(struct connection *connection, uint64_t serial,
                       const struct vyre_error *error) {
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = serial;
    put_reply(connection, &reply, error);
    connection_unsettle(connection);
}

// However many jobs have ended since the last time, this is one small message.
static void tell_progress(struct connection *connection) {
    const struct pending *oldest = vyre_queue_front(&connection->pending);
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.done = oldest ? oldest->serial - 1 : connection->last;
    if (connection->has_news && VYRE_MIN(reply.done, connection->awaited) > connection->told) {
        connection->told = reply.done;
        put_reply(connection, &reply, NULL);
    }
    connection->has_news = false;
}

void connection_end(struct connection *connection, const struct vyre_error *why) {
    tell_progress(connection);
    if (why)
        connection_refuse(connection, 0, why);
    connection->ending = true;
    connection_unsettle(connection);
}

// --- The stream

bool connection_has_room(const struct connection *connection) {
    size_t queued = vyre_queue_size(&connection->pending) / sizeof(struct pending);
    return queued <= connection->tenant->settings->queue_depth &&
           vyre_queue_size(&connection->channel.out) + connection->promised_bytes <= MOST_UNSENT;
}

void connection_expect(struct connection *connection, const struct pending *pending) {
    vyre_queue_push(&connection->pending, pending, sizeof *pending);
    connection->promised_bytes += pending->reply_bytes;
    if (pending->is_job)
        connection->awaited = pending->serial;
}

static void count_job(struct connection *connection, const struct vyre_completion *completion,
                      bool failed) {
    struct job_counts *all[] = {&connection->jobs, &connection->tenant->jobs,
                                &connection->server->jobs};
    for (size_t i = 0; i < VYRE_LEN(all); i++) {
        if (failed)
            all[i]->failed++;
        else
            count_done(all[i], completion);
    }
}

static void conclude_oldest(struct connection *connection,
                            const struct vyre_completion *completion) {
    struct pending pending = *(struct pending *)vyre_queue_front(&connection->pending);
    vyre_queue_pop(&connection->pending, sizeof pending);
    connection->promised_bytes -= pending.reply_bytes;
    connection->has_news = true;

    const struct vyre_error *error = completion->error;
    struct vyre_error outcome;
    if (pending.finish) {
        outcome = error ? *error : (struct vyre_error){0};
        pending.finish(connection, pending.context, &outcome);
        error = outcome.code ? &outcome : NULL;
    }
    if (pending.is_counted)
        count_job(connection, completion, error != NULL);
    if (!error && !pending.is_call && !pending.is_timed)
        return;

    Vyre__Times times = VYRE__TIMES__INIT;
    times.queue_ns = completion->queue_ns;
    times.compile_ns = completion->compile_ns;
    times.device_ns = completion->device_ns;
    times.arrival_ns = completion->arrival_ns;
    times.latency_ns = completion->latency_ns;
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = pending.serial;
    reply.times = pending.is_timed ? &times : NULL;
    if (!error && pending.reply_bytes)
        reply.data = (ProtobufCBinaryData){completion->size, (uint8_t *)completion->data};
    put_reply(connection, &reply, error);
}

static void on_completed(void *context, const struct vyre_completion *completion) {
    conclude_oldest(context, completion);
    connection_unsettle(context);
}

// --- Teardown, the same for a goodbye and a crash

void connection_unhold(struct connection *connection) {
    if (--connection->holds)
        return;
    vyre_channel_close(&connection->channel);
    vyre_queue_free(&connection->pending);
    peer_free(&connection->peer);
    free(connection);
}

static void on_poll_closed(uv_handle_t *poll) {
    connection_unhold(poll->data);
}

static void close_poll(uv_poll_t *poll) {
    if (poll->data)
        uv_close((uv_handle_t *)poll, on_poll_closed);
}

static void tear_down(struct connection *connection) {
    struct server *server = connection->server;
    connection->ending = connection->closed = true;
    pthread_mutex_lock(&server->monitor.lock);
    list_remove(&server->connections, &connection->link);
    pthread_mutex_unlock(&server->monitor.lock);
    list_remove(&server->unsettled, &connection->unsettled_link);
    server->connection_count--;

    vyre_stream_close(connection->stream);
    struct vyre_error gone;
    vyre_fail(&gone, VYRE_E_DISCONNECTED, "Connect again.", "the connection has ended");
    while (vyre_queue_size(&connection->pending))
        conclude_oldest(connection, &(struct vyre_completion){.error = &gone});
    handles_free(&connection->handles);
    intake_abandon(connection);
    vyre_account_refund(connection->tenant->account, connection->output_charge);
    tenant_leave(connection->tenant);
    service_await_idleness(server);

    shutdown(connection->channel.socket, SHUT_RDWR);
    close_poll(&connection->socket_poll);
    close_poll(&connection->process_poll);
    connection_unhold(connection);
}

// --- The socket

// What has been queued cannot be refused, so at the quota the charge may fall short of the room.
static void charge_output(struct connection *connection) {
    size_t held = connection->channel.out.capacity;
    size_t charge = held > UNCHARGED_OUTPUT ? held : 0;
    struct vyre_account *account = connection->tenant->account;
    if (charge < connection->output_charge)
        vyre_account_refund(account, connection->output_charge - charge);
    else if (charge == connection->output_charge ||
             vyre_account_charge(account, charge - connection->output_charge, NULL))
        return;
    connection->output_charge = charge;
}

static void send_replies(struct connection *connection) {
    struct vyre_channel *channel = &connection->channel;
    if (!connection->clogged && !vyre_queue_size(&channel->out))
        return;
    pthread_mutex_lock(&connection->server->monitor.lock);
    if (!vyre_channel_send(channel))
        connection->ending = true;
    connection->clogged = vyre_queue_size(&channel->out) > 0;
    pthread_mutex_unlock(&connection->server->monitor.lock);
}

void connections_abandon(struct server *server, const struct vyre_error *why) {
    EACH (connection, &server->connections, struct connection, link) {
        // A socket that is full may hold half a frame, which nothing else can follow.
        if (!connection->clogged)
            send_last_error(connection->channel.socket, why);
        shutdown(connection->channel.socket, SHUT_RDWR);
    }
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void settle(struct connection *connection) {
    // Sending makes room for requests, and they make more to send.
    do {
        intake_run(connection);
        if (!connection->clogged)
            tell_progress(connection);
        bool had_room = connection_has_room(connection);
        if (!connection->clogged || connection->ending)
            send_replies(connection);
        if (had_room)
            break;
    } while (!connection->ending && connection_has_room(connection));

    list_remove(&connection->server->unsettled, &connection->unsettled_link);
    if (connection->ending) {
        tear_down(connection);
        return;
    }
    charge_output(connection);
    int events = (connection->stalled ? UV_DISCONNECT : UV_READABLE) |
                 (connection->clogged ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->socket_poll, connection->events = events, on_socket);
}

void connections_settle(struct server *server) {
    while (server->unsettled.first)
        settle(OWNER(server->unsettled.first, struct connection, unsettled_link));
}

static void on_socket(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    struct vyre_channel *channel = &connection->channel;
    monitor_wake(&connection->server->monitor);
    if (status < 0 || (events & UV_DISCONNECT))
        connection->ending = true;
    if (events & UV_WRITABLE)
        send_replies(connection);
    if ((events & UV_READABLE) && !connection->ending) {
        size_t wanted =
            connection->skipping ? connection->skipping : vyre_channel_peek(channel).missing;
        size_t size = VYRE_MIN(VYRE_MAX(wanted, READ_SIZE), LARGE_READ_SIZE);
        connection->ending = vyre_channel_receive(channel, size) < 0;
        vyre_engine_poke(connection->server->engine);
    }
    connection_unsettle(connection);
    connections_settle(connection->server);
}

// The socket does not tell of the client's death while a child of it still has a copy.
static void on_process_ended(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct connection *connection = poll->data;
    monitor_wake(&connection->server->monitor);
    connection_end(connection, NULL);
    connections_settle(connection->server);
}

static bool open_poll(struct connection *connection, uv_poll_t *poll, int fd, uv_poll_cb callback) {
    if (fd < 0 || uv_poll_init(&connection->server->loop, poll, fd) != 0)
        return false;
    poll->data = connection;
    connection->holds++;
    return uv_poll_start(poll, UV_READABLE, callback) == 0;
}

static void admit(struct connection *connection, struct server *server, int socket) {
    connection->server = server;
    connection->id = ++server->last_connection_id;
    connection->priority = PRIORITY_HIGH;
    connection->holds = 1;
    connection->events = UV_READABLE;
    connection->handles.account = connection->tenant->account;
    vyre_channel_open(&connection->channel, socket);
    pthread_mutex_lock(&server->monitor.lock);
    list_append(&server->connections, &connection->link);
    pthread_mutex_unlock(&server->monitor.lock);
    server->connection_count++;

    struct vyre_stream_params params = {.context = connection, .completed = on_completed};
    connection->stream = vyre_stream_create(connection->tenant->account, &params);
    if (!connection->stream ||
        !open_poll(connection, &connection->socket_poll, socket, on_socket)) {
        tear_down(connection);
        return;
    }
    vyre_stream_set_priority(connection->stream, as_urgency(connection->priority));
    open_poll(connection, &connection->process_poll, connection->peer.pidfd, on_process_ended);
}

void connection_open(struct server *server, int socket) {
    struct vyre_error error;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        vyre_out_of_memory(&error);
    } else if (peer_identify(socket, &server->directory, &connection->peer, &error) ||
               tenant_join(server, &connection->peer, &connection->tenant, &error)) {
        peer_free(&connection->peer);
        free(connection);
    } else {
        admit(connection, server, socket);
        return;
    }
    turn_away(socket, &error);
}
