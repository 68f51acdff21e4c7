// What the formulas of real functions are written with.
#include "ops/math/real.h"

#include <math.h>

vyre_value vyre_polynomial(vyre_builder *b, vyre_value x, const double *coefficients,
                           size_t count) {
    vyre_value y = vyre_float(b, coefficients[count - 1]);
    while (--count)
        y = vyre_fma(b, y, x, vyre_float(b, coefficients[count - 1]));
    return y;
}

vyre_value vyre_sign_bit(vyre_builder *b, vyre_value x) {
    vyre_type type = vyre_type_of(b, x) == VYRE_F32 ? VYRE_I32 : VYRE_I16;
    return vyre_lt(b, vyre_bitcast(b, type, x), vyre_int(b, 0));
}

vyre_value vyre_power_of_2(vyre_builder *b, vyre_value n) {
    vyre_value biased = vyre_plus(b, vyre_cast(b, VYRE_I32, n), 127);
    return vyre_bitcast(b, VYRE_F32, vyre_shl(b, biased, vyre_int(b, 23)));
}

static vyre_value round_to_exponent(vyre_builder *b, vyre_value x) {
    vyre_value bounded = vyre_fmin(b, vyre_fmax(b, x, vyre_int(b, -126)), vyre_int(b, 126));
    return vyre_round(b, bounded);
}

vyre_value vyre_nearest_exponent(vyre_builder *b, vyre_value x) {
    return round_to_exponent(b, vyre_log2(b, x));
}

vyre_value vyre_exp_of_sum(vyre_builder *b, vyre_value x, vyre_value small) {
    const double short_ln2 = 0x1.63p-1; // Its product with any exponent is exact.
    vyre_value sum = small ? vyre_add(b, x, small) : x;
    vyre_value n = round_to_exponent(b, vyre_times(b, sum, M_LOG2E));
    vyre_value rest = vyre_sub(b, x, vyre_times(b, n, short_ln2));
    rest = small ? vyre_add(b, rest, small) : rest;
    rest = vyre_sub(b, rest, vyre_times(b, n, M_LN2 - short_ln2));
    return vyre_mul(b, vyre_exp(b, rest), vyre_power_of_2(b, n));
}

// From -1/2 to 1 it is the series of 2 atanh(s / 2), which keeps the digits that 1 + x would lose.
vyre_value vyre_log1p(vyre_builder *b, vyre_value x) {
    static const double series[] = {1,         1. / 12,    1. / 80,    1. / 448,
                                    1. / 2304, 1. / 11264, 1. / 53248, 1. / 245760};
    vyre_value s = vyre_div(b, x, vyre_plus(b, vyre_times(b, x, 0.5), 1));
    vyre_value near = vyre_mul(b, s, POLYNOMIAL(b, vyre_square(b, s), series));
    vyre_value is_near = vyre_is_below(b, vyre_abs(b, vyre_plus(b, x, -0.25)), 0.75);
    return vyre_where(b, is_near, near, vyre_log(b, vyre_plus(b, x, 1)));
}

vyre_value vyre_logaddexp(vyre_builder *b, vyre_value x, vyre_value y) {
    vyre_value x_leads = vyre_gt(b, x, y);
    vyre_value high = vyre_where(b, x_leads, x, y), low = vyre_where(b, x_leads, y, x);
    vyre_value gap = vyre_sub(b, low, high);
    // Equal infinities have no difference.
    gap = vyre_replace(b, vyre_and(b, vyre_eq(b, x, y), vyre_ne(b, gap, gap)), 0, gap);
    return vyre_add(b, high, vyre_log1p(b, vyre_exp_of_sum(b, gap, VYRE_NO_VALUE)));
}
