// Numbers and sizes that have gone wrong in other GPU software, on a running daemon.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// --- Sizes

// Bytes, so that even the smallest binding holds them.
static const char *const long_launches[] = {
    "kernel k(y: out u8[34000001]) { y[global_id.x] = u8(global_id.x % 251) }",
    // Its grouping shows, so it keeps all of its 531,251 groups.
    "kernel k(y: out u8[34000001]) { let i = group_id.x * 64 + local_id.x; y[i] = u8(i % 251) }",
    "tensor t(y: out u8[34000001]) { y = u8(iota(shape=[34000001]) % 251) }",
};

START_TEST(every_one_of_34_million_elements_is_right) {
    struct host host = device_parse(long_launches[_i]);
    device_run(&host);
    const uint8_t *y = host.arguments[0].data;
    for (size_t i = 0, length = host_length(&host, 0); i < length; i++)
        if (y[i] != i % 251)
            ck_abort_msg("y[%zu] is %d", i, y[i]);
    host_destroy(&host);
}
END_TEST

// 136 MB, where some devices bind 128 MiB. Element i of y should be x[i], or x[N - 1 - i], plus 1.
static const struct {
    const char *body;
    bool reverses;
} oversized[] = {
    {"tensor t(x: in u32[34000000], y: out u32[34000000]) { y = x + 1 }", false},
    {"kernel k(x: in u32[34000000], y: out u32[34000000]) {"
     " y[global_id.x] = x[33999999 - global_id.x] + 1 }",
     true},
};

START_TEST(an_array_past_one_binding_is_whole) {
    struct host host = host_parse(oversized[_i].body);
    uint32_t *x = host.arguments[0].data, *y = host.arguments[1].data;
    uint32_t length = (uint32_t)host_length(&host, 0);
    for (uint32_t i = 0; i < length; i++)
        x[i] = i;
    device_run(&host);
    for (uint32_t i = 0; i < length; i++)
        if (y[i] != (oversized[_i].reverses ? length - i : i + 1))
            ck_abort_msg("y[%u] is %u", i, y[i]);
    host_destroy(&host);
}
END_TEST

// Each sums x. A tensor program must succeed, as its loops are the compiler's to keep short.
static const char *const long_loops[] = {
    "tensor t(x: in u32[100000], y: out u32[]) { y = sum(x) }",
    "kernel k(x: in u32[100000], y: out u32[]) threads(1) group(1) {"
    " var s = 0; for i in 0..100000 { s += x[i] }; y[0] = s }",
    "kernel k(x: in u32[100000], y: out u32[]) threads(1) group(1) {"
    " var s = 0; for i in 0..400 { for j in 0..250 { s += x[i * 250 + j] } }; y[0] = s }",
    "kernel k(x: in u32[100000], y: out u32[]) group(4) {"
    " var s = 0; var i = 0; while i < 100000 { s += x[i]; i += 1; barrier() }; y[local_id.x] = s }",
};

START_TEST(a_loop_cut_short_is_never_a_success) {
    struct host host = device_parse(long_loops[_i]);
    for (size_t i = 0; i < host_length(&host, 0); i++)
        host_set(&host, 0, i, 3);
    vyre_client *client = device_connect();
    struct vyre_error error;
    if (device_try(client, &host, NULL, &error) == VYRE_OK)
        ck_assert_uint_eq(host_cell(&host, 1, 0), 300000);
    else
        ck_assert_msg(vyre_program_level(host.program) == VYRE_KERNEL &&
                          strstr(error.cause, "loop"),
                      "%s", error.cause);
    vyre_disconnect(client);
    host_destroy(&host);
}
END_TEST

// --- Values

static const struct {
    const char *type, *expression;
    double x, y, want;
} values[] = {
    {"f32", "gelu(x)", -14, 0, 0},
    {"f32", "gelu(x)", 21, 0, 21},
    {"f32", "gelu(x, approximate=true)", -14, 0, 0},
    {"f32", "gelu(x, approximate=true)", 21, 0, 21},
    {"f16", "gelu(x, approximate=true)", 21, 0, 21},
    {"f32", "tanh(x)", 100, 0, 1},
    {"f32", "tanh(x)", -100, 0, -1},
    {"f32", "f32(x * 0 == 0) + f32(fma(0, y, 1) == 1)", NAN, INFINITY, 0},
    // Zeros whose sign a driver may think it knows.
    {"f32", "f32(f16(sqrt(x)))", -0.0, 0, 0},
    {"f32", "sign(1 / abs(sqrt(x)))", -0.0, 0, 1},
    {"f32", "sign(1 / sin(sqrt(x)))", -0.0, 0, -1},
    {"f32", "sign(1 / where(x < y, -0.0, 1.0))", 0, 1, -1},
    {"f32", "sign(1 / where(x < y, 0.0, -1.0))", 0, 1, 1},
    {"f32", "sign(1 / (x + 0))", -0.0, 0, 1},
    {"f32", "sign(1 / (0 - x))", 0, 0, 1},
    {"i32", "x + sum(cumsum(sum(slice(reshape(x, shape=[1]), start=0, stop=0), keepdims=true)))",
     100, 0, 100},
    {"i32", "x % y", -1, 768, -1},
    {"i32", "x % 768", -1, 0, -1},
    {"i32", "x % 512", -1, 0, -1},
    {"i32", "x % y", 7, -2, 1},
    {"i64", "x % y", -1, 768, -1},
    {"i8", "x % y", -128, -1, 0},
    {"i32", "x / y", INT32_MIN, -1, INT32_MIN},
    {"i32", "x / y", 5, 0, -1},
    {"i32", "i32(f32(x))", 0x1p24 + 1, 0, 0x1p24},
    {"i32", "i32(i64(x) < 5)", -43, 0, 1},
};

START_TEST(edge_values_have_their_defined_results) {
    char text[256];
    const char *type = values[_i].type;
    snprintf(text, sizeof text, "tensor t(x: in %s[], y: in %s[], z: out %s[]) { z = %s }", type,
             type, type, values[_i].expression);
    struct host host = device_parse(text);
    host_set(&host, 0, 0, values[_i].x);
    host_set(&host, 1, 0, values[_i].y);
    device_run(&host);
    ck_assert_double_eq_tol(host_get(&host, 2, 0), values[_i].want, 1e-5);
    host_destroy(&host);
}
END_TEST

// Each has a zero that the driver can work out, though the program spells none.
static const char *const deduced_zeros[] = {
    "shared s: f32[4]; let zero = s[9]",
    "var zero = 2.0; for i in 0..2 { zero -= 1.0 }",
};

START_TEST(nan_times_a_deduced_zero_is_nan) {
    char text[256];
    snprintf(text, sizeof text,
             "kernel k(x: in f32[1], y: out f32[1]) { %s; y[global_id.x] = x[0] * zero }",
             deduced_zeros[_i]);
    struct host host = device_parse(text);
    host_set(&host, 0, 0, NAN);
    device_run(&host);
    ck_assert_double_nan(host_get(&host, 1, 0));
    host_destroy(&host);
}
END_TEST

// Whether the interpreter and the device leave the same bits in parameter 1. Destroys both hosts.
static bool give_the_same_bits(struct host want, struct host got) {
    host_interpret(&want);
    device_run(&got);
    bool same = !memcmp(got.arguments[1].data, want.arguments[1].data, host_param(&got, 1)->size);
    host_destroy(&got);
    host_destroy(&want);
    return same;
}

// Each is 64 bits wide but made from fewer, and a driver may narrow the comparison that follows.
static const char *const widened[] = {
    "i64(i32(x))", "i64(u32(x))", "i64(i8(x))",       "i64(x < 0)", "clz(x)",
    "popcount(x)", "clz(u64(x))", "popcount(u64(x))", "sign(x)",    "u64(i32(x))",
};
static const char *const comparisons[] = {"< 0", "> 0", "< 5", ">= 5", "== 1"};

static struct host with_small_numbers(const char *text) {
    struct host host = device_parse(text);
    for (size_t i = 0; i < host_length(&host, 0); i++)
        host_set(&host, 0, i, (double)i - 64);
    return host;
}

START_TEST(widened_values_compare_with_constants) {
    char text[256];
    snprintf(text, sizeof text, "tensor t(x: in i64[128], y: out bool[128]) { y = %s %s }",
             widened[_i % VYRE_LEN(widened)], comparisons[_i / VYRE_LEN(widened)]);
    struct host want = with_small_numbers(text), got = with_small_numbers(text);
    ck_assert_msg(give_the_same_bits(want, got), "%s", text);
}
END_TEST

// Every 16-bit pattern, and f32 patterns that include subnormals and signalling NaNs.
static struct host with_all_patterns(const char *from, const char *to, const char *expression) {
    char text[256];
    snprintf(text, sizeof text, "tensor t(x: in %s[256, 256], y: out %s[256, 256]) { y = %s }",
             from, to, expression);
    struct host host = device_parse(text);
    bool is_narrow = vyre_type_size(host_param(&host, 0)->type) == 2;
    struct random r = {1};
    for (uint32_t i = 0; i <= UINT16_MAX; i++) {
        uint32_t low = (uint32_t)ONE_OF(&r, 0, 1, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff);
        if (is_narrow)
            ((uint16_t *)host.arguments[0].data)[i] = (uint16_t)i;
        else
            ((uint32_t *)host.arguments[0].data)[i] = i << 16 | low;
    }
    return host;
}

static const char *const float_types[] = {"f16", "bf16", "f32"};
static const char *const copies[] = {
    "x",
    "transpose(x)",
    "slice(pad(x, before=[1, 1], after=[0, 0]), start=[0, 0], stop=[256, 256])",
    "concat(slice(x, start=[9, 0], stop=[256, 256]), slice(x, start=[0, 0], stop=[9, 256]))",
    "gather(x, 255 - iota(shape=[256]))",
};

START_TEST(copies_keep_every_bit) {
    const char *type = float_types[_i % VYRE_LEN(float_types)];
    const char *copy = copies[_i / VYRE_LEN(float_types)];
    struct host want = with_all_patterns(type, type, copy),
                got = with_all_patterns(type, type, copy);
    ck_assert_msg(give_the_same_bits(want, got), "%s of %s", copy, type);
}
END_TEST

START_TEST(casts_round_and_saturate_exactly) {
    const char *to = vyre_type_name((vyre_type)_i);
    char cast[16];
    snprintf(cast, sizeof cast, "%s(x)", to);
    struct host want = with_all_patterns("f32", to, cast), got = with_all_patterns("f32", to, cast);
    host_interpret(&want);
    device_run(&got);
    for (size_t i = 0; i <= UINT16_MAX; i++) {
        float x = (float)host_get(&want, 0, i);
        bool both_nan = isnan(host_get(&got, 1, i)) && isnan(host_get(&want, 1, i));
        if (host_cell(&got, 1, i) != host_cell(&want, 1, i) && !both_nan &&
            fpclassify(x) != FP_SUBNORMAL)
            ck_abort_msg("%s(%.9g) is %.9g, not %.9g", to, x, host_get(&got, 1, i),
                         host_get(&want, 1, i));
    }
    host_destroy(&got);
    host_destroy(&want);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("numerics");
    TCase *tests = device_case(suite, "numerics", false);
    tcase_add_loop_test(tests, every_one_of_34_million_elements_is_right, 0,
                        VYRE_LEN(long_launches));
    tcase_add_loop_test(tests, an_array_past_one_binding_is_whole, 0, VYRE_LEN(oversized));
    tcase_add_loop_test(tests, a_loop_cut_short_is_never_a_success, 0, VYRE_LEN(long_loops));
    tcase_add_loop_test(tests, edge_values_have_their_defined_results, 0, VYRE_LEN(values));
    tcase_add_loop_test(tests, nan_times_a_deduced_zero_is_nan, 0, VYRE_LEN(deduced_zeros));
    tcase_add_loop_test(tests, widened_values_compare_with_constants, 0,
                        VYRE_LEN(widened) * VYRE_LEN(comparisons));
    tcase_add_loop_test(tests, copies_keep_every_bit, 0, VYRE_LEN(float_types) * VYRE_LEN(copies));
    tcase_add_loop_test(tests, casts_round_and_saturate_exactly, VYRE_BOOL, VYRE_F32);
    return suite;
}
