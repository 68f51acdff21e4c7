// Swapping: what survives it, who is swapped, and turns.
#include "daemon/engine/layers.h"
#include "ir/base/units.h"
#include "tests/engine/arrays.h"
#include "tests/support/random.h"

#include <stdlib.h>
#include <string.h>

#define MEMORY (4 * MIB)
#define PIECE (128 * KIB)
#define PIECES(percent) (MEMORY * (percent) / 100 / PIECE)
// Nothing counts as busy once its jobs have ended, and no block is freed by time.
#define NO_PATIENCE "patience-us=0,trim-ms=1000000"
// Only a review makes a recording's replays look at its buffers again.
#define NO_RECHECK "recheck-ms=1000000"

static struct user *start(struct rig *rig, const char *testing) {
    start_small(rig, MEMORY, 8 * MEMORY, testing);
    return rig_user(rig, NULL);
}

// Has all else leave the device.
static void push_out(struct user *user) {
    struct array large = array_create(user, MEMORY * 98 / 100 / KIB * KIB);
    array_destroy(&large);
}

START_TEST(data_that_is_only_read_is_copied_out_once) {
    struct rig rig;
    struct array models[3][PIECES(70)];
    struct user *user = start(&rig, NO_PATIENCE);
    for (int i = 0; i < 3; i++)
        arrays_create(user, models[i], PIECES(70), PIECE);
    uint64_t allocations = 0;
    for (int turn = 0; turn < 12; turn++) {
        allocations = turn == 6 ? surroundings.allocations : allocations;
        uint64_t tag = arrays_touch(user, models[turn % 3], PIECES(70), false);
        ck_assert_uint_gt(user_expect(user, tag, VYRE_OK)->swap_ns, 0);
        arrays_check(user, models[turn % 3], PIECES(70));
        ck_assert_uint_eq(user->outcomes[user->sent].swap_ns, 0);
    }
    struct account_usage usage = user_usage(user);
    ck_assert_uint_eq(usage.swap_out_bytes, usage.device_bytes);
    ck_assert_uint_gt(usage.swap_in_bytes, 3 * usage.device_bytes);
    ck_assert_uint_eq(usage.resident_bytes + usage.swapped_bytes, usage.device_bytes);
    ck_assert_uint_eq(rig_stats(&rig).swapped_bytes, usage.swapped_bytes);
    ck_assert_uint_eq(surroundings.allocations, allocations); // The slabs have stayed.
    ck_assert_uint_le(surroundings.most_allocated, MEMORY);
    for (int i = 0; i < 3; i++)
        arrays_destroy(models[i], PIECES(70));
    stop_small(&rig);
}
END_TEST

START_TEST(once_all_fits_again_swap_and_slabs_are_given_back) {
    struct rig rig;
    struct array arrays[PIECES(200)];
    struct user *user = start(&rig, "trim-ms=5");
    arrays_create(user, arrays, VYRE_LEN(arrays), PIECE);
    arrays_check(user, arrays, 1);
    arrays_destroy(arrays + 1, VYRE_LEN(arrays) - 1);
    rig_run_until(&rig,
                  !rig_stats(&rig).swap_held_bytes && rig_stats(&rig).allocated_bytes < 2 * PIECE);
    array_check(user, arrays);
    array_destroy(arrays);
    stop_small(&rig);
}
END_TEST

START_TEST(a_recording_follows_its_buffers_and_gets_new_scratch) {
    struct rig rig;
    struct user *user = start(&rig, NO_PATIENCE "," NO_RECHECK), *other = rig_user(&rig, NULL);
    struct array x = array_create(user, PIECE);
    // Enough commands for a secondary command buffer.
    struct task tasks[10];
    struct executable *program = rig_program(
        &rig, "tensor step(x: inout u32[N]) { x = x + 1 + u32(sum(cumsum(x | 1) * 2) & 1) }",
        x.length);
    struct binding binding = ON(x.buffer);
    for (size_t i = 0; i < VYRE_LEN(tasks); i++)
        tasks[i] = (struct task){TASK_RUN, program, &binding, 1};
    struct recording *recording = user_record(user, tasks, VYRE_LEN(tasks), 0);
    for (int round = 0; round < 4; round++) {
        for (int play = 0; play < 5; play++, x.first += VYRE_LEN(tasks))
            user_replay(user, recording, NULL, 0);
        array_check(user, &x);
        push_out(other);
        ck_assert_uint_eq(user_usage(user).swapped_bytes, PIECE);
    }
    ck_assert_uint_gt(rig_stats(&rig).scratch_bytes, 0);
    ck_assert_uint_eq(user_usage(user).swap_out_bytes, 4 * PIECE); // None of it was scratch.
    recording_unref(recording);
    array_destroy(&x);
    stop_small(&rig);
}
END_TEST

// The first account is the one that has been idle longest.
static const struct {
    struct account_limits first;
    unsigned first_percent;
    bool first_stays;
} choices[] = {
    {{0}, 40, false},
    {{0}, 20, true},
    {{.weight = 3}, 40, true},
    {{.priority = PRIORITY_HIGH}, 40, true},
    {{.priority = PRIORITY_LOW}, 20, false},
    {{.resident_bytes = MEMORY / 2}, 40, true},
};

START_TEST(victims_go_by_priority_then_share_then_idleness) {
    struct rig rig;
    struct array arrays[PIECES(120)];
    start_small(&rig, MEMORY, 8 * MEMORY, NO_PATIENCE);
    struct user *first = rig_user(&rig, &choices[_i].first), *second = rig_user(&rig, NULL);
    size_t own = PIECES(choices[_i].first_percent), both = PIECES(95);
    arrays_create(first, arrays, own, PIECE);
    arrays_create(second, arrays + own, both - own, PIECE);
    ck_assert_uint_eq(rig_stats(&rig).swap_held_bytes, 0);
    arrays_create(rig_user(&rig, NULL), arrays + both, 1, 3 * PIECE);
    ck_assert_int_eq(user_usage(first).swapped_bytes == 0, choices[_i].first_stays);
    ck_assert_int_eq(user_usage(second).swapped_bytes == 0, !choices[_i].first_stays);
    arrays_destroy(arrays, both + 1);
    stop_small(&rig);
}
END_TEST

START_TEST(a_buffer_that_is_only_replayed_counts_as_used) {
    enum { BYTES = MEMORY * 45 / 100 / KIB * KIB, APART_MS = 20 };
    struct rig rig;
    struct user *user = start(&rig, NO_PATIENCE ",recheck-ms=1"), *other = rig_user(&rig, NULL);
    struct array arrays[] = {array_create(user, BYTES), array_create(other, BYTES), {0}};
    struct recording *recording =
        user_record(user, &(struct task){TASK_READ, .from = {arrays->buffer}, .size = 4}, 1, 0);
    for (int round = 0; round < 3; round++) {
        uv_sleep(APART_MS);
        user_expect(other, arrays_touch(other, &arrays[1], 1, false), VYRE_OK);
        uv_sleep(APART_MS);
        user_expect(user, user_replay(user, recording, NULL, 0), VYRE_OK);
    }
    arrays[2] = array_create(rig_user(&rig, NULL), BYTES);
    ck_assert_uint_eq(user_usage(user).swapped_bytes, 0);
    ck_assert_uint_eq(user_usage(other).swapped_bytes, BYTES);
    recording_unref(recording);
    arrays_destroy(arrays, VYRE_LEN(arrays));
    stop_small(&rig);
}
END_TEST

START_TEST(only_a_job_that_could_never_fit_fails) {
    struct rig rig;
    struct array arrays[PIECES(150)], reserved[PIECES(50)];
    struct user *user = start(&rig, NO_PATIENCE);
    ck_assert_status(buffer_allocate(user->stream, 1, MEMORY, &arrays->buffer, &error),
                     VYRE_E_DEVICE_MEMORY);
    arrays_create(user, arrays, VYRE_LEN(arrays), PIECE);
    uint64_t tag = arrays_touch(user, arrays, PIECES(110), false);
    ck_assert(strstr(user_expect(user, tag, VYRE_E_DEVICE_MEMORY)->cause, "needs 4.4 MiB"));
    user_expect(user, arrays_touch(user, arrays, PIECES(98), false), VYRE_OK);

    struct user *owner = rig_user(&rig, &(struct account_limits){.resident_bytes = MEMORY / 2});
    arrays_create(owner, reserved, VYRE_LEN(reserved), PIECE);
    tag = arrays_touch(user, arrays, PIECES(60), false);
    ck_assert(strstr(user_expect(user, tag, VYRE_E_DEVICE_MEMORY)->cause, "cannot be swapped"));
    arrays_check(user, arrays, VYRE_LEN(arrays));
    user_expect(owner, arrays_touch(owner, arrays, PIECES(60), false), VYRE_E_DEVICE_MEMORY);
    ck_assert_uint_eq(user_usage(owner).swap_out_bytes, 0);
    arrays_destroy(reserved, VYRE_LEN(reserved));
    arrays_destroy(arrays, VYRE_LEN(arrays));
    stop_small(&rig);
}
END_TEST

START_TEST(a_job_whose_tasks_fit_only_apart_runs_one_at_a_time) {
    struct rig rig;
    struct array arrays[PIECES(150)];
    struct task tasks[VYRE_LEN(arrays) + 1] = {{TASK_FILL}};
    struct binding bindings[VYRE_LEN(arrays)][2];
    struct user *user = start(&rig, NO_PATIENCE);
    arrays_create(user, arrays, VYRE_LEN(arrays), PIECE);
    struct executable *add =
        rig_program(&rig, "tensor add(x: inout u32[N], by: u32) { x = x + by }", arrays->length);
    tasks->to.buffer = arrays->buffer; // A task with no commands.
    for (size_t i = 0; i < VYRE_LEN(arrays); i++) {
        bindings[i][0] = (struct binding)ON(arrays[i].buffer);
        bindings[i][1] = (struct binding){.scalar = 0, .from_slot = true};
        tasks[i + 1] = (struct task){TASK_RUN, add, bindings[i], 2};
        arrays[i].first += 5 + 7;
    }
    struct recording *recording = user_record(user, tasks, VYRE_LEN(tasks), 1);
    for (vyre_cell by = 5; by <= 7; by += 2)
        user_replay(user, recording, &by, 1);
    ck_assert_uint_gt(user_expect(user, user->sent, VYRE_OK)->swap_ns, 0);
    arrays_check(user, arrays, VYRE_LEN(arrays));
    recording_unref(recording);
    arrays_destroy(arrays, VYRE_LEN(arrays));
    stop_small(&rig);
}
END_TEST

// It counts in scratch, so it goes wrong if a pause loses that.
static const char count_up[] =
    "tensor turn(n: inout u32[N], stop: in u32[1]) {\n"
    "    let next = n + 1\n"
    "    n = next\n"
    "    repeat_if(all(stop == 0))\n"
    "}\n"
    "tensor run(x: in u32[N], stop: in u32[1], y: out u32[N]) { y = turn(x, stop) - x }\n";

static void assert_counted(struct user *user, struct buffer *y, size_t bytes) {
    const uint32_t *counts = user_read(user, y, 0, bytes);
    ck_assert(counts[0] > 3 && counts[0] < 100000);
    ck_assert_mem_eq(counts, counts + 1, bytes - 4);
}

START_TEST(a_long_job_pauses_for_others_and_then_goes_on) {
    enum { BYTES = MEMORY / 8 };
    struct rig rig;
    struct user *user = start(&rig, "recall-ms=1,patience-us=1000"), *other = rig_user(&rig, NULL);
    struct array x = array_create(user, BYTES);
    struct buffer *stop = user_buffer(user, 4), *y = user_buffer(user, BYTES);
    user_wait(user, user->sent);
    uint64_t used = user_usage(user).device_ns;
    uint64_t endless = user_run(user, rig_program(&rig, count_up, x.length),
                                BINDINGS(ON(x.buffer), ON(stop), ON(y)));
    for (int round = 0; round < 3; round++) {
        uint64_t submissions = rig_stats(&rig).submissions;
        rig_run_until(&rig, rig_stats(&rig).submissions > submissions + 30);
        push_out(other);
    }
    ck_assert(user->finished < endless && user_usage(user).device_ns > used);
    if (_i) {
        stream_cancel(user->stream, endless, endless);
        user_expect(user, endless, VYRE_E_CANCELLED);
    } else {
        user_write(other, stop, &(uint32_t){1}, 4);
        ck_assert_uint_gt(user_expect(user, endless, VYRE_OK)->swap_ns, 0);
        assert_counted(user, y, BYTES);
    }
    array_check(user, &x);
    array_destroy(&x);
    stop_small(&rig);
}
END_TEST

START_TEST(a_renewed_claim_keeps_its_buffers_until_its_job_pauses) {
    enum { BYTES = MEMORY / 8 };
    struct rig rig;
    struct user *user = start(&rig, NO_PATIENCE ",recall-ms=1," NO_RECHECK);
    struct user *other = rig_user(&rig, NULL);
    struct array x = array_create(user, BYTES);
    struct buffer *stop = user_buffer(user, 4), *y = user_buffer(user, BYTES);
    struct task task = {TASK_RUN, rig_program(&rig, count_up, x.length),
                        BINDINGS(ON(x.buffer), ON(stop), ON(y)), 3};
    struct recording *recording = user_record(user, &task, 1, 0);
    user_write(user, stop, &(uint32_t){1}, 4);
    for (int play = 0; play < 2; play++)
        user_expect(user, user_replay(user, recording, NULL, 0), VYRE_OK);
    user_write(user, stop, &(uint32_t){0}, 4);
    uint64_t endless = user_replay(user, recording, NULL, 0),
             submissions = rig_stats(&rig).submissions;
    rig_run_until(&rig, rig_stats(&rig).submissions > submissions + 30);
    ck_assert_ptr_nonnull(rig.engine->swapper.renewed.first);

    push_out(other);
    user_write(other, stop, &(uint32_t){1}, 4);
    ck_assert_uint_gt(user_expect(user, endless, VYRE_OK)->swap_ns, 0);
    assert_counted(user, y, BYTES);
    array_check(user, &x);
    recording_unref(recording);
    array_destroy(&x);
    stop_small(&rig);
}
END_TEST

// While this is not 0, it is the time, each reading advances it, and the device has no timestamps.
// So the number of jobs in a turn does not depend on how long any thread waits for a core.
static _Atomic uint64_t counted_ns;

// The linker's --wrap puts the second of each pair in the place of the first.
__typeof__(uv_hrtime) real_time __asm__("__real_uv_hrtime");
__typeof__(uv_hrtime) counted_time __asm__("__wrap_uv_hrtime");
__typeof__(vyre_command_queue_duration) duration __asm__("__real_vyre_command_queue_duration");
__typeof__(vyre_command_queue_duration)
    duration_unless_counted __asm__("__wrap_vyre_command_queue_duration");

uint64_t counted_time(void) {
    if (!counted_ns)
        return real_time();
    counted_ns += 50 * MICROSECOND;
    return counted_ns;
}

bool duration_unless_counted(const struct vyre_command_queue *queue, uint64_t serial, double *ns) {
    return !counted_ns && duration(queue, serial, ns);
}

// Two keep a job queued, each over 70% of the memory: in one job, or in a job for each array.
START_TEST(busy_streams_take_turns_by_weight) {
    enum { COUNT = PIECES(70), SWITCHES = 8 };
    struct rig rig;
    struct array arrays[2][COUNT];
    counted_ns = real_time();
    start_small(&rig, MEMORY, 8 * MEMORY, "patience-us=5000");
    struct user *users[] = {rig_user(&rig, &(struct account_limits){.weight = 4}),
                            rig_user(&rig, NULL)};
    for (int i = 0; i < 2; i++)
        arrays_create(users[i], arrays[i], COUNT, PIECE);
    uint64_t steps[2] = {0}, before = user_usage(users[1]).swap_in_bytes;
    while (user_usage(users[1]).swap_in_bytes < before + SWITCHES * MEMORY / 2 &&
           users[0]->sent < RIG_MAX_TAGS - 2 * COUNT) {
        for (int i = 0; i < 2; i++) {
            for (; users[i]->sent < users[i]->finished + 2; steps[i]++)
                arrays_touch(users[i], arrays[i] + (_i ? steps[i] % COUNT : 0), _i ? 1 : COUNT,
                             true);
        }
        uv_run(&rig.loop, UV_RUN_ONCE);
    }
    // Without turns, every use of an array would load it.
    uint64_t loads = user_usage(users[1]).swap_in_bytes / PIECE;
    ck_assert_uint_gt(steps[1] * (_i ? 1 : COUNT), 3 * loads);
    ck_assert_uint_gt(steps[0], 3 * steps[1] / 2);
    for (int i = 0; i < 2; i++) {
        user_expect(users[i], users[i]->sent, VYRE_OK);
        arrays_check(users[i], arrays[i], COUNT);
        arrays_destroy(arrays[i], COUNT);
    }
    stop_small(&rig);
    counted_ns = 0;
}
END_TEST

// The neighbours never stop, and can never have all their arrays on the device.
START_TEST(a_large_job_gets_its_room_among_streams_that_thrash) {
    enum { COUNT = PIECES(120), NEIGHBOURS = 3, LAST_TAG = RIG_MAX_TAGS - 200 };
    static struct array arrays[NEIGHBOURS][COUNT];
    struct rig rig;
    counted_ns = real_time();
    start_small(&rig, MEMORY, 16 * MEMORY, "patience-us=1000");
    struct user *user = rig_user(&rig, NULL);
    struct array large = array_create(user, MEMORY * (_i ? 95 : 60) / 100 / KIB * KIB);
    for (int i = 0; i < NEIGHBOURS; i++)
        arrays_create(rig_user(&rig, NULL), arrays[i], COUNT, PIECE);
    for (int jobs = 0; jobs < 4; uv_run(&rig.loop, UV_RUN_ONCE)) {
        for (struct user *other = user + 1; other <= user + NEIGHBOURS; other++) {
            ck_assert_uint_lt(other->sent, LAST_TAG);
            while (other->sent < other->finished + 2)
                arrays_touch(other, &arrays[other - user - 1][other->sent % COUNT], 1, true);
        }
        if (user->finished == user->sent && user_usage(user).swapped_bytes && ++jobs < 4)
            arrays_touch(user, &large, 1, false);
    }
    user_expect(user, user->sent, VYRE_OK);
    array_check(user, &large);
    array_destroy(&large);
    for (int i = 0; i < NEIGHBOURS; i++)
        arrays_destroy(arrays[i], COUNT);
    stop_small(&rig);
    counted_ns = 0;
}
END_TEST

// Each round stops the job one turn of the loop later.
START_TEST(a_cancel_or_a_death_during_moves_loses_nothing) {
    struct rig rig;
    struct array own[PIECES(70)], others[PIECES(70)];
    struct user *user = start(&rig, NO_PATIENCE), *other = rig_user(&rig, NULL);
    arrays_create(user, own, VYRE_LEN(own), PIECE);
    arrays_create(other, others, VYRE_LEN(others), PIECE);
    for (int turns = 0; turns < 24; turns++) {
        user_expect(other, arrays_touch(other, others, VYRE_LEN(others), true), VYRE_OK);
        uint64_t tag = arrays_touch(user, own, VYRE_LEN(own), false);
        for (int i = 0; i < turns / 2 && user->finished < tag; i++)
            uv_run(&rig.loop, UV_RUN_ONCE);
        if (turns % 2) {
            user_reconnect(user);
        } else {
            stream_cancel(user->stream, tag, tag);
            user_wait(user, tag);
        }
        arrays_check(other, others, VYRE_LEN(others));
        arrays_check(user, own, VYRE_LEN(own));
    }
    arrays_destroy(own, VYRE_LEN(own));
    arrays_destroy(others, VYRE_LEN(others));
    stop_small(&rig);
}
END_TEST

// --- At random

enum { USERS = 3, SLOTS = 48 };

static uint64_t any_size(struct random *random) {
    int64_t most = (int64_t)MEMORY >> ONE_OF(random, 2, 3, 4, 4, 6, 9, 9, 12);
    return (uint64_t)random_int(random, 1, most / 4) * 4;
}

// It needs as many arrays as fit the memory, or a part of it. Some that only read are cancelled.
static void touch_some(struct user *user, const struct array *arrays, struct random *random) {
    struct array chosen[SLOTS];
    size_t count = 0;
    uint64_t left = MEMORY * (uint64_t)ONE_OF(random, 10, 50, 80, 97) / 100;
    for (size_t i = 0, first = (size_t)random_int(random, 0, SLOTS); i < SLOTS; i++) {
        const struct array *array = &arrays[(first + i) % SLOTS];
        uint64_t bytes = vyre_round_up(4 * (uint64_t)array->length, VYRE_CHUNK_ALIGNMENT);
        if (array->buffer && bytes <= left) {
            left -= bytes;
            chosen[count++] = *array;
        }
    }
    bool writes = one_in(random, 2);
    uint64_t tag = arrays_touch(user, chosen, count, writes);
    if (writes || one_in(random, 2))
        return;
    for (int64_t turns = random_int(random, 0, 8); turns; turns--)
        uv_run(&user->rig->loop, UV_RUN_NOWAIT);
    stream_cancel(user->stream, tag, tag);
}

static void act(struct user *user, struct array *arrays, struct random *random) {
    struct array *array = &arrays[random_int(random, 0, SLOTS - 1)];
    struct vyre_error refusal;
    if (!array->buffer) {
        *array = array_try(user, any_size(random), &refusal);
        ck_assert(array->buffer || refusal.code == VYRE_E_DEVICE_MEMORY);
    } else if (one_in(random, 4)) {
        array_destroy(array);
    } else if (one_in(random, 4)) {
        array_change(user, array);
    } else if (one_in(random, 3)) {
        array_check(user, array);
    } else {
        touch_some(user, arrays, random);
    }
}

// With no swap, with too little for all that is asked for, and with plenty.
START_TEST(whatever_was_accepted_can_always_be_used) {
    static struct array arrays[USERS][SLOTS];
    struct rig rig;
    const char *seed = getenv("VYRE_SWAP_SEED");
    struct random random = {seed ? strtoull(seed, NULL, 10) : 1};
    uint64_t swap = (uint64_t[]){0, 2 * MEMORY, 16 * MEMORY}[_i];
    start_small(&rig, MEMORY, swap, "patience-us=100,trim-ms=20");
    for (int i = 0; i < USERS; i++)
        rig_user(&rig, &(struct account_limits){.memory_bytes = 100 * MEMORY});
    for (int step = 0; step < 600; step++) {
        int64_t i = random_int(&random, 0, USERS - 1);
        act(&rig.users[i], arrays[i], &random);
        ck_assert_uint_le(rig_stats(&rig).swap_held_bytes, swap);
    }
    for (int i = 0; i < USERS; i++) {
        for (uint64_t tag = 1; tag <= rig.users[i].sent; tag++)
            if (user_wait(&rig.users[i], tag)->status != VYRE_E_CANCELLED)
                user_expect(&rig.users[i], tag, VYRE_OK);
        for (struct array *array = arrays[i]; array < arrays[i] + SLOTS; array++)
            if (array->buffer)
                array_check(&rig.users[i], array);
    }
    ck_assert_uint_le(surroundings.most_allocated, MEMORY);
    for (int i = 0; i < USERS; i++)
        arrays_destroy(arrays[i], SLOTS);
    stop_small(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("swapping");
    tcase_add_test(tests, data_that_is_only_read_is_copied_out_once);
    tcase_add_test(tests, once_all_fits_again_swap_and_slabs_are_given_back);
    tcase_add_test(tests, a_recording_follows_its_buffers_and_gets_new_scratch);
    tcase_add_loop_test(tests, victims_go_by_priority_then_share_then_idleness, 0,
                        VYRE_LEN(choices));
    tcase_add_test(tests, a_buffer_that_is_only_replayed_counts_as_used);
    tcase_add_test(tests, only_a_job_that_could_never_fit_fails);
    tcase_add_test(tests, a_job_whose_tasks_fit_only_apart_runs_one_at_a_time);
    tcase_add_loop_test(tests, a_long_job_pauses_for_others_and_then_goes_on, 0, 2);
    tcase_add_test(tests, a_renewed_claim_keeps_its_buffers_until_its_job_pauses);
    tcase_add_loop_test(tests, busy_streams_take_turns_by_weight, 0, 2);
    tcase_add_loop_test(tests, a_large_job_gets_its_room_among_streams_that_thrash, 0, 2);
    tcase_add_test(tests, a_cancel_or_a_death_during_moves_loses_nothing);
    TCase *at_random = tcase_create("random");
    tcase_add_loop_test(at_random, whatever_was_accepted_can_always_be_used, 0, 3);
    Suite *suite = suite_create("engine_swapping");
    suite_add_tcase(suite, tests);
    suite_add_tcase(suite, at_random);
    return suite;
}
