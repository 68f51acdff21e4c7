// Runs text on the interpreter, to show that it means what the manual says.
#include "ir/base/math.h"
#include "tests/text/check_text.h"

#include <math.h>
#include <stdio.h>
#include <vyre/interpret.h>

// Each body leaves its answer in y[0], or in y for a tensor program. N is 8.
static const struct {
    const char *type, *body;
    double answer;
} kernels[] = {
    {"u32", "y[0] = 2 + 3 * 4 << 1 & 0xff | 1 ^ 3", 30},
    {"u32", "var a = 2; y[0] = a + 3 * 4 << 1 & 0xff | 1 ^ 3", 30},
    {"u32", "var a = 20; y[0] = a - 5 - 3 + a / 5 / 2", 14},
    {"bool", "var a = 6; y[0] = a & 3 == 2", 1},
    {"bool", "y[0] = true || false && false", 1},
    {"bool", "y[0] = !(N > 4) || N != 8", 0},
    {"i32", "y[0] = -7 / 2 * 10 + -7 % 2", -31},
    {"i8", "y[0] = -128", -128},
    {"u32", "y[0] = N - 9", 4294967295.0},
    {"i32", "y[0] = N - 9", -1},
    {"u32", "y[0] = ~0 >> 1", 2147483647},
    {"i32", "y[0] = ~0 >> 1", -1},
    {"u8", "y[0] = 200 + 100", 44},
    {"u8", "y[0] = 1024 / N", 128},
    {"u32", "y[0] = 1 / (N - 8)", 4294967295.0},
    {"u32", "y[0] = 1 << 33", 2},
    {"u64", "y[0] = 1 << 33", 8589934592.0},
    {"u64", "let big = 0x100000000; y[0] = big", 4294967296.0},
    {"f32", "y[0] = 1 / N", 0.125},
    {"f32", "y[0] = f32(1 / N)", 0},
    {"f32", "y[0] = sqrt(2 / N) * (1 << 4)", 8},
    {"f32", "y[0] = .5 + 1. + 25e-2", 1.75},
    {"f16", "y[0] = f16(0.1)", 0.0999755859375},
    {"f32", "y[0] = bitcast(f32, 0x40400000)", 3},
    {"f32", "y[0] = -inf", -INFINITY},
    {"f32", "y[0] = fmin(nan, 2) + fma(2, 3, 4.0)", 12},
    {"i32", "y[0] = where(N > 4, 1, 2)", 1},
    {"f32", "y[0] = clamp(relu(f32(N)), min=0, max=6)", 6},
    {"u32", "let half = N / 2; var a: u32[half + 1]; a[4] = 3; a[5] = 9; y[0] = a[4] + a[5]", 3},
    {"u32", "var a: u32; a += 5; a *= 3; a -= 1; y[0] = a; y[0] += 100", 114},
    {"u32", "for i in 0..N step 3 { y[0] += i }", 9},
    {"i32", "for i in N - 1..-1 step -1 { y[0] = y[0] * 2 + i }", 1538},
    {"u32", "for i in 0..N { if i == 1 { continue }; if i == 4 { break }; y[0] += i }", 5},
    {"u32", "var a = 1\nwhile a < 100 { a *= 3 }\ny[0] = a\nreturn\ny[0] = 0", 243},
    {"u32", "if N < 4 { y[0] = 1 } else if N < 9 { y[0] = 2 }\n\nelse { y[0] = 3 }; y[0] += 5", 7},
    {"u32", "let a = 1; if true { let a = a + 1; y[0] = a }; y[0] = y[0] * 10 + a", 21},
    {"u32", "let sum = 3; let step = 2; let in = 4; y[0] = (sum *\n step # why\n + in)", 10},
    {"u32", "let a = N < 4 && atomic_add(y, 0, 1) == 0; let b = N > 4 || (atomic_add(y, 0, 2) > 0)",
     0},
    {"u32", "if (N > 4 && atomic_add(y, 0, 1) == 0) || atomic_add(y, 0, 2) > 0 { y[0] += 10 }", 11},
};

static const struct {
    const char *body;
    double answer;
} tensors[] = {
    {"y = sum(f32(iota(shape=[N / 2, 2], axis=0)))", 12},
    {"let a = iota(shape=[N], dtype=f32); y = a @ a", 140},
    {"let values, _ = topk(iota(shape=N, dtype=f32), k=N / 4); y = prod(values)", 42},
    {"y = 3; y += 1", 1},
    {"var a = var(iota(shape=[4], dtype=f32)); y = a", 1.25},
    {"var a = y + 2; a = a * a; a += 1; y = a", 5},
    {"let w = y + 3; y = grad(w * w * w, w)", 27},
    {"let w = y + 3; let v = y + 5; let dw, dv = grad(w * v, w, v); y = dw * 10 + dv", 53},
    {"y = leaky_relu(y - 16, alpha=1 / N)", -2},
    {"let a = iota(shape=[1, 1], dtype=f32); let relu = a - 1\n"
     "y = sum(linear(relu, relu, bias=reshape(relu * 5, shape=[1]), activation=relu))",
     0},
    {"y = sum(twice(iota(shape=[N], dtype=f32)))", 56},
    {"y = sum(twice(twice(iota(shape=[3], dtype=f32), 10), factor=y + 0.5))", 15},
};

static double run(const char *text) {
    vyre_program *program = must_parse(text);
    uint64_t y = 0;
    float unused[8] = {0};
    struct vyre_host_argument arguments[] = {{.data = &y}, {.data = unused}};
    struct vyre_interpret_params params = {.arguments = arguments};
    ck_assert_int_eq(vyre_interpret(program, &params, NULL), VYRE_OK);
    vyre_type type = vyre_program_param(program, 0)->type;
    check_round_trip(program);
    vyre_program_destroy(program);
    return vyre_cell_to_double(type, vyre_cell_load(type, &y, 0));
}

START_TEST(kernel_gives_its_answer) {
    char text[512];
    snprintf(text, sizeof text, "kernel k(y: out %s[], x: in f32[N]) threads(1) group(1) {\n%s\n}",
             kernels[_i].type, kernels[_i].body);
    double got = run(text);
    ck_assert_msg(got == kernels[_i].answer, "%s gives %g", kernels[_i].body, got);
}

START_TEST(tensor_program_gives_its_answer) {
    char text[512];
    snprintf(text, sizeof text,
             "kernel twice(y: out f32[M], x: in f32[M], factor: f32 = 2) {\n"
             "    y[global_id.x] = x[global_id.x] * factor\n}\n"
             "tensor t(y: inout f32[], x: in f32[N]) {\n%s\n}",
             tensors[_i].body);
    double got = run(text);
    ck_assert_msg(got == tensors[_i].answer, "%s gives %g", tensors[_i].body, got);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("text: meaning");
    TCase *cases = tcase_create("meaning");
    tcase_add_loop_test(cases, kernel_gives_its_answer, 0, VYRE_LEN(kernels));
    tcase_add_loop_test(cases, tensor_program_gives_its_answer, 0, VYRE_LEN(tensors));
    suite_add_tcase(suite, cases);
    return suite;
}
