// Buffers, jobs and recordings, as a client of the library sees them.
#include "tests/daemon/fixture.h"

#include <vyre/builder.h>

#define AXPY                                                                           \
    "kernel axpy(x: in u32[4], y: inout u32[4], a: u32 = 10) { y[global_id.x] += a * " \
    "x[global_id.x] }"

static uint8_t *noise(size_t size, uint32_t seed) {
    uint8_t *bytes = malloc(size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)((seed = seed * 1664525 + 1013904223) >> 24);
    return bytes;
}

static void assert_round_trip(vyre_buffer *buffer, size_t offset, size_t size) {
    uint8_t *sent = noise(size, (uint32_t)size), *back = calloc(size + 2, 1);
    ck_assert_ok(vyre_buffer_write(buffer, offset, sent, size, &error));
    ck_assert_ok(vyre_buffer_read(buffer, offset - 1, back, size + 2, &error));
    ck_assert_msg(memcmp(sent, back + 1, size) == 0, "%zu bytes came back changed", size);
    ck_assert(back[0] == 0 && back[size + 1] == 0);
    free(sent);
    free(back);
}

static void assert_round_trips(void) {
    const size_t sizes[] = {0, 1, 7, 65536, 65537, 128 * KIB, 128 * KIB + 1, MIB + 3, 17 * MIB + 1};
    for (size_t i = 0; i < VYRE_LEN(sizes); i++) {
        vyre_buffer *both[] = {new_buffer(client, sizes[i] + 4),
                               new_shared_buffer(client, sizes[i] + 4)};
        for (size_t j = 0; j < 2; j++) {
            assert_round_trip(both[j], 3, sizes[i]);
            vyre_buffer_destroy(both[j]);
        }
    }
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    ck_assert_int_eq(test_status_number(client, "jobs.done"), 0);
}

START_TEST(any_size_is_written_and_read) {
    start(NULL, NULL);
    assert_round_trips();
    uint8_t byte;
    ck_assert_ok(vyre_buffer_read(new_buffer(client, 0), 0, &byte, 0, &error));
    ck_assert_refused(vyre_buffer_read(new_buffer(client, 8), 8, &byte, 1, &error), VYRE_E_ARGUMENT,
                      "do not fit");
    ck_assert_status(vyre_buffer_write(new_buffer(client, 8), UINT64_MAX, &byte, 2, &error),
                     VYRE_E_ARGUMENT);
}
END_TEST

START_TEST(any_size_is_written_and_read_when_the_driver_cannot_import) {
    start(NULL, "no-import");
    assert_round_trips();
}
END_TEST

START_TEST(tasks_run_in_order_on_buffers_at_offsets) {
    start(NULL, NULL);
    vyre_buffer *device = new_buffer(client, 4096), *shared = new_shared_buffer(client, 64);
    uint32_t *words = vyre_buffer_data(shared);
    memcpy(words + 1, (uint32_t[]){1, 2, 3, 4}, 16);
    vyre_module *axpy = load(client, AXPY);
    struct vyre_arg by_default[] = {vyre_arg_buffer(shared, 4), vyre_arg_buffer(device, 1036), {0}};
    struct vyre_arg by_cell[] = {by_default[0], by_default[1], vyre_arg_cell(1000)};
    struct vyre_task tasks[] = {
        {.kind = VYRE_TASK_FILL, .to = device, .to_offset = 1024, .size = 64, .pattern = 5},
        {.module = axpy, .args = by_default, .arg_count = 3},
        {.module = axpy, .args = by_cell, .arg_count = 3},
        {.kind = VYRE_TASK_COPY,
         .from = device,
         .from_offset = 1032,
         .to = shared,
         .to_offset = 32,
         .size = 24},
    };
    vyre_job job;
    ck_assert_ok(
        vyre_submit(client, tasks, 4, &(struct vyre_job_params){.timed = true}, &job, &error));
    // A job's buffers and modules may be destroyed before it has run.
    vyre_buffer_destroy(device);
    vyre_module_destroy(axpy);
    ck_assert_ok(vyre_wait(client, job, VYRE_FOREVER, &error));
    ck_assert_mem_eq(words + 8, ((uint32_t[]){5, 1015, 2025, 3035, 4045, 5}), 24);

    struct vyre_job_times times;
    ck_assert_ok(vyre_job_times(client, job, &times, &error));
    ck_assert_uint_gt(times.compile_ns, 0);
    ck_assert_int_eq(test_status_number(client, "jobs.done"), 1);
    ck_assert_int_eq(test_status_number(client, "jobs.launches"), 2);
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled"), 1);
}
END_TEST

START_TEST(each_job_of_a_batch_has_its_own_outcome) {
    enum { COUNT = 50, FAULTY = 20, UNSENDABLE = 40 };
    start("[tenant default]\nqueue_depth = 16", NULL);
    vyre_buffer *x = new_buffer(client, 4);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), {0}};
    struct vyre_task tasks[COUNT] = {{.module = load(client, BUMP), .args = args, .arg_count = 2}};
    for (size_t i = 1; i < COUNT; i++)
        tasks[i] = tasks[0];
    tasks[FAULTY] =
        (struct vyre_task){.kind = VYRE_TASK_FILL, .to = new_buffer(client, 4), .size = 8};
    tasks[UNSENDABLE].module = NULL;

    vyre_job jobs[COUNT];
    ck_assert_status(vyre_submit_each(client, tasks, COUNT, NULL, jobs, &error), VYRE_E_ARGUMENT);
    for (size_t i = 0; i < UNSENDABLE; i++)
        ck_assert_status(vyre_wait(client, jobs[i], VYRE_FOREVER, &error),
                         i == FAULTY ? VYRE_E_ARGUMENT : VYRE_OK);
    ck_assert(jobs[UNSENDABLE] == 0 && jobs[COUNT - 1] == 0);
    ck_assert_uint_eq(word_at(x, 0), UNSENDABLE - 1);
}
END_TEST

START_TEST(faulty_arguments_fail_only_their_job) {
    start(NULL, NULL);
    vyre_module *axpy = load(client, AXPY);
    vyre_module *needy = load(client, "kernel needy(y: out u32[1], a: u32) { y[0] = a }");
    struct vyre_arg x = vyre_arg_buffer(new_buffer(client, 16), 0);
    vyre_buffer *y = new_buffer(client, 32);
    const struct {
        vyre_module *module;
        struct vyre_arg args[3];
        size_t count;
        const char *named;
    } cases[] = {
        {axpy, {x, vyre_arg_buffer(y, 0)}, 2, "has 3 parameters"},
        {axpy, {x, vyre_arg_cell(1), {0}}, 3, "'y' takes a buffer"},
        {axpy, {x, vyre_arg_buffer(y, 0), x}, 3, "'a' takes a scalar"},
        {axpy, {x, vyre_arg_buffer(y, 0), vyre_arg_slot(0)}, 3, "only a recording"},
        {axpy, {x, vyre_arg_buffer(y, 20), {0}}, 3, "y"},
        {axpy, {x, vyre_arg_buffer(y, 2), {0}}, 3, "y"},
        {axpy, {x, vyre_arg_buffer(y, UINT64_MAX - 3), {0}}, 3, "y"},
        {needy, {vyre_arg_buffer(y, 0), {0}}, 2, "'a' has no default"},
    };
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        vyre_job job;
        ck_assert_ok(vyre_run(cases[i].module, cases[i].args, cases[i].count, &job, &error));
        struct vyre_error why = {0};
        ck_assert_int_ne(vyre_wait(client, job, VYRE_FOREVER, &why), VYRE_OK);
        ck_assert_msg(strstr(why.cause, cases[i].named), "%zu: %s", i, why.cause);
    }
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    ck_assert_int_eq(test_status_number(client, "jobs.failed"), VYRE_LEN(cases));
    ck_assert_status(vyre_wait(client, 9999, 0, &error), VYRE_E_NOT_FOUND);
    assert_works(client);
}
END_TEST

START_TEST(a_cancelled_job_fails_those_that_read_its_output) {
    start(NULL, NULL);
    vyre_module *bump = load(client, BUMP);
    vyre_buffer *x = new_buffer(client, 4), *apart = new_buffer(client, MIB);
    vyre_buffer *large = new_buffer(client, MIB);
    vyre_job long_job = run_on(load(client, LONG_JOB), x);
    vyre_job dependent = run_on(bump, x), independent = run_on(bump, apart);
    struct vyre_task copy = {.kind = VYRE_TASK_COPY, .from = x, .to = large, .size = 4};
    ck_assert_ok(vyre_submit(client, &copy, 1, NULL, NULL, &error));
    ck_assert_status(vyre_wait(client, long_job, 0, &error), VYRE_E_TIMEOUT);
    ck_assert_status(vyre_wait(client, dependent, 20, &error), VYRE_E_TIMEOUT);
    ck_assert_status(vyre_sync(client, 1, &error), VYRE_E_TIMEOUT);
    await_device_time("jobs.device_ns");
    ck_assert_ok(vyre_cancel(client, long_job, &error));

    // Until the failure has been reported, every read of the buffer fails.
    uint8_t *bytes = malloc(MIB);
    ck_assert_status(vyre_buffer_read(x, 0, bytes, 4, &error), VYRE_E_DEPENDENCY);
    ck_assert_status(vyre_buffer_read(large, 0, bytes, MIB, &error), VYRE_E_DEPENDENCY);
    ck_assert_ok(vyre_buffer_read(apart, 0, bytes, MIB, &error));
    ck_assert_uint_eq(bytes[0], 1);
    free(bytes);

    ck_assert_ok(vyre_wait(client, independent, VYRE_FOREVER, &error));
    ck_assert_status(vyre_wait(client, long_job, VYRE_FOREVER, &error), VYRE_E_CANCELLED);
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_DEPENDENCY);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    ck_assert_status(vyre_wait(client, dependent, 0, &error), VYRE_E_DEPENDENCY);
    ck_assert_ok(vyre_wait(client, run_on(bump, x), VYRE_FOREVER, &error));
}
END_TEST

START_TEST(a_recording_replays_with_new_scalars) {
    start(NULL, NULL);
    vyre_module *bump = load(client, BUMP);
    vyre_buffer *x = new_buffer(client, 8), *copy = new_buffer(client, 4);
    struct vyre_arg first[] = {vyre_arg_buffer(x, 4), vyre_arg_slot(2)};
    struct vyre_arg second[] = {vyre_arg_buffer(x, 4), vyre_arg_cell(1000)};
    struct vyre_task tasks[] = {
        {.module = bump, .args = first, .arg_count = 2},
        {.module = bump, .args = second, .arg_count = 2},
        {.kind = VYRE_TASK_COPY, .from = x, .from_offset = 4, .to = copy, .size = 4},
    };
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client, tasks, 3, &recording, &error));
    vyre_buffer_destroy(x);
    vyre_module_destroy(bump);
    for (vyre_cell i = 1; i <= 100; i++)
        ck_assert_ok(vyre_replay(recording, (vyre_cell[]){0, 0, i}, 3, NULL, NULL, &error));
    ck_assert_uint_eq(word_at(copy, 0), 100 * 1000 + 5050);

    vyre_job job;
    ck_assert_ok(vyre_replay(recording, (vyre_cell[]){1}, 1, NULL, &job, &error));
    ck_assert_refused(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_ARGUMENT, "slot");
    vyre_recording_destroy(recording);
    vyre_buffer_destroy(copy);
    await_status("memory.buffer_bytes", 0);
}
END_TEST

START_TEST(a_faulty_recording_fails_its_replays_and_what_follows) {
    start(NULL, NULL);
    vyre_buffer *x = new_buffer(client, 4);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_slot(VYRE_MAX_SLOTS)};
    struct vyre_task task = {.module = load(client, BUMP), .args = args, .arg_count = 2};
    vyre_recording *recording;
    vyre_job job;
    uint32_t word;
    ck_assert_ok(vyre_record(client, &task, 1, &recording, &error));
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, &job, &error));
    ck_assert_refused(vyre_buffer_read(x, 0, &word, 4, &error), VYRE_E_DEPENDENCY, "slot 4096");
    ck_assert_refused(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_LIMIT, "slot 4096");
    assert_works(client);
}
END_TEST

static vyre_program *long_chain(int steps) {
    vyre_builder *b = vyre_builder_create(VYRE_KERNEL, "chain");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_INOUT, VYRE_U32, VYRE_SHAPE(1));
    vyre_value by = vyre_param_scalar(b, "by", VYRE_U32, &(vyre_cell){1});
    vyre_value v = vyre_load(b, x, vyre_int(b, 0));
    for (int i = 0; i < steps; i++)
        vyre_mul(b, v, by); // Unused, so the program is slow to decode but quick to compile.
    vyre_store(b, x, vyre_int(b, 0), vyre_add(b, v, by));
    vyre_set_group(b, 1, 1, 1);
    vyre_program *program;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    return program;
}

START_TEST(large_programs_from_several_connections_keep_their_place) {
    start(NULL, NULL);
    vyre_program *program = long_chain(30000);
    vyre_client *clients[5];
    vyre_buffer *buffers[5];
    for (size_t i = 0; i < 5; i++)
        buffers[i] = new_buffer(clients[i] = test_daemon_connect(&vyred), 4);
    for (size_t i = 0; i < 10; i++) {
        vyre_module *module;
        ck_assert_ok(vyre_module_load(clients[i % 5], program, &module, &error));
        run_on(module, buffers[i % 5]);
    }
    vyre_disconnect(clients[4]); // While its program is being decoded, or is queued for that.
    for (size_t i = 0; i < 4; i++) {
        ck_assert_uint_eq(word_at(buffers[i], 0), 2);
        vyre_disconnect(clients[i]);
    }
    vyre_program_destroy(program);
    await_status("tenants.0.memory_bytes", 0);
}
END_TEST

START_TEST(an_integer_is_not_taken_for_the_bits_of_a_float) {
    start(NULL, NULL);
    vyre_module *set =
        load(client, "kernel set(x: out f32[1], a: f32, n: i32) { x[0] = a + f32(n) }");
    vyre_buffer *x = new_buffer(client, 4);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_cell(2), vyre_arg_cell(-3)};
    ck_assert_refused(vyre_run(set, args, 3, NULL, &error), VYRE_E_ARGUMENT, "args[1]");
    args[1] = vyre_arg_cell(-2);
    ck_assert_refused(vyre_run(set, args, 3, NULL, &error), VYRE_E_ARGUMENT, "args[1]");

    const struct vyre_arg twos[] = {vyre_arg_cell(vyre_cell_from_double(VYRE_F32, 2)),
                                    vyre_arg_cell(0x40000000)};
    for (size_t i = 0; i < VYRE_LEN(twos); i++) {
        set_word(x, 0, 0);
        args[1] = twos[i];
        ck_assert_ok(vyre_run(set, args, 3, NULL, &error));
        ck_assert_uint_eq(word_at(x, 0), vyre_cell_from_double(VYRE_F32, -1));
    }

    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "constants");
    ck_assert(vyre_const(b, VYRE_F32, 0) && vyre_const(b, VYRE_I32, 1));
    ck_assert(!vyre_const(b, VYRE_F32, 1) && vyre_builder_error(b)->code == VYRE_E_ARGUMENT);
    vyre_builder_destroy(b);
}
END_TEST

START_TEST(a_module_explains_itself) {
    start(NULL, NULL);
    char *text;
    ck_assert_ok(vyre_module_explain(load(client, AXPY), &text, &error));
    ck_assert_ptr_nonnull(strstr(text, "void main"));
    free(text);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        any_size_is_written_and_read,
        any_size_is_written_and_read_when_the_driver_cannot_import,
        tasks_run_in_order_on_buffers_at_offsets,
        each_job_of_a_batch_has_its_own_outcome,
        faulty_arguments_fail_only_their_job,
        a_cancelled_job_fails_those_that_read_its_output,
        a_recording_replays_with_new_scalars,
        a_faulty_recording_fails_its_replays_and_what_follows,
        large_programs_from_several_connections_keep_their_place,
        an_integer_is_not_taken_for_the_bits_of_a_float,
        a_module_explains_itself,
        NULL,
    };
    return fixture_suite("jobs", tests);
}
