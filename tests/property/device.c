// Runs host programs through a daemon.
#include "tests/property/device.h"

#include "ir/base/fail.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vyre/ops.h>

enum { MARGIN = 32, MARGIN_BYTE = 0x5a };

static struct test_daemon private_daemon;

static void start_daemon(void) {
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_start(&private_daemon, NULL);
}

static void start_daemon_with_gpu_layouts(void) {
    const char *inherited = getenv("VYRE_TESTING");
    char setting[512];
    snprintf(setting, sizeof setting, "VYRE_TESTING=gpu-layouts,%s", inherited ? inherited : "");
    struct test_daemon_params params = {.environment = (const char *[]){setting, NULL}};
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_start(&private_daemon, &params);
}

static void stop_daemon(void) {
    if (!getenv("VYRE_TEST_SOCKET"))
        test_daemon_stop(&private_daemon);
}

TCase *device_case(Suite *suite, const char *name, bool gpu_layouts) {
    TCase *tests = tcase_create(name);
    tcase_add_unchecked_fixture(tests, gpu_layouts ? start_daemon_with_gpu_layouts : start_daemon,
                                stop_daemon);
    suite_add_tcase(suite, tests);
    return tests;
}

struct host device_parse(const char *text) {
    vyre_program *program;
    ck_assert_ok(vyre_parse(text, strlen(text), NULL, 0, &program, &error));
    return host_create(program);
}

vyre_client *device_connect(void) {
    const char *socket = getenv("VYRE_TEST_SOCKET");
    struct vyre_connect_params params = {.socket = socket ? socket : private_daemon.socket};
    vyre_client *client;
    ck_assert_ok(vyre_connect(&params, &client, &error));
    return client;
}

static struct vyre_arg upload(vyre_client *client, const struct host *host, size_t i,
                              struct random *scatter) {
    const struct vyre_param *param = host_param(host, i);
    if (param->access == VYRE_BY_VALUE)
        return vyre_arg_cell(host->arguments[i].scalar);
    uint64_t offset = 0;
    if (scatter && one_in(scatter, 3))
        offset = vyre_type_size(param->type) * (uint64_t)ONE_OF(scatter, 1, 2, 3, 4, 16, 65, 256);
    struct vyre_buffer_params params = {.size = offset + param->size + (scatter ? MARGIN : 0)};
    unsigned char *bytes = malloc(params.size + 1);
    ck_assert_ptr_nonnull(bytes);
    memset(bytes, MARGIN_BYTE, params.size);
    memcpy(bytes + offset, host->arguments[i].data, param->size);

    vyre_buffer *buffer;
    ck_assert_ok(vyre_buffer_create(client, &params, &buffer, &error));
    ck_assert_ok(vyre_buffer_write(buffer, 0, bytes, params.size, &error));
    free(bytes);
    return vyre_arg_buffer(buffer, offset);
}

static vyre_status download(struct vyre_arg arg, struct host *host, size_t i,
                            struct vyre_error *error) {
    const struct vyre_param *param = host_param(host, i);
    size_t size = vyre_buffer_size(arg.buffer), end = arg.value + param->size;
    unsigned char *bytes = malloc(size + 1);
    ck_assert_ptr_nonnull(bytes);
    vyre_status status = vyre_buffer_read(arg.buffer, 0, bytes, size, error);
    memcpy(host->arguments[i].data, bytes + arg.value, param->size);
    memset(bytes + arg.value, MARGIN_BYTE, param->size);
    for (size_t at = 0; at < size && status == VYRE_OK; at++)
        if (bytes[at] != MARGIN_BYTE)
            status = vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                               "byte %zu changed, but %s is only bytes %zu to %zu", at, param->name,
                               (size_t)arg.value, end);
    free(bytes);
    return status;
}

vyre_status device_try(vyre_client *client, struct host *host, struct random *scatter,
                       struct vyre_error *error) {
    struct vyre_arg *args = calloc(host->count + 1, sizeof *args);
    ck_assert_ptr_nonnull(args);
    for (size_t i = 0; i < host->count; i++)
        args[i] = upload(client, host, i, scatter);

    vyre_module *module = NULL;
    vyre_job job = 0;
    vyre_status status = vyre_module_load(client, host->program, &module, error);
    if (status == VYRE_OK)
        status = vyre_run(module, args, host->count, &job, error);
    if (status == VYRE_OK)
        status = vyre_wait(client, job, VYRE_FOREVER, error);
    for (size_t i = 0; i < host->count; i++) {
        if (args[i].buffer && status == VYRE_OK)
            status = download(args[i], host, i, error);
        vyre_buffer_destroy(args[i].buffer);
    }
    vyre_module_destroy(module);
    free(args);
    return status;
}

void device_run(struct host *host) {
    vyre_client *client = device_connect();
    ck_assert_ok(device_try(client, host, NULL, &error));
    vyre_disconnect(client);
}
