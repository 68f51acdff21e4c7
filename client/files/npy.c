// The header of NumPy's .npy format, which is a Python dict.
#include "client/files/formats.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6, MAX_HEADER = 10000, ALIGNMENT = 64 };

static const char *const codes[VYRE_TYPE_COUNT] = {
    [VYRE_BOOL] = "b1", [VYRE_I8] = "i1",  [VYRE_U8] = "u1",  [VYRE_I16] = "i2",
    [VYRE_U16] = "u2",  [VYRE_I32] = "i4", [VYRE_U32] = "u4", [VYRE_I64] = "i8",
    [VYRE_U64] = "u8",  [VYRE_F16] = "f2", [VYRE_F32] = "f4"};

struct npy_header {
    char *at;
    const char *descr; // Or NULL.
    bool has_order, has_shape;
    struct file_entry entry; // Its size counts elements.
};

static bool take(struct npy_header *h, const char *text) {
    h->at += strspn(h->at, " \t\r\n");
    bool found = strncmp(h->at, text, strlen(text)) == 0;
    h->at += found ? strlen(text) : 0;
    return found;
}

// Ends it in place. NULL if there is none.
static const char *take_string(struct npy_header *h) {
    if (!take(h, "'") && !take(h, "\""))
        return NULL;
    char *start = h->at, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    h->at = end + 1;
    return start;
}

static bool take_shape(struct npy_header *h) {
    if (h->has_shape || !take(h, "("))
        return false;
    h->has_shape = true;
    while (!take(h, ")")) {
        if (*h->at < '0' || *h->at > '9')
            return false;
        vyre_entry_extend(&h->entry, strtoull(h->at, &h->at, 10));
        take(h, "L"); // As Python 2 wrote it.
        if (!take(h, ","))
            return take(h, ")");
    }
    return true;
}

static bool take_item(struct npy_header *h) {
    const char *key = take_string(h);
    if (!key || !take(h, ":"))
        return false;
    if (strcmp(key, "shape") == 0)
        return take_shape(h);
    if (strcmp(key, "descr") == 0) {
        h->descr = take(h, "[") ? "[" : take_string(h);
        return h->descr && h->descr[0] != '[';
    }
    h->has_order = true;
    h->entry.column_major = take(h, "True");
    return strcmp(key, "fortran_order") == 0 && (h->entry.column_major || take(h, "False"));
}

static bool take_dict(struct npy_header *h) {
    if (!take(h, "{"))
        return false;
    bool more = true;
    while (!take(h, "}")) {
        if (!more || !take_item(h))
            return false;
        more = take(h, ",");
    }
    return h->descr && h->has_order && h->has_shape;
}

static vyre_status read_descr(const char *path, const char *descr, struct encoding *encoding,
                              struct vyre_error *error) {
    const char *code = descr + (descr[0] && strchr("<>=|", descr[0]));
    encoding->swapped = descr[0] == '>';
    encoding->doubles = strcmp(code, "f8") == 0;
    encoding->type = encoding->doubles ? VYRE_F32 : strcmp(code, "?") == 0 ? VYRE_BOOL : VYRE_VOID;
    for (vyre_type type = VYRE_BOOL; type < VYRE_TYPE_COUNT; type++) {
        if (codes[type] && strcmp(code, codes[type]) == 0)
            encoding->type = type;
    }
    if (encoding->type)
        return VYRE_OK;
    if (code[0] == 'O' || code[0] == '[')
        return vyre_fail(error, VYRE_E_FILE,
                         "Save one plain array of numbers, with no ragged rows.", "'%s' holds %s",
                         path,
                         code[0] == 'O' ? "pickled Python objects, which are never loaded"
                                        : "records with named fields");
    const char *fix = code[0] == 'c'   ? "Save the real and imaginary parts as a last axis of 2."
                      : code[0] == 'V' ? "If it is bfloat16, save it as safetensors."
                                       : "Save it as floats, integers or bools.";
    return vyre_fail(error, VYRE_E_FILE, fix,
                     "'%s' has the NumPy type '%.20s', which vyre does not have", path, descr);
}

// Reads the dict's text, with a NUL, and gives the offset of the data.
static vyre_status read_text(const struct shard *shard, char *text, uint64_t *end,
                             struct vyre_error *error) {
    unsigned char start[MAGIC_SIZE + 2];
    if (vyre_shard_read(shard, 0, start, MAGIC_SIZE, NULL) || memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return vyre_shard_refuse(shard, ".npy", error);
    vyre_status status = vyre_shard_read(shard, 0, start, sizeof start, error);
    if (status)
        return status;
    unsigned version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return vyre_fail(error, VYRE_E_FILE, "Save it in version 1, 2 or 3.",
                         "'%s' is in version %u of the .npy format", shard->path, version);
    uint32_t length = 0;
    size_t width = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    status = vyre_shard_read(shard, sizeof start, &length, width, error);
    if (status)
        return status;
    if (length > MAX_HEADER)
        return vyre_fail(error, VYRE_E_LIMIT, "Save the array again with numpy.save.",
                         "the header of '%s' has %" PRIu32 " bytes, more than the limit of %d",
                         shard->path, length, MAX_HEADER);
    text[length] = '\0';
    *end = sizeof start + width + length;
    return vyre_shard_read(shard, sizeof start + width, text, length, error);
}

vyre_status vyre_npy_open(vyre_file *file, struct vyre_error *error) {
    char text[MAX_HEADER + 1] = "";
    struct npy_header h = {.at = text, .entry.size = 1};
    struct file_entry *entry = &h.entry;
    vyre_status status = vyre_shard_open(file, file->path, &entry->shard, error);
    if (!status)
        status = read_text(entry->shard, text, &entry->offset, error);
    if (status)
        return status;
    bool well_formed = take_dict(&h);
    status = h.descr ? read_descr(file->path, h.descr, &entry->encoding, error) : VYRE_OK;
    if (status)
        return status;
    if (!well_formed)
        return vyre_fail(error, VYRE_E_FILE, "Save the array again with numpy.save.",
                         "the header of '%s' is malformed near its byte %td", file->path,
                         h.at - text);
    uint64_t room = entry->shard->size - entry->offset;
    if (entry->size > room / encoded_size(entry->encoding))
        return vyre_fail(error, VYRE_E_FILE, "Save or download the file again.",
                         "'%s' is cut short: it has %" PRIu64 " of its %" PRIu64 " elements",
                         file->path, room / encoded_size(entry->encoding), entry->size);
    entry->size *= encoded_size(entry->encoding);
    return vyre_file_add(file, *entry, error);
}

void vyre_npy_header(struct vyre_string *out, vyre_type type, const struct vyre_shape *shape) {
    enum { PREFIX = MAGIC_SIZE + 4 }; // The version and the length follow the magic.
    vyre_append_bytes(out, MAGIC "\1\0\0\0", PREFIX);
    vyre_append(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                vyre_type_size(type) == 1 ? '|' : '<', codes[type]);
    for (int i = 0; i < shape->rank; i++)
        vyre_append(out, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    vyre_append(out, "%s), }", shape->rank == 1 ? "," : "");
    vyre_append(out, "%*s", (int)(vyre_round_up(out->length + 1, ALIGNMENT) - out->length), "\n");
    uint16_t length = (uint16_t)(out->length - PREFIX);
    if (!out->failed)
        memcpy(out->text + PREFIX - sizeof length, &length, sizeof length);
}
