// Runs a program on arrays in host memory, in the interpreter or on a daemon.
#pragma once

#include "tests/support/daemon.h"

#include <math.h>
#include <vyre/ir.h>

// Finishes a builder that must have succeeded.
vyre_program *built(vyre_builder *b);

// Uses the interpreter if `client` is NULL. Destroys the program.
void run_program(vyre_client *client, vyre_program *program,
                 const struct vyre_host_argument *arguments);

#define RUN(client, program, ...) \
    run_program(client, program, (const struct vyre_host_argument[]){__VA_ARGS__})

// From -4 to 4, and the same on every run.
void fill_floats(float *values, size_t count, unsigned seed);

#define ck_assert_close(got, want) \
    ck_assert_double_eq_tol(got, want, 1e-6 + 1e-4 * fabs((double)(want)))
