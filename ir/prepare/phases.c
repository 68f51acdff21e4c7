// Splits a transposed convolution into phases, and puts their results together.
#include "ir/prepare/phases.h"

#include "ir/base/math.h"

struct vyre_phases vyre_plan_phases(const struct vyre_convolution *transposed) {
    struct vyre_phases p = {*transposed, *transposed, .count = 1};
    for (int i = 0; i < transposed->rank; i++) {
        const struct vyre_conv_axis *given = &transposed->axes[i];
        struct vyre_phase_axis *axis = &p.axes[i];
        axis->gcd = vyre_gcd(given->stride, given->dilation);
        axis->period = given->stride / axis->gcd;
        axis->count = VYRE_MIN(axis->period, given->lengths[VYRE_CONV_W]);
        axis->first =
            VYRE_MAX(given->padding - (axis->count - 1) * given->dilation, 0) / given->stride;
        p.count *= axis->count;

        int64_t taps = (given->lengths[VYRE_CONV_W] - 1) / axis->period + 1;
        int64_t last = (given->padding + given->lengths[VYRE_CONV_X] - 1) / given->stride;
        int64_t dilation = given->dilation / axis->gcd;
        p.forward.axes[i] = (struct vyre_conv_axis){1,
                                                    dilation,
                                                    (taps - 1) * dilation - axis->first,
                                                    {[VYRE_CONV_Y] = last - axis->first + 1,
                                                     [VYRE_CONV_X] = given->lengths[VYRE_CONV_Y],
                                                     [VYRE_CONV_W] = taps}};
    }
    p.forward.result = VYRE_CONV_Y;
    p.forward.inputs = transposed->outputs;
    p.forward.outputs = p.count * transposed->inputs;
    return p;
}

static vyre_value times(vyre_builder *b, vyre_value x, int64_t factor) {
    return vyre_mul(b, x, vyre_int(b, factor));
}

vyre_value vyre_phase_filters(vyre_builder *b, const struct vyre_phases *p, vyre_value w) {
    const struct vyre_convolution *c = &p->transposed;
    struct vyre_shape shape = {2 * c->rank};
    for (int i = 0; i < c->rank; i++) {
        shape.dims[i] = p->axes[i].count;
        shape.dims[c->rank + i] = p->forward.axes[i].lengths[VYRE_CONV_W];
    }
    // The forward convolution takes each phase's taps in reverse.
    vyre_value taps = vyre_const(b, VYRE_I32, 0), exists = vyre_const(b, VYRE_BOOL, 1);
    for (int i = 0; i < c->rank; i++) {
        int64_t length = c->axes[i].lengths[VYRE_CONV_W];
        vyre_value back = vyre_sub(b, vyre_int(b, shape.dims[c->rank + i] - 1),
                                   vyre_iota(b, VYRE_I32, &shape, c->rank + i));
        vyre_value tap =
            vyre_add(b, times(b, back, p->axes[i].period), vyre_iota(b, VYRE_I32, &shape, i));
        taps = vyre_add(b, times(b, taps, length), tap);
        if (length % p->axes[i].count)
            exists = vyre_and(b, exists, vyre_lt(b, tap, vyre_int(b, length)));
    }
    taps = vyre_reshape(b, vyre_where(b, exists, taps, vyre_int(b, -1)), VYRE_SHAPE(-1));
    w = vyre_conv_volume(c, VYRE_CONV_W) > 1 ? vyre_take(b, w, taps, 1) : w;
    w = vyre_reshape(b, w, VYRE_SHAPE(c->groups, c->outputs, p->count, -1, c->inputs));
    return vyre_reshape(b, vyre_transpose(b, w, (int[]){0, 2, 4, 3, 1}),
                        VYRE_SHAPE(c->groups * p->count * c->inputs, -1, c->outputs));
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
static vyre_value phase_at(vyre_builder *b, const struct vyre_phase_axis *axis, int64_t dilation,
                           vyre_value position) {
    int64_t inverse = modular_inverse(dilation / axis->gcd, axis->period);
    vyre_value steps = vyre_div(b, position, vyre_int(b, axis->gcd));
    if (inverse > 1)
        steps = times(b, vyre_cast(b, VYRE_U64, steps), inverse);
    return vyre_cast(b, VYRE_I32, vyre_rem(b, steps, vyre_int(b, axis->period)));
}

// For each position of the result: its place among the windows and phases, or -1 if no phase
// reaches it.
static vyre_value sources_of(vyre_builder *b, const struct vyre_phases *p) {
    const struct vyre_convolution *c = &p->transposed;
    struct vyre_shape shape = {c->rank};
    for (int i = 0; i < c->rank; i++)
        shape.dims[i] = c->axes[i].lengths[VYRE_CONV_X];
    vyre_value phases = vyre_const(b, VYRE_I32, 0), windows = phases, zero = vyre_int(b, 0);
    vyre_value reached = vyre_const(b, VYRE_BOOL, 1);
    for (int i = 0; i < c->rank; i++) {
        const struct vyre_conv_axis *given = &c->axes[i];
        const struct vyre_phase_axis *axis = &p->axes[i];
        vyre_value stride = vyre_int(b, given->stride);
        vyre_value position =
            vyre_add(b, vyre_iota(b, VYRE_I32, &shape, i), vyre_int(b, given->padding));
        vyre_value phase = phase_at(b, axis, given->dilation, vyre_cast(b, VYRE_U32, position));
        vyre_value rest = vyre_sub(b, position, times(b, phase, given->dilation));
        if (axis->count < axis->period)
            reached = vyre_and(b, reached, vyre_lt(b, phase, vyre_int(b, axis->count)));
        if (given->dilation > 1)
            reached = vyre_and(b, reached, vyre_ge(b, rest, zero));
        rest = vyre_cast(b, VYRE_U32, rest);
        if (axis->gcd > 1)
            reached = vyre_and(b, reached, vyre_eq(b, vyre_rem(b, rest, stride), zero));
        vyre_value window = vyre_cast(b, VYRE_I32, vyre_div(b, rest, stride));
        phases = vyre_add(b, times(b, phases, axis->count), phase);
        windows = vyre_add(b, times(b, windows, p->forward.axes[i].lengths[VYRE_CONV_Y]),
                           vyre_sub(b, window, vyre_int(b, axis->first)));
    }
    vyre_value places = vyre_add(b, times(b, windows, p->count), phases);
    return vyre_reshape(b, vyre_where(b, reached, places, vyre_int(b, -1)), VYRE_SHAPE(-1));
}

vyre_value vyre_interleave_phases(vyre_builder *b, const struct vyre_phases *p, vyre_value z) {
    const struct vyre_convolution *c = &p->transposed;
    bool strided = false;
    for (int i = 0; i < c->rank; i++)
        strided |= c->axes[i].stride > 1;
    if (!strided)
        return z;
    z = vyre_reshape(b, z, VYRE_SHAPE(-1, c->groups, p->count, c->inputs));
    z = vyre_reshape(b, vyre_transpose(b, z, (int[]){0, 2, 1, 3}),
                     VYRE_SHAPE(c->batches, -1, c->groups * c->inputs));
    return vyre_take(b, z, sources_of(b, p), 1);
}
