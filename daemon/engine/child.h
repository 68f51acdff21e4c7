// A process that runs shaderc and the driver's compiler. Neither can be interrupted, so each
// compile goes where a crash, a hang or a need for much memory costs that compile and no more.
#pragma once

#include "daemon/engine/tuning.h"
#include "vulkan/pipeline.h"

#include <sys/types.h>

// It starts zeroed but for `tuning` and `yield_after_ns`, and belongs to one thread at a time.
struct child {
    const struct tuning *tuning;
    const struct vyre_device *device; // The daemon's. It is set before the first compile.

    // Any thread may set these two.
    atomic_bool must_stop;           // Every compile gives up.
    _Atomic uint64_t yield_after_ns; // A compile gives up once it has run this long, or NEVER.

    pid_t pid; // Or 0.
    int socket;
};

// Starts zeroed, and is to be freed whether or not the compile succeeds.
struct compiled {
    struct vyre_string spirv;
    struct vyre_string saved; // With this, the daemon makes the pipeline without compiling it.
};

// Starts it if it is not running. It dies with the thread that started it.
bool child_start(struct child *child);
void child_kill(struct child *child);
// Whether a compile that has run for this long has been told to give up.
bool child_must_give_up(const struct child *child, uint64_t elapsed_ns);

// Blocks. Without a `layout`, only shaderc runs. A compile that was told to give up fails with
// VYRE_E_CANCELLED.
vyre_status child_compile(struct child *child, const char *glsl, const struct vyre_layout *layout,
                          struct compiled *out, struct vyre_error *error);
// The result borrows from `compiled`.
struct vyre_pipeline_params compiled_params(const struct compiled *compiled,
                                            struct vyre_layout layout);
void compiled_free(struct compiled *compiled);
