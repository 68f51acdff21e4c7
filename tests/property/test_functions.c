// Measures the error of each float function on the device against double precision, and prints it.
// The bounds are those of docs/numerics.md.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/support/suite.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 1 << 17, X = 0, Y, RESULT };

static double rsqrt(double x) {
    return 1 / sqrt(x);
}

static double recip(double x) {
    return 1 / x;
}

static double divide(double x, double y) {
    return x / y;
}

static const struct function {
    const char *name;
    double (*unary)(double);
    double (*binary)(double, double);
    double ulps;
    double ulps_per_binade; // More, for each factor of 2 between the result and 1.
    double floor;           // Smaller results are held to the error of one this large.
} functions[] = {
    {"div", .binary = divide, .ulps = 2.5},
    {"rem", .binary = fmod},
    {"pow", .binary = pow, .ulps = 32, .ulps_per_binade = 8},
    {"recip", recip, .ulps = 1},
    {"sqrt", sqrt, .ulps = 3},
    {"rsqrt", rsqrt, .ulps = 3},
    {"exp", exp, .ulps = 4, .ulps_per_binade = 2},
    {"exp2", exp2, .ulps = 4, .ulps_per_binade = 2},
    {"log", log, .ulps = 12},
    {"log2", log2, .ulps = 8},
    {"sin", sin, .ulps = 3, .floor = 0x1p-10},
    {"cos", cos, .ulps = 3, .floor = 0x1p-10},
    {"tanh", tanh, .ulps = 12},
    {"erf", erf, .ulps = 8},
    {"floor", floor, .ulps = 0},
    {"ceil", ceil, .ulps = 0},
    {"round", rint, .ulps = 0},
};

// With either sign, and in every pair.
static const double edges[] = {0,      FLT_MIN, 0.5,    1,    1.5,     2,        2.5,
                               3,      6,       14,     21,   33,      88.5,     100,
                               127.75, 1e4,     0x1p24, 1e30, FLT_MAX, INFINITY, NAN};

static double edge(size_t i) {
    return i % 2 ? -edges[i / 2 % VYRE_LEN(edges)] : edges[i / 2 % VYRE_LEN(edges)];
}

// Spread over every binade, and dense where functions are most used.
static double some_argument(struct random *r) {
    static const double reaches[] = {1, 2, 8, 100};
    double sign = one_in(r, 2) ? 1 : -1;
    if (one_in(r, 3))
        return sign * ldexp(random_real(r, 1, 1.999), (int)random_int(r, -126, 127));
    double x = sign * random_real(r, 0, ANY_OF(r, reaches));
    return one_in(r, 16) ? rint(x) : x;
}

static struct host program_of(const struct function *f) {
    char text[256];
    snprintf(text, sizeof text,
             "kernel f(x: in f32[%d], y: in f32[%d], z: out f32[%d]) {"
             " let i = global_id.x; z[i] = %s(x[i]%s) }",
             POINTS, POINTS, POINTS, f->name, f->binary ? ", y[i]" : "");
    return host_parse(text);
}

static struct host evaluate(const struct function *f) {
    struct host host = program_of(f);
    struct random r = {1};
    size_t side = 2 * VYRE_LEN(edges);
    for (size_t i = 0; i < POINTS; i++) {
        host_set(&host, X, i, i < side * side ? edge(i) : some_argument(&r));
        host_set(&host, Y, i, i < side * side ? edge(i / side) : some_argument(&r));
    }
    device_run(&host);
    return host;
}

// In units in the last place of `want`.
static double error_of(const struct function *f, double got, double want) {
    if (isnan(got) || isnan(want))
        return isnan(got) && isnan(want) ? 0 : INFINITY;
    // An infinity is the step after the largest float, and subnormals may flush to zero.
    got = fmax(fmin(got, 0x1p128), -0x1p128);
    want = fmax(fmin(want, 0x1p128), -0x1p128);
    if (fabs(got) <= FLT_MIN && fabs(want) <= FLT_MIN)
        return 0;
    int binade = ilogb(fmax(fmin(fabs(want), FLT_MAX), fmax(f->floor, FLT_MIN)));
    return ldexp(fabs(got - want), FLT_MANT_DIG - 1 - binade);
}

START_TEST(errors_are_within_their_bounds) {
    const struct function *f = &functions[_i];
    struct host host = evaluate(f);
    double worst = 0, worst_near_1 = 0;
    for (size_t i = 0; i < POINTS; i++) {
        double x = host_get(&host, X, i), y = host_get(&host, Y, i),
               got = host_get(&host, RESULT, i);
        double want = f->binary ? f->binary(x, y) : f->unary(x), error = error_of(f, got, want);
        double binades = isnormal((float)want) ? fabs(log2(fabs(want))) : FLT_MAX_EXP;
        if (error > f->ulps + f->ulps_per_binade * binades)
            ck_abort_msg("%s of %.9g (and %.9g) is %.9g, not %.9g: off by %.1f ULP", f->name, x, y,
                         got, want, error);
        worst = fmax(worst, error);
        worst_near_1 = binades <= 4 ? fmax(worst_near_1, error) : worst_near_1;
    }
    printf("%-6s %6.2f ULP at worst, %5.2f for results from 1/16 to 16\n", f->name, worst,
           worst_near_1);
    fflush(stdout);
    host_destroy(&host);
}
END_TEST

// A GPU's rough reciprocal alone makes 1169 / 167 less than 7.
START_TEST(whole_quotients_are_exact) {
    struct host host = program_of(&functions[0]);
    struct random r = {1};
    for (size_t i = 0; i < POINTS; i++) {
        double y = ldexp((double)random_int(&r, 1, 4095), (int)random_int(&r, -90, 103));
        host_set(&host, X, i, y * (double)random_int(&r, -4095, 4095));
        host_set(&host, Y, i, y);
    }
    device_run(&host);
    for (size_t i = 0; i < POINTS; i++) {
        double x = host_get(&host, X, i), y = host_get(&host, Y, i);
        if (host_get(&host, RESULT, i) != x / y)
            ck_abort_msg("%.9g / %.9g is %.9g", x, y, host_get(&host, RESULT, i));
    }
    host_destroy(&host);
}
END_TEST

// If it fused, this would be the error of the rounded square, 2^-24.
START_TEST(the_setting_splits_fma) {
    struct host host = host_parse(
        "kernel f(x: in f32[1], y: in f32[1], z: out f32[1]) { z[0] = fma(x[0], x[0], y[0]) }");
    host_set(&host, X, 0, 1 + 0x1p-12);
    host_set(&host, Y, 0, -1 - 0x1p-11);
    device_run(&host);
    ck_assert_double_eq(host_get(&host, RESULT, 0), 0);
    host_destroy(&host);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("functions");
    TCase *cases[] = {device_case(suite, "functions", false),
                      device_split_fma_case(suite, "split-fma")};
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        tcase_add_loop_test(cases[i], errors_are_within_their_bounds, 0, VYRE_LEN(functions));
        tcase_add_test(cases[i], whole_quotients_are_exact);
    }
    if (!getenv("VYRE_TEST_SOCKET"))
        tcase_add_test(cases[1], the_setting_splits_fma);
    return suite;
}
