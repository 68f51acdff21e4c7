// Compares the device with the interpreter on programs just large enough for each way in which the
// planner spreads work over a GPU.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SOFTMAX \
    "let e = exp(x - max(x, axis=1, keepdims=true)); y = e / sum(e, axis=1, keepdims=true)"
#define CENTRE "x - sum(x, axis=1, keepdims=true)"

// The inputs are small whole numbers, so only functions and quotients are inexact.
static const struct layout {
    const char *expected; // In the explanation.
    const char *params, *body;
    double tolerance; // Relative.
} layouts[] = {
    {"rows in registers", "x: in f32[2050, 128], y: out f32[2050, 128]", SOFTMAX, 1e-5},
    {"rows in registers", "x: in bf16[65, 4099], y: out bf16[65, 4099]", SOFTMAX, 0x1p-7},
    {"rows in registers", "x: inout i16[17, 16384]", "x = " CENTRE, 0},
    {"rows in registers", "x: in f32[3, 100001], y: out f32[3, 100001]", SOFTMAX, 1e-4},
    {"streaming rows", "x: inout i32[7, 40004]", "x = " CENTRE, 0},
    {"rows in registers", "x: in f32[1100000], y: out f32[]", "y = sum(x)", 0},
    {"columns", "x: in f16[2100, 130], y: out f16[130]", "y = sum(x, axis=0)", 0},
    {"columns", "x: inout i32[3, 700, 128]", "x = x - max(x, axis=1, keepdims=true)", 0},
    {"summing columns", "x: in f32[1030, 260], y: out f32[1030, 260], z: out f32[260]",
     "let c = " CENTRE "; y = c; z = sum(c * x, axis=0)", 0},
    {"transposed tiles", "x: in bf16[520, 504], y: out bf16[504, 520]", "y = transpose(x)", 0},
    {"transposed tiles", "x: inout u8[3, 301, 301]", "x = transpose(x, axes=[0, 2, 1]) + x", 0},
    {"product", "x: in f32[1500, 9], w: in f32[1400, 9], y: out f32[1500, 1400]",
     "y = x @ transpose(w)", 0},
    {"product", "x: in f16[40, 70, 33], w: in f16[40, 33, 68], y: inout f16[40, 70, 68]",
     "y = x @ w + y", 0},
    {"cumsum", "x: in i32[513, 4100], y: out i32[513, 4100]", "y = cumsum(x, reverse=true)", 0},
    {"sort", "x: in f32[2, 70000], y: out i64[2, 70000]", "y = argsort(x, descending=true)", 0},
};

static void assert_explains(const vyre_program *program, const char *expected) {
    vyre_client *client = device_connect();
    vyre_module *module;
    char *text;
    ck_assert_ok(vyre_module_load(client, program, &module, &error));
    ck_assert_ok(vyre_module_explain(module, &text, &error));
    ck_assert_msg(strstr(text, expected), "no '%s' in %.1000s", expected, text);
    free(text);
    vyre_disconnect(client);
}

START_TEST(each_layout_agrees_with_the_interpreter) {
    const struct layout *layout = &layouts[_i];
    char text[512];
    snprintf(text, sizeof text, "tensor t(%s) { %s }", layout->params, layout->body);
    struct host want = device_parse(text);
    assert_explains(want.program, layout->expected);
    host_fill_small(&want);
    struct host got = host_borrow(want.program, &want);
    host_interpret(&want);
    device_run(&got);
    host_assert_close(&got, &want, layout->tolerance, 0, text);
    host_destroy(&got);
    host_destroy(&want);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("layouts");
    tcase_add_loop_test(device_case(suite, "layouts", true),
                        each_layout_agrees_with_the_interpreter, 0, VYRE_LEN(layouts));
    return suite;
}
