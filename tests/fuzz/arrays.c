// Reads all that a file of arrays offers.
#include "ir/base/math.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { MOST_READ = 4096 }; // Elements.

static void check_tensor(vyre_file *file, const char *name) {
    const struct vyre_file_tensor *tensor;
    if (!ACCEPTS(vyre_file_find(file, name, &tensor, &error)))
        return;
    int64_t total = vyre_shape_count(&tensor->shape);
    if (total < 0)
        found("'%s' can be read, but has no valid shape", name);
    size_t count = (size_t)VYRE_MIN(total, MOST_READ);
    for (vyre_type type = VYRE_BOOL; type < VYRE_TYPE_COUNT; type++) {
        void *data = malloc(VYRE_MAX(count * vyre_type_size(type), 1));
        struct vyre_error error = {0};
        vyre_status status =
            vyre_file_read(file, tensor, type, (uint64_t)total - count, count, data, &error);
        if (!accepted(status, &error) && status == VYRE_E_FILE)
            found("its header passed, and yet: %s", error.cause);
        free(data);
    }
}

void check_arrays(const char *path, vyre_format format) {
    vyre_file *file;
    if (!ACCEPTS(vyre_file_open(path, format, &file, &error)))
        return;
    for (size_t i = 0; vyre_file_tensor(file, i); i++)
        check_tensor(file, vyre_file_tensor(file, i)->name);
    check_tensor(file, NULL);
    vyre_file_close(file);
}
