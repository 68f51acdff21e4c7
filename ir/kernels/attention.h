// What the layouts for attention and for its gradient share.
//
// Attention uses an online softmax, as FlashAttention does. It takes the keys a few at a time, and
// keeps for each query only a running maximum of its scores, a sum of its weights and a weighted
// sum of the values. So no score is ever stored in a buffer.
#pragma once

#include "ir/builder/attention.h"
#include "ir/kernels/evaluate.h"

struct vyre_attention_problem {
    struct vyre_emitter *k;
    const struct vyre_instr *instr;
    struct vyre_attention_args args;
    vyre_type type;
    uint32_t batches, heads, key_heads, queries, keys;
    uint32_t chunk, parts;        // The keys in each part, and how many parts there are.
    uint32_t positions;           // Fewer than the queries, if those are several heads' end to end.
    uint32_t features, values;    // The width of a query or a key, and the width of a value.
    vyre_value batch, head, part; // Those that this workgroup works on.
};

// Describes the attention or gradient that is the first member of the fusion.
struct vyre_attention_problem vyre_attention_problem_of(struct vyre_emitter *k);

// Sets `batch` and `head`, from the part of the workgroup's number that the layout has not used.
void vyre_locate_head(struct vyre_attention_problem *a, vyre_value number);
// The index of that head among the queries', among the keys' and values', and in the result.
struct vyre_index vyre_query_head(const struct vyre_attention_problem *a);
struct vyre_index vyre_key_head(const struct vyre_attention_problem *a);
struct vyre_index vyre_result_head(const struct vyre_attention_problem *a);

// Where the keys of the workgroup's part begin.
vyre_value vyre_first_key(const struct vyre_attention_problem *a);
// Where those of them end that a query sees; and the same for the queries from `first` on.
vyre_value vyre_visible_keys(const struct vyre_attention_problem *a, vyre_value query);
vyre_value vyre_visible_to_any(const struct vyre_attention_problem *a, vyre_value first,
                               uint32_t count);
vyre_value vyre_visible_to_each(const struct vyre_attention_problem *a, vyre_value first);
// The first query that sees a key, or the number of queries if none does.
vyre_value vyre_first_to_see(const struct vyre_attention_problem *a, vyre_value key);

vyre_value vyre_score_scale(const struct vyre_attention_problem *a);
// Scales the dot product of a query and a key, and adds the mask.
vyre_value vyre_score(const struct vyre_attention_problem *a, vyre_value dot, vyre_value query,
                      vyre_value key);
// 1 / sum, or 0 for a query that saw no key.
vyre_value vyre_normaliser(vyre_builder *b, vyre_value sum);

// Adds the stores of a query's statistics to `writes`, if they are wanted. `row` is its index.
void vyre_write_statistics(const struct vyre_attention_problem *a, struct vyre_index row,
                           vyre_value maximum, vyre_value total, vyre_writes *writes);
