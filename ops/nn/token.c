// What is done with tokens as indices: embedding them, scoring them and routing them to experts.
#include "ops/nn/nn.h"

static vyre_value embedding(vyre_builder *b, struct vyre_args *a) {
    vyre_check_range(b, a->in[1], 0, vyre_size(a, 'V') - 1, NULL);
    return vyre_take(b, a->in[0], a->in[1], 0);
}

struct target {
    vyre_value valid;   // [..,1]
    vyre_value one_hot; // [..,V], and unspecified in a row that is not valid.
};

// A mask, not a gather, so that picking the target's logit shares the pass that sums the row.
static struct target locate_targets(vyre_builder *b, const struct vyre_args *a) {
    vyre_value target = vyre_reshape_tail(b, a->in[1], 0, VYRE_SHAPE(1));
    int64_t classes = vyre_size(a, 'V'), ignored = -100;
    vyre_check_range(b, a->in[1], 0, classes - 1, &ignored);
    return (struct target){
        vyre_and(b, vyre_ge(b, target, vyre_int(b, 0)), vyre_lt(b, target, vyre_int(b, classes))),
        vyre_eq(b, vyre_count_up(b, classes, 0), vyre_convert(b, VYRE_I32, target)),
    };
}

static vyre_value cross_entropy(vyre_builder *b, struct vyre_args *a) {
    struct target target = locate_targets(b, a);
    vyre_value logits = a->in[0], maximum = vyre_detached_max(b, logits, -1);
    vyre_value picked = vyre_sum(b, vyre_or_zero(b, target.one_hot, logits), -1);
    vyre_value total = vyre_sum(b, vyre_exp(b, vyre_sub(b, logits, maximum)), -1);
    vyre_value loss = vyre_add(b, vyre_sub(b, maximum, picked), vyre_log(b, total));
    return vyre_reshape_tail(b, vyre_or_zero(b, target.valid, loss), 1, NULL);
}

static vyre_value cross_entropy_backward(vyre_builder *b, struct vyre_args *a) {
    struct target target = locate_targets(b, a);
    vyre_value g = vyre_reshape_tail(b, a->in[2], 0, VYRE_SHAPE(1));
    vyre_value excess =
        vyre_sub(b, vyre_softmax(b, a->in[0], -1), vyre_cast(b, a->type, target.one_hot));
    return vyre_or_zero(b, target.valid, vyre_mul(b, g, excess));
}

static vyre_value moe_gate(vyre_builder *b, struct vyre_args *a) {
    int64_t k = vyre_attr_within(b, a, "k", 0, vyre_size(a, 'E'));
    vyre_value scores = a->in[0], chosen = vyre_top(b, scores, -1, k, true, &a->out[1]);
    if (vyre_attr(a, "normalize")->integer)
        return vyre_softmax(b, chosen, -1);
    vyre_value maximum = vyre_detached_max(b, scores, -1);
    vyre_value total = vyre_sum(b, vyre_exp(b, vyre_sub(b, scores, maximum)), -1);
    return vyre_div(b, vyre_exp(b, vyre_sub(b, chosen, maximum)), total);
}

static vyre_value moe_combine(vyre_builder *b, struct vyre_args *a) {
    vyre_value weighted = vyre_mul(b, a->in[0], vyre_reshape_tail(b, a->in[1], 0, VYRE_SHAPE(1)));
    return vyre_squeeze(b, vyre_sum(b, weighted, -2), vyre_axis_bit(b, weighted, -2));
}

#define FAMILY "nn"
#define PREDICTIONS FLOAT("logits", SHAPED("[..,V]")), INDEX("targets", SHAPED("[..]"))

const struct vyre_definition vyre_token_ops[] = {
    {OP(embedding, "The table's row for each token. One out of range fails the job"),
     INPUTS(FLOAT("table", SHAPED("[V,D]")), INDEX("tokens", SHAPED("[..]"))),
     EXAMPLE("table=[[1,2],[3,4]] tokens=[1,0,1]", "y=[[3,4],[1,2],[3,4]]")},
    {OP(cross_entropy, "-log_softmax(logits)[target], or 0 for a target of -100. Any other out of "
                       "range fails the job"),
     INPUTS(PREDICTIONS), OUTPUTS("loss"),
     EXAMPLE("logits=[[0,1],[0,1]] targets=[0,-100]", "loss=[1.3133,0]")},
    {OP(cross_entropy_backward, "The gradient of cross_entropy"),
     INPUTS(PREDICTIONS, FLOAT("grad_out", SHAPED("[..]"))), OUTPUTS("grad_in"),
     EXAMPLE("logits=[[3,3]] targets=[0] grad_out=[2]", "grad_in=[[-1,1]]")},
    {OP(moe_gate, "The k best experts, and their softmax weights, which normalize makes sum to 1"),
     INPUTS(FLOAT("scores", SHAPED("[..,E]"))),
     ATTRIBUTES(ATTR(INT, "k"), FLAG("normalize", false)), OUTPUTS("weights", "indices"),
     EXAMPLE("scores=[0,2,1] k=2 normalize=true", "weights=[0.7311,0.2689] indices=[1,2]")},
    {OP(moe_combine, "The weighted sum of K experts' outputs"),
     INPUTS(FLOAT("x", SHAPED("[..,K,D]")), FLOAT("weights", SHAPED("[..,K]"))),
     EXAMPLE("x=[[4,8],[0,4]] weights=[0.75,0.25]", "y=[3,7]")},
    END_OF_OPS,
};
