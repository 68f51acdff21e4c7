// One client of the demo. Its programs take only buffers.
#include "client.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vyre/client.h>
#include <vyre/interpret.h>
#include <vyre/ops.h>

enum { MAX_BUFFERS = 8, REPEATS = 20 };

struct demo {
    vyre_program *program;
    size_t count;
    struct vyre_host_argument expected[MAX_BUFFERS]; // The inputs, and the interpreter's outputs.
    void *received[MAX_BUFFERS];

    vyre_client *client;
    vyre_module *module;
    struct vyre_arg args[MAX_BUFFERS];
};

static vyre_status fail(struct vyre_error *error, vyre_status code, const char *cause,
                        const char *fix) {
    *error = (struct vyre_error){.code = code};
    snprintf(error->cause, sizeof error->cause, "%s", cause);
    snprintf(error->fix, sizeof error->fix, "%s", fix);
    return code;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static vyre_status read_program(struct demo *demo, const char *path, struct report *report,
                                struct vyre_error *error) {
    FILE *file = fopen(path, "r");
    if (!file)
        return fail(error, VYRE_E_FILE, "cannot open the program", "Use ./dev demo.");
    char text[4096] = "";
    size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    sscanf(text, "# %63[^\n]", report->summary);
    return vyre_parse(text, length, NULL, 0, &demo->program, error);
}

static vyre_status make_arrays(struct demo *demo, struct vyre_error *error) {
    demo->count = vyre_program_param_count(demo->program);
    if (demo->count < 1 || demo->count > MAX_BUFFERS)
        return fail(error, VYRE_E_LIMIT, "the demo takes 1 to 8 buffers", "Change the program.");
    for (size_t p = 0; p < demo->count; p++) {
        const struct vyre_param *param = vyre_program_param(demo->program, p);
        demo->expected[p].data = calloc(1, param->size);
        demo->received[p] = calloc(1, param->size);
        if (!demo->expected[p].data || !demo->received[p])
            return fail(error, VYRE_E_HOST_MEMORY, "out of memory", "Free some memory.");
        int64_t inputs = param->access == VYRE_IN ? vyre_shape_count(param->shape) : 0;
        for (int64_t i = 0; i < inputs; i++) {
            double value = vyre_type_is_float(param->type) ? drand48() - 0.5 : drand48() * 256;
            vyre_cell_store(param->type, demo->expected[p].data, i,
                            vyre_cell_from_double(param->type, value));
        }
    }
    return VYRE_OK;
}

// None of these calls but the first waits for the daemon.
static vyre_status send_all(struct demo *demo, struct vyre_error *error) {
    vyre_status status = vyre_connect(NULL, &demo->client, error);
    if (!status)
        status = vyre_module_load(demo->client, demo->program, &demo->module, error);
    for (size_t p = 0; !status && p < demo->count; p++) {
        const struct vyre_param *param = vyre_program_param(demo->program, p);
        vyre_buffer *buffer = NULL;
        struct vyre_buffer_params params = {.size = param->size};
        status = vyre_buffer_create(demo->client, &params, &buffer, error);
        if (!status && param->access == VYRE_IN)
            status = vyre_buffer_write(buffer, 0, demo->expected[p].data, param->size, error);
        demo->args[p] = vyre_arg_buffer(buffer, 0);
    }
    return status;
}

static vyre_status run_and_wait(struct demo *demo, struct vyre_error *error) {
    vyre_job job;
    vyre_status status = vyre_run(demo->module, demo->args, demo->count, &job, error);
    return status ? status : vyre_wait(demo->client, job, VYRE_FOREVER, error);
}

static vyre_status use_daemon(struct demo *demo, struct report *report, struct vyre_error *error) {
    double began = now_ms();
    vyre_status status = send_all(demo, error);
    if (!status)
        status = run_and_wait(demo, error);
    report->first_run_ms = now_ms() - began;

    for (size_t p = 0; !status && p < demo->count; p++) {
        vyre_buffer *buffer = demo->args[p].buffer;
        status = vyre_buffer_read(buffer, 0, demo->received[p], vyre_buffer_size(buffer), error);
    }

    began = now_ms();
    for (int i = 0; !status && i < REPEATS; i++)
        status = run_and_wait(demo, error);
    report->repeat_ms = (now_ms() - began) / REPEATS;
    return status;
}

static bool agree(const struct vyre_param *param, const void *received, const void *expected) {
    if (!vyre_type_is_float(param->type))
        return memcmp(received, expected, param->size) == 0;
    for (int64_t i = 0; i < vyre_shape_count(param->shape); i++) {
        double got = vyre_cell_to_double(param->type, vyre_cell_load(param->type, received, i));
        double want = vyre_cell_to_double(param->type, vyre_cell_load(param->type, expected, i));
        if (!(fabs(got - want) <= 1e-6 + 1e-4 * fabs(want)))
            return false;
    }
    return true;
}

static vyre_status check(struct demo *demo, struct report *report, struct vyre_error *error) {
    struct vyre_interpret_params params = {.arguments = demo->expected};
    vyre_status status = vyre_interpret(demo->program, &params, error);
    for (size_t p = 0; !status && p < demo->count; p++) {
        const struct vyre_param *param = vyre_program_param(demo->program, p);
        if (!agree(param, demo->received[p], demo->expected[p].data))
            return fail(error, VYRE_E_INTERNAL, "the device and the interpreter disagree",
                        "Report this as a bug in vyre, with the name of the device.");
        size_t room = sizeof report->output;
        memcpy(report->output, demo->received[p], param->size < room ? param->size : room);
    }
    return status;
}

vyre_status run_client(const char *path, struct report *report, struct vyre_error *error) {
    struct demo demo = {0};
    vyre_status status = read_program(&demo, path, report, error);
    if (!status)
        status = make_arrays(&demo, error);
    if (!status)
        status = use_daemon(&demo, report, error);
    if (!status)
        status = check(&demo, report, error);

    vyre_disconnect(demo.client); // Its buffers and module go with it.
    vyre_program_destroy(demo.program);
    for (size_t p = 0; p < MAX_BUFFERS; p++) {
        free(demo.expected[p].data);
        free(demo.received[p]);
    }
    return status;
}
