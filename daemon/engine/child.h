// A process that compiles shaders, so that a crash or a hang costs one compile and no more.
#pragma once

#include "ir/base/string.h"

#include <stdint.h>
#include <sys/types.h>
#include <vyre/error.h>

// It belongs to one thread at a time, and starts zeroed but for the first three.
struct child {
    int stop_fd; // Once this is readable, every compile gives up.
    uint64_t time_limit_ns;
    bool optimize;

    pid_t pid; // Or 0.
    int socket;
};

// Starts it if it is not running. It warms up by itself.
bool child_start(struct child *child);
void child_kill(struct child *child);

// Blocks. `spirv` starts empty, and is to be freed whether or not this succeeds.
vyre_status child_compile(struct child *child, const char *glsl, struct vyre_string *spirv,
                          struct vyre_error *error);
