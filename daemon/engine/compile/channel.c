// Sends and receives whole messages on a stream socket, with waits that can be cut short.
#include "daemon/engine/compile/channel.h"

#include "ir/base/math.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define CHECK_EVERY_MS 20

static bool await(struct channel *channel, short events) {
    if (channel->may_wait && !channel->may_wait(channel))
        return false;
    poll(&(struct pollfd){.fd = channel->socket, .events = events}, 1,
         channel->may_wait ? CHECK_EVERY_MS : -1);
    return true;
}

static bool transfer(struct channel *channel, void *bytes, size_t size, bool sending) {
    for (char *at = bytes; size;) {
        ssize_t count = sending ? send(channel->socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(channel->socket, at, size, MSG_DONTWAIT);
        if (count > 0) {
            at += count;
            size -= (size_t)count;
        } else if (count == 0 || (errno != EAGAIN && errno != EINTR) ||
                   !await(channel, sending ? POLLOUT : POLLIN)) {
            return false;
        }
    }
    return true;
}

bool channel_send(struct channel *channel, const void *bytes, size_t size) {
    return transfer(channel, (void *)bytes, size, true);
}

bool channel_receive(struct channel *channel, void *bytes, size_t size) {
    return transfer(channel, bytes, size, false);
}

bool channel_send_string(struct channel *channel, const char *text, size_t length) {
    return channel_send(channel, &length, sizeof length) && channel_send(channel, text, length);
}

bool channel_receive_string(struct channel *channel, struct vyre_string *out) {
    size_t length;
    if (!channel_receive(channel, &length, sizeof length))
        return false;
    while (out->length < length && !out->failed) {
        char piece[16384];
        size_t size = VYRE_MIN(length - out->length, sizeof piece);
        if (!channel_receive(channel, piece, size))
            return false;
        vyre_append_bytes(out, piece, size);
    }
    return !out->failed;
}
