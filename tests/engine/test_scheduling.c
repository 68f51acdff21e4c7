// Slicing, passing and stopping.
#include "ir/base/units.h"
#include "tests/engine/rig.h"

#include <string.h>

#define USERS 4

// Groups of one thread that sees its grouping, so that there really are N of them.
static const char count_groups[] = "kernel count(x: inout u32[N]) groups(N) group(1) {\n"
                                   "    shared seen: u32[1]\n"
                                   "    seen[local_id.x] = group_id.x + group_count.x\n"
                                   "    barrier()\n"
                                   "    x[group_id.x] += seen[0]\n"
                                   "}\n";

static const char slow[] = "kernel slow(x: out f32[1]) groups(N) {\n"
                           "    var v = f32(global_id.x)\n"
                           "    for i in 0..2000 { v = sin(v) + 1.0 }\n"
                           "    x[global_id.x] = v\n"
                           "}\n";

static const char *const cuts[] = {"no-slicing", "slice-us=2000", "slice-us=2000,fallbacks"};

START_TEST(every_group_runs_once_however_the_launch_is_cut) {
    enum { N = 140001 };
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = cuts[_i]});
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4 * N);
    struct executable *program = rig_program(&rig, count_groups, N);
    for (int run = 0; run < 2; run++)
        user_wait(user, user_run(user, program, BINDINGS(ON(x))));
    const uint32_t *words = user_read(user, x, 0, 4 * N);
    uint32_t right = 0;
    while (right < N && words[right] == 2 * (right + N))
        right++;
    ck_assert_uint_eq(right, N);
    ck_assert_uint_eq(rig_stats(&rig).launches, 2);
    ck_assert(_i ? rig_stats(&rig).submissions > 4 : rig_stats(&rig).submissions == 4);
    ck_assert_uint_gt(user_usage(user).device_ns, 0);
    rig_stop(&rig);
}
END_TEST

static const char *const interleavings[] = {"", ",fallbacks"};

START_TEST(interleaved_chains_keep_their_order) {
    enum { LINKS = 50, JOBS = 30, N = 100 };
    // No chain counts as short, and every link as small, however slow the machine.
    char testing[160];
    snprintf(testing, sizeof testing,
             "encode-threads=3,short-us=0,slice-us=600000,submission-us=600000,slack-us=9000000%s",
             interleavings[_i]);
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = testing});
    struct executable *advance = rig_program(&rig, rig_advance, N);
    struct buffer *xs[USERS];
    for (int u = 0; u < USERS; u++)
        xs[u] = user_buffer(rig_user(&rig, NULL), 4 * N);
    uint32_t want[USERS] = {0};
    for (uint32_t job = 0; job < JOBS * USERS; job++) {
        uint32_t u = job % USERS;
        struct binding bindings[LINKS][2];
        struct task tasks[LINKS];
        for (uint32_t i = 0; i < LINKS; i++) {
            bindings[i][0] = (struct binding)ON(xs[u]);
            bindings[i][1] = (struct binding){.scalar = job + i};
            tasks[i] = (struct task){TASK_RUN, advance, bindings[i], 2};
            want[u] = want[u] * 3 + job + i + N - 1;
        }
        user_submit(&rig.users[u], tasks, LINKS);
    }
    // One leaves while an encode thread may be reading its job.
    rig_run_until(&rig, rig_stats(&rig).interleaved || !rig_stats(&rig).jobs_queued);
    user_leave(&rig.users[0]);
    for (int u = 1; u < USERS; u++) {
        user_expect(&rig.users[u], rig.users[u].sent, VYRE_OK);
        ck_assert(user_word(&rig.users[u], xs[u], N - 1) == want[u]);
    }
    ck_assert_uint_gt(rig_stats(&rig).interleaved, 0);
    rig_stop(&rig);
}
END_TEST

// Returns once the job is on the device.
static uint64_t start(struct user *user, const char *text, int64_t n, struct buffer *x) {
    struct rig *rig = user->rig;
    uint64_t launches = rig_stats(rig).launches;
    uint64_t tag = user_run(user, rig_program(rig, text, n), BINDINGS(ON(x)));
    rig_run_until(rig, rig_stats(rig).launches > launches);
    return tag;
}

static void expect_service(struct user *user) {
    struct buffer *x = user_buffer(user, 4);
    struct executable *advance = rig_program(user->rig, rig_advance, 1);
    for (int i = 0; i < 3; i++)
        user_expect(user, user_run(user, advance, BINDINGS(ON(x), {.scalar = 1})), VYRE_OK);
    ck_assert_uint_eq(user_word(user, x, 0), 13);
}

START_TEST(short_jobs_pass_a_launch_that_would_take_days) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = _i ? "fallbacks" : ""});
    struct user *big = rig_user(&rig, NULL);
    uint64_t tag = start(big, slow, 60000000, user_buffer(big, 4));
    expect_service(rig_user(&rig, NULL));
    ck_assert_uint_lt(big->finished, tag);
    stream_cancel(big->stream, tag, tag);
    user_expect(big, tag, VYRE_E_CANCELLED);
    rig_stop(&rig);
}
END_TEST

START_TEST(slices_stay_short_when_the_loop_wakes_late) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "fallbacks"});
    struct user *big = rig_user(&rig, NULL), *small = rig_user(&rig, NULL);
    uint64_t tag = start(big, slow, 60000000, user_buffer(big, 4));
    struct buffer *x = user_buffer(small, 4);
    struct executable *advance = rig_program(&rig, rig_advance, 1);
    for (unsigned job = 0, turn = 0; job < 60; job++) {
        uint64_t last = user_run(small, advance, BINDINGS(ON(x), {.scalar = 1}));
        while (small->finished < last) {
            uv_run(&rig.loop, UV_RUN_ONCE);
            uv_sleep(turn++ * 7 % 12);
        }
        user_expect(small, last, VYRE_OK);
    }
    stream_cancel(big->stream, tag, tag);
    user_expect(big, tag, VYRE_E_CANCELLED);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_launch_is_measured_again_when_a_scalar_makes_it_long) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "slice-us=5000"});
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4);
    const char *text = "kernel turns(x: out f32[1], count: u32) groups(N) {\n"
                       "    var v = f32(global_id.x)\n"
                       "    for i in 0..count { v = sin(v) + 1.0 }\n"
                       "    x[global_id.x] = v\n"
                       "}\n";
    struct executable *program = rig_program(&rig, text, 2000);
    for (int i = 0; i < 5; i++)
        user_wait(user, user_run(user, program, BINDINGS(ON(x), {.scalar = 1})));
    uint64_t before = rig_stats(&rig).submissions;
    user_expect(user, user_run(user, program, BINDINGS(ON(x), {.scalar = 300})), VYRE_OK);
    ck_assert_uint_gt(rig_stats(&rig).submissions, before + 2);
    rig_stop(&rig);
}
END_TEST

START_TEST(cancelling_stops_a_running_kernel_and_its_readers_only) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4), *y = user_buffer(user, 4);
    uint64_t endless = start(user, rig_endless, 1000, x);
    struct task copy = {.kind = TASK_COPY, .from = {x}, .to = {y}, .size = 4};
    uint64_t reader = user_submit(user, &copy, 1);
    uint64_t queued = user_write(user, y, "abcd", 4), spared = user_write(user, y, "efgh", 4);
    stream_cancel(user->stream, queued, queued);
    stream_cancel(user->stream, 0, endless);
    user_expect(user, endless, VYRE_E_CANCELLED);
    user_expect(user, reader, VYRE_E_DEPENDENCY);
    user_expect(user, queued, VYRE_E_CANCELLED);
    user_expect(user, spared, VYRE_OK);
    ck_assert_mem_eq(user_read(user, y, 0, 4), "efgh", 4);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_closed_stream_stops_and_gives_everything_back) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = NULL;
    ck_assert_ok(buffer_allocate(user->stream, ++user->sent, 4, &x, &error));
    uint64_t tag = start(user, rig_endless, 1000, x);
    user_run(user, rig_program(&rig, slow, 5), BINDINGS(ON(x)));
    buffer_unref(x);
    user_leave(user);
    rig_run_until(&rig, rig_stats(&rig).jobs_queued == 0);
    ck_assert_uint_lt(user->finished, tag);
    ck_assert_uint_eq(user_usage(user).device_bytes + user_usage(user).host_bytes, 0);
    expect_service(rig_user(&rig, NULL));
    rig_stop(&rig);
}
END_TEST

START_TEST(a_time_limit_fails_the_endless_job_and_no_other) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "grace-ms=20"});
    struct user *runaway =
        rig_user(&rig, &(struct account_limits){.time_limit_ns = 50 * MILLISECOND});
    struct user *neighbour = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(runaway, 4), *y = user_buffer(neighbour, 4);
    for (int strike = 1; strike <= 3; strike++) {
        uint64_t endless = start(runaway, rig_endless, 1000, x);
        uint64_t looping = user_run(neighbour, rig_program(&rig, slow, 2), BINDINGS(ON(y)));
        ck_assert(strstr(user_expect(runaway, endless, VYRE_E_TIME_LIMIT)->cause, "of 50 ms"));
        user_expect(neighbour, looping, VYRE_OK);
    }
    // Its suspension ends by itself.
    expect_service(runaway);
    ck_assert(!user_usage(runaway).suspended);
    rig_stop(&rig);
}
END_TEST

// A tenant whose job has been measured as short, and will now take this many turns.
struct looper {
    struct user *user;
    struct executable *program;
    struct buffer *turns, *result;
};

static uint64_t run_looper(const struct looper *l) {
    return user_run(l->user, l->program, BINDINGS(ON(l->turns), ON(l->result)));
}

static struct looper looper(struct rig *rig, struct account_limits limits, int64_t size,
                            uint32_t turns) {
    const char *text = "kernel loop(turns: in u32[1], result: out f32[1]) groups(N) group(N) {\n"
                       "    var v = f32(global_id.x)\n"
                       "    for i in 0..turns[0] { v = sin(exp(cos(v))) + erf(v) }\n"
                       "    result[global_id.x] = v\n"
                       "}\n";
    struct user *user = rig_user(rig, NULL);
    struct looper l = {user, rig_program(rig, text, size), user_buffer(user, 4),
                       user_buffer(user, 4)};
    for (int i = 0; i < 3; i++)
        user_expect(user, run_looper(&l), VYRE_OK);
    user_expect(user, user_write(user, l.turns, &turns, sizeof turns), VYRE_OK);
    account_set_limits(user->account, &limits);
    return l;
}

#define HASTY (400 * MILLISECOND)
#define PATIENT (3600000 * MILLISECOND)

START_TEST(waiting_behind_a_longer_limit_does_not_count) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = ONE_BATCH});
    struct looper first =
        looper(&rig, (struct account_limits){.weight = 10000, .time_limit_ns = PATIENT}, 256, ~0u);
    struct looper second = looper(&rig, (struct account_limits){.time_limit_ns = HASTY}, 1, 20000);
    uint64_t before = rig_stats(&rig).submissions, until = uv_hrtime() + 2 * HASTY;
    uint64_t blocking = run_looper(&first), waiting = run_looper(&second);
    rig_run_until(&rig, uv_hrtime() > until);
    ck_assert_uint_eq(rig_stats(&rig).submissions, before + 1);
    stream_cancel(first.user->stream, blocking, blocking);
    user_expect(first.user, blocking, VYRE_E_CANCELLED);
    user_expect(second.user, waiting, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(runaways_in_one_batch_meet_their_own_limits) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = ONE_BATCH});
    const struct account_limits hasty = {.weight = 10000, .time_limit_ns = HASTY};
    const struct looper loopers[] = {
        looper(&rig, hasty, 256, ~0u), looper(&rig, hasty, 256, ~0u),
        looper(&rig, (struct account_limits){.time_limit_ns = PATIENT}, 1, 20000)};
    uint64_t before = rig_stats(&rig).submissions;
    const uint64_t tags[] = {run_looper(&loopers[0]), run_looper(&loopers[1]),
                             run_looper(&loopers[2])};
    for (int i = 0; i < 2; i++)
        ck_assert(
            strstr(user_expect(loopers[i].user, tags[i], VYRE_E_TIME_LIMIT)->cause, "400 ms"));
    user_expect(loopers[2].user, tags[2], VYRE_OK);
    ck_assert_uint_eq(rig_stats(&rig).submissions, before + 1);
    rig_stop(&rig);
}
END_TEST

START_TEST(one_connections_jobs_in_a_batch_share_a_limit) {
    enum { JOBS = 40 };
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = ONE_BATCH});
    struct account_limits limits = {.time_limit_ns = PATIENT};
    struct looper l = looper(&rig, limits, 16, 20000);
    uint64_t quickest = NEVER;
    for (int i = 0; i < 5; i++) {
        uint64_t began = uv_hrtime();
        user_expect(l.user, run_looper(&l), VYRE_OK);
        uint64_t took = uv_hrtime() - began;
        quickest = VYRE_MIN(quickest, took);
    }
    limits.time_limit_ns = 3 * quickest;
    account_set_limits(l.user->account, &limits);
    uint64_t last = 0;
    for (int i = 0; i < JOBS; i++)
        last = run_looper(&l);
    user_expect(l.user, last, VYRE_E_TIME_LIMIT);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_long_loop_gives_the_right_result_or_fails) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4);
    const char *text = "kernel turns(x: inout u32[1]) threads(1) group(1) {\n"
                       "    for i in 0..N { x[0] += 1 }\n"
                       "}\n";
    uint64_t tag = user_run(user, rig_program(&rig, text, 100000), BINDINGS(ON(x)));
    if (user_wait(user, tag)->status == VYRE_OK)
        ck_assert_uint_eq(user_word(user, x, 0), 100000);
    else
        user_expect(user, tag, VYRE_E_TIME_LIMIT);
    rig_stop(&rig);
}
END_TEST

static void on_drained(void *context) {
    uv_stop(&((struct rig *)context)->loop);
}

START_TEST(draining_waits_for_the_jobs_and_then_the_loop_sleeps) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    uint64_t tag = user_run(user, rig_program(&rig, slow, 8), BINDINGS(ON(user_buffer(user, 4))));
    engine_drain(rig.engine, on_drained);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    ck_assert(user->finished == tag && user->outcomes[tag].status == VYRE_OK);
    while (uv_backend_timeout(&rig.loop) == 0)
        uv_run(&rig.loop, UV_RUN_NOWAIT);
    rig_stop(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("scheduling");
    tcase_add_loop_test(tests, every_group_runs_once_however_the_launch_is_cut, 0, VYRE_LEN(cuts));
    tcase_add_loop_test(tests, interleaved_chains_keep_their_order, 0, VYRE_LEN(interleavings));
    tcase_add_loop_test(tests, short_jobs_pass_a_launch_that_would_take_days, 0, 2);
    tcase_add_test(tests, slices_stay_short_when_the_loop_wakes_late);
    tcase_add_test(tests, a_launch_is_measured_again_when_a_scalar_makes_it_long);
    tcase_add_test(tests, cancelling_stops_a_running_kernel_and_its_readers_only);
    tcase_add_test(tests, a_closed_stream_stops_and_gives_everything_back);
    tcase_add_test(tests, a_time_limit_fails_the_endless_job_and_no_other);
    tcase_add_test(tests, waiting_behind_a_longer_limit_does_not_count);
    tcase_add_test(tests, runaways_in_one_batch_meet_their_own_limits);
    tcase_add_test(tests, one_connections_jobs_in_a_batch_share_a_limit);
    tcase_add_test(tests, a_long_loop_gives_the_right_result_or_fails);
    tcase_add_test(tests, draining_waits_for_the_jobs_and_then_the_loop_sleeps);
    Suite *suite = suite_create("engine_scheduling");
    suite_add_tcase(suite, tests);
    return suite;
}
