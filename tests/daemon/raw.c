// A client that speaks the protocol by hand.
#include "tests/daemon/raw.h"

#include <poll.h>
#include <sys/socket.h>

void raw_open(struct raw *raw) {
    struct sockaddr_un address;
    ck_assert_ok(vyre_socket_address(vyred.socket, &address, &error));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    raw->last = 0;
    vyre_channel_open(&raw->channel, fd);
}

void raw_greet(struct raw *raw) {
    raw_open(raw);
    Vyre__Hello hello = VYRE__HELLO__INIT;
    hello.most_version = VYRE_PROTOCOL_VERSION + 5;
    ck_assert_ok(raw_ask(raw, VYRE_REQUEST(HELLO, 0, .hello = &hello), &error));
}

static void await_socket(const struct raw *raw, short events) {
    poll(&(struct pollfd){.fd = raw->channel.socket, .events = events}, 1, -1);
}

static void flush(struct raw *raw) {
    while (vyre_channel_send(&raw->channel) && vyre_queue_size(&raw->channel.out))
        await_socket(raw, POLLOUT);
}

void raw_send_bytes(struct raw *raw, const void *bytes, size_t size) {
    ck_assert(vyre_queue_push(&raw->channel.out, bytes, size));
    flush(raw);
}

void raw_send(struct raw *raw, const Vyre__Request *request) {
    ck_assert_ok(vyre_channel_put(&raw->channel, &request->base, &error));
    raw->last++;
    flush(raw);
}

void raw_submit(struct raw *raw, Vyre__Task *task) {
    Vyre__Submit submit = VYRE__SUBMIT__INIT;
    submit.tasks = &task;
    submit.n_tasks = 1;
    raw_send(raw, VYRE_REQUEST(SUBMIT, 0, .submit = &submit));
}

vyre_status raw_outcome(struct raw *raw, struct vyre_error *error) {
    for (;;) {
        struct vyre_frame frame = vyre_channel_peek(&raw->channel);
        if (!frame.bytes) {
            await_socket(raw, POLLIN);
            ck_assert_int_ge(vyre_channel_receive(&raw->channel, 65536), 0);
            continue;
        }
        Vyre__Reply *reply = vyre__reply__unpack(NULL, frame.size, frame.bytes);
        ck_assert_ptr_nonnull(reply);
        vyre_channel_pop(&raw->channel);
        bool is_it =
            reply->serial ? reply->serial == raw->last : reply->error || reply->done >= raw->last;
        error->code = VYRE_OK;
        if (is_it && reply->error)
            vyre_error_decode(reply->error, error);
        vyre__reply__free_unpacked(reply, NULL);
        if (is_it)
            return error->code;
    }
}

vyre_status raw_ask(struct raw *raw, const Vyre__Request *request, struct vyre_error *error) {
    raw_send(raw, request);
    return raw_outcome(raw, error);
}

void raw_await_end(struct raw *raw) {
    do
        await_socket(raw, POLLIN);
    while (vyre_channel_receive(&raw->channel, 65536) >= 0);
    vyre_channel_close(&raw->channel);
}
