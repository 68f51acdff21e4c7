// Creates device buffers and shared ones.
#include "client/lib/client.h"
#include "ir/base/math.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t mapped_size(const vyre_buffer *buffer) {
    return vyre_round_up(VYRE_MAX(buffer->size, 1), VYRE_MEMFD_MULTIPLE);
}

static void finalize_buffer(struct vyre_object *object) {
    vyre_buffer *buffer = (vyre_buffer *)object;
    vyre_call_end(object->client, &buffer->turn);
    if (buffer->data)
        munmap(buffer->data, mapped_size(buffer));
}

vyre_buffer *vyre_buffer_new(vyre_client *client, uint64_t size, struct vyre_error *error) {
    vyre_buffer *buffer = vyre_object_create(client, sizeof *buffer, error);
    if (buffer) {
        buffer->object.finalize = finalize_buffer;
        buffer->size = size;
    }
    return buffer;
}

// Maps new shared memory for the buffer, and gives its file, or -1 and an error.
static int map_memfd(vyre_buffer *buffer, struct vyre_error *error) {
    size_t size = mapped_size(buffer);
    int fd = memfd_create("vyre", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (data != MAP_FAILED) {
            buffer->data = data;
            return fd;
        }
    }
    char text[128];
    vyre_fail(error, VYRE_E_HOST_MEMORY, "Ask for less, or raise the process's limits.",
              "cannot make %" PRIu64 " bytes of shared memory: %s", buffer->size,
              strerror_r(errno, text, sizeof text));
    if (fd >= 0)
        close(fd);
    return -1;
}

vyre_status vyre_buffer_make(vyre_client *client, const struct vyre_buffer_params *params,
                             vyre_buffer **out, struct vyre_error *error) {
    vyre_status status = vyre_flush_if_full(client, error);
    // The channel carries one descriptor at a time.
    while (!status && params->shared && client->channel.outgoing_fd >= 0)
        status = vyre_flush(client, error);
    if (status)
        return status;

    struct vyre_error failure;
    vyre_buffer *buffer = vyre_buffer_new(client, params->size, &failure);
    if (!buffer)
        return vyre_pass_on(error, &failure);
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    create.size = params->size;
    create.shared = params->shared;
    Vyre__Request *request =
        VYRE_REQUEST(CREATE_BUFFER, buffer->object.handle, .create_buffer = &create);
    int fd = params->shared ? map_memfd(buffer, &failure) : -1;
    if ((params->shared && fd < 0) || vyre_post(client, request, &failure)) {
        if (fd >= 0)
            close(fd);
        vyre_object_discard(&buffer->object);
        return vyre_pass_on(error, &failure);
    }
    if (params->shared) {
        // Importing is slow, so let it start while the caller fills the buffer.
        client->channel.outgoing_fd = fd;
        vyre_exchange(client);
    }
    *out = buffer;
    return VYRE_OK;
}

vyre_status vyre_buffer_create(vyre_client *client, const struct vyre_buffer_params *params,
                               vyre_buffer **out, struct vyre_error *error) {
    *out = NULL;
    if (!params)
        return vyre_missing("params", error);
    vyre_status status = vyre_enter(client, error);
    return status ? status : vyre_leave(client, vyre_buffer_make(client, params, out, error));
}

void vyre_buffer_destroy(vyre_buffer *buffer) {
    if (buffer && !buffer->attached)
        vyre_object_destroy(&buffer->object);
}

uint64_t vyre_buffer_size(const vyre_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

void *vyre_buffer_data(const vyre_buffer *buffer) {
    return buffer ? buffer->data : NULL;
}
