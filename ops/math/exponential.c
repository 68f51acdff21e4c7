// Exponentials, logarithms and the hyperbolic functions.
#include "ops/math/real.h"

#include <math.h>

// The sum of x^k / (first + k * step)!, for k from 0 to count - 1.
static vyre_value factorial_series(vyre_builder *b, vyre_value x, int first, int step,
                                   size_t count) {
    double coefficients[10] = {0};
    for (size_t k = 0; k < count; k++)
        coefficients[k] = 1 / tgamma(first + (double)k * step + 1);
    return vyre_polynomial(b, x, coefficients, count);
}

static vyre_value exp_minus_1(vyre_builder *b, vyre_value x) {
    vyre_value near = vyre_mul(b, x, factorial_series(b, x, 1, 1, 10));
    vyre_value far = vyre_plus(b, vyre_exp_of_sum(b, x, VYRE_NO_VALUE), -1);
    return vyre_where(b, vyre_is_below(b, vyre_abs(b, x), 0.75), near, far);
}

// The exponent is scaled apart from the rest, so that a power of 10 gives a whole number.
static vyre_value common_log(vyre_builder *b, vyre_value x) {
    const double log10_2 = M_LN2 / M_LN10, short_log10_2 = 0x1.344p-2;
    vyre_value n = vyre_nearest_exponent(b, x);
    vyre_value rest = vyre_log2(b, vyre_mul(b, x, vyre_power_of_2(b, vyre_neg(b, n))));
    vyre_value small =
        vyre_sub(b, vyre_times(b, rest, -log10_2), vyre_times(b, n, log10_2 - short_log10_2));
    return vyre_sub(b, vyre_times(b, n, short_log10_2), small);
}

static vyre_value softplus(vyre_builder *b, vyre_value x) {
    return vyre_logaddexp(b, x, vyre_number(b, VYRE_F32, 0));
}

// (exp(x) + sign * exp(-x)) / 2, for x >= 0. exp(x) alone would overflow before the result does.
static vyre_value mean_of_exps(vyre_builder *b, vyre_value x, double sign) {
    vyre_value half = vyre_exp_of_sum(b, x, vyre_float(b, -M_LN2));
    return vyre_add(b, half, vyre_times(b, vyre_recip(b, half), sign / 4));
}

static vyre_value hyperbolic_sine(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_abs(b, x);
    vyre_value near = vyre_mul(b, x, factorial_series(b, vyre_square(b, x), 1, 2, 6));
    return vyre_where(b, vyre_is_below(b, size, 1), near,
                      vyre_flip(b, mean_of_exps(b, size, -1), x));
}

// The series is for the gradient, in which the two exponentials would cancel near 0.
static vyre_value hyperbolic_cosine(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_abs(b, x), near = factorial_series(b, vyre_square(b, x), 0, 2, 6);
    return vyre_where(b, vyre_is_below(b, size, 1), near, mean_of_exps(b, size, 1));
}

// log1p(excess), where 1 + excess tends to 2x. For a huge x, the excess may have overflowed.
static vyre_value log_of_about_twice(vyre_builder *b, vyre_value x, vyre_value excess) {
    vyre_value huge = vyre_is_above(b, x, 0x1p26);
    vyre_value y = vyre_log1p(b, vyre_where(b, huge, x, excess));
    return vyre_where(b, huge, vyre_plus(b, y, M_LN2), y);
}

static vyre_value inverse_sinh(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_flip(b, x, x), squared = vyre_square(b, x);
    vyre_value root = vyre_sqrt(b, vyre_plus(b, squared, 1));
    vyre_value excess = vyre_add(b, size, vyre_div(b, squared, vyre_plus(b, root, 1)));
    return vyre_flip(b, log_of_about_twice(b, size, excess), x);
}

static vyre_value inverse_cosh(vyre_builder *b, vyre_value x) {
    vyre_value less = vyre_plus(b, x, -1);
    vyre_value root = vyre_mul(b, vyre_sqrt(b, less), vyre_sqrt(b, vyre_plus(b, x, 1)));
    return log_of_about_twice(b, x, vyre_add(b, less, root));
}

static vyre_value inverse_tanh(vyre_builder *b, vyre_value x) {
    return vyre_times(b, vyre_sub(b, vyre_log1p(b, x), vyre_log1p(b, vyre_neg(b, x))), 0.5);
}

IN_F32(expm1_op, exp_minus_1)
IN_F32(log1p_op, vyre_log1p)
IN_F32(log10_op, common_log)
IN_F32(softplus_op, softplus)
BOTH_IN_F32(logaddexp_op, vyre_logaddexp)
IN_F32(sinh_op, hyperbolic_sine)
IN_F32(cosh_op, hyperbolic_cosine)
IN_F32(asinh_op, inverse_sinh)
IN_F32(acosh_op, inverse_cosh)
IN_F32(atanh_op, inverse_tanh)

#define FAMILY "math"

const struct vyre_definition vyre_exponential_ops[] = {
    OF_X(expm1, "exp(x) - 1, accurate near 0", "[1e-9,1]", "[1e-9,1.7183]"),
    OF_X(log1p, "log(1 + x), accurate near 0", "[1e-9,1]", "[1e-9,0.6931]"),
    OF_X(log10, "The logarithm to base 10", "[0.1,1000]", "[-1,3]"),
    OF_X(softplus, "log(1 + exp(x))", "[0,100]", "[0.6931,100]"),
    OF_A_AND_B(logaddexp, "log(exp(a) + exp(b))", "a=[0,100] b=100", "[100,100.6931]"),
    OF_X(sinh, "The hyperbolic sine", "[0,1]", "[0,1.1752]"),
    OF_X(cosh, "The hyperbolic cosine", "[0,1]", "[1,1.5431]"),
    OF_X(asinh, "The inverse of sinh", "[0,1]", "[0,0.8814]"),
    OF_X(acosh, "The inverse of cosh, for x >= 1", "[1,2]", "[0,1.317]"),
    OF_X(atanh, "The inverse of tanh", "[0,0.5]", "[0,0.5493]"),
    END_OF_OPS,
};
