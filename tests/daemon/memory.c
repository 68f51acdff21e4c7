// Quotas, a device that runs out, and what idle and busy clients cost.
#include "ir/base/string.h"
#include "tests/daemon/raw.h"
#include "tests/support/process.h"

#include <sched.h>
#include <sys/resource.h>

// Allocates until it is refused, and gives how many MiB it got.
static int fill_quota(vyre_client *greedy, struct vyre_error *why) {
    for (int got = 0;; got++) {
        new_buffer(greedy, MIB);
        if (vyre_sync(greedy, VYRE_FOREVER, why))
            return got;
    }
}

static void be_greedy(vyre_client *own, int fd) {
    struct vyre_error why;
    ck_assert_int_eq(fill_quota(own, &why), 16);
    ck_assert_int_eq(why.code, VYRE_E_QUOTA);
    ck_assert_msg(strstr(why.cause, "16"), "%s", why.cause);
    signal_ready(fd);
    for (;;)
        ck_assert_int_eq(fill_quota(own, &why), 0);
}

START_TEST(a_greedy_tenant_is_refused_and_another_never_notices) {
    start("[tenant default]\nmemory = 16MiB", NULL);
    struct child greedy = spawn(be_greedy, ALICE);
    await_ready(greedy.fd);
    vyre_client *steady = connect_as(BOB);
    new_buffer(steady, 12 * MIB);
    for (int i = 0; i < 20; i++)
        assert_works(steady);
    ck_assert_ok(vyre_sync(steady, VYRE_FOREVER, &error));
    kill_child(greedy);
    vyre_disconnect(steady);
}
END_TEST

START_TEST(a_refused_buffer_fails_its_uses_and_nothing_else) {
    start("[tenant default]\nmemory = 16MiB", NULL);
    vyre_module *bump = load(client, BUMP);
    vyre_buffer *refused[40];
    for (size_t i = 0; i < VYRE_LEN(refused); i++)
        refused[i] = i % 2 ? new_buffer(client, 20 * MIB) : new_shared_buffer(client, 20 * MIB);
    uint32_t word;
    for (size_t i = 0; i < VYRE_LEN(refused); i++) {
        ck_assert_status(vyre_buffer_read(refused[i], 0, &word, 4, &error), VYRE_E_QUOTA);
        ck_assert_status(vyre_wait(client, run_on(bump, refused[i]), VYRE_FOREVER, &error),
                         VYRE_E_QUOTA);
        vyre_buffer_destroy(refused[i]);
    }
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_QUOTA);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    new_buffer(client, UINT64_MAX);
    ck_assert_int_ne(vyre_sync(client, VYRE_FOREVER, NULL), VYRE_OK);

    // With no room left for staging, a large transfer is slower but still right.
    vyre_buffer *large = new_buffer(client, 15 * MIB);
    uint32_t *words = calloc(4 * MIB, 1);
    words[MIB - 1] = 9;
    ck_assert_ok(vyre_buffer_write(large, 0, words, 4 * MIB, &error));
    ck_assert_ok(vyre_buffer_read(large, 4, words, 4 * MIB, &error));
    ck_assert_uint_eq(words[MIB - 2], 9);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    free(words);
}
END_TEST

START_TEST(a_refused_program_spoils_what_it_should_have_written) {
    start("[tenant default]\nmemory = 1MiB", NULL);
    vyre_buffer *x = new_buffer(client, MIB);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    run_on(load(client, BUMP), x);
    uint32_t word;
    ck_assert_refused(vyre_buffer_read(x, 0, &word, 4, &error), VYRE_E_DEPENDENCY, "E_QUOTA");
}
END_TEST

static void run_far_ahead_of_the_device(void) {
    vyre_module *bump = load(client, BUMP);
    for (int i = 0; i < 30; i++) {
        vyre_buffer *temporary = new_buffer(client, 6 * MIB);
        run_on(bump, temporary);
        vyre_buffer_destroy(temporary);
    }
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
}

START_TEST(running_ahead_of_the_device_is_not_going_over_quota) {
    start("[tenant default]\nmemory = 16MiB", NULL);
    run_far_ahead_of_the_device();
}
END_TEST

START_TEST(running_ahead_of_the_device_is_not_filling_it) {
    start("[daemon]\nmemory = 16MiB\nswap = 0\n[tenant default]\nmemory = 1GiB", NULL);
    run_far_ahead_of_the_device();
}
END_TEST

START_TEST(a_full_device_is_told_apart_and_recovers) {
    start(NULL, "device-memory=209715200");
    vyre_buffer *first = new_buffer(client, 120 * MIB);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    vyre_buffer *second = new_buffer(client, 120 * MIB);
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_DEVICE_MEMORY);
    uint32_t word;
    ck_assert_status(vyre_buffer_read(second, 0, &word, 4, &error), VYRE_E_DEVICE_MEMORY);
    ck_assert_uint_eq(word_at(first, 5), 0);
    vyre_buffer_destroy(first);
    vyre_buffer_destroy(second);
    await_status("tenants.0.memory_bytes", 0);
    ck_assert_uint_eq(word_at(new_buffer(client, 120 * MIB), 5), 0);
}
END_TEST

START_TEST(indirect_memory_is_charged) {
    start("[tenant default]\nmemory = 16MiB", NULL);
    // The running sums are an intermediate of 64 MiB.
    vyre_module *hungry =
        load(client, "tensor t(y: out i32[], n: i32 = 0) {\n"
                     "    y = max(cumsum(iota(shape=[16777216], dtype=i32) + n, axis=0))\n"
                     "}");
    vyre_job job = run_on(hungry, new_buffer(client, 4));
    ck_assert_status(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_QUOTA);

    int64_t before = test_status_number(client, "tenants.0.host_bytes");
    load(client, LONG_JOB);
    ck_assert_int_gt(test_status_number(client, "tenants.0.host_bytes"), before);
}
END_TEST

// A program whose plan is many times the size of the program.
static vyre_status record_sums(vyre_client *owner, vyre_buffer *x, int number, vyre_recording **out,
                               struct vyre_error *why) {
    char text[128];
    snprintf(text, sizeof text, "tensor t(x: inout u32[%d]) { x = cumsum(x) }", 5000 - 4 * number);
    struct vyre_arg arg = vyre_arg_buffer(x, 0);
    struct vyre_task task = {.module = load(owner, text), .args = &arg, .arg_count = 1};
    ck_assert_ok(vyre_record(owner, &task, 1, out, &error));
    vyre_module_destroy(task.module);
    return vyre_sync(owner, VYRE_FOREVER, why);
}

START_TEST(plans_are_charged_once_while_they_are_held) {
    enum { MOST = 200 };
    start("[tenant default]\nmemory = 2MiB", "plan-reserve=65536,pipeline-bytes=65536");
    vyre_buffer *x = new_buffer(client, 20000);
    vyre_recording *held[MOST], *extra;
    ck_assert_ok(record_sums(client, x, 0, &held[0], &error));
    int64_t before = test_status_number(client, "tenants.0.host_bytes");
    ck_assert_ok(record_sums(client, x, 0, &extra, &error));
    ck_assert_int_lt(test_status_number(client, "tenants.0.host_bytes") - before, 64 * KIB);

    struct vyre_error why;
    int count = 1;
    while (count < MOST && record_sums(client, x, count, &held[count], &why) == VYRE_OK)
        count++;
    ck_assert_msg(count < MOST && why.code == VYRE_E_QUOTA, "%d: %s", count, why.cause);
    while (count)
        vyre_recording_destroy(held[count--]);
    ck_assert_ok(record_sums(client, x, MOST, &extra, &error));
}
END_TEST

// Each of the `count` tasks has a plan of its own, and all share a pipeline.
static vyre_job submit_bumps(vyre_buffer *x, vyre_module **modules, size_t count) {
    struct vyre_arg arg = vyre_arg_buffer(x, 0);
    struct vyre_task *tasks = calloc(count, sizeof *tasks);
    for (size_t i = 0; i < count; i++)
        tasks[i] = (struct vyre_task){.module = modules[i], .args = &arg, .arg_count = 1};
    vyre_job job;
    ck_assert_ok(vyre_submit(client, tasks, count, NULL, &job, &error));
    free(tasks);
    return job;
}

START_TEST(plans_that_fit_one_at_a_time_wait_and_those_that_never_fit_fail) {
    enum { COUNT = 150, FEW = 30 }; // At 64 KiB or more each.
    start("[tenant default]\nmemory = 3MiB", "plan-reserve=4194304,pipeline-bytes=65536");
    vyre_buffer *x = new_buffer(client, 4 * (5000 + 4 * COUNT));
    vyre_module *modules[COUNT];
    for (int i = 0; i < COUNT; i++) {
        char text[64];
        snprintf(text, sizeof text, "tensor t(x: inout u32[%d]) { x += 1 }", 5000 + 4 * i);
        modules[i] = load(client, text);
    }
    vyre_job job = submit_bumps(x, modules, COUNT);
    ck_assert_refused(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_QUOTA, "memory quota");
    for (int i = 0; i < COUNT; i += FEW)
        submit_bumps(x, modules + i, FEW);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    ck_assert_uint_eq(word_at(x, 0), COUNT);
}
END_TEST

START_TEST(buffers_that_fill_the_quota_leave_room_for_plans) {
    start("[tenant default]\nmemory = 4MiB", NULL);
    vyre_buffer *x = new_buffer(client, 4);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_cell(7)};
    struct vyre_task task = {.module = load(client, BUMP), .args = args, .arg_count = 2};
    vyre_job long_job = run_on(load(client, LONG_JOB), new_buffer(client, 4));
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client, &task, 1, &recording, &error));
    for (int i = 0; i < 128; i++)
        new_buffer(client, 32 * KIB); // The last few are refused.
    ck_assert_ok(vyre_cancel(client, long_job, &error));
    vyre_sync(client, VYRE_FOREVER, NULL);
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, NULL, &error));
    ck_assert_uint_eq(word_at(x, 0), 7);
}
END_TEST

START_TEST(a_message_over_the_quota_is_refused_unread) {
    start("[tenant default]\nmemory = 1MiB", NULL);
    struct raw raw;
    raw_greet(&raw);
    ProtobufCBinaryData bytes = {8 * MIB, calloc(8 * MIB, 1)};
    ck_assert_status(raw_ask(&raw, VYRE_REQUEST(LOAD, 1, .load = bytes), &error), VYRE_E_QUOTA);
    ck_assert_ok(raw_ask(&raw, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), &error));
    free(bytes.data);
    vyre_channel_close(&raw.channel);
}
END_TEST

static void live_in_a_container(vyre_client *own, int fd) {
    (void)own, (void)fd;
    if (unshare(CLONE_NEWPID | CLONE_NEWNS) != 0) {
        test_skip("this root user may not make namespaces");
        return;
    }
    pid_t pid = check_fork();
    if (pid == 0) {
        setenv("USER", "root", 1);
        setenv("LOGNAME", "root", 1);
        struct vyre_error why;
        ck_assert_int_eq(getpid(), 1);
        ck_assert_int_eq(fill_quota(connect_as(ALICE), &why), 4);
        _exit(EXIT_SUCCESS);
    }
    join_child((struct child){pid, -1});
}

START_TEST(a_container_changes_nobodys_tenant) {
    start("[tenant small]\nuser = 61001\nmemory = 4MiB", NULL);
    join_child(spawn(live_in_a_container, 0));
}
END_TEST

START_TEST(ten_thousand_buffers_and_jobs_fit) {
    enum { COUNT = 10000 };
    start(NULL, "max-allocations=4096");
    vyre_module *bump = load(client, BUMP);
    static vyre_buffer *buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        buffers[i] = new_buffer(client, 4 + i % 1000);
    for (size_t i = 0; i < COUNT; i++) {
        struct vyre_arg args[] = {vyre_arg_buffer(buffers[i], 0), vyre_arg_cell(i)};
        ck_assert_ok(vyre_run(bump, args, 2, NULL, &error));
    }
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    for (size_t i = 0; i < COUNT; i += 101)
        ck_assert_uint_eq(word_at(buffers[i], 0), i);
    ck_assert_int_eq(test_status_number(client, "jobs.done"), COUNT);
}
END_TEST

START_TEST(idle_clients_are_cheap) {
    enum { COUNT = 300 };
    start(NULL, NULL);
    int64_t resident = daemon_resident_bytes();
    int64_t allocated = test_status_number(client, "memory.allocated_bytes");
    vyre_client *idle[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        idle[i] = test_daemon_connect(&vyred);
    ck_assert_int_lt(daemon_resident_bytes() - resident, COUNT * 64 * KIB);
    ck_assert_int_eq(test_status_number(client, "memory.allocated_bytes"), allocated);
    assert_works(idle[0]);
    for (size_t i = 0; i < COUNT; i++)
        vyre_disconnect(idle[i]);
}
END_TEST

// A sanitizer brings an allocator of its own.
#if defined __GLIBC__ && !defined VYRE_SANITIZE_ADDRESS && !defined VYRE_SANITIZE_THREAD
#define HEAP_IS_GLIBCS
START_TEST(the_system_gets_back_what_a_large_program_took) {
    start(NULL, "trim-ms=20,plan-cache=1");
    assert_works(client);
    int64_t before = daemon_resident_bytes();
    struct vyre_string text = {0};
    vyre_append(&text, "tensor t(x: in f32[4, 8], y: out f32[4, 8]) { var a = x\n");
    for (int i = 0; i < 150 * 1000; i++)
        vyre_append(&text, "a *= x\n");
    vyre_append(&text, "y = a }");
    vyre_module *large = load(client, text.text);
    char *explanation;
    ck_assert_ok(vyre_module_explain(large, &explanation, &error));
    free(explanation);
    vyre_string_free(&text);
    vyre_module_destroy(large);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));

    int64_t taken = process_memory(vyred.pid, "VmHWM:") - before;
    ck_assert_int_gt(taken, 100 * MIB);
    while (daemon_resident_bytes() - before > taken / 3)
        usleep(10 * 1000);
    assert_works(client);
}
END_TEST
#endif

START_TEST(at_the_limit_on_files_clients_are_told_so) {
    start(NULL, NULL);
    struct rlimit was, few;
    ck_assert_int_eq(prlimit(vyred.pid, RLIMIT_NOFILE, NULL, &was), 0);
    few = (struct rlimit){daemon_open_files() + 8, was.rlim_max};
    ck_assert_int_eq(prlimit(vyred.pid, RLIMIT_NOFILE, &few, NULL), 0);

    vyre_client *clients[64];
    size_t count = 0;
    struct vyre_error why;
    struct vyre_connect_params params = {.socket = vyred.socket};
    while (vyre_connect(&params, &clients[count], &why) == VYRE_OK)
        ck_assert_uint_lt(++count, VYRE_LEN(clients));
    ck_assert_int_eq(why.code, VYRE_E_LIMIT);
    new_shared_buffer(client, 4);
    ck_assert_refused(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_LIMIT, "file descriptor");

    ck_assert_int_eq(prlimit(vyred.pid, RLIMIT_NOFILE, &was, NULL), 0);
    while (count)
        vyre_disconnect(clients[--count]);
    ck_assert_uint_eq(word_at(new_shared_buffer(client, 4), 0), 0);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        a_refused_buffer_fails_its_uses_and_nothing_else,
        a_refused_program_spoils_what_it_should_have_written,
        running_ahead_of_the_device_is_not_going_over_quota,
        running_ahead_of_the_device_is_not_filling_it,
        a_full_device_is_told_apart_and_recovers,
        indirect_memory_is_charged,
        plans_are_charged_once_while_they_are_held,
        plans_that_fit_one_at_a_time_wait_and_those_that_never_fit_fail,
        buffers_that_fill_the_quota_leave_room_for_plans,
        a_message_over_the_quota_is_refused_unread,
        ten_thousand_buffers_and_jobs_fit,
        idle_clients_are_cheap,
#ifdef HEAP_IS_GLIBCS
        the_system_gets_back_what_a_large_program_took,
#endif
        at_the_limit_on_files_clients_are_told_so,
        NULL,
    };
    const TTest *root_tests[] = {
        a_greedy_tenant_is_refused_and_another_never_notices,
        a_container_changes_nobodys_tenant,
        NULL,
    };
    return with_root_tests(fixture_suite("memory", tests), root_tests);
}
