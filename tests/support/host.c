// A program together with its arguments in host memory.
#include "tests/support/host.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vyre/text.h>

// Check's own assertions record their place each time, which is slow.
static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        ck_abort_msg("out of memory");
    return memory;
}

static struct host with_defaults(const vyre_program *program) {
    struct host host = {.program = program, .count = vyre_program_param_count(program)};
    host.arguments = allocate(host.count, sizeof *host.arguments);
    for (size_t i = 0; i < host.count; i++) {
        const struct vyre_param *param = host_param(&host, i);
        if (param->access == VYRE_BY_VALUE)
            host.arguments[i].scalar = param->fallback;
        else
            host.arguments[i].data = allocate(param->size, 1);
    }
    return host;
}

struct host host_create(vyre_program *program) {
    struct host host = with_defaults(program);
    host.owned = program;
    return host;
}

struct host host_finish(vyre_builder *b) {
    vyre_program *program;
    struct vyre_error error;
    if (vyre_builder_finish(b, &program, &error) != VYRE_OK)
        ck_abort_msg("the builder refused: %s", error.cause);
    return host_create(program);
}

struct host host_parse(const char *text) {
    vyre_program *program;
    struct vyre_error error;
    if (vyre_parse_ir(text, strlen(text), NULL, 0, &program, &error) != VYRE_OK)
        ck_abort_msg("line %u: %s, in\n%s", error.line, error.cause, text);
    return host_create(program);
}

void host_destroy(struct host *host) {
    for (size_t i = 0; i < host->count; i++)
        free(host->arguments[i].data);
    free(host->arguments);
    vyre_program_destroy(host->owned);
}

struct host host_borrow(const vyre_program *program, const struct host *model) {
    struct host host = with_defaults(program);
    for (size_t i = 0; i < host.count; i++) {
        host.arguments[i].scalar = model->arguments[i].scalar;
        if (host.arguments[i].data)
            memcpy(host.arguments[i].data, model->arguments[i].data, host_param(model, i)->size);
    }
    return host;
}

const struct vyre_param *host_param(const struct host *host, size_t param) {
    return vyre_program_param(host->program, param);
}

size_t host_length(const struct host *host, size_t param) {
    return (size_t)vyre_shape_count(host_param(host, param)->shape);
}

vyre_cell host_cell(const struct host *host, size_t param, size_t index) {
    const struct vyre_host_argument *argument = &host->arguments[param];
    return argument->data ? vyre_cell_load(host_param(host, param)->type, argument->data, index)
                          : argument->scalar;
}

double host_get(const struct host *host, size_t param, size_t index) {
    return vyre_cell_to_double(host_param(host, param)->type, host_cell(host, param, index));
}

void host_set_cell(struct host *host, size_t param, size_t index, vyre_cell cell) {
    struct vyre_host_argument *argument = &host->arguments[param];
    if (argument->data)
        vyre_cell_store(host_param(host, param)->type, argument->data, index, cell);
    else
        argument->scalar = cell;
}

void host_set(struct host *host, size_t param, size_t index, double value) {
    host_set_cell(host, param, index, vyre_cell_from_double(host_param(host, param)->type, value));
}

void host_fill_small(struct host *host) {
    struct random r = {1};
    for (size_t i = 0; i < host->count; i++)
        for (size_t j = 0, n = host_length(host, i);
             host_param(host, i)->access != VYRE_OUT && j < n; j++)
            host_set(host, i, j, (double)random_int(&r, -3, 3));
}

void host_assert_close(const struct host *got, const struct host *want, double relative,
                       double absolute, const char *about) {
    for (size_t i = 0; i < want->count; i++) {
        for (size_t j = 0, length = host_length(want, i); j < length; j++) {
            double x = host_get(got, i, j), y = host_get(want, i, j);
            if (!(fabs(x - y) <= relative * fabs(y) + absolute))
                ck_abort_msg("%s[%zu] is %.9g, not %.9g, in %s", host_param(want, i)->name, j, x, y,
                             about);
        }
    }
}

vyre_status host_try(struct host *host, struct vyre_interpret_params params,
                     struct vyre_error *error) {
    params.arguments = host->arguments;
    return vyre_interpret(host->program, &params, error);
}

void host_interpret(struct host *host) {
    struct vyre_error error;
    if (host_try(host, (struct vyre_interpret_params){0}, &error) != VYRE_OK)
        ck_abort_msg("the interpreter failed: %s", error.cause);
}

static double random_float(struct random *r) {
    // Among them are ties for rounding, and the edges of the integer types and of f16.
    static const double edges[] = {0,      0.5,  1.5,   2.5,     127.5,   128,      255.5,  256,
                                   257,    2049, 32768, 65504,   65520,   0x1p31,   0x1p32, 0x1p63,
                                   0x1p64, 3e38, 1e-30, 0x1p-24, 0x1p-25, INFINITY, NAN};
    double sign = one_in(r, 2) ? 1 : -1;
    if (one_in(r, 4))
        return sign * ANY_OF(r, edges);
    int exponent = (int)(one_in(r, 4) ? random_int(r, -30, 70) : random_int(r, -2, 6));
    return sign * ldexp(random_real(r, 1, 2), exponent);
}

vyre_cell random_cell(struct random *r, vyre_type type) {
    if (type == VYRE_BOOL)
        return one_in(r, 2);
    if (vyre_type_is_float(type)) {
        unsigned char stored[sizeof(float)];
        vyre_cell_store(type, stored, 0, vyre_cell_from_double(type, random_float(r)));
        return vyre_cell_load(type, stored, 0);
    }
    uint64_t x = (uint64_t)random_int(r, -3, 3);
    if (one_in(r, 3))
        x = (uint64_t)random_int(r, 0, 70);
    else if (one_in(r, 3))
        x = random_bits(r);
    else if (one_in(r, 3))
        x += UINT64_C(1) << (one_in(r, 2) ? 8 * vyre_type_size(type) - 1 : random_bits(r) % 64);
    return vyre_cell_from_int(type, (int64_t)x);
}
