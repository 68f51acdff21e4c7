// Sends requests and waits for replies, for any number of threads.
#include "client/lib/client.h"
#include "ir/base/math.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_SIZE = 8 << 10,
    WORTH_SENDING = 32 << 10,
    // After spinning for this long, a thread yields the core to any other that wants it.
    YIELD_AFTER_NS = 30 * 1000,
    // The polling thread cannot wake one that is waiting to send, so that one checks again at this
    // interval.
    RECHECK_NS = 10 * 1000 * 1000,
    NS_PER_S = 1000 * 1000 * 1000,
};

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static struct timespec as_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

vyre_deadline vyre_deadline_in(int timeout_ms) {
    return timeout_ms < 0 ? VYRE_NEVER : now_ns() + (uint64_t)timeout_ms * 1000000;
}

vyre_status vyre_bad_reply(struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_PROTOCOL, "Check that the socket belongs to vyred.",
                     "the daemon sent a malformed reply");
}

bool vyre_is_inherited(const vyre_client *client) {
    return client->fork_witness ? !*client->fork_witness : client->pid != getpid();
}

vyre_status vyre_enter(vyre_client *client, struct vyre_error *error) {
    if (!client)
        return vyre_missing("the client", error);
    if (vyre_is_inherited(client))
        return vyre_fail(error, VYRE_E_DISCONNECTED, "Connect again in the child, after fork().",
                         "this connection belongs to the parent process, %d", client->pid);
    pthread_mutex_lock(&client->lock);
    return VYRE_OK;
}

vyre_status vyre_leave(vyre_client *client, vyre_status status) {
    pthread_mutex_unlock(&client->lock);
    return status;
}

// --- Receiving

// False if memory ran out.
static bool answer(struct vyre_call *call, const Vyre__Reply *reply) {
    if (reply->error) {
        if (!(call->error = malloc(sizeof *call->error)))
            return false;
        vyre_error_decode(reply->error, call->error);
    } else {
        if (!(call->data.data = calloc(reply->data.len + 1, 1)))
            return false;
        call->data.len = reply->data.len;
        if (reply->data.len)
            memcpy(call->data.data, reply->data.data, reply->data.len);
    }
    call->answered = 1;
    return true;
}

static struct vyre_call *unlink_call(vyre_client *client, uint64_t serial) {
    struct vyre_call **link = &client->calls;
    while (*link && (*link)->serial != serial)
        link = &(*link)->next;
    struct vyre_call *call = *link;
    if (call)
        *link = call->next;
    return call;
}

static void take_reply(vyre_client *client, Vyre__Reply *reply) {
    if (client->trace && reply->times)
        vyre_trace_take(client, reply);
    if (reply->serial) {
        struct vyre_call *call = unlink_call(client, reply->serial);
        if (!(call ? answer(call, reply) : vyre_outcome_add(client, reply))) {
            vyre_out_of_memory(&client->ended);
            return;
        }
    } else if (reply->error) {
        vyre_error_decode(reply->error, &client->ended);
    }
    client->done = VYRE_MAX(client->done, reply->done);
}

static void take_frames(vyre_client *client) {
    while (!client->ended.code) {
        struct vyre_frame frame = vyre_channel_peek(&client->channel);
        if (frame.size > VYRE_MAX_MESSAGE)
            vyre_bad_reply(&client->ended);
        if (!frame.bytes)
            return;
        Vyre__Reply *reply =
            vyre_pool_unpack(&client->pool, &vyre__reply__descriptor, frame.bytes, frame.size);
        if (reply)
            take_reply(client, reply);
        else if (client->pool.starved)
            vyre_out_of_memory(&client->ended);
        else
            vyre_bad_reply(&client->ended);
        vyre_pool_reset(&client->pool);
        vyre_channel_pop(&client->channel);
    }
}

static void receive(vyre_client *client) {
    for (bool more = true; more && !client->ended.code;) {
        size_t most = VYRE_MAX(vyre_channel_peek(&client->channel).missing, READ_SIZE);
        if (!vyre_queue_reserve(&client->channel.in, most)) {
            vyre_out_of_memory(&client->ended);
            break;
        }
        ssize_t count = vyre_channel_receive(&client->channel, most);
        if (count < 0)
            vyre_fail(&client->ended, VYRE_E_DISCONNECTED,
                      "See whether vyred is running, then connect and make your buffers again.",
                      "the daemon has closed the connection, and its buffers are gone");
        take_frames(client);
        more = count == (ssize_t)most;
    }
    if (client->ended.code)
        shutdown(client->channel.socket, SHUT_RDWR);
    vyre_callbacks_signal(client);
}

// --- Waiting

// If the daemon has gone, its last message says why. Shutting the socket down makes sure that
// reading gets as far as that message.
static void send_queued(vyre_client *client) {
    if (!vyre_channel_send(&client->channel))
        shutdown(client->channel.socket, SHUT_RDWR);
}

// Whether there is something to read. Spinning first saves the time that waking up takes.
static bool watch_socket(struct pollfd *watch, uint64_t spin_ns, vyre_deadline deadline) {
    uint64_t start = now_ns(), now = start;
    for (; now < VYRE_MIN(start + spin_ns, deadline); now = now_ns()) {
        if (poll(watch, 1, 0) > 0)
            return watch->revents & ~POLLOUT;
        if (now - start > YIELD_AFTER_NS)
            sched_yield();
    }
    struct timespec left = as_timespec(deadline > now ? deadline - now : 0);
    return ppoll(watch, 1, deadline == VYRE_NEVER ? NULL : &left, NULL) > 0 &&
           (watch->revents & ~POLLOUT);
}

// One thread at a time watches the socket and reads for all; the others sleep until it has.
static void wait_once(vyre_client *client, vyre_deadline deadline) {
    bool sending = vyre_queue_size(&client->channel.out) > 0;
    struct pollfd watch = {client->channel.socket, sending ? POLLIN | POLLOUT : POLLIN, 0};
    if (!client->polling) {
        uint64_t spin_ns = sending ? 0 : client->spin_ns;
        client->polling = true;
        pthread_mutex_unlock(&client->lock);
        bool readable = watch_socket(&watch, spin_ns, deadline);
        pthread_mutex_lock(&client->lock);
        client->polling = false;
        if (readable)
            receive(client);
        pthread_cond_broadcast(&client->received_more);
    } else if (sending) {
        vyre_deadline soon = now_ns() + RECHECK_NS;
        pthread_mutex_unlock(&client->lock);
        watch_socket(&watch, 0, VYRE_MIN(deadline, soon));
        pthread_mutex_lock(&client->lock);
    } else {
        struct timespec until = as_timespec(deadline);
        pthread_cond_timedwait(&client->received_more, &client->lock, &until);
    }
}

vyre_status vyre_await(vyre_client *client, const uint64_t *value, uint64_t goal,
                       vyre_deadline deadline, struct vyre_error *error) {
    for (bool looked = false; *value < goal; looked = true) {
        if (client->ended.code)
            return vyre_pass_on(error, &client->ended);
        if (looked && deadline != VYRE_NEVER && now_ns() >= deadline)
            return vyre_fail(error, VYRE_E_TIMEOUT, "Wait again, or for longer.",
                             "the wait ran out before the daemon answered");
        send_queued(client);
        if (*value < goal)
            wait_once(client, deadline);
    }
    return VYRE_OK;
}

void vyre_exchange(vyre_client *client) {
    send_queued(client);
    if (!client->polling)
        receive(client);
}

// --- Sending

vyre_status vyre_post(vyre_client *client, Vyre__Request *request, struct vyre_error *error) {
    request->heard = client->heard;
    vyre_status status = client->ended.code
                             ? vyre_pass_on(error, &client->ended)
                             : vyre_channel_put(&client->channel, &request->base, error);
    vyre_pool_reset(&client->pool);
    client->last += !status;
    return status;
}

vyre_status vyre_flush(vyre_client *client, struct vyre_error *error) {
    struct vyre_channel *channel = &client->channel;
    return vyre_await(client, &channel->sent, channel->sent + vyre_queue_size(&channel->out),
                      vyre_deadline_in(client->timeout_ms), error);
}

vyre_status vyre_flush_if_full(vyre_client *client, struct vyre_error *error) {
    bool full = vyre_queue_size(&client->channel.out) >= WORTH_SENDING;
    return full ? vyre_flush(client, error) : VYRE_OK;
}

// --- Calls

vyre_status vyre_call_begin(vyre_client *client, Vyre__Request *request, struct vyre_call *call,
                            struct vyre_error *error) {
    vyre_status status = vyre_post(client, request, error);
    if (!status) {
        *call = (struct vyre_call){.next = client->calls, .serial = client->last};
        client->calls = call;
    }
    return status;
}

vyre_status vyre_call_wait(vyre_client *client, struct vyre_call *call, vyre_deadline deadline,
                           struct vyre_error *error) {
    vyre_status status = vyre_await(client, &call->answered, 1, deadline, error);
    return !status && call->error ? vyre_pass_on(error, call->error) : status;
}

void vyre_call_end(vyre_client *client, struct vyre_call *call) {
    unlink_call(client, call->serial);
    free(call->error);
    free(call->data.data);
    *call = (struct vyre_call){0};
}

vyre_status vyre_ask(vyre_client *client, Vyre__Request *request, vyre_deadline deadline,
                     ProtobufCBinaryData *data, struct vyre_error *error) {
    struct vyre_call call = {0};
    vyre_status status = vyre_call_begin(client, request, &call, error);
    if (!status)
        status = vyre_call_wait(client, &call, deadline, error);
    if (!status && data) {
        *data = call.data;
        call.data.data = NULL;
    }
    vyre_call_end(client, &call);
    return status;
}

vyre_status vyre_ask_text(vyre_client *client, Vyre__Request *request, char **text,
                          struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    ProtobufCBinaryData data = {0};
    status =
        vyre_ask(client, request, vyre_deadline_in(client->timeout_ms), text ? &data : NULL, error);
    if (text)
        *text = (char *)data.data;
    return vyre_leave(client, status);
}
