// Linear layers and the MLPs made of them.
#include "ops/nn/nn.h"

vyre_value vyre_linear(vyre_builder *b, vyre_value x, vyre_value weight, vyre_value bias) {
    return vyre_weigh(b, vyre_matmul(b, x, weight), VYRE_NO_VALUE, bias);
}

static vyre_value linear(vyre_builder *b, struct vyre_args *a) {
    bool transposed = vyre_attr(a, "transposed")->integer;
    vyre_match_shape(b, a, 1, transposed ? "[N,K]" : "[K,N]");
    vyre_value weight = transposed ? vyre_transposed(b, a->in[1]) : a->in[1];
    return vyre_activate(b, a, vyre_linear(b, a->in[0], weight, a->in[2]));
}

static vyre_value rms_norm_linear(vyre_builder *b, struct vyre_args *a) {
    vyre_value normed = vyre_rms_norm(b, a->in[0], VYRE_NO_VALUE, vyre_attr(a, "eps")->real);
    return vyre_linear(b, normed, a->in[1], a->in[2]);
}

static vyre_value mlp_4x_leaky_sq(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0], w1 = a->in[1], w2 = a->in[2], b1 = a->in[3], b2 = a->in[4];
    return vyre_linear(b, vyre_leaky_relu_sq(b, vyre_linear(b, x, w1, b1), LEAKY_SQ_ALPHA), w2, b2);
}

static vyre_value mlp_backward(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0], w1 = a->in[1], w2 = a->in[2], g = a->in[3], b1 = a->in[4];
    vyre_value hidden = vyre_widen(b, vyre_linear(b, x, w1, b1));
    vyre_value grad_hidden = vyre_mul(b, vyre_widen(b, vyre_matmul(b, g, vyre_transposed(b, w2))),
                                      vyre_leaky_relu_sq_slope(b, hidden, LEAKY_SQ_ALPHA));
    return vyre_matmul(b, vyre_convert(b, a->type, grad_hidden), vyre_transposed(b, w1));
}

static vyre_value gated_mlp(vyre_builder *b, struct vyre_args *a) {
    vyre_value gate = vyre_widen(b, vyre_matmul(b, a->in[0], a->in[1]));
    vyre_value up = vyre_widen(b, vyre_matmul(b, a->in[0], a->in[2]));
    return vyre_matmul(b, vyre_convert(b, a->type, vyre_mul(b, vyre_silu(b, gate), up)), a->in[3]);
}

#define FAMILY "nn"
#define X FLOAT("x", SHAPED("[..,K]"))
#define BIAS(id, pattern) FLOAT(id, SHAPED(pattern), OPTIONAL)
#define MLP X, FLOAT("w1", SHAPED("[K,F]")), FLOAT("w2", SHAPED("[F,N]"))

const struct vyre_definition vyre_linear_ops[] = {
    {OP(linear, "activation(x @ weight + bias), where weight is [K,N], or [N,K] if transposed"),
     INPUTS(X, FLOAT("weight"), BIAS("bias", "[N]")),
     ATTRIBUTES(ACTIVATION, FLAG("transposed", false)),
     EXAMPLE("x=[1,2] weight=[[1,-1],[2,-2]] bias=[1,1] activation=relu", "y=[6,0]")},
    {OP(rms_norm_linear, "rms_norm(x) @ weight + bias"),
     INPUTS(X, FLOAT("weight", SHAPED("[K,N]")), BIAS("bias", "[N]")), ATTRIBUTES(EPS(1e-5)),
     EXAMPLE("x=[1,7] weight=[[10],[5]]", "y=[9]")},
    {OP(mlp_4x_leaky_sq, "leaky_relu_sq(x @ w1 + b1) @ w2 + b2"),
     INPUTS(MLP, BIAS("b1", "[F]"), BIAS("b2", "[N]")),
     EXAMPLE("x=[2] w1=[[1,-1]] w2=[[1],[10]]", "y=[14]")},
    {OP(mlp_backward, "The gradient of mlp_4x_leaky_sq for x"),
     INPUTS(MLP, FLOAT("grad_out", SHAPED("[..,N]")), BIAS("b1", "[F]")), OUTPUTS("grad_x"),
     EXAMPLE("x=[2] w1=[[1,-1]] w2=[[1],[10]] grad_out=[1]", "grad_x=[14]")},
    {OP(gated_mlp, "swiglu(x @ w_gate, x @ w_up) @ w_down"),
     INPUTS(X, FLOAT("w_gate", SHAPED("[K,F]")), FLOAT("w_up", SHAPED("[K,F]")),
            FLOAT("w_down", SHAPED("[F,N]"))),
     EXAMPLE("x=[2] w_gate=[[10,0]] w_up=[[1,1]] w_down=[[3],[5]]", "y=[120]")},
    END_OF_OPS,
};
