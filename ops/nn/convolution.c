// Convolutions, as matmuls over a gathered view of the windows.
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

// Applies filters [G,M,K] to each window of their group's channels, and gives [B,G*M,W..].
static vyre_value apply_filters(vyre_builder *b, vyre_value x, const struct vyre_windows *w,
                                vyre_value filters, bool one_in_each_group) {
    vyre_value values = vyre_read_windows(b, x, w).values;
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    const int64_t *dims = vyre_shape_of(b, filters)->dims;
    struct vyre_shape shape = {2 + w->rank, {vyre_length(b, x, 0), dims[0] * dims[1]}};
    int64_t count = 1;
    for (int axis = 0; axis < w->rank; axis++)
        count *= shape.dims[2 + axis] = w->sweeps[axis].stops;
    vyre_value patches =
        vyre_reshape(b, values, VYRE_SHAPE(shape.dims[0], dims[0], dims[2], count));
    if (!one_in_each_group)
        return vyre_reshape(b, vyre_matmul(b, filters, patches), &shape);
    // With one output channel in each group, a matmul would have too few rows to reuse a patch.
    vyre_value terms = vyre_mul(b, vyre_reshape_tail(b, patches, 2, VYRE_SHAPE(1, dims[2], count)),
                                vyre_reshape_tail(b, filters, 0, VYRE_SHAPE(1)));
    return vyre_reshape(b, vyre_sum(b, terms, 3), &shape);
}

static vyre_value add_bias(vyre_builder *b, vyre_value y, vyre_value bias) {
    return bias ? vyre_add(b, y, vyre_along(b, bias, y, 1)) : y;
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
    int64_t taps = vyre_shape_span(kernel, 1, kernel->rank);
    vyre_value weight = vyre_reshape(b, a->in[1], VYRE_SHAPE(groups, filters / groups, taps));
    return add_bias(b, apply_filters(b, a->in[0], &w, weight, filters == groups), a->in[2]);
}

// --- conv_transpose
//
// Tap k of input i adds to the position i * stride + k * dilation. Taps that are a period of
// stride / gcd(stride, dilation) apart reach the same positions, and form a phase. Each phase is
// computed as a convolution of stride 1, and the phases are then interleaved. This needs no
// atomics, and multiplies none of the zeros that spreading x out by the stride would bring.

struct phases {
    struct vyre_sweep asked; // Its stops are the length of the result.
    int64_t gcd, period, count;
    // Window w of phase p gives the position (w - sweep.before) * stride + p * dilation.
    struct vyre_sweep sweep;
};

static struct phases plan_phases(vyre_builder *b, const struct vyre_args *a, int axis) {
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
    if (vyre_builder_error(b))
        return (struct phases){0};

    struct phases p = {.asked = s, .gcd = vyre_gcd(s.stride, s.dilation)};
    p.period = s.stride / p.gcd;
    p.count = VYRE_MIN(p.period, s.size);
    int64_t first = VYRE_MAX(s.before - (p.count - 1) * s.dilation, 0) / s.stride;
    p.sweep = (struct vyre_sweep){.size = (s.size - 1) / p.period + 1,
                                  .stride = 1,
                                  .dilation = -s.dilation / p.gcd,
                                  .before = -first,
                                  .length = s.length,
                                  .stops = (s.before + s.stops - 1) / s.stride - first + 1};
    return p;
}

// The weight as [G,I*phases,C/G*taps], with zeros where a phase has fewer taps than the first.
static vyre_value phase_filters(vyre_builder *b, const struct vyre_args *a, const struct phases *p,
                                int rank, int64_t groups) {
    // Seen as windows over the kernel, the phases are the taps, and their taps are the stops.
    struct vyre_windows w = {.rank = rank};
    int64_t phases = 1, taps = 1, channels = vyre_size(a, 'C') / groups, each = vyre_size(a, 'I');
    for (int axis = 0; axis < rank; axis++) {
        w.sweeps[axis] = (struct vyre_sweep){.size = p[axis].count,
                                             .stride = p[axis].period,
                                             .dilation = 1,
                                             .length = p[axis].asked.size,
                                             .stops = p[axis].sweep.size};
        phases *= p[axis].count;
        taps *= p[axis].sweep.size;
    }
    vyre_value weight = vyre_reshape(b, vyre_read_windows(b, a->in[1], &w).values,
                                     VYRE_SHAPE(groups, channels, each * phases, taps));
    return vyre_reshape(b, vyre_transpose(b, weight, (int[]){0, 2, 1, 3}),
                        VYRE_SHAPE(groups, each * phases, channels * taps));
}

// The x below `modulus` for which x * n leaves a remainder of 1. The two have no common factor.
static int64_t modular_inverse(int64_t n, int64_t modulus) {
    int64_t x = 0, next_x = 1;
    for (int64_t rest = modulus, next = n % modulus; next;) {
        int64_t quotient = rest / next, lower = rest % next, lower_x = x - quotient * next_x;
        rest = next;
        next = lower;
        x = next_x;
        next_x = lower_x;
    }
    return (x + modulus) % modulus;
}

// The phase that can reach each u32 position, as an i32.
static vyre_value phase_at(vyre_builder *b, const struct phases *p, vyre_value position) {
    int64_t inverse = modular_inverse(p->asked.dilation / p->gcd, p->period);
    vyre_value steps = vyre_div(b, position, vyre_int(b, p->gcd));
    if (inverse > 1)
        steps = vyre_times(b, vyre_cast(b, VYRE_U64, steps), (double)inverse);
    return vyre_cast(b, VYRE_I32, vyre_rem(b, steps, vyre_int(b, p->period)));
}

// Picks each position's result out of z [B,O*phases,W..]. A position that no phase reaches is 0.
static vyre_value interleave(vyre_builder *b, vyre_value z, const struct phases *p, int rank,
                             int64_t filters) {
    vyre_value phases = vyre_number(b, VYRE_I32, 0), stops = phases;
    vyre_value reached = vyre_number(b, VYRE_BOOL, 1);
    int64_t phase_count = 1, stop_count = 1;
    for (int axis = 0; axis < rank; axis++, p++) {
        const struct vyre_sweep *s = &p->asked;
        vyre_value position =
            vyre_plus(b, vyre_count_up(b, s->stops, rank - 1 - axis), (double)s->before);
        vyre_value phase = phase_at(b, p, vyre_cast(b, VYRE_U32, position));
        vyre_value rest = vyre_sub(b, position, vyre_times(b, phase, (double)s->dilation));
        vyre_value stride = vyre_int(b, s->stride), zero = vyre_int(b, 0);
        if (p->count < p->period)
            reached = vyre_and(b, reached, vyre_lt(b, phase, vyre_int(b, p->count)));
        if (s->dilation > 1)
            reached = vyre_and(b, reached, vyre_ge(b, rest, zero));
        rest = vyre_cast(b, VYRE_U32, rest);
        if (p->gcd > 1)
            reached = vyre_and(b, reached, vyre_eq(b, vyre_rem(b, rest, stride), zero));
        vyre_value stop = vyre_cast(b, VYRE_I32, vyre_div(b, rest, stride));
        phases = vyre_add(b, vyre_times(b, phases, (double)p->count), phase);
        stops = vyre_add(b, vyre_times(b, stops, (double)p->sweep.stops),
                         vyre_plus(b, stop, (double)p->sweep.before));
        phase_count *= p->count;
        stop_count *= p->sweep.stops;
    }
    vyre_value at = vyre_add(b, vyre_times(b, phases, (double)stop_count), stops);
    z = vyre_reshape(b, z, VYRE_SHAPE(vyre_length(b, z, 0), filters, phase_count * stop_count));
    return vyre_take(b, z, vyre_where(b, reached, at, vyre_int(b, -1)), 2);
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
    struct phases p[VYRE_MAX_SPATIAL_AXES] = {0};
    struct vyre_windows w = {.rank = vyre_spatial_rank(b, a)};
    bool strided = false;
    for (int axis = 0; axis < w.rank; axis++) {
        p[axis] = plan_phases(b, a, axis);
        w.sweeps[axis] = p[axis].sweep;
        strided |= p[axis].asked.stride > 1;
    }
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    vyre_value y =
        apply_filters(b, a->in[0], &w, phase_filters(b, a, p, w.rank, groups), filters == groups);
    return add_bias(b, y && strided ? interleave(b, y, p, w.rank, filters) : y, a->in[2]);
}

// --- causal_conv1d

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
