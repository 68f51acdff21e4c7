// Runs one body of a program in the interpreter.
#pragma once

#include "ir/program.h"

#include <vyre/interpret.h>

// What every body of one run shares, with the defaults filled in.
struct vyre_interpreter {
    const vyre_program *program;
    unsigned subgroup_size;
    uint64_t max_turns;
    struct vyre_error *error;
};

// Runs every group of a kernel or block body.
vyre_status vyre_run_launch(const struct vyre_interpreter *interpreter,
                            const struct vyre_body *body,
                            const struct vyre_host_argument *arguments);

// Runs a body of any level, for as long as it repeats.
vyre_status vyre_run_body(const struct vyre_interpreter *interpreter, const struct vyre_body *body,
                          const struct vyre_host_argument *arguments);
