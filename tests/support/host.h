// A program together with its arguments in host memory. Any trouble fails the test.
#pragma once

#include "tests/support/random.h"

#include <check.h>
#include <vyre/ir.h>

struct host {
    const vyre_program *program;
    vyre_program *owned; // The same, or NULL.
    size_t count;
    struct vyre_host_argument *arguments; // Zeros and defaults at first.
};

// These three own their program.
struct host host_create(vyre_program *program);
struct host host_finish(vyre_builder *b);
struct host host_parse(const char *text);
// With a copy of the arguments of `model`, whose program has the same parameters.
struct host host_borrow(const vyre_program *program, const struct host *model);
void host_destroy(struct host *host);

const struct vyre_param *host_param(const struct host *host, size_t param);
size_t host_length(const struct host *host, size_t param); // In elements.
vyre_cell host_cell(const struct host *host, size_t param, size_t index);
double host_get(const struct host *host, size_t param, size_t index);
void host_set_cell(struct host *host, size_t param, size_t index, vyre_cell cell);
void host_set(struct host *host, size_t param, size_t index, double value);

// Fills all but the outputs with whole numbers from -3 to 3.
void host_fill_small(struct host *host);
void host_assert_close(const struct host *got, const struct host *want, double relative,
                       double absolute, const char *about);

vyre_status host_try(struct host *host, struct vyre_interpret_params params,
                     struct vyre_error *error);
void host_interpret(struct host *host);

// An integer that is often small or extreme; or a float of any size, even infinite or NaN, but
// never a subnormal f32.
vyre_cell random_cell(struct random *r, vyre_type type);
