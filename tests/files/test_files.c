// The calls of <vyre/files.h> that the command does not show: ranges, progress and stopping.
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <vyre/files.h>

// More than one piece of an upload.
enum { COUNT = 3 << 20 };

static vyre_file *make_file(char *path) {
    int32_t *values = malloc(COUNT * sizeof *values);
    for (int32_t i = 0; i < COUNT; i++)
        values[i] = i;
    struct vyre_host_tensor tensors[] = {{"flag", VYRE_BOOL, {0}, "\1"},
                                         {"big", VYRE_I32, *VYRE_SHAPE(COUNT), values}};
    vyre_file *file;
    ck_assert_int_eq(close(mkstemp(path)), 0);
    ck_assert_ok(vyre_file_write(path, VYRE_FORMAT_SAFETENSORS, tensors, 2, &error));
    ck_assert_status(vyre_file_write(path, VYRE_FORMAT_NPY, tensors, 2, &error), VYRE_E_ARGUMENT);
    ck_assert_ok(vyre_file_open(path, VYRE_FORMAT_SAFETENSORS, &file, &error));
    free(values);
    return file;
}

START_TEST(ranges_are_read_and_checked) {
    char path[] = P_tmpdir "/vyre-files-XXXXXX";
    vyre_file *file = make_file(path);
    const struct vyre_file_tensor *big;
    ck_assert_ok(vyre_file_find(file, "big", &big, &error));
    ck_assert_ptr_eq(big, vyre_file_tensor(file, 1));
    uint8_t bytes[2];
    ck_assert_ok(vyre_file_read(file, big, VYRE_U8, 254, 2, bytes, &error));
    ck_assert(bytes[0] == 254 && bytes[1] == 255);
    ck_assert_status(vyre_file_read(file, big, VYRE_U8, 255, 2, bytes, &error), VYRE_E_TYPE);
    ck_assert_status(vyre_file_read(file, big, VYRE_U8, COUNT - 1, 2, bytes, &error),
                     VYRE_E_ARGUMENT);

    ck_assert_int_eq(truncate(path, 0), 0);
    ck_assert_status(vyre_file_read(file, big, VYRE_U8, 0, 2, bytes, &error), VYRE_E_FILE);
    vyre_file_close(file);
    unlink(path);
}

struct watcher {
    uint64_t done, total, stop_at;
    int calls;
};

static bool watch(void *user, uint64_t done, uint64_t total) {
    struct watcher *watcher = user;
    ck_assert_uint_ge(done, watcher->done);
    *watcher = (struct watcher){done, total, watcher->stop_at, watcher->calls + 1};
    return done < watcher->stop_at;
}

START_TEST(publishing_reports_progress_and_can_be_stopped) {
    char path[] = P_tmpdir "/vyre-files-XXXXXX";
    vyre_file *file = make_file(path);
    unlink(path);
    struct test_daemon daemon;
    test_daemon_start(&daemon, NULL);
    vyre_client *client = test_daemon_connect(&daemon);
    vyre_publication *publication;

    struct watcher watcher = {.stop_at = 100};
    struct vyre_publish_file_params params = {.name = "w", .progress = watch, .user = &watcher};
    ck_assert_status(vyre_publish_file(client, file, &params, &error), VYRE_E_CANCELLED);
    ck_assert_status(vyre_attach(client, "w", &publication, &error), VYRE_E_NOT_FOUND);

    watcher = (struct watcher){.stop_at = UINT64_MAX};
    ck_assert_ok(vyre_publish_file(client, file, &params, &error));
    ck_assert(watcher.calls > 3 && watcher.done == watcher.total);
    ck_assert_uint_eq(watcher.total, 1 + COUNT * sizeof(int32_t));
    ck_assert_ok(vyre_attach(client, "w", &publication, &error));
    const struct vyre_tensor *big = vyre_publication_tensor(publication, 1);
    int32_t last;
    ck_assert_ok(vyre_buffer_read(big->buffer, big->offset + (COUNT - 1) * sizeof last, &last,
                                  sizeof last, &error));
    ck_assert_int_eq(last, COUNT - 1);

    vyre_file_close(file);
    vyre_disconnect(client);
    test_daemon_stop(&daemon);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("files");
    TCase *cases = tcase_create("files");
    tcase_add_test(cases, ranges_are_read_and_checked);
    tcase_add_test(cases, publishing_reports_progress_and_can_be_stopped);
    suite_add_tcase(suite, cases);
    return suite;
}
