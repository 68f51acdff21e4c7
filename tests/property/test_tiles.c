// Simulates matmuls and attention as GPUs get them, in tiles that a CPU device is never given.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/property/simulate.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

#define DEVICE(shared, subgroup, matrix, cpu)                                               \
    {                                                                                       \
        .max_group_size = 1024, .max_shared_bytes = (shared) << 10, .max_bindings = 30,     \
        .max_binding_bytes = UINT32_MAX, .binding_alignment = 16, .max_constants = 32,      \
        .subgroup_size = (subgroup), .matrix_size = (matrix), .f16_matrices = (matrix) > 0, \
        .bf16_matrices = (matrix) > 0, .f16_accumulators = (matrix) > 0, .is_cpu = (cpu)    \
    }
static const struct vyre_target usual = DEVICE(48, 32, 16, false), wide = DEVICE(64, 64, 16, false),
                                narrow = DEVICE(32, 16, 8, false), small = DEVICE(16, 32, 0, false);
// A GPU takes the longest steps only in matmuls that are too large to simulate.
static const struct vyre_target cpu = DEVICE(32, 8, 8, true);

#define MATMUL(type, x, w, y) "x: in " type x ", w: in " type w ", y: out " type y
#define ATTENTION(type, q, k, v, y) \
    "q: in " type q ", k: in " type k ", v: in " type v ", y: out " type y
#define MATRICES "cooperative matrices"

// The inputs are small whole numbers, so matmuls are exact.
static const struct tiles {
    const struct vyre_target *target;
    const char *layout, *params, *body;
    double tolerance;
} cases[] = {
    {&usual, "tiled", MATMUL("f32", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&usual, "tiled", MATMUL("f32", "[33, 17]", "[70, 33]", "[17, 70]"),
     "y = transpose(x) @ transpose(w)"},
    {&small, "tiled", MATMUL("f32", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&narrow, "tiled", MATMUL("i64", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&small, "tiled", MATMUL("i64", "[128, 17, 3]", "[128, 3, 17]", "[128, 17, 17]"), "y = x @ w"},
    {&usual, MATRICES, MATMUL("f16", "[35, 131]", "[131, 50]", "[35, 50]"), "y = x @ w + 1"},
    {&usual, MATRICES, MATMUL("bf16", "[72, 5]", "[70, 72]", "[5, 70]"),
     "y = transpose(x) @ transpose(w)"},
    {&wide, MATRICES, MATMUL("f16", "[35, 131]", "[24, 131]", "[35, 24]"), "y = x @ transpose(w)"},
    {&narrow, MATRICES, MATMUL("f16", "[35, 67]", "[67, 20]", "[35, 20]"), "y = x @ w"},
    {&cpu, MATRICES, MATMUL("f16", "[3, 1031]", "[1031, 33]", "[3, 33]"), "y = x @ w"},
    {&cpu, MATRICES, MATMUL("f16", "[3, 1031]", "[33, 1031]", "[3, 33]"), "y = x @ transpose(w)"},
    {&usual, MATRICES,
     ATTENTION("f16", "[1, 2, 70, 20]", "[1, 1, 170, 20]", "[1, 1, 170, 40]", "[1, 2, 70, 40]"),
     "y = attention(q, k, v, causal=true, offset=97, scale=1)", 4e-3},
    {&usual, MATRICES,
     ATTENTION("bf16", "[1, 1, 17, 128]", "[1, 1, 50, 128]", "[1, 1, 50, 128]", "[1, 1, 17, 128]"),
     "y = attention(q, k, v)", 3e-2},
    {&wide, MATRICES,
     ATTENTION("f16", "[1, 1, 40, 8]", "[1, 1, 45, 8]", "[1, 1, 45, 3]",
               "[1, 1, 40, 3], mask: in f16[40, 45]"),
     "y = attention(q, k, v, mask, causal=true, offset=-2)", 4e-3},
    {&usual, "a few keys",
     ATTENTION("f32", "[1, 2, 3, 24]", "[1, 1, 300, 24]", "[1, 1, 300, 5]", "[1, 2, 3, 5]"),
     "y = attention(q, k, v, causal=true, offset=280)", 1e-5},
    {&usual, "a few keys",
     ATTENTION("f16", "[1, 1, 1, 16]", "[1, 1, 4200, 16]", "[1, 1, 4200, 16]", "[1, 1, 1, 16]"),
     "y = attention(q, k, v, causal=true, offset=3000)", 2e-3},
};

static void assert_layout(const vyre_program *program, const struct tiles *tiles) {
    struct vyre_plan *plan;
    ck_assert_ok(vyre_plan_create(program, tiles->target, NULL, &plan, &error));
    bool found = false;
    for (const struct vyre_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        found |= step->layout && strstr(step->layout, tiles->layout);
    ck_assert_msg(found, "no step has '%s'", tiles->layout);
    vyre_plan_destroy(plan);
}

START_TEST(each_tiling_agrees_with_the_interpreter) {
    const struct tiles *tiles = &cases[_i];
    char text[512];
    snprintf(text, sizeof text, "tensor t(%s) { %s }", tiles->params, tiles->body);
    struct host want = device_parse(text);
    assert_layout(want.program, tiles);
    host_fill_small(&want);
    struct host got = host_borrow(want.program, &want);
    host_interpret(&want);
    ck_assert_ok(simulate(&got, tiles->target, &error));
    host_assert_close(&got, &want, 0, tiles->tolerance, text);
    host_destroy(&got);
    host_destroy(&want);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tiles");
    TCase *tests = tcase_create("tiles");
    tcase_set_timeout(tests, 300);
    tcase_add_loop_test(tests, each_tiling_agrees_with_the_interpreter, 0, VYRE_LEN(cases));
    suite_add_tcase(suite, tests);
    return suite;
}
