// Activations and gates, each beside its backward op.
#include "ops/nn/nn.h"

#include <math.h>

#define GELU_SCALE 0.7978845608028654 // sqrt(2 / pi)
#define GELU_CUBIC 0.044715

static vyre_value is_positive(vyre_builder *b, vyre_value x) {
    return vyre_gt(b, x, vyre_int(b, 0));
}

// Unlike a maximum, this has a slope of exactly 0 at 0.
vyre_value vyre_relu(vyre_builder *b, vyre_value x) {
    return vyre_where(b, vyre_le(b, x, vyre_int(b, 0)), vyre_int(b, 0), x);
}

static vyre_value relu_slope(vyre_builder *b, vyre_value x, void *args) {
    (void)args;
    return vyre_cast(b, vyre_type_of(b, x), is_positive(b, x));
}

// Only ever takes exp() of what is at most 0, so that neither it nor its gradient overflows.
vyre_value vyre_sigmoid(vyre_builder *b, vyre_value x) {
    vyre_value positive = is_positive(b, x);
    vyre_value e = vyre_exp(b, vyre_where(b, positive, vyre_neg(b, x), x));
    return vyre_div(b, vyre_where(b, positive, vyre_int(b, 1), e), vyre_plus(b, e, 1));
}

static vyre_value sigmoid_slope(vyre_builder *b, vyre_value x, void *args) {
    (void)args;
    vyre_value s = vyre_sigmoid(b, x);
    return vyre_mul(b, s, vyre_one_minus(b, s));
}

vyre_value vyre_silu(vyre_builder *b, vyre_value x) {
    return vyre_mul(b, x, vyre_sigmoid(b, x));
}

static vyre_value silu_slope(vyre_builder *b, vyre_value x, void *args) {
    return vyre_add(b, vyre_sigmoid(b, x), vyre_mul(b, x, sigmoid_slope(b, x, args)));
}

// The normal distribution's share below x. The approximation (1 + tanh(z)) / 2 is sigmoid(2z).
static vyre_value normal_cdf(vyre_builder *b, vyre_value x, bool approximate) {
    if (!approximate)
        return vyre_times(b, vyre_plus(b, vyre_erf(b, vyre_times(b, x, M_SQRT1_2)), 1), 0.5);
    vyre_value cubic = vyre_times(b, vyre_square(b, x), 2 * GELU_SCALE * GELU_CUBIC);
    return vyre_sigmoid(b, vyre_mul(b, x, vyre_plus(b, cubic, 2 * GELU_SCALE)));
}

vyre_value vyre_gelu(vyre_builder *b, vyre_value x, bool approximate) {
    return vyre_mul(b, x, normal_cdf(b, x, approximate));
}

static vyre_value gelu_slope(vyre_builder *b, vyre_value x, void *args) {
    bool approximate = vyre_attr(args, "approximate")->integer;
    // The slope is flat long before this, and a huge x would give inf * 0.
    x = vyre_minimum(b, vyre_maximum(b, x, vyre_int(b, -20)), vyre_int(b, 20));
    vyre_value cdf = normal_cdf(b, x, approximate), squared = vyre_square(b, x);
    if (!approximate) {
        vyre_value density =
            vyre_times(b, vyre_exp(b, vyre_times(b, squared, -0.5)), GELU_SCALE / 2);
        return vyre_add(b, cdf, vyre_mul(b, x, density));
    }
    vyre_value linear = vyre_mul(b, x, vyre_mul(b, cdf, vyre_one_minus(b, cdf)));
    vyre_value cubic = vyre_times(b, vyre_mul(b, vyre_mul(b, linear, x), x), 3 * GELU_CUBIC);
    return vyre_add(b, cdf, vyre_times(b, vyre_add(b, linear, cubic), 2 * GELU_SCALE));
}

static vyre_value leak(vyre_builder *b, vyre_value x, double alpha) {
    return vyre_where(b, is_positive(b, x), x, vyre_times(b, x, alpha));
}

vyre_value vyre_leaky_relu_sq(vyre_builder *b, vyre_value x, double alpha) {
    return vyre_square(b, leak(b, x, alpha));
}

vyre_value vyre_leaky_relu_sq_slope(vyre_builder *b, vyre_value x, double alpha) {
    return vyre_times(b, leak(b, x, alpha * alpha), 2);
}

static vyre_value leaky_relu_sq_slope(vyre_builder *b, vyre_value x, void *args) {
    return vyre_leaky_relu_sq_slope(b, x, vyre_attr(args, "alpha")->real);
}

static vyre_value capped_tanh(vyre_builder *b, vyre_value x, const struct vyre_args *a) {
    return vyre_tanh(b, vyre_times(b, x, 1 / vyre_attr(a, "cap")->real));
}

static vyre_value logit_softcap_slope(vyre_builder *b, vyre_value x, void *args) {
    return vyre_one_minus(b, vyre_square(b, capped_tanh(b, x, args)));
}

enum activation { NONE, RELU, SILU, GELU, SIGMOID, LEAKY_RELU, LEAKY_RELU_SQ, LOGIT_SOFTCAP };

static vyre_value evaluate(vyre_builder *b, const struct vyre_args *a, enum activation f,
                           vyre_value x) {
    switch (f) {
    case RELU:
        return vyre_relu(b, x);
    case SILU:
        return vyre_silu(b, x);
    case GELU:
        return vyre_gelu(b, x, vyre_attr(a, "approximate")->integer);
    case SIGMOID:
        return vyre_sigmoid(b, x);
    case LEAKY_RELU:
        return leak(b, x, vyre_attr(a, "alpha")->real);
    case LEAKY_RELU_SQ:
        return vyre_leaky_relu_sq(b, x, vyre_attr(a, "alpha")->real);
    case LOGIT_SOFTCAP:
        return vyre_times(b, capped_tanh(b, x, a), vyre_attr(a, "cap")->real);
    default:
        return x;
    }
}

// The attribute's choices are the first few functions, in order.
vyre_value vyre_activate(vyre_builder *b, const struct vyre_args *a, vyre_value x) {
    return evaluate(b, a, (enum activation)vyre_attr(a, "activation")->integer, x);
}

static vyre_value forward(vyre_builder *b, struct vyre_args *a) {
    return evaluate(b, a, (enum activation)a->definition->variant, a->in[0]);
}

static vyre_value backward(vyre_builder *b, struct vyre_args *a) {
    static vyre_derivative *const slopes[] = {
        [RELU] = relu_slope,
        [SILU] = silu_slope,
        [GELU] = gelu_slope,
        [SIGMOID] = sigmoid_slope,
        [LEAKY_RELU_SQ] = leaky_relu_sq_slope,
        [LOGIT_SOFTCAP] = logit_softcap_slope,
    };
    return vyre_unary_backward(b, a->in[0], a->in[1], slopes[a->definition->variant], a);
}

static vyre_value swiglu(vyre_builder *b, struct vyre_args *a) {
    return vyre_mul(b, vyre_silu(b, a->in[0]), a->in[1]);
}

static vyre_value swiglu_backward(vyre_builder *b, struct vyre_args *a) {
    vyre_value gate = a->in[0], up = a->in[1], g = a->in[2];
    a->out[1] = vyre_mul(b, g, vyre_silu(b, gate));
    return vyre_unary_backward(b, gate, vyre_mul(b, g, up), silu_slope, a);
}

static vyre_value sigmoid_gate(vyre_builder *b, struct vyre_args *a) {
    return vyre_mul(b, vyre_sigmoid(b, a->in[0]), a->in[1]);
}

static vyre_value skip_gate(vyre_builder *b, struct vyre_args *a) {
    vyre_value s = vyre_sigmoid(b, a->in[0]), branch = a->in[1], skip = a->in[2];
    return vyre_add(b, vyre_mul(b, s, branch), vyre_mul(b, vyre_one_minus(b, s), skip));
}

static vyre_value skip_gate_backward(vyre_builder *b, struct vyre_args *a) {
    vyre_value gate = a->in[0], branch = a->in[1], skip = a->in[2], g = a->in[3];
    return vyre_unary_backward(b, gate, vyre_mul(b, g, vyre_sub(b, branch, skip)), sigmoid_slope,
                               a);
}

static vyre_value parallel_residual_block(vyre_builder *b, struct vyre_args *a) {
    return vyre_add(b, vyre_add(b, a->in[0], a->in[1]), a->in[2]);
}

#define FAMILY "nn"
#define FORWARD(id, f, summary) OP_AS(id, forward, f, summary), INPUTS(FLOAT("x"))
#define BACKWARD(id, f)                                                                \
    OP_AS(id "_backward", backward, f, "grad_out times the slope of " id " at input"), \
        INPUTS(FLOAT("input"), FLOAT("grad_out")), OUTPUTS("grad_in")
#define APPROXIMATE ATTRIBUTES(FLAG("approximate", false))
#define ALPHA(value) ATTRIBUTES(ATTR(FLOAT, "alpha", DEFAULT(value)))
#define CAP ATTRIBUTES(ATTR(FLOAT, "cap", DEFAULT(30)))
#define ALIKE(id) FLOAT(id, SHAPED("[..]"))

const struct vyre_definition vyre_activation_ops[] = {
    {FORWARD("relu", RELU, "maximum(x, 0)"), EXAMPLE("x=[-1,2]", "y=[0,2]")},
    {BACKWARD("relu", RELU), EXAMPLE("input=[-1,0,2] grad_out=[3,3,3]", "grad_in=[0,0,3]")},
    {FORWARD("sigmoid", SIGMOID, "1 / (1 + exp(-x))"), EXAMPLE("x=[0,1]", "y=[0.5,0.7311]")},
    {BACKWARD("sigmoid", SIGMOID), EXAMPLE("input=[0,1] grad_out=[2,1]", "grad_in=[0.5,0.1966]")},
    {FORWARD("silu", SILU, "x * sigmoid(x)"), EXAMPLE("x=[-1,2]", "y=[-0.2689,1.7616]")},
    {BACKWARD("silu", SILU), EXAMPLE("input=[0,1] grad_out=[2,1]", "grad_in=[1,0.9277]")},
    {FORWARD("gelu", GELU, "x / 2 * (1 + erf(x / sqrt(2))), or its tanh approximation"),
     APPROXIMATE, EXAMPLE("x=[-14,1,21]", "y=[0,0.8413,21]")},
    {BACKWARD("gelu", GELU), APPROXIMATE,
     EXAMPLE("input=[0,1] grad_out=[2,1]", "grad_in=[1,1.0833]")},
    {FORWARD("leaky_relu", LEAKY_RELU, "x where it is positive, and alpha * x elsewhere"),
     ALPHA(0.01), EXAMPLE("x=[-100,2]", "y=[-1,2]")},
    {FORWARD("leaky_relu_sq", LEAKY_RELU_SQ, "The square of leaky_relu"), ALPHA(0.5),
     EXAMPLE("x=[-4,3]", "y=[4,9]")},
    {BACKWARD("leaky_relu_sq", LEAKY_RELU_SQ), ALPHA(0.5),
     EXAMPLE("input=[-4,3] grad_out=[1,1]", "grad_in=[-2,6]")},
    {FORWARD("logit_softcap", LOGIT_SOFTCAP, "cap * tanh(x / cap)"), CAP,
     EXAMPLE("x=[15,1000]", "y=[13.864,30]")},
    {BACKWARD("logit_softcap", LOGIT_SOFTCAP), CAP,
     EXAMPLE("input=[0,15] grad_out=[2,1]", "grad_in=[2,0.7864]")},
    {OP(swiglu, "silu(gate) * up"), INPUTS(FLOAT("gate"), FLOAT("up")),
     EXAMPLE("gate=[0,1] up=[5,2]", "y=[0,1.4621]")},
    {OP(swiglu_backward, "The gradients of swiglu"),
     INPUTS(ALIKE("gate"), ALIKE("up"), ALIKE("grad_out")), OUTPUTS("grad_gate", "grad_up"),
     EXAMPLE("gate=[0,1] up=[5,2] grad_out=[1,1]", "grad_gate=[2.5,1.8553] grad_up=[0,0.7311]")},
    {OP(sigmoid_gate, "sigmoid(gate) * branch"), INPUTS(FLOAT("gate"), FLOAT("branch")),
     EXAMPLE("gate=[0,100] branch=[8,3]", "y=[4,3]")},
    {OP(skip_gate, "sigmoid(gate) * branch + (1 - sigmoid(gate)) * skip"),
     INPUTS(FLOAT("gate"), FLOAT("branch"), FLOAT("skip")),
     EXAMPLE("gate=[0,100] branch=[8,3] skip=[2,9]", "y=[5,3]")},
    {OP(skip_gate_backward, "The gradient of skip_gate for its gate"),
     INPUTS(ALIKE("gate"), ALIKE("branch"), ALIKE("skip"), ALIKE("grad_out")), OUTPUTS("grad_gate"),
     EXAMPLE("gate=[0] branch=[8] skip=[2] grad_out=[2]", "grad_gate=[3]")},
    {OP(parallel_residual_block, "x + attn_out + mlp_out"),
     INPUTS(FLOAT("x"), FLOAT("attn_out"), FLOAT("mlp_out")),
     EXAMPLE("x=[1,2] attn_out=[10,20] mlp_out=[100,200]", "y=[111,222]")},
    END_OF_OPS,
};
