// Ops on the factors of integers.
#include "ops/arrays.h"

static vyre_value trailing_zeros(vyre_builder *b, vyre_value x) {
    return vyre_popcount(b, vyre_and(b, vyre_not(b, x), vyre_sub(b, x, vyre_int(b, 1))));
}

static vyre_value ctz(vyre_builder *b, struct vyre_args *a) {
    return trailing_zeros(b, a->in[0]);
}

static vyre_value odd_part(vyre_builder *b, vyre_value x) {
    return vyre_shr(b, x, trailing_zeros(b, x));
}

// Stein's algorithm. Each step at least halves x + y until one of them is 0, and then keeps both.
static vyre_value gcd(vyre_builder *b, struct vyre_args *a) {
    vyre_type type = vyre_bits_type(a->type);
    vyre_value x = vyre_convert(b, type, vyre_abs(b, a->in[0]));
    vyre_value y = vyre_convert(b, type, vyre_abs(b, a->in[1]));
    vyre_value twos = trailing_zeros(b, vyre_or(b, x, y));
    x = odd_part(b, x);
    y = odd_part(b, y);
    for (size_t step = 0; step < 8 * vyre_type_size(type); step++) {
        vyre_value less = vyre_minimum(b, x, y);
        y = odd_part(b, vyre_sub(b, vyre_maximum(b, x, y), less));
        x = less;
    }
    return vyre_convert(b, a->type, vyre_shl(b, vyre_maximum(b, x, y), twos));
}

#define FAMILY "math"

const struct vyre_definition vyre_integers_ops[] = {
    {OP(ctz, "The number of trailing zero bits, which is the width for 0"), INPUTS(INTEGER("x")),
     EXAMPLE("x=[1,12,0]", "y=[0,2,32]")},
    {OP(gcd, "The greatest common divisor of the magnitudes"), INPUTS(INTEGER("a"), INTEGER("b")),
     EXAMPLE("a=[12,-9,0] b=6", "y=[6,3,6]")},
    END_OF_OPS,
};
