// The core ops that rank the elements along an axis.
#include "ops/arrays.h"
#include "ops/kernel.h"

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

// Whether x sorts before y, with NaN largest.
static vyre_value precedes(vyre_builder *b, vyre_value x, vyre_value y) {
    return vyre_and(b, vyre_not(b, vyre_ge(b, x, y)), vyre_eq(b, x, x));
}

// A binary search in each thread. As array primitives, it would take a launch for every few steps.
static vyre_value searchsorted(vyre_builder *outer, struct vyre_args *a) {
    bool has_rows = a->leading.rank > 0;
    if (has_rows && !vyre_match_shape(outer, a, 1, "[..,M]"))
        return VYRE_NO_VALUE;
    const struct vyre_shape *shape = vyre_shape_of(outer, a->in[1]);
    int64_t count = vyre_shape_count(shape);

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "searchsorted");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_I64, shape);
    vyre_value sorted = vyre_kernel_buffer(&kernel, "sorted", VYRE_IN, a->in[0]);
    vyre_value values = vyre_kernel_buffer(&kernel, "values", VYRE_IN, a->in[1]);
    vyre_value length = vyre_kernel_length(&kernel, "length", vyre_size(a, 'N'));
    vyre_value in_row = vyre_kernel_length(&kernel, "in_row", has_rows ? vyre_size(a, 'M') : count);
    vyre_value thread = vyre_kernel_thread(&kernel, count);
    vyre_value x = vyre_load(b, values, thread);
    vyre_value start = vyre_mul(b, vyre_div(b, thread, in_row), length);
    vyre_value low = vyre_var(b, start), high = vyre_var(b, vyre_add(b, start, length));

    vyre_loop(b);
    vyre_value from = vyre_get(b, low), to = vyre_get(b, high);
    vyre_break_unless(b, vyre_lt(b, from, to));
    vyre_value middle = vyre_shr(b, vyre_add(b, from, to), vyre_int(b, 1));
    vyre_value met = vyre_load(b, sorted, middle);
    vyre_value is_later =
        vyre_attr(a, "right")->integer ? vyre_not(b, precedes(b, x, met)) : precedes(b, met, x);
    vyre_set(b, low, vyre_where(b, is_later, vyre_plus(b, middle, 1), from));
    vyre_set(b, high, vyre_where(b, is_later, to, middle));
    vyre_end(b);
    vyre_store(b, y, thread, vyre_cast(b, VYRE_I64, vyre_sub(b, vyre_get(b, low), start)));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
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
    {OP(searchsorted,
        "How many elements of a sorted row are less than each value or, with right, not greater"),
     INPUTS(NUMBER("sorted", SHAPED("[..,N]")), NUMBER("values")), ATTRIBUTES(FLAG("right", false)),
     EXAMPLE("sorted=[1,3,3,5] values=[3,9]", "y=[1,4]")},
    END_OF_OPS,
};
