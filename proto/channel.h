// Frames and file descriptors over a Unix stream socket. Nothing here blocks or raises a signal.
#pragma once

#include "proto/queue.h"
#include "proto/wire.h"

#include <sys/types.h>
#include <sys/un.h>

enum { VYRE_FRAME_HEADER = 4, VYRE_MAX_WAITING_FDS = 4 };

struct vyre_channel {
    int socket;
    struct vyre_queue in, out;
    uint64_t sent; // Bytes, since the channel was opened.

    int outgoing_fd; // Goes with the next bytes, and is then closed; or -1.
    // In order of arrival. -1 stands for one that was lost at the limit on open files.
    int incoming_fds[VYRE_MAX_WAITING_FDS];
    unsigned incoming_count;
};

vyre_status vyre_socket_address(const char *path, struct sockaddr_un *address,
                                struct vyre_error *error);

// Takes the socket over.
void vyre_channel_open(struct vyre_channel *channel, int socket);
void vyre_channel_close(struct vyre_channel *channel);

// Queues a message.
vyre_status vyre_channel_put(struct vyre_channel *channel, const ProtobufCMessage *message,
                             struct vyre_error *error);
// Sends as much as the socket takes. False if the connection has ended.
bool vyre_channel_send(struct vyre_channel *channel);

// Reads once, up to `most` bytes. Gives how many, which may be 0, or -1 if the connection has
// ended.
ssize_t vyre_channel_receive(struct vyre_channel *channel, size_t most);

// The first frame that has arrived, in whole or in part.
struct vyre_frame {
    const uint8_t *bytes; // NULL until all of it is here.
    size_t size;          // 0 until its header is here.
    size_t missing;
};
struct vyre_frame vyre_channel_peek(const struct vyre_channel *channel);
// Drops it, once it is whole.
void vyre_channel_pop(struct vyre_channel *channel);
// Closes the descriptor that came first, if there is one.
void vyre_channel_pop_fd(struct vyre_channel *channel);
