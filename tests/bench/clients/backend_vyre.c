// A worker's jobs, through the daemon's socket. Those of a batch share a system call.
#include "backend.h"
#include "measure.h"
#include "must.h"

#include "ir/base/math.h"

#include <stdlib.h>

static const char tiny_kernel[] = "kernel tiny(x: in u32[N], y: inout u32[N]) group(GROUP) {\n"
                                  "    y[global_id.x] += x[global_id.x]\n"
                                  "}\n";

static const char long_kernel[] =
    "kernel long(x: in u32[N], y: inout u32[N]) group(GROUP) groups(GROUPS) {\n"
    "    let i = global_id.x % N\n"
    "    let first = x[i]\n"
    "    var v = first\n"
    "    for turn in 0..TURNS { v = v * v + first }\n"
    "    atomic_add(y, i, v + global_id.x)\n"
    "}\n";

struct backend {
    vyre_client *client;
    struct load load;
    vyre_module *module;
    vyre_buffer *x, *y[MAX_LANES * MAX_BATCH];
    vyre_job last_job[MAX_LANES];
};

struct backend *backend_open(const struct backend_params *params) {
    struct backend *backend = allocate(1, sizeof *backend);
    backend->client = must_connect();
    if (params->normal_priority)
        MUST(vyre_set_priority(backend->client, VYRE_PRIORITY_NORMAL, &error));
    return backend;
}

void backend_close(struct backend *backend) {
    vyre_disconnect(backend->client);
    free(backend);
}

void backend_load(struct backend *backend, const struct load *load, const uint32_t *x) {
    vyre_module_destroy(backend->module);
    vyre_buffer_destroy(backend->x);
    for (uint32_t i = 0; i < backend->load.lanes * backend->load.batch; i++)
        vyre_buffer_destroy(backend->y[i]);

    const struct vyre_given sizes[] = {{"N", .size = load->length},
                                       {"GROUP", .size = GROUP_SIZE},
                                       {"GROUPS", .size = load->groups},
                                       {"TURNS", .size = TURNS}};
    backend->load = *load;
    backend->module = load->groups ? must_load(backend->client, long_kernel, sizes, VYRE_LEN(sizes))
                                   : must_load(backend->client, tiny_kernel, sizes, 2);
    backend->x = must_create_buffer(backend->client, x, load->length * sizeof *x);
    for (uint32_t i = 0; i < load->lanes * load->batch; i++)
        backend->y[i] = must_create_buffer(backend->client, NULL, load->length * sizeof *x);
}

void backend_submit(struct backend *backend, uint32_t lane) {
    uint32_t count = backend->load.batch;
    struct vyre_arg args[MAX_BATCH][2];
    struct vyre_task tasks[MAX_BATCH];
    vyre_job jobs[MAX_BATCH];
    for (uint32_t i = 0; i < count; i++) {
        args[i][0] = vyre_arg_buffer(backend->x, 0);
        args[i][1] = vyre_arg_buffer(backend->y[lane * count + i], 0);
        tasks[i] = (struct vyre_task){.module = backend->module, .args = args[i], .arg_count = 2};
    }
    MUST(vyre_submit_each(backend->client, tasks, count, NULL, jobs, &error));
    backend->last_job[lane] = jobs[count - 1];
}

void backend_wait(struct backend *backend, uint32_t lane) {
    MUST(vyre_wait(backend->client, backend->last_job[lane], PATIENCE_MS, &error));
}

void backend_read(struct backend *backend, uint32_t output, uint32_t *y) {
    MUST(vyre_buffer_read(backend->y[output], 0, y, backend->load.length * sizeof *y, &error));
}
