// Softmax and the normalisations, each beside its backward op.
#include "ops/nn/nn.h"

vyre_value vyre_softmax(vyre_builder *b, vyre_value x, int axis) {
    vyre_value e = vyre_exp(b, vyre_sub(b, x, vyre_detached_max(b, x, axis)));
    return vyre_div(b, e, vyre_sum(b, e, axis));
}

vyre_value vyre_log_softmax(vyre_builder *b, vyre_value x, int axis) {
    vyre_value z = vyre_sub(b, x, vyre_detached_max(b, x, axis));
    return vyre_sub(b, z, vyre_log(b, vyre_sum(b, vyre_exp(b, z), axis)));
}

static vyre_value centred(vyre_builder *b, vyre_value x) {
    return vyre_sub(b, x, vyre_mean(b, x, -1));
}

static vyre_value inverse_rms(vyre_builder *b, vyre_value x, double eps) {
    return vyre_rsqrt(b, vyre_plus(b, vyre_mean(b, vyre_square(b, x), -1), eps));
}

vyre_value vyre_rms_norm(vyre_builder *b, vyre_value x, vyre_value weight, double eps) {
    return vyre_weigh(b, vyre_mul(b, x, inverse_rms(b, x, eps)), weight, VYRE_NO_VALUE);
}

vyre_value vyre_layer_norm(vyre_builder *b, vyre_value x, vyre_value weight, vyre_value bias,
                           double eps) {
    return vyre_weigh(b, vyre_rms_norm(b, centred(b, x), VYRE_NO_VALUE, eps), weight, bias);
}

vyre_value vyre_l2_norm(vyre_builder *b, vyre_value x, double eps) {
    return vyre_mul(b, x, vyre_rsqrt(b, vyre_plus(b, vyre_sum(b, vyre_square(b, x), -1), eps)));
}

static vyre_value softmax(vyre_builder *b, struct vyre_args *a) {
    return vyre_softmax(b, a->in[0], vyre_attr_axis(b, a));
}

static vyre_value softmax_backward(vyre_builder *b, struct vyre_args *a) {
    vyre_value y = a->in[0], g = a->in[1];
    return vyre_mul(b, y, vyre_sub(b, g, vyre_sum(b, vyre_mul(b, g, y), vyre_attr_axis(b, a))));
}

static vyre_value log_softmax(vyre_builder *b, struct vyre_args *a) {
    return vyre_log_softmax(b, a->in[0], vyre_attr_axis(b, a));
}

static vyre_value layer_norm(vyre_builder *b, struct vyre_args *a) {
    return vyre_layer_norm(b, a->in[0], a->in[1], a->in[2], vyre_attr(a, "eps")->real);
}

static vyre_value rms_norm(vyre_builder *b, struct vyre_args *a) {
    return vyre_rms_norm(b, a->in[0], a->in[1], vyre_attr(a, "eps")->real);
}

static vyre_value group_norm(vyre_builder *b, struct vyre_args *a) {
    int64_t groups = vyre_attr_within(b, a, "groups", 1, VYRE_MAX_ELEMENTS);
    if (vyre_size(a, 'C') % groups)
        return vyre_refuse(b, VYRE_E_SHAPE, "Choose groups that divides C.",
                           "the channels of %s do not fall into %lld groups",
                           vyre_describe_input(b, a, 0).text, (long long)groups);
    const struct vyre_shape *shape = vyre_shape_of(b, a->in[0]);
    int64_t each = vyre_shape_span(shape, 1, shape->rank) / groups;
    vyre_value rows = vyre_reshape(b, a->in[0], VYRE_SHAPE(shape->dims[0], groups, each));
    vyre_value mean = vyre_mean(b, rows, -1), x = vyre_sub(b, rows, mean);
    vyre_value scale = inverse_rms(b, x, vyre_attr(a, "eps")->real);
    a->out[1] = vyre_squeeze(b, mean, 1U << 2);
    a->out[2] = vyre_squeeze(b, scale, 1U << 2);
    vyre_value y = vyre_reshape(b, vyre_mul(b, x, scale), shape);
    vyre_value weight = a->in[1] ? vyre_along(b, a->in[1], y, 1) : VYRE_NO_VALUE;
    return vyre_weigh(b, y, weight, a->in[2] ? vyre_along(b, a->in[2], y, 1) : VYRE_NO_VALUE);
}

enum { UNCENTRED, CENTRED };

static vyre_value norm_backward(vyre_builder *b, struct vyre_args *a) {
    bool centre = a->definition->variant == CENTRED;
    vyre_value x = centre ? centred(b, a->in[0]) : a->in[0], g = a->in[1];
    vyre_value scale = inverse_rms(b, x, vyre_attr(a, "eps")->real);
    vyre_value n = vyre_mul(b, x, scale), d = vyre_weigh(b, g, a->in[2], VYRE_NO_VALUE);
    vyre_value along_n = vyre_mul(b, n, vyre_mean(b, vyre_mul(b, d, n), -1));
    vyre_value grad_in = vyre_mul(b, vyre_sub(b, centre ? centred(b, d) : d, along_n), scale);
    a->out[1] = vyre_sum_rows(b, vyre_mul(b, g, n));
    a->out[2] = centre ? vyre_sum_rows(b, g) : VYRE_NO_VALUE;
    return grad_in;
}

static vyre_value ln_scale_backward(vyre_builder *b, struct vyre_args *a) {
    vyre_value input = a->in[0], scale = a->in[1], g = a->in[2];
    a->out[1] = vyre_sum_rows(b, vyre_mul(b, g, input));
    return vyre_mul(b, g, scale);
}

static vyre_value gated_rms_norm(vyre_builder *b, struct vyre_args *a) {
    vyre_value normed = vyre_rms_norm(b, a->in[0], a->in[2], vyre_attr(a, "eps")->real);
    return vyre_mul(b, normed, vyre_silu(b, a->in[1]));
}

static vyre_value l2_norm(vyre_builder *b, struct vyre_args *a) {
    return vyre_l2_norm(b, a->in[0], vyre_attr(a, "eps")->real);
}

#define FAMILY "nn"
#define ROWS(id) FLOAT(id, SHAPED("[..,D]"))
#define PER_COLUMN(id) FLOAT(id, SHAPED("[D]"), OPTIONAL)

const struct vyre_definition vyre_norm_ops[] = {
    {OP(softmax, "exp(x), scaled to sum to 1 along an axis"), INPUTS(FLOAT("x")),
     ATTRIBUTES(AXIS(-1)), EXAMPLE("x=[[0,1],[1000,1000]]", "y=[[0.2689,0.7311],[0.5,0.5]]")},
    {OP(softmax_backward, "The gradient of softmax, from its output"),
     INPUTS(FLOAT("output", SHAPED("[..]")), FLOAT("grad_out", SHAPED("[..]"))),
     ATTRIBUTES(AXIS(-1)), OUTPUTS("grad_in"),
     EXAMPLE("output=[0.25,0.75] grad_out=[4,0]", "grad_in=[0.75,-0.75]")},
    {OP(log_softmax, "The logarithm of softmax"), INPUTS(FLOAT("x")), ATTRIBUTES(AXIS(-1)),
     EXAMPLE("x=[0,1]", "y=[-1.3133,-0.3133]")},
    {OP(layer_norm, "(x - mean) / sqrt(var + eps) * weight + bias, over the last axis"),
     INPUTS(ROWS("x"), PER_COLUMN("weight"), PER_COLUMN("bias")), ATTRIBUTES(EPS(1e-5)),
     EXAMPLE("x=[1,5] weight=[2,3] bias=[0,1]", "y=[-2,4]")},
    {OP_AS("layer_norm_backward", norm_backward, CENTRED, "The gradients of layer_norm"),
     INPUTS(ROWS("input"), ROWS("grad_out"), PER_COLUMN("weight")), ATTRIBUTES(EPS(1e-5)),
     OUTPUTS("grad_in", "grad_weight", "grad_bias"),
     EXAMPLE("input=[[0,0,2,2]] grad_out=[[4,0,0,0]]",
             "grad_in=[[2,-2,0,0]] grad_weight=[-4,0,0,0] grad_bias=[4,0,0,0]")},
    {OP(ln_scale_backward, "The gradients of input * scale"),
     INPUTS(ROWS("input"), FLOAT("scale", SHAPED("[D]")), ROWS("grad_out")),
     OUTPUTS("grad_x", "grad_scale"),
     EXAMPLE("input=[[1,2],[3,4]] scale=[5,6] grad_out=[[1,1],[1,0]]",
             "grad_x=[[5,6],[5,0]] grad_scale=[4,2]")},
    {OP(rms_norm, "x / sqrt(mean(x * x) + eps) * weight, over the last axis"),
     INPUTS(ROWS("x"), PER_COLUMN("weight")), ATTRIBUTES(EPS(1e-5)),
     EXAMPLE("x=[1,7] weight=[1,10]", "y=[0.2,14]")},
    {OP_AS("rms_norm_backward", norm_backward, UNCENTRED, "The gradients of rms_norm"),
     INPUTS(ROWS("input"), ROWS("grad_out"), PER_COLUMN("weight")), ATTRIBUTES(EPS(1e-5)),
     OUTPUTS("grad_in", "grad_weight"),
     EXAMPLE("input=[[2,2]] grad_out=[[4,0]]", "grad_in=[[1,-1]] grad_weight=[4,0]")},
    {OP(group_norm, "Normalises each group of channels, with mean and rstd of shape [B,groups]"),
     INPUTS(FLOAT("x", SHAPED("[B,C,..]")), FLOAT("weight", SHAPED("[C]"), OPTIONAL),
            FLOAT("bias", SHAPED("[C]"), OPTIONAL)),
     ATTRIBUTES(ATTR(INT, "groups"), EPS(1e-5)), OUTPUTS("y", "mean", "rstd"),
     EXAMPLE("x=[[1,5,0,2]] groups=2", "y=[[-1,1,-1,1]] mean=[[3,1]] rstd=[[0.5,1]]")},
    {OP(gated_rms_norm, "rms_norm(x, weight) * silu(gate)"),
     INPUTS(ROWS("x"), ROWS("gate"), PER_COLUMN("weight")), ATTRIBUTES(EPS(1e-5)),
     EXAMPLE("x=[1,7] gate=[0,20]", "y=[0,28]")},
    {OP(l2_norm, "x / sqrt(sum(x * x) + eps), over the last axis"), INPUTS(ROWS("x")),
     ATTRIBUTES(EPS(1e-6)), EXAMPLE("x=[3,4]", "y=[0.6,0.8]")},
    END_OF_OPS,
};
