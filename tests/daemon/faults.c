// Wild indices, endless loops, long jobs and a lost device.
#include "tests/daemon/fixture.h"

START_TEST(wild_indices_touch_nobody_else) {
    start(NULL, NULL);
    vyre_client *wild = test_daemon_connect(&vyred);
    vyre_buffer *neighbours[2], *x = NULL;
    for (size_t i = 0; i < 2; i++) {
        neighbours[i] = new_buffer(client, 4096);
        struct vyre_task fill = {
            .kind = VYRE_TASK_FILL, .to = neighbours[i], .size = 4096, .pattern = 0x5ec2e7};
        ck_assert_ok(vyre_submit(client, &fill, 1, NULL, NULL, &error));
        ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
        x = x ? x : new_buffer(wild, 8);
        ck_assert_ok(vyre_sync(wild, VYRE_FOREVER, &error));
    }
    vyre_module *stray =
        load(wild, "kernel stray(x: inout u32[2], back: i32 = 8192) threads(16384) {\n"
                   "    let i = i32(global_id.x) - back\n"
                   "    if i != 0 && i != 1 { atomic_or(x, 0, x[i]); x[i] = 666 }\n"
                   "}");
    ck_assert_ok(vyre_wait(wild, run_on(stray, x), VYRE_FOREVER, &error));
    ck_assert_uint_eq(word_at(x, 0), 0);
    for (size_t i = 0; i < 2; i++) {
        uint32_t words[1024];
        ck_assert_ok(vyre_buffer_read(neighbours[i], 0, words, sizeof words, &error));
        for (size_t j = 0; j < VYRE_LEN(words); j++)
            ck_assert_uint_eq(words[j], 0x5ec2e7);
        vyre_buffer_destroy(neighbours[i]);
    }
    // Memory that is reused by another client does not show its old contents either.
    await_status("memory.buffer_bytes", 8);
    ck_assert_uint_eq(word_at(new_buffer(wild, 4096), 100), 0);
    vyre_disconnect(wild);
}
END_TEST

#define ENDLESS                                                               \
    "kernel endless(x: inout u32[1], never: u32 = 1) threads(8) group(8) {\n" \
    "    var v = global_id.x * 2\n"                                           \
    "    while v != never { v += 2 }\n"                                       \
    "    x[0] = v\n"                                                          \
    "}"

// A driver that cuts loops short fails the job before the limit does.
static void assert_stopped(vyre_client *owner, vyre_job job, vyre_status expected) {
    struct vyre_error why = {0};
    vyre_status status = vyre_wait(owner, job, VYRE_FOREVER, &why);
    ck_assert_msg(status == expected || (status && strstr(why.cause, "driver")), "%s: %s",
                  vyre_status_name(status), why.cause);
}

START_TEST(an_endless_loop_fails_its_own_job) {
    start("[tenant looping]\nuser = 61001\ntime_limit = 100ms", NULL);
    vyre_client *looping = connect_as(ALICE);
    vyre_job job = run_on(load(looping, ENDLESS), new_buffer(looping, 4));
    for (int i = 0; i < 10; i++)
        assert_works(client);
    assert_stopped(looping, job, VYRE_E_TIME_LIMIT);
    assert_works(client);
    vyre_disconnect(looping);
}
END_TEST

START_TEST(an_endless_loop_ends_by_the_limit) {
    start("[tenant default]\ntime_limit = 100ms", NULL);
    assert_stopped(client, run_on(load(client, ENDLESS), new_buffer(client, 4)), VYRE_E_TIME_LIMIT);
}
END_TEST

START_TEST(an_endless_loop_ends_by_cancel_or_death) {
    start("[tenant default]\ntime_limit = 1h", NULL);
    vyre_job job = run_on(load(client, ENDLESS), new_buffer(client, 4));
    await_status("pipelines.compiled", 1);
    usleep(50 * 1000); // The job is usually running by now, and must stop either way.
    ck_assert_ok(vyre_cancel(client, job, &error));
    assert_stopped(client, job, VYRE_E_CANCELLED);

    vyre_client *leaving = test_daemon_connect(&vyred);
    run_on(load(leaving, ENDLESS), new_buffer(leaving, 4));
    usleep(50 * 1000);
    vyre_disconnect(leaving);
    assert_works(client);
}
END_TEST

START_TEST(a_long_job_runs_as_short_submissions) {
    start(NULL, NULL);
    vyre_buffer *x = new_buffer(client, 4);
    vyre_module *count =
        load(client, "kernel count(x: inout u32[1], turns: u32 = 2000) groups(2000) {\n"
                     "    var v = 1\n"
                     "    for i in 0..turns { v = v * v }\n"
                     "    atomic_add(x, 0, v)\n"
                     "}");
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    int64_t before = test_status_number(client, "jobs.submissions");
    ck_assert_ok(vyre_wait(client, run_on(count, x), VYRE_FOREVER, &error));
    ck_assert_int_gt(test_status_number(client, "jobs.submissions") - before, 1);
    ck_assert_int_eq(test_status_number(client, "jobs.launches"), 1);
    ck_assert_uint_eq(word_at(x, 0), 2000 * 64);
}
END_TEST

START_TEST(a_lost_device_fails_everything_and_the_daemon_restarts) {
    start(NULL, "lose-device-after=30");
    vyre_client *idle = test_daemon_connect(&vyred), *busy = test_daemon_connect(&vyred);
    vyre_buffer *kept = new_buffer(idle, 4), *x = new_buffer(client, 4);
    ck_assert_ok(vyre_sync(idle, VYRE_FOREVER, &error));
    vyre_job under_way = run_on(load(busy, LONG_JOB), new_buffer(busy, 4));

    struct vyre_task fill = {.kind = VYRE_TASK_FILL, .to = x, .size = 4};
    vyre_status status = VYRE_OK;
    for (vyre_job job; !status;)
        if (!(status = vyre_submit(client, &fill, 1, NULL, &job, NULL)))
            status = vyre_wait(client, job, VYRE_FOREVER, NULL);
    ck_assert_int_eq(status, VYRE_E_DEVICE_LOST);
    ck_assert_status(vyre_wait(busy, under_way, VYRE_FOREVER, &error), VYRE_E_DEVICE_LOST);

    uint32_t word;
    ck_assert_refused(vyre_buffer_read(kept, 0, &word, 4, &error), VYRE_E_DEVICE_LOST, "buffers");
    vyre_disconnect(idle);
    vyre_disconnect(busy);
    vyre_disconnect(client);

    assert_works(client = test_daemon_connect(&vyred));
    ck_assert_int_eq(test_status_number(client, "restarts"), 1);
}
END_TEST

START_TEST(a_missing_device_is_never_replaced_by_another) {
    start(NULL, NULL);
    char socket[128], *output;
    snprintf(socket, sizeof socket, "%s/other.sock", vyred.folder);
    struct test_program other;
    test_program_start(&other, NULL,
                       (const char *[]){VYRED_PATH, "--socket", socket, "--config", vyred.config,
                                        "--cache-dir", vyred.cache, "--device",
                                        "0badc0de-0000-4000-8000-000000000000", NULL});
    ck_assert_int_eq(test_program_finish(&other, &output), 1);
    ck_assert_msg(strstr(output, "0badc0de") && strstr(output, "Fix:"), "%s", output);
    ck_assert_int_ne(access(socket, F_OK), 0);
    free(output);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        wild_indices_touch_nobody_else,
        an_endless_loop_ends_by_the_limit,
        an_endless_loop_ends_by_cancel_or_death,
        a_long_job_runs_as_short_submissions,
        a_lost_device_fails_everything_and_the_daemon_restarts,
        a_missing_device_is_never_replaced_by_another,
        NULL,
    };
    const TTest *root_tests[] = {an_endless_loop_fails_its_own_job, NULL};
    return with_root_tests(fixture_suite("faults", tests), root_tests);
}
