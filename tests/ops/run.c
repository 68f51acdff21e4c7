// Runs a program on arrays in host memory.
#include "tests/ops/run.h"

#include "tests/support/random.h"

enum { MAX_PARAMS = 8 };

vyre_program *built(vyre_builder *b) {
    vyre_program *program;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    return program;
}

static void run_on_daemon(vyre_client *client, const vyre_program *program,
                          const struct vyre_host_argument *arguments) {
    size_t count = vyre_program_param_count(program);
    struct vyre_arg args[MAX_PARAMS];
    ck_assert_uint_le(count, MAX_PARAMS);
    for (size_t i = 0; i < count; i++) {
        const struct vyre_param *param = vyre_program_param(program, i);
        args[i] = vyre_arg_cell(arguments[i].scalar);
        if (param->access == VYRE_BY_VALUE)
            continue;
        vyre_buffer *buffer;
        struct vyre_buffer_params params = {.size = param->size};
        ck_assert_ok(vyre_buffer_create(client, &params, &buffer, &error));
        ck_assert_ok(vyre_buffer_write(buffer, 0, arguments[i].data, param->size, &error));
        args[i] = vyre_arg_buffer(buffer, 0);
    }

    vyre_module *module;
    ck_assert_ok(vyre_module_load(client, program, &module, &error));
    ck_assert_ok(vyre_run(module, args, count, NULL, &error));
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    for (size_t i = 0; i < count; i++) {
        vyre_buffer *buffer = args[i].buffer;
        if (buffer)
            ck_assert_ok(
                vyre_buffer_read(buffer, 0, arguments[i].data, vyre_buffer_size(buffer), &error));
        vyre_buffer_destroy(buffer);
    }
    vyre_module_destroy(module);
}

void run_program(vyre_client *client, vyre_program *program,
                 const struct vyre_host_argument *arguments) {
    if (client)
        run_on_daemon(client, program, arguments);
    else
        ck_assert_ok(vyre_interpret(
            program, &(struct vyre_interpret_params){.arguments = arguments}, &error));
    vyre_program_destroy(program);
}

void fill_floats(float *values, size_t count, unsigned seed) {
    struct random r = {seed};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_real(&r, -4, 4);
}
