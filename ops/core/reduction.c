// The core ops that combine the elements along some axes.
#include "ops/arrays.h"

static unsigned chosen_axes(vyre_builder *b, const struct vyre_args *a) {
    const struct vyre_attribute *axis = vyre_attr(a, "axis");
    if (!axis->given)
        return (1U << vyre_shape_of(b, a->in[0])->rank) - 1;
    unsigned axes = 0;
    for (int i = 0; i < axis->list.count; i++) {
        unsigned bit = vyre_axis_bit(b, a->in[0], axis->list.items[i]);
        if (axes & bit)
            vyre_refuse(b, VYRE_E_SHAPE, "List each axis once.", "axis %d of %s is listed twice",
                        __builtin_ctz(bit), vyre_describe_input(b, a, 0).text);
        axes |= bit;
    }
    return axes;
}

static vyre_value unless_kept(vyre_builder *b, const struct vyre_args *a, vyre_value y,
                              unsigned axes) {
    return vyre_attr(a, "keepdims")->integer ? y : vyre_squeeze(b, y, axes);
}

vyre_value vyre_reduce_as_asked(vyre_builder *b, const struct vyre_args *a, vyre_opcode op,
                                vyre_value x) {
    unsigned axes = chosen_axes(b, a);
    return unless_kept(b, a, vyre_reduce(b, op, x, axes), axes);
}

static vyre_value reduce(vyre_builder *b, struct vyre_args *a) {
    return vyre_reduce_as_asked(b, a, (vyre_opcode)a->definition->variant, a->in[0]);
}

static vyre_value mean(vyre_builder *b, struct vyre_args *a) {
    unsigned axes = chosen_axes(b, a);
    return unless_kept(b, a, vyre_mean_over(b, a->in[0], axes), axes);
}

static vyre_value var(vyre_builder *b, struct vyre_args *a) {
    unsigned axes = chosen_axes(b, a);
    return unless_kept(b, a, vyre_variance_over(b, a->in[0], axes), axes);
}

// any: the count of x != 0 is not 0. all: the count of x == 0 is 0. A count, unlike a maximum, has
// an answer for an empty axis.
static vyre_value quantify(vyre_builder *b, struct vyre_args *a) {
    unsigned axes = chosen_axes(b, a);
    vyre_opcode test = (vyre_opcode)a->definition->variant;
    vyre_value hits = vyre_binary(b, test, a->in[0], vyre_number(b, a->type, 0));
    vyre_value count = vyre_reduce(b, VYRE_OP_ADD, vyre_cast(b, VYRE_U32, hits), axes);
    return unless_kept(b, a, vyre_binary(b, test, count, vyre_int(b, 0)), axes);
}

static vyre_value cumsum(vyre_builder *b, struct vyre_args *a) {
    return vyre_cumsum(b, a->in[0], vyre_attr_axis(b, a), vyre_attr(a, "exclusive")->integer,
                       vyre_attr(a, "reverse")->integer);
}

static vyre_value matmul(vyre_builder *b, struct vyre_args *a) {
    return vyre_matmul(b, a->in[0], a->in[1]);
}

static vyre_value dot(vyre_builder *b, struct vyre_args *a) {
    return vyre_squeeze(b, vyre_sum(b, vyre_mul(b, a->in[0], a->in[1]), 0), 1);
}

#define FAMILY "core"
#define OVER_AXES ATTRIBUTES(ATTR(LIST, "axis", DERIVED("all")), FLAG("keepdims", false))

const struct vyre_definition vyre_reduction_ops[] = {
    {OP_AS("sum", reduce, VYRE_OP_ADD, "The sum over some axes"), INPUTS(NUMBER("x")), OVER_AXES,
     EXAMPLE("x=[[1,2],[3,4]] axis=0", "y=[4,6]")},
    {OP_AS("prod", reduce, VYRE_OP_MUL, "The product over some axes"), INPUTS(NUMBER("x")),
     OVER_AXES, EXAMPLE("x=[[1,2],[3,4]]", "y=24")},
    {OP_AS("max", reduce, VYRE_OP_MAXIMUM, "The greatest over some axes; NaN propagates"),
     INPUTS(ANY("x")), OVER_AXES, EXAMPLE("x=[[1,2],[4,3]] axis=1 keepdims=true", "y=[[2],[4]]")},
    {OP_AS("min", reduce, VYRE_OP_MINIMUM, "The least over some axes; NaN propagates"),
     INPUTS(ANY("x")), OVER_AXES, EXAMPLE("x=[[1,2],[4,3]] axis=1", "y=[1,3]")},
    {OP(mean, "The mean over some axes"), INPUTS(FLOAT("x")), OVER_AXES,
     EXAMPLE("x=[1,2,6]", "y=3")},
    {OP(var, "The variance over some axes, dividing by the count"), INPUTS(FLOAT("x")), OVER_AXES,
     EXAMPLE("x=[1,2,3,4]", "y=1.25")},
    {OP_AS("any", quantify, VYRE_OP_NE, "Whether some element is not 0"), INPUTS(ANY("x")),
     OVER_AXES, EXAMPLE("x=[[0,0],[0,2]] axis=1", "y=[false,true]")},
    {OP_AS("all", quantify, VYRE_OP_EQ, "Whether no element is 0"), INPUTS(ANY("x")), OVER_AXES,
     EXAMPLE("x=[[1,2],[0,2]] axis=1", "y=[true,false]")},
    {OP(cumsum, "Running sums along an axis"), INPUTS(NUMBER("x")),
     ATTRIBUTES(AXIS(-1), FLAG("exclusive", false), FLAG("reverse", false)),
     EXAMPLE("x=[1,2,3]", "y=[1,3,6]")},
    {OP(matmul, "The matrix product, as numpy.matmul"), INPUTS(NUMBER("a"), NUMBER("b")),
     EXAMPLE("a=[[1,2],[3,4]] b=[[1,0],[1,2]]", "y=[[3,4],[7,8]]")},
    {OP(dot, "The dot product of two vectors"),
     INPUTS(NUMBER("a", SHAPED("[N]")), NUMBER("b", SHAPED("[N]"))),
     EXAMPLE("a=[1,2,3] b=[4,5,6]", "y=32")},
    END_OF_OPS,
};
