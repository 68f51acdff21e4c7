// The tangent, the inverse trigonometric functions, and the hypotenuse.
#include "ops/math/real.h"

#include <math.h>

static vyre_value tangent(vyre_builder *b, vyre_value x) {
    return vyre_div(b, vyre_sin(b, x), vyre_cos(b, x));
}

// asin(x) up to |x| = 1/2. Where `is_outer`, beyond that, it is half of acos(|x|).
static vyre_value reduced_arcsine(vyre_builder *b, vyre_value x, vyre_value is_outer) {
    static const double fit[] = {1,           0.166666667,  0.074999924, 0.0446476639, 0.0302691387,
                                 0.023611817, 0.0105744155, 0.0309745404};
    vyre_value half_gap = vyre_times(b, vyre_one_minus(b, vyre_abs(b, x)), 0.5);
    vyre_value squared = vyre_where(b, is_outer, half_gap, vyre_square(b, x));
    vyre_value sine = vyre_where(b, is_outer, vyre_sqrt(b, half_gap), x);
    return vyre_mul(b, sine, POLYNOMIAL(b, squared, fit));
}

// angle - x, where the angle has more digits than an f32.
static vyre_value angle_minus(vyre_builder *b, double angle, vyre_value x) {
    return vyre_sub(b, vyre_float(b, angle), vyre_plus(b, x, (float)angle - angle));
}

static vyre_value arcsine(vyre_builder *b, vyre_value x) {
    vyre_value is_outer = vyre_is_above(b, vyre_abs(b, x), 0.5);
    vyre_value y = reduced_arcsine(b, x, is_outer);
    return vyre_where(b, is_outer, vyre_flip(b, angle_minus(b, M_PI_2, vyre_times(b, y, 2)), x), y);
}

static vyre_value arccosine(vyre_builder *b, vyre_value x) {
    vyre_value is_outer = vyre_is_above(b, vyre_abs(b, x), 0.5);
    vyre_value y = reduced_arcsine(b, x, is_outer), twice = vyre_times(b, y, 2);
    vyre_value outer = vyre_where(b, vyre_is_below(b, x, 0), angle_minus(b, M_PI, twice), twice);
    return vyre_where(b, is_outer, outer, angle_minus(b, M_PI_2, y));
}

// The angle whose tangent is a ratio from 0 to 1 or, where `is_steep`, the reciprocal of that.
static vyre_value acute_angle(vyre_builder *b, vyre_value ratio, vyre_value is_steep) {
    static const double fit[] = {1,           -0.333333333,  0.199999903,   -0.14285318,
                                 0.111047068, -0.0903674234, 0.0741749696,  -0.0576071608,
                                 0.038327446, -0.0192610813, 0.00620725453, -0.000936299472};
    vyre_value y = vyre_mul(b, ratio, POLYNOMIAL(b, vyre_square(b, ratio), fit));
    return vyre_where(b, is_steep, angle_minus(b, M_PI_2, y), y);
}

static vyre_value arctangent(vyre_builder *b, vyre_value x) {
    vyre_value size = vyre_flip(b, x, x), is_steep = vyre_is_above(b, size, 1);
    vyre_value ratio = vyre_where(b, is_steep, vyre_recip(b, size), size);
    return vyre_flip(b, acute_angle(b, ratio, is_steep), x);
}

static vyre_value polar_angle(vyre_builder *b, vyre_value y, vyre_value x) {
    vyre_value rise = vyre_flip(b, y, y), run = vyre_flip(b, x, x);
    vyre_value is_steep = vyre_gt(b, rise, run);
    vyre_value less = vyre_where(b, is_steep, run, rise), more = vyre_where(b, is_steep, rise, run);
    vyre_value ratio = vyre_div(b, less, more);
    // 0 / 0 counts as 0, and inf / inf as 1.
    vyre_value undefined = vyre_and(b, vyre_eq(b, less, more), vyre_ne(b, ratio, ratio));
    ratio = vyre_where(b, undefined, vyre_sign(b, more), ratio);
    vyre_value angle = acute_angle(b, ratio, is_steep);
    return vyre_flip(b, vyre_where(b, vyre_sign_bit(b, x), angle_minus(b, M_PI, angle), angle), y);
}

// Scaling by a power of 2 is exact, and keeps the squares in range. A larger scale would make parts
// of the gradient subnormal, which a device may flush to 0.
static vyre_value hypotenuse(vyre_builder *b, vyre_value x, vyre_value y) {
    vyre_value longer = vyre_fmax(b, vyre_abs(b, x), vyre_abs(b, y));
    vyre_value n = vyre_nearest_exponent(b, longer);
    n = vyre_maximum(b, vyre_minimum(b, n, vyre_float(b, 88)), vyre_float(b, -88));
    vyre_value scale = vyre_power_of_2(b, vyre_neg(b, n));
    vyre_value sum =
        vyre_add(b, vyre_square(b, vyre_mul(b, x, scale)), vyre_square(b, vyre_mul(b, y, scale)));
    vyre_value length = vyre_mul(b, vyre_sqrt(b, sum), vyre_power_of_2(b, n));
    return vyre_replace(b, vyre_is_exactly(b, longer, INFINITY), INFINITY, length);
}

IN_F32(tan_op, tangent)
IN_F32(asin_op, arcsine)
IN_F32(acos_op, arccosine)
IN_F32(atan_op, arctangent)
BOTH_IN_F32(atan2_op, polar_angle)
BOTH_IN_F32(hypot_op, hypotenuse)

#define FAMILY "math"

const struct vyre_definition vyre_trigonometry_ops[] = {
    OF_X(tan, "The tangent of x radians", "[0,1]", "[0,1.5574]"),
    OF_X(asin, "The inverse of sin, from -pi/2 to pi/2", "[0,1]", "[0,1.5708]"),
    OF_X(acos, "The inverse of cos, from 0 to pi", "[-1,1]", "[3.1416,0]"),
    OF_X(atan, "The inverse of tan, from -pi/2 to pi/2", "[0,1]", "[0,0.7854]"),
    OF_A_AND_B(atan2, "The angle of the point (b, a), from -pi to pi", "a=[1,-1] b=[1,-1]",
               "[0.7854,-2.3562]"),
    OF_A_AND_B(hypot, "sqrt(a * a + b * b), without overflow in the squares", "a=[3,5] b=[4,12]",
               "[5,13]"),
    END_OF_OPS,
};
