// The modified Bessel functions of the first kind, of orders 0 and 1.
#include "ops/math/real.h"

#include <math.h>

enum {
    ASYMPTOTIC = 8, // Where the fits take over from the power series.
    OVERFLOWS = 99, // I(x) is infinite in f32 well before this.
};

// The bits of a variant.
enum { ORDER = 1, SCALED = 2 };

static vyre_value power_series(vyre_builder *b, vyre_value x, int order) {
    double coefficients[16] = {order ? 0.5 : 1};
    for (int k = 1; k < (int)VYRE_LEN(coefficients); k++)
        coefficients[k] = coefficients[k - 1] / (4 * k * (k + order));
    vyre_value y = POLYNOMIAL(b, vyre_square(b, x), coefficients);
    return order ? vyre_mul(b, x, y) : y;
}

// I(x) * exp(-x) * sqrt(2 * pi * x), which tends to 1.
static vyre_value correction(vyre_builder *b, vyre_value x, int order) {
    static const double fits[][7] = {
        {1, 0.0156248951, 0.00110026737, 0.000133755443, 5.15531899e-05, -2.29906233e-05,
         1.73737787e-05},
        {1, -0.0468748828, -0.00183287976, -0.000189892527, -6.21969509e-05, 2.49615635e-05,
         -1.95918041e-05},
    };
    return POLYNOMIAL(b, vyre_times(b, vyre_recip(b, x), ASYMPTOTIC), fits[order]);
}

static vyre_value bessel(vyre_builder *b, struct vyre_args *a) {
    int order = a->definition->variant & ORDER;
    vyre_value x = vyre_widen(b, a->in[0]), size = vyre_abs(b, x);
    vyre_value near = power_series(b, x, order), envelope;
    if (a->definition->variant & SCALED) {
        near = vyre_mul(b, near, vyre_exp_of_sum(b, vyre_neg(b, size), VYRE_NO_VALUE));
        envelope = vyre_times(b, vyre_rsqrt(b, size), 1 / sqrt(2 * M_PI));
    } else {
        // exp(x) alone would overflow before the result does.
        vyre_value bounded = vyre_minimum(b, size, vyre_int(b, OVERFLOWS));
        vyre_value log_root = vyre_times(b, vyre_log(b, vyre_times(b, bounded, 2 * M_PI)), -0.5);
        envelope = vyre_exp_of_sum(b, bounded, log_root);
    }
    vyre_value far = vyre_mul(b, envelope, correction(b, size, order));
    far = order ? vyre_flip(b, far, x) : far;
    return vyre_convert(b, a->type, vyre_where(b, vyre_is_below(b, size, ASYMPTOTIC), near, far));
}

#define FAMILY "special"
#define BESSEL(id, variant, summary, y) \
    { OP_AS(id, bessel, variant, summary), INPUTS(FLOAT("x")), EXAMPLE("x=[0,1]", "y=" y) }

const struct vyre_definition vyre_bessel_ops[] = {
    BESSEL("i0", 0, "The modified Bessel function of the first kind, of order 0", "[1,1.2661]"),
    BESSEL("i0e", SCALED, "exp(-abs(x)) * i0(x)", "[1,0.4658]"),
    BESSEL("i1", ORDER, "The modified Bessel function of the first kind, of order 1", "[0,0.5652]"),
    BESSEL("i1e", ORDER | SCALED, "exp(-abs(x)) * i1(x)", "[0,0.2079]"),
    END_OF_OPS,
};
