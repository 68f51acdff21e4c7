// Kernels that would take the driver many minutes and gigabytes to compile.
#include "tests/daemon/fixture.h"

#include "ir/base/string.h"
#include "tests/support/process.h"

static vyre_module *load_huge(vyre_client *owner, int seed, int lines) {
    struct vyre_string text = {0};
    vyre_append(&text, "kernel huge(x: inout f32[4096], unused: u32 = 0) threads(4096) {\n");
    vyre_append(&text, "var a = x[%d]\n", seed);
    for (int line = 0; line < lines; line++)
        vyre_append(&text, "a = sin(a) + x[(global_id.x + %d) %% 4096]\n", 17 + line);
    vyre_append(&text, "x[global_id.x] = a\n}\n");
    vyre_module *module = load(owner, text.text);
    vyre_string_free(&text);
    return module;
}

struct order {
    int seed, lines;
};

static void send_huge_kernels(vyre_client *own, int fd) {
    struct order order;
    receive_all(fd, &order, sizeof order);
    for (int i = 0; i < 3; i++) {
        vyre_client *connection = i ? test_daemon_connect(&vyred) : own;
        vyre_module *huge = load_huge(connection, 3 * order.seed + i, order.lines);
        vyre_job job = run_on(huge, new_buffer(connection, 16 * KIB));
        ck_assert_int_eq(vyre_wait(connection, job, 1, NULL), VYRE_E_TIMEOUT);
    }
    signal_ready(fd);
    pause();
}

static long children_ticks(void) {
    struct process_children children = process_children(vyred.pid);
    long total = 0;
    for (size_t i = 0; i < children.count; i++)
        total += children.items[i].ticks;
    return total;
}

// Totals would not tell, since an interrupted child ends and takes its time out of them.
static bool is_compiling(void) {
    struct process_children before = process_children(vyred.pid);
    usleep(500 * 1000);
    struct process_children after = process_children(vyred.pid);
    for (size_t i = 0; i < before.count; i++)
        for (size_t j = 0; j < after.count; j++)
            if (after.items[j].pid == before.items[i].pid &&
                after.items[j].ticks > before.items[i].ticks)
                return true;
    return false;
}

// Without the limit, only the end of a huge compile would let these tests go on.
static void start_huge_compiles(struct child *users, int count, int lines, bool are_others) {
    // A kernel that once got to its end would otherwise be quick in every later run.
    ck_assert_int_eq(setenv("MESA_SHADER_CACHE_DISABLE", "true", 1), 0);
    start(NULL, "compile-limit-ms=6000000");
    for (int i = 0; i < count; i++) {
        users[i] = spawn(send_huge_kernels, are_others ? (uid_t)(ALICE + 10 + i) : 0);
        send_all(users[i].fd, &(struct order){i, lines}, sizeof(struct order));
    }
    for (int i = 0; i < count; i++)
        await_ready(users[i].fd);
    while (children_ticks() < 2 * sysconf(_SC_CLK_TCK))
        usleep(100 * 1000);
}

static void serve_a_newcomer(int lines, bool are_others) {
    struct child users[6];
    start_huge_compiles(users, VYRE_LEN(users), lines, are_others);
    assert_works(client);
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled"), 1);
    ck_assert(is_compiling());
    for (size_t i = 0; i < VYRE_LEN(users); i++)
        kill_child(users[i]);
}

START_TEST(huge_kernels_keep_no_small_one_from_compiling) {
    serve_a_newcomer(3000, true);
}
END_TEST

// These kernels are short enough for the reserved compile worker to take them.
START_TEST(a_users_slow_kernels_do_not_block_their_small_one) {
    serve_a_newcomer(360, false);
}
END_TEST

START_TEST(huge_compiles_end_with_their_clients) {
    struct child users[2];
    start_huge_compiles(users, VYRE_LEN(users), 3000, true);
    for (size_t i = 0; i < VYRE_LEN(users); i++)
        kill_child(users[i]);
    assert_works(client);
    while (is_compiling())
        continue;
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled"), 1);
}
END_TEST

START_TEST(a_stop_does_not_wait_for_huge_compiles) {
    struct child user;
    start_huge_compiles(&user, 1, 3000, true);
    vyre_disconnect(client);
    client = NULL;
    test_daemon_halt(&vyred);
    kill_child(user);
}
END_TEST

Suite *test_suite(void) {
    const TTest *const tests[] = {huge_kernels_keep_no_small_one_from_compiling,
                                  a_users_slow_kernels_do_not_block_their_small_one,
                                  huge_compiles_end_with_their_clients,
                                  a_stop_does_not_wait_for_huge_compiles, NULL};
    return fixture_suite("daemon_compiles", tests);
}
