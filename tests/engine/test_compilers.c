// The workers that compile, and their children: limits, fairness, and work that nobody wants.
#include "tests/engine/rig.h"

#include "daemon/engine/layers.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define USERS 4

static struct compile_queue *queue_of(const struct user *user) {
    return user->stream->compile_queue;
}

static uint64_t compile(struct user *user, struct executable *program) {
    ck_assert_ok(stream_compile(user->stream, ++user->sent, program, &error));
    return user->sent;
}

// Returns once a compile of `user`'s is stuck on the reserved worker, whose child is suspended.
static pid_t get_stuck(struct user *user, uint64_t *tag) {
    struct rig *rig = user->rig;
    const struct compile_pool *pool = &rig->engine->compiler.pool;
    rig_run_until(rig, !pool->starting);
    pid_t child = pool->workers[0].child.pid;
    ck_assert(child > 0 && kill(child, SIGSTOP) == 0);
    // Its thread that compiles goes on until its main thread has been scheduled to take the signal.
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    *tag = compile(user, rig_variant(rig, 1, "x"));
    rig_run_until(rig, pool->workers[0].task && pool->workers[0].task->needs_child);
    return child;
}

// Leaves only the reserved worker, as if the others were all busy. Gives the size to restore.
static uint32_t keep_one_worker(struct rig *rig) {
    struct compile_pool *pool = &rig->engine->compiler.pool;
    rig_run_until(rig, !pool->starting);
    uint32_t size = pool->size;
    pool->size = 2;
    return size;
}

static void await_end(pid_t child) {
    while (kill(child, 0) == 0)
        uv_sleep(1);
}

START_TEST(a_compiler_that_hangs_or_dies_holds_up_nobody_else) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=600000"});
    struct user *unlucky = rig_user(&rig, NULL);
    uint64_t stuck;
    pid_t child = get_stuck(unlucky, &stuck);
    user_run_variant(rig_user(&rig, NULL), 2);
    ck_assert_uint_lt(unlucky->finished, stuck);
    ck_assert_int_eq(kill(child, SIGKILL), 0);
    user_expect(unlucky, stuck, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_slow_compile_gives_way_on_the_reserved_worker_and_is_done_later) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=100"});
    struct user *slow = rig_user(&rig, NULL);
    uint64_t stuck;
    pid_t child = get_stuck(slow, &stuck);
    uint32_t size = keep_one_worker(&rig);
    user_run_variant(rig_user(&rig, NULL), 2);
    await_end(child);
    user_expect(slow, stuck, VYRE_OK);
    rig.engine->compiler.pool.size = size;
    rig_stop(&rig);
}
END_TEST

START_TEST(a_compile_ends_when_nobody_waits_for_it) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "compile-limit-ms=6000000"});
    struct user *user = rig_user(&rig, NULL);
    uint64_t stuck;
    pid_t child = get_stuck(user, &stuck);
    stream_cancel(user->stream, stuck, stuck);
    user_expect(user, stuck, VYRE_E_CANCELLED);
    rig_run_until(&rig, !rig.engine->compiler.pool.running);
    await_end(child);
    user_run_variant(user, 1);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_compile_goes_on_while_anyone_waits_for_it) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=0"});
    struct user *first = rig_user(&rig, NULL), *second = rig_user(&rig, NULL);
    uint64_t stuck;
    pid_t child = get_stuck(first, &stuck);
    uint64_t same = compile(second, rig_variant(&rig, 1, "y"));
    stream_advance(second->stream);
    stream_cancel(first->stream, stuck, stuck);
    user_expect(first, stuck, VYRE_E_CANCELLED);
    uv_sleep(100);
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    user_expect(second, same, VYRE_OK);
    ck_assert_uint_eq(rig_stats(&rig).pipelines_compiled, 1);
    rig_stop(&rig);
}
END_TEST

static const struct {
    const char *setting, *words;
} limits[] = {{"compile-limit-ms=0", "limit of 0 s"}, {"compile-memory-mb=1", "limit of 1 MiB"}};

START_TEST(a_compile_past_a_limit_is_refused_with_the_limit) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = limits[_i].setting});
    struct user *user = rig_user(&rig, NULL);
    uint64_t tag = compile(user, rig_variant(&rig, 1, "x"));
    ck_assert_ptr_nonnull(strstr(user_expect(user, tag, VYRE_E_LIMIT)->cause, limits[_i].words));
    rig_stop(&rig);
}
END_TEST

START_TEST(a_flood_leaves_a_worker_to_others_and_cancelling_empties_its_queue) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *flood = rig_user(&rig, NULL), *other = rig_user(&rig, NULL);
    struct task tasks[29];
    const struct binding binding = ON(user_buffer(flood, 4));
    user_expect(flood, flood->sent, VYRE_OK);
    for (int i = 0; i < (int)VYRE_LEN(tasks); i++)
        tasks[i] = (struct task){.kind = TASK_RUN,
                                 .executable = rig_variant(&rig, i + 1, "x"),
                                 .bindings = &binding,
                                 .binding_count = 1};
    user_submit(flood, tasks, VYRE_LEN(tasks));
    stream_advance(flood->stream); // Without a turn of the loop, in which tasks would end.
    ck_assert_uint_gt(queue_of(flood)->queued, 0);
    uint64_t tag = compile(other, rig_variant(&rig, 30, "x"));
    stream_advance(other->stream);
    ck_assert_uint_eq(queue_of(other)->running, 1);

    stream_cancel(flood->stream, 0, UINT64_MAX);
    user_expect(flood, flood->sent, VYRE_E_CANCELLED);
    ck_assert_uint_eq(queue_of(flood)->queued, 0);
    user_expect(other, tag, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(children_start_two_at_a_time) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=600000"});
    struct user *unlucky = rig_user(&rig, NULL), *others[3];
    const struct compile_pool *pool = &rig.engine->compiler.pool;
    uint64_t stuck;
    pid_t child = get_stuck(unlucky, &stuck);
    for (int i = 0; i < (int)VYRE_LEN(others); i++) {
        others[i] = rig_user(&rig, NULL);
        compile(others[i], rig_variant(&rig, i + 2, "x"));
    }
    while (rig_stats(&rig).pipelines_compiled < VYRE_LEN(others)) {
        uv_run(&rig.loop, UV_RUN_ONCE);
        ck_assert_uint_le(pool->starting, 2);
    }
    for (size_t i = 0; i < VYRE_LEN(others); i++)
        user_expect(others[i], others[i]->sent, VYRE_OK);
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    user_expect(unlucky, stuck, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_driver_that_compiles_on_launch_does_so_in_the_child_after_a_disk_hit) {
    char folder[] = "/tmp/vyre-cache-XXXXXX", path[sizeof folder + 2];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.cache_dir = folder});
    user_run_variant(rig_user(&rig, NULL), 1);
    rig_stop(&rig);

    rig_start(&rig, &(struct engine_params){.cache_dir = folder});
    struct user *user = rig_user(&rig, NULL);
    uint64_t stuck;
    ck_assert_int_eq(kill(get_stuck(user, &stuck), SIGCONT), 0);
    user_expect(user, stuck, VYRE_OK);
    ck_assert_uint_eq(rig_stats(&rig).pipelines_from_disk, 1);
    rig_stop(&rig);

    glob_t files = {0};
    snprintf(path, sizeof path, "%s/*", folder);
    ck_assert(glob(path, 0, NULL, &files) == 0 && unlink(files.gl_pathv[0]) == 0);
    globfree(&files);
    ck_assert_int_eq(rmdir(folder), 0);
}
END_TEST

START_TEST(an_idle_child_ends_and_another_starts_when_it_is_needed) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "child-idle-ms=50,quick-compile-ms=600000"});
    struct user *unlucky = rig_user(&rig, NULL), *other = rig_user(&rig, NULL);
    struct compile_pool *pool = &rig.engine->compiler.pool;
    uint64_t stuck;
    pid_t child = get_stuck(unlucky, &stuck);
    for (int shift = 2; shift < 4; shift++) {
        user_run_variant(other, shift);
        const struct worker *worker = &pool->workers[1];
        rig_run_until(&rig, worker->state == WORKER_IDLE && worker->child_state == CHILD_ABSENT);
    }
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    user_expect(unlucky, stuck, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

// After a change of drivers, a new child finds no device like the one that the daemon opened.
START_TEST(a_child_compiles_for_no_other_device_or_driver) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct vyre_device_properties *device = (void *)rig.engine->env.properties;
    uint8_t *uuid = _i ? device->cache_uuid : (uint8_t *)device->info.uuid;
    user_run_variant(user, 1);
    rig_run_until(&rig, !rig.engine->compiler.pool.starting);
    uuid[0] ^= 1;
    for (uint32_t i = 0; i < rig.engine->compiler.pool.size; i++)
        child_kill(&rig.engine->compiler.pool.workers[i].child);
    uint64_t tag = compile(user, rig_variant(&rig, 2, "x"));
    ck_assert_ptr_nonnull(
        strstr(user_expect(user, tag, VYRE_E_NOT_FOUND)->cause, "open the device"));
    ck_assert_uint_eq(rig_stats(&rig).pipelines_compiled, 1);
    rig_stop(&rig);
}
END_TEST

// --- Plans

// A tensor program that is small enough for the reserved worker, but slow to plan.
static struct executable *slow_to_plan(struct rig *rig, int matmuls) {
    struct vyre_string text = {0};
    vyre_append(&text, "tensor chain(x: in f32[256, 256], y: out f32[256, 256]) {\n");
    for (int i = 0; i < matmuls; i++)
        vyre_append(&text, "let x = ir.matmul(x, x)\n");
    vyre_append(&text, "y = x }");
    struct executable *program = rig_program(rig, text.text, -1);
    vyre_string_free(&text);
    return program;
}

static uint64_t plan(struct user *user, struct executable *program, bool explains) {
    if (!explains)
        return compile(user, program);
    ck_assert_ok(stream_explain(user->stream, ++user->sent, program, false, &error));
    return user->sent;
}

// Until the loop turns again, a planner that needs more memory waits for it.
static struct compile_task *await_planner(struct rig *rig) {
    const struct worker *reserved = rig->engine->compiler.pool.workers;
    rig_run_until(rig, reserved->task);
    return reserved->task;
}

START_TEST(planning_ends_when_nobody_waits_for_it) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=0"});
    uint32_t size = keep_one_worker(&rig);
    struct user *user = rig_user(&rig, NULL);
    uint64_t tag = plan(user, slow_to_plan(&rig, 6000), _i);
    struct compile_task *task = await_planner(&rig);
    stream_cancel(user->stream, tag, tag);
    ck_assert(task->abandoned);
    user_expect(user, tag, VYRE_E_CANCELLED);
    rig_run_until(&rig, !rig.engine->compiler.pool.running);
    ck_assert_uint_eq(rig_stats(&rig).plans_made, 0);
    ck_assert_uint_eq(user_usage(user).host_bytes, 0);
    rig.engine->compiler.pool.size = size;
    rig_stop(&rig);
}
END_TEST

START_TEST(a_cancelled_explanation_leaves_the_queue) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=600000"});
    struct user *unlucky = rig_user(&rig, NULL), *user = rig_user(&rig, NULL);
    uint64_t stuck;
    pid_t child = get_stuck(unlucky, &stuck);
    uint32_t size = keep_one_worker(&rig);
    uint64_t tag = plan(user, rig_variant(&rig, 2, "x"), true);
    rig_run_until(&rig, queue_of(user)->queued);
    stream_cancel(user->stream, tag, tag);
    user_expect(user, tag, VYRE_E_CANCELLED);
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    user_expect(unlucky, stuck, VYRE_OK);
    rig.engine->compiler.pool.size = size;
    rig_stop(&rig);
}
END_TEST

START_TEST(planning_keeps_no_child_alive) {
    struct rig rig;
    rig_start(&rig,
              &(struct engine_params){.testing = "child-idle-ms=600000,quick-compile-ms=600000"});
    struct user *unlucky = rig_user(&rig, NULL), *other = rig_user(&rig, NULL);
    struct worker *worker = &rig.engine->compiler.pool.workers[1];
    uint64_t stuck;
    pid_t child = get_stuck(unlucky, &stuck);
    user_run_variant(other, 2);
    rig_run_until(&rig, worker->state == WORKER_IDLE);
    uint64_t compiled_at = worker->child_used_at, before = uv_hrtime();
    user_expect(other, plan(other, rig_variant(&rig, 3, "x"), true), VYRE_OK);
    ck_assert_uint_ge(worker->since, before);
    ck_assert_uint_eq(worker->child_used_at, compiled_at);
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    user_expect(unlucky, stuck, VYRE_OK);
    rig_stop(&rig);
}
END_TEST

START_TEST(slow_planning_gives_way_on_the_reserved_worker_and_is_done_later) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "quick-compile-ms=0"});
    uint32_t size = keep_one_worker(&rig);
    rig.engine->compiler.pool.child_start_ns = 0;
    struct user *slow = rig_user(&rig, NULL), *other = rig_user(&rig, NULL);
    uint64_t tag = plan(slow, slow_to_plan(&rig, 200), _i);
    await_planner(&rig);
    uint64_t quick = plan(other, rig_variant(&rig, 1, "x"), true);
    rig_run_until(&rig, queue_of(other)->queued);
    rig_run_until(&rig, !queue_of(other)->queued);
    ck_assert_uint_eq(queue_of(slow)->queued, 1);
    ck_assert_uint_eq(rig_stats(&rig).plans_made, 0);
    rig.engine->compiler.pool.size = size;
    user_expect(other, quick, VYRE_OK);
    const struct outcome *outcome = user_expect(slow, tag, VYRE_OK);
    ck_assert_uint_eq(rig_stats(&rig).plans_made, !_i);
    ck_assert(!_i || outcome->size > 200);
    rig_stop(&rig);
}
END_TEST

// --- Turns on the reserved worker

#define QUICK_NS (20 * MILLISECOND)
#define SLOW_NS (20 * SECOND) // No test waits for this.

// Stands for a compile of a known length, which starts from the beginning at each attempt.
struct mock {
    struct compile_task task;
    uint64_t ns;
    _Atomic unsigned attempts;
    bool done;
};

static void run_mock(struct compile_task *task) {
    struct mock *mock = OWNER(task, struct mock, task);
    mock->attempts++;
    uint64_t began = uv_hrtime();
    for (uint64_t ns = 0; ns < mock->ns && !task->unfinished; ns = uv_hrtime() - began) {
        task->unfinished = ns >= task->worker->child.yield_after_ns;
        uv_sleep(1);
    }
}

static void finish_mock(struct compile_task *task) {
    struct mock *mock = OWNER(task, struct mock, task);
    ck_assert_msg(task->abandoned || mock->ns < SLOW_NS, "a slow compile has run to its end");
    mock->done = true;
}

static void submit_mock(struct user *user, struct mock *mock, uint64_t size, uint64_t ns) {
    *mock = (struct mock){.task = {.run = run_mock,
                                   .done = finish_mock,
                                   .size = size,
                                   .compiles = true,
                                   .needs_child = true},
                          .ns = ns};
    compile_task_submit(&mock->task, queue_of(user));
}

static uint32_t start_with_one_worker(struct rig *rig) {
    rig_start(rig, &(struct engine_params){.testing = "quick-compile-ms=20"});
    compile_pool_dispatch(&rig->engine->compiler.pool);
    uint32_t size = keep_one_worker(rig);
    ck_assert_uint_gt(rig->engine->compiler.pool.child_start_ns, 0);
    rig->engine->compiler.pool.child_start_ns = 0; // Interrupting a mock kills no child.
    return size;
}

static void stop_with_mocks(struct rig *rig, uint32_t size, struct mock *mocks, size_t count) {
    struct compile_pool *pool = &rig->engine->compiler.pool;
    for (size_t i = 0; i < count; i++)
        compile_task_abandon(&mocks[i].task);
    rig_run_until(rig, !pool->running);
    pool->size = size;
    rig_stop(rig);
}

// The ordinary one is smaller or larger than the others, and has an account to itself or not.
START_TEST(slow_compiles_keep_no_ordinary_one_waiting_whatever_its_size) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct user *users[] = {rig_user(&rig, NULL), rig_user(&rig, NULL), rig_user(&rig, NULL)};
    struct mock slow[6], ordinary;
    for (size_t i = 0; i < VYRE_LEN(slow); i++)
        submit_mock(users[i % 2], &slow[i], 1000, SLOW_NS);
    rig_run_until(&rig, rig.engine->compiler.pool.workers[0].task != &slow[0].task);
    submit_mock(users[_i & 2], &ordinary, _i & 1 ? 1001 : 999, 5 * QUICK_NS);
    rig_run_until(&rig, ordinary.done);
    stop_with_mocks(&rig, size, slow, VYRE_LEN(slow));
}
END_TEST

// The ordinary one is either the smallest, or from the tenant that sent a job last.
START_TEST(an_ordinary_compile_does_not_wait_for_each_slow_one_to_be_tried) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct mock slow[USERS - 1], ordinary;
    struct user *users[USERS];
    for (size_t i = 0; i < USERS; i++) {
        users[i] = rig_user(&rig, NULL);
        user_buffer(users[i], 4);
        user_expect(users[i], users[i]->sent, VYRE_OK);
    }
    for (size_t i = 0; i < VYRE_LEN(slow); i++)
        submit_mock(users[_i ? i : i + 1], &slow[i], 1000, SLOW_NS);
    submit_mock(users[_i ? VYRE_LEN(slow) : 0], &ordinary, _i ? 1001 : 999, 0);
    rig_run_until(&rig, !ordinary.task.queue || ordinary.task.worker);
    size_t tried = 0;
    for (size_t i = 0; i < VYRE_LEN(slow); i++)
        tried += slow[i].task.attempted_ns > 0;
    ck_assert_uint_le(tried, 2); // The one that was running, and one more.
    stop_with_mocks(&rig, size, slow, VYRE_LEN(slow));
}
END_TEST

START_TEST(two_slow_compiles_run_iterations_that_double) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct user *users[] = {rig_user(&rig, NULL), rig_user(&rig, NULL)};
    struct mock slower, slow;
    submit_mock(users[0], &slow, _i & 1 ? 1001 : 999, 16 * QUICK_NS);
    submit_mock(users[_i / 2], &slower, 1000, SLOW_NS);
    rig_run_until(&rig, slow.done);
    ck_assert_uint_le(slow.attempts, 4);
    stop_with_mocks(&rig, size, &slower, 1);
}
END_TEST

START_TEST(a_tenant_gains_nothing_by_sending_ever_new_slow_compiles) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct user *flood = rig_user(&rig, NULL);
    struct mock slow[40], ordinary;
    submit_mock(rig_user(&rig, NULL), &ordinary, 1001, 5 * QUICK_NS);
    size_t count = 0;
    for (; !ordinary.done; count++) {
        ck_assert_uint_lt(count, VYRE_LEN(slow));
        submit_mock(flood, &slow[count], 1000, SLOW_NS);
        rig_run_until(&rig, slow[count].attempts || ordinary.done);
    }
    stop_with_mocks(&rig, size, slow, count);
}
END_TEST

START_TEST(a_tenant_that_holds_another_worker_is_slower_to_interrupt) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct user *served = rig_user(&rig, NULL);
    queue_of(served)->running++;
    struct mock ordinary, slow;
    submit_mock(rig_user(&rig, NULL), &ordinary, 1001, 5 * QUICK_NS);
    submit_mock(served, &slow, 1000, SLOW_NS);
    rig_run_until(&rig, ordinary.done);
    ck_assert_uint_eq(ordinary.attempts, 1);
    queue_of(served)->running--;
    stop_with_mocks(&rig, size, &slow, 1);
}
END_TEST

START_TEST(no_turn_is_shorter_than_the_start_of_a_child) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    rig.engine->compiler.pool.child_start_ns = SLOW_NS;
    struct mock first, second;
    submit_mock(rig_user(&rig, NULL), &first, 1001, 5 * QUICK_NS);
    submit_mock(rig_user(&rig, NULL), &second, 1000, 0);
    rig_run_until(&rig, first.done && second.done);
    ck_assert_uint_eq(first.attempts, 1);
    stop_with_mocks(&rig, size, NULL, 0);
}
END_TEST

START_TEST(the_kernels_of_one_program_seldom_interrupt_each_other) {
    struct rig rig;
    uint32_t size = start_with_one_worker(&rig);
    struct user *user = rig_user(&rig, NULL);
    struct mock kernels[10];
    for (size_t i = 0; i < VYRE_LEN(kernels); i++)
        submit_mock(user, &kernels[i], 1000, 2 * QUICK_NS);
    unsigned attempts = 0;
    for (size_t i = 0; i < VYRE_LEN(kernels); i++) {
        rig_run_until(&rig, kernels[i].done);
        attempts += kernels[i].attempts;
    }
    ck_assert_uint_le(attempts, VYRE_LEN(kernels) + 1);
    stop_with_mocks(&rig, size, NULL, 0);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("compilers");
    tcase_add_test(tests, a_compiler_that_hangs_or_dies_holds_up_nobody_else);
    tcase_add_test(tests, a_slow_compile_gives_way_on_the_reserved_worker_and_is_done_later);
    tcase_add_test(tests, a_compile_ends_when_nobody_waits_for_it);
    tcase_add_test(tests, a_compile_goes_on_while_anyone_waits_for_it);
    tcase_add_loop_test(tests, a_compile_past_a_limit_is_refused_with_the_limit, 0,
                        VYRE_LEN(limits));
    tcase_add_test(tests, a_flood_leaves_a_worker_to_others_and_cancelling_empties_its_queue);
    tcase_add_test(tests, children_start_two_at_a_time);
    tcase_add_test(tests, a_driver_that_compiles_on_launch_does_so_in_the_child_after_a_disk_hit);
    tcase_add_test(tests, an_idle_child_ends_and_another_starts_when_it_is_needed);
    tcase_add_loop_test(tests, a_child_compiles_for_no_other_device_or_driver, 0, 2);
    tcase_add_loop_test(tests, planning_ends_when_nobody_waits_for_it, 0, 2);
    tcase_add_test(tests, a_cancelled_explanation_leaves_the_queue);
    tcase_add_test(tests, planning_keeps_no_child_alive);
    tcase_add_loop_test(tests, slow_planning_gives_way_on_the_reserved_worker_and_is_done_later, 0,
                        2);
    TCase *turns = tcase_create("turns");
    tcase_add_loop_test(turns, slow_compiles_keep_no_ordinary_one_waiting_whatever_its_size, 0, 4);
    tcase_add_loop_test(turns, an_ordinary_compile_does_not_wait_for_each_slow_one_to_be_tried, 0,
                        2);
    tcase_add_loop_test(turns, two_slow_compiles_run_iterations_that_double, 0, 4);
    tcase_add_test(turns, a_tenant_gains_nothing_by_sending_ever_new_slow_compiles);
    tcase_add_test(turns, a_tenant_that_holds_another_worker_is_slower_to_interrupt);
    tcase_add_test(turns, no_turn_is_shorter_than_the_start_of_a_child);
    tcase_add_test(turns, the_kernels_of_one_program_seldom_interrupt_each_other);
    Suite *suite = suite_create("engine_compilers");
    suite_add_tcase(suite, tests);
    suite_add_tcase(suite, turns);
    return suite;
}
