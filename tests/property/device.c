// Runs host programs through a daemon.
#include "tests/property/device.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vyre/ops.h>

enum { MARGIN = 32, MARGIN_BYTE = 0x5a, GUARD = 4096, GUARD_BYTE = 0xc3, NEIGHBOUR = 61001 };

// Lavapipe compiles a kernel in its first launch, which is slow under a sanitizer.
#define CONFIG "[tenant default]\ntime_limit = 2min\n"

static struct test_daemon private_daemon;

static void start_daemon(void) {
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_start(&private_daemon, &(struct test_daemon_params){.config = CONFIG});
}

static void start_daemon_with(const char *testing) {
    const char *inherited = getenv("VYRE_TESTING");
    char setting[512];
    snprintf(setting, sizeof setting, "VYRE_TESTING=%s,%s", testing, inherited ? inherited : "");
    struct test_daemon_params params = {.config = CONFIG,
                                        .environment = (const char *[]){setting, NULL}};
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_start(&private_daemon, &params);
}

static void start_daemon_with_gpu_layouts(void) {
    start_daemon_with("gpu-layouts");
}

static void start_daemon_with_split_fma(void) {
    start_daemon_with("split-fma");
}

static void start_swapping_daemon(void) {
    struct test_daemon_params params = {.config =
                                            "[daemon]\nmemory = 4MiB\nswap = 256MiB\n" CONFIG};
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_start(&private_daemon, &params);
}

static void stop_daemon(void) {
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_stop(&private_daemon);
}

static TCase *add_case(Suite *suite, const char *name, SFun start) {
    TCase *tests = tcase_create(name);
    tcase_add_unchecked_fixture(tests, start, stop_daemon);
    suite_add_tcase(suite, tests);
    return tests;
}

TCase *device_case(Suite *suite, const char *name, bool gpu_layouts) {
    return add_case(suite, name, gpu_layouts ? start_daemon_with_gpu_layouts : start_daemon);
}

TCase *device_split_fma_case(Suite *suite, const char *name) {
    return add_case(suite, name, start_daemon_with_split_fma);
}

TCase *device_swapping_case(Suite *suite, const char *name) {
    return add_case(suite, name, start_swapping_daemon);
}

struct host device_parse(const char *text) {
    vyre_program *program;
    ck_assert_ok(vyre_parse(text, strlen(text), NULL, 0, &program, &error));
    return host_create(program);
}

static const char *socket_path(void) {
    const char *socket = getenv("VYRE_TEST_SOCKET");
    return socket ? socket : private_daemon.socket;
}

vyre_client *device_connect(void) {
    struct vyre_connect_params params = {.socket = socket_path()};
    vyre_client *client;
    ck_assert_ok(vyre_connect(&params, &client, &error));
    return client;
}

vyre_client *device_connect_neighbour(void) {
    // Root's neighbour is another tenant, if other users are allowed to use the socket.
    bool changed = geteuid() == 0 && seteuid(NEIGHBOUR) == 0;
    if (changed && faccessat(AT_FDCWD, socket_path(), W_OK, AT_EACCESS) != 0)
        ck_assert_int_eq(seteuid(0), 0);
    vyre_client *neighbour = device_connect();
    ck_assert(!changed || seteuid(0) == 0);
    return neighbour;
}

static vyre_buffer *create(vyre_client *client, uint64_t size) {
    vyre_buffer *buffer;
    struct vyre_buffer_params params = {.size = size};
    ck_assert_ok(vyre_buffer_create(client, &params, &buffer, &error));
    return buffer;
}

// Outside `start` to `end`, it must hold only this byte. What lies inside goes to `inside`.
static vyre_status read_around(vyre_buffer *buffer, size_t start, size_t end, void *inside,
                               unsigned char byte, const char *what, struct vyre_error *error) {
    size_t size = vyre_buffer_size(buffer);
    unsigned char *bytes = malloc(size + 1);
    ck_assert_ptr_nonnull(bytes);
    vyre_status status = vyre_buffer_read(buffer, 0, bytes, size, error);
    if (inside)
        memcpy(inside, bytes + start, end - start);
    memset(bytes + start, byte, end - start);
    for (size_t at = 0; at < size && status == VYRE_OK; at++)
        if (bytes[at] != byte)
            status = vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                               "byte %zu of %s is %#x, not %#x", at, what, bytes[at], byte);
    free(bytes);
    return status;
}

// The heap gives out a row in order, and next the place that was freed last.
static vyre_buffer *create_between(vyre_client *client, vyre_client *neighbour, uint64_t size,
                                   vyre_buffer *guards[2]) {
    vyre_buffer *row[3];
    for (size_t i = 0; i < 3; i++) {
        uint64_t bytes = i == 1 ? vyre_round_up(size, 4) : GUARD;
        row[i] = create(neighbour, bytes);
        struct vyre_task fill = {.kind = VYRE_TASK_FILL,
                                 .to = row[i],
                                 .size = bytes,
                                 .pattern = GUARD_BYTE * 0x1010101u};
        ck_assert_ok(vyre_submit(neighbour, &fill, 1, NULL, NULL, &error));
    }
    guards[0] = row[0];
    guards[1] = row[2];
    vyre_buffer_destroy(row[1]);
    ck_assert_ok(vyre_sync(neighbour, VYRE_FOREVER, &error));
    vyre_buffer *buffer = create(client, size);
    ck_assert_ok(read_around(buffer, 0, 0, NULL, 0, "a new buffer", &error));
    return buffer;
}

static struct vyre_arg upload_argument(vyre_client *client, const struct host *host, size_t i,
                                       struct scatter *scatter, vyre_buffer *guards[2]) {
    const struct vyre_param *param = host_param(host, i);
    if (param->access == VYRE_BY_VALUE)
        return vyre_arg_cell(host->arguments[i].scalar);
    uint64_t offset = 0;
    if (scatter && one_in(&scatter->random, 3))
        offset = vyre_type_size(param->type) *
                 (uint64_t)ONE_OF(&scatter->random, 1, 2, 3, 4, 16, 65, 256);
    size_t size = offset + param->size + (scatter ? MARGIN + scatter->padding : 0);
    unsigned char *bytes = malloc(size + 1);
    ck_assert_ptr_nonnull(bytes);
    memset(bytes, MARGIN_BYTE, size);
    memcpy(bytes + offset, host->arguments[i].data, param->size);

    vyre_buffer *buffer =
        scatter ? create_between(client, scatter->neighbour, size, guards) : create(client, size);
    ck_assert_ok(vyre_buffer_write(buffer, 0, bytes, size, &error));
    free(bytes);
    return vyre_arg_buffer(buffer, offset);
}

struct upload device_upload(vyre_client *client, const struct host *host, struct scatter *scatter) {
    struct upload made = {client, host->count, calloc(host->count + 1, sizeof *made.args),
                          calloc(2 * host->count + 1, sizeof(vyre_buffer *))};
    ck_assert(made.args && made.guards);
    for (size_t i = 0; i < host->count; i++)
        made.args[i] = upload_argument(client, host, i, scatter, &made.guards[2 * i]);
    return made;
}

void upload_rewrite(const struct upload *upload, const struct host *host) {
    for (size_t i = 0; i < upload->count; i++) {
        const struct vyre_arg *arg = &upload->args[i];
        if (arg->buffer)
            ck_assert_ok(vyre_buffer_write(arg->buffer, arg->value, host->arguments[i].data,
                                           host_param(host, i)->size, &error));
    }
    ck_assert_ok(vyre_sync(upload->client, VYRE_FOREVER, &error));
}

vyre_status upload_run(struct upload *upload, const struct host *host, struct vyre_error *error) {
    vyre_job job = 0;
    vyre_status status = VYRE_OK;
    if (!upload->module)
        status = vyre_module_load(upload->client, host->program, &upload->module, error);
    if (status == VYRE_OK)
        status = vyre_run(upload->module, upload->args, upload->count, &job, error);
    return status == VYRE_OK ? vyre_wait(upload->client, job, VYRE_FOREVER, error) : status;
}

vyre_status upload_read(const struct upload *upload, struct host *host, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (size_t i = 0; i < upload->count && status == VYRE_OK; i++) {
        const struct vyre_param *param = host_param(host, i);
        const struct vyre_arg *arg = &upload->args[i];
        if (arg->buffer)
            status = read_around(arg->buffer, arg->value, arg->value + param->size,
                                 host->arguments[i].data, MARGIN_BYTE, param->name, error);
    }
    for (size_t i = 0; i < 2 * upload->count && status == VYRE_OK; i++)
        if (upload->guards[i])
            status = read_around(upload->guards[i], 0, 0, NULL, GUARD_BYTE, "a neighbour's buffer",
                                 error);
    return status;
}

void upload_destroy(struct upload *upload) {
    for (size_t i = 0; i < upload->count; i++)
        vyre_buffer_destroy(upload->args[i].buffer);
    for (size_t i = 0; i < 2 * upload->count; i++)
        vyre_buffer_destroy(upload->guards[i]);
    vyre_module_destroy(upload->module);
    free(upload->guards);
    free(upload->args);
}

vyre_status device_try(vyre_client *client, struct host *host, struct scatter *scatter,
                       struct vyre_error *error) {
    struct upload upload = device_upload(client, host, scatter);
    vyre_status status = upload_run(&upload, host, error);
    if (status == VYRE_OK)
        status = upload_read(&upload, host, error);
    upload_destroy(&upload);
    return status;
}

void device_run(struct host *host) {
    vyre_client *client = device_connect();
    ck_assert_ok(device_try(client, host, NULL, &error));
    vyre_disconnect(client);
}
