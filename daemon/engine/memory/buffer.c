// Creates and destroys buffers, and charges for them.
#include "daemon/engine/memory/memory.h"

#include <sys/mman.h>
#include <unistd.h>

// However small a shared buffer is, it takes one of the process's 65,530 mappings.
#define DEFAULT_IMPORTS 1024

struct buffer *buffer_ref(struct buffer *buffer) {
    buffer->refs++;
    return buffer;
}

uint64_t buffer_bytes(const struct buffer *buffer) {
    return buffer->size;
}

static uint64_t *total_of(const struct buffer *buffer) {
    struct totals *totals = buffer->account->totals;
    return buffer->kind == BUFFER_SCRATCH ? &totals->scratch_bytes : &totals->buffer_bytes;
}

static enum charge charge_of(const struct buffer *buffer) {
    return buffer->kind == BUFFER_SHARED ? CHARGE_HOST : CHARGE_DEVICE;
}

struct unmapping {
    struct work work;
    struct vyre_device *device;
    struct vyre_block *block;
    void *bytes;
    uint64_t size;
};

static void unmap(struct work *work) {
    struct unmapping *unmapping = OWNER(work, struct unmapping, work);
    vyre_block_free(unmapping->device, unmapping->block);
    munmap(unmapping->bytes, unmapping->size);
}

static struct size_class *class_of(const struct buffer *buffer) {
    return &buffer->account->memory->size_classes[vyre_log2_up(buffer->charged)];
}

static void release_device_memory(struct buffer *buffer) {
    buffer_drop_copy(buffer);
    buffer_set_residence(buffer, RESIDENCE_AWAY);
    class_of(buffer)->count -= buffer->charged > 0;
}

static void release_shared_memory(struct buffer *buffer) {
    struct account *account = buffer->account;
    struct environment *env = account->memory->env;
    pool_free(account->memory, VYRE_MEMORY_HOST, buffer->chunk);
    buffer->chunk = NULL;
    if (buffer->fd >= 0)
        close(buffer->fd);
    if (buffer->mapping) {
        struct unmapping unmapping = {
            {unmap}, env->device, buffer->imported, buffer->mapping, buffer->mapping_size};
        work_submit_copy(&env->background, &unmapping.work, sizeof unmapping);
    }
    account->usage.imports--;
}

static void release_memory(struct buffer *buffer) {
    (buffer->kind == BUFFER_SHARED ? release_shared_memory : release_device_memory)(buffer);
    account_refund_as(buffer->account, charge_of(buffer), buffer->charged);
    *total_of(buffer) -= buffer->size;
}

void buffer_unref(struct buffer *buffer) {
    if (!buffer || --buffer->refs)
        return;
    if (!buffer->failed && buffer->kind != BUFFER_ALIAS)
        release_memory(buffer);
    error_drop(buffer->account, buffer->error);
    account_release(buffer->account);
    free(buffer);
}

static vyre_status charge(struct buffer *buffer, struct vyre_error *error) {
    struct account *account = buffer->account;
    bool shared = buffer->kind == BUFFER_SHARED, scratch = buffer->kind == BUFFER_SCRATCH;
    uint32_t imports = account->limits.imports ? account->limits.imports : DEFAULT_IMPORTS;
    if (shared && ++account->usage.imports > imports)
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Use fewer and larger ones, or ask the administrator for more "
                         "`shared_buffers`.",
                         "the tenant already has its limit of %" PRIu32 " shared buffers", imports);

    uint64_t largest = account->memory->max_buffer_bytes;
    uint64_t bytes = buffer->size > largest ? buffer->size : vyre_chunk_size(buffer->size);
    bytes = shared ? VYRE_MAX(bytes, IMPORT_ALIGNMENT) : bytes;
    vyre_status status = account_charge_as(account, charge_of(buffer), bytes, error);
    buffer->charged = status == VYRE_OK ? bytes : 0;
    if (status == VYRE_OK && !shared) {
        struct size_class *class = class_of(buffer);
        class->largest = class->count++ ? VYRE_MAX(class->largest, bytes) : bytes;
    }
    if (status != VYRE_OK || buffer->size <= largest)
        return status;
    return vyre_fail(error, VYRE_E_LIMIT,
                     scratch ? "Work on a part of the data at a time, such as a smaller batch."
                             : "Split the data between several buffers.",
                     "%s of %" PRIu64 " bytes is over this device's limit of %" PRIu64
                     " in one buffer",
                     scratch ? "an intermediate array" : "a buffer", buffer->size, largest);
}

vyre_status buffer_create(struct account *account, enum buffer_kind kind, uint64_t size,
                          struct buffer **out, struct vyre_error *error) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return vyre_out_of_memory(error);
    *buffer = (struct buffer){1,    .kind = kind, .account = account_ref(account),
                              size, .fd = -1,     .lru = &account->unused};
    *total_of(buffer) += size;
    vyre_status status = charge(buffer, error);
    if (status == VYRE_OK)
        *out = buffer;
    else
        buffer_unref(buffer);
    return status;
}

struct buffer *buffer_create_alias(struct account *account, struct vyre_chunk *chunk) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = (struct buffer){1, .kind = BUFFER_ALIAS, .account = account_ref(account),
                                  chunk->size, .chunk = chunk};
    return buffer;
}

void buffer_set_error(struct buffer *buffer, const struct vyre_error *error) {
    error_drop(buffer->account, buffer->error);
    buffer->error = error_keep(buffer->account, error);
}

void buffer_fail(struct buffer *buffer, const struct vyre_error *error) {
    buffer->failed = true;
    release_memory(buffer);
    buffer_set_error(buffer, error);
}

struct vyre_memory_range buffer_range(const struct buffer *buffer, uint64_t offset, uint64_t size) {
    const struct vyre_chunk *chunk = buffer->chunk;
    uint64_t room = vyre_chunk_size(buffer->size);
    const struct vyre_block *block = chunk ? chunk->block : buffer->imported;
    bool is_on_host = !buffer_is_device_memory(buffer) && !block->is_on_device;
    return (struct vyre_memory_range){.block = block,
                                      .offset = (chunk ? chunk->offset : 0) + offset,
                                      .size = offset < room ? VYRE_MIN(size, room - offset) : 0,
                                      .alias_id = (uint32_t)(uintptr_t)buffer,
                                      .mapped = is_on_host};
}
