// Checks the gradient of each primitive against finite differences, and its corners by hand.
#include "ir/base/math.h"
#include "ir/builder/state.h"
#include "ir/program.h"
#include "tests/support/host.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <vyre/text.h>

// Arrays of three axes made from x and w, both f32[2, 3, 4] with elements between 0.5 and 1.5, and
// of the i32 k = 1.
static const char *const functions[] = {
    "-x + abs(w - 1)",
    "sqrt(x) * rsqrt(w) - recip(x)",
    "exp(x) + exp2(w)",
    "log(x) * log2(w)",
    "sin(x) * cos(w)",
    "tanh(x) + erf(w)",
    "x * (floor(w) + ceil(w) + round(w) + sign(w))",
    "x / w",
    "(x + 0.04) % (w * 0.001 + 0.3)",
    "pow(x, w) + pow(-w, 3)",
    "minimum(x, w) + 2 * maximum(x, w)",
    "fmin(x, w) + 2 * fmax(x, w)",
    "fma(x, w, x)",
    "where(x > w, x * x, w)",
    "x * ir.reduce(add, w, [1, 2])",
    "ir.reduce(mul, x, [2, 3]) + ir.reduce(maximum, w, [0, 2])",
    "ir.reduce(minimum, x * w, [0, 3])",
    "ir.reshape(x, [6, 1, 4]) * ir.reshape(w, [6, 4])",
    "ir.transpose(x, [1, 2, 0]) * ir.reshape(w, [3, 4, 2])",
    "ir.slice(x * w, [1, -1, 2, 2, 7, 1, 3, -2, 2])",
    "ir.pad(x, ir.reshape(ir.reduce(add, w - 1, [0, 3]), []), [1, 0, 0, 0, 2, 1, 0, 0, 2])",
    "ir.concat(x, ir.slice(w, [0, 1, 2, 0, 1, 1, 0, 1, 4]), [1])",
    "ir.update_slice(x, ir.slice(w, [0, 1, 1, 0, 1, 2, 0, 1, 3]), 1, 0, 1)",
    "ir.update_slice(x, w, k, -k, 2)",
    "ir.gather(x, ir.iota(i32, [0, 6]) / 2 * 2 - 2, [1]) + ir.reduce(add, x, [0, 3])",
    "ir.scatter_add(x, ir.iota(i32, [0, 4]) / 2 * 4, w, [2])",
    "ir.cumsum(x, [1, 0, 1]) * ir.cumsum(w, [2, 1, 0])",
    "ir.result(ir.sort(x, [1, 1]), [0]) * ir.result(ir.sort(w, [2, 0]), [0])",
    "ir.matmul(x, ir.reshape(w, [2, 4, 3]))",
    "exp(x) / ir.reduce(add, exp(x * w), [2, 3])",
    "x + ir.reduce(add, ir.slice(w, [0, 1, 2, 0, 1, 0, 0, 1, 4]), [1, 2])",
    "grad(ir.reduce(add, sin(x * w), [0, 3]), x)",
};

enum { X, W, LOSS, GRADIENTS, COUNT = 24 };

// The loss weighs each element differently, so that one in the wrong place shows.
static struct host with_gradients(const char *function) {
    char text[1024];
    snprintf(text, sizeof text,
             "tensor f(x: in f32[2, 3, 4], w: in f32[2, 3, 4], loss: out f32[],\n"
             "         dx: out f32[2, 3, 4], dw: out f32[2, 3, 4], k: i32 = 1) {\n"
             "let y = %s\n"
             "let weights = sin(7 * ir.cumsum(ir.cumsum(ir.cumsum(f32(y == y), [0, 0, 0]), "
             "[1, 0, 0]) + 0.3, [2, 0, 0]))\n"
             "let total = ir.reduce(add, y * weights, [0, 3])\n"
             "loss = ir.reshape(total, []); dx = grad(total, x); dw = grad(total, w)\n}",
             function);

    return host_parse(text);
}

static double loss_at(struct host *host, size_t param, size_t index, double value) {
    host_set(host, param, index, value);
    host_interpret(host);
    return host_get(host, LOSS, 0);
}

START_TEST(gradients_match_finite_differences) {
    const double step = 1.0 / 256;
    struct host host = with_gradients(functions[_i]);
    // No two are within two steps of each other or of a whole number, where functions have kinks.
    for (size_t i = 0; i < 2 * COUNT; i++)
        host_set(&host, i / COUNT, i % COUNT, 0.5 + ((double)(i * 29 % 48) + 0.5) / 48);
    for (size_t i = 0; i < 2 * COUNT; i++) {
        size_t param = i / COUNT, index = i % COUNT;
        double value = host_get(&host, param, index);
        double rise =
            loss_at(&host, param, index, value + step) - loss_at(&host, param, index, value - step);
        loss_at(&host, param, index, value);
        double got = host_get(&host, GRADIENTS + param, index), want = rise / (2 * step);
        ck_assert_msg(fabs(got - want) <= 2e-3 * (1 + fabs(want)), "%s: d%s[%zu] is %g, not %g",
                      functions[_i], host_param(&host, param)->name, index, got, want);
    }
    host_destroy(&host);
}
END_TEST

// Where finite differences say nothing: the gradient of the sum of a function of x, f32[4].
static const struct {
    const char *function;
    double x[4], want[4];
} corners[] = {
    {"ir.reduce(maximum, x, [0, 1])", {3, 1, 3, 2}, {0.5, 0, 0.5, 0}},
    {"ir.reduce(minimum, x, [0, 1])", {3, NAN, 1, 2}, {0, 1, 0, 0}},
    {"ir.reduce(mul, x, [0, 1])", {2, 0, 3, 4}, {0, 24, 0, 0}},
    {"ir.reduce(mul, x, [0, 1])", {2, 0, 3, 0}, {0, 0, 0, 0}},
    {"maximum(x, 1)", {0, 1, 2, INFINITY}, {0, 0.5, 1, 1}},
    {"fmin(x, 1)", {0, 1, 2, NAN}, {1, 0.5, 0, 0}},
    {"abs(x)", {-2, 0, 2, 0}, {-1, 0, 1, 0}},
    {"pow(x, 0.0) + pow(0.0, x + 1)", {0, 1, 2, 3}, {0, 0, 0, 0}},
    {"x * ir.detach(x)", {1, 2, 3, 4}, {1, 2, 3, 4}},
    {"f32(i32(x)) + bitcast(f32, x)", {1, 2, 3, 4}, {0, 0, 0, 0}},
    {"f32(bf16(x) * 3)", {1, 2, 3, 4}, {3, 3, 3, 3}},
    {"f32(ir.reduce(maximum, bf16(x) + 256, [0, 1]))", {0, 1, -8, -9}, {0.5, 0.5, 0, 0}},
};

START_TEST(corners_have_the_stated_gradients) {
    char text[256];
    snprintf(text, sizeof text,
             "tensor f(x: in f32[4], dx: out f32[4]) { dx = grad(ir.reduce(add, %s, [0, 1]), x) }",
             corners[_i].function);
    struct host host = host_parse(text);
    for (size_t i = 0; i < 4; i++)
        host_set(&host, 0, i, corners[_i].x[i]);
    host_interpret(&host);
    for (size_t i = 0; i < 4; i++)
        ck_assert_double_eq(host_get(&host, 1, i), corners[_i].want[i]);
    host_destroy(&host);
}
END_TEST

static vyre_value input(vyre_builder *b, const char *name) {
    return vyre_param_buffer(b, name, VYRE_IN, VYRE_F32, VYRE_SHAPE(2));
}

START_TEST(a_seed_weighs_an_array_and_intermediates_have_gradients) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "seeded");
    vyre_value x = input(b, "x"), middle = vyre_mul(b, x, vyre_int(b, 3)), gradients[2];
    vyre_gradients(b, vyre_mul(b, middle, middle), x, (vyre_value[]){x, middle}, 2, gradients);
    vyre_output(b, "dx", gradients[0]);
    vyre_output(b, "dmiddle", gradients[1]);
    struct host host = host_finish(b);
    host_set(&host, 0, 1, 2);
    host_interpret(&host);
    ck_assert(host_get(&host, 1, 1) == 72 && host_get(&host, 2, 1) == 24);
    host_destroy(&host);
}
END_TEST

START_TEST(only_the_path_to_the_variable_is_differentiated) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "path");
    vyre_value x = input(b, "x"), w = input(b, "w"), gradient;
    vyre_value y = vyre_mul(b, vyre_exp(b, x), vyre_sin(b, w));
    uint32_t before = vyre_instr_count(b);
    vyre_gradients(b, y, w, &x, 1, &gradient);
    ck_assert_uint_eq(vyre_instr_count(b) - before, 2); // seed * sin(w) * exp(x)
    vyre_builder_destroy(b);
}
END_TEST

START_TEST(a_call_is_refused_only_on_the_path) {
    struct host callee = host_parse("kernel k(a: inout f32[2]) { a[global_id.x] *= 2 }");
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "caller");
    vyre_value x = input(b, "x"), w = input(b, "w");
    vyre_value doubled = vyre_result(b, vyre_call(b, callee.program, &w), 0);
    vyre_value loss = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, x, doubled), 1);
    ck_assert(vyre_grad(b, loss, x) && !vyre_builder_error(b));
    ck_assert(!vyre_grad(b, loss, w));
    ck_assert_int_eq(vyre_builder_error(b)->code, VYRE_E_UNSUPPORTED);
    vyre_builder_destroy(b);
    host_destroy(&callee);
}
END_TEST

static const struct {
    const char *text;
    vyre_status code;
} refusals[] = {
    {"tensor f(x: in f32[2], y: out f32[2]) { y = grad(x, x) }", VYRE_E_SHAPE},
    {"tensor f(x: in i32[], y: out i32[]) { y = grad(f32(x), x) }", VYRE_E_TYPE},
    {"tensor f(x: in f32[], y: out f32[]) { y = grad(x > 0, x) }", VYRE_E_TYPE},
};

START_TEST(what_has_no_gradient_is_refused) {
    vyre_program *program;
    const char *text = refusals[_i].text;
    ck_assert_int_eq(vyre_parse_ir(text, strlen(text), NULL, 0, &program, NULL), refusals[_i].code);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("grad");
    tcase_add_loop_test(tests, gradients_match_finite_differences, 0, VYRE_LEN(functions));
    tcase_add_loop_test(tests, corners_have_the_stated_gradients, 0, VYRE_LEN(corners));
    tcase_add_test(tests, a_seed_weighs_an_array_and_intermediates_have_gradients);
    tcase_add_test(tests, only_the_path_to_the_variable_is_differentiated);
    tcase_add_test(tests, a_call_is_refused_only_on_the_path);
    tcase_add_loop_test(tests, what_has_no_gradient_is_refused, 0, VYRE_LEN(refusals));
    Suite *suite = suite_create("grad");
    suite_add_tcase(suite, tests);
    return suite;
}
