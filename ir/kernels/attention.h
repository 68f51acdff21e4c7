// What the two layouts for attention share. Both take the keys a few at a time, and keep for each
// query only a running peak, total and weighted sum, so that no score is stored.
#pragma once

#include "ir/builder/attention.h"
#include "ir/kernels/emitter.h"

struct vyre_attention_problem {
    struct vyre_emitter *k;
    const struct vyre_instr *instr;
    uint32_t batches, heads, key_heads, queries, keys, features, values;
    vyre_value batch, head; // The group's.
};

// Describes the ATTENTION that is the first member of the fusion.
struct vyre_attention_problem vyre_attention_problem_of(struct vyre_emitter *k);

// Takes the group's batch and head from what is left of its number.
void vyre_locate_head(struct vyre_attention_problem *a, vyre_value number);
// The index of that head among the queries', or among the keys' and values'.
struct vyre_index vyre_query_head(const struct vyre_attention_problem *a);
struct vyre_index vyre_key_head(const struct vyre_attention_problem *a);

// How many keys a query sees.
vyre_value vyre_visible_keys(const struct vyre_attention_problem *a, vyre_value query);
// Scores are kept as powers of two, which saves a product each, unless a mask might then overflow.
bool vyre_scores_in_base_2(const struct vyre_attention_problem *a);
vyre_value vyre_score_scale(const struct vyre_attention_problem *a);
// A product as a score. If `visible` is set, keys from there on score -inf.
vyre_value vyre_score(const struct vyre_attention_problem *a, vyre_value dot, vyre_value query,
                      vyre_value key, vyre_value visible);
// e to the power of the difference of two scores.
vyre_value vyre_softmax_weight(const struct vyre_attention_problem *a, vyre_value score,
                               vyre_value maximum);
// 1 / total, or 0 for a query that saw nothing.
vyre_value vyre_normaliser(vyre_builder *b, vyre_value sum);
