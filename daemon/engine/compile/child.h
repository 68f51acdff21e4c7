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

// Starts the process if it is not running. It dies with the thread that started it.
bool child_start(struct child *child);
void child_kill(struct child *child);

// Blocks. Without a `layout`, only shaderc runs. If it is interrupted it returns VYRE_E_CANCELLED.
// On success `binary` points into `*memory`. Free that, whether or not the compile succeeds.
vyre_status child_compile(struct child *child, const char *glsl,
                          const struct vyre_pipeline_layout *layout, struct vyre_binary *binary,
                          void **memory, struct vyre_error *error);
