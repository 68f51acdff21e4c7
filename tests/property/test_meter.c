// A quota can refuse the planner any of its allocations, so they are refused in turn: at first
// each, and then at widening steps.
#include "ir/base/math.h"
#include "ir/plan.h"
#include "tests/property/device.h"
#include "tests/property/sample.h"
#include "tests/support/suite.h"

enum { SAMPLES = 12 };

static const char *const heavy_programs[] = {
    "tensor t(x: in f16[300, 700], w: in f16[520, 700], y: inout f16[300, 520]) {"
    "    y = x @ transpose(w) + y }",
    "tensor t(x: in f32[1, 9000], w: in f32[9000, 70], y: out f32[1, 70]) { y = x @ w }",
    "tensor t(q: in f16[1, 2, 256, 64], k: in f16[1, 2, 256, 64], y: out f16[1, 2, 256, 64]) {"
    "    y = attention(q, k, k, causal=true) }",
    "tensor t(x: in i32[513, 4100], y: out i32[513, 4100]) { y = cumsum(x) }",
    "tensor t(x: in f32[2, 70000], y: out i64[2, 70000]) { y = argsort(x) }",
};

static const struct vyre_target gpu = {.max_group_size = 1024,
                                       .max_shared_bytes = 48 << 10,
                                       .max_bindings = 30,
                                       .max_binding_bytes = UINT32_MAX,
                                       .binding_alignment = 16,
                                       .max_constants = 32,
                                       .subgroup_size = 32,
                                       .atomic_64 = true,
                                       .shared_atomic_64 = true,
                                       .float16 = true,
                                       .matrix_size = 16,
                                       .f16_matrices = true};

struct miser {
    struct vyre_meter meter;
    uint64_t asked, refuses_at;
};

static bool ask(struct vyre_meter *meter, size_t needed) {
    (void)needed;
    struct miser *miser = (struct miser *)meter;
    return miser->asked++ != miser->refuses_at;
}

static void refuse_each(struct host *host) {
    for (uint64_t at = 0;; at += 1 + at / 32) {
        struct miser miser = {.meter.ask = ask, .refuses_at = at};
        struct vyre_target target = gpu;
        target.meter = &miser.meter;
        struct vyre_plan *plan;
        struct vyre_error why = {0};
        vyre_status status = vyre_plan_create(host->program, &target, NULL, &plan, &why);
        bool refused = miser.asked > at;
        if (status != (refused ? VYRE_E_HOST_MEMORY : VYRE_OK))
            ck_abort_msg("refusal %d gave %s: %s", (int)at, vyre_status_name(status), why.cause);
        ck_assert_uint_eq(miser.meter.used, plan ? plan->arena.total : 0);
        vyre_plan_destroy(plan);
        if (!refused)
            break;
    }
    host_destroy(host);
}

START_TEST(a_refusal_fails_a_random_program_cleanly) {
    const vyre_level levels[] = {VYRE_KERNEL, VYRE_BLOCK, VYRE_TENSOR};
    struct sample sample = sample_create((struct recipe){levels[_i % 3], 20, false}, (uint64_t)_i);
    refuse_each(&sample.host);
}
END_TEST

START_TEST(a_refusal_fails_a_heavy_primitive_cleanly) {
    struct host host = device_parse(heavy_programs[_i]);
    refuse_each(&host);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("meter");
    tcase_add_loop_test(tests, a_refusal_fails_a_random_program_cleanly, 0, SAMPLES);
    tcase_add_loop_test(tests, a_refusal_fails_a_heavy_primitive_cleanly, 0,
                        VYRE_LEN(heavy_programs));
    Suite *suite = suite_create("meter");
    suite_add_tcase(suite, tests);
    return suite;
}
