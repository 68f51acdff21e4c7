// The layout for reductions, with the elementwise work before and after them.
//
// A reduction that needs the result of another is one level above it. A cluster of threads sweeps
// its row once for each level, and once more if what it stores needs the last of them. A sweep
// reads registers if the row fits in them, and otherwise reads memory again.
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/prologue.h"
#include "ir/kernels/reduction_tiling.h"
#include "ir/scalar.h"

struct reduction_kernel {
    struct vyre_emitter *k;
    vyre_builder *b;
    struct vyre_domain d;
    struct vyre_reduction_tiling t;
    uint32_t levels;
    uint32_t store_level; // The sweep that computes the members that have a value for each element.

    vyre_value cluster, along, across; // The thread's cluster, and its place in that.
    vyre_value outer, part, strip;     // What its cluster reduces.
    vyre_value active;                 // Whether its cluster has work. VYRE_NO_VALUE if all have.

    vyre_value **acc;     // For each member: the variables that the thread accumulates in.
    vyre_value **results; // For each member and lane: the result over the whole cluster.
};

static const struct vyre_instr *member(const struct reduction_kernel *r, uint32_t i) {
    return &r->k->g->instrs[r->k->fusion->members.items[i]];
}

static const struct vyre_node *node(const struct reduction_kernel *r, uint32_t i) {
    return &r->k->g->nodes[r->k->fusion->members.items[i]];
}

static bool sums_columns(const struct reduction_kernel *r, uint32_t i) {
    return node(r, i)->role == VYRE_EACH_COLUMN;
}

// Whether member i is a reduction along the cluster's own row, at this level.
static bool reduces_at(const struct reduction_kernel *r, uint32_t i, uint32_t level) {
    return member(r, i)->op == VYRE_OP_REDUCE && !sums_columns(r, i) && node(r, i)->level == level;
}

static uint32_t elements(const struct reduction_kernel *r) {
    return r->t.runs * r->t.lanes_along * r->t.lanes_across;
}

static vyre_value identity(const struct reduction_kernel *r, uint32_t i) {
    vyre_type type = vyre_register_type(member(r, i)->type);
    return vyre_const(r->b, type, vyre_identity((vyre_opcode)member(r, i)->attrs[0], type));
}

static void start_accumulators(struct reduction_kernel *r, uint32_t i, uint32_t count) {
    for (uint32_t j = 0; j < count; j++)
        r->acc[i][j] = vyre_var(r->b, identity(r, i));
}

static vyre_value reduce_over(const struct reduction_kernel *r, uint32_t i, vyre_value acc_var,
                              uint32_t count, uint32_t stride) {
    return VYRE_EMIT(r->b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(vyre_get(r->b, acc_var)),
                     VYRE_ATTRS(member(r, i)->attrs[0], count, stride));
}

// Adds the digit for a lane's column to an index, with the condition that the column exists.
static void push_column(const struct reduction_kernel *r, struct vyre_index *at, uint32_t lane) {
    vyre_builder *b = r->b;
    vyre_value column = vyre_scaled(b, vyre_scaled(b, r->strip, r->t.width, r->across),
                                    r->t.lanes_across, vyre_u32(b, lane));
    vyre_push_digit(b, at, column, r->d.inner);
    if (r->d.inner % (r->t.width * r->t.lanes_across))
        at->needed = vyre_both(b, at->needed, vyre_lt(b, column, vyre_extent(b, r->d.inner)));
}

// Where a thread's element lies along the row, in the segment that begins at `start`. Sets
// `*inside` to whether that is within the row, or to VYRE_NO_VALUE if it always is.
static vyre_value place_along(const struct reduction_kernel *r, vyre_value start, uint32_t element,
                              vyre_value *inside) {
    vyre_builder *b = r->b;
    const struct vyre_reduction_tiling *t = &r->t;
    uint32_t run = element / (t->lanes_along * t->lanes_across),
             row_of_runs = t->depth * t->lanes_along;
    vyre_value offset =
        vyre_add(b, start,
                 vyre_scaled(b, r->along, t->lanes_along,
                             vyre_u32(b, run * row_of_runs + element % t->lanes_along)));
    vyre_value place = vyre_add(b, vyre_mul(b, r->part, vyre_extent(b, t->span)), offset);
    // Only the runs that can pass the end are checked.
    bool ragged =
        t->streams ? t->span % (t->runs * row_of_runs) : (run + 1) * row_of_runs > t->span;
    *inside = ragged ? vyre_lt(b, offset, vyre_extent(b, t->span)) : VYRE_NO_VALUE;
    if (r->d.length % t->span)
        *inside = vyre_both(b, *inside, vyre_lt(b, place, vyre_extent(b, r->d.length)));
    return place;
}

static struct vyre_index index_of(const struct reduction_kernel *r, vyre_value start,
                                  uint32_t element, vyre_value *inside) {
    vyre_value place = place_along(r, start, element, inside);
    struct vyre_index at = {.needed = vyre_both(r->b, r->active, *inside)};
    vyre_push_digit(r->b, &at, r->outer, r->d.outer);
    vyre_push_digit(r->b, &at, place, r->d.length);
    push_column(r, &at, element % r->t.lanes_across);
    return at;
}

// A small launch only waits for memory, so it waits once for all its sweeps, and not once for each.
static void load_ahead(const struct reduction_kernel *r) {
    enum { FEW_ELEMENTS = 8 }; // For a thread.
    vyre_value inside;
    for (uint32_t i = 0; !r->t.streams && elements(r) <= FEW_ELEMENTS && i < elements(r); i++)
        vyre_load_inputs(r->k, index_of(r, vyre_u32(r->b, 0), i, &inside));
}

// Gives the evaluator the results of the reductions so far, for one lane's column.
static void select_lane(struct reduction_kernel *r, uint32_t lane) {
    for (uint32_t i = 0; i < r->k->fusion->members.count; i++)
        r->k->results[r->k->fusion->members.items[i]] = r->results[i][lane];
}

static void accumulate(struct reduction_kernel *r, uint32_t i, vyre_value acc_var,
                       struct vyre_index at, vyre_value inside) {
    vyre_builder *b = r->b;
    vyre_value term = vyre_element(r->k, member(r, i)->args[0], at);
    term = inside ? vyre_where(b, inside, term, identity(r, i)) : term;
    vyre_set(b, acc_var,
             vyre_binary(b, (vyre_opcode)member(r, i)->attrs[0], vyre_get(b, acc_var), term));
}

static void sweep_segment(struct reduction_kernel *r, uint32_t level, vyre_value start) {
    vyre_writes writes = {0};
    uint32_t count = r->k->fusion->members.count;
    // The first half of this loop computes every term, and the second half accumulates them. So no
    // update of an accumulator stands between two loads, which can then be merged.
    for (uint32_t turn = 0; turn < 2 * elements(r); turn++) {
        uint32_t element = turn % elements(r), lane = element % r->t.lanes_across;
        vyre_value inside;
        struct vyre_index at = index_of(r, start, element, &inside);
        select_lane(r, lane);
        for (uint32_t i = 0; i < count; i++) {
            bool column = sums_columns(r, i) && level == r->store_level;
            if (!column && !reduces_at(r, i, level))
                continue;
            if (turn == element)
                vyre_element(r->k, member(r, i)->args[0], at);
            else
                accumulate(r, i, r->acc[i][column ? element : lane], at,
                           column ? r->active : inside);
        }
        if (turn == element && level == r->store_level)
            vyre_compute_members(r->k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(r->k, &writes);
}

static void sweep(struct reduction_kernel *r, uint32_t level) {
    vyre_builder *b = r->b;
    const struct vyre_reduction_tiling *t = &r->t;
    uint32_t count = r->k->fusion->members.count;
    for (uint32_t i = 0; i < count; i++)
        if (reduces_at(r, i, level))
            start_accumulators(r, i, t->lanes_across);
    vyre_value start = vyre_u32(b, 0);
    if (t->streams)
        start = vyre_for(b, start, vyre_extent(b, t->span),
                         vyre_u32(b, (uint64_t)t->runs * t->depth * t->lanes_along));
    sweep_segment(r, level, start);
    if (t->streams)
        vyre_end(b);
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t lane = 0; reduces_at(r, i, level) && lane < t->lanes_across; lane++)
            r->results[i][lane] = reduce_over(r, i, r->acc[i][lane], t->depth, t->width);
}

static void store_rows(struct reduction_kernel *r) {
    vyre_builder *b = r->b;
    vyre_writes writes = {0};
    for (uint32_t lane = 0; lane < r->t.lanes_across; lane++) {
        struct vyre_index at = {.needed =
                                    vyre_both(b, r->active, vyre_lt(b, r->along, vyre_u32(b, 1)))};
        vyre_push_digit(b, &at, r->outer, r->d.outer);
        vyre_push_digit(b, &at, r->part, r->t.parts);
        push_column(r, &at, lane);
        select_lane(r, lane);
        vyre_compute_members(r->k, r->d.chunk ? VYRE_EACH_PART : VYRE_EACH_ROW, at, &writes);
    }
    vyre_store_all(r->k, &writes);
}

// Writes all the work of one cluster, given its number among the launch's `clusters`.
static void reduce_row(struct reduction_kernel *r, vyre_value cluster, uint64_t clusters,
                       bool all_active) {
    vyre_builder *b = r->b;
    if (!all_active)
        r->active = vyre_both(b, r->active, vyre_lt(b, cluster, vyre_extent(b, clusters)));
    r->strip = vyre_take_digit(b, &cluster, r->t.strips);
    r->part = vyre_take_digit(b, &cluster, r->t.parts);
    r->outer = cluster;
    load_ahead(r);
    for (uint32_t level = 0; level < VYRE_MAX(r->levels, r->store_level + 1); level++)
        sweep(r, level);
    store_rows(r);
}

// For a fusion that also sums columns. A workgroup loops over its rows, and each thread keeps an
// accumulator for each of its columns.
static void reduce_rows_and_columns(struct reduction_kernel *r) {
    vyre_builder *b = r->b;
    uint32_t chunk = r->k->fusion->column_chunk, count = r->k->fusion->members.count;
    for (uint32_t i = 0; i < count; i++)
        if (sums_columns(r, i))
            start_accumulators(r, i, elements(r));
    vyre_value rows = vyre_extent(b, chunk), group = vyre_group_id(b, 0);
    vyre_value row =
        vyre_add(b, vyre_for(b, vyre_u32(b, 0), rows, vyre_u32(b, r->t.clusters)), r->cluster);
    r->active = chunk % r->t.clusters ? vyre_lt(b, row, rows) : VYRE_NO_VALUE;
    reduce_row(r, vyre_add(b, vyre_mul(b, group, rows), row), r->d.outer, r->d.outer % chunk == 0);
    vyre_end(b);

    vyre_writes writes = {0};
    r->part = vyre_u32(b, 0);
    for (uint32_t element = 0; element < elements(r); element++) {
        vyre_value inside, place = place_along(r, vyre_u32(b, 0), element, &inside);
        struct vyre_index at = {.needed =
                                    vyre_both(b, inside, vyre_lt(b, r->cluster, vyre_u32(b, 1)))};
        vyre_push_digit(b, &at, group, vyre_div_up(r->d.outer, chunk));
        vyre_push_digit(b, &at, place, r->d.length);
        for (uint32_t i = 0; i < count; i++)
            if (sums_columns(r, i))
                r->k->results[r->k->fusion->members.items[i]] =
                    reduce_over(r, i, r->acc[i][element], r->t.clusters, r->t.depth);
        vyre_compute_members(r->k, VYRE_EACH_COLUMN, at, &writes);
    }
    vyre_store_all(r->k, &writes);
}

static bool prepare_members(struct reduction_kernel *r) {
    struct vyre_arena *arena = &r->k->arena;
    uint32_t count = r->k->fusion->members.count;
    r->acc = VYRE_NEW(arena, vyre_value *, count);
    r->results = VYRE_NEW(arena, vyre_value *, count);
    for (uint32_t i = 0; !arena->failed && i < count; i++) {
        r->acc[i] = VYRE_NEW(arena, vyre_value, elements(r));
        r->results[i] = VYRE_NEW(arena, vyre_value, r->t.lanes_across);
        const struct vyre_node *n = node(r, i);
        if (reduces_at(r, i, n->level))
            r->levels = VYRE_MAX(r->levels, n->level + 1);
        else if (sums_columns(r, i) || (n->stored && n->role == VYRE_EACH_ELEMENT))
            r->store_level = VYRE_MAX(r->store_level, n->level);
    }
    // A member may be written over an input, so nothing is stored before the last sweep that reads
    // the inputs.
    r->store_level = VYRE_MAX(r->store_level + 1, r->levels) - 1;
    return !arena->failed;
}

void vyre_emit_reduction(struct vyre_emitter *k) {
    struct reduction_kernel r = {
        .k = k, .d = k->fusion->domain, .t = vyre_choose_reduction_tiling(k)};
    const struct vyre_reduction_tiling *t = &r.t;
    uint32_t chunk = k->fusion->column_chunk, per_group = chunk ? chunk : t->clusters;
    uint64_t clusters = (uint64_t)r.d.outer * t->parts * t->strips;
    vyre_begin_kernel(k, t->group_size, vyre_div_up(clusters, per_group));
    static const char *const layouts[2][2] = {{"with rows in registers", "streaming rows"},
                                              {"with columns in registers", "streaming columns"}};
    k->layout =
        chunk ? "with rows in registers, summing columns" : layouts[r.d.inner > 1][t->streams];
    if (r.d.inner == 1 && (r.d.outer == 1 || r.d.length % t->span == 0))
        k->per_group = (uint64_t)per_group * t->span;
    if (!prepare_members(&r))
        return;

    vyre_builder *b = r.b = k->b;
    vyre_value thread = vyre_local_id(b, 0), line = vyre_div(b, thread, vyre_u32(b, t->width));
    r.across = vyre_rem(b, thread, vyre_u32(b, t->width));
    r.along = vyre_rem(b, line, vyre_u32(b, t->depth));
    r.cluster = vyre_div(b, thread, vyre_u32(b, (uint64_t)t->width * t->depth));
    if (chunk)
        reduce_rows_and_columns(&r);
    else
        reduce_row(&r, vyre_scaled(b, vyre_group_id(b, 0), t->clusters, r.cluster), clusters,
                   t->clusters == 1);
}
