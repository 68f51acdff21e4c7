// Pooling, as reductions over a gathered view of the windows.
#include "ops/nn/window.h"

#include <math.h>

// Where an op's windows come from.
enum {
    BY_KERNEL, // The attribute `kernel` is their size.
    BY_SIZE,   // The attribute `size` is.
    ADAPTIVE,  // The attribute `size` is their number.
};

static struct vyre_sweep adaptive_sweep(vyre_builder *b, const struct vyre_args *a, int axis) {
    int64_t length = vyre_length(b, a->in[0], 2 + axis);
    int64_t stops = vyre_spatial_entry(b, a, "size", axis, 1, 1);
    if (!length)
        vyre_refuse(b, VYRE_E_SHAPE, "Give every spatial axis at least one element.",
                    "axis %d of %s is empty", 2 + axis, vyre_describe_input(b, a, 0).text);
    // The widest window starts 1 - gcd / stops of the way into an element.
    int64_t size = (length - vyre_gcd(length, stops) + 2 * stops - 1) / stops;
    return (struct vyre_sweep){.size = size,
                               .stride = size,
                               .dilation = 1,
                               .length = length,
                               .stops = stops,
                               .adaptive = length % stops != 0};
}

static struct vyre_windows plan_windows(vyre_builder *b, const struct vyre_args *a) {
    int variant = a->definition->variant;
    struct vyre_windows w = {.rank = vyre_spatial_rank(b, a)};
    for (int axis = 0; axis < w.rank; axis++) {
        if (variant == ADAPTIVE) {
            w.sweeps[axis] = adaptive_sweep(b, a, axis);
            continue;
        }
        int64_t size = vyre_spatial_entry(b, a, variant == BY_SIZE ? "size" : "kernel", axis, 1, 1);
        w.sweeps[axis] = vyre_sweep_as_asked(b, a, axis, size, variant == BY_KERNEL);
        vyre_count_stops(b, a, axis, &w.sweeps[axis]);
    }
    w.rank = vyre_builder_error(b) ? 0 : w.rank;
    return w;
}

static vyre_value greatest_of(vyre_builder *b, const struct vyre_taps *t) {
    vyre_value lowest = vyre_number(b, vyre_type_of(b, t->values), -INFINITY);
    return vyre_reduce(b, VYRE_OP_MAXIMUM, vyre_where(b, t->inside, t->values, lowest), t->axes);
}

// A u32 for each tap that is highest for its window's greatest elements, or for its NaNs.
static vyre_value standing_of(vyre_builder *b, const struct vyre_taps *t) {
    vyre_type type = vyre_type_of(b, t->values);
    if (!vyre_type_is_float(type))
        return vyre_cast(b, VYRE_U32, vyre_eq(b, t->values, greatest_of(b, t)));
    // The cast rounds away a 16-bit float's extra bits, which would otherwise decide ties.
    vyre_value x = vyre_widen(b, vyre_cast(b, type, t->values));
    vyre_value bits = vyre_bitcast(b, VYRE_U32, x), sign = vyre_int(b, 1U << 31);
    // Both zeros become `sign`, with the negative numbers below it.
    vyre_value ordered = vyre_where(b, vyre_lt(b, bits, sign), vyre_add(b, bits, sign),
                                    vyre_sub(b, vyre_int(b, 0), bits));
    return vyre_where(b, vyre_ne(b, x, x), vyre_int(b, UINT32_MAX), ordered);
}

// The place of each window's last NaN or else of its first greatest element, or -1 if it is empty.
// One reduction finds it, over u64 keys that have a tap's standing above its place.
static vyre_value place_of(vyre_builder *b, const struct vyre_taps *t) {
    vyre_value low = vyre_where(b, vyre_ne(b, t->values, t->values), vyre_plus(b, t->places, 1),
                                vyre_not(b, t->places));
    vyre_value key =
        vyre_or(b, vyre_shl(b, vyre_cast(b, VYRE_U64, standing_of(b, t)), vyre_int(b, 32)),
                vyre_cast(b, VYRE_U64, vyre_cast(b, VYRE_U32, low)));
    key = vyre_reduce(b, VYRE_OP_MAXIMUM, vyre_or_zero(b, t->inside, key), t->axes);
    low = vyre_cast(b, VYRE_I32, vyre_squeeze(b, key, t->axes));
    return vyre_where(b, vyre_lt(b, low, vyre_int(b, 0)), vyre_not(b, low), vyre_plus(b, low, -1));
}

static vyre_value max_pool(vyre_builder *b, struct vyre_args *a) {
    struct vyre_windows w = plan_windows(b, a);
    vyre_value x = a->in[0];
    struct vyre_taps t = vyre_read_windows(b, x, &w);
    vyre_value place = place_of(b, &t);
    a->out[1] = vyre_cast(b, VYRE_I64, place);
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    if (vyre_attr(a, "split_ties")->integer)
        return vyre_squeeze(b, greatest_of(b, &t), t.axes);

    // Read again from x, y has a gradient that goes to that one element, with one add per window.
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    vyre_value plane = vyre_times(b, vyre_count_up(b, shape->dims[0] * shape->dims[1], 0),
                                  (double)vyre_shape_span(shape, 2, shape->rank));
    plane = vyre_reshape(
        b, plane, &(struct vyre_shape){shape->rank, {shape->dims[0], shape->dims[1], 1, 1, 1}});
    vyre_value flat = vyre_reshape(b, x, VYRE_SHAPE(vyre_shape_count(shape)));
    return vyre_where(b, vyre_ge(b, place, vyre_int(b, 0)),
                      vyre_take(b, flat, vyre_add(b, plane, place), 0),
                      vyre_number(b, a->type, -INFINITY));
}

static vyre_value divisor_of(vyre_builder *b, const struct vyre_args *a,
                             const struct vyre_windows *w) {
    const struct vyre_attribute *divisor = vyre_attr(a, "divisor");
    if (divisor->given && !divisor->integer)
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Leave it out to divide by each window's count.",
                           "divisor is 0");
    if (divisor->given)
        return vyre_number(b, VYRE_F32, (double)divisor->integer);
    vyre_value count = vyre_count_taps(b, w, vyre_attr(a, "count_include_pad")->integer);
    return vyre_widen(b, vyre_maximum(b, count, vyre_int(b, 1)));
}

static vyre_value avg_pool(vyre_builder *b, struct vyre_args *a) {
    struct vyre_windows w = plan_windows(b, a);
    struct vyre_taps t = vyre_read_windows(b, vyre_widen(b, a->in[0]), &w);
    vyre_value total = vyre_squeeze(b, vyre_reduce(b, VYRE_OP_ADD, t.values, t.axes), t.axes);
    return vyre_convert(b, a->type, vyre_div(b, total, divisor_of(b, a, &w)));
}

static vyre_value max_pool2d(vyre_builder *b, struct vyre_args *a) {
    struct vyre_windows w = plan_windows(b, a);
    struct vyre_taps t = vyre_read_windows(b, a->in[0], &w);
    return vyre_squeeze(b, greatest_of(b, &t), t.axes);
}

static vyre_value avg_pool2d(vyre_builder *b, struct vyre_args *a) {
    struct vyre_windows w = plan_windows(b, a);
    struct vyre_taps t = vyre_read_windows(b, a->in[0], &w);
    // Counted over the same shape as the values, so that one pass makes both sums.
    vyre_value ones =
        vyre_broadcast(b, vyre_cast(b, a->type, t.inside), vyre_shape_of(b, t.values));
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, t.values, t.axes);
    vyre_value count = vyre_reduce(b, VYRE_OP_ADD, ones, t.axes);
    return vyre_squeeze(b, vyre_div(b, total, count), t.axes);
}

#define FAMILY "nn"
#define CHANNELS SHAPED("[B,C,..]")
#define WINDOWS                                                                \
    ATTR(LIST, "kernel"), ATTR(LIST, "stride", DERIVED("kernel")),             \
        ATTR(LIST, "padding", DEFAULT(0)), ATTR(LIST, "dilation", DEFAULT(1)), \
        FLAG("ceil_mode", false)
#define POOLING_2D                                                            \
    INPUTS(FLOAT("x", SHAPED("[N,C,H,W]"))),                                  \
        ATTRIBUTES(ATTR(LIST, "size"), ATTR(LIST, "stride", DERIVED("size")), \
                   ATTR(LIST, "padding", .fallback = "0,0"))

const struct vyre_definition vyre_pooling_ops[] = {
    {OP(max_pool, "The greatest element of each window, and its flat spatial index"),
     INPUTS(NUMBER("x", CHANNELS)), ATTRIBUTES(WINDOWS, FLAG("split_ties", false)),
     OUTPUTS("y", "indices"),
     EXAMPLE("x=[[[1,5,7,7,2]]] kernel=2 ceil_mode=true", "y=[[[5,7,2]]] indices=[[[1,2,4]]]")},
    {OP(avg_pool, "The sum of each window, over its count or a divisor"),
     INPUTS(FLOAT("x", CHANNELS)),
     ATTRIBUTES(WINDOWS, FLAG("count_include_pad", true), ATTR(INT, "divisor", DERIVED("count"))),
     EXAMPLE("x=[[[2,2,4,8]]] kernel=2 padding=1", "y=[[[1,3,4]]]")},
    {OP_AS("adaptive_max_pool", max_pool, ADAPTIVE,
           "max_pool with `size` windows that cover each axis"),
     INPUTS(NUMBER("x", CHANNELS)), ATTRIBUTES(ATTR(LIST, "size")), OUTPUTS("y", "indices"),
     EXAMPLE("x=[[[1,2,6,4,8]]] size=2", "y=[[[6,8]]] indices=[[[2,4]]]")},
    {OP_AS("adaptive_avg_pool", avg_pool, ADAPTIVE,
           "avg_pool with `size` windows that cover each axis"),
     INPUTS(FLOAT("x", CHANNELS)), ATTRIBUTES(ATTR(LIST, "size")),
     EXAMPLE("x=[[[1,2,6,4,8]]] size=2", "y=[[[3,6]]]")},
    {OP_AS("max_pool2d", max_pool2d, BY_SIZE,
           "The greatest of each window's elements that lie inside x"),
     POOLING_2D, EXAMPLE("x=[[[[1,2,3,4],[8,7,6,5]]]] size=2,2", "y=[[[[8,6]]]]")},
    {OP_AS("avg_pool2d", avg_pool2d, BY_SIZE,
           "The mean of each window's elements that lie inside x"),
     POOLING_2D, EXAMPLE("x=[[[[1,2,4,8]]]] size=1,2 padding=0,1", "y=[[[[1,3,8]]]]")},
    END_OF_OPS,
};
