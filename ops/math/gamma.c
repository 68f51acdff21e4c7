// The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function.
#include "ops/math/real.h"

#include <math.h>

enum {
    ASYMPTOTIC = 4,     // From here on, the asymptotic series are accurate.
    DIRECT_TERMS = 4,   // Of zeta's sum. The Euler-Maclaurin formula gives the rest.
    HIGHEST_ORDER = 64, // Of polygamma, whose error grows with the order.
};

// 0, -1, -2 and so on, and -inf.
static vyre_value is_pole(vyre_builder *b, vyre_value x) {
    return vyre_and(b, vyre_le(b, x, vyre_int(b, 0)), vyre_eq(b, x, vyre_floor(b, x)));
}

// pi * x, less a multiple of pi. The subtraction is exact.
static vyre_value reduced_angle(vyre_builder *b, vyre_value x) {
    return vyre_times(b, vyre_sub(b, x, vyre_round(b, x)), M_PI);
}

// The variable of the fits, which hold for x from 1 to ASYMPTOTIC.
static vyre_value fit_variable(vyre_builder *b, vyre_value x) {
    return vyre_div(b, vyre_plus(b, x, -2), vyre_plus(b, x, 2));
}

// For x >= 0. The fit leaves out the zeros at 1 and 2, and so is accurate near them.
static vyre_value log_gamma_of_positive(vyre_builder *b, vyre_value x) {
    static const double fit[] = {0.422784337,  -0.401269208,  0.12617001,   -0.138976685,
                                 0.0829945639, -0.0872135494, 0.0609307989, -0.062698592,
                                 0.0635570176, -0.064618513};
    static const double stirling[] = {1. / 12, -1. / 360, 1. / 1260, -1. / 1680};
    // Below 1, gamma(x) is gamma(x + 1) / x.
    vyre_value is_small = vyre_is_below(b, x, 1), log_x = vyre_log(b, x);
    vyre_value t = fit_variable(b, vyre_where(b, is_small, vyre_plus(b, x, 1), x));
    vyre_value zeros =
        vyre_mul(b, vyre_plus(b, x, -1), vyre_where(b, is_small, x, vyre_plus(b, x, -2)));
    vyre_value near =
        vyre_fma(b, zeros, POLYNOMIAL(b, t, fit), vyre_or_zero(b, is_small, vyre_neg(b, log_x)));

    vyre_value r = vyre_recip(b, x);
    vyre_value rest = vyre_fma(b, r, POLYNOMIAL(b, vyre_square(b, r), stirling),
                               vyre_float(b, (log(2 * M_PI) - 1) / 2));
    vyre_value far = vyre_fma(b, vyre_plus(b, x, -0.5), vyre_plus(b, log_x, -1), rest);
    return vyre_where(b, vyre_is_below(b, x, ASYMPTOTIC), near, far);
}

// gamma(x) * gamma(1 - x) is pi / sin(pi * x).
static vyre_value log_gamma(vyre_builder *b, vyre_value x) {
    vyre_value reflects = vyre_is_below(b, x, 0);
    vyre_value y = log_gamma_of_positive(b, vyre_where(b, reflects, vyre_one_minus(b, x), x));
    vyre_value sine = vyre_times(b, vyre_abs(b, vyre_sin(b, reduced_angle(b, x))), M_1_PI);
    y = vyre_where(b, reflects, vyre_neg(b, vyre_add(b, vyre_log(b, sine), y)), y);
    return vyre_replace(b, is_pole(b, x), INFINITY, y);
}

// For x >= 0. The fit leaves out the one zero.
static vyre_value digamma_of_positive(vyre_builder *b, vyre_value x) {
    static const double fit[] = {0.785307569, -1.04295585,  0.701029315, -0.726210965,
                                 0.678716536, -0.696036621, 0.655092563, -0.665225772,
                                 0.910229423, -0.917944449};
    static const double series[] = {1. / 12, -1. / 120, 1. / 252, -1. / 240};
    const double zero = 1.4616321449683623;
    // Below 1, digamma(x) is digamma(x + 1) - 1 / x.
    vyre_value is_small = vyre_is_below(b, x, 1), r = vyre_recip(b, x);
    vyre_value z = vyre_where(b, is_small, vyre_plus(b, x, 1), x);
    vyre_value offset = vyre_plus(b, vyre_plus(b, z, -zero), (float)zero - zero);
    vyre_value near = vyre_sub(b, vyre_mul(b, offset, POLYNOMIAL(b, fit_variable(b, z), fit)),
                               vyre_or_zero(b, is_small, r));

    vyre_value rest = vyre_fma(b, r, POLYNOMIAL(b, vyre_square(b, r), series), vyre_float(b, 0.5));
    vyre_value far = vyre_sub(b, vyre_log(b, x), vyre_mul(b, r, rest));
    return vyre_where(b, vyre_is_below(b, x, ASYMPTOTIC), near, far);
}

// digamma(1 - x) - digamma(x) is pi / tan(pi * x).
static vyre_value digamma(vyre_builder *b, vyre_value x) {
    vyre_value reflects = vyre_is_below(b, x, 0), angle = reduced_angle(b, x);
    vyre_value y = digamma_of_positive(b, vyre_where(b, reflects, vyre_one_minus(b, x), x));
    vyre_value cotangent = vyre_div(b, vyre_cos(b, angle), vyre_sin(b, angle));
    vyre_value reflected = vyre_sub(b, y, vyre_times(b, cotangent, M_PI));
    return vyre_where(b, reflects, vyre_replace(b, is_pole(b, x), NAN, reflected), y);
}

// The sum of (scale * (q + k))^-s over k >= 0, for q > 0.
static vyre_value zeta_of_positive(vyre_builder *b, vyre_value s, vyre_value q, double scale) {
    static const double bernoulli[] = {1. / 12, -1. / 720, 1. / 30240,
                                       -1. / 1209600}; // B(2j) / (2j)!
    vyre_value w = vyre_plus(b, q, DIRECT_TERMS), r = vyre_recip(b, w);
    vyre_value series = vyre_float(b, bernoulli[VYRE_LEN(bernoulli) - 1]);
    // Where s is greater the series counts for nothing, but it might overflow.
    vyre_value ratio = vyre_fmin(b, vyre_mul(b, s, r), vyre_int(b, 64));
    for (int j = (int)VYRE_LEN(bernoulli) - 1; j > 0; j--) {
        vyre_value rising = vyre_mul(b, vyre_fma(b, r, vyre_int(b, 2 * j - 1), ratio),
                                     vyre_fma(b, r, vyre_int(b, 2 * j), ratio));
        series = vyre_fma(b, series, rising, vyre_float(b, bernoulli[j - 1]));
    }
    series = vyre_fma(b, series, ratio, vyre_float(b, 0.5));
    series = vyre_fma(b, series, r, vyre_recip(b, vyre_plus(b, s, -1)));
    vyre_value sum = vyre_mul(b, vyre_pow(b, vyre_times(b, w, scale), vyre_one_minus(b, s)),
                              vyre_times(b, series, 1 / scale));
    for (int k = DIRECT_TERMS - 1; k >= 0; k--) {
        vyre_value base = vyre_times(b, vyre_plus(b, q, k), scale);
        sum = vyre_add(b, sum, vyre_pow(b, base, vyre_neg(b, s)));
    }
    return sum;
}

// For any q that is not a pole. The terms of a negative q, which need a whole s, are those from
// the one nearest 0 downward, less those below q.
static vyre_value scaled_zeta(vyre_builder *b, vyre_value s, vyre_value q, double scale) {
    vyre_value negative = vyre_is_below(b, q, 0);
    vyre_value first = vyre_where(b, negative, vyre_sub(b, q, vyre_floor(b, q)), q);
    vyre_value upward = zeta_of_positive(b, s, first, scale);
    vyre_value downward = zeta_of_positive(b, s, vyre_sub(b, vyre_ceil(b, q), q), scale);
    vyre_value below = zeta_of_positive(b, s, vyre_one_minus(b, q), scale);
    vyre_value half = vyre_times(b, s, 0.5), odd = vyre_ne(b, half, vyre_floor(b, half));
    downward = vyre_negate_if(b, odd, downward);
    // For an odd s the first two may cancel, so they are added first.
    vyre_value y = vyre_sub(b, vyre_add(b, upward, downward), vyre_negate_if(b, odd, below));
    // If several overflow, the one with the term nearest 0 gives the sign.
    vyre_value greatest = vyre_where(b, vyre_is_below(b, first, 0.5), upward, downward);
    return vyre_where(b, negative, vyre_where(b, vyre_eq(b, y, y), y, greatest), upward);
}

static vyre_value zeta(vyre_builder *b, vyre_value s, vyre_value q) {
    vyre_value not_real = vyre_and(b, vyre_is_below(b, q, 0), vyre_ne(b, s, vyre_floor(b, s)));
    vyre_value y = vyre_replace(b, not_real, NAN, scaled_zeta(b, s, q, 1));
    y = vyre_replace(b, vyre_or(b, is_pole(b, q), vyre_is_exactly(b, s, 1)), INFINITY, y);
    return vyre_replace(b, vyre_not(b, vyre_ge(b, s, vyre_int(b, 1))), NAN, y);
}

IN_F32(lgamma_op, log_gamma)
IN_F32(digamma_op, digamma)
BOTH_IN_F32(zeta_op, zeta)

// (-1)^(n + 1) * n! * zeta(n + 1, x). Either factor may be out of range when their product is not,
// so the factorial goes into the base of each power.
static vyre_value polygamma(vyre_builder *b, struct vyre_args *a) {
    int64_t n = vyre_attr_within(b, a, "n", 0, HIGHEST_ORDER);
    if (n == 0)
        return digamma_op(b, a);
    double s = (double)n + 1, factorial = tgamma(s), scale = (float)pow(factorial, -1 / s);
    vyre_value x = vyre_widen(b, a->in[0]);
    vyre_value y = scaled_zeta(b, vyre_number(b, VYRE_F32, s), x, scale);
    y = vyre_replace(b, is_pole(b, x), INFINITY, y);
    return vyre_convert(b, a->type, vyre_times(b, y, (n % 2 ? 1 : -1) * factorial * pow(scale, s)));
}

#define FAMILY "special"

const struct vyre_definition vyre_gamma_ops[] = {
    OF_X(lgamma, "The logarithm of the gamma function's magnitude", "[1,5]", "[0,3.1781]"),
    OF_X(digamma, "The derivative of lgamma", "[1,5]", "[-0.5772,1.5061]"),
    {OP(polygamma, "The nth derivative of digamma, for n up to 64"), INPUTS(FLOAT("x")),
     ATTRIBUTES(ATTR(INT, "n")), EXAMPLE("x=[1,5] n=1", "y=[1.6449,0.2213]")},
    OF_A_AND_B(zeta, "Hurwitz's zeta function: the sum of (b + k)^-a over k >= 0, for a > 1",
               "a=[2,4] b=1", "[1.6449,1.0823]"),
    END_OF_OPS,
};
