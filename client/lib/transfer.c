// Reads and writes buffers: inline when that is quickest, and otherwise through shared memory.
#include "client/lib/client.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_INLINE = 128 << 10,
    // The staging buffer has two halves, so that the device copies one while we fill the other.
    SMALLEST_HALF = 256 << 10,
    LARGEST_HALF = 4 << 20,
};

struct transfer {
    vyre_client *client;
    vyre_buffer *buffer;
    uint64_t offset;
    uint8_t *data;
    size_t size;
    bool writes;
    vyre_deadline deadline;
};

// --- Inline

static vyre_status write_piece(const struct transfer *t, size_t at, size_t size,
                               struct vyre_error *error) {
    Vyre__Write write = VYRE__WRITE__INIT;
    write.to = t->buffer->object.handle;
    write.offset = t->offset + at;
    write.data = (ProtobufCBinaryData){size, t->data + at};
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_WRITE;
    task.write = &write;
    vyre_status status = vyre_post_transfer(t->client, &task, true, error);
    return status ? status : vyre_flush_if_full(t->client, error);
}

static vyre_status read_piece(const struct transfer *t, size_t at, size_t size,
                              struct vyre_error *error) {
    Vyre__Read read = VYRE__READ__INIT;
    read.offset = t->offset + at;
    read.size = (uint32_t)size;
    ProtobufCBinaryData data = {0};
    vyre_status status =
        vyre_ask(t->client, VYRE_REQUEST(READ, t->buffer->object.handle, .read = &read),
                 t->deadline, &data, error);
    if (!status && data.len != size)
        status = vyre_bad_reply(error);
    if (!status)
        memcpy(t->data + at, data.data, size);
    free(data.data);
    return status;
}

static vyre_status transfer_inline(const struct transfer *t, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (size_t at = 0; at < t->size && !status; at += VYRE_MAX_READ) {
        size_t size = VYRE_MIN(t->size - at, VYRE_MAX_READ);
        status = t->writes ? write_piece(t, at, size, error) : read_piece(t, at, size, error);
    }
    return status;
}

// --- Through memory that is mapped here

// Other threads need not wait for a long copy.
static void copy_unlocked(const struct transfer *t, uint8_t *mapped, size_t at, size_t size) {
    pthread_mutex_unlock(&t->client->lock);
    memmove(t->writes ? mapped : t->data + at, t->writes ? t->data + at : mapped, size);
    pthread_mutex_lock(&t->client->lock);
}

static vyre_status transfer_shared(const struct transfer *t, struct vyre_error *error) {
    // Reading a byte through the daemon waits for the jobs so far, and tells if they failed.
    vyre_client *client = t->client;
    vyre_status status =
        t->writes ? vyre_await(client, &client->done, client->last_job, t->deadline, error)
                  : read_piece(t, 0, 1, error);
    if (!status)
        copy_unlocked(t, (uint8_t *)t->buffer->data + t->offset, 0, t->size);
    return status;
}

static void drop_staging(vyre_client *client) {
    if (client->staging)
        vyre_object_release(&client->staging->object);
    client->staging = NULL;
    client->staging_jobs[0] = client->staging_jobs[1] = 0;
}

// False if there can be none, as when the quota is nearly used up.
static bool prepare_staging(const struct transfer *t) {
    vyre_client *client = t->client;
    uint64_t half =
        VYRE_MIN(VYRE_MAX(vyre_power_of_2_up(t->size / 4), SMALLEST_HALF), LARGEST_HALF);
    if (client->staging && client->staging->size >= 2 * half)
        return true;
    drop_staging(client);
    struct vyre_buffer_params params = {.size = 2 * half, .shared = true};
    if (vyre_buffer_make(client, &params, &client->staging, NULL))
        return false;
    uint64_t creation = client->last;
    if (vyre_post(client, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), NULL) ||
        vyre_await(client, &client->done, creation, t->deadline, NULL) ||
        vyre_outcome_report(client, creation, NULL))
        drop_staging(client);
    return client->staging != NULL;
}

// The pieces of a transfer alternate between the two halves of the staging buffer.
struct piece {
    size_t at, size;
    size_t half_offset;
    uint64_t *job;
};

static struct piece piece_numbered(const struct transfer *t, size_t number) {
    size_t half = t->client->staging->size / 2, at = number * half;
    return (struct piece){at, VYRE_MIN(t->size - at, half), number % 2 * half,
                          &t->client->staging_jobs[number % 2]};
}

static vyre_status start_copy(const struct transfer *t, struct piece piece,
                              struct vyre_error *error) {
    uint32_t device = t->buffer->object.handle, staging = t->client->staging->object.handle;
    Vyre__Copy copy = VYRE__COPY__INIT;
    copy.to = t->writes ? device : staging;
    copy.to_offset = t->writes ? t->offset + piece.at : piece.half_offset;
    copy.from = t->writes ? staging : device;
    copy.from_offset = t->writes ? piece.half_offset : t->offset + piece.at;
    copy.size = piece.size;
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_COPY;
    task.copy = &copy;
    vyre_status status = vyre_post_transfer(t->client, &task, t->writes, error);
    if (status)
        return status;
    *piece.job = t->client->last;
    return vyre_flush(t->client, error);
}

// Waits until the device is done with the piece's half, and then fills or empties it.
static vyre_status use_half(const struct transfer *t, struct piece piece, bool job_is_ours,
                            struct vyre_error *error) {
    vyre_client *client = t->client;
    vyre_status status = vyre_await(client, &client->done, *piece.job, t->deadline, error);
    if (!status && job_is_ours)
        status = vyre_outcome_report(client, *piece.job, error);
    if (!status)
        copy_unlocked(t, (uint8_t *)client->staging->data + piece.half_offset, piece.at,
                      piece.size);
    return status;
}

static vyre_status transfer_staged(const struct transfer *t, struct vyre_error *error) {
    size_t count = vyre_div_up(t->size, t->client->staging->size / 2);
    vyre_status status = VYRE_OK;
    for (size_t i = 0; i <= count && !status; i++) {
        if (t->writes && i < count)
            status = use_half(t, piece_numbered(t, i), i >= 2, error);
        if (!status && i < count)
            status = start_copy(t, piece_numbered(t, i), error);
        if (!status && !t->writes && i > 0)
            status = use_half(t, piece_numbered(t, i - 1), true, error);
    }
    if (status) {
        // One error is enough, and later copies must not depend on the failed ones.
        for (size_t i = 0; i < 2; i++)
            if (!vyre_await(t->client, &t->client->done, t->client->staging_jobs[i], t->deadline,
                            NULL))
                vyre_outcome_report(t->client, t->client->staging_jobs[i], NULL);
        drop_staging(t->client);
    }
    return status;
}

static vyre_status transfer_large(const struct transfer *t, struct vyre_error *error) {
    pthread_mutex_unlock(&t->client->lock);
    pthread_mutex_lock(&t->client->staging_lock);
    pthread_mutex_lock(&t->client->lock);
    vyre_status status = prepare_staging(t) ? transfer_staged(t, error) : transfer_inline(t, error);
    pthread_mutex_unlock(&t->client->staging_lock);
    return status;
}

static vyre_status transfer(struct transfer *t, struct vyre_error *error) {
    if (!t->buffer || (!t->data && t->size))
        return vyre_missing(t->buffer ? "the data" : "the buffer", error);
    if (t->offset > t->buffer->size || t->size > t->buffer->size - t->offset)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Keep the range within the buffer.",
                         "%zu bytes at offset %" PRIu64 " do not fit in a buffer of %" PRIu64,
                         t->size, t->offset, t->buffer->size);
    vyre_client *client = t->client = t->buffer->object.client;
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    t->deadline = vyre_deadline_in(client->timeout_ms);
    if (t->size <= LARGEST_INLINE)
        status = transfer_inline(t, error);
    else
        status = t->buffer->data ? transfer_shared(t, error) : transfer_large(t, error);
    return vyre_leave(client, status);
}

vyre_status vyre_buffer_write(vyre_buffer *buffer, uint64_t offset, const void *data, size_t size,
                              struct vyre_error *error) {
    struct transfer t = {
        .buffer = buffer, .offset = offset, .data = (void *)data, .size = size, .writes = true};
    return transfer(&t, error);
}

vyre_status vyre_buffer_read(vyre_buffer *buffer, uint64_t offset, void *data, size_t size,
                             struct vyre_error *error) {
    struct transfer t = {.buffer = buffer, .offset = offset, .data = data, .size = size};
    return transfer(&t, error);
}
