// Checks that fail on the device: which job fails, and what its error says.
#include "tests/daemon/fixture.h"

#include <vyre/builder.h>

// Copies the index at `x`, plus a scalar, to `y`, if it is from 0 to 9.
static vyre_module *load_checker(vyre_client *owner, const char *label) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "checker");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_I32, NULL);
    vyre_value index = vyre_add(b, x, vyre_param_scalar(b, "more", VYRE_I32, NULL));
    vyre_set_label(b, (struct vyre_label){label, 3, 5});
    vyre_output(b, "y", vyre_check_index(b, index, 10, false));
    vyre_program *program;
    vyre_module *module;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    ck_assert_ok(vyre_module_load(owner, program, &module, &error));
    vyre_program_destroy(program);
    return module;
}

static vyre_job run_checker(vyre_module *module, vyre_buffer *x, vyre_cell more, vyre_buffer *y) {
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_cell(more), vyre_arg_buffer(y, 0)};
    vyre_job job;
    ck_assert_ok(vyre_run(module, args, 3, &job, &error));
    return job;
}

START_TEST(only_the_faulty_jobs_of_a_batch_fail) {
    enum { COUNT = 60 };
    start(NULL, NULL);
    vyre_module *module = load_checker(client, "pick");
    vyre_buffer *x = new_buffer(client, 4), *y = new_buffer(client, 4 * COUNT);
    // The daemon batches a kernel's jobs only after it has timed that kernel.
    for (int i = 0; i < 3; i++)
        ck_assert_ok(vyre_wait(client, run_checker(module, x, 0, y), VYRE_FOREVER, &error));
    struct vyre_arg args[COUNT][3];
    struct vyre_task tasks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        args[i][0] = vyre_arg_buffer(x, 0);
        args[i][1] = vyre_arg_cell(i % 11);
        args[i][2] = vyre_arg_buffer(y, 4 * i);
        tasks[i] = (struct vyre_task){.module = module, .args = args[i], .arg_count = 3};
    }
    vyre_job jobs[COUNT];
    ck_assert_ok(vyre_submit_each(client, tasks, COUNT, NULL, jobs, &error));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_status(vyre_wait(client, jobs[i], VYRE_FOREVER, &error),
                         i % 11 == 10 ? VYRE_E_INDEX : VYRE_OK);
    ck_assert_uint_eq(word_at(y, 20), 9);
}
END_TEST

START_TEST(a_replay_names_its_faulty_task_and_the_next_one_works) {
    start(NULL, NULL);
    vyre_buffer *x = new_buffer(client, 4), *y = new_buffer(client, 8);
    set_word(x, 0, 1);
    struct vyre_arg first[] = {vyre_arg_buffer(x, 0), vyre_arg_slot(0), vyre_arg_buffer(y, 0)};
    struct vyre_arg second[] = {vyre_arg_buffer(x, 0), vyre_arg_slot(1), vyre_arg_buffer(y, 4)};
    struct vyre_task tasks[] = {
        {.kind = VYRE_TASK_FILL, .to = y, .size = 8},
        {.module = load_checker(client, "first"), .args = first, .arg_count = 3},
        {.module = load_checker(client, "second"), .args = second, .arg_count = 3}};
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client, tasks, 3, &recording, &error));
    for (int round = 0; round < 8; round++) {
        const vyre_cell slots[][2] = {{2, 3}, {41, 3}, {2, (vyre_cell)-8}, {4, 5}};
        vyre_job jobs[4];
        for (size_t i = 0; i < 4; i++)
            ck_assert_ok(vyre_replay(recording, slots[i], 2, NULL, &jobs[i], &error));
        ck_assert_ok(vyre_wait(client, jobs[0], VYRE_FOREVER, &error));
        ck_assert_refused(vyre_wait(client, jobs[1], VYRE_FOREVER, &error), VYRE_E_INDEX,
                          "first: index 42 is out of the range 0 to 9");
        ck_assert_refused(vyre_wait(client, jobs[2], VYRE_FOREVER, &error), VYRE_E_INDEX,
                          "second: index -7 ");
        ck_assert_ok(vyre_replay(recording, slots[3], 2, NULL, &jobs[3], &error));
        ck_assert_ok(vyre_wait(client, jobs[3], VYRE_FOREVER, &error));
        ck_assert(word_at(y, 0) == 5 && word_at(y, 1) == 6);
    }
}
END_TEST

START_TEST(a_label_stays_text_and_stays_its_clients_own) {
    start(NULL, NULL);
    vyre_client *other = test_daemon_connect(&vyred);
    vyre_buffer *x = new_buffer(other, 4), *y = new_buffer(other, 4);
    vyre_job job = run_checker(load_checker(other, "theirs"), x, 10, y);
    ck_assert_refused(vyre_wait(other, job, VYRE_FOREVER, &error), VYRE_E_INDEX, "theirs: ");

    vyre_module *module = load_checker(client, "*/ %s\n#error");
    job = run_checker(module, new_buffer(client, 4), 10, new_buffer(client, 4));
    struct vyre_error failure;
    ck_assert_int_eq(vyre_wait(client, job, VYRE_FOREVER, &failure), VYRE_E_INDEX);
    ck_assert_str_eq(failure.cause, "*/ %s?#error: index 10 is out of the range 0 to 9");
    ck_assert(failure.line == 3 && failure.column == 5);
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled"), 1);
    vyre_disconnect(other);
}
END_TEST

START_TEST(a_job_that_reads_a_spoiled_index_blames_the_first_failure) {
    start(NULL, NULL);
    vyre_module *module = load_checker(client, "pick");
    vyre_buffer *x = new_buffer(client, 4), *y = new_buffer(client, 4), *z = new_buffer(client, 4);
    ck_assert_ok(vyre_wait(client, run_checker(module, x, 0, y), VYRE_FOREVER, &error));
    run_checker(module, x, 77, y);
    ck_assert_refused(vyre_wait(client, run_checker(module, y, 0, z), VYRE_FOREVER, &error),
                      VYRE_E_DEPENDENCY, "index 77");
}
END_TEST

START_TEST(a_buffer_that_is_written_whole_is_no_longer_spoiled) {
    start(NULL, NULL);
    vyre_module *module = load_checker(client, "pick");
    vyre_buffer *x = new_buffer(client, 4), *one = new_buffer(client, 4);
    vyre_buffer *two = new_buffer(client, 8);
    run_checker(module, x, 77, one);
    run_checker(module, x, 77, two);
    run_checker(module, x, 5, one);
    run_checker(module, x, 5, two);
    uint32_t words[2];
    ck_assert_uint_eq(word_at(one, 0), 5);
    ck_assert_refused(vyre_buffer_read(two, 0, words, 8, &error), VYRE_E_DEPENDENCY, "index 77");
    ck_assert_refused(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_INDEX, "index 77");
}
END_TEST

START_TEST(each_failure_can_be_taken_once) {
    enum { COUNT = 2000 };
    start(NULL, NULL);
    vyre_module *module = load_checker(client, "pick");
    vyre_buffer *x = new_buffer(client, 4), *y = new_buffer(client, 4);
    struct vyre_job_progress progress;
    ck_assert_ok(vyre_job_progress(client, 0, 0, &progress, &error));
    vyre_job first = run_checker(module, x, 0, y), last = first;
    for (vyre_cell i = 1; i < COUNT; i++)
        last = run_checker(module, x, i % 2 * 77, y);
    ck_assert_ok(vyre_job_progress(client, last, VYRE_FOREVER, &progress, &error));
    ck_assert(progress.last_job == last && progress.ended == last && progress.last_failure == last);

    bool taken[COUNT] = {false};
    for (int i = 0; i < COUNT / 2; i++) {
        uint64_t job;
        ck_assert_refused(vyre_take_failure(client, &job, &error), VYRE_E_INDEX, "index 77");
        ck_assert(job - first < COUNT && (job - first) % 2 == 1 && !taken[job - first]);
        taken[job - first] = true;
    }
    ck_assert_ok(vyre_take_failure(client, &(uint64_t){0}, &error));
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
}
END_TEST

START_TEST(a_bad_position_changes_no_element_of_the_state) {
    start(NULL, NULL);
    vyre_module *module =
        load(client,
             "tensor append(cache: inout f32[1, 2, 4, 1], at: i32) {\n"
             "    cache = kv_cache_append(cache, broadcast(1.0, shape=[1, 2, 2, 1]), offset=at)\n"
             "}");
    vyre_buffer *cache = new_buffer(client, 32);
    const int64_t places[] = {-1, 3, 4, INT32_MIN, 2};
    for (size_t i = 0; i < VYRE_LEN(places); i++) {
        struct vyre_arg args[] = {vyre_arg_buffer(cache, 0), vyre_arg_cell((vyre_cell)places[i])};
        vyre_job job;
        ck_assert_ok(vyre_run(module, args, 2, &job, &error));
        ck_assert_status(vyre_wait(client, job, VYRE_FOREVER, &error),
                         places[i] == 2 ? VYRE_OK : VYRE_E_INDEX);
    }
    for (uint64_t i = 0; i < 8; i++)
        ck_assert_int_eq(word_at(cache, i) != 0, i % 4 >= 2);
}
END_TEST

START_TEST(a_sliced_job_fails_beside_long_work_that_does_not) {
    start(NULL, NULL);
    vyre_client *other = test_daemon_connect(&vyred);
    vyre_job long_job = run_on(load(other, LONG_JOB), new_buffer(other, 4));
    vyre_module *module = load(client, "tensor long(y: out i32[4000000], bad: i32) {\n"
                                       "    let i = iota(shape=[4000000])\n"
                                       "    check(i != bad)\n"
                                       "    y = i\n"
                                       "}");
    vyre_buffer *y = new_buffer(client, 16000000);
    const vyre_cell places[] = {3999999, 4000000, 0, 2000001};
    for (size_t i = 0; i < VYRE_LEN(places); i++) {
        struct vyre_arg args[] = {vyre_arg_buffer(y, 0), vyre_arg_cell(places[i])};
        vyre_job job;
        ck_assert_ok(vyre_run(module, args, 2, &job, &error));
        ck_assert_status(vyre_wait(client, job, VYRE_FOREVER, &error),
                         places[i] < 4000000 ? VYRE_E_CHECK : VYRE_OK);
    }
    ck_assert_ok(vyre_cancel(other, long_job, &error));
    ck_assert_status(vyre_wait(other, long_job, VYRE_FOREVER, &error), VYRE_E_CANCELLED);
    vyre_disconnect(other);
}
END_TEST

Suite *test_suite(void) {
    return fixture_suite(
        "checks", (const TTest *[]){only_the_faulty_jobs_of_a_batch_fail,
                                    a_replay_names_its_faulty_task_and_the_next_one_works,
                                    a_label_stays_text_and_stays_its_clients_own,
                                    a_job_that_reads_a_spoiled_index_blames_the_first_failure,
                                    a_buffer_that_is_written_whole_is_no_longer_spoiled,
                                    each_failure_can_be_taken_once,
                                    a_bad_position_changes_no_element_of_the_state,
                                    a_sliced_job_fails_beside_long_work_that_does_not, NULL});
}
