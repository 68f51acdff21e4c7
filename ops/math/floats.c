// Ops on the sign, the digits and the bits of floats.
#include "ops/math/real.h"

static vyre_value trunc_op(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0];
    return vyre_where(b, vyre_is_below(b, x, 0), vyre_ceil(b, x), vyre_floor(b, x));
}

static vyre_value signbit_op(vyre_builder *b, struct vyre_args *a) {
    return vyre_sign_bit(b, a->in[0]);
}

static vyre_value copysign_op(vyre_builder *b, struct vyre_args *a) {
    return vyre_flip(b, vyre_abs(b, a->in[0]), a->in[1]);
}

// Integers in the order of the floats that have these bits, with 0 for either zero.
static vyre_value ordinal(vyre_builder *b, vyre_value bits, int64_t highest) {
    vyre_value magnitude = vyre_and(b, bits, vyre_int(b, highest));
    return vyre_negate_if(b, vyre_lt(b, bits, vyre_int(b, 0)), magnitude);
}

// This works on the bits alone, since a device may take a subnormal float to be 0.
static vyre_value nextafter_op(vyre_builder *b, struct vyre_args *a) {
    vyre_type type = a->type == VYRE_F32 ? VYRE_I32 : VYRE_I16;
    int64_t highest = type == VYRE_I32 ? INT32_MAX : INT16_MAX;
    vyre_value x = vyre_bitcast(b, type, a->in[0]), y = vyre_bitcast(b, type, a->in[1]);
    vyre_value from = ordinal(b, x, highest), to = ordinal(b, y, highest), zero = vyre_int(b, 0);
    vyre_value shrinks = vyre_eq(b, vyre_lt(b, from, to), vyre_lt(b, from, zero));
    vyre_value next = vyre_where(b, shrinks, vyre_plus(b, x, -1), vyre_plus(b, x, 1));
    vyre_value least = vyre_plus(b, vyre_and(b, y, vyre_int(b, ~highest)), 1);
    next = vyre_where(b, vyre_eq(b, from, zero), least, next);
    next = vyre_where(b, vyre_eq(b, from, to), y, next);
    next = vyre_where(b, vyre_ne(b, a->in[1], a->in[1]), y, next);
    return vyre_bitcast(b, a->type, vyre_where(b, vyre_ne(b, a->in[0], a->in[0]), x, next));
}

#define FAMILY "math"

const struct vyre_definition vyre_floats_ops[] = {
    OF_X(trunc, "Rounds toward zero", "[-1.5,2.5]", "[-1,2]"),
    OF_X(signbit, "Whether the sign bit is set, as it is in -0", "[-2,0,3]", "[true,false,false]"),
    OF_A_AND_B(copysign, "The magnitude of a, with the sign bit of b", "a=[1,-2] b=[-5,5]",
               "[-1,2]"),
    OF_A_AND_B(nextafter, "The next float after a, toward b", "a=16777216 b=[0,1e9]",
               "[16777215,16777218]"),
    END_OF_OPS,
};
