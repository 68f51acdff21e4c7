// Attention without cooperative matrices, and for few queries over many keys.
//
// A cluster of threads shares the features of one query. If there are many queries, each cluster
// takes its own. Otherwise several clusters split the keys of one query, and merge their results at
// the end.
#include "ir/kernels/attention.h"
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/prologue.h"

#include <float.h>
#include <math.h>

enum {
    WIDEST_CLUSTER = 32,
    MOST_HELD = VYRE_MAX_HEAD_WIDTH / WIDEST_CLUSTER,
    MOST_KEYS = 8,
    ENOUGH_GROUPS = 256
};

// The part of a row of features or values that one thread holds.
struct fragment {
    uint32_t width;        // Of the whole row.
    uint32_t lanes, count; // The thread holds `count` elements, in runs of `lanes` neighbours.
};

struct thread_attention {
    struct vyre_attention_problem *a;
    vyre_builder *b;
    uint32_t cluster_size; // In threads.
    uint32_t key_splits;   // How many clusters divide the keys of one query among them.
    uint32_t keys;         // How many a cluster takes in one iteration.
    struct fragment features, values;

    // The thread's place in its cluster, and its cluster's place in the split.
    vyre_value lane, key_split;
    vyre_value query, visible;               // Its query, and how many keys that sees.
    vyre_value q[MOST_HELD];                 // Its fragment of the query.
    vyre_value acc[MOST_HELD], maximum, sum; // Variables, for the running softmax.
};

// The index of element i of a thread's fragment. Past the end of the row, it is marked as not
// needed.
static struct vyre_index index_in_row(const struct thread_attention *r, struct vyre_index at,
                                      struct fragment fragment, uint32_t i) {
    vyre_builder *b = r->b;
    uint32_t stride = r->cluster_size * fragment.lanes;
    vyre_value place = vyre_scaled(b, r->lane, fragment.lanes,
                                   vyre_u32(b, i / fragment.lanes * stride + i % fragment.lanes));
    if (fragment.width % stride)
        vyre_push_bounded(b, &at, place, fragment.width);
    else
        vyre_push_digit(b, &at, place, fragment.width);
    return at;
}

static vyre_value element_or_zero(const struct thread_attention *r, int operand,
                                  struct vyre_index at) {
    vyre_value x = vyre_element(r->a->k, r->a->instr->args[operand], at);
    return at.needed ? vyre_where(r->b, at.needed, x, vyre_float(r->b, 0)) : x;
}

// Reduces x over the threads of a cluster, or else over the clusters that split a query's keys.
static vyre_value combine(const struct thread_attention *r, vyre_opcode op, vyre_value x,
                          bool across_splits) {
    return VYRE_EMIT(r->b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(x),
                     VYRE_ATTRS(op, across_splits ? r->key_splits : r->cluster_size,
                                across_splits ? r->cluster_size : 1));
}

static vyre_value weight_of(vyre_builder *b, vyre_value score, vyre_value maximum) {
    return vyre_exp(b, vyre_sub(b, score, maximum));
}

// One iteration of the online softmax.
static void attend_to_keys(struct thread_attention *r, vyre_value first) {
    vyre_builder *b = r->b;
    vyre_value scores[MOST_KEYS], maximum = vyre_get(b, r->maximum), old_maximum = maximum;
    struct vyre_index rows[MOST_KEYS];
    for (uint32_t j = 0; j < r->keys; j++) {
        vyre_value key =
            vyre_add(b, vyre_add(b, first, r->key_split), vyre_u32(b, j * r->key_splits));
        rows[j] = vyre_key_head(r->a);
        vyre_push_digit(b, &rows[j], key, r->a->keys);
        rows[j].needed = vyre_lt(b, key, r->visible);
        vyre_value dot = vyre_float(b, 0);
        for (uint32_t i = 0; i < r->features.count; i++)
            dot = vyre_fma(b, r->q[i],
                           element_or_zero(r, VYRE_KEYS, index_in_row(r, rows[j], r->features, i)),
                           dot);
        vyre_value score = vyre_score(r->a, combine(r, VYRE_OP_ADD, dot, false), r->query, key);
        scores[j] = vyre_where(b, rows[j].needed, score, vyre_float(b, -INFINITY));
        maximum = vyre_fmax(b, maximum, scores[j]);
    }
    vyre_value rescale = weight_of(b, old_maximum, maximum), acc[MOST_HELD];
    vyre_value sum = vyre_mul(b, vyre_get(b, r->sum), rescale);
    for (uint32_t i = 0; i < r->values.count; i++)
        acc[i] = vyre_mul(b, vyre_get(b, r->acc[i]), rescale);
    for (uint32_t j = 0; j < r->keys; j++) {
        vyre_value weight = weight_of(b, scores[j], maximum);
        sum = vyre_add(b, sum, weight);
        for (uint32_t i = 0; i < r->values.count; i++)
            acc[i] = vyre_fma(
                b, weight, element_or_zero(r, VYRE_VALUES, index_in_row(r, rows[j], r->values, i)),
                acc[i]);
    }
    for (uint32_t i = 0; i < r->values.count; i++)
        vyre_set(b, r->acc[i], acc[i]);
    vyre_set(b, r->maximum, maximum);
    vyre_set(b, r->sum, sum);
}

// Merges the clusters that split the keys, and stores the result.
static void store_result(struct thread_attention *r) {
    struct vyre_emitter *k = r->a->k;
    vyre_builder *b = r->b;
    vyre_value own_maximum = vyre_get(b, r->maximum),
               maximum = combine(r, VYRE_OP_MAXIMUM, own_maximum, true);
    vyre_value rescale = weight_of(b, own_maximum, maximum);
    vyre_value sum = combine(r, VYRE_OP_ADD, vyre_mul(b, vyre_get(b, r->sum), rescale), true);
    struct vyre_index row = vyre_result_head(r->a);
    vyre_push_bounded(b, &row, r->query, r->a->queries);
    row.needed = vyre_and(b, row.needed, vyre_lt(b, r->key_split, vyre_u32(b, 1)));
    vyre_writes writes = {0};
    for (uint32_t i = 0; i < r->values.count; i++) {
        vyre_value output =
            combine(r, VYRE_OP_ADD, vyre_mul(b, vyre_get(b, r->acc[i]), rescale), true);
        k->results[k->fusion->members.items[0]] = vyre_mul(b, output, vyre_normaliser(b, sum));
        vyre_compute_members(k, VYRE_EACH_ELEMENT, index_in_row(r, row, r->values, i), &writes);
    }
    vyre_write_statistics(r->a, row, maximum, sum, &writes);
    vyre_store_all(k, &writes);
}

// Sizes the clusters and their fragments. Returns how many queries a workgroup takes.
static uint32_t form_clusters(struct thread_attention *r) {
    const struct vyre_attention_problem *a = r->a;
    uint32_t lanes = 16 / (uint32_t)vyre_type_size(a->k->g->instrs[a->instr->args[VYRE_KEYS]].type);
    r->features = (struct fragment){a->features, vyre_aligned_lanes(lanes, a->features)};
    r->values = (struct fragment){a->values, vyre_aligned_lanes(lanes, a->values)};
    uint32_t runs = VYRE_MAX(a->features / r->features.lanes, a->values / r->values.lanes);
    r->cluster_size = (uint32_t)VYRE_MIN(vyre_power_of_2_up(runs), WIDEST_CLUSTER);
    for (struct fragment *s = &r->features; s; s = s == &r->features ? &r->values : NULL)
        s->count = (uint32_t)vyre_div_up(s->width, r->cluster_size * s->lanes) * s->lanes;
    bool light = r->features.count + r->values.count <= 16 && !a->k->g->p->target->is_cpu;
    r->keys = light ? MOST_KEYS : 1;

    uint32_t clusters = vyre_usual_group_size(a->k) / r->cluster_size;
    uint32_t queries = (uint32_t)VYRE_MIN(clusters, vyre_power_of_2_up(a->queries));
    while (queries > 1 &&
           (uint64_t)a->batches * a->heads * a->parts * vyre_div_up(a->queries, queries) <
               ENOUGH_GROUPS)
        queries /= 2;
    r->key_splits = clusters / queries;
    return queries;
}

void vyre_emit_thread_attention(struct vyre_attention_problem *a) {
    struct thread_attention r = {.a = a};
    uint32_t queries = form_clusters(&r);
    uint64_t blocks = vyre_div_up(a->queries, queries);
    vyre_begin_kernel(a->k, vyre_usual_group_size(a->k),
                      (uint64_t)a->batches * a->heads * blocks * a->parts);
    a->k->layout = "as attention, a few keys at a time";

    vyre_builder *b = r.b = a->k->b;
    vyre_value thread = vyre_local_id(b, 0), group = vyre_group_id(b, 0);
    r.lane = vyre_take_fixed_digit(b, &thread, r.cluster_size);
    r.key_split = vyre_take_fixed_digit(b, &thread, r.key_splits);
    a->part = vyre_take_digit(b, &group, a->parts);
    vyre_value block = vyre_take_digit(b, &group, blocks);
    vyre_locate_head(a, group);
    r.query = vyre_scaled(b, block, queries, thread);
    vyre_value end = vyre_visible_to_any(a, vyre_mul(b, block, vyre_u32(b, queries)), queries);
    r.visible = vyre_visible_keys(a, r.query);

    struct vyre_index row = vyre_query_head(a);
    vyre_push_bounded(b, &row, r.query, a->queries);
    for (uint32_t i = 0; i < r.features.count; i++)
        r.q[i] = element_or_zero(&r, VYRE_QUERIES, index_in_row(&r, row, r.features, i));
    for (uint32_t i = 0; i < r.values.count; i++)
        r.acc[i] = vyre_var(b, vyre_float(b, 0));
    r.maximum = vyre_var(b, vyre_float(b, -FLT_MAX));
    r.sum = vyre_var(b, vyre_float(b, 0));
    attend_to_keys(&r, vyre_for(b, vyre_first_key(a), end, vyre_u32(b, r.keys * r.key_splits)));
    vyre_end(b);
    store_result(&r);
}
