// The gated delta rule: linear attention whose state is corrected token by token.
#include "ops/kernel.h"
#include "ops/nn/nn.h"

#include <math.h>

// The columns of a head's state never mix, so each thread keeps one to itself for all the tokens.
struct column {
    vyre_builder *b;
    vyre_value q, k, v, decay, beta, y;
    vyre_value memory; // The thread's column.
    vyre_value depth;
};

static vyre_value each_row(const struct column *c) {
    return vyre_for(c->b, vyre_number(c->b, VYRE_U32, 0), c->depth, vyre_int(c->b, 1));
}

static void accumulate(vyre_builder *b, vyre_value total, vyre_value x, vyre_value y) {
    vyre_set(b, total, vyre_fma(b, x, y, vyre_get(b, total)));
}

// `key` is where the token's q and k start, `gate` where its decay and beta are, `at` its v and y.
static void take_token(const struct column *c, vyre_value key, vyre_value gate, vyre_value at) {
    vyre_builder *b = c->b;
    vyre_value decay = vyre_load(b, c->decay, gate);
    vyre_value recalled = vyre_var(b, vyre_number(b, VYRE_F32, 0));
    vyre_value d = each_row(c);
    accumulate(b, recalled, vyre_load(b, c->k, vyre_add(b, key, d)), vyre_load(b, c->memory, d));
    vyre_end(b);

    vyre_value v = vyre_widen(b, vyre_load(b, c->v, at));
    vyre_value surprise = vyre_sub(b, v, vyre_mul(b, decay, vyre_get(b, recalled)));
    vyre_value correction = vyre_mul(b, vyre_load(b, c->beta, gate), surprise);
    vyre_value answer = vyre_var(b, vyre_number(b, VYRE_F32, 0));
    d = each_row(c);
    vyre_value kept = vyre_mul(b, decay, vyre_load(b, c->memory, d));
    vyre_value updated = vyre_fma(b, vyre_load(b, c->k, vyre_add(b, key, d)), correction, kept);
    vyre_store(b, c->memory, d, updated);
    accumulate(b, answer, vyre_load(b, c->q, vyre_add(b, key, d)), updated);
    vyre_end(b);
    vyre_store(b, c->y, at, vyre_convert(b, vyre_type_of(b, c->y), vyre_get(b, answer)));
}

static void copy_column(const struct column *c, vyre_value state, vyre_value top, vyre_value width,
                        bool back) {
    vyre_builder *b = c->b;
    vyre_value d = each_row(c), at = vyre_fma(b, d, width, top);
    if (back)
        vyre_store(b, state, at, vyre_load(b, c->memory, d));
    else
        vyre_store(b, c->memory, d, vyre_load(b, state, at));
    vyre_end(b);
}

static void scan_tokens(struct vyre_op_kernel *kernel, const struct vyre_args *a,
                        const struct column *c, vyre_value state, int64_t threads) {
    vyre_builder *b = c->b;
    vyre_value length = vyre_kernel_length(kernel, "length", vyre_size(a, 'S'));
    vyre_value heads = vyre_int(b, vyre_size(a, 'H')), groups = vyre_int(b, vyre_size(a, 'G'));
    vyre_value width = vyre_int(b, vyre_size(a, 'E'));

    vyre_value thread = vyre_kernel_thread(kernel, threads);
    vyre_value e = vyre_rem(b, thread, width), matrix = vyre_div(b, thread, width);
    vyre_value head = vyre_rem(b, matrix, heads),
               first = vyre_mul(b, vyre_div(b, matrix, heads), length);
    vyre_value group = vyre_div(b, head, vyre_int(b, vyre_size(a, 'H') / vyre_size(a, 'G')));
    vyre_value top = vyre_fma(b, vyre_mul(b, matrix, c->depth), width, e);

    copy_column(c, state, top, width, false);
    vyre_value token = vyre_for(b, first, vyre_add(b, first, length), vyre_int(b, 1));
    vyre_value gate = vyre_fma(b, token, heads, head);
    take_token(c, vyre_mul(b, vyre_fma(b, token, groups, group), c->depth), gate,
               vyre_fma(b, gate, width, e));
    vyre_end(b);
    copy_column(c, state, top, width, true);
}

static vyre_value gated_delta(vyre_builder *b, struct vyre_args *a) {
    if (!vyre_check_groups(b, a, 2, 1))
        return VYRE_NO_VALUE;
    int64_t depth = VYRE_MAX(vyre_size(a, 'D'), 1);
    double eps = vyre_attr(a, "eps")->real;
    vyre_value q =
        vyre_times(b, vyre_l2_norm(b, vyre_widen(b, a->in[0]), eps), 1 / sqrt((double)depth));
    vyre_value k = vyre_l2_norm(b, vyre_widen(b, a->in[1]), eps);
    vyre_value decay = vyre_exp(b, vyre_widen(b, a->in[3])),
               beta = vyre_sigmoid(b, vyre_widen(b, a->in[4]));

    struct vyre_op_kernel kernel = vyre_kernel_begin(b, "gated_delta");
    struct column c = {.b = kernel.body};
    c.y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, a->in[2]);
    vyre_value state = vyre_kernel_buffer(&kernel, "state", VYRE_INOUT, a->in[5]);
    c.q = vyre_kernel_buffer(&kernel, "q", VYRE_IN, q);
    c.k = vyre_kernel_buffer(&kernel, "k", VYRE_IN, k);
    c.v = vyre_kernel_buffer(&kernel, "v", VYRE_IN, a->in[2]);
    c.decay = vyre_kernel_buffer(&kernel, "decay", VYRE_IN, decay);
    c.beta = vyre_kernel_buffer(&kernel, "beta", VYRE_IN, beta);
    c.memory = vyre_array(c.b, VYRE_F32, depth);
    c.depth = vyre_int(c.b, vyre_size(a, 'D'));
    scan_tokens(&kernel, a, &c, state, vyre_size(a, 'B') * vyre_size(a, 'H') * vyre_size(a, 'E'));
    vyre_value call = vyre_kernel_end(&kernel);
    a->out[1] = vyre_result(b, call, 1);
    return vyre_result(b, call, 0);
}

#define FAMILY "nn"

const struct vyre_definition vyre_delta_ops[] = {
    {OP(gated_delta, "The gated delta rule: each token decays the state, corrects it and reads it"),
     INPUTS(FLOAT("q", SHAPED("[B,S,G,D]")), FLOAT("k", SHAPED("[B,S,G,D]")),
            FLOAT("v", SHAPED("[B,S,H,E]")), FLOAT("decay_log", SHAPED("[B,S,H]")),
            FLOAT("beta_logits", SHAPED("[B,S,H]")),
            ONLY(F32, "state", SHAPED("[B,H,D,E]"), INOUT)),
     ATTRIBUTES(EPS(1e-6)),
     EXAMPLE("q=[[[[1]]]] k=[[[[1]]]] v=[[[[8]]]] decay_log=[[[0]]] beta_logits=[[[0]]] "
             "state=[[[[2]]]]",
             "y=[[[[5]]]] state=[[[[5]]]]")},
    END_OF_OPS,
};
