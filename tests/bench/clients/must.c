// Calls to vyre for the benchmarks.
#include "must.h"

#include <err.h>
#include <string.h>

void exit_with_error(const struct vyre_error *error) {
    char text[1024];
    errx(1, "%s", vyre_error_format(error, NULL, text, sizeof text));
}

vyre_client *must_connect(void) {
    vyre_client *client;
    MUST(vyre_connect(&(struct vyre_connect_params){.timeout_ms = PATIENCE_MS}, &client, &error));
    return client;
}

vyre_buffer *must_create_buffer(vyre_client *client, const void *data, size_t size) {
    vyre_buffer *buffer;
    MUST(vyre_buffer_create(client, &(struct vyre_buffer_params){.size = size}, &buffer, &error));
    if (data)
        MUST(vyre_buffer_write(buffer, 0, data, size, &error));
    return buffer;
}

vyre_module *must_load(vyre_client *client, const char *text, const struct vyre_given *sizes,
                       size_t size_count) {
    vyre_program *program;
    vyre_module *module;
    MUST(vyre_parse_ir(text, strlen(text), sizes, size_count, &program, &error));
    MUST(vyre_module_load(client, program, &module, &error));
    vyre_program_destroy(program);
    return module;
}
