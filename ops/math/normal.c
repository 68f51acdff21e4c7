// The error function's relatives, and the normal distribution's.
#include "ops/math/real.h"

#include <math.h>

// exp(factor * x^2), for x >= 0 and a factor of ±1 or -1/2. Rounding the square would cost up to
// 64 ULP, so x is split into 12 bits, whose square is exact, and the rest.
static vyre_value exp_of_square(vyre_builder *b, vyre_value x, double factor) {
    x = vyre_replace(b, vyre_is_above(b, x, 16), 16, x);
    vyre_value bits = vyre_and(b, vyre_bitcast(b, VYRE_I32, x), vyre_int(b, ~0xfff));
    vyre_value high = vyre_bitcast(b, VYRE_F32, bits);
    vyre_value rest = vyre_mul(b, vyre_sub(b, x, high), vyre_add(b, x, high));
    return vyre_exp_of_sum(b, vyre_times(b, vyre_square(b, high), factor),
                           vyre_times(b, rest, factor));
}

// erfcx(x), for x >= 0.
static vyre_value scaled_tail(vyre_builder *b, vyre_value x) {
    static const double fit[] = {1,
                                 -1.25675833,
                                 0.486482475,
                                 0.211743265,
                                 -0.0998658238,
                                 -0.0858622023,
                                 -0.0455855881,
                                 0.158925879,
                                 -0.263808919,
                                 0.396560751,
                                 -0.33755912,
                                 0.140576975,
                                 -0.0227545657};
    vyre_value u = vyre_recip(b, vyre_plus(b, vyre_times(b, x, 0.5), 1));
    return vyre_mul(b, u, POLYNOMIAL(b, vyre_one_minus(b, u), fit));
}

static vyre_value complement(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_flip(b, x, x);
    vyre_value tail = vyre_mul(b, exp_of_square(b, size, -1), scaled_tail(b, size));
    return vyre_where(b, vyre_sign_bit(b, x), vyre_sub(b, vyre_int(b, 2), tail), tail);
}

static vyre_value scaled_complement(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_flip(b, x, x), tail = scaled_tail(b, size);
    vyre_value mirrored = vyre_sub(b, vyre_times(b, exp_of_square(b, size, 1), 2), tail);
    return vyre_where(b, vyre_sign_bit(b, x), mirrored, tail);
}

static vyre_value log_of_cdf(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_flip(b, x, x);
    vyre_value scaled = vyre_times(b, scaled_tail(b, vyre_times(b, size, M_SQRT1_2)), 0.5);
    // The bound keeps the logarithm finite where a device would flush `scaled` to 0.
    vyre_value lower = vyre_sub(b, vyre_log(b, vyre_maximum(b, scaled, vyre_float(b, 0x1p-100))),
                                vyre_mul(b, vyre_times(b, x, 0.5), x));
    vyre_value tail = vyre_mul(b, exp_of_square(b, size, -0.5), scaled);
    return vyre_where(b, vyre_sign_bit(b, x), lower, vyre_log1p(b, vyre_neg(b, tail)));
}

// erfinv(x), given 1 - x^2 as well, which still has digits where x has rounded to ±1.
// The fits are in w = -log(1 - x^2): of the ratio to x, and for the tail of that over sqrt(w).
static vyre_value invert(vyre_builder *b, vyre_value x, vyre_value gap) {
    static const double central[] = {1.37721521,      0.249768069,     -0.001968144,
                                     -0.00169214851,  0.000215939146,  7.58197458e-06,
                                     -4.87596107e-06, 3.1648849e-07,   6.98211155e-08,
                                     -1.26752462e-08, -4.44937751e-10, 2.44080712e-10};
    static const double tail[] = {0.959945939,  -0.198187426, 0.0806659521, 0.565574978,
                                  -0.588626691, 5.8851254,    40.2811889,   68.6615979,
                                  -1134.35123,  -3060.53977,  19886.5282,   37227.1673,
                                  -215749.134,  -44224.5398,  617516.687};
    vyre_value w = vyre_neg(b, vyre_log(b, gap)), root = vyre_sqrt(b, w);
    vyre_value near = POLYNOMIAL(b, vyre_plus(b, w, -2), central);
    vyre_value far = POLYNOMIAL(b, vyre_plus(b, vyre_recip(b, root), -0.25), tail);
    far = vyre_replace(b, vyre_is_exactly(b, gap, 0), INFINITY, vyre_mul(b, root, far));
    return vyre_mul(b, x, vyre_where(b, vyre_is_below(b, w, 4), near, far));
}

static vyre_value inverse_erf(vyre_builder *b, vyre_value x) {
    return invert(b, x, vyre_mul(b, vyre_one_minus(b, x), vyre_plus(b, x, 1)));
}

static vyre_value quantile(vyre_builder *b, vyre_value p) {
    vyre_value gap = vyre_mul(b, vyre_times(b, p, 4), vyre_one_minus(b, p));
    return vyre_times(b, invert(b, vyre_plus(b, vyre_times(b, p, 2), -1), gap), M_SQRT2);
}

IN_F32(erfc_op, complement)
IN_F32(erfcx_op, scaled_complement)
IN_F32(erfinv_op, inverse_erf)
IN_F32(log_ndtr_op, log_of_cdf)
IN_F32(ndtri_op, quantile)

#define FAMILY "special"

const struct vyre_definition vyre_normal_ops[] = {
    OF_X(erfc, "1 - erf(x), accurate for large x", "[0,1]", "[1,0.1573]"),
    OF_X(erfcx, "exp(x * x) * erfc(x)", "[0,100]", "[1,0.005642]"),
    OF_X(erfinv, "The inverse of erf", "[0,0.5]", "[0,0.4769]"),
    OF_X(log_ndtr, "The logarithm of the standard normal distribution's share below x", "[-20,0]",
         "[-203.917,-0.6931]"),
    OF_X(ndtri, "The value below which the standard normal distribution has the share x",
         "[0.5,0.975]", "[0,1.96]"),
    END_OF_OPS,
};
