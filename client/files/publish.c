// Uploads a file's tensors and publishes them.
#include "client/files/file.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <stdlib.h>

// Large enough to amortise a request, and small enough for a smooth progress bar.
enum { PIECE_BYTES = 8 << 20 };

struct upload {
    vyre_client *client;
    vyre_file *file;
    const struct vyre_publish_file_params *params;
    struct vyre_tensor *tensors;
    void *piece;
    uint64_t done, total;
};

static uint64_t size_of(const struct vyre_file_tensor *tensor) {
    return (uint64_t)vyre_shape_count(&tensor->shape) * vyre_type_size(tensor->type);
}

static vyre_status report(const struct upload *upload, struct vyre_error *error) {
    const struct vyre_publish_file_params *params = upload->params;
    if (!params->progress || params->progress(params->user, upload->done, upload->total))
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_CANCELLED, "Publish it again if it is wanted.",
                     "the upload of '%s' was stopped", upload->file->path);
}

// Publishing would refuse a name that is taken too, but only after the whole upload.
static vyre_status check_name(const struct upload *upload, struct vyre_error *error) {
    vyre_publication *old = NULL;
    if (upload->params->replace || vyre_attach(upload->client, upload->params->name, &old, NULL))
        return VYRE_OK;
    vyre_publication_close(old);
    return vyre_fail(error, VYRE_E_EXISTS, "Choose another name, or ask to replace it.",
                     "'%s' is published already", upload->params->name);
}

static vyre_status create_buffers(struct upload *upload, struct vyre_error *error) {
    for (uint32_t i = 0; i < upload->file->entries.count; i++) {
        const struct vyre_file_tensor *from = vyre_file_tensor(upload->file, i);
        struct vyre_tensor *to = &upload->tensors[i];
        vyre_status status = vyre_file_find(upload->file, from->name, &from, error);
        if (status)
            return status;
        *to = (struct vyre_tensor){.name = from->name, .type = from->type, .shape = from->shape};
        struct vyre_buffer_params params = {.size = size_of(from)};
        upload->total += params.size;
        status = vyre_buffer_create(upload->client, &params, &to->buffer, error);
        if (status)
            return status;
    }
    return VYRE_OK;
}

static vyre_status fill_buffer(struct upload *upload, uint32_t index, struct vyre_error *error) {
    const struct vyre_file_tensor *from = vyre_file_tensor(upload->file, index);
    size_t element = vyre_type_size(from->type);
    vyre_status status = VYRE_OK;
    for (uint64_t at = 0; !status && at < size_of(from); at += PIECE_BYTES) {
        size_t size = VYRE_MIN(size_of(from) - at, PIECE_BYTES);
        status = vyre_file_read(upload->file, from, from->type, at / element, size / element,
                                upload->piece, error);
        if (!status)
            status =
                vyre_buffer_write(upload->tensors[index].buffer, at, upload->piece, size, error);
        upload->done += size;
        if (!status)
            status = report(upload, error);
    }
    return status;
}

static vyre_status upload_all(struct upload *upload, struct vyre_error *error) {
    vyre_status status = check_name(upload, error);
    if (!status)
        status = create_buffers(upload, error);
    if (!status)
        status = report(upload, error);
    for (uint32_t i = 0; !status && i < upload->file->entries.count; i++)
        status = fill_buffer(upload, i, error);
    if (!status)
        status = vyre_file_check_unchanged(upload->file, error);
    struct vyre_publish_params params = {.name = upload->params->name,
                                         .tensors = upload->tensors,
                                         .tensor_count = upload->file->entries.count,
                                         .mode = upload->params->mode,
                                         .group = upload->params->group,
                                         .replace = upload->params->replace,
                                         .expire_after_ms = upload->params->expire_after_ms};
    return status ? status : vyre_publish(upload->client, &params, error);
}

vyre_status vyre_publish_file(vyre_client *client, vyre_file *file,
                              const struct vyre_publish_file_params *params,
                              struct vyre_error *error) {
    struct upload upload = {.client = client,
                            .file = file,
                            .params = params,
                            .tensors = calloc(file->entries.count + 1, sizeof *upload.tensors),
                            .piece = malloc(PIECE_BYTES)};
    vyre_status status =
        upload.tensors && upload.piece ? upload_all(&upload, error) : vyre_out_of_memory(error);
    for (uint32_t i = 0; upload.tensors && i < file->entries.count; i++)
        vyre_buffer_destroy(upload.tensors[i].buffer);
    free(upload.tensors);
    free(upload.piece);
    return status;
}
