// The reference interpreter: slow, plain, and the definition of what a program means.
#ifndef VYRE_INTERPRET_H
#define VYRE_INTERPRET_H

#include <vyre/program.h>

#ifdef __cplusplus
extern "C" {
#endif

struct vyre_host_argument {
    void *data;       // For a buffer: as many bytes as its parameter's size.
    vyre_cell scalar; // For a scalar.
};

struct vyre_interpret_params {
    const struct vyre_host_argument *arguments; // One for each parameter.
    unsigned subgroup_size;                     // 32 by default.
    uint64_t max_turns; // Of all of one thread's loops; past it, VYRE_E_TIME_LIMIT. 0 is a default.
};

// Fails with VYRE_E_RACE if threads race on shared memory.
VYRE_API vyre_status vyre_interpret(const vyre_program *program,
                                    const struct vyre_interpret_params *params,
                                    struct vyre_error *error);

#ifdef __cplusplus
}
#endif
#endif
