// Opens a file of any format, finds its tensors and reads their elements.
#include "client/files/formats.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool vyre_path_ends(const char *path, const char *ending) {
    size_t length = strlen(path), count = strlen(ending);
    return length >= count && strcasecmp(path + length - count, ending) == 0;
}

vyre_format vyre_format_of(const char *path) {
    struct stat status;
    if (vyre_path_ends(path, ".npy"))
        return VYRE_FORMAT_NPY;
    if (vyre_path_ends(path, ".safetensors") || vyre_path_ends(path, VYRE_SHARD_INDEX) ||
        (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return VYRE_FORMAT_SAFETENSORS;
    return VYRE_FORMAT_RAW;
}

void vyre_entry_extend(struct file_entry *entry, uint64_t dimension) {
    struct vyre_shape *shape = &entry->tensor.shape;
    if (__builtin_mul_overflow(entry->size, dimension, &entry->size))
        entry->size = UINT64_MAX;
    if (shape->rank == VYRE_MAX_RANK || dimension > VYRE_MAX_ELEMENTS)
        entry->too_large = true;
    else
        shape->dims[shape->rank++] = (int64_t)dimension;
}

static const char *stem_of(vyre_file *file) {
    const char *slash = strrchr(file->path, '/');
    char *stem = vyre_arena_string(&file->arena, slash ? slash + 1 : file->path);
    char *dot = stem ? strrchr(stem, '.') : NULL;
    if (dot && dot != stem)
        *dot = '\0';
    return stem;
}

vyre_status vyre_file_add(vyre_file *file, struct file_entry entry, struct vyre_error *error) {
    struct vyre_file_tensor *tensor = &entry.tensor;
    tensor->name = tensor->name ? vyre_arena_string(&file->arena, tensor->name) : stem_of(file);
    if (entry.encoding.type)
        tensor->stored = entry.encoding.doubles ? "f64" : vyre_type_name(entry.encoding.type);
    else
        tensor->stored = vyre_arena_string(&file->arena, tensor->stored);
    entry.too_large |= vyre_shape_count(&tensor->shape) < 0;
    tensor->type = entry.too_large ? VYRE_VOID : entry.encoding.type;
    if (!tensor->name || !tensor->stored)
        return vyre_out_of_memory(error);

    uint32_t *number =
        vyre_map_at(&file->numbers, &file->arena, tensor->name, strlen(tensor->name));
    if (!number || !VYRE_PUSH(&file->arena, &file->entries, entry))
        return vyre_out_of_memory(error);
    *number = file->entries.count;
    return VYRE_OK;
}

static vyre_status open_raw(vyre_file *file, struct vyre_error *error) {
    struct file_entry entry = {.encoding.type = VYRE_U8, .size = 1};
    vyre_status status = vyre_shard_open(file, file->path, &entry.shard, error);
    if (status)
        return status;
    vyre_entry_extend(&entry, entry.shard->size);
    return vyre_file_add(file, entry, error);
}

vyre_status vyre_file_open(const char *path, vyre_format format, vyre_file **out,
                           struct vyre_error *error) {
    vyre_file *file = calloc(1, sizeof *file);
    vyre_status status;
    if (file)
        file->path = vyre_arena_string(&file->arena, path);
    if (!file || !file->path)
        status = vyre_out_of_memory(error);
    else if (format == VYRE_FORMAT_NPY)
        status = vyre_npy_open(file, error);
    else if (format == VYRE_FORMAT_SAFETENSORS)
        status = vyre_safetensors_open(file, error);
    else
        status = open_raw(file, error);
    *out = status ? NULL : file;
    if (status)
        vyre_file_close(file);
    return status;
}

void vyre_file_close(vyre_file *file) {
    if (!file)
        return;
    for (uint32_t i = 0; i < file->shards.count; i++) {
        if (file->shards.items[i]->fd >= 0)
            close(file->shards.items[i]->fd);
        free(file->shards.items[i]->bytes);
    }
    vyre_arena_free(&file->arena);
    free(file);
}

bool vyre_file_uses(const vyre_file *file, const struct stat *status) {
    for (uint32_t i = 0; i < file->shards.count; i++) {
        const struct stat *own = &file->shards.items[i]->status;
        if (own->st_dev == status->st_dev && own->st_ino == status->st_ino)
            return true;
    }
    return false;
}

const char *vyre_file_path(const vyre_file *file, size_t index) {
    return index < file->shards.count ? file->shards.items[index]->path : NULL;
}

vyre_status vyre_file_check_unchanged(const vyre_file *file, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (uint32_t i = 0; !status && i < file->shards.count; i++)
        status = vyre_shard_check_unchanged(file->shards.items[i], error);
    return status;
}

const struct vyre_file_tensor *vyre_file_tensor(const vyre_file *file, size_t index) {
    return index < file->entries.count ? &file->entries.items[index].tensor : NULL;
}

static vyre_status check_usable(const struct file_entry *entry, struct vyre_error *error) {
    if (entry->too_large)
        return vyre_fail(error, VYRE_E_LIMIT, "Split or reshape the array.",
                         "'%s' in '%s' passes the limit of %d dimensions or %" PRId64 " elements",
                         entry->tensor.name, entry->shard->path, VYRE_MAX_RANK, VYRE_MAX_ELEMENTS);
    if (!entry->tensor.type)
        return vyre_fail(error, VYRE_E_TYPE,
                         "Save it as floats of 16 bits or more, or as integers.",
                         "'%s' in '%s' has the type %s, which vyre does not have",
                         entry->tensor.name, entry->shard->path, entry->tensor.stored);
    return VYRE_OK;
}

static vyre_status refuse_name(const vyre_file *file, const char *name, struct vyre_error *error) {
    enum { MOST_SHOWN = 4 };
    struct vyre_string fix = {0};
    vyre_append(&fix, "%s", file->entries.count ? "Name one of its tensors:" : "Use another file");
    for (uint32_t i = 0; i < file->entries.count && i < MOST_SHOWN; i++)
        vyre_append(&fix, "%s %.50s", i ? "," : "", file->entries.items[i].tensor.name);
    vyre_append(&fix, "%s.", file->entries.count > MOST_SHOWN ? " and so on" : "");
    const char *text = fix.failed ? "Name one of its tensors." : fix.text;
    if (name)
        vyre_fail(error, VYRE_E_NOT_FOUND, text, "'%s' has no tensor '%s'", file->path, name);
    else
        vyre_fail(error, VYRE_E_NOT_FOUND, text, "'%s' has %u tensors, not one", file->path,
                  file->entries.count);
    vyre_string_free(&fix);
    return VYRE_E_NOT_FOUND;
}

vyre_status vyre_file_find(const vyre_file *file, const char *name,
                           const struct vyre_file_tensor **out, struct vyre_error *error) {
    uint32_t number =
        name ? vyre_map_get(&file->numbers, name, strlen(name)) : file->entries.count == 1;
    *out = NULL;
    if (!number)
        return refuse_name(file, name, error);
    vyre_status status = check_usable(&file->entries.items[number - 1], error);
    if (!status)
        *out = vyre_file_tensor(file, number - 1);
    return status;
}

// Where element `index` of the row-major order lies in the column-major one.
static uint64_t column_major_place(const struct vyre_shape *shape, uint64_t index) {
    uint64_t place = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        uint64_t length = (uint64_t)shape->dims[axis];
        place = place * length + index % length;
        index /= length;
    }
    return place;
}

// Elements in row-major order, still in the file's encoding.
static vyre_status read_encoded(const struct file_entry *entry, uint64_t first, size_t count,
                                char *data, struct vyre_error *error) {
    size_t size = encoded_size(entry->encoding);
    if (!entry->column_major)
        return vyre_shard_read(entry->shard, entry->offset + first * size, data, count * size,
                               error);
    vyre_status status = vyre_shard_load(entry->shard, error);
    for (size_t i = 0; !status && i < count; i++) {
        uint64_t place = column_major_place(&entry->tensor.shape, first + i);
        memcpy(data + i * size, entry->shard->bytes + entry->offset + place * size, size);
    }
    return status;
}

vyre_status vyre_file_read(vyre_file *file, const struct vyre_file_tensor *tensor, vyre_type type,
                           uint64_t first, size_t count, void *data, struct vyre_error *error) {
    const struct file_entry *entry = (const struct file_entry *)tensor;
    vyre_status status = check_usable(entry, error);
    if (status)
        return status;
    uint64_t total = (uint64_t)vyre_shape_count(&tensor->shape);
    if (!vyre_type_size(type) || first > total || count > total - first)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give a type, and a range inside the tensor.",
                         "cannot read %zu elements from %" PRIu64 " of the %" PRIu64 " in '%s'",
                         count, first, total, tensor->name);
    struct encoding encoding = entry->encoding;
    if (encoding.type == type && !encoding.doubles && !encoding.swapped)
        return read_encoded(entry, first, count, data, error);

    char piece[16384];
    size_t step = sizeof piece / encoded_size(encoding);
    for (size_t done = 0; !status && done < count; done += step) {
        size_t length = VYRE_MIN(step, count - done);
        status = read_encoded(entry, first + done, length, piece, error);
        if (!status)
            status = vyre_recode(encoding, piece, type, (char *)data + done * vyre_type_size(type),
                                 length, (struct origin){file->path, first + done}, error);
    }
    return status;
}
