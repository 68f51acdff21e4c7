// Attention, and the small ops on its heads.
#include "ops/nn/nn.h"

#include <math.h>

bool vyre_check_groups(vyre_builder *b, const struct vyre_args *a, int heads, int groups) {
    if (vyre_size(a, 'G') && vyre_size(a, 'H') % vyre_size(a, 'G') == 0)
        return true;
    vyre_refuse(b, VYRE_E_SHAPE, "Use a number of groups G that divides the number of heads H.",
                "the groups of %s do not divide the heads of %s",
                vyre_describe_input(b, a, groups).text, vyre_describe_input(b, a, heads).text);
    return false;
}

vyre_value vyre_sequence_offset(vyre_builder *b, const struct vyre_args *a, vyre_value offsets,
                                int64_t fallback) {
    const struct vyre_attribute *offset = vyre_attr(a, "offset");
    if (!offsets)
        return offset->given ? offset->value : vyre_number(b, VYRE_I32, (double)fallback);
    // A default of 0 cannot be told from a setting of 0, and changes nothing.
    if (offset->given && (offset->integer || !offset->known))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Leave out one of them.",
                           "both offset and offsets are given");
    return vyre_reshape_tail(b, vyre_convert(b, VYRE_I32, offsets), 0, VYRE_SHAPE(1, 1, 1));
}

static double score_scale(const struct vyre_args *a, int64_t width) {
    const struct vyre_attribute *scale = vyre_attr(a, "scale");
    return scale->given ? scale->real : 1 / sqrt((double)VYRE_MAX(width, 1));
}

// The inputs start with q, k and v, and have the mask and then the offsets at `mask`.
static struct vyre_attention attention_as_asked(vyre_builder *b, const struct vyre_args *a,
                                                int mask) {
    vyre_check_groups(b, a, 0, 1);
    vyre_value offset =
        vyre_sequence_offset(b, a, a->in[mask + 1], vyre_size(a, 'T') - vyre_size(a, 'S'));
    return (struct vyre_attention){
        .q = a->in[0],
        .k = a->in[1],
        .v = a->in[2],
        .mask = a->in[mask],
        .offset = vyre_attr(a, "causal")->integer ? offset : VYRE_NO_VALUE,
        .scale = score_scale(a, vyre_size(a, 'D')),
    };
}

enum { PLAIN, WITH_STATISTICS };

static vyre_value attention(vyre_builder *b, struct vyre_args *a) {
    struct vyre_attention parts = attention_as_asked(b, a, 3);
    vyre_value y = vyre_attend(b, &parts);
    if (a->definition->variant == WITH_STATISTICS)
        a->out[1] = vyre_attention_statistics(b, &parts);
    return y;
}

static vyre_value attention_backward(vyre_builder *b, struct vyre_args *a) {
    struct vyre_attention parts = attention_as_asked(b, a, 6);
    const vyre_value saved[] = {a->in[4], a->in[3], a->in[5]};
    for (int i = 0; i < 3; i++)
        a->out[i] = vyre_attention_gradient(b, &parts, saved, i);
    return a->out[0];
}

// Multiplies each head's row of x [H,K] by its own matrix of w [H,K,N].
static vyre_value per_head(vyre_builder *b, vyre_value x, vyre_value w) {
    vyre_value rows = vyre_reshape_tail(b, x, 1, VYRE_SHAPE(1, vyre_length(b, x, -1)));
    return vyre_squeeze(b, vyre_matmul(b, rows, w), 1U << 1);
}

// Folds w_uk into the query and applies w_uv last, so that the cache is never expanded by head.
static vyre_value mla_decode(vyre_builder *b, struct vyre_args *a) {
    vyre_value q = a->in[0], kv_cache = a->in[1], kr_cache = a->in[2];
    int64_t heads = vyre_size(a, 'H'), rank = vyre_size(a, 'R');
    int64_t plain = vyre_size(a, 'D'), rotary = vyre_size(a, 'P');
    vyre_value w_uk = vyre_reshape(b, a->in[3], VYRE_SHAPE(rank, heads, plain));
    vyre_value w_uv = vyre_reshape(b, a->in[4], VYRE_SHAPE(rank, heads, vyre_size(a, 'E')));

    vyre_value q_plain = vyre_narrow(b, q, 1, (struct vyre_stride){0, 1, plain});
    vyre_value q_rotary = vyre_narrow(b, q, 1, (struct vyre_stride){plain, 1, rotary});
    vyre_value q_latent = per_head(b, q_plain, vyre_transpose(b, w_uk, (int[]){1, 2, 0}));
    vyre_value scores = vyre_add(b, vyre_matmul(b, q_latent, vyre_transposed(b, kv_cache)),
                                 vyre_matmul(b, q_rotary, vyre_transposed(b, kr_cache)));
    scores = vyre_times(b, vyre_widen(b, scores), score_scale(a, plain + rotary));
    vyre_value weights = vyre_convert(b, a->type, vyre_softmax(b, scores, -1));
    return per_head(b, vyre_matmul(b, weights, kv_cache),
                    vyre_transpose(b, w_uv, (int[]){1, 0, 2}));
}

// The variant says which input is the gain. The op is linear, so it is its own backward op.
static vyre_value gain_heads(vyre_builder *b, struct vyre_args *a) {
    int gain = a->definition->variant;
    return vyre_mul(b, a->in[1 - gain], vyre_reshape_tail(b, a->in[gain], 0, VYRE_SHAPE(1, 1)));
}

static vyre_value swap_heads_and_tokens(vyre_builder *b, struct vyre_args *a) {
    if (!vyre_shape_count(vyre_shape_of(b, a->in[0])))
        return vyre_refuse(b, VYRE_E_SHAPE, "Give every dimension a length of at least 1.",
                           "%s is empty", vyre_describe_input(b, a, 0).text);
    return vyre_transpose(b, a->in[0], (int[]){0, 2, 1, 3});
}

#define FAMILY "nn"
#define QKV                                                           \
    FLOAT("q", SHAPED("[B,H,S,D]")), FLOAT("k", SHAPED("[B,G,T,D]")), \
        FLOAT("v", SHAPED("[B,G,T,E]"))
#define MASKS FLOAT("mask", OPTIONAL), OFFSETS
#define SCORING                                                                           \
    ATTRIBUTES(FLAG("causal", false), ATTR(INT, "offset", DERIVED("T-S"), RUN_TIME(I32)), \
               ATTR(FLOAT, "scale", DERIVED("1/sqrt(D)")))

const struct vyre_definition vyre_attention_ops[] = {
    {OP(attention,
        "softmax(scale * q @ k' + mask) @ v; causal hides keys past i + offset from query i"),
     INPUTS(QKV, MASKS), SCORING,
     EXAMPLE("q=[[[[1],[1]]]] k=[[[[0],[1]]]] v=[[[[10],[20]]]] causal=true",
             "y=[[[[10],[17.311]]]]")},
    {OP_AS("attention_forward", attention, WITH_STATISTICS,
           "attention, with each query's greatest score and sum of exp(score - greatest)"),
     INPUTS(QKV, MASKS), SCORING, OUTPUTS("y", "statistics"),
     EXAMPLE("q=[[[[1]]]] k=[[[[2],[2]]]] v=[[[[10],[20]]]]",
             "y=[[[[15]]]] statistics=[[[[2,2]]]]")},
    {OP(attention_backward, "The gradients of attention, from what attention_forward gave"),
     INPUTS(QKV, FLOAT("y", SHAPED("[B,H,S,E]")), ONLY(F32, "statistics", SHAPED("[B,H,S,2]")),
            FLOAT("grad_out", SHAPED("[B,H,S,E]")), MASKS),
     SCORING, OUTPUTS("grad_q", "grad_k", "grad_v"),
     EXAMPLE("q=[[[[1]]]] k=[[[[2],[2]]]] v=[[[[10],[20]]]] y=[[[[15]]]] statistics=[[[[2,2]]]] "
             "grad_out=[[[[2]]]]",
             "grad_q=[[[[0]]]] grad_k=[[[[-5],[5]]]] grad_v=[[[[1],[1]]]]")},
    {OP(mla_decode, "Multi-head latent attention of one token over a compressed cache"),
     INPUTS(FLOAT("q", SHAPED("[H,D+P]")), FLOAT("kv_cache", SHAPED("[T,R]")),
            FLOAT("kr_cache", SHAPED("[T,P]")), FLOAT("w_uk", SHAPED("[R,H*D]")),
            FLOAT("w_uv", SHAPED("[R,H*E]"))),
     ATTRIBUTES(ATTR(FLOAT, "scale", DERIVED("1/sqrt(D+P)"))),
     EXAMPLE("q=[[1,1]] kv_cache=[[1],[2]] kr_cache=[[1],[0]] w_uk=[[2]] w_uv=[[10]] scale=1",
             "y=[[17.311]]")},
    {OP_AS("qk_gain", gain_heads, 1, "Scales each head by its gain"),
     INPUTS(FLOAT("q", SHAPED("[H,S,D]")), FLOAT("gain", SHAPED("[H]"))),
     EXAMPLE("q=[[[1,2]],[[3,4]]] gain=[2,10]", "y=[[[2,4]],[[30,40]]]")},
    {OP_AS("qk_gain_backward", gain_heads, 0, "The gradient of qk_gain for q"),
     INPUTS(FLOAT("gain", SHAPED("[H]")), FLOAT("grad_out", SHAPED("[H,S,D]"))), OUTPUTS("grad_q"),
     EXAMPLE("gain=[2,10] grad_out=[[[1,2]],[[3,4]]]", "grad_q=[[[2,4]],[[30,40]]]")},
    {OP_AS("attention_head_to_token", swap_heads_and_tokens, 0, "From [B,H,S,D] to [B,S,H,D]"),
     INPUTS(FLOAT("input", SHAPED("[B,H,S,D]"))), OUTPUTS("output"),
     EXAMPLE("input=[[[[1],[2]],[[3],[4]]]]", "output=[[[[1],[3]],[[2],[4]]]]")},
    {OP_AS("attention_token_to_head", swap_heads_and_tokens, 0, "From [B,S,H,D] to [B,H,S,D]"),
     INPUTS(FLOAT("input", SHAPED("[B,S,H,D]"))), OUTPUTS("output"),
     EXAMPLE("input=[[[[1],[3]],[[2],[4]]]]", "output=[[[[1],[2]],[[3],[4]]]]")},
    END_OF_OPS,
};
