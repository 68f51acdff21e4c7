// Picks a token from each row of logits, in one launch and with no sort.
//
// Probabilities are in fixed point, so their sums are exact in any order.
#include "ops/arrays.h"
#include "ops/ranking.h"

#include <float.h>
#include <math.h>

#define ONE 0x1p31
// A logit this many temperatures below the largest has a weight that rounds to 0.
#define DEPTH 23

struct weights {
    struct vyre_measure measure;
    vyre_value maximum, rate, scale;
};

static vyre_value weight_of(vyre_builder *b, const struct vyre_measure *measure, vyre_value rank) {
    const struct weights *w = (const struct weights *)measure;
    vyre_value below = vyre_sub(b, vyre_float_of_rank(b, rank), w->maximum);
    vyre_value weight = vyre_exp2(b, vyre_mul(b, below, w->rate));
    return vyre_cast(b, VYRE_U32, vyre_fma(b, weight, w->scale, vyre_float(b, 0.5)));
}

// A u32 times a share from 0 to 1, with 32 bits after the point.
static vyre_value share_of(vyre_builder *b, vyre_value total, vyre_value share) {
    vyre_value fixed = vyre_cast(b, VYRE_U32, vyre_times(b, share, 0x1p32));
    return vyre_mul(b, vyre_cast(b, VYRE_U64, total), vyre_cast(b, VYRE_U64, fixed));
}

static vyre_value whole_part(vyre_builder *b, vyre_value fixed) {
    return vyre_cast(b, VYRE_U32, vyre_shr(b, fixed, vyre_int(b, 32)));
}

struct draw {
    vyre_value u, temperature, top_k, top_p;
};

// Scales the weights so that the candidates' come to about ONE, and returns their exact total. The
// first of two iterations finds the scale.
static vyre_value normalize(const struct vyre_ranking *r, const struct vyre_candidates *candidates,
                            struct weights *w) {
    vyre_builder *b = r->b;
    vyre_value scale = vyre_var(b, vyre_float(b, ONE)), zero = vyre_int(b, 0);
    vyre_value total = vyre_var(b, vyre_number(b, VYRE_U64, 0));
    vyre_value turn = vyre_for(b, zero, vyre_int(b, 2), vyre_int(b, 1));
    w->scale = vyre_get(b, scale);
    vyre_set(b, total, vyre_total_measure(r, candidates, &w->measure));
    vyre_break_unless(b, vyre_eq(b, turn, zero));
    vyre_set(b, scale,
             vyre_div(b, vyre_float(b, ONE * ONE), vyre_cast(b, VYRE_F32, vyre_get(b, total))));
    vyre_end(b);
    w->scale = vyre_get(b, scale);
    return vyre_cast(b, VYRE_U32, vyre_get(b, total));
}

// Gives the token's rank. The largest logit, `maximum`, is finite.
static vyre_value draw_token(const struct vyre_ranking *r, const struct draw *d,
                             vyre_value maximum) {
    vyre_builder *b = r->b;
    vyre_value floor = vyre_sub(b, maximum, vyre_times(b, d->temperature, DEPTH));
    struct vyre_candidates candidates = vyre_first_elements(
        r, d->top_k, vyre_rank_of(b, floor, vyre_number(b, VYRE_U32, INT32_MAX), true));
    struct weights w = {{weight_of}, maximum, vyre_div(b, vyre_float(b, M_LOG2E), d->temperature)};
    w.rate = vyre_minimum(b, w.rate, vyre_float(b, FLT_MAX));
    vyre_value total = vyre_var(b, normalize(r, &candidates, &w)), one = vyre_int(b, 1);

    // One iteration cuts the candidates at top_p, if that is under 1, and the last cuts them at u.
    vyre_value first = vyre_cast(b, VYRE_U32, vyre_not(b, vyre_lt(b, d->top_p, one)));
    vyre_value is_last = vyre_eq(b, vyre_for(b, first, vyre_int(b, 2), one), one);
    vyre_value goal = share_of(b, vyre_get(b, total), vyre_where(b, is_last, d->u, d->top_p));
    // A cut passes its goal, whereas top_p need only be reached, so its goal is one less.
    goal = vyre_where(b, is_last, goal, vyre_sub(b, vyre_maximum(b, goal, one), one));
    vyre_value before = vyre_cut_candidates(r, &candidates, &w.measure, whole_part(b, goal));
    vyre_break_unless(b, vyre_not(b, is_last));
    vyre_set(b, total, vyre_add(b, before, weight_of(b, &w.measure, vyre_get(b, candidates.high))));
    vyre_list_candidates(r, &candidates);
    vyre_end(b);
    return vyre_get(b, candidates.high);
}

static vyre_value sample(vyre_builder *outer, struct vyre_args *a) {
    const struct vyre_attribute *temperature = vyre_attr(a, "temperature");
    int64_t rows = vyre_rows(a), choices = vyre_size(a, 'V');
    if (temperature->known && !(temperature->real >= 0))
        return vyre_refuse(outer, VYRE_E_ARGUMENT, "Use 0 for the likeliest token, or more.",
                           "the temperature is %g", temperature->real);
    if (!choices)
        return vyre_refuse(outer, VYRE_E_SHAPE, "Give at least one logit in each row.",
                           "%s has no token to pick", vyre_describe_input(outer, a, 0).text);

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "sample");
    vyre_builder *b = kernel.body;
    vyre_value tokens = vyre_kernel_output(&kernel, "token", VYRE_I64, &a->leading);
    vyre_value numbers = vyre_kernel_buffer(&kernel, "u", VYRE_IN, a->in[1]);
    struct draw d = {.temperature = vyre_kernel_scalar(&kernel, "temperature", temperature->value)};
    d.top_k = vyre_kernel_scalar(&kernel, "top_k", vyre_attr(a, "top_k")->value);
    d.top_p = vyre_kernel_scalar(&kernel, "top_p", vyre_attr(a, "top_p")->value);
    struct vyre_ranking r = vyre_kernel_ranking(
        &kernel, vyre_reshape(outer, a->in[0], VYRE_SHAPE(rows, choices)), true);
    vyre_value row = vyre_group_id(b, 0), zero = vyre_int(b, 0);
    d.u = vyre_load(b, numbers, row);

    vyre_value pick = vyre_var(b, r.first), maximum = vyre_float_of_rank(b, r.first);
    vyre_value is_finite = vyre_lt(b, vyre_abs(b, maximum), vyre_float(b, INFINITY));
    vyre_if(b, vyre_and(b, is_finite, vyre_gt(b, d.temperature, zero)));
    vyre_set(b, pick, draw_token(&r, &d, maximum));
    vyre_end(b);
    vyre_store(b, tokens, vyre_only_if(b, vyre_eq(b, vyre_local_id(b, 0), zero), row),
               vyre_cast(b, VYRE_I64, vyre_cast(b, VYRE_U32, vyre_get(b, pick))));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

#define FAMILY "random"

const struct vyre_definition vyre_sample_ops[] = {
    {OP(sample, "The token that u in [0,1) picks, after temperature, top_k and top_p"),
     INPUTS(FLOAT("logits", SHAPED("[..,V]")), ONLY(F32, "u", SHAPED("[..]"))),
     ATTRIBUTES(ATTR(FLOAT, "temperature", DEFAULT(1), RUN_TIME(F32)),
                ATTR(INT, "top_k", DEFAULT(0), RUN_TIME(U32)),
                ATTR(FLOAT, "top_p", DEFAULT(1), RUN_TIME(F32))),
     OUTPUTS("token"), EXAMPLE("logits=[[1,3,2],[1,3,2]] u=[0.1,0.99] top_k=2", "token=[1,2]")},
    END_OF_OPS,
};
