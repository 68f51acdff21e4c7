// Buffers: allocated and zeroed, or imported, by a job of the stream that asks for them.
#include "daemon/engine/core.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FIX_SHARE "Share a memfd of at least that size, sealed with F_SEAL_SHRINK."
// However small, each takes one of the process's 65,530 mappings and a whole unit of import.
#define DEFAULT_IMPORTS 1024
#define LEAST_IMPORT_CHARGE VYRE_IMPORT_ALIGNMENT

struct vyre_buffer *vyre_buffer_ref(struct vyre_buffer *buffer) {
    buffer->refs++;
    return buffer;
}

uint64_t vyre_buffer_bytes(const struct vyre_buffer *buffer) {
    return buffer->size;
}

static uint64_t *tally_of(const struct vyre_buffer *buffer) {
    struct vyre_engine_stats *stats = buffer->account->tally;
    return buffer->is_scratch ? &stats->scratch_bytes : &stats->buffer_bytes;
}

struct unmapping {
    struct errand errand;
    struct vyre_block *block;
    void *bytes;
    uint64_t size;
};

static void unmap(struct errand *errand) {
    struct unmapping *unmapping = (struct unmapping *)errand;
    vyre_block_free(errand->engine->device, unmapping->block);
    munmap(unmapping->bytes, unmapping->size);
}

static void release_file(struct vyre_buffer *buffer) {
    if (buffer->fd >= 0)
        close(buffer->fd);
    if (!buffer->mapping)
        return;
    struct unmapping unmapping = {{.engine = buffer->account->engine, .run = unmap},
                                  buffer->imported,
                                  buffer->mapping,
                                  buffer->mapping_size};
    struct unmapping *later = malloc(sizeof *later);
    if (later) {
        *later = unmapping;
        errand_start(&later->errand);
    } else {
        unmap(&unmapping.errand);
    }
}

// A buffer that could not be made does this at once, though its handle lives on.
static void release_memory(struct vyre_buffer *buffer) {
    struct vyre_account *account = buffer->account;
    pool_give(account->engine, buffer->has_file ? VYRE_MEMORY_HOST : VYRE_MEMORY_DEVICE,
              buffer->chunk);
    buffer->chunk = NULL;
    if (buffer->has_file)
        release_file(buffer);
    account->usage.imports -= buffer->has_file;
    account_refund(account, CHARGE_DEVICE, buffer->device_charge);
    account_refund(account, CHARGE_HOST, buffer->host_charge);
    *tally_of(buffer) -= buffer->size;
}

void vyre_buffer_unref(struct vyre_buffer *buffer) {
    if (!buffer || --buffer->refs)
        return;
    if (!buffer->failed)
        release_memory(buffer);
    error_drop(buffer->account, buffer->error);
    vyre_account_release(buffer->account);
    free(buffer);
}

static vyre_status count_import(struct vyre_account *account, struct vyre_error *error) {
    uint32_t limit = account->limits.imports ? account->limits.imports : DEFAULT_IMPORTS;
    if (++account->usage.imports <= limit)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_QUOTA,
                     "Use fewer and larger ones, or ask the administrator for more "
                     "`shared_buffers`.",
                     "the tenant already has its limit of %" PRIu32 " shared buffers", limit);
}

static vyre_status charge(struct vyre_buffer *buffer, struct vyre_error *error) {
    const struct vyre_engine *engine = buffer->account->engine;
    bool too_large = buffer->size > engine->stats.max_buffer_bytes;
    uint64_t bytes = too_large ? buffer->size : chunk_size(buffer->size);
    if (buffer->has_file)
        bytes = VYRE_MAX(bytes, LEAST_IMPORT_CHARGE);
    vyre_status status = account_charge(
        buffer->account, buffer->has_file ? CHARGE_HOST : CHARGE_DEVICE, bytes, error);
    if (status != VYRE_OK)
        return status;
    *(buffer->has_file ? &buffer->host_charge : &buffer->device_charge) = bytes;
    if (too_large)
        return vyre_fail(
            error, VYRE_E_LIMIT,
            buffer->is_scratch ? "Work on a part of the data at a time, such as a smaller batch."
                               : "Split the data between several buffers.",
            "%s of %" PRIu64 " bytes is over this device's limit of %" PRIu64 " in one buffer",
            buffer->is_scratch ? "an intermediate array" : "a buffer", buffer->size,
            engine->stats.max_buffer_bytes);
    return VYRE_OK;
}

// Charges for a buffer like `model`, and queues the job that zeroes it.
static vyre_status create(struct vyre_stream *stream, uint64_t tag, const struct vyre_buffer *model,
                          struct vyre_buffer **out, struct vyre_error *error) {
    struct vyre_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        if (model->has_file)
            close(model->fd);
        return vyre_out_of_memory(error);
    }
    *buffer = *model;
    buffer->refs = 1;
    buffer->account = account_ref(stream->account);
    buffer->creator = stream->id;
    *tally_of(buffer) += buffer->size;

    struct vyre_recording *recording = NULL;
    struct job *job = NULL;
    vyre_status status = buffer->has_file ? count_import(buffer->account, error) : VYRE_OK;
    if (status == VYRE_OK)
        status = charge(buffer, error);
    if (status == VYRE_OK) {
        struct vyre_task zero = {
            .kind = VYRE_TASK_FILL, .to.buffer = buffer, .size = chunk_size(buffer->size)};
        status = recording_create(stream->account, &zero, 1, false, &recording, error);
    }
    if (status == VYRE_OK)
        status = job_create(stream, JOB_CREATE, recording, 0, &job, error);
    if (status != VYRE_OK) {
        vyre_buffer_unref(buffer);
        return status;
    }
    job->buffer = buffer; // Its recording holds the reference.
    job->silent = buffer->is_scratch;
    stream_enqueue(job, tag);
    *out = buffer;
    return VYRE_OK;
}

vyre_status vyre_buffer_allocate(struct vyre_stream *stream, uint64_t tag, uint64_t size,
                                 struct vyre_buffer **out, struct vyre_error *error) {
    return create(stream, tag, &(struct vyre_buffer){.size = size}, out, error);
}

vyre_status buffer_allocate_scratch(struct vyre_stream *stream, uint64_t size,
                                    struct vyre_buffer **out, struct vyre_error *error) {
    return create(stream, 0, &(struct vyre_buffer){.size = size, .is_scratch = true}, out, error);
}

static vyre_status examine_file(struct vyre_buffer *model, uint64_t alignment,
                                struct vyre_error *error) {
    struct stat file;
    int seals = fcntl(model->fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(model->fd, &file) != 0)
        return vyre_fail(error, VYRE_E_ARGUMENT, FIX_SHARE,
                         "the shared file is no memfd, or is not sealed against shrinking");
    // The seal lets a client punch pages out, and a huge one may not be there to come back.
    struct statfs home;
    if (fstatfs(model->fd, &home) != 0 || home.f_type != TMPFS_MAGIC)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Make the memfd without MFD_HUGETLB.",
                         "the shared file is made of huge pages");
    if ((uint64_t)file.st_size < model->size)
        return vyre_fail(error, VYRE_E_ARGUMENT, FIX_SHARE,
                         "the shared file has %lld bytes, not %" PRIu64, (long long)file.st_size,
                         model->size);
    model->read_only = (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) ||
                       (fcntl(model->fd, F_GETFL) & O_ACCMODE) != O_RDWR;

    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    model->mapping_size = VYRE_MIN(vyre_round_up(model->size, VYRE_MAX(alignment, page)),
                                   vyre_round_up((uint64_t)file.st_size, page));
    return VYRE_OK;
}

vyre_status vyre_buffer_import(struct vyre_stream *stream, uint64_t tag, int fd, uint64_t size,
                               struct vyre_buffer **out, struct vyre_error *error) {
    struct vyre_buffer model = {.size = size, .has_file = true, .fd = fd};
    vyre_status status =
        examine_file(&model, stream->engine->device->adapter.import_alignment, error);
    if (status == VYRE_OK)
        return create(stream, tag, &model, out, error);
    close(fd);
    return status;
}

static void map_file(struct errand *errand) {
    struct vyre_buffer *buffer = errand->job->buffer;
    void *bytes = mmap(NULL, buffer->mapping_size, PROT_READ | (buffer->read_only ? 0 : PROT_WRITE),
                       MAP_SHARED, buffer->fd, 0);
    buffer->mapping_failure = bytes == MAP_FAILED ? errno : 0;
    close(buffer->fd);
    buffer->fd = -1;
    if (bytes == MAP_FAILED)
        return;
    buffer->mapping = bytes;
    if (!buffer->read_only)
        buffer->imported = vyre_block_import(errand->engine->device, bytes, buffer->mapping_size);
}

static void mapped_file(struct errand *errand) {
    struct job *job = errand->job;
    struct vyre_buffer *buffer = job->buffer;
    struct vyre_error error;
    job->errand_done = true;
    if (buffer->mapping_failure == ENOMEM) {
        job_fail(job, &errand->engine->out_of_memory);
    } else if (buffer->size && !buffer->mapping) {
        vyre_fail(&error, VYRE_E_ARGUMENT, FIX_SHARE, "the shared file cannot be mapped");
        job_fail(job, &error);
    } else if (!buffer->imported) {
        uint64_t copy = chunk_size(buffer->size);
        if (account_charge(buffer->account, CHARGE_HOST, copy, &error) == VYRE_OK)
            buffer->host_charge += copy;
        else
            job_fail(job, &error);
    }
}

bool buffer_prepare(struct job *job) {
    struct vyre_buffer *buffer = job->buffer;
    if (!buffer->has_file)
        return pool_claim(job, VYRE_MEMORY_DEVICE, buffer->size, &buffer->chunk);
    if (!job->errand_done) {
        job_start_errand(job, map_file, mapped_file);
        return false;
    }
    return buffer->imported || pool_claim(job, VYRE_MEMORY_HOST, buffer->size, &buffer->chunk);
}

void buffer_keep_error(struct vyre_buffer *buffer, const struct vyre_error *error) {
    error_drop(buffer->account, buffer->error);
    buffer->error = error_keep(buffer->account, error);
}

void buffer_created(struct vyre_buffer *buffer, const struct vyre_error *error) {
    buffer->creator = 0;
    if (error) {
        buffer->failed = true;
        release_memory(buffer);
        buffer_keep_error(buffer, error);
    }
    if (buffer->awaited)
        engine_wake_blocked(buffer->account->engine);
}

bool buffer_is_usable(struct vyre_buffer *buffer, struct job *job) {
    if (buffer->failed) {
        job_fail(job, buffer->error);
        return false;
    }
    // In its own stream, the job that zeroes it is already on the device, ahead of this one.
    if (!buffer->creator || buffer->creator == job->stream->id)
        return true;
    buffer->awaited = true;
    return false;
}

// It never reaches past the buffer's padding, whatever it is asked for.
struct vyre_range buffer_range(const struct vyre_buffer *buffer, uint64_t offset, uint64_t size) {
    const struct vyre_block *block = buffer->chunk ? buffer->chunk->block : buffer->imported;
    uint64_t room = chunk_size(buffer->size);
    return (struct vyre_range){.buffer = block->buffer,
                               .offset = (buffer->chunk ? buffer->chunk->offset : 0) + offset,
                               .size = offset < room ? VYRE_MIN(size, room - offset) : 0,
                               .owner = (uint32_t)(uintptr_t)buffer,
                               .mapped = buffer->has_file};
}
