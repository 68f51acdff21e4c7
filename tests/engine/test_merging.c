// Thin matmuls over published weights, from several streams at once.
#include "daemon/engine/layers.h"
#include "ir/base/units.h"
#include "tests/engine/rig.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define USERS 4
#define MOST_ROUNDS 20000 // To wait for a merged matmul to compile.

// The parameters are x, which has N rows, then y, and then what is published.
static const char *const programs[] = {
    "tensor t(x: in f32[N, 96], y: out f32[N, 50], w: in f32[96, 50], b: in f32[50])"
    "{ let z = x @ w; y = z * z + b * b }",
    // The norm is held, where there are cooperative matrices.
    "tensor t(x: in f32[N, 264], y: out f32[N, 264], w: in f16[264, 264])"
    "{ y = x + f32(f16(x * rsqrt(sum(x * x, axis=1, keepdims=true))) @ transpose(w)) }",
    // It has parts, and the last is padded.
    "tensor t(x: in bf16[N, 1100], y: out bf16[N, 7], w: in bf16[7, 1100]) { y = x @ transpose(w) "
    "}",
    "tensor t(x: in f16[N, 64], y: out f16[24, N], q: in i8[24, 64], s: in f16[24, 1])"
    "{ y = transpose(x @ transpose(f16(q) * s)) }",
    "tensor t(x: in i32[N, 33], y: out i32[N, 9], w: in i32[33, 9]) { y = x @ w }",
};

static const char wide[] =
    "tensor t(x: in f32[N, 256], y: out f32[N, 4096], w: in f32[256, 4096]) { y = x @ w }";

// Each of its layers is a merge point.
#define LAYERS 6
static const char layer[] =
    "tensor t(x: in f32[N, 256], y: out f32[N, 256], w: in f32[256, 256]) { y = tanh(x @ w) }";

struct reader {
    struct user *user;
    struct executable *program;
    struct binding bindings[4];
    size_t size; // Of y.
    const void *alone;
};

struct crowd {
    struct rig rig;
    struct random random;
    struct reader readers[USERS];
};

static struct buffer *random_array(struct crowd *c, struct user *user,
                                   const struct vyre_param *param, size_t offset) {
    char *bytes = calloc(1, offset + param->size);
    for (size_t i = 0; i < param->size / vyre_type_size(param->type); i++) {
        double value = (double)random_int(&c->random, -1000, 1000) /
                       (vyre_type_is_float(param->type) ? 3001 : 8);
        vyre_cell_store(param->type, bytes + offset, i, vyre_cell_from_double(param->type, value));
    }
    struct buffer *buffer = user_buffer(user, offset + param->size);
    user_expect(user, user_write(user, buffer, bytes, offset + param->size), VYRE_OK);
    free(bytes);
    return buffer;
}

static const struct vyre_param *param_of(const struct reader *s, size_t i) {
    return vyre_program_param(executable_program(s->program), i);
}

static const void *result_of(const struct reader *s) {
    return user_read(s->user, s->bindings[1].place.buffer, 0, s->size);
}

// Each user is a tenant, with rows of its own. The first publishes the weights.
static void gather_crowd(struct crowd *c, const char *testing, const char *text, size_t offset) {
    static const int64_t rows[USERS] = {1, 3, 1, 3};
    *c = (struct crowd){.random = {1}};
    rig_start(&c->rig, &(struct engine_params){.testing = testing});
    for (int u = 0; u < USERS; u++) {
        struct reader *s = &c->readers[u];
        *s = c->readers[0];
        s->user = rig_user(&c->rig, NULL);
        s->program = rig_program(&c->rig, text, rows[u]);
        s->size = param_of(s, 1)->size;
        s->bindings[0].place.buffer = random_array(c, s->user, param_of(s, 0), 0);
        s->bindings[1].place.buffer = user_buffer(s->user, s->size);
        for (size_t i = 2; !u && i < vyre_program_param_count(executable_program(s->program)); i++)
            s->bindings[i].place =
                (struct place){random_array(c, s->user, param_of(s, i), offset), offset, true};
        user_expect(s->user, user_run(s->user, s->program, s->bindings), VYRE_OK);
        s->alone = result_of(s);
    }
}

static void queue_round(struct crowd *c) {
    for (struct reader *s = c->readers; s < c->readers + USERS; s++) {
        struct task tasks[] = {{TASK_FILL, .to = s->bindings[1].place, s->size},
                               {TASK_RUN, s->program, s->bindings,
                                vyre_program_param_count(executable_program(s->program))}};
        if (s->user->stream)
            user_submit(s->user, tasks, VYRE_LEN(tasks));
    }
}

static bool was_merged(const struct reader *s) {
    return user_expect(s->user, s->user->sent, VYRE_OK)->was_merged;
}

static void run_until_all_merge(struct crowd *c) {
    for (int round = 0, merged = 0; merged < USERS; round++) {
        ck_assert_int_lt(round, MOST_ROUNDS);
        uv_sleep(round ? 2 : 0);
        queue_round(c);
        merged = 0;
        for (int u = 0; u < USERS; u++)
            merged += was_merged(&c->readers[u]);
    }
}

static void expect_same_bits(const struct reader *s) {
    ck_assert_mem_eq(result_of(s), s->alone, s->size);
}

#define NOBODY_LIGHT "lead-us=900000000,credit-us=900000000"
// However loaded the machine, no command is too long to go among others'.
#define ROOMY "slice-us=600000,submission-us=600000,shared-slice-us=600000," NOBODY_LIGHT

// A launch whose first time included the driver's compiling goes alone, and so is measured again.
#define TIGHT "slice-us=300,submission-us=300,most-work=99999," NOBODY_LIGHT

// One for each program.
static const struct {
    const char *testing;
    size_t offset;
} cases[] = {
    {ROOMY}, {TIGHT ",encode-threads=2"}, {TIGHT, 6}, {TIGHT ",gpu-layouts"}, {ROOMY ",fallbacks"}};

START_TEST(a_job_has_the_same_bits_merged_as_alone) {
    struct crowd c;
    gather_crowd(&c, cases[_i].testing, programs[_i], cases[_i].offset);
    run_until_all_merge(&c);
    for (int u = 0; u < USERS; u++)
        expect_same_bits(&c.readers[u]);
    rig_stop(&c.rig);
}
END_TEST

START_TEST(a_nan_stays_in_its_own_rows) {
    struct crowd c;
    gather_crowd(&c, ROOMY, programs[0], 0);
    const struct reader *bad = &c.readers[1];
    struct task nans = {TASK_FILL, .to = bad->bindings[0].place, param_of(bad, 0)->size,
                        UINT32_MAX};
    user_submit(bad->user, &nans, 1);
    run_until_all_merge(&c);
    ck_assert(isnan(*(const float *)result_of(bad)));
    for (int u = 0; u < USERS; u++)
        if (u != 1)
            expect_same_bits(&c.readers[u]);
    rig_stop(&c.rig);
}
END_TEST

START_TEST(a_failed_check_fails_only_its_own_job) {
    struct crowd c;
    gather_crowd(&c, ROOMY,
                 "tensor t(x: in f32[N, 96], y: out f32[N, 50], w: in f32[96, 50])"
                 "{ check(x < 2); y = x @ w }",
                 0);
    run_until_all_merge(&c);
    struct user *bad = c.readers[2].user;
    user_expect(bad,
                user_write(bad, c.readers[2].bindings[0].place.buffer, &(float){3}, sizeof(float)),
                VYRE_OK);
    for (int round = 0; !bad->outcomes[bad->sent].was_merged; round++) {
        ck_assert_int_lt(round, MOST_ROUNDS);
        queue_round(&c);
        ck_assert_int_ne(user_wait(bad, bad->sent)->status, VYRE_OK);
        for (int u = 0; u < USERS; u++)
            if (u != 2)
                expect_same_bits(&c.readers[u]);
    }
    rig_stop(&c.rig);
}
END_TEST

static bool has_joined_a_merge(const struct reader *s) {
    return OWNER(s->user->stream->queue.first, struct job, link)->was_merged;
}

// Returns when the first two readers' jobs have joined a merge, and no job of their round has
// finished. If one finishes before that, it tries another round.
static void start_merged_round(struct crowd *c) {
    for (int round = 0; rig_stats(&c->rig).jobs_queued < USERS; round++) {
        ck_assert_int_lt(round, MOST_ROUNDS);
        rig_run_until(&c->rig, !rig_stats(&c->rig).jobs_queued);
        queue_round(c);
        rig_run_until(&c->rig, rig_stats(&c->rig).jobs_queued < USERS ||
                                   (has_joined_a_merge(&c->readers[0]) &&
                                    has_joined_a_merge(&c->readers[1])));
    }
}

// The merged matmul usually takes many submissions, so its members leave in the middle of it.
START_TEST(a_cancel_or_a_death_changes_nothing_for_the_others) {
    struct crowd c;
    gather_crowd(&c, TIGHT, wide, 0);
    run_until_all_merge(&c);
    start_merged_round(&c);
    user_leave(c.readers[0].user);
    struct user *cancelled = c.readers[1].user;
    stream_cancel(cancelled->stream, cancelled->sent, cancelled->sent);
    user_expect(cancelled, cancelled->sent, VYRE_E_CANCELLED);
    for (int u = 2; u < USERS; u++) {
        if (_i)
            user_leave(c.readers[u].user);
        else
            expect_same_bits(&c.readers[u]);
    }
    rig_stop(&c.rig);
}
END_TEST

START_TEST(only_the_same_published_array_is_merged) {
    struct crowd c;
    gather_crowd(&c, ROOMY, programs[0], 0);
    run_until_all_merge(&c);
    struct reader *private = &c.readers[0], *other = &c.readers[2];
    private->bindings[2].place.is_published = false;
    other->bindings[2].place.buffer = random_array(&c, other->user, param_of(other, 2), 0);
    user_expect(other->user, user_run(other->user, other->program, other->bindings), VYRE_OK);
    other->alone = result_of(other);
    for (int round = 0; round < 10; round++) {
        queue_round(&c);
        ck_assert(!was_merged(private) && !was_merged(other));
        for (int u = 0; u < USERS; u++)
            expect_same_bits(&c.readers[u]);
    }
    rig_stop(&c.rig);
}
END_TEST

START_TEST(the_members_pay_by_their_rows) {
    struct crowd c;
    gather_crowd(&c, ROOMY, wide, 0);
    // They might also merge in pairs, which would take more than one submission.
    for (uint64_t before = 0, round = 0; !round || rig_stats(&c.rig).interleaved != before + 1;
         round++) {
        ck_assert_uint_lt(round, MOST_ROUNDS);
        before = rig_stats(&c.rig).interleaved;
        run_until_all_merge(&c);
    }
    double ns[USERS];
    for (int u = 0; u < USERS; u++)
        ns[u] = (double)user_wait(c.readers[u].user, c.readers[u].user->sent)->device_ns;
    ck_assert_double_eq_tol(ns[2] / ns[0], 1, 0.25);
    ck_assert(ns[1] > 1.5 * ns[0] && ns[1] < 3.5 * ns[0]);
    rig_stop(&c.rig);
}
END_TEST

// While this is set, the heaps have no room for a large chunk, and no new block is ready.
static atomic_bool delays_blocks, is_delaying;
#define LARGE_BYTES (64 << 10)

// The linker's --wrap puts the second of each pair in the place of the first.
__typeof__(vyre_heap_allocate) take __asm__("__real_vyre_heap_allocate");
__typeof__(vyre_heap_allocate) take_if_small __asm__("__wrap_vyre_heap_allocate");
__typeof__(vyre_block_allocate) allocate __asm__("__real_vyre_block_allocate");
__typeof__(vyre_block_allocate) allocate_late __asm__("__wrap_vyre_block_allocate");

struct vyre_chunk *take_if_small(struct vyre_heap *heap, uint64_t size) {
    return delays_blocks && size >= LARGE_BYTES ? NULL : take(heap, size);
}

vyre_status allocate_late(struct vyre_device *device, enum vyre_memory_kind kind, uint64_t size,
                          struct vyre_block **out, struct vyre_error *error) {
    for (; delays_blocks; uv_sleep(1))
        is_delaying = true;
    return allocate(device, kind, size, out, error);
}

START_TEST(a_job_goes_on_when_a_pool_has_grown_for_a_merge) {
    struct crowd c;
    gather_crowd(&c, ROOMY, wide, 0);
    delays_blocks = true;
    for (int round = 0; !is_delaying; round++) {
        ck_assert_int_lt(round, MOST_ROUNDS);
        queue_round(&c);
        rig_run_until(&c.rig, !rig_stats(&c.rig).jobs_queued);
    }
    struct user *user = c.readers[0].user;
    user_buffer(user, LARGE_BYTES);
    uv_run(&c.rig.loop, UV_RUN_NOWAIT);
    delays_blocks = false;
    user_expect(user, user->sent, VYRE_OK);
    rig_stop(&c.rig);
}
END_TEST

// The others always have more jobs queued, and they and the first user have the same weights.
START_TEST(a_light_job_is_not_slowed_by_a_merge_with_busy_ones) {
    enum { QUEUED = 200 };
    struct crowd c;
    gather_crowd(&c, ROOMY ",credit-us=50000,contention-ms=50,light-slice-us=600000", layer, 0);
    const struct reader *light = &c.readers[0];
    const struct user *busy = c.readers[1].user;
    user_leave(c.readers[2].user);
    // It is not first until the charges for the driver's compiling have evened out, and the others
    // do not merge until their plan has compiled. That plan has a row to spare for it.
    for (int in_a_row = 0; in_a_row < 4;) {
        ck_assert_uint_lt(busy->sent, MOST_ROUNDS);
        uint64_t enough_ns = user_usage(c.readers[1].user).device_ns + 100 * MILLISECOND;
        while (user_usage(c.readers[1].user).device_ns < enough_ns) {
            for (const struct reader *s = &c.readers[1]; s < c.readers + USERS; s += 2)
                while (s->user->sent < s->user->finished + QUEUED)
                    user_run(s->user, s->program, s->bindings);
            uv_run(&c.rig.loop, UV_RUN_ONCE);
        }
        user_run(light->user, light->program, light->bindings);
        bool others_merge = busy->outcomes[busy->finished].was_merged ||
                            busy->outcomes[busy->finished - 1].was_merged;
        in_a_row = !was_merged(light) && others_merge ? in_a_row + 1 : 0;
    }
    rig_stop(&c.rig);
}
END_TEST

// A job of several layers, each with its own part of the weights.
static void queue_layers(const struct reader *s, struct buffer *weights, int layers) {
    struct binding bindings[LAYERS][3];
    struct task tasks[LAYERS];
    for (int i = 0; i < layers; i++) {
        bindings[i][0] = s->bindings[i % 2];
        bindings[i][1] = s->bindings[1 - i % 2];
        bindings[i][2] = (struct binding)ON(weights, (uint64_t)i * param_of(s, 2)->size, true);
        tasks[i] = (struct task){TASK_RUN, s->program, bindings[i], 3};
    }
    user_submit(s->user, tasks, (size_t)layers);
}

// Two clients each wait for every result, and the second starts while the first is under way.
START_TEST(clients_that_start_at_different_times_fall_into_step) {
    enum { IN_A_ROW = 5 };
    struct crowd c;
    gather_crowd(&c, "slice-us=500,submission-us=500,most-work=99999", layer, 0);
    const struct reader *pair[] = {&c.readers[0], &c.readers[2]};
    struct buffer *weights = user_buffer(pair[0]->user, LAYERS * param_of(pair[0], 2)->size);
    user_wait(pair[0]->user, pair[0]->user->sent);
    int layers = _i ? LAYERS : 1, merged[2] = {0};
    uint64_t submissions = rig_stats(&c.rig).submissions;
    queue_layers(pair[0], weights, layers);
    rig_run_until(&c.rig, rig_stats(&c.rig).submissions > submissions);
    queue_layers(pair[1], weights, layers);
    while (VYRE_MIN(merged[0], merged[1]) < IN_A_ROW) {
        uv_run(&c.rig.loop, UV_RUN_ONCE);
        // They never send their jobs in the same iteration of the loop.
        for (int i = 0; i < 2; i++) {
            const struct user *user = pair[i]->user;
            if (user->finished < user->sent)
                continue;
            ck_assert_uint_lt(user->sent, MOST_ROUNDS);
            merged[i] = was_merged(pair[i]) ? merged[i] + 1 : 0;
            queue_layers(pair[i], weights, layers);
            uv_run(&c.rig.loop, UV_RUN_NOWAIT);
        }
    }
    // One that is left alone goes on at once.
    user_leave(pair[1]->user);
    user_expect(pair[0]->user, pair[0]->user->sent, VYRE_OK);
    rig_run_until(&c.rig, !rig_stats(&c.rig).jobs_queued);
    uv_run(&c.rig.loop, UV_RUN_NOWAIT);
    submissions = rig_stats(&c.rig).submissions;
    queue_layers(pair[0], weights, layers);
    uv_run(&c.rig.loop, UV_RUN_NOWAIT);
    ck_assert_uint_gt(rig_stats(&c.rig).submissions, submissions);
    rig_stop(&c.rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("merging");
    tcase_set_timeout(tests, 300);
    tcase_add_loop_test(tests, a_job_has_the_same_bits_merged_as_alone, 0, VYRE_LEN(cases));
    tcase_add_test(tests, a_nan_stays_in_its_own_rows);
    tcase_add_test(tests, a_failed_check_fails_only_its_own_job);
    tcase_add_loop_test(tests, a_cancel_or_a_death_changes_nothing_for_the_others, 0, 2);
    tcase_add_test(tests, only_the_same_published_array_is_merged);
    tcase_add_test(tests, a_job_goes_on_when_a_pool_has_grown_for_a_merge);
    tcase_add_test(tests, a_light_job_is_not_slowed_by_a_merge_with_busy_ones);
    tcase_add_test(tests, the_members_pay_by_their_rows);
    tcase_add_loop_test(tests, clients_that_start_at_different_times_fall_into_step, 0, 2);
    Suite *suite = suite_create("engine_merging");
    suite_add_tcase(suite, tests);
    return suite;
}
