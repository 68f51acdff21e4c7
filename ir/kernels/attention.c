// Computes attention's heads, scores and statistics, for all of its layouts.
#include "ir/kernels/attention.h"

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

struct vyre_index vyre_result_head(const struct vyre_attention_problem *a) {
    struct vyre_index at = vyre_query_head(a);
    vyre_push_digit(a->k->b, &at, a->part, a->parts);
    return at;
}

static vyre_value offset_of(const struct vyre_attention_problem *a) {
    struct vyre_index at = {0};
    vyre_push_digit(a->k->b, &at, a->batch, a->batches);
    return vyre_cast(a->k->b, VYRE_I64, vyre_element(a->k, a->args.own[VYRE_OFFSETS], at));
}

static vyre_value clamped(vyre_builder *b, vyre_value x, uint32_t most) {
    return vyre_minimum(b, vyre_to_index(b, vyre_maximum(b, x, vyre_int(b, 0))),
                        vyre_extent(b, most));
}

vyre_value vyre_first_key(const struct vyre_attention_problem *a) {
    vyre_builder *b = a->k->b;
    return a->parts > 1 ? vyre_mul(b, a->part, vyre_extent(b, a->chunk)) : vyre_u32(b, 0);
}

static vyre_value visible_from(const struct vyre_attention_problem *a, vyre_value position) {
    vyre_builder *b = a->k->b;
    // A tile may hang over the last query. Clamping keeps its workgroup from reading the unused end
    // of a key cache.
    vyre_value count =
        vyre_minimum(b, vyre_add(b, position, vyre_u32(b, 1)), vyre_extent(b, a->positions));
    vyre_value end = clamped(b, vyre_add(b, offset_of(a), vyre_cast(b, VYRE_I64, count)), a->keys);
    if (a->parts == 1)
        return end;
    vyre_value first = vyre_first_key(a);
    return vyre_minimum(b, vyre_maximum(b, end, first),
                        vyre_add(b, first, vyre_extent(b, a->chunk)));
}

static bool has_one_head(const struct vyre_attention_problem *a) {
    return a->positions == a->queries;
}

vyre_value vyre_visible_keys(const struct vyre_attention_problem *a, vyre_value query) {
    return visible_from(a,
                        has_one_head(a) ? query : vyre_take_digit(a->k->b, &query, a->positions));
}

vyre_value vyre_visible_to_any(const struct vyre_attention_problem *a, vyre_value first,
                               uint32_t count) {
    vyre_builder *b = a->k->b;
    return visible_from(a, has_one_head(a) ? vyre_add(b, first, vyre_u32(b, count - 1))
                                           : vyre_extent(b, a->positions));
}

vyre_value vyre_visible_to_each(const struct vyre_attention_problem *a, vyre_value first) {
    return visible_from(a, has_one_head(a) ? first : vyre_u32(a->k->b, 0));
}

vyre_value vyre_first_to_see(const struct vyre_attention_problem *a, vyre_value key) {
    vyre_builder *b = a->k->b;
    return clamped(b, vyre_sub(b, vyre_cast(b, VYRE_I64, key), offset_of(a)), a->queries);
}

vyre_value vyre_score_scale(const struct vyre_attention_problem *a) {
    return vyre_const(a->k->b, VYRE_F32, a->args.scale);
}

vyre_value vyre_score(const struct vyre_attention_problem *a, vyre_value dot, vyre_value query,
                      vyre_value key) {
    vyre_builder *b = a->k->b;
    vyre_value score = vyre_mul(b, dot, vyre_score_scale(a));
    if (!a->args.own[VYRE_MASK])
        return score;
    struct vyre_index at = vyre_query_head(a);
    vyre_push_digit(b, &at, query, a->queries);
    vyre_push_digit(b, &at, key, a->keys);
    return vyre_add(b, score, vyre_element(a->k, a->args.own[VYRE_MASK], at));
}

vyre_value vyre_normaliser(vyre_builder *b, vyre_value sum) {
    return vyre_where(b, vyre_eq(b, sum, vyre_float(b, 0)), vyre_float(b, 0), vyre_recip(b, sum));
}

void vyre_write_statistics(const struct vyre_attention_problem *a, struct vyre_index row,
                           vyre_value maximum, vyre_value total, vyre_writes *writes) {
    struct vyre_emitter *k = a->k;
    vyre_builder *b = k->b;
    vyre_value zero = vyre_float(b, 0);
    vyre_value statistics[] = {vyre_where(b, vyre_eq(b, total, zero), zero, maximum), total};
    for (uint32_t i = 0; i < 2; i++) {
        for (uint32_t j = 1; j < k->fusion->members.count; j++)
            k->results[k->fusion->members.items[j]] = statistics[i];
        struct vyre_index at = row;
        vyre_push_digit(b, &at, vyre_u32(b, i), 2);
        vyre_compute_members(k, VYRE_EACH_PART, at, writes);
    }
}

struct vyre_attention_problem vyre_attention_problem_of(struct vyre_emitter *k) {
    const struct vyre_instr *instrs = k->g->instrs, *instr = &instrs[k->fusion->members.items[0]];
    const int64_t *q = instrs[instr->args[VYRE_QUERIES]].shape->dims;
    const int64_t *v = instrs[instr->args[VYRE_VALUES]].shape->dims;
    struct vyre_operation operation = vyre_operation_of(instr);
    bool is_gradient = instr->op != VYRE_OP_ATTENTION;
    return (struct vyre_attention_problem){
        .k = k,
        .instr = instr,
        .args = vyre_attention_args_of(&operation),
        .type = instrs[instr->args[VYRE_KEYS]].type,
        .chunk = is_gradient ? 0 : (uint32_t)instr->attrs[1],
        .parts = is_gradient ? 1 : (uint32_t)(instr->shape->dims[1] / q[1]),
        .positions = (uint32_t)(is_gradient ? q[2] : q[2] / instr->attrs[2]),
        .batches = (uint32_t)q[0],
        .heads = (uint32_t)q[1],
        .key_heads = (uint32_t)v[1],
        .queries = (uint32_t)q[2],
        .keys = (uint32_t)v[2],
        .features = (uint32_t)q[3],
        .values = (uint32_t)v[3]};
}
