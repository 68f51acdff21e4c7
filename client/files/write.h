// Writing in two steps, so that several files can all appear or all stay away.
#pragma once

#include <vyre/files.h>

// A whole file under a temporary name. Starts zeroed.
struct draft {
    char *path, *temporary; // Both NULL if there is nothing left to do.
};

// What is not a plain file, such as a pipe, has no draft, and is written at once.
vyre_status vyre_draft_write(struct draft *draft, const char *path, vyre_format format,
                             const struct vyre_host_tensor *tensors, size_t count,
                             struct vyre_error *error);
vyre_status vyre_draft_commit(struct draft *draft, struct vyre_error *error);
// Removes the temporary file, unless it has been committed. Every draft ends with this.
void vyre_draft_drop(struct draft *draft);
