// Writes files that appear whole or not at all.
#include "client/files/write.h"

#include "client/files/formats.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static vyre_type saved_type(vyre_format format, vyre_type type) {
    return format == VYRE_FORMAT_NPY && type == VYRE_BF16 ? VYRE_F32 : type;
}

static vyre_status make_header(struct vyre_string *header, vyre_format format,
                               const struct vyre_host_tensor *tensors, size_t count,
                               struct vyre_error *error) {
    if (count != 1 && format != VYRE_FORMAT_SAFETENSORS)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use a file for each, or safetensors.",
                         "this format holds one array, not %zu", count);
    for (size_t i = 0; i < count; i++) {
        if (!vyre_type_size(tensors[i].type) || vyre_shape_count(&tensors[i].shape) < 0)
            return vyre_fail(error, VYRE_E_ARGUMENT, "Fill in its type and its shape.",
                             "tensor %zu has no valid type and shape", i);
    }
    vyre_status status = VYRE_OK;
    if (format == VYRE_FORMAT_NPY)
        vyre_npy_header(header, saved_type(format, tensors->type), &tensors->shape);
    else if (format == VYRE_FORMAT_SAFETENSORS)
        status = vyre_safetensors_header(header, tensors, count, error);
    return !status && header->failed ? vyre_out_of_memory(error) : status;
}

static bool write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)VYRE_MAX(count, 0);
    }
    return true;
}

static bool write_tensor(int fd, vyre_format format, const struct vyre_host_tensor *tensor) {
    size_t count = (size_t)vyre_shape_count(&tensor->shape);
    if (saved_type(format, tensor->type) == tensor->type)
        return write_all(fd, tensor->data, count * vyre_type_size(tensor->type));
    float piece[4096];
    for (size_t done = 0; done < count; done += VYRE_LEN(piece)) {
        size_t length = VYRE_MIN(VYRE_LEN(piece), count - done);
        for (size_t i = 0; i < length; i++)
            vyre_cell_store(VYRE_F32, piece, i,
                            vyre_cell_load(tensor->type, tensor->data, done + i));
        if (!write_all(fd, piece, length * sizeof piece[0]))
            return false;
    }
    return true;
}

// Creates a new file beside the draft's path, which is where a rename can reach. -1 and errno.
static int create_temporary(struct draft *draft, mode_t mode) {
    const char *slash = strrchr(draft->path, '/');
    for (unsigned attempt = 0;; attempt++) {
        char *name;
        if (asprintf(&name, "%.*s.vyre-%d-%u.part", slash ? (int)(slash + 1 - draft->path) : 0,
                     draft->path, getpid(), attempt) < 0)
            return -1;
        int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0) {
            draft->temporary = name;
            return fd;
        }
        free(name);
        if (errno != EEXIST)
            return -1;
    }
}

// If the file cannot have the old group, the one that it has gets no more than everyone did.
static void copy_access(int fd, const struct stat *old) {
    mode_t mode = old->st_mode & ACCESSPERMS;
    if (fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(fd, mode);
}

static int open_draft(struct draft *draft, const char *path) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    // As in a plain overwrite, a link is followed, and who may use the file is heeded and kept.
    if (exists ? access(path, W_OK) != 0 : errno != ENOENT)
        return -1;
    draft->path = exists ? realpath(path, NULL) : strdup(path);
    int fd = draft->path ? create_temporary(draft, exists ? 0600 : 0666) : -1;
    if (fd >= 0 && exists)
        copy_access(fd, &status);
    return fd;
}

vyre_status vyre_draft_write(struct draft *draft, const char *path, vyre_format format,
                             const struct vyre_host_tensor *tensors, size_t count,
                             struct vyre_error *error) {
    struct vyre_string header = {0};
    vyre_status status = make_header(&header, format, tensors, count, error);
    int fd = status ? -1 : open_draft(draft, path);
    bool written = fd >= 0 && write_all(fd, header.text, header.length);
    for (size_t i = 0; written && i < count; i++)
        written = write_tensor(fd, format, &tensors[i]);
    // Otherwise a crash soon after the rename could leave neither the old content nor the new.
    written = written && (!draft->temporary || fsync(fd) == 0);
    if (!status && !written)
        status = vyre_file_failure(error, "write", path);
    if (fd >= 0 && close(fd) != 0 && !status)
        status = vyre_file_failure(error, "write", path);
    vyre_string_free(&header);
    return status;
}

vyre_status vyre_draft_commit(struct draft *draft, struct vyre_error *error) {
    if (draft->temporary && rename(draft->temporary, draft->path) != 0)
        return vyre_file_failure(error, "write", draft->path);
    free(draft->temporary);
    draft->temporary = NULL;
    return VYRE_OK;
}

void vyre_draft_drop(struct draft *draft) {
    if (draft->temporary)
        unlink(draft->temporary);
    free(draft->temporary);
    free(draft->path);
    *draft = (struct draft){0};
}

vyre_status vyre_file_write(const char *path, vyre_format format,
                            const struct vyre_host_tensor *tensors, size_t count,
                            struct vyre_error *error) {
    struct draft draft = {0};
    vyre_status status = vyre_draft_write(&draft, path, format, tensors, count, error);
    if (!status)
        status = vyre_draft_commit(&draft, error);
    vyre_draft_drop(&draft);
    return status;
}
