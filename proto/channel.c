// Frames and file descriptors over a Unix stream socket.
#include "proto/channel.h"

#include "ir/base/fail.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(VYRE_MAX_WAITING_FDS * sizeof(int))];
};

vyre_status vyre_socket_address(const char *path, struct sockaddr_un *address,
                                struct vyre_error *error) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (!length || length >= sizeof address->sun_path)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Choose another path, such as one under /tmp.",
                         "a socket's path must have 1 to %zu bytes, and '%.200s' has %zu",
                         sizeof address->sun_path - 1, path, length);
    memcpy(address->sun_path, path, length);
    return VYRE_OK;
}

void vyre_channel_open(struct vyre_channel *channel, int socket) {
    *channel = (struct vyre_channel){.socket = socket, .outgoing_fd = -1};
}

static void close_fd(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void vyre_channel_close(struct vyre_channel *channel) {
    close_fd(&channel->socket);
    close_fd(&channel->outgoing_fd);
    while (channel->incoming_count)
        vyre_channel_pop_fd(channel);
    vyre_queue_free(&channel->in);
    vyre_queue_free(&channel->out);
}

vyre_status vyre_channel_put(struct vyre_channel *channel, const ProtobufCMessage *message,
                             struct vyre_error *error) {
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > VYRE_MAX_MESSAGE)
        return vyre_fail(error, VYRE_E_LIMIT, "Split the work into smaller pieces.",
                         "a message of %zu bytes is over the limit of %d", size, VYRE_MAX_MESSAGE);
    uint8_t *frame = vyre_queue_reserve(&channel->out, VYRE_FRAME_HEADER + size);
    if (!frame)
        return vyre_out_of_memory(error);
    uint32_t header = htole32((uint32_t)size);
    memcpy(frame, &header, sizeof header);
    protobuf_c_message_pack(message, frame + VYRE_FRAME_HEADER);
    channel->out.end += VYRE_FRAME_HEADER + size;
    return VYRE_OK;
}

static ssize_t send_with_fd(int socket, struct iovec data, int fd) {
    union control control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(sizeof fd)};
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool vyre_channel_send(struct vyre_channel *channel) {
    struct iovec data = {vyre_queue_front(&channel->out), vyre_queue_size(&channel->out)};
    if (!data.iov_base)
        return true;
    ssize_t count =
        channel->outgoing_fd >= 0
            ? send_with_fd(channel->socket, data, channel->outgoing_fd)
            : send(channel->socket, data.iov_base, data.iov_len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    close_fd(&channel->outgoing_fd);
    channel->sent += (size_t)count;
    vyre_queue_pop(&channel->out, (size_t)count);
    return true;
}

static bool keep_fd(struct vyre_channel *channel, int fd) {
    if (channel->incoming_count == VYRE_MAX_WAITING_FDS) {
        close_fd(&fd);
        return false;
    }
    channel->incoming_fds[channel->incoming_count++] = fd;
    return true;
}

// False if the peer has sent more than any requests could use.
static bool keep_fds(struct vyre_channel *channel, struct msghdr *message) {
    bool kept = true;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            kept &= keep_fd(channel, fd);
        }
    }
    if (message->msg_flags & MSG_CTRUNC)
        kept &= keep_fd(channel, -1);
    return kept;
}

ssize_t vyre_channel_receive(struct vyre_channel *channel, size_t most) {
    struct iovec data = {vyre_queue_reserve(&channel->in, most), most};
    if (!data.iov_base)
        return -1;
    union control control;
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(channel->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;
    channel->in.end += (size_t)count;
    return keep_fds(channel, &message) && count ? count : -1;
}

struct vyre_frame vyre_channel_peek(const struct vyre_channel *channel) {
    const uint8_t *front = vyre_queue_front(&channel->in);
    size_t held = vyre_queue_size(&channel->in);
    if (!front || held < VYRE_FRAME_HEADER)
        return (struct vyre_frame){.missing = VYRE_FRAME_HEADER - held};
    uint32_t header;
    memcpy(&header, front, sizeof header);
    size_t size = le32toh(header);
    held -= VYRE_FRAME_HEADER;
    if (held < size)
        return (struct vyre_frame){.size = size, .missing = size - held};
    return (struct vyre_frame){.bytes = front + VYRE_FRAME_HEADER, .size = size};
}

void vyre_channel_pop(struct vyre_channel *channel) {
    vyre_queue_pop(&channel->in, VYRE_FRAME_HEADER + vyre_channel_peek(channel).size);
}

void vyre_channel_pop_fd(struct vyre_channel *channel) {
    if (!channel->incoming_count)
        return;
    close_fd(&channel->incoming_fds[0]);
    channel->incoming_count--;
    memmove(channel->incoming_fds, channel->incoming_fds + 1,
            channel->incoming_count * sizeof(int));
}
