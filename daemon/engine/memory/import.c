// Makes shared buffers out of clients' memfds: checks each file, maps it, and imports it.
#include "daemon/engine/memory/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FIX_SHARE "Share a memfd of at least that size, sealed with F_SEAL_SHRINK."

// RADV offers to import host memory, but the kernel refuses it the pages of a file.
bool memory_try_import(const struct environment *env) {
    int fd = memfd_create("vyre-trial", MFD_CLOEXEC);
    if (fd < 0)
        return false;
    void *bytes = ftruncate(fd, IMPORT_ALIGNMENT) == 0
                      ? mmap(NULL, IMPORT_ALIGNMENT, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    struct vyre_block *block = vyre_block_import(env->device, bytes, IMPORT_ALIGNMENT);
    bool imports = block != NULL;
    vyre_block_free(env->device, block);
    munmap(bytes, IMPORT_ALIGNMENT);
    return imports;
}

static vyre_status check_file(int fd, int seals, uint64_t size, struct stat *file,
                              struct vyre_error *error) {
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, file) != 0)
        return vyre_fail(error, VYRE_E_ARGUMENT, FIX_SHARE,
                         "the shared file is no memfd, or is not sealed against shrinking");
    // The seal still lets a client punch holes, and there may be no huge page left to fill one.
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem) != 0 || filesystem.f_type != TMPFS_MAGIC)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Make the memfd without MFD_HUGETLB.",
                         "the shared file is made of huge pages");
    if ((uint64_t)file->st_size < size)
        return vyre_fail(error, VYRE_E_ARGUMENT, FIX_SHARE,
                         "the shared file has %lld bytes, not %" PRIu64, (long long)file->st_size,
                         size);
    return VYRE_OK;
}

vyre_status buffer_create_shared(struct account *account, int fd, uint64_t size,
                                 struct buffer **out, struct vyre_error *error) {
    struct stat file = {0};
    int seals = fcntl(fd, F_GET_SEALS);
    vyre_status status = check_file(fd, seals, size, &file, error);
    if (status == VYRE_OK)
        status = buffer_create(account, BUFFER_SHARED, size, out, error);
    if (status != VYRE_OK) {
        close(fd);
        return status;
    }
    struct buffer *buffer = *out;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t alignment = VYRE_MAX(account->memory->env->properties->import_alignment, page);
    buffer->fd = fd;
    buffer->read_only = (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) ||
                        (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR;
    buffer->mapping_size =
        VYRE_MIN(vyre_round_up(size, alignment), vyre_round_up((uint64_t)file.st_size, page));
    return VYRE_OK;
}

struct mapping {
    struct work work;
    struct buffer *buffer;
    struct waiter *waiter;
    int failure; // An errno.
};

static void map_file(struct work *work) {
    struct mapping *mapping = OWNER(work, struct mapping, work);
    struct buffer *buffer = mapping->buffer;
    int access = PROT_READ | (buffer->read_only ? 0 : PROT_WRITE);
    void *bytes = mmap(NULL, buffer->mapping_size, access, MAP_SHARED, buffer->fd, 0);
    mapping->failure = bytes == MAP_FAILED ? errno : 0;
    buffer->mapping = bytes == MAP_FAILED ? NULL : bytes;
    close(buffer->fd);
    buffer->fd = -1;
    const struct memory *memory = buffer->account->memory;
    if (buffer->mapping && !buffer->read_only && memory->imports)
        buffer->imported = vyre_block_import(memory->env->device, bytes, buffer->mapping_size);
}

static void finish_mapping(struct work *work) {
    struct mapping *mapping = OWNER(work, struct mapping, work);
    struct buffer *buffer = mapping->buffer;
    struct vyre_error error = {0};
    uint64_t staged_copy = vyre_chunk_size(buffer->size);
    if (mapping->failure == ENOMEM)
        vyre_out_of_memory(&error);
    else if (buffer->size && !buffer->mapping)
        vyre_fail(&error, VYRE_E_ARGUMENT, FIX_SHARE, "the shared file cannot be mapped");
    else if (!buffer->imported && account_charge(buffer->account, staged_copy, &error) == VYRE_OK)
        buffer->charged += staged_copy;
    waiter_resume(mapping->waiter, error.code ? &error : NULL);
}

void buffer_map(struct buffer *buffer, struct waiter *waiter) {
    struct mapping mapping = {{map_file, finish_mapping}, buffer, waiter};
    waiter->pending++;
    work_submit_copy(&buffer->account->memory->env->background, &mapping.work, sizeof mapping);
}
