// Convolution and pooling, as matmuls and reductions over a gathered view of the windows.
#include "ops/nn/nn.h"

#include <math.h>

// How a window moves along one axis of an image.
struct sweep {
    int64_t size, stride, padding, dilation;
    int64_t length, stops;
};

// An attribute's entry for the height (0) or the width (1). A single entry serves both.
static int64_t entry(vyre_builder *b, const struct vyre_args *a, const char *name, int axis,
                     int64_t least, int64_t fallback) {
    const struct vyre_attribute *attribute = vyre_attr(a, name);
    const struct vyre_integers *list = &attribute->list;
    if (!attribute->given)
        return fallback;
    int64_t value = list->items[list->count == 1 ? 0 : axis];
    if ((list->count == 1 || list->count == 2) && value >= least && value <= VYRE_MAX_ELEMENTS)
        return value;
    vyre_refuse(b, VYRE_E_ARGUMENT, "Give one number, or one for the height and one for the width.",
                "%s must be one or two lengths of at least %lld", name, (long long)least);
    return least;
}

static struct sweep plan_sweep(vyre_builder *b, const struct vyre_args *a, int axis, int64_t size) {
    struct sweep s = {
        .size = size,
        .stride = entry(b, a, "stride", axis, 1, VYRE_MAX(size, 1)),
        .padding = entry(b, a, "padding", axis, 0, 0),
        .dilation = entry(b, a, "dilation", axis, 1, 1),
        .length = vyre_size(a, axis ? 'W' : 'H'),
    };
    int64_t padded = s.length + 2 * s.padding, reach = s.dilation * (size - 1) + 1;
    if (padded > VYRE_MAX_ELEMENTS)
        vyre_refuse(b, VYRE_E_LIMIT, "Use less padding.", "a padded axis passes the limit of %lld",
                    (long long)VYRE_MAX_ELEMENTS);
    else if (size < 1 || reach > padded)
        vyre_refuse(b, VYRE_E_SHAPE, "Use a window that is not empty and is smaller, or pad more.",
                    "a window that spans %lld does not fit the padded %s, %lld, of %s",
                    (long long)reach, axis ? "width" : "height", (long long)padded,
                    vyre_describe_input(b, a, 0).text);
    else
        s.stops = (padded - reach) / s.stride + 1;
    return s;
}

// The coordinate that each tap of each window reads, shaped to broadcast to [Kh,Kw,Ho,Wo].
static vyre_value coordinates(vyre_builder *b, const struct sweep *s, int axis) {
    vyre_value tap = vyre_times(b, vyre_count_up(b, s->size, 3 - axis), (double)s->dilation);
    vyre_value stop = vyre_times(b, vyre_count_up(b, s->stops, 1 - axis), (double)s->stride);
    return vyre_plus(b, vyre_add(b, tap, stop), (double)-s->padding);
}

static vyre_value is_inside(vyre_builder *b, vyre_value at, const struct sweep *s) {
    return vyre_lt(b, vyre_cast(b, VYRE_U32, at), vyre_int(b, s->length));
}

struct windows {
    vyre_value values; // [N,C,Kh,Kw,Ho,Wo], with 0 in the padding.
    vyre_value inside; // [Kh,Kw,Ho,Wo]
    int64_t height, width;
};
#define WINDOW_AXES (1U << 2 | 1U << 3)

static struct windows windows_of(vyre_builder *b, const struct vyre_args *a, int64_t kh,
                                 int64_t kw) {
    struct sweep down = plan_sweep(b, a, 0, kh), across = plan_sweep(b, a, 1, kw);
    vyre_value row = coordinates(b, &down, 0), column = coordinates(b, &across, 1);
    vyre_value inside = vyre_and(b, is_inside(b, row, &down), is_inside(b, column, &across));
    vyre_value at = vyre_add(b, vyre_times(b, row, (double)across.length), column);
    vyre_value pixels = vyre_reshape_tail(b, a->in[0], 2, VYRE_SHAPE(down.length * across.length));
    vyre_value values = vyre_take(b, pixels, vyre_where(b, inside, at, vyre_int(b, -1)), 2);
    return (struct windows){values, inside, down.stops, across.stops};
}

static vyre_value conv2d(vyre_builder *b, struct vyre_args *a) {
    int64_t groups = vyre_attr_within(b, a, "groups", 1, VYRE_MAX_ELEMENTS);
    int64_t batch = vyre_size(a, 'N'), filters = vyre_size(a, 'O');
    if (vyre_size(a, 'I') * groups != vyre_size(a, 'C') || filters % groups)
        return vyre_refuse(
            b, VYRE_E_SHAPE, "Give weight the shape [O,C/groups,Kh,Kw], where groups divides O.",
            "%s does not agree with %s for groups=%lld", vyre_describe_input(b, a, 1).text,
            vyre_describe_input(b, a, 0).text, (long long)groups);
    struct windows w = windows_of(b, a, vyre_size(a, 'R'), vyre_size(a, 'S'));
    if (!w.values)
        return VYRE_NO_VALUE;

    int64_t taps = vyre_size(a, 'I') * vyre_size(a, 'R') * vyre_size(a, 'S');
    vyre_value patches =
        vyre_reshape(b, w.values, VYRE_SHAPE(batch, groups, taps, w.height * w.width));
    vyre_value weight = vyre_reshape(b, a->in[1], VYRE_SHAPE(groups, filters / groups, taps));
    // With one filter in each group, no patch is read twice, so a matmul would only add a copy of
    // them.
    vyre_value y = filters == groups
                       ? vyre_sum(b, vyre_mul(b, patches, vyre_transposed(b, weight)), 2)
                       : vyre_matmul(b, weight, patches);
    y = vyre_reshape(b, y, VYRE_SHAPE(batch, filters, w.height, w.width));
    return a->in[2] ? vyre_add(b, y, vyre_reshape(b, a->in[2], VYRE_SHAPE(filters, 1, 1))) : y;
}

static struct windows pool_windows(vyre_builder *b, const struct vyre_args *a) {
    return windows_of(b, a, entry(b, a, "size", 0, 1, 1), entry(b, a, "size", 1, 1, 1));
}

static vyre_value max_pool2d(vyre_builder *b, struct vyre_args *a) {
    struct windows w = pool_windows(b, a);
    vyre_value values = vyre_where(b, w.inside, w.values, vyre_number(b, a->type, -INFINITY));
    return vyre_squeeze(b, vyre_reduce(b, VYRE_OP_MAXIMUM, values, WINDOW_AXES), WINDOW_AXES);
}

static vyre_value avg_pool2d(vyre_builder *b, struct vyre_args *a) {
    struct windows w = pool_windows(b, a);
    // Counted over the same shape as the values, so that one pass makes both sums.
    vyre_value ones =
        vyre_broadcast(b, vyre_cast(b, a->type, w.inside), vyre_shape_of(b, w.values));
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, w.values, WINDOW_AXES);
    vyre_value count = vyre_reduce(b, VYRE_OP_ADD, ones, WINDOW_AXES);
    return vyre_squeeze(b, vyre_div(b, total, count), WINDOW_AXES);
}

static vyre_value causal_conv1d(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0], weight = a->in[1], bias = a->in[2], state = a->in[3];
    int64_t taps = vyre_size(a, 'K'), length = vyre_size(a, 'S');
    vyre_value at = vyre_add(b, vyre_count_up(b, taps, 1), vyre_count_up(b, length, 0));
    if (state) {
        x = vyre_concat(b, state, x, 2);
        a->out[1] = vyre_narrow(b, x, 2, (struct vyre_stride){length, 1, taps - 1});
    } else {
        at = vyre_plus(b, at, (double)(1 - taps)); // What lies before the start reads 0.
    }
    vyre_value terms =
        vyre_mul(b, vyre_take(b, x, at, 2), vyre_reshape_tail(b, weight, 0, VYRE_SHAPE(1)));
    vyre_value y = vyre_squeeze(b, vyre_sum(b, terms, 2), 1U << 2);
    return vyre_activate(b, a,
                         bias ? vyre_add(b, y, vyre_reshape_tail(b, bias, 0, VYRE_SHAPE(1))) : y);
}

#define FAMILY "nn"
#define IMAGES FLOAT("x", SHAPED("[N,C,H,W]"))
#define PAIR(id, value) ATTR(LIST, id, .fallback = (value))
#define POOLING                                                                           \
    INPUTS(IMAGES), ATTRIBUTES(ATTR(LIST, "size"), ATTR(LIST, "stride", DERIVED("size")), \
                               PAIR("padding", "0,0"))

const struct vyre_definition vyre_convolution_ops[] = {
    {OP(conv2d, "Zero-padded cross-correlation plus bias, where I is C / groups"),
     INPUTS(IMAGES, FLOAT("weight", SHAPED("[O,I,R,S]")), FLOAT("bias", SHAPED("[O]"), OPTIONAL)),
     ATTRIBUTES(PAIR("stride", "1,1"), PAIR("padding", "0,0"), PAIR("dilation", "1,1"),
                ATTR(INT, "groups", DEFAULT(1))),
     EXAMPLE("x=[[[[1,2,3],[4,5,6]]]] weight=[[[[1,0],[0,10]]]]", "y=[[[[51,62]]]]")},
    {OP(max_pool2d, "The greatest of each window's elements that lie inside x"), POOLING,
     EXAMPLE("x=[[[[1,2,3,4],[8,7,6,5]]]] size=2,2", "y=[[[[8,6]]]]")},
    {OP(avg_pool2d, "The mean of each window's elements that lie inside x"), POOLING,
     EXAMPLE("x=[[[[1,2,4,8]]]] size=1,2 padding=0,1", "y=[[[[1,3,8]]]]")},
    {OP(causal_conv1d,
        "Filters each channel by its last K inputs; state carries them between calls"),
     INPUTS(FLOAT("x", SHAPED("[B,C,S]")), FLOAT("weight", SHAPED("[C,K]")),
            FLOAT("bias", SHAPED("[C]"), OPTIONAL),
            FLOAT("state", SHAPED("[B,C,K-1]"), OPTIONAL, INOUT)),
     ATTRIBUTES(ACTIVATION),
     EXAMPLE("x=[[[1,2]]] weight=[[10,1]] state=[[[5]]]", "y=[[[51,12]]] state=[[[2]]]")},
    END_OF_OPS,
};
