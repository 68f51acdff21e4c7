// Checks the interpreter against answers worked out by hand.
#include "ir/base/math.h"
#include "tests/support/host.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

enum { LENGTH = 6 };

// Each program has x = 1, 2, 3, 4, 5, 6, and should leave `want` in y.
struct example {
    const char *launch, *body;
    double want[LENGTH];
};

static const struct example kernels[] = {
    {"group(4)", "y[global_id.x] = x[i32(global_id.x) * 2 - 2]", {0, 1, 3, 5, 0, 0}},
    {"group(1, 2) groups(3)",
     "y[global_id.y * group_count.x + group_id.x] = f32(local_id.y * 10 + global_id.x)",
     {0, 1, 2, 10, 11, 12}},
    {"group(6)",
     "let t = local_id.x\n"
     "for i in 0..t { if i == 1 { continue }; if i == 4 { break }; y[t] += x[i] }",
     {0, 1, 1, 4, 8, 8}},
    {"group(6)",
     "let t = local_id.x\n var n = t\n"
     "while n > 1 { if t == 5 { return }; if n % 2 == 0 { n = n / 2 } else { n += 1 }; y[t] += 1 }",
     {0, 0, 1, 3, 2, 0}},
    {"threads(1) group(1)", "for i in 5..-1 step -2 { y[i] = y[i + 2] + 1 }", {0, 3, 0, 2, 0, 1}},
    {"group(3)",
     "shared s: f32[3]\n let t = local_id.x\n s[t] += x[global_id.x]\n barrier()\n"
     "y[global_id.x] = s[2 - t]",
     {3, 2, 1, 6, 5, 4}},
    {"group(6)",
     "for i in 0..2 { var a: f32[2]\n a[local_id.x] += 5\n y[local_id.x] += a[1] + a[2] }",
     {0, 10, 0, 0, 0, 0}},
    {"group(3)",
     "let v = x[global_id.x]\n y[global_id.x] = group_sum(v) * 10 + group_max(v) - group_min(v)",
     {62, 62, 62, 152, 152, 152}},
    {"group(6)", "y[local_id.x] = subgroup_sum(x[local_id.x])", {10, 10, 10, 10, 11, 11}},
    {"group(6)",
     "let t = local_id.x\n if t != 1 { y[t] = f32(subgroup_ballot(t != 2)) }",
     {9, 0, 9, 9, 3, 3}},
    {"group(6)",
     "y[local_id.x] = subgroup_shuffle(x[local_id.x], subgroup_lane() + 1)",
     {2, 3, 4, 1, 6, 0}},
    {"group(6)", "atomic_add(y, local_id.x / 2 * 5, x[local_id.x])", {3, 0, 0, 0, 0, 7}},
    {"threads(1) group(1)",
     "shared s: i32[1]\n y[0] = f32(atomic_min(s, 0, -4))\n"
     "y[1] = f32(atomic_compare_exchange(s, 0, 3, 9))\n"
     "y[2] = f32(atomic_compare_exchange(s, 0, -4, 7))\n y[3] = f32(atomic_exchange(s, 0, 2))\n"
     "y[4] = f32(atomic_add(s, 1, 5))\n y[5] = f32(s[0])",
     {0, -4, -4, 7, 0, 2}},
    {"threads(1) group(1)",
     "shared s: bf16[1]\n let v = bf16(256.0) + 1\n s[0] = v\n"
     "y[0] = f32(v - 1); y[1] = f32(s[0] - 1); y[2] = f32(bf16(v) - 1)",
     {256, 255, 255, 0, 0, 0}},
};

static const struct example blocks[] = {
    {"groups(2)",
     "let v = load(x, group_id.x, 3, 2)\n store(y, group_id.x * 3, 3, 1, v / min(v) + sum(v))",
     {10, 12, 14, 13, 14, 15}},
    {"groups(1)", "store(y, 6, 5, -1, load(x, -1, 5, 1) + f32(iota(5)))", {0, 0, 8, 6, 4, 2}},
    {"groups(1)", "store(y, 2, 6, 0, load(x, 0, 6, 1))", {0, 0, 6, 0, 0, 0}},
    {"groups(1)",
     "var v = load(x, 0, 2, 1)\n for i in 1..3 { v += load(x, 2 * i, 2, 1) }\n"
     "store(y, 0, 2, 1, v)\n y[5] = y[1]",
     {9, 12, 0, 0, 0, 12}},
};

// m is x as [2, 3].
static const struct example tensors[] = {
    {"", "let r = ir.transpose(m, [1, 0])", {1, 4, 2, 5, 3, 6}},
    {"", "let r = m - ir.reduce(maximum, m, [1, 2])", {-2, -1, 0, -2, -1, 0}},
    {"",
     "let r = m * ir.reduce(add, m, [0, 1]) + ir.iota(f32, [1, 2, 3])",
     {5, 15, 29, 20, 36, 56}},
    {"", "let r = ir.pad(ir.slice(x, [4, -3, 2]), 9.0, [1, 2, 1])", {9, 5, 9, 2, 9, 9}},
    {"",
     "let r = ir.concat(ir.slice(m, [0, 1, 2, 2, 1, 1]), ir.slice(m, [0, 1, 2, 0, 1, 2]), [1])",
     {3, 1, 2, 6, 4, 5}},
    {"", "let r = ir.update_slice(m, -m, -1, 2)", {1, 2, -4, 4, 5, 6}},
    {"", "let r = ir.gather(m, ir.iota(i32, [0, 3]) * 2 - 2, [1])", {0, 1, 3, 0, 4, 6}},
    {"", "let r = ir.scatter_add(x, ir.iota(i32, [0, 6]) / 2 * 5, x, [0])", {4, 2, 3, 4, 5, 13}},
    {"", "let r = ir.cumsum(m, [1, 1, 1])", {5, 3, 0, 11, 6, 0}},
    {"", "let r = ir.cumsum(m, [0, 0, 0])", {1, 2, 3, 5, 7, 9}},
    {"", "let r = f32(ir.result(ir.sort(sqrt(x % 3 - 1), [0, 1]), [1]))", {2, 5, 1, 4, 0, 3}},
    {"",
     "let r = ir.matmul(ir.matmul(m, ir.transpose(m, [1, 0])), m)",
     {142, 188, 234, 340, 449, 558}},
    {"", "let r = x + ir.reduce(mul, ir.slice(x, [0, 1, 0]), [0, 1])", {2, 3, 4, 5, 6, 7}},
};

static void check_example(const char *level, const struct example *example, const char *before,
                          const char *after) {
    char text[1024];
    snprintf(text, sizeof text, "%s p(x: in f32[6], y: out f32[6]) %s {\n%s\n%s\n%s\n}", level,
             example->launch, before, example->body, after);
    struct host host = host_parse(text);
    for (size_t i = 0; i < LENGTH; i++)
        host_set(&host, 0, i, (double)i + 1);
    ck_assert_int_eq(host_try(&host, (struct vyre_interpret_params){.subgroup_size = 4}, NULL),
                     VYRE_OK);
    for (size_t i = 0; i < LENGTH; i++)
        ck_assert_msg(host_get(&host, 1, i) == example->want[i], "y[%zu] is %g, not %g, in\n%s", i,
                      host_get(&host, 1, i), example->want[i], text);
    host_destroy(&host);
}

START_TEST(kernels_give_their_answers) {
    check_example("kernel", &kernels[_i], "", "");
}
END_TEST

START_TEST(blocks_give_their_answers) {
    check_example("block", &blocks[_i], "", "");
}
END_TEST

START_TEST(tensors_give_their_answers) {
    check_example("tensor", &tensors[_i], "let m = ir.reshape(x, [2, 3])",
                  "y = ir.reshape(r, [6])");
}
END_TEST

START_TEST(parameters_keep_their_first_value) {
    struct host host = host_parse("tensor swap(a: inout i32[], b: inout i32[], c: out i32[]) {"
                                  " a = a + 9; a = b; b = a }");
    for (size_t i = 0; i < 3; i++)
        host_set(&host, i, 0, (double)i + 1);
    host_interpret(&host);
    ck_assert(host_get(&host, 0, 0) == 2 && host_get(&host, 1, 0) == 1);
    ck_assert(host_get(&host, 2, 0) == 3);
    host_destroy(&host);
}
END_TEST

START_TEST(a_call_changes_nothing_in_place) {
    struct host callee = host_parse("kernel k(a: inout f32[2], b: out f32[2], s: f32 = 3.0) {"
                                    " a[global_id.x] *= s; b[1] = 1 }");
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "caller");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(2));
    vyre_value call = vyre_call(b, callee.program, (vyre_value[]){x, VYRE_NO_VALUE, VYRE_NO_VALUE});
    vyre_output(b, "y", vyre_fma(b, vyre_result(b, call, 0), x, vyre_result(b, call, 1)));
    struct host host = host_finish(b);
    host_set(&host, 0, 0, 2);
    host_set(&host, 0, 1, 5);
    host_interpret(&host);
    ck_assert(host_get(&host, 1, 0) == 12 && host_get(&host, 1, 1) == 76);
    host_destroy(&host);
    host_destroy(&callee);
}
END_TEST

// Lines 3 and 4 of a kernel, and what the report says, or NULL if there is no race.
static const struct {
    const char *first, *second, *report;
} races[] = {
    {"tile[t] = t", "y[t] = tile[t + 1]",
     "tile[1]: thread 1 writes it on line 3 and thread 0 reads it on line 4"},
    {"y[t] = tile[2]", "if t == 0 { tile[2] = 1 }",
     "tile[2]: thread 3 reads it on line 3 and thread 0 writes it on line 4"},
    {"tile[t / 2] = t", "", "tile[0]: thread 0 writes it on line 3 and thread 1 writes it"},
    {"atomic_add(tile, 3, 1)", "y[t] = tile[3]", "updates it atomically on line 3"},
    {"tile[t] = group_sum(t)", "y[t] = group_sum(t) + tile[0]", "tile[0]"},
    {"tile[t] = t; barrier()", "y[t] = tile[t + 1]", NULL},
    {"atomic_add(tile, 0, 1)", "atomic_max(tile, 0, t)", NULL},
    {"tile[t] = t; tile[9] = t", "y[t] = tile[t]", NULL},
};

START_TEST(races_are_reported) {
    char text[256];
    snprintf(text, sizeof text,
             "kernel k(y: out u32[4]) group(4) groups(2) {\n"
             "shared tile: u32[4]; let t = local_id.x\n%s\n%s\n}",
             races[_i].first, races[_i].second);
    struct host host = host_parse(text);
    struct vyre_error error = {0};
    ck_assert_int_eq(host_try(&host, (struct vyre_interpret_params){0}, &error),
                     races[_i].report ? VYRE_E_RACE : VYRE_OK);
    if (races[_i].report) {
        ck_assert_msg(strstr(error.cause, races[_i].report), "%s", error.cause);
        ck_assert_uint_eq(error.line, *races[_i].second ? 4 : 3);
    }
    host_destroy(&host);
}
END_TEST

START_TEST(an_endless_loop_is_stopped) {
    struct host host = host_parse("kernel k(y: out u32[1]) {\nwhile y[0] == 0 {}\n}");
    struct vyre_error error;
    ck_assert_int_eq(host_try(&host, (struct vyre_interpret_params){.max_turns = 100}, &error),
                     VYRE_E_TIME_LIMIT);
    ck_assert_uint_eq(error.line, 2);
    host_destroy(&host);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    struct host host = host_parse("kernel k(y: out u32[1]) {}");
    ck_assert_int_eq(host_try(&host, (struct vyre_interpret_params){.subgroup_size = 3}, NULL),
                     VYRE_E_ARGUMENT);
    struct vyre_interpret_params params = {.arguments = &(struct vyre_host_argument){0}};
    ck_assert_int_eq(vyre_interpret(host.program, &params, NULL), VYRE_E_ARGUMENT);
    ck_assert_int_eq(vyre_interpret(host.program, NULL, NULL), VYRE_E_ARGUMENT);
    host_destroy(&host);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("interpret");
    tcase_add_loop_test(tests, kernels_give_their_answers, 0, VYRE_LEN(kernels));
    tcase_add_loop_test(tests, blocks_give_their_answers, 0, VYRE_LEN(blocks));
    tcase_add_loop_test(tests, tensors_give_their_answers, 0, VYRE_LEN(tensors));
    tcase_add_test(tests, parameters_keep_their_first_value);
    tcase_add_test(tests, a_call_changes_nothing_in_place);
    tcase_add_loop_test(tests, races_are_reported, 0, VYRE_LEN(races));
    tcase_add_test(tests, an_endless_loop_is_stopped);
    tcase_add_test(tests, bad_arguments_are_refused);
    Suite *suite = suite_create("interpret");
    suite_add_tcase(suite, tests);
    return suite;
}
