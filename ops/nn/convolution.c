// Convolutions.
#include "ops/nn/nn.h"
#include "ops/nn/window.h"

static bool check_kernel_rank(vyre_builder *b, const struct vyre_args *a) {
    if (vyre_shape_of(b, a->in[1])->rank != 2 + vyre_spatial_rank(b, a))
        vyre_refuse(b, VYRE_E_SHAPE, "Give weight as many spatial axes as x.",
                    "%s does not agree with %s", vyre_describe_input(b, a, 1).text,
                    vyre_describe_input(b, a, 0).text);
    return !vyre_builder_error(b);
}

static vyre_value refuse_groups(vyre_builder *b, const struct vyre_args *a, const char *fix) {
    return vyre_refuse(b, VYRE_E_SHAPE, fix, "%s does not agree with %s for groups=%lld",
                       vyre_describe_input(b, a, 1).text, vyre_describe_input(b, a, 0).text,
                       (long long)vyre_attr(a, "groups")->integer);
}

// The results of the primitive that these ops are, as <vyre/opcodes.h> numbers them.
enum { FORWARD, TRANSPOSED };

// The sweeps' stops are the lengths of the result.
static vyre_value convolve(vyre_builder *b, const struct vyre_args *a, int result,
                           const struct vyre_windows *w) {
    int64_t attrs[2 + 4 * VYRE_MAX_SPATIAL_AXES] = {result, vyre_attr(a, "groups")->integer};
    size_t count = 2;
    for (const struct vyre_sweep *s = w->sweeps; s < w->sweeps + w->rank; s++) {
        attrs[count++] = s->stride;
        attrs[count++] = s->dilation;
        attrs[count++] = s->before;
        attrs[count++] = s->stops;
    }
    return vyre_emit(
        b, &(struct vyre_operation){VYRE_OP_CONVOLUTION, VYRE_VOID, a->in, 2, attrs, count});
}

static vyre_value add_bias(vyre_builder *b, vyre_value y, vyre_value bias) {
    return y && bias ? vyre_add(b, y, vyre_along(b, bias, y, 1)) : y;
}

static vyre_value conv(vyre_builder *b, struct vyre_args *a) {
    int64_t groups = vyre_attr_within(b, a, "groups", 1, VYRE_MAX_ELEMENTS);
    int64_t filters = vyre_size(a, 'O');
    if (!check_kernel_rank(b, a))
        return VYRE_NO_VALUE;
    if (vyre_size(a, 'I') * groups != vyre_size(a, 'C') || filters % groups)
        return refuse_groups(b, a,
                             "Give weight the shape [O,C/groups,..], where groups divides O.");
    const struct vyre_shape *kernel = vyre_shape_of(b, a->in[1]);
    struct vyre_windows w = {.rank = kernel->rank - 2};
    for (int axis = 0; axis < w.rank; axis++) {
        w.sweeps[axis] = vyre_sweep_as_asked(b, a, axis, kernel->dims[2 + axis], false);
        vyre_count_stops(b, a, axis, &w.sweeps[axis]);
    }
    return add_bias(b, convolve(b, a, FORWARD, &w), a->in[2]);
}

// Its stops are the length of the result.
static struct vyre_sweep transposed_sweep(vyre_builder *b, const struct vyre_args *a, int axis) {
    struct vyre_sweep s =
        vyre_sweep_as_asked(b, a, axis, vyre_length(b, a->in[1], 2 + axis), false);
    int64_t whole = (s.length - 1) * s.stride + (s.size - 1) * s.dilation + 1 +
                    vyre_spatial_entry(b, a, "output_padding", axis, 0, 0);
    s.stops = whole - s.before - s.after;
    if (s.length < 1 || s.size < 1 || s.stops < 1)
        vyre_refuse(b, VYRE_E_SHAPE, "Use no empty spatial axis, and less padding.",
                    "%s and %s leave nothing on axis %d", vyre_describe_input(b, a, 0).text,
                    vyre_describe_input(b, a, 1).text, 2 + axis);
    else if (whole > VYRE_MAX_ELEMENTS)
        vyre_refuse(b, VYRE_E_LIMIT, "Use a smaller stride or dilation.",
                    "axis %d of the result passes the limit of %lld", 2 + axis,
                    (long long)VYRE_MAX_ELEMENTS);
    return s;
}

static vyre_value conv_transpose(vyre_builder *b, struct vyre_args *a) {
    int64_t groups = vyre_attr_within(b, a, "groups", 1, VYRE_MAX_ELEMENTS);
    int64_t filters = vyre_size(a, 'I') * groups;
    if (!check_kernel_rank(b, a))
        return VYRE_NO_VALUE;
    if (vyre_size(a, 'C') % groups)
        return refuse_groups(b, a,
                             "Give weight the shape [C,O/groups,..], where groups divides C.");
    if (a->in[2] && vyre_size(a, 'O') != filters)
        return vyre_refuse(b, VYRE_E_SHAPE, "Give bias an entry for each output channel.",
                           "%s must have the length %lld", vyre_describe_input(b, a, 2).text,
                           (long long)filters);
    struct vyre_windows w = {.rank = vyre_spatial_rank(b, a)};
    for (int axis = 0; axis < w.rank; axis++)
        w.sweeps[axis] = transposed_sweep(b, a, axis);
    return add_bias(b, convolve(b, a, TRANSPOSED, &w), a->in[2]);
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
#define PAIR(id, value) ATTR(LIST, id, .fallback = (value))
#define EACH(id, value) ATTR(LIST, id, .fallback = #value)
#define GROUPS ATTR(INT, "groups", DEFAULT(1))
#define FILTERED(pattern)                                                      \
    INPUTS(NUMBER("x", SHAPED("[B,C,..]")), NUMBER("weight", SHAPED(pattern)), \
           NUMBER("bias", SHAPED("[O]"), OPTIONAL))

const struct vyre_definition vyre_convolution_ops[] = {
    {OP(conv, "Zero-padded cross-correlation plus bias, where I is C / groups"),
     FILTERED("[O,I,..]"),
     ATTRIBUTES(EACH ("stride", 1), EACH ("padding", 0), EACH ("dilation", 1), GROUPS),
     EXAMPLE("x=[[[1,2,3]]] weight=[[[1,10]]] padding=1,0", "y=[[[10,21,32]]]")},
    {OP(conv_transpose, "The transpose of conv, plus bias, where I is O / groups"),
     FILTERED("[C,I,..]"),
     ATTRIBUTES(EACH ("stride", 1), EACH ("padding", 0), EACH ("output_padding", 0),
                EACH ("dilation", 1), GROUPS),
     EXAMPLE("x=[[[1,2]]] weight=[[[1,10,100]]] stride=2", "y=[[[1,10,102,20,200]]]")},
    {OP_AS("conv2d", conv, 0, "Zero-padded cross-correlation plus bias, where I is C / groups"),
     INPUTS(FLOAT("x", SHAPED("[N,C,H,W]")), FLOAT("weight", SHAPED("[O,I,R,S]")),
            FLOAT("bias", SHAPED("[O]"), OPTIONAL)),
     ATTRIBUTES(PAIR("stride", "1,1"), PAIR("padding", "0,0"), PAIR("dilation", "1,1"), GROUPS),
     EXAMPLE("x=[[[[1,2,3],[4,5,6]]]] weight=[[[[1,0],[0,10]]]]", "y=[[[[51,62]]]]")},
    {OP(causal_conv1d,
        "Filters each channel by its last K inputs; state carries them between calls"),
     INPUTS(FLOAT("x", SHAPED("[B,C,S]")), FLOAT("weight", SHAPED("[C,K]")),
            FLOAT("bias", SHAPED("[C]"), OPTIONAL),
            FLOAT("state", SHAPED("[B,C,K-1]"), OPTIONAL, INOUT)),
     ATTRIBUTES(ACTIVATION),
     EXAMPLE("x=[[[1,2]]] weight=[[10,1]] state=[[[5]]]", "y=[[[51,12]]] state=[[[2]]]")},
    END_OF_OPS,
};
