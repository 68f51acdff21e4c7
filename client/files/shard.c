// Reads bytes from one file on disk, or from a pipe.
#include "client/files/file.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/base/string.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

vyre_status vyre_file_failure(struct vyre_error *error, const char *verb, const char *path) {
    if (errno == ENOMEM)
        return vyre_out_of_memory(error);
    const char *fix = errno == ENOSPC || errno == EDQUOT ? "Free some space, or write elsewhere."
                      : errno == EACCES || errno == EPERM
                          ? "Check the file's and the folder's permissions."
                          : "Check the path.";
    return vyre_fail(error, VYRE_E_FILE, fix, "cannot %s '%s': %m", verb, path);
}

// A stream has no size until it has ended.
static vyre_status read_stream(struct shard *shard, struct vyre_error *error) {
    struct vyre_string all = {0};
    char piece[16384];
    ssize_t count;
    do {
        count = read(shard->fd, piece, sizeof piece);
        if (count > 0)
            vyre_append_bytes(&all, piece, (size_t)count);
    } while ((count > 0 || (count < 0 && errno == EINTR)) && !all.failed &&
             all.length <= VYRE_MAX_ELEMENTS);
    vyre_status status = count < 0 ? vyre_file_failure(error, "read", shard->path) : VYRE_OK;
    shard->size = all.length;
    shard->bytes = vyre_string_take(&all);
    if (!status && shard->size > VYRE_MAX_ELEMENTS)
        return vyre_fail(error, VYRE_E_LIMIT, "Save it to a file first.",
                         "'%s' is a stream of more than the limit of 2 GiB", shard->path);
    return status || shard->bytes ? status : vyre_out_of_memory(error);
}

vyre_status vyre_shard_open(vyre_file *file, const char *path, struct shard **out,
                            struct vyre_error *error) {
    struct shard *shard = *out = VYRE_NEW(&file->arena, struct shard, 1);
    const char *kept = vyre_arena_string(&file->arena, path);
    if (!shard || !kept || !VYRE_PUSH(&file->arena, &file->shards, shard))
        return vyre_out_of_memory(error);
    shard->path = kept;
    shard->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (shard->fd < 0 || fstat(shard->fd, &shard->status) != 0)
        return vyre_file_failure(error, "read", path);
    shard->size = (uint64_t)shard->status.st_size;
    // The files of /proc claim to be empty.
    return S_ISREG(shard->status.st_mode) && shard->size ? VYRE_OK : read_stream(shard, error);
}

static vyre_status cut_short(const struct shard *shard, struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_FILE, "Save or download the file again.", "'%s' is cut short",
                     shard->path);
}

vyre_status vyre_shard_read(const struct shard *shard, uint64_t offset, void *data, size_t size,
                            struct vyre_error *error) {
    if (offset > shard->size || size > shard->size - offset)
        return cut_short(shard, error);
    if (shard->bytes && size) {
        memcpy(data, shard->bytes + offset, size);
        return VYRE_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(shard->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return vyre_file_failure(error, "read", shard->path);
        if (!count)
            return cut_short(shard, error);
        done += (size_t)VYRE_MAX(count, 0);
    }
    return VYRE_OK;
}

// It looks at mtime, since ctime also changes when a new file is renamed over this one.
vyre_status vyre_shard_check_unchanged(const struct shard *shard, struct vyre_error *error) {
    const struct stat *then = &shard->status;
    struct stat now;
    if (fstat(shard->fd, &now) != 0)
        return vyre_file_failure(error, "read", shard->path);
    if (!S_ISREG(now.st_mode) ||
        (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == then->st_mtim.tv_nsec))
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_FILE, "Try again once it has been written.",
                     "'%s' changed while it was read", shard->path);
}

vyre_status vyre_shard_load(struct shard *shard, struct vyre_error *error) {
    if (shard->bytes)
        return VYRE_OK;
    char *bytes = malloc(shard->size);
    vyre_status status =
        bytes ? vyre_shard_read(shard, 0, bytes, shard->size, error) : vyre_out_of_memory(error);
    if (status)
        free(bytes);
    else
        shard->bytes = bytes;
    return status;
}

vyre_status vyre_shard_refuse(const struct shard *shard, const char *format,
                              struct vyre_error *error) {
    static const struct {
        const char *start, *what, *fix;
    } others[] = {
        {"PK\3\4", "a zip archive, as .npz and .pt files are",
         "Unzip it, or save it with numpy.save or as safetensors."},
        {"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with git lfs pull."},
        {"\x93NUMPY", "a .npy file", "End its name with .npy."},
        {"", "something else",
         "Check that its name ends as its format asks, and that it is whole."},
    };
    char start[32] = {0};
    vyre_shard_read(shard, 0, start, VYRE_MIN(shard->size, sizeof start - 1), NULL);
    size_t i = 0;
    while (strncmp(start, others[i].start, strlen(others[i].start)) != 0)
        i++;
    return vyre_fail(error, VYRE_E_FILE, others[i].fix, "'%s' is not a %s file, but %s",
                     shard->path, format, shard->size ? others[i].what : "empty");
}
