// A process that runs shaderc and the driver's compiler. Neither can be interrupted, so they run
// where a crash, a hang or a need for much memory costs one compile and no more.
#pragma once

#include "daemon/engine/base/environment.h"

// It starts zeroed but for the first two, and belongs to one thread at a time.
struct child {
    const struct environment *env;
    // Work is interrupted once it has run for this long, or NEVER. Any thread may set it.
    _Atomic uint64_t yield_after_ns;
    pid_t pid; // Or 0.
    int socket;
};

// Starts zeroed, and is to be freed whether or not the compile succeeds.
struct compiled {
    struct vyre_string spirv;
    struct vyre_string cache; // With this, the daemon makes the pipeline without compiling it.
};

// Starts the process if it is not running. It dies with the thread that started it.
bool child_start(struct child *child);
void child_kill(struct child *child);

// Blocks. Without a `layout`, only shaderc runs. If it is interrupted it returns VYRE_E_CANCELLED.
vyre_status child_compile(struct child *child, const char *glsl,
                          const struct vyre_pipeline_layout *layout, struct compiled *out,
                          struct vyre_error *error);
struct vyre_binary compiled_binary(const struct compiled *compiled); // It borrows the bytes.
void compiled_free(struct compiled *compiled);
