// What jobs and recordings do, and what they refuse.
#include "tests/engine/rig.h"

#include <string.h>

static const char scale[] = "kernel scale(x: in u32[N], y: out u32[N], k: u8) threads(N) {\n"
                            "    y[global_id.x] = x[global_id.x] * u32(k)\n"
                            "}\n";

static const char *const settings[] = {"", "fallbacks"};

START_TEST(transfers_reach_every_byte_and_no_other) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *a = user_buffer(user, 23), *b = user_buffer(user, 3);
    const struct task tasks[] = {
        {.kind = TASK_FILL, .to = {a, 1}, .size = 13, .pattern = 0x2e2e2e2e},
        {.kind = TASK_FILL, .to = {a, 16}, .size = 4, .pattern = 0x64636261},
        {.kind = TASK_FILL, .to = {a, 21}, .size = 1, .pattern = 0x21212121},
        {.kind = TASK_WRITE, .to = {b}, .size = 3, .data = "xyz"},
        {.kind = TASK_COPY, .from = {b, 1}, .to = {a, 5}, .size = 2},
        {.kind = TASK_COPY, .from = {b, 3}, .to = {a, 23}, .size = 0},
        {.kind = TASK_READ, .from = {b}, .size = 1},
        {.kind = TASK_READ, .from = {a}, .size = 23},
    };
    const struct outcome *read = user_expect(user, user_submit(user, tasks, VYRE_LEN(tasks)), 0);
    ck_assert_uint_eq(read->size, 24);
    ck_assert_mem_eq(read->data, "x\0....yz.......\0\0abcd\0!\0", 24);
    user_expect(user, user_submit(user, NULL, 0), VYRE_OK);
    ck_assert_uint_eq(rig_stats(&rig).launches, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(parameters_bind_at_any_element) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = settings[_i]});
    struct user *user = rig_user(&rig, NULL);
    struct buffer *both = user_buffer(user, 44);
    user_write(user, both, (uint32_t[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 44);
    // The scalar's cell holds more than its type can.
    user_run(user, rig_program(&rig, scale, 4),
             BINDINGS(ON(both, 4), ON(both, 20), {.scalar = 266}));
    const uint32_t expected[] = {1, 2, 3, 4, 5, 20, 30, 40, 50, 10, 11};
    ck_assert_mem_eq(user_read(user, both, 0, 44), expected, 44);
    user_expect(
        user,
        user_run(user, rig_program(&rig, scale, 0), BINDINGS(ON(both), ON(both), {.scalar = 0})),
        VYRE_OK);
    rig_stop(&rig);
}
END_TEST

static void expect_refusal(struct user *user, struct task task, vyre_status status,
                           const char *words) {
    const struct outcome *outcome = user_expect(user, user_submit(user, &task, 1), status);
    ck_assert_msg(strstr(outcome->cause, words), "'%s' lacks '%s'", outcome->cause, words);
}

START_TEST(faulty_tasks_are_refused) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *a = user_buffer(user, 64), *big = user_buffer(user, 17 << 20);
    const struct {
        struct binding bindings[3];
        vyre_status status;
        const char *words;
    } runs[] = {
        {{ON(a, 52), ON(big)}, VYRE_E_ARGUMENT, "'x' needs 16 bytes at offset 52"},
        {{ON(a, UINT64_MAX - 3), ON(big)}, VYRE_E_ARGUMENT, "its buffer has 64"},
        {{ON(a), ON(big, 2)}, VYRE_E_ARGUMENT, "unaligned offset 2"},
        {{ON(a, 12), ON(a)}, VYRE_E_ARGUMENT, "'x' and 'y' overlap"},
        {{ON(a), ON(big, 0, true)}, VYRE_E_PERMISSION, "'y' is written"},
        {{ON(a)}, VYRE_E_ARGUMENT, "'y' has no buffer"},
        {{ON(a), ON(big), {.from_slot = true}}, VYRE_E_ARGUMENT, "0 slots"},
    };
    struct task run = {.executable = rig_program(&rig, scale, 4), .binding_count = 3};
    for (size_t i = 0; i < VYRE_LEN(runs); i++) {
        run.bindings = runs[i].bindings;
        expect_refusal(user, run, runs[i].status, runs[i].words);
    }
    run.binding_count = 2;
    expect_refusal(user, run, VYRE_E_ARGUMENT, "has 3 parameters");

    struct task task = {.kind = TASK_COPY, .from = {a}, .to = {a, 7}, .size = 8};
    expect_refusal(user, task, VYRE_E_ARGUMENT, "overlap");
    task = (struct task){.kind = TASK_FILL, .to = {a}, .size = 6, .pattern = 1};
    expect_refusal(user, task, VYRE_E_ARGUMENT, "part of a word");
    task = (struct task){.kind = TASK_READ, .from = {big}, .size = 17 << 20};
    expect_refusal(user, task, VYRE_E_LIMIT, "inline");
    ck_assert_uint_eq(rig_stats(&rig).plans_made, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_failure_spreads_to_its_readers_until_it_is_heard_of) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct executable *program = rig_program(&rig, scale, 4);
    struct buffer *a = user_buffer(user, 16), *b = user_buffer(user, 16),
                  *c = user_buffer(user, 16);
    uint64_t refused = user_run(user, program, BINDINGS(ON(a, 4), ON(b), {.scalar = 0}));
    uint64_t unrelated = user_run(user, program, BINDINGS(ON(a), ON(c), {.scalar = 0}));
    uint64_t reader = user_run(user, program, BINDINGS(ON(b), ON(c), {.scalar = 0}));
    rig_run_until(&rig, user->finished == reader);
    uint64_t latecomer = user_run(user, program, BINDINGS(ON(c), ON(a), {.scalar = 0}));

    user_expect(user, refused, VYRE_E_ARGUMENT);
    user_expect(user, unrelated, VYRE_OK);
    user_expect(user, reader, VYRE_E_DEPENDENCY);
    ck_assert(strstr(user_expect(user, latecomer, VYRE_E_DEPENDENCY)->cause, "E_ARGUMENT"));
    user_expect(user, user_run(user, program, BINDINGS(ON(b), ON(c), {.scalar = 0})), VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(ten_thousand_dependent_jobs_keep_their_order) {
    struct rig rig;
    const char *testing[] = {ONE_BATCH, ONE_BATCH ",burst-jobs=2,spin-us=0", "fallbacks"};
    rig_start(&rig, &(struct engine_params){.testing = testing[_i]});
    struct executable *advance = rig_program(&rig, rig_advance, 2);
    struct user *users[] = {rig_user(&rig, NULL), rig_user(&rig, NULL)};
    struct buffer *buffers[] = {user_buffer(users[0], 8), user_buffer(users[1], 8)};
    uint32_t expected[2] = {0};
    for (uint32_t i = 0; i < 10000; i++) {
        user_run(users[i % 2], advance, BINDINGS(ON(buffers[i % 2]), {.scalar = i}));
        expected[i % 2] = expected[i % 2] * 3 + i + 1;
    }
    for (int i = 0; i < 2; i++)
        ck_assert_uint_eq(user_word(users[i], buffers[i], 1), expected[i]);
    struct engine_stats stats = rig_stats(&rig);
    ck_assert(stats.launches == 10000 && stats.jobs_done == 10002 && stats.jobs_queued == 0);
    ck_assert(_i == 2 || stats.submissions < 1000);
    rig_stop(&rig);
}
END_TEST

START_TEST(replays_take_new_scalars_and_give_their_own_reads) {
    enum { LINKS = 70, REPLAYS = 40 };
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = settings[_i]});
    struct user *user = rig_user(&rig, NULL), *stranger = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4);
    const struct binding bindings[2][2] = {{ON(x), {.from_slot = true}}, {ON(x), {.scalar = 7}}};
    struct task tasks[LINKS + 1] = {[LINKS] = {.kind = TASK_READ, .from = {x}, .size = 4}};
    struct executable *advance = rig_program(&rig, rig_advance, 1);
    for (int i = 0; i < LINKS; i++)
        tasks[i] =
            (struct task){.executable = advance, .bindings = bindings[i % 2], .binding_count = 2};
    struct recording *recording = user_record(user, tasks, LINKS + 1, 1);

    uint64_t first = user->sent + 1;
    for (vyre_cell i = 0; i < REPLAYS; i++)
        user_replay(user, recording, &i, 1);
    uint64_t miscounted = user_replay(user, recording, &(vyre_cell){0}, 0),
             foreign = user_replay(stranger, recording, &(vyre_cell){0}, 1);
    recording_unref(recording);

    uint32_t expected = 0;
    for (uint32_t i = 0; i < REPLAYS; i++) {
        for (int link = 0; link < LINKS; link++)
            expected = expected * 3 + (link % 2 ? 7 : i);
        ck_assert_mem_eq(user_expect(user, first + i, VYRE_OK)->data, &expected, 4);
    }
    user_expect(user, miscounted, VYRE_E_ARGUMENT);
    user_expect(stranger, foreign, VYRE_E_ARGUMENT);
    ck_assert_uint_eq(rig_stats(&rig).launches, LINKS * REPLAYS);
    ck_assert_uint_eq(user_usage(user).host_bytes, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(explaining_compiles_nothing) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct executable *program = rig_program(&rig, scale, 100);
    for (int with_code = 0; with_code < 2; with_code++) {
        ck_assert_ok(stream_explain(user->stream, ++user->sent, program, with_code, &error));
        const struct outcome *text = user_expect(user, user->sent, VYRE_OK);
        ck_assert(text->size > 0 && !!strstr(text->data, "#version") == with_code);
    }
    ck_assert_uint_eq(rig_stats(&rig).pipelines_compiled, 0);
    rig_stop(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("jobs");
    tcase_add_test(tests, transfers_reach_every_byte_and_no_other);
    tcase_add_loop_test(tests, parameters_bind_at_any_element, 0, 2);
    tcase_add_test(tests, faulty_tasks_are_refused);
    tcase_add_test(tests, a_failure_spreads_to_its_readers_until_it_is_heard_of);
    tcase_add_loop_test(tests, ten_thousand_dependent_jobs_keep_their_order, 0, 3);
    tcase_add_loop_test(tests, replays_take_new_scalars_and_give_their_own_reads, 0, 2);
    tcase_add_test(tests, explaining_compiles_nothing);
    Suite *suite = suite_create("engine_jobs");
    suite_add_tcase(suite, tests);
    return suite;
}
