// The core ops that rank the elements along an axis.
#include "ops/arrays.h"

static vyre_value find_extreme(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0];
    int axis = vyre_attr_axis(b, a);
    vyre_value extreme = vyre_reduce(b, (vyre_opcode)a->definition->variant, x, 1U << axis);
    // With a NaN on the axis the extreme is NaN, which equals nothing, so only the NaNs are hits.
    vyre_value hit = vyre_or(b, vyre_eq(b, x, extreme), vyre_ne(b, x, x));
    vyre_value last = vyre_int(b, vyre_length(b, x, axis) - 1);
    vyre_value first = vyre_min(b, vyre_where(b, hit, vyre_positions(b, x, axis), last), axis);
    vyre_value y = vyre_cast(b, VYRE_I64, first);
    return vyre_attr(a, "keepdims")->integer ? y : vyre_squeeze(b, y, 1U << axis);
}

static vyre_value sort(vyre_builder *b, struct vyre_args *a) {
    return vyre_sort(b, a->in[0], vyre_attr_axis(b, a), vyre_attr(a, "descending")->integer, NULL);
}

static vyre_value argsort(vyre_builder *b, struct vyre_args *a) {
    vyre_value order = VYRE_NO_VALUE;
    vyre_sort(b, a->in[0], vyre_attr_axis(b, a), vyre_attr(a, "descending")->integer, &order);
    return vyre_cast(b, VYRE_I64, order);
}

static vyre_value topk(vyre_builder *b, struct vyre_args *a) {
    int axis = vyre_attr_axis(b, a);
    int64_t k = vyre_attr_within(b, a, "k", 0, vyre_length(b, a->in[0], axis));
    return vyre_top(b, a->in[0], axis, k, vyre_attr(a, "largest")->integer, &a->out[1]);
}

#define FAMILY "core"

const struct vyre_definition vyre_order_ops[] = {
    {OP_AS("argmax", find_extreme, VYRE_OP_MAXIMUM, "Where the first greatest element or NaN is"),
     INPUTS(NUMBER("x")), ATTRIBUTES(AXIS(-1), FLAG("keepdims", false)),
     EXAMPLE("x=[[1,5,5],[7,2,3]]", "y=[1,0]")},
    {OP_AS("argmin", find_extreme, VYRE_OP_MINIMUM, "Where the first least element or NaN is"),
     INPUTS(NUMBER("x")), ATTRIBUTES(AXIS(-1), FLAG("keepdims", false)),
     EXAMPLE("x=[[1,5,5],[7,2,3]]", "y=[0,1]")},
    {OP(sort, "A stable sort along an axis, with NaN largest"), INPUTS(NUMBER("x")),
     ATTRIBUTES(AXIS(-1), FLAG("descending", false)), EXAMPLE("x=[3,1,2]", "y=[1,2,3]")},
    {OP(argsort, "Where each element of sort's result came from"), INPUTS(NUMBER("x")),
     ATTRIBUTES(AXIS(-1), FLAG("descending", false)),
     EXAMPLE("x=[3,1,3] descending=true", "y=[0,2,1]")},
    {OP(topk, "The k largest or smallest elements, in order, and where they are"),
     INPUTS(NUMBER("x")), ATTRIBUTES(ATTR(INT, "k"), AXIS(-1), FLAG("largest", true)),
     OUTPUTS("values", "indices"), EXAMPLE("x=[3,9,1,7] k=2", "values=[9,7] indices=[1,3]")},
    END_OF_OPS,
};
