// Checks the corners of each elementwise operation against the language's rules.
#include "ir/base/math.h"
#include "ir/scalar.h"
#include "tests/support/suite.h"

#include <math.h>

#define OP(id) VYRE_OP_##id

static const struct {
    vyre_opcode op;
    vyre_type type;
    int64_t x, y, want;
} integer_cases[] = {
    {OP(ADD), VYRE_I8, 127, 1, -128},
    {OP(SUB), VYRE_U16, 0, 1, 65535},
    {OP(MUL), VYRE_I64, INT64_MIN, -1, INT64_MIN},
    {OP(NEG), VYRE_U8, 1, 0, 255},
    {OP(ABS), VYRE_I32, INT32_MIN, 0, INT32_MIN},
    {OP(SIGN), VYRE_I16, -7, 0, -1},
    {OP(SIGN), VYRE_U64, -1, 0, 1},
    {OP(DIV), VYRE_I32, -7, 2, -3},
    {OP(DIV), VYRE_I32, 7, 0, -1},
    {OP(DIV), VYRE_U8, 7, 0, 255},
    {OP(DIV), VYRE_I8, -128, -1, -128},
    {OP(DIV), VYRE_I64, INT64_MIN, -1, INT64_MIN},
    {OP(DIV), VYRE_U64, -1, 2, INT64_MAX},
    {OP(REM), VYRE_I32, -1, 768, -1},
    {OP(REM), VYRE_I32, 7, -2, 1},
    {OP(REM), VYRE_I32, 7, 0, 0},
    {OP(REM), VYRE_I64, INT64_MIN, -1, 0},
    {OP(POW), VYRE_I32, -3, 3, -27},
    {OP(POW), VYRE_I32, 1, -1, 0},
    {OP(POW), VYRE_U8, 3, 6, 729 % 256},
    {OP(POW), VYRE_U32, 0, 0, 1},
    {OP(SHL), VYRE_U8, 3, 15, 128},
    {OP(SHL), VYRE_I32, 1, -1, INT32_MIN},
    {OP(SHR), VYRE_I16, -8, 17, -4},
    {OP(SHR), VYRE_U64, -1, 63, 1},
    {OP(POPCOUNT), VYRE_I8, -1, 0, 8},
    {OP(CLZ), VYRE_U16, 0, 0, 16},
    {OP(CLZ), VYRE_I8, 1, 0, 7},
    {OP(CLZ), VYRE_I32, -1, 0, 0},
    {OP(MUL_HIGH), VYRE_U32, UINT32_MAX, UINT32_MAX, UINT32_MAX - 1},
    {OP(MINIMUM), VYRE_U64, -1, 1, 1},
    {OP(MINIMUM), VYRE_I64, -1, 1, -1},
    {OP(MAXIMUM), VYRE_BOOL, 0, 1, 1},
    {OP(NOT), VYRE_BOOL, 1, 0, 0},
    {OP(NOT), VYRE_U8, 1, 0, 254},
};

START_TEST(integers_wrap_and_never_trap) {
    vyre_type type = integer_cases[_i].type;
    vyre_cell operands[] = {(vyre_cell)integer_cases[_i].x, (vyre_cell)integer_cases[_i].y};
    ck_assert_int_eq((int64_t)vyre_evaluate(integer_cases[_i].op, type, type, operands),
                     integer_cases[_i].want);
}
END_TEST

static const struct {
    vyre_opcode op;
    vyre_type to, from;
    double x, y, want;
} real_cases[] = {
    {OP(MINIMUM), VYRE_F32, VYRE_F32, 1, NAN, NAN},
    {OP(MAXIMUM), VYRE_F32, VYRE_F32, NAN, 1, NAN},
    {OP(FMIN), VYRE_F32, VYRE_F32, NAN, 1, 1},
    {OP(FMAX), VYRE_F32, VYRE_F32, 1, NAN, 1},
    {OP(SIGN), VYRE_F32, VYRE_F32, NAN, 0, NAN},
    {OP(ROUND), VYRE_F32, VYRE_F32, 2.5, 0, 2},
    {OP(ROUND), VYRE_F32, VYRE_F32, -3.5, 0, -4},
    {OP(ROUND), VYRE_F32, VYRE_F32, INFINITY, 0, INFINITY},
    {OP(REM), VYRE_F32, VYRE_F32, -5.5, 2, -1.5},
    {OP(POW), VYRE_F32, VYRE_F32, -2, 3, -8},
    {OP(POW), VYRE_F32, VYRE_F32, -2, 0.5, NAN},
    {OP(RSQRT), VYRE_F32, VYRE_F32, 0, 0, INFINITY},
    {OP(ADD), VYRE_BF16, VYRE_BF16, 256, 1, 257},
    {OP(EQ), VYRE_BOOL, VYRE_F32, -0.0, 0, 1},
    {OP(NE), VYRE_BOOL, VYRE_F32, NAN, NAN, 1},
    {OP(GE), VYRE_BOOL, VYRE_F32, NAN, 0, 0},
    {OP(LT), VYRE_BOOL, VYRE_I8, -1, 0, 1},
    {OP(CAST), VYRE_BF16, VYRE_BF16, 257, 0, 256},
    {OP(CAST), VYRE_F16, VYRE_I32, 2051, 0, 2052},
    {OP(CAST), VYRE_F16, VYRE_F32, 65520, 0, INFINITY},
    {OP(CAST), VYRE_I8, VYRE_F32, -1e9, 0, -128},
    {OP(CAST), VYRE_U32, VYRE_F32, -0.9, 0, 0},
    {OP(CAST), VYRE_I64, VYRE_F32, NAN, 0, 0},
    {OP(CAST), VYRE_U8, VYRE_I32, -1, 0, 255},
    {OP(CAST), VYRE_BOOL, VYRE_I32, 256, 0, 1},
    {OP(CAST), VYRE_BOOL, VYRE_F32, -0.0, 0, 0},
    {OP(CAST), VYRE_BOOL, VYRE_F32, NAN, 0, 1},
    {OP(BITCAST), VYRE_U16, VYRE_F16, 1, 0, 0x3c00},
    {OP(BITCAST), VYRE_I32, VYRE_F32, -0.0, 0, INT32_MIN},
};

START_TEST(floats_and_casts_follow_the_rules) {
    vyre_type to = real_cases[_i].to, from = real_cases[_i].from;
    vyre_cell operands[] = {vyre_cell_from_double(from, real_cases[_i].x),
                            vyre_cell_from_double(from, real_cases[_i].y)};
    double got = vyre_cell_to_double(to, vyre_evaluate(real_cases[_i].op, to, from, operands));
    double want = real_cases[_i].want;
    ck_assert_msg(isnan(want) ? isnan(got) : got == want, "%g, not %g", got, want);
}
END_TEST

START_TEST(a_wide_integer_is_rounded_once) {
    // Through a double it would first become a tie, and then round down.
    vyre_cell x = (UINT64_C(1) << 60) + (UINT64_C(1) << 36) + 1;
    vyre_cell y = vyre_evaluate(OP(CAST), VYRE_F32, VYRE_U64, &x);
    ck_assert_double_eq(vyre_cell_to_double(VYRE_F32, y), 0x1p60 + 0x1p37);
}
END_TEST

START_TEST(identities_change_nothing) {
    static const vyre_opcode ops[] = {OP(ADD), OP(MUL), OP(MINIMUM), OP(MAXIMUM)};
    static const double values[] = {-INFINITY, -3, 0, 5, INFINITY};
    vyre_type type = (vyre_type)_i;
    for (size_t i = 0; i < VYRE_LEN(ops) * VYRE_LEN(values); i++) {
        vyre_opcode op = ops[i % VYRE_LEN(ops)];
        vyre_cell operands[] = {vyre_identity(op, type),
                                vyre_cell_from_double(type, values[i / VYRE_LEN(ops)])};
        ck_assert_uint_eq(vyre_evaluate(op, type, type, operands), operands[1]);
    }
}
END_TEST

START_TEST(a_range_never_wraps) {
    ck_assert_uint_eq(vyre_trip_count(VYRE_U8, 250, 255, 100), 1);
    ck_assert_uint_eq(vyre_trip_count(VYRE_U32, 5, 5, 1), 0);
    ck_assert_uint_eq(vyre_trip_count(VYRE_U32, 0, 5, 0), 0);
    ck_assert_uint_eq(vyre_trip_count(VYRE_I32, 5, 0, (vyre_cell)-2), 3);
    ck_assert_uint_eq(vyre_trip_count(VYRE_I32, 0, 5, (vyre_cell)-2), 0);
    ck_assert_uint_eq(vyre_trip_count(VYRE_I64, (vyre_cell)INT64_MIN, INT64_MAX, 1), UINT64_MAX);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("scalar");
    tcase_add_loop_test(tests, integers_wrap_and_never_trap, 0, VYRE_LEN(integer_cases));
    tcase_add_loop_test(tests, floats_and_casts_follow_the_rules, 0, VYRE_LEN(real_cases));
    tcase_add_test(tests, a_wide_integer_is_rounded_once);
    tcase_add_loop_test(tests, identities_change_nothing, VYRE_BOOL, VYRE_TYPE_COUNT);
    tcase_add_test(tests, a_range_never_wraps);
    Suite *suite = suite_create("scalar");
    suite_add_tcase(suite, tests);
    return suite;
}
