// A connection's pending requests and replies, and the teardown of all that it made.
#include "daemon/server/state/connection.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <assert.h>
#include <stdlib.h>

enum {
    MOST_UNSENT = 256 << 10, // With more bytes of replies unsent or expected, requests wait.
    UNCHARGED_OUTPUT = 16 << 10,
};

// --- Replies

void connection_mark_runnable(struct connection *connection) {
    struct list *runnable = &connection->server->runnable;
    if (!connection->closed && !list_has(runnable, &connection->runnable_link))
        list_append(runnable, &connection->runnable_link);
}

// connection_has_room() bounds most output, but not one large reply or the replies to many claims.
// Output far past that bound must fit the tenant's quota before it is queued.
static vyre_status charge_ahead(struct connection *connection, size_t size,
                                struct vyre_error *error) {
    if (!size || vyre_queue_size(&connection->channel.out) + size <= (size_t)2 * MOST_UNSENT)
        return VYRE_OK;
    vyre_status status = account_charge(connection->tenant->account, size, error);
    connection->output_charge += status ? 0 : size;
    return status;
}

// Queued replies cannot be refused, so for a tenant at its quota the charge may stay too low.
void connection_charge_output(struct connection *connection) {
    size_t held = connection->channel.out.capacity;
    size_t charge = held > UNCHARGED_OUTPUT ? held : 0;
    struct account *account = connection->tenant->account;
    if (charge < connection->output_charge)
        account_refund(account, connection->output_charge - charge);
    else if (charge == connection->output_charge ||
             account_charge(account, charge - connection->output_charge, NULL))
        return;
    connection->output_charge = charge;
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
    // If the reply cannot be queued, end the connection, or the client would wait for ever.
    connection->ending = vyre_channel_put(&connection->channel, &reply->base, NULL) != VYRE_OK;
    reply->error = NULL;
}

void connection_reply(struct connection *connection, uint64_t serial, const void *data,
                      size_t size) {
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = serial;
    reply.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    put_reply(connection, &reply, NULL);
    connection_mark_runnable(connection);
}

void connection_reply_message(struct connection *connection, uint64_t serial,
                              const ProtobufCMessage *message) {
    uint8_t packed[64];
    assert(protobuf_c_message_get_packed_size(message) <= sizeof packed);
    connection_reply(connection, serial, packed, protobuf_c_message_pack(message, packed));
}

void connection_reply_status(struct connection *connection, uint64_t serial,
                             const struct vyre_error *error) {
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = serial;
    put_reply(connection, &reply, error);
    connection_mark_runnable(connection);
}

// One small message reports all the jobs that have ended since the last report.
void connection_report_progress(struct connection *connection) {
    const struct pending_request *oldest = vyre_queue_front(&connection->pending);
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.done = oldest ? oldest->serial - 1 : connection->last;
    if (connection->progress_due &&
        VYRE_MIN(reply.done, connection->awaited) > connection->reported) {
        connection->reported = reply.done;
        put_reply(connection, &reply, NULL);
    }
    connection->progress_due = false;
}

void connection_end(struct connection *connection, const struct vyre_error *why) {
    connection_report_progress(connection);
    if (why)
        connection_reply_status(connection, 0, why);
    connection->ending = true;
    connection_mark_runnable(connection);
}

// --- Pending requests

bool connection_has_room(const struct connection *connection) {
    size_t queued = vyre_queue_size(&connection->pending) / sizeof(struct pending_request);
    return queued <= connection->tenant->settings->queue_depth &&
           vyre_queue_size(&connection->channel.out) + connection->expected_reply_bytes <=
               MOST_UNSENT;
}

void connection_add_pending(struct connection *connection, const struct pending_request *pending) {
    vyre_queue_push(&connection->pending, pending, sizeof *pending);
    connection->expected_reply_bytes += pending->reply_bytes;
    if (pending->is_job)
        connection->awaited = pending->serial;
}

static void complete_oldest(struct connection *connection, const struct completion *completion) {
    struct pending_request pending =
        *(struct pending_request *)vyre_queue_front(&connection->pending);
    vyre_queue_pop(&connection->pending, sizeof pending);
    connection->expected_reply_bytes -= pending.reply_bytes;
    connection->progress_due = true;

    const struct vyre_error *error = completion->error;
    struct vyre_error outcome;
    if (pending.finish) {
        outcome = error ? *error : (struct vyre_error){0};
        pending.finish(connection, pending.context, &outcome);
        error = outcome.code ? &outcome : NULL;
    }
    if (pending.is_counted) {
        count_job(&connection->jobs, completion, error != NULL);
        count_job(&connection->tenant->jobs, completion, error != NULL);
        count_job(&connection->server->jobs, completion, error != NULL);
    }
    if (!error && !pending.is_call && !pending.is_timed)
        return;

    Vyre__Times times = VYRE__TIMES__INIT;
    times.queue_ns = completion->queue_ns;
    times.compile_ns = completion->compile_ns;
    times.swap_ns = completion->swap_ns;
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

static void on_completed(void *context, const struct completion *completion) {
    complete_oldest(context, completion);
    connection_mark_runnable(context);
}

// --- Creation and teardown

struct connection *connection_create(struct server *server, int socket, struct vyre_error *error) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        vyre_out_of_memory(error);
        return NULL;
    }
    *connection =
        (struct connection){.references = 1, .server = server, .priority = WIRE_PRIORITY_HIGH};
    if (peer_identify(socket, &server->users, &connection->peer, error) ||
        tenant_join(&server->tenants, &connection->peer, &connection->tenant, error)) {
        peer_free(&connection->peer);
        free(connection);
        return NULL;
    }
    connection->id = ++server->last_connection_id;
    connection->handles.account = connection->tenant->account;
    vyre_channel_open(&connection->channel, socket);
    pthread_mutex_lock(&server->monitor->lock);
    list_append(&server->connections, &connection->link);
    pthread_mutex_unlock(&server->monitor->lock);
    server->connection_count++;

    struct stream_params params = {.context = connection, .completed = on_completed};
    connection->stream = stream_create(connection->tenant->account, &params);
    if (connection->stream)
        stream_set_priority(connection->stream, to_engine_priority(connection->priority));
    return connection;
}

// This is the only teardown, whether the client disconnected, crashed or was killed.
void connection_close(struct connection *connection) {
    struct server *server = connection->server;
    connection->ending = connection->closed = true;
    pthread_mutex_lock(&server->monitor->lock);
    list_remove(&server->connections, &connection->link);
    pthread_mutex_unlock(&server->monitor->lock);
    list_remove(&server->runnable, &connection->runnable_link);
    server->connection_count--;

    stream_close(connection->stream);
    struct vyre_error gone;
    vyre_fail(&gone, VYRE_E_DISCONNECTED, "Connect again.", "the connection has ended");
    while (vyre_queue_size(&connection->pending))
        complete_oldest(connection, &(struct completion){.error = &gone});
    handles_free(&connection->handles);
    account_refund(connection->tenant->account, connection->output_charge);
    connection->tenant->connections--;
    server->disconnected(server->context);
}

void connection_unref(struct connection *connection) {
    if (--connection->references)
        return;
    vyre_channel_close(&connection->channel);
    vyre_queue_free(&connection->pending);
    peer_free(&connection->peer);
    free(connection);
}
