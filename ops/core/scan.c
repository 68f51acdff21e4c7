// Running products, extremes and log-sums along an axis.
//
// These are Hillis and Steele's scan: step k joins each element with the one 2^k places before it.
// That is O(n log n) work, but it needs only primitives that have gradients.
#include "ir/scalar.h"
#include "ops/math/real.h"

#include <math.h>

// x, moved `distance` places along an axis, with `fill` in the places that it leaves.
static vyre_value delayed(vyre_builder *b, vyre_value x, int axis, int64_t distance,
                          vyre_value fill) {
    struct vyre_stride kept = {0, 1, vyre_length(b, x, axis) - distance};
    struct vyre_padding padding[VYRE_MAX_RANK] = {0};
    padding[axis].before = distance;
    return vyre_pad(b, vyre_narrow(b, x, axis, kept), padding, fill);
}

static vyre_value scan(vyre_builder *b, const struct vyre_args *a, double identity,
                       vyre_value (*join)(vyre_builder *, vyre_value, vyre_value)) {
    int axis = vyre_attr_axis(b, a);
    vyre_value y = vyre_type_is_float(a->type) ? vyre_widen(b, a->in[0]) : a->in[0];
    vyre_value fill = vyre_number(b, vyre_type_of(b, y), identity);
    for (int64_t distance = 1; distance < vyre_length(b, y, axis); distance *= 2)
        y = join(b, delayed(b, y, axis, distance, fill), y);
    return vyre_convert(b, a->type, y);
}

static vyre_value cumprod(vyre_builder *b, struct vyre_args *a) {
    return scan(b, a, 1, vyre_mul);
}

static vyre_value logcumsumexp(vyre_builder *b, struct vyre_args *a) {
    return scan(b, a, -INFINITY, vyre_logaddexp);
}

// Choosing with where() sends each gradient to the element that the index names.
static vyre_value running_extreme(vyre_builder *b, struct vyre_args *a) {
    vyre_opcode op = (vyre_opcode)a->definition->variant;
    int axis = vyre_attr_axis(b, a);
    vyre_value y = a->in[0], worst = vyre_const(b, a->type, vyre_identity(op, a->type));
    vyre_value at = vyre_broadcast(b, vyre_positions(b, y, axis), vyre_shape_of(b, y));
    for (int64_t distance = 1; distance < vyre_length(b, y, axis); distance *= 2) {
        vyre_value earlier = delayed(b, y, axis, distance, worst);
        vyre_value stays = op == VYRE_OP_MAXIMUM ? vyre_ge(b, y, earlier) : vyre_le(b, y, earlier);
        stays = vyre_type_is_float(a->type) ? vyre_or(b, stays, vyre_ne(b, y, y)) : stays;
        y = vyre_where(b, stays, y, earlier);
        at = vyre_where(b, stays, at, delayed(b, at, axis, distance, vyre_number(b, VYRE_I32, 0)));
    }
    a->out[1] = vyre_cast(b, VYRE_I64, at);
    return y;
}

#define FAMILY "core"

const struct vyre_definition vyre_scan_ops[] = {
    {OP(cumprod, "Running products along an axis"), INPUTS(NUMBER("x")), ATTRIBUTES(AXIS(-1)),
     EXAMPLE("x=[2,3,4]", "y=[2,6,24]")},
    {OP_AS("cummax", running_extreme, VYRE_OP_MAXIMUM,
           "The greatest element or NaN so far, and the last place where it was"),
     INPUTS(ANY("x")), ATTRIBUTES(AXIS(-1)), OUTPUTS("values", "indices"),
     EXAMPLE("x=[1,3,2,3]", "values=[1,3,3,3] indices=[0,1,1,3]")},
    {OP_AS("cummin", running_extreme, VYRE_OP_MINIMUM,
           "The least element or NaN so far, and the last place where it was"),
     INPUTS(ANY("x")), ATTRIBUTES(AXIS(-1)), OUTPUTS("values", "indices"),
     EXAMPLE("x=[3,1,2,1]", "values=[3,1,1,1] indices=[0,1,1,3]")},
    {OP(logcumsumexp, "log(cumsum(exp(x))), without overflow"), INPUTS(FLOAT("x")),
     ATTRIBUTES(AXIS(-1)), EXAMPLE("x=[0,0,100]", "y=[0,0.6931,100]")},
    END_OF_OPS,
};
