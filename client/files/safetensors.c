// The JSON header of a safetensors file, and the index that joins shards.
#include "client/files/formats.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <dirent.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define METADATA "__metadata__"
#define FIX_AGAIN "Save or download the file again."
enum { MAX_HEADER = 100000000 };

static const char *const dtypes[VYRE_TYPE_COUNT] = {
    [VYRE_BOOL] = "BOOL", [VYRE_I8] = "I8",   [VYRE_U8] = "U8",     [VYRE_I16] = "I16",
    [VYRE_U16] = "U16",   [VYRE_I32] = "I32", [VYRE_U32] = "U32",   [VYRE_I64] = "I64",
    [VYRE_U64] = "U64",   [VYRE_F16] = "F16", [VYRE_BF16] = "BF16", [VYRE_F32] = "F32"};

static struct encoding encoding_of(const char *dtype) {
    for (vyre_type type = VYRE_BOOL; type < VYRE_TYPE_COUNT; type++) {
        if (strcmp(dtype, dtypes[type]) == 0)
            return (struct encoding){.type = type};
    }
    bool doubles = strcmp(dtype, "F64") == 0;
    return (struct encoding){.type = doubles ? VYRE_F32 : VYRE_VOID, .doubles = doubles};
}

static vyre_status read_object(const struct shard *shard, uint64_t offset, uint64_t length,
                               json_t **out, struct vyre_error *error) {
    if (length > MAX_HEADER)
        return vyre_fail(error, VYRE_E_LIMIT, FIX_AGAIN,
                         "the JSON of '%s' has %" PRIu64 " bytes, more than the limit of %d",
                         shard->path, length, MAX_HEADER);
    char *text = calloc(length + 3, 1);
    if (!text)
        return vyre_out_of_memory(error);
    vyre_status status = vyre_shard_read(shard, offset, text, length, error);
    // An index may have been through an editor that adds a byte-order mark.
    size_t mark = memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t problem;
    *out = status ? NULL : json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &problem);
    free(text);
    if (status || json_is_object(*out))
        return status;
    return vyre_fail(error, VYRE_E_FILE, FIX_AGAIN, "the JSON of '%s' is malformed: %s",
                     shard->path, *out ? "it is not an object" : problem.text);
}

// --- One file

// Returns what is wrong, or NULL. The entry's offset starts as that of the data.
static const char *describe(json_t *description, struct file_entry *entry) {
    json_t *shape, *dimension;
    json_int_t begin, end;
    if (json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &entry->tensor.stored, "shape",
                    &shape, "data_offsets", &begin, &end) != 0 ||
        !json_is_array(shape))
        return "needs a dtype, a shape and two data_offsets";
    entry->encoding = encoding_of(entry->tensor.stored);
    entry->size = encoded_size(entry->encoding);
    size_t i;
    json_array_foreach(shape, i, dimension) {
        if (!json_is_integer(dimension) || json_integer_value(dimension) < 0)
            return "has a dimension that is not a count";
        vyre_entry_extend(entry, (uint64_t)json_integer_value(dimension));
    }
    if (begin < 0 || end < begin)
        return "has data_offsets out of order";
    if (entry->encoding.type && entry->size != (uint64_t)(end - begin))
        return "has data_offsets that disagree with its shape";
    if ((uint64_t)end > entry->shard->size - entry->offset)
        return "ends past the end of the file, which is cut short";
    entry->offset += (uint64_t)begin;
    entry->size = (uint64_t)(end - begin);
    return NULL;
}

static int by_place(const void *a, const void *b) {
    const struct file_entry *x = a, *y = b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return x->size != y->size ? (x->size < y->size ? -1 : 1)
                              : strcmp(x->tensor.name, y->tensor.name);
}

// Fills in `entries`, in the order of their data, which must have no holes and no overlaps.
static vyre_status list_entries(struct shard *shard, json_t *header, uint64_t start,
                                struct file_entry *entries, struct vyre_error *error) {
    size_t count = 0;
    const char *name;
    json_t *description;
    json_object_foreach(header, name, description) {
        entries[count] = (struct file_entry){.tensor.name = name, .shard = shard, .offset = start};
        const char *problem = describe(description, &entries[count++]);
        if (problem)
            return vyre_fail(error, VYRE_E_FILE, FIX_AGAIN, "tensor '%s' in '%s' %s", name,
                             shard->path, problem);
    }
    qsort(entries, count, sizeof *entries, by_place);
    for (size_t i = 0; i < count; start += entries[i++].size) {
        if (entries[i].offset != start)
            return vyre_fail(error, VYRE_E_FILE, FIX_AGAIN, "tensor '%s' in '%s' %s",
                             entries[i].tensor.name, shard->path,
                             entries[i].offset < start ? "overlaps another"
                                                       : "has a hole before it");
    }
    if (start != shard->size)
        return vyre_fail(error, VYRE_E_FILE, FIX_AGAIN,
                         "'%s' has %" PRIu64 " bytes after its last tensor", shard->path,
                         shard->size - start);
    return VYRE_OK;
}

// With a `weight_map`, adds only the tensors that it places in the shard of this `name`.
static vyre_status add_tensors(vyre_file *file, struct shard *shard, json_t *header, uint64_t start,
                               const json_t *weight_map, const json_t *name,
                               struct vyre_error *error) {
    json_object_del(header, METADATA);
    size_t count = json_object_size(header);
    struct file_entry *entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return vyre_out_of_memory(error);
    vyre_status status = list_entries(shard, header, start, entries, error);
    for (size_t i = 0; !status && i < count; i++) {
        if (!weight_map || json_equal(json_object_get(weight_map, entries[i].tensor.name), name))
            status = vyre_file_add(file, entries[i], error);
    }
    free(entries);
    return status;
}

static vyre_status open_shard(vyre_file *file, const char *path, const json_t *weight_map,
                              const json_t *name, struct vyre_error *error) {
    struct shard *shard;
    vyre_status status = vyre_shard_open(file, path, &shard, error);
    if (status)
        return status;
    uint64_t length = 0;
    char first = 0;
    vyre_shard_read(shard, 0, &length, sizeof length, NULL);
    vyre_shard_read(shard, sizeof length, &first, 1, NULL);
    if (!first || !strchr("{ \t\r\n", first) || length >> 32)
        return vyre_shard_refuse(shard, "safetensors", error);
    json_t *header = NULL;
    status = read_object(shard, sizeof length, length, &header, error);
    if (!status)
        status = add_tensors(file, shard, header, sizeof length + length, weight_map, name, error);
    json_decref(header);
    return status;
}

// --- Shards

// An index may come from a stranger, so it can name files only in or under its own folder.
static bool stays_inside(const char *name) {
    return name && name[0] && name[0] != '/' && strncmp(name, "../", 3) != 0 &&
           !strstr(name, "/../");
}

static vyre_status open_mapped(vyre_file *file, const char *index, json_t *weight_map,
                               struct vyre_error *error) {
    const char *slash = strrchr(index, '/'), *tensor;
    struct vyre_map opened = {0};
    json_t *value;
    json_object_foreach(weight_map, tensor, value) {
        const char *name = json_string_value(value);
        char path[PATH_MAX];
        if (!stays_inside(name) ||
            snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - index) : 0, index,
                     name) >= (int)sizeof path)
            return vyre_fail(
                error, VYRE_E_FILE, "Keep the shards beside their index, and name them so.",
                "'%s' does not place tensor '%s' in a file of its folder", index, tensor);
        uint32_t *uses = vyre_map_at(&opened, &file->arena, name, strlen(name));
        if (!uses)
            return vyre_out_of_memory(error);
        vyre_status status = (*uses)++ ? VYRE_OK : open_shard(file, path, weight_map, value, error);
        if (status)
            return status;
        if (!vyre_map_get(&file->numbers, tensor, strlen(tensor)))
            return vyre_fail(error, VYRE_E_FILE, "Use the index that came with these shards.",
                             "'%s' places tensor '%s' in '%s', which does not have it", index,
                             tensor, name);
    }
    return VYRE_OK;
}

static vyre_status open_index(vyre_file *file, const char *path, struct vyre_error *error) {
    struct shard *shard;
    json_t *index = NULL;
    vyre_status status = vyre_shard_open(file, path, &shard, error);
    if (!status)
        status = read_object(shard, 0, shard->size, &index, error);
    json_t *weight_map = json_object_get(index, "weight_map");
    if (!status && !json_is_object(weight_map))
        status = vyre_fail(error, VYRE_E_FILE, FIX_AGAIN, "'%s' has no weight_map", path);
    if (!status)
        status = open_mapped(file, path, weight_map, error);
    json_decref(index);
    return status;
}

// Counts the names in the folder that end so, and stores the path of one.
static unsigned count_files(DIR *listing, const char *folder, const char *ending, char *path) {
    unsigned count = 0;
    rewinddir(listing);
    for (const struct dirent *item; (item = readdir(listing));) {
        if (item->d_name[0] != '.' && vyre_path_ends(item->d_name, ending) && !count++)
            snprintf(path, PATH_MAX, "%s/%s", folder, item->d_name);
    }
    return count;
}

vyre_status vyre_safetensors_open(vyre_file *file, struct vyre_error *error) {
    char found[PATH_MAX];
    const char *path = file->path;
    DIR *listing = opendir(path);
    if (listing) {
        unsigned count = count_files(listing, path, VYRE_SHARD_INDEX, found);
        if (!count)
            count = count_files(listing, path, ".safetensors", found);
        closedir(listing);
        if (count != 1)
            return vyre_fail(error, VYRE_E_FILE, "Name the file itself.",
                             "the folder '%s' has %u safetensors files or indexes, not one", path,
                             count);
        path = found;
    }
    return vyre_path_ends(path, ".json") ? open_index(file, path, error)
                                         : open_shard(file, path, NULL, NULL, error);
}

// --- Writing

static json_t *description_of(const struct vyre_host_tensor *tensor, json_int_t *offset) {
    json_t *shape = json_array();
    bool failed = false;
    for (int i = 0; i < tensor->shape.rank; i++)
        failed |= json_array_append_new(shape, json_integer(tensor->shape.dims[i])) != 0;
    json_int_t begin = *offset;
    *offset += vyre_shape_count(&tensor->shape) * (json_int_t)vyre_type_size(tensor->type);
    json_t *description = failed ? NULL
                                 : json_pack("{s:s, s:O, s:[II]}", "dtype", dtypes[tensor->type],
                                             "shape", shape, "data_offsets", begin, *offset);
    json_decref(shape);
    return description;
}

vyre_status vyre_safetensors_header(struct vyre_string *out, const struct vyre_host_tensor *tensors,
                                    size_t count, struct vyre_error *error) {
    json_t *header = json_object();
    json_int_t offset = 0;
    vyre_status status = header ? VYRE_OK : vyre_out_of_memory(error);
    for (size_t i = 0; !status && i < count; i++) {
        const char *name = tensors[i].name;
        if (!name || strcmp(name, METADATA) == 0 || json_object_get(header, name) ||
            json_object_set_new(header, name, description_of(&tensors[i], &offset)) != 0)
            status =
                vyre_fail(error, VYRE_E_ARGUMENT, "Give each tensor a name of its own, in UTF-8.",
                          "a tensor cannot be saved under the name '%s'", name ? name : "");
    }
    char *text = status ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    if (!text)
        return status ? status : vyre_out_of_memory(error);
    // Spaces pad it, so that the data starts aligned for readers that map the file.
    uint64_t length = vyre_round_up(strlen(text), sizeof(uint64_t));
    vyre_append_bytes(out, &length, sizeof length);
    vyre_append(out, "%-*s", (int)length, text);
    free(text);
    return VYRE_OK;
}
