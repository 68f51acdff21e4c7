// An array that the command line names: where it is, and its elements once they are needed.
#pragma once

#include "client/cli/brackets.h"
#include "client/cli/cli.h"

#include <vyre/files.h>

enum array_source {
    ARRAY_ZEROS, // It has only a type and a shape.
    ARRAY_BRACKETS,
    ARRAY_FILE,
    ARRAY_BYTES, // A file in no known format.
    ARRAY_RAW,   // A file whose bytes are elements of whatever type it is given.
    ARRAY_PUBLISHED,
};

// Starts zeroed.
struct array {
    const char *name, *text;
    enum array_source source;
    vyre_type own;       // The type that it comes in, or VYRE_VOID.
    bool doubles;        // It comes as f64, and `own` is f32.
    bool keeps_integers; // It is written out, and its type is only a default.
    vyre_type type;      // The type that it is given.
    struct vyre_shape shape;
    void *data;

    struct vyre_arena arena;
    struct brackets brackets;
    vyre_file *file;
    const struct vyre_file_tensor *stored;
    vyre_publication *publication;
    const struct vyre_tensor *published;
};

// Learns what the text names, but reads no elements from a file or from the daemon.
vyre_status array_open(struct cli *cli, const char *name, const char *text, struct array *array);
// `only_type` says that the parameter takes no other.
vyre_status array_set_type(struct cli *cli, struct array *array, vyre_type type, bool only_type);
// Fills in `data`, once it has a type.
vyre_status array_load(struct cli *cli, struct array *array);
void array_close(struct array *array);

static inline size_t array_count(const struct array *array) {
    return (size_t)vyre_shape_count(&array->shape);
}

static inline size_t array_size(const struct array *array) {
    return array_count(array) * vyre_type_size(array->type);
}

// Steps past "raw:", if the text starts with that.
bool skip_raw_prefix(const char **text);

// Copies the path of "FILE.safetensors:TENSOR" and returns the tensor; or all of it, and NULL.
const char *split_tensor_path(struct vyre_arena *arena, const char *text, const char **path);
