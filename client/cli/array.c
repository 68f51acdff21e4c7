// An array that the command line names: where it is, and its elements once they are needed.
#include "client/cli/array.h"

#include "client/files/convert.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static vyre_status open_published(struct cli *cli, struct array *array) {
    char *name = vyre_arena_string(&array->arena, array->text + 1);
    if (!name)
        return vyre_out_of_memory(&cli->error);
    char *slash = strchr(name, '/');
    if (slash)
        *slash = '\0';
    vyre_status status = cli_connect(cli);
    if (!status)
        status = vyre_attach(cli->client, name, &array->publication, &cli->error);
    if (status)
        return status;
    size_t count = vyre_publication_count(array->publication);
    array->published = vyre_publication_tensor(array->publication, 0);
    if (slash)
        status =
            vyre_publication_find(array->publication, slash + 1, &array->published, &cli->error);
    else if (count != 1)
        status = vyre_fail(&cli->error, VYRE_E_NOT_FOUND, "Name one, as in @PUBLISHED/TENSOR.",
                           "'%s' has %zu tensors, not one", name, count);
    if (status)
        return status;
    array->source = ARRAY_PUBLISHED;
    array->own = array->published->type;
    array->shape = array->published->shape;
    return VYRE_OK;
}

bool skip_raw_prefix(const char **text) {
    static const char prefix[] = "raw:";
    bool raw = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += raw ? strlen(prefix) : 0;
    return raw;
}

const char *split_tensor_path(struct vyre_arena *arena, const char *text, const char **path) {
    // Both a path and a tensor's name may hold colons.
    char *copy = vyre_arena_string(arena, text);
    *path = copy ? copy : text;
    for (char *colon = copy; colon && (colon = strchr(colon, ':')); *colon++ = ':') {
        *colon = '\0';
        if (vyre_format_of(copy) == VYRE_FORMAT_SAFETENSORS && access(text, F_OK) != 0)
            return colon + 1;
    }
    return NULL;
}

// A second reader would find a pipe empty.
static vyre_status take_stdin(struct cli *cli, const struct array *array) {
    if (cli->stdin_reader)
        return vyre_fail(&cli->error, VYRE_E_ARGUMENT, "Give one of them in a file.",
                         "'%s' and '%s' cannot both read standard input", cli->stdin_reader,
                         array->name);
    cli->stdin_reader = array->name;
    return VYRE_OK;
}

static vyre_status open_file(struct cli *cli, struct array *array, const char *text) {
    const char *path = text;
    bool raw = skip_raw_prefix(&path);
    const char *tensor = raw ? NULL : split_tensor_path(&array->arena, text, &path);
    vyre_format format = raw ? VYRE_FORMAT_RAW : vyre_format_of(path);
    path = strcmp(path, "-") == 0 ? "/dev/stdin" : path;
    vyre_status status = strcmp(path, "/dev/stdin") == 0 ? take_stdin(cli, array) : VYRE_OK;
    if (!status)
        status = vyre_file_open(path, format, &array->file, &cli->error);
    if (!status)
        status = vyre_file_find(array->file, tensor, &array->stored, &cli->error);
    if (status)
        return status;
    array->source = raw ? ARRAY_RAW : format == VYRE_FORMAT_RAW ? ARRAY_BYTES : ARRAY_FILE;
    array->own = raw ? array->own : array->stored->type;
    array->doubles = strcmp(array->stored->stored, "f64") == 0;
    array->shape = array->stored->shape;
    return VYRE_OK;
}

static vyre_status open_brackets(struct cli *cli, struct array *array, const char *text) {
    vyre_status status =
        brackets_read(&array->arena, array->name, text, &array->brackets, &cli->error);
    array->source = ARRAY_BRACKETS;
    array->shape = array->brackets.shape;
    return status;
}

// The "[4,5]" of "f32[4,5]".
static vyre_status open_shape(struct cli *cli, struct array *array, const char *text) {
    struct brackets dims;
    vyre_status status = brackets_read(&array->arena, array->name, text, &dims, &cli->error);
    bool flat = !status && dims.shape.rank == 1 && dims.items.count <= VYRE_MAX_RANK;
    if (flat) {
        array->shape.rank = (int)dims.items.count;
        status = brackets_store(&dims, array->name, VYRE_I64, array->shape.dims, &cli->error);
    }
    if (flat && !status && vyre_shape_count(&array->shape) >= 0)
        return VYRE_OK;
    return vyre_fail(&cli->error, VYRE_E_ARGUMENT,
                     "Give at most 8 dimensions and under 2^31 elements, as in f32[4096,512].",
                     "'%s' is not a valid shape for '%s'", array->text, array->name);
}

// A file's name may start like a number.
static bool is_written_out(struct array *array) {
    const char *text = array->text + strspn(array->text, " \t\r\n");
    struct brackets single;
    if (text[0] != '[' && !brackets_read(&array->arena, "", text, &single, NULL))
        return true;
    return strcmp(text, "-") != 0 && access(text, F_OK) != 0 &&
           (text[0] == '[' || !text[strspn(text, "0123456789+-.,e ")]);
}

vyre_status array_open(struct cli *cli, const char *name, const char *text, struct array *array) {
    array->name = name;
    array->text = text;
    if (text[0] == '@')
        return open_published(cli, array);
    char prefix[8];
    size_t length = strcspn(text, ":[");
    snprintf(prefix, sizeof prefix, "%.*s", (int)length, text);
    array->own = text[length] ? vyre_type_named(prefix) : VYRE_VOID;
    if (!array->own)
        return is_written_out(array) ? open_brackets(cli, array, text)
                                     : open_file(cli, array, text);
    if (text[length] == '[')
        return open_shape(cli, array, text + length);
    const char *value = text + length + 1, *path = value;
    return skip_raw_prefix(&path) ? open_file(cli, array, value) : open_brackets(cli, array, value);
}

vyre_status array_set_type(struct cli *cli, struct array *array, vyre_type type, bool only_type) {
    const char *name = vyre_type_name(type);
    array->type = type;
    if (array->doubles)
        note("'%s' holds float64, which is converted to %s", array->text, name);
    if (array->source == ARRAY_BYTES && (type != VYRE_U8 || !only_type))
        return vyre_fail(&cli->error, VYRE_E_TYPE,
                         "Save it as .npy, as numpy.save(\"x.npy\", numpy.loadtxt(FILE)) does for "
                         "text. If its bytes are the elements as memory holds them, write "
                         "raw:FILE, or f32:raw:FILE to name their type.",
                         "'%s' is not a .npy or safetensors file, so it would be read as raw "
                         "bytes, and '%s' takes numbers",
                         array->text, array->name);
    if (array->source != ARRAY_RAW)
        return VYRE_OK;
    if (array->own && array->own != type)
        return vyre_fail(&cli->error, VYRE_E_TYPE, "Save it as .npy, which is converted.",
                         "'%s' is %s, and the raw bytes of '%s' are not converted", array->name,
                         name, array->text);
    int64_t bytes = array->stored->shape.dims[0], size = (int64_t)vyre_type_size(type);
    array->shape.dims[0] = bytes / size;
    if (bytes % size)
        return vyre_fail(&cli->error, VYRE_E_FILE,
                         "Check that the file is whole, and of this type.",
                         "'%s' has %jd bytes, which is not a whole number of %s", array->text,
                         (intmax_t)bytes, name);
    return VYRE_OK;
}

static vyre_status download(struct cli *cli, struct array *array) {
    const struct vyre_tensor *tensor = array->published;
    size_t size = array_count(array) * vyre_type_size(tensor->type);
    void *stored = malloc(size + 1);
    vyre_status status =
        stored ? vyre_buffer_read(tensor->buffer, tensor->offset, stored, size, &cli->error)
               : vyre_out_of_memory(&cli->error);
    if (!status)
        status =
            vyre_recode((struct encoding){.type = tensor->type}, stored, array->type, array->data,
                        array_count(array), (struct origin){array->text, 0}, &cli->error);
    free(stored);
    return status;
}

static vyre_status store_brackets(struct cli *cli, struct array *array) {
    const struct brackets *brackets = &array->brackets;
    vyre_status status =
        brackets_store(brackets, array->name, array->type, array->data, &cli->error);
    for (uint32_t i = 0; !status && array->keeps_integers && i < brackets->items.count; i++) {
        const struct number *x = &brackets->items.items[i];
        double stored =
            vyre_cell_to_double(array->type, vyre_cell_load(array->type, array->data, i));
        if (x->kind == NUMBER_INTEGER && (__int128_t)stored != x->exact)
            status = vyre_fail(&cli->error, VYRE_E_TYPE,
                               "Name a type: i64:[...] keeps integers, and f32:[...] rounds them.",
                               "element %u of '%s' is an integer that f32, the default type, "
                               "would change to %.0f",
                               i, array->name, stored);
    }
    return status;
}

static vyre_status read_file(struct cli *cli, struct array *array, vyre_type type, size_t count) {
    vyre_status status =
        vyre_file_read(array->file, array->stored, type, 0, count, array->data, &cli->error);
    return status ? status : vyre_file_check_unchanged(array->file, &cli->error);
}

vyre_status array_load(struct cli *cli, struct array *array) {
    if (array->data)
        return VYRE_OK;
    array->data = calloc(array_size(array) + 1, 1);
    if (!array->data)
        return vyre_out_of_memory(&cli->error);
    switch (array->source) {
    case ARRAY_BRACKETS:
        return store_brackets(cli, array);
    case ARRAY_FILE:
        return read_file(cli, array, array->type, array_count(array));
    case ARRAY_BYTES:
    case ARRAY_RAW:
        return read_file(cli, array, VYRE_U8, array_size(array));
    case ARRAY_PUBLISHED:
        return download(cli, array);
    default:
        return VYRE_OK;
    }
}

void array_close(struct array *array) {
    free(array->data);
    vyre_file_close(array->file);
    vyre_publication_close(array->publication);
    vyre_arena_free(&array->arena);
}
