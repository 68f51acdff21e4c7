// Runs one of the sample kernels on the daemon: ./dev run example-kernels
#include "samples.h"

#include <stdio.h>
#include <vyre/client.h>

enum { ROWS = 2, WIDTH = 4 };

// The client owns the buffers and the module, and frees them when it disconnects.
static bool run(vyre_client *client, const vyre_program *program, float rows[ROWS][WIDTH],
                struct vyre_error *error) {
    struct vyre_buffer_params params = {.size = sizeof(float[ROWS][WIDTH])};
    vyre_buffer *x, *y;
    vyre_module *module;
    if (vyre_buffer_create(client, &params, &x, error) ||
        vyre_buffer_create(client, &params, &y, error) ||
        vyre_module_load(client, program, &module, error))
        return false;
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_buffer(y, 0)};
    return !vyre_buffer_write(x, 0, rows, params.size, error) &&
           !vyre_run(module, args, 2, NULL, error) &&
           !vyre_buffer_read(y, 0, rows, params.size, error);
}

int main(void) {
    float rows[ROWS][WIDTH] = {{0, 1, 2, 3}, {2, 1, 2, 1}};
    struct vyre_error error;
    vyre_program *program = NULL;
    vyre_client *client = NULL;
    bool ok = !vyre_builder_finish(sample_softmax_block(ROWS, WIDTH, 2), &program, &error) &&
              !vyre_connect(NULL, &client, &error) && run(client, program, rows, &error);
    vyre_disconnect(client);
    vyre_program_destroy(program);
    if (!ok) {
        char text[1024];
        fprintf(stderr, "%s\n", vyre_error_format(&error, NULL, text, sizeof text));
        return 1;
    }
    for (int i = 0; i < ROWS * WIDTH; i++)
        printf("%.4f%c", rows[i / WIDTH][i % WIDTH], (i + 1) % WIDTH ? ' ' : '\n');
    return 0;
}
