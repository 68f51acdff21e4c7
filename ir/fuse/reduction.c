// The layout for reductions, with what comes before and after them.
//
// Reductions that wait for one another form levels. A team sweeps its row once for each level and
// once more to store: over its registers, if the row fits in them, and otherwise over memory.
#include "ir/fuse/teams.h"
#include "ir/scalar.h"

struct sweeper {
    struct vyre_fused *k;
    vyre_builder *b;
    struct vyre_domain d;
    struct vyre_teams s;
    uint32_t levels, store_level;

    vyre_value team, along, across; // A thread's place in its group.
    vyre_value outer, part, strip;  // Its team's work.
    vyre_value employed;            // Whether it has any.

    // For each member: a variable for each total that a thread keeps, and then the whole results.
    vyre_value **totals, **results;
};

static const struct vyre_instr *member(const struct sweeper *w, uint32_t i) {
    return &w->k->g->instrs[w->k->group->members.items[i]];
}

static const struct vyre_node *node(const struct sweeper *w, uint32_t i) {
    return &w->k->g->nodes[w->k->group->members.items[i]];
}

static bool sums_columns(const struct sweeper *w, uint32_t i) {
    return node(w, i)->role == VYRE_EACH_COLUMN;
}

// Whether a member is a reduction of the team's own row, at this level.
static bool reduces_at(const struct sweeper *w, uint32_t i, uint32_t level) {
    return member(w, i)->op == VYRE_OP_REDUCE && !sums_columns(w, i) && node(w, i)->level == level;
}

static uint32_t elements(const struct sweeper *w) {
    return w->s.runs * w->s.lanes_along * w->s.lanes_across;
}

static vyre_value identity(const struct sweeper *w, uint32_t i) {
    vyre_type type = vyre_register_type(member(w, i)->type);
    return vyre_const(w->b, type, vyre_identity((vyre_opcode)member(w, i)->attrs[0], type));
}

static void start_totals(struct sweeper *w, uint32_t i, uint32_t count) {
    for (uint32_t j = 0; j < count; j++)
        w->totals[i][j] = vyre_var(w->b, identity(w, i));
}

static vyre_value reduce_over(const struct sweeper *w, uint32_t i, vyre_value total, uint32_t count,
                              uint32_t stride) {
    return VYRE_EMIT(w->b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(vyre_get(w->b, total)),
                     VYRE_ATTRS(member(w, i)->attrs[0], count, stride));
}

// Adds the digit for a lane's column, and the condition that it has one.
static void push_column(const struct sweeper *w, struct vyre_index *at, uint32_t lane) {
    vyre_builder *b = w->b;
    vyre_value column = vyre_scaled(b, vyre_scaled(b, w->strip, w->s.width, w->across),
                                    w->s.lanes_across, vyre_u32(b, lane));
    vyre_push_digit(b, at, column, w->d.inner);
    if (w->d.inner % (w->s.width * w->s.lanes_across))
        at->needed = vyre_both(b, at->needed, vyre_lt(b, column, vyre_extent(b, w->d.inner)));
}

// The place along the row of a thread's element, in the stretch that starts at `start`.
static vyre_value place_along(const struct sweeper *w, vyre_value start, uint32_t element,
                              vyre_value *inside) {
    vyre_builder *b = w->b;
    const struct vyre_teams *s = &w->s;
    uint32_t run = element / (s->lanes_along * s->lanes_across),
             row_of_runs = s->depth * s->lanes_along;
    vyre_value offset =
        vyre_add(b, start,
                 vyre_scaled(b, w->along, s->lanes_along,
                             vyre_u32(b, run * row_of_runs + element % s->lanes_along)));
    vyre_value place = vyre_add(b, vyre_mul(b, w->part, vyre_extent(b, s->span)), offset);
    // Only the runs that can pass the end are checked.
    bool ragged =
        s->streams ? s->span % (s->runs * row_of_runs) : (run + 1) * row_of_runs > s->span;
    *inside = ragged ? vyre_lt(b, offset, vyre_extent(b, s->span)) : VYRE_NO_VALUE;
    if (w->d.length % s->span)
        *inside = vyre_both(b, *inside, vyre_lt(b, place, vyre_extent(b, w->d.length)));
    return place;
}

static void focus_on_lane(struct sweeper *w, uint32_t lane) {
    for (uint32_t i = 0; i < w->k->group->members.count; i++)
        w->k->anchors[w->k->group->members.items[i]] = w->results[i][lane];
}

static void accumulate(struct sweeper *w, uint32_t i, vyre_value total, struct vyre_index at,
                       vyre_value inside) {
    vyre_builder *b = w->b;
    vyre_value term = vyre_element(w->k, member(w, i)->args[0], at);
    term = inside ? vyre_where(b, inside, term, identity(w, i)) : term;
    vyre_set(b, total,
             vyre_binary(b, (vyre_opcode)member(w, i)->attrs[0], vyre_get(b, total), term));
}

static void sweep_stretch(struct sweeper *w, uint32_t level, vyre_value start) {
    vyre_builder *b = w->b;
    vyre_writes writes = {0};
    uint32_t count = w->k->group->members.count;
    // The terms come first, so that no update of a total stands between two loads.
    for (uint32_t turn = 0; turn < 2 * elements(w); turn++) {
        uint32_t element = turn % elements(w), lane = element % w->s.lanes_across;
        vyre_value inside, place = place_along(w, start, element, &inside);
        struct vyre_index at = {.needed = vyre_both(b, w->employed, inside)};
        vyre_push_digit(b, &at, w->outer, w->d.outer);
        vyre_push_digit(b, &at, place, w->d.length);
        push_column(w, &at, lane);
        focus_on_lane(w, lane);
        for (uint32_t i = 0; i < count; i++) {
            bool column = sums_columns(w, i) && level == w->store_level;
            if (!column && !reduces_at(w, i, level))
                continue;
            if (turn == element)
                vyre_element(w->k, member(w, i)->args[0], at);
            else
                accumulate(w, i, w->totals[i][column ? element : lane], at,
                           column ? w->employed : inside);
        }
        if (turn == element && level == w->store_level)
            vyre_compute_members(w->k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(w->k, &writes);
}

static void sweep(struct sweeper *w, uint32_t level) {
    vyre_builder *b = w->b;
    const struct vyre_teams *s = &w->s;
    uint32_t count = w->k->group->members.count;
    for (uint32_t i = 0; i < count; i++)
        if (reduces_at(w, i, level))
            start_totals(w, i, s->lanes_across);
    vyre_value start = vyre_u32(b, 0);
    if (s->streams)
        start = vyre_for(b, start, vyre_extent(b, s->span),
                         vyre_u32(b, (uint64_t)s->runs * s->depth * s->lanes_along));
    sweep_stretch(w, level, start);
    if (s->streams)
        vyre_end(b);
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t lane = 0; reduces_at(w, i, level) && lane < s->lanes_across; lane++)
            w->results[i][lane] = reduce_over(w, i, w->totals[i][lane], s->depth, s->width);
}

static void store_rows(struct sweeper *w) {
    vyre_builder *b = w->b;
    vyre_writes writes = {0};
    for (uint32_t lane = 0; lane < w->s.lanes_across; lane++) {
        struct vyre_index at = {
            .needed = vyre_both(b, w->employed, vyre_lt(b, w->along, vyre_u32(b, 1)))};
        vyre_push_digit(b, &at, w->outer, w->d.outer);
        vyre_push_digit(b, &at, w->part, w->s.parts);
        push_column(w, &at, lane);
        focus_on_lane(w, lane);
        vyre_compute_members(w->k, w->d.chunk ? VYRE_EACH_PART : VYRE_EACH_ROW, at, &writes);
    }
    vyre_store_all(w->k, &writes);
}

// Does all of one team's work, given its number among `teams`.
static void reduce_row(struct sweeper *w, vyre_value team, uint64_t teams, bool all_employed) {
    vyre_builder *b = w->b;
    if (!all_employed)
        w->employed = vyre_both(b, w->employed, vyre_lt(b, team, vyre_extent(b, teams)));
    w->strip = vyre_take_digit(b, &team, w->s.strips);
    w->part = vyre_take_digit(b, &team, w->s.parts);
    w->outer = team;
    for (uint32_t level = 0; level < VYRE_MAX(w->levels, w->store_level + 1); level++)
        sweep(w, level);
    store_rows(w);
}

// A group takes its rows in turn, and each thread keeps a total for each of its columns.
static void reduce_rows_and_columns(struct sweeper *w) {
    vyre_builder *b = w->b;
    uint32_t chunk = w->k->group->column_chunk, count = w->k->group->members.count;
    for (uint32_t i = 0; i < count; i++)
        if (sums_columns(w, i))
            start_totals(w, i, elements(w));
    vyre_value rows = vyre_extent(b, chunk), group = vyre_group_id(b, 0);
    vyre_value row =
        vyre_add(b, vyre_for(b, vyre_u32(b, 0), rows, vyre_u32(b, w->s.teams)), w->team);
    w->employed = chunk % w->s.teams ? vyre_lt(b, row, rows) : VYRE_NO_VALUE;
    reduce_row(w, vyre_add(b, vyre_mul(b, group, rows), row), w->d.outer, w->d.outer % chunk == 0);
    vyre_end(b);

    vyre_writes writes = {0};
    w->part = vyre_u32(b, 0);
    for (uint32_t element = 0; element < elements(w); element++) {
        vyre_value inside, place = place_along(w, vyre_u32(b, 0), element, &inside);
        struct vyre_index at = {.needed =
                                    vyre_both(b, inside, vyre_lt(b, w->team, vyre_u32(b, 1)))};
        vyre_push_digit(b, &at, group, vyre_div_up(w->d.outer, chunk));
        vyre_push_digit(b, &at, place, w->d.length);
        for (uint32_t i = 0; i < count; i++)
            if (sums_columns(w, i))
                w->k->anchors[w->k->group->members.items[i]] =
                    reduce_over(w, i, w->totals[i][element], w->s.teams, w->s.depth);
        vyre_compute_members(w->k, VYRE_EACH_COLUMN, at, &writes);
    }
    vyre_store_all(w->k, &writes);
}

static bool prepare_members(struct sweeper *w) {
    struct vyre_arena *arena = &w->k->arena;
    uint32_t count = w->k->group->members.count;
    w->totals = VYRE_NEW(arena, vyre_value *, count);
    w->results = VYRE_NEW(arena, vyre_value *, count);
    for (uint32_t i = 0; !arena->failed && i < count; i++) {
        w->totals[i] = VYRE_NEW(arena, vyre_value, elements(w));
        w->results[i] = VYRE_NEW(arena, vyre_value, w->s.lanes_across);
        const struct vyre_node *n = node(w, i);
        if (reduces_at(w, i, n->level))
            w->levels = VYRE_MAX(w->levels, n->level + 1);
        else if (sums_columns(w, i) || (n->stored && n->role == VYRE_EACH_ELEMENT))
            w->store_level = VYRE_MAX(w->store_level, n->level);
    }
    // An input that is written over must have been read for the last time.
    w->store_level = VYRE_MAX(w->store_level + 1, w->levels) - 1;
    return !arena->failed;
}

void vyre_lay_out_reduction(struct vyre_fused *k) {
    struct sweeper w = {.k = k, .d = k->group->domain, .s = vyre_choose_teams(k)};
    const struct vyre_teams *s = &w.s;
    uint32_t chunk = k->group->column_chunk, per_group = chunk ? chunk : s->teams;
    uint64_t teams = (uint64_t)w.d.outer * s->parts * s->strips;
    vyre_begin_kernel(k, s->group_size, vyre_div_up(teams, per_group));
    static const char *const layouts[2][2] = {{"with rows in registers", "streaming rows"},
                                              {"with columns in registers", "streaming columns"}};
    k->layout =
        chunk ? "with rows in registers, summing columns" : layouts[w.d.inner > 1][s->streams];
    if (w.d.inner == 1 && (w.d.outer == 1 || w.d.length % s->span == 0))
        k->per_group = (uint64_t)per_group * s->span;
    if (!prepare_members(&w))
        return;

    vyre_builder *b = w.b = k->b;
    vyre_value thread = vyre_local_id(b, 0), line = vyre_div(b, thread, vyre_u32(b, s->width));
    w.across = vyre_rem(b, thread, vyre_u32(b, s->width));
    w.along = vyre_rem(b, line, vyre_u32(b, s->depth));
    w.team = vyre_div(b, thread, vyre_u32(b, (uint64_t)s->width * s->depth));
    if (chunk)
        reduce_rows_and_columns(&w);
    else
        reduce_row(&w, vyre_scaled(b, vyre_group_id(b, 0), s->teams, w.team), teams, s->teams == 1);
}
