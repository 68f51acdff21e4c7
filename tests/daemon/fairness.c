// Busy clients share the device, and none holds up the rest.
#include "tests/daemon/raw.h"

static void run_long_job(vyre_client *own, int fd) {
    vyre_job job = run_on(load(own, LONG_JOB), new_buffer(own, 4));
    signal_ready(fd);
    ck_assert_ok(vyre_wait(own, job, VYRE_FOREVER, &error));
}

START_TEST(later_clients_pass_a_job_that_never_ends) {
    start(NULL, NULL);
    struct child busy = spawn(run_long_job, 0);
    await_ready(busy.fd);
    await_device_time("clients.1.device_ns");
    for (int i = 0; i < 5; i++) {
        vyre_client *later = test_daemon_connect(&vyred);
        assert_works(later);
        vyre_disconnect(later);
    }
    await_device_time("clients.1.device_ns");
    kill_child(busy);
}
END_TEST

static void multiply_for_ever(vyre_client *own, int fd) {
    vyre_module *matmul =
        load(own, "kernel square(a: in f32[192, 192], c: out f32[192, 192]) {\n"
                  "    let row = global_id.x / 192; let column = global_id.x % 192\n"
                  "    var sum = 0.0\n"
                  "    for k in 0..192 { sum += a[row * 192 + k] * a[k * 192 + column] }\n"
                  "    c[global_id.x] = sum\n"
                  "}");
    struct vyre_arg args[] = {vyre_arg_buffer(new_buffer(own, MIB), 0),
                              vyre_arg_buffer(new_buffer(own, MIB), 0)};
    signal_ready(fd);
    for (;;)
        ck_assert_ok(vyre_run(matmul, args, 2, NULL, &error));
}

START_TEST(device_time_follows_the_weights) {
    start("[tenant light]\nuser = 61001\n[tenant heavy]\nuser = 61002\nweight = 3", NULL);
    struct child light = spawn(multiply_for_ever, ALICE);
    await_ready(light.fd);
    struct child heavy = spawn(run_long_job, BOB);
    await_ready(heavy.fd);
    const char *light_time = "tenants.1.device_ns", *heavy_time = "tenants.2.device_ns";
    await_status("pipelines.compiled", 2);
    await_device_time(light_time);
    await_device_time(heavy_time);

    // A busy machine can make any one slice long, so keep measuring until the ratio settles.
    int64_t light_start = test_status_number(client, light_time);
    int64_t heavy_start = test_status_number(client, heavy_time);
    double ratio = 0;
    for (int tenths = 0; tenths < 300 && (tenths < 15 || ratio < 2.7 || ratio > 3.3); tenths++) {
        usleep(100 * 1000);
        ratio = (double)(test_status_number(client, heavy_time) - heavy_start) /
                (double)(test_status_number(client, light_time) - light_start + 1);
    }
    ck_assert_double_eq_tol(ratio, 3, 0.31);
    kill_child(light);
    kill_child(heavy);
}
END_TEST

START_TEST(a_job_that_cannot_start_is_passed_and_then_runs) {
    start(NULL, NULL);
    vyre_client *blocked = test_daemon_connect(&vyred);
    vyre_buffer *x = new_buffer(blocked, 4);
    vyre_job first = run_on(load(blocked, LONG_JOB), new_buffer(blocked, 4));
    vyre_job second = run_on(load(blocked, BUMP), x);
    assert_works(client);
    ck_assert_status(vyre_wait(blocked, second, 0, &error), VYRE_E_TIMEOUT);
    ck_assert_ok(vyre_cancel(blocked, first, &error));
    ck_assert_ok(vyre_wait(blocked, second, VYRE_FOREVER, &error));
    ck_assert_uint_eq(word_at(x, 0), 1);
    vyre_disconnect(blocked);
}
END_TEST

static void flood_by_hand(vyre_client *own, int fd) {
    (void)own;
    struct raw raw;
    raw_greet(&raw);
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    Vyre__Fill fill = VYRE__FILL__INIT;
    create.size = fill.size = 32 * MIB;
    fill.to = 1;
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_FILL;
    task.fill = &fill;
    raw_send(&raw, VYRE_REQUEST(CREATE_BUFFER, 1, .create_buffer = &create));
    for (;;) {
        raw_submit(&raw, &task);
        if (raw.last == 100)
            signal_ready(fd);
    }
}

START_TEST(a_flood_meets_back_pressure) {
    start("[tenant default]\nqueue_depth = 16", NULL);
    struct child flood = spawn(flood_by_hand, 0);
    await_ready(flood.fd);
    for (int i = 0; i < 10; i++) {
        await_device_time("jobs.device_ns");
        ck_assert_int_le(test_status_number(client, "jobs.queued"), 16 + 1);
        ck_assert_int_lt(test_status_number(client, "tenants.0.host_bytes"), MIB);
    }
    assert_works(client);
    ck_assert_int_eq(test_status_number(client, "jobs.failed"), 0);
    kill_child(flood);
    await_status("connections", 1);
}
END_TEST

static void send_costly_requests(vyre_client *own, int fd) {
    (void)own;
    struct raw raw;
    raw_greet(&raw);
    for (bool first = true;; first = false) {
        for (int i = 0; i < 2000; i++, raw.last++)
            vyre_channel_put(&raw.channel, &VYRE_REQUEST(STATUS, 0, .status = VYRE_EMPTY)->base,
                             NULL);
        ck_assert_ok(raw_ask(&raw, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), &error));
        if (first)
            signal_ready(fd);
    }
}

START_TEST(costly_requests_are_all_served_and_so_are_other_clients) {
    start(NULL, NULL);
    struct child sender = spawn(send_costly_requests, 0);
    await_ready(sender.fd);
    assert_works(client);
    kill_child(sender);
    await_status("connections", 1);
}
END_TEST

START_TEST(the_library_waits_for_room_or_times_out) {
    start("[tenant default]\nqueue_depth = 8", NULL);
    vyre_client *hasty;
    struct vyre_connect_params params = {.socket = vyred.socket, .timeout_ms = 100};
    while (vyre_connect(&params, &hasty, NULL) == VYRE_E_TIMEOUT)
        params.timeout_ms *= 2;
    vyre_module *long_job = load(hasty, LONG_JOB);
    struct vyre_arg args[] = {vyre_arg_buffer(new_buffer(hasty, 4), 0), {0}};
    ck_assert_ok(vyre_sync(hasty, VYRE_FOREVER, &error));
    for (int i = 0; i < 8; i++)
        ck_assert_ok(vyre_run(long_job, args, 2, NULL, &error));
    ck_assert_status(vyre_run(long_job, args, 2, NULL, &error), VYRE_E_TIMEOUT);
    vyre_disconnect(hasty);
}
END_TEST

START_TEST(a_connection_may_lower_its_priority_but_not_raise_it) {
    start(NULL, NULL);
    ck_assert_status(vyre_set_priority(client, VYRE_PRIORITY_HIGH, &error), VYRE_E_PERMISSION);
    ck_assert_ok(vyre_set_priority(client, VYRE_PRIORITY_LOW, &error));
    struct child busy = spawn(run_long_job, 0);
    await_ready(busy.fd);
    await_device_time("clients.1.device_ns");
    assert_works(client); // A connection of low priority is not starved.
    ck_assert_ok(vyre_set_priority(client, VYRE_PRIORITY_NORMAL, &error));
    kill_child(busy);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        later_clients_pass_a_job_that_never_ends,
        a_job_that_cannot_start_is_passed_and_then_runs,
        a_flood_meets_back_pressure,
        costly_requests_are_all_served_and_so_are_other_clients,
        the_library_waits_for_room_or_times_out,
        a_connection_may_lower_its_priority_but_not_raise_it,
        NULL,
    };
    const TTest *root_tests[] = {device_time_follows_the_weights, NULL};
    return with_root_tests(fixture_suite("fairness", tests), root_tests);
}
