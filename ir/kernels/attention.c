// Computes attention's heads, scores and weights, for both of its layouts.
#include "ir/kernels/attention.h"

#include "ir/kernels/evaluate.h"

#include <math.h>

void vyre_locate_head(struct vyre_attention_problem *a, vyre_value number) {
    a->head = vyre_take_digit(a->k->b, &number, a->heads);
    a->batch = number;
}

struct vyre_index vyre_query_head(const struct vyre_attention_problem *a) {
    struct vyre_index at = {0};
    vyre_push_digit(a->k->b, &at, a->batch, a->batches);
    vyre_push_digit(a->k->b, &at, a->head, a->heads);
    return at;
}

struct vyre_index vyre_key_head(const struct vyre_attention_problem *a) {
    vyre_builder *b = a->k->b;
    struct vyre_index at = {0};
    vyre_push_digit(b, &at, a->batch, a->batches);
    vyre_push_digit(b, &at, vyre_div(b, a->head, vyre_extent(b, a->heads / a->key_heads)),
                    a->key_heads);
    return at;
}

vyre_value vyre_visible_keys(const struct vyre_attention_problem *a, vyre_value query) {
    vyre_builder *b = a->k->b;
    struct vyre_index at = {0};
    vyre_push_digit(b, &at, a->batch, a->batches);
    vyre_value offset = vyre_element(a->k, a->instr->args[VYRE_OFFSETS], at);
    // A tile may hang over the last query. Clamping keeps its workgroup from reading the unused end
    // of a key cache.
    vyre_value count =
        vyre_minimum(b, vyre_add(b, query, vyre_u32(b, 1)), vyre_extent(b, a->queries));
    vyre_value visible = vyre_add(b, vyre_cast(b, VYRE_I64, offset), vyre_cast(b, VYRE_I64, count));
    return vyre_minimum(b, vyre_to_index(b, vyre_maximum(b, visible, vyre_int(b, 0))),
                        vyre_extent(b, a->keys));
}

bool vyre_scores_in_base_2(const struct vyre_attention_problem *a) {
    return a->instr->arg_count == VYRE_MASK && a->instr->attr_count == 1;
}

vyre_value vyre_score_scale(const struct vyre_attention_problem *a) {
    double scale = vyre_cell_to_double(VYRE_F32, (vyre_cell)a->instr->attrs[0]);
    return vyre_const(
        a->k->b, VYRE_F32,
        vyre_cell_from_double(VYRE_F32, vyre_scores_in_base_2(a) ? scale * M_LOG2E : scale));
}

vyre_value vyre_score(const struct vyre_attention_problem *a, vyre_value dot, vyre_value query,
                      vyre_value key, vyre_value visible) {
    vyre_builder *b = a->k->b;
    vyre_value score = vyre_mul(b, dot, vyre_score_scale(a));
    if (a->instr->arg_count > VYRE_MASK) {
        struct vyre_index at = vyre_query_head(a);
        vyre_push_digit(b, &at, query, a->queries);
        vyre_push_digit(b, &at, key, a->keys);
        score = vyre_add(b, score, vyre_element(a->k, a->instr->args[VYRE_MASK], at));
    }
    return visible ? vyre_where(b, vyre_lt(b, key, visible), score, vyre_float(b, -INFINITY))
                   : score;
}

vyre_value vyre_softmax_weight(const struct vyre_attention_problem *a, vyre_value score,
                               vyre_value maximum) {
    return vyre_unary(a->k->b, vyre_scores_in_base_2(a) ? VYRE_OP_EXP2 : VYRE_OP_EXP,
                      vyre_sub(a->k->b, score, maximum));
}

vyre_value vyre_normaliser(vyre_builder *b, vyre_value sum) {
    return vyre_where(b, vyre_eq(b, sum, vyre_float(b, 0)), vyre_float(b, 0), vyre_recip(b, sum));
}

struct vyre_attention_problem vyre_attention_problem_of(struct vyre_emitter *k) {
    const struct vyre_instr *instrs = k->g->instrs, *instr = &instrs[k->fusion->members.items[0]];
    const int64_t *q = instrs[instr->args[VYRE_QUERIES]].shape->dims;
    const int64_t *v = instrs[instr->args[VYRE_VALUES]].shape->dims;
    return (struct vyre_attention_problem){.k = k,
                                           .instr = instr,
                                           .batches = (uint32_t)q[0],
                                           .heads = (uint32_t)q[1],
                                           .key_heads = (uint32_t)v[1],
                                           .queries = (uint32_t)q[2],
                                           .keys = (uint32_t)v[2],
                                           .features = (uint32_t)q[3],
                                           .values = (uint32_t)v[3]};
}
