// Optimiser steps. They compute in f32 whatever they store, since their scalars are f32.
#include "ops/arrays.h"

#include <float.h>
#include <math.h>

enum { NEWTON_SCHULZ_STEPS = 5, MAX_NEWTON_SCHULZ_STEPS = 100 };

static vyre_value scalar(const struct vyre_args *a, const char *name) {
    return vyre_attr(a, name)->value;
}

// decay * average + (1 - decay) * x
static vyre_value blend(vyre_builder *b, vyre_value average, vyre_value x, vyre_value decay) {
    return vyre_fma(b, decay, vyre_widen(b, average), vyre_mul(b, vyre_one_minus(b, decay), x));
}

static vyre_value ema_apply(vyre_builder *b, struct vyre_args *a) {
    return vyre_convert(b, a->type,
                        blend(b, a->in[0], vyre_widen(b, a->in[1]), scalar(a, "decay")));
}

static vyre_value unbiased(vyre_builder *b, vyre_value average, vyre_value beta, vyre_value step) {
    vyre_value weight = vyre_one_minus(b, vyre_pow(b, beta, vyre_widen(b, step)));
    vyre_value factor =
        vyre_where(b, vyre_eq(b, step, vyre_int(b, 0)), vyre_int(b, 1), vyre_recip(b, weight));
    return vyre_mul(b, average, factor);
}

static vyre_value adamw_step(vyre_builder *b, struct vyre_args *a) {
    vyre_value lr = scalar(a, "lr"), step = scalar(a, "step");
    vyre_value beta1 = scalar(a, "beta1"), beta2 = scalar(a, "beta2");
    vyre_value g = vyre_widen(b, a->in[1]);
    vyre_value m = blend(b, a->in[2], g, beta1), v = blend(b, a->in[3], vyre_square(b, g), beta2);
    vyre_value spread =
        vyre_plus(b, vyre_sqrt(b, unbiased(b, v, beta2, step)), vyre_attr(a, "eps")->real);
    vyre_value change = vyre_mul(b, lr, vyre_div(b, unbiased(b, m, beta1, step), spread));
    vyre_value kept = vyre_one_minus(b, vyre_mul(b, lr, scalar(a, "weight_decay")));
    a->out[1] = vyre_convert(b, a->type, m);
    a->out[2] = vyre_convert(b, a->type, v);
    return vyre_convert(b, a->type,
                        vyre_sub(b, vyre_mul(b, vyre_widen(b, a->in[0]), kept), change));
}

static vyre_value normalized(vyre_builder *b, vyre_value x) {
    unsigned matrix = vyre_axis_bit(b, x, -2) | vyre_axis_bit(b, x, -1);
    vyre_value norm = vyre_sqrt(b, vyre_reduce(b, VYRE_OP_ADD, vyre_square(b, x), matrix));
    return vyre_div(b, x, vyre_plus(b, norm, 1e-7));
}

// Keller Jordan's quintic iteration, which drives every singular value toward 1.
static vyre_value orthogonalize(vyre_builder *b, vyre_value x, int64_t steps) {
    // p(X X')X equals X p(X'X), so the smaller of X X' and X'X is used.
    bool tall = vyre_length(b, x, -2) > vyre_length(b, x, -1);
    for (int64_t i = 0; i < steps; i++) {
        vyre_value t = vyre_transposed(b, x);
        vyre_value gram = tall ? vyre_matmul(b, t, x) : vyre_matmul(b, x, t);
        vyre_value p = vyre_add(b, vyre_times(b, gram, -4.775),
                                vyre_times(b, vyre_matmul(b, gram, gram), 2.0315));
        x = vyre_add(b, vyre_times(b, x, 3.4445),
                     tall ? vyre_matmul(b, x, p) : vyre_matmul(b, p, x));
    }
    return x;
}

static vyre_value newton_schulz(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = vyre_attr(a, "normalize")->integer ? normalized(b, a->in[0]) : a->in[0];
    return orthogonalize(b, x, vyre_attr_within(b, a, "steps", 0, MAX_NEWTON_SCHULZ_STEPS));
}

// Devices differ on subnormals; this makes them agree.
static vyre_value flushed(vyre_builder *b, vyre_value x) {
    x = vyre_widen(b, x);
    return vyre_where(b, vyre_le(b, vyre_abs(b, x), vyre_number(b, VYRE_F32, FLT_MIN)),
                      vyre_int(b, 0), x);
}

enum { MUON_BY_ASPECT = 1, MUON_ORTHOGONAL = 2 };

static vyre_value muon(vyre_builder *b, struct vyre_args *a) {
    vyre_value params = flushed(b, a->in[0]), grads = flushed(b, a->in[1]);
    vyre_value lr = scalar(a, "lr"), momentum = scalar(a, "momentum");
    vyre_value velocity = vyre_fma(b, momentum, flushed(b, a->in[2]), grads);
    vyre_value nesterov = vyre_fma(b, momentum, velocity, grads);
    int64_t rows = vyre_size(a, 'M'), columns = vyre_size(a, 'N');
    if ((a->definition->variant & MUON_BY_ASPECT) && columns && rows > columns)
        lr = vyre_times(b, lr, sqrt((double)rows / (double)columns));
    if (a->definition->variant & MUON_ORTHOGONAL) {
        vyre_value unit = vyre_convert(b, a->type, normalized(b, nesterov));
        nesterov = vyre_widen(b, orthogonalize(b, unit, NEWTON_SCHULZ_STEPS));
    }
    a->out[1] = vyre_convert(b, a->type, flushed(b, velocity));
    return vyre_convert(b, a->type, flushed(b, vyre_sub(b, params, vyre_mul(b, lr, nesterov))));
}

#define FAMILY "optim"
#define SCALAR(...) ATTR(FLOAT, __VA_ARGS__, RUN_TIME(F32))
#define STATE(id) FLOAT(id, SHAPED("[..]"), INOUT)
#define MUON(pattern)                                                         \
    INPUTS(FLOAT("params", SHAPED(pattern)), FLOAT("grads", SHAPED(pattern)), \
           FLOAT("momentum_buf", SHAPED(pattern), INOUT)),                    \
        ATTRIBUTES(SCALAR("lr"), SCALAR("momentum")), OUTPUTS("output")

const struct vyre_definition vyre_optim_ops[] = {
    {OP(adamw_step, "A step of AdamW, with no bias correction if step is 0"),
     INPUTS(STATE("params"), FLOAT("grads", SHAPED("[..]")), STATE("m"), STATE("v")),
     ATTRIBUTES(SCALAR("lr"), ATTR(INT, "step", RUN_TIME(U32)), SCALAR("beta1", DEFAULT(0.9)),
                SCALAR("beta2", DEFAULT(0.999)), EPS(1e-8), SCALAR("weight_decay", DEFAULT(0.01))),
     OUTPUTS(NULL),
     EXAMPLE("params=[1] grads=[10] m=[0] v=[0] lr=0.1 step=1", "params=[0.899] m=[1] v=[0.1]")},
    {OP(ema_apply, "ema = decay * ema + (1 - decay) * theta"),
     INPUTS(STATE("ema"), FLOAT("theta", SHAPED("[..]"))), ATTRIBUTES(SCALAR("decay")),
     OUTPUTS(NULL), EXAMPLE("ema=[10,20] theta=[20,10] decay=0.9", "ema=[11,19]")},
    {OP_AS("muon_update", muon, 0, "A step with Nesterov momentum that flushes tiny values to 0"),
     MUON("[..]"),
     EXAMPLE("params=[1] grads=[2] momentum_buf=[4] lr=0.1 momentum=0.5",
             "output=[0.6] momentum_buf=[4]")},
    {OP_AS("muoneq_r", muon, MUON_BY_ASPECT, "muon_update with lr * sqrt(max(1, M / N))"),
     MUON("[M,N]"),
     EXAMPLE("params=[[1],[1]] grads=[[2],[0]] momentum_buf=[[0],[0]] lr=0.1 momentum=0.5",
             "output=[[0.57574],[1]] momentum_buf=[[2],[0]]")},
    {OP(newton_schulz, "Nearly the orthogonal matrix closest to x"),
     INPUTS(FLOAT("x", SHAPED("[..,M,N]"))),
     ATTRIBUTES(ATTR(INT, "steps", DEFAULT(5)), FLAG("normalize", true)),
     EXAMPLE("x=[[3,4]] steps=1", "y=[[0.4206,0.5608]]")},
    {OP_AS("muon_step", muon, MUON_BY_ASPECT | MUON_ORTHOGONAL,
           "muoneq_r with the direction put through newton_schulz"),
     MUON("[M,N]"),
     EXAMPLE("params=[[1,1]] grads=[[3,4]] momentum_buf=[[0,0]] lr=0.1 momentum=0.5",
             "output=[[0.95821,0.94429]] momentum_buf=[[3,4]]")},
    END_OF_OPS,
};
