// Launches whose cost jumps far past their estimate, and the polls that end them.
#include "tests/engine/rig.h"

#include "daemon/engine/layers.h"
#include "vulkan/block.h"

#include <string.h>

#define LIMIT (300 * MILLISECOND)
// How late a busy or instrumented machine may be. The launches here would take minutes or hours.
#define ALLOWANCE (20 * SECOND)

#define HEAD                                                                     \
    "kernel surprise(flag: in u32[1], x: out f32[64]) threads(N) group(256) {\n" \
    "    var a = f32(global_id.x)\n"
#define TAIL "    if global_id.x < 64 || a == 12345.0 { x[global_id.x] = a }\n}\n"
#define TURNS(count) "for i in 0.." #count " { a = sin(a) + cos(a) }\n"
#define FOUR(text) text text text text

static const struct {
    const char *text;
    bool needs_flag;
    int64_t threads;
} surprises[] = {
#ifndef VYRE_SANITIZE_ADDRESS // There, the driver takes minutes to compile it.
    {HEAD "if flag[0] != 0 {\n" FOUR(TURNS(2000) TURNS(2000)) "}\n" TAIL, true, 64000000},
#endif
    {HEAD "if flag[0] != 0 {\n" TURNS(20000) "}\n" TAIL, true, 4000000},
    {HEAD "if global_id.x >= 4000000 + flag[0] {\n" TURNS(2000) "}\n" TAIL, false, 64000000},
    {HEAD "if flag[0] == 0 { return }\n" TURNS(2000) TAIL, true, 4000000},
    // It has a barrier, and leaves the poll no shared memory of its own.
    {HEAD "shared all: f32[8192]\n"
          "if flag[0] != 0 {\n" TURNS(
              2000) "}\n"
                    "all[local_id.x * 32] = a\nbarrier()\na = all[(255 - local_id.x) * 32]\n" TAIL,
     true, 4000000},
};

START_TEST(a_launch_that_becomes_costly_holds_a_neighbour_for_one_limit) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "time-limit-ms=600000"});
    struct user *user = rig_user(&rig, NULL), *neighbour = rig_user(&rig, NULL);
    struct buffer *flag = user_buffer(user, 4), *x = user_buffer(user, 256);
    struct buffer *y = user_buffer(neighbour, 4);
    struct executable *surprise = rig_program(&rig, surprises[_i].text, surprises[_i].threads);
    struct executable *advance = rig_program(&rig, rig_advance, 1);
    user_wait(neighbour, user_run(neighbour, advance, BINDINGS(ON(y), {.scalar = 1})));
    for (int call = 0; surprises[_i].needs_flag && call < 2; call++)
        user_expect(user, user_run(user, surprise, BINDINGS(ON(flag), ON(x))), VYRE_OK);

    account_set_limits(user->account, &(struct account_limits){.time_limit_ns = LIMIT});
    user_expect(user, user_write(user, flag, &(uint32_t){1}, 4), VYRE_OK);
    uint64_t tag = user_run(user, surprise, BINDINGS(ON(flag), ON(x)));
    // The job either meets its limit, or is cut into slices between which the neighbour goes on.
    for (int served = 0; served < 200 && user->finished < tag; served++) {
        uint64_t began = uv_hrtime();
        user_expect(neighbour, user_run(neighbour, advance, BINDINGS(ON(y), {.scalar = 1})),
                    VYRE_OK);
        ck_assert_uint_lt(uv_hrtime() - began, LIMIT + ALLOWANCE);
        uv_sleep(10);
    }
    stream_cancel(user->stream, tag, tag);
    vyre_status status = user_wait(user, tag)->status;
    ck_assert(status == VYRE_E_TIME_LIMIT || status == VYRE_E_CANCELLED);
    rig_stop(&rig);
}
END_TEST

// The account's own limit is long, so that only the scheduler sees these waves as slow.
START_TEST(no_submission_is_queued_behind_one_that_takes_much_of_the_limit) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "time-limit-ms=1"});
    struct user *user = rig_user(&rig, &(struct account_limits){.time_limit_ns = MINUTE});
    struct buffer *flag = user_buffer(user, 4), *x = user_buffer(user, 256);
    struct executable *slow = rig_program(&rig, HEAD TURNS(2000) TAIL, 64000000);
    user_expect(user, user->sent, VYRE_OK);
    uint64_t tag = user_run(user, slow, BINDINGS(ON(flag), ON(x)));
    const struct device_queue *queue = &rig.engine->scheduler.queues[QUEUE_LONG];
    for (uint64_t last = queue->retired + 6; queue->retired < last;) {
        uv_run(&rig.loop, UV_RUN_ONCE);
        ck_assert_uint_le(queue_depth(queue), 1);
    }
    stream_cancel(user->stream, tag, tag);
    user_expect(user, tag, VYRE_E_CANCELLED);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_loop_of_few_but_costly_instructions_meets_its_limit) {
    const char *text = "kernel zeroes(n: in u32[2], x: out f32[1]) groups(4) group(256) {\n"
                       "    var a = 1.0\n"
                       "    for i in 0..n[0] {\n"
                       "        var w: f32[4096]\n"
                       "        w[(i + local_id.x) % 4096] = a\n"
                       "        a = a + w[n[1]]\n"
                       "    }\n"
                       "    x[0] = a\n"
                       "}\n";
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, &(struct account_limits){.time_limit_ns = LIMIT});
    struct buffer *n = user_buffer(user, 8), *x = user_buffer(user, 4);
    struct executable *zeroes = rig_program(&rig, text, -1);
    ck_assert_ok(stream_compile(user->stream, ++user->sent, zeroes, &error));
    user_expect(user, user_write(user, n, &(uint32_t){1000000}, 4), VYRE_OK);
    uint64_t began = uv_hrtime();
    user_expect(user, user_run(user, zeroes, BINDINGS(ON(n), ON(x))), VYRE_E_TIME_LIMIT);
    ck_assert_uint_lt(uv_hrtime() - began, LIMIT + ALLOWANCE);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_poll_in_the_kernels_own_shared_memory_leaves_no_trace) {
    enum { N = 1024, TURNS_OF_LOOP = 20000 };
    const char *text = "kernel mirror(x: out u32[N], turns: u32) threads(N) group(256) {\n"
                       "    shared all: u32[8192]\n"
                       "    all[local_id.x] = global_id.x + all[8191]\n"
                       "    barrier()\n"
                       "    var v = all[255 - local_id.x]\n"
                       "    for i in 0..turns { v += all[0] + 1; barrier() }\n"
                       "    x[global_id.x] = v\n"
                       "}\n";
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(user, 4 * N);
    user_expect(
        user,
        user_run(user, rig_program(&rig, text, N), BINDINGS(ON(x), {.scalar = TURNS_OF_LOOP})),
        VYRE_OK);
    const uint32_t *words = user_read(user, x, 0, 4 * N);
    uint32_t right = 0;
    while (right < N && words[right] == (right ^ 255) + TURNS_OF_LOOP * (right / 256 * 256 + 1))
        right++;
    ck_assert_uint_eq(right, N);
    rig_stop(&rig);
}
END_TEST

#define ONE_GROUP "kernel k(x: inout u32[64]) groups(1) { var v = x[0]\n"
#define MANY_GROUPS "kernel k(x: inout u32[64]) groups(1000000) { var v = x[0]\n"
#define SHORT_LOOP "for i in 0..4000 { v = v * v + i }\n"
#define STORE "x[global_id.x] = v }"

static const struct {
    const char *text;
    bool at_start, in_loop;
} placements[] = {
    {"tensor t(x: in f32[30000000], y: out f32[30000000]) { y = erf(x) * 3.0 }", false, false},
    {ONE_GROUP SHORT_LOOP STORE, false, false},
    {MANY_GROUPS SHORT_LOOP STORE, false, false},
    {MANY_GROUPS "if v != 0 {\n" SHORT_LOOP "}\n" STORE, true, false},
    {MANY_GROUPS "if v == 0 { return }\n" SHORT_LOOP STORE, true, false},
    {MANY_GROUPS "while v != 0 { v = x[v] }\n" STORE, true, true},
    {MANY_GROUPS "atomic_add(x, v, 1) }", true, false},
    {ONE_GROUP FOUR(FOUR(SHORT_LOOP)) STORE, false, true},
    {ONE_GROUP "for i in 0..100 { var w: u32[1024]; w[v] = i; v += w[x[i]] }\n" STORE, false, true},
    {ONE_GROUP "for i in 0..100 { atomic_add(x, v, i) } }", false, true},
    {ONE_GROUP FOUR(FOUR(FOUR("atomic_or(x, 0, v)\natomic_or(x, 1, v)\natomic_or(x, 2, v)\n"))) "}",
     false, true},
    {"kernel k(x: inout u8[4]) groups(100) { atomic_add(x, 0, 1) }", false, true},
};

START_TEST(a_gpu_polls_where_cost_can_vary_or_a_thread_is_long) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct vyre_target target = rig.engine->compiler.target;
    target.is_cpu = target.cpu_layouts = target.cuts_loops = false;
    struct vyre_plan *plan = NULL;
    const vyre_program *program = rig_program(&rig, placements[_i].text, -1)->program;
    ck_assert_ok(vyre_plan_create(program, &target, NULL, &plan, &error));
    char *glsl = vyre_glsl_generate(plan->steps[0].kernel, &target);
    ck_assert_int_eq(strstr(glsl, "if (group_stops())") != NULL, placements[_i].at_start);
    ck_assert_int_eq(strstr(glsl, "thread_budget -= ") != NULL, placements[_i].in_loop);
    free(glsl);
    vyre_plan_destroy(plan);
    rig_stop(&rig);
}
END_TEST

START_TEST(the_stop_word_bypasses_the_cache_of_an_amd_gpu) {
    enum {
        LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
        MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
        UNCACHED =
            VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD | VK_MEMORY_PROPERTY_DEVICE_UNCACHED_BIT_AMD
    };
    struct vyre_adapter adapter = {.memory = {.memoryTypeCount = 6,
                                              .memoryTypes = {{LOCAL},
                                                              {MAPPED},
                                                              {LOCAL | MAPPED},
                                                              {LOCAL | UNCACHED},
                                                              {MAPPED | UNCACHED},
                                                              {LOCAL | MAPPED | UNCACHED}}}};
    uint32_t type;
    ck_assert(vyre_find_memory_type(&adapter, VYRE_MEMORY_ARGUMENTS, ~0u, &type) && type == 2);
    adapter.features.coherence.deviceCoherentMemory = VK_TRUE;
    ck_assert(vyre_find_memory_type(&adapter, VYRE_MEMORY_ARGUMENTS, ~0u, &type) && type == 5);
    ck_assert(vyre_find_memory_type(&adapter, VYRE_MEMORY_ARGUMENTS, 0x1f, &type) && type == 4);
    ck_assert(vyre_find_memory_type(&adapter, VYRE_MEMORY_DEVICE, ~0u, &type) && type == 0);
    ck_assert(vyre_find_memory_type(&adapter, VYRE_MEMORY_HOST, ~0u, &type) && type == 1);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("stopping");
    tcase_add_loop_test(tests, a_launch_that_becomes_costly_holds_a_neighbour_for_one_limit, 0,
                        VYRE_LEN(surprises));
    tcase_add_test(tests, no_submission_is_queued_behind_one_that_takes_much_of_the_limit);
    tcase_add_test(tests, a_loop_of_few_but_costly_instructions_meets_its_limit);
    tcase_add_test(tests, a_poll_in_the_kernels_own_shared_memory_leaves_no_trace);
    tcase_add_loop_test(tests, a_gpu_polls_where_cost_can_vary_or_a_thread_is_long, 0,
                        VYRE_LEN(placements));
    tcase_add_test(tests, the_stop_word_bypasses_the_cache_of_an_amd_gpu);
    Suite *suite = suite_create("engine_stopping");
    suite_add_tcase(suite, tests);
    return suite;
}
