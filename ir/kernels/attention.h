// What the two layouts for attention share.
//
// Both use an online softmax, as FlashAttention does. They take the keys a few at a time, and keep
// for each query only a running maximum of its scores, a sum of its weights and a weighted sum of
// the values. So no score is ever stored in a buffer.
#pragma once

#include "ir/builder/attention.h"
#include "ir/kernels/emitter.h"

struct vyre_attention_problem {
    struct vyre_emitter *k;
    const struct vyre_instr *instr;
    uint32_t batches, heads, key_heads, queries, keys;
    uint32_t features, values; // The width of a query or a key, and the width of a value.
    vyre_value batch, head;    // Those that this workgroup works on.
};

// Describes the ATTENTION that is the first member of the fusion.
struct vyre_attention_problem vyre_attention_problem_of(struct vyre_emitter *k);

// Sets `batch` and `head`, from the part of the workgroup's number that the layout has not used.
void vyre_locate_head(struct vyre_attention_problem *a, vyre_value number);
// The index of that head among the queries', or among the keys' and values'.
struct vyre_index vyre_query_head(const struct vyre_attention_problem *a);
struct vyre_index vyre_key_head(const struct vyre_attention_problem *a);

// How many keys a query sees. They are the first ones.
vyre_value vyre_visible_keys(const struct vyre_attention_problem *a, vyre_value query);
// Whether scores are scaled by log2(e), so that the softmax can use exp2 and save a multiplication
// for each score. A mask rules that out, since scaling the mask might overflow. So does attention
// in parts, whose maxima are merged by a later kernel.
bool vyre_scores_in_base_2(const struct vyre_attention_problem *a);
vyre_value vyre_score_scale(const struct vyre_attention_problem *a);
// Scales the dot product of a query and a key, and adds the mask. If `visible` is not
// VYRE_NO_VALUE, the keys from that one on score -inf.
vyre_value vyre_score(const struct vyre_attention_problem *a, vyre_value dot, vyre_value query,
                      vyre_value key, vyre_value visible);
// The softmax's weight before it is normalised: exp(score - maximum), in the base of the scores.
vyre_value vyre_softmax_weight(const struct vyre_attention_problem *a, vyre_value score,
                               vyre_value maximum);
// 1 / sum, or 0 for a query that saw no key.
vyre_value vyre_normaliser(vyre_builder *b, vyre_value sum);
