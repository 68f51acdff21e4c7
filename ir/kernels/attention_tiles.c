// Streams panels past the rows that a subgroup holds, and multiplies the two.
#include "ir/kernels/attention_tiles.h"

#include "ir/kernels/epilogue.h"

#include <math.h>

static struct vyre_tile_place place_of(const struct vyre_attention_tiles *l, uint32_t number) {
    const struct vyre_fragment *f = &l->access.fragment;
    uint32_t element = number % f->count;
    return (struct vyre_tile_place){number / f->count, element, f->offsets[element][0],
                                    f->offsets[element][1], number + 1};
}

bool vyre_next_score(const struct vyre_attention_tiles *l, struct vyre_tile_place *at) {
    *at = place_of(l, at->passed);
    return at->along < l->t.step;
}

bool vyre_next_row(const struct vyre_attention_tiles *l, struct vyre_tile_place *at) {
    do
        *at = place_of(l, at->passed);
    while (at->column);
    return at->along == 0;
}

vyre_value vyre_row_number(const struct vyre_attention_tiles *l, struct vyre_tile_place at) {
    vyre_builder *b = l->ctx.b;
    return vyre_add(b, vyre_add(b, l->first_row, l->access.fragment.first[0]), vyre_u32(b, at.row));
}

vyre_value vyre_column_in_step(const struct vyre_attention_tiles *l, struct vyre_tile_place at) {
    vyre_builder *b = l->ctx.b;
    return vyre_add(b, l->access.fragment.first[1],
                    vyre_u32(b, at.along * l->ctx.side + at.column));
}

static vyre_value bound_of(const struct vyre_attention_tiles *l, vyre_value row, uint32_t further) {
    row = vyre_add(l->ctx.b, row, vyre_u32(l->ctx.b, further));
    return l->by_keys ? vyre_first_to_see(l->a, row) : vyre_visible_keys(l->a, row);
}

static uint32_t width_of(const struct vyre_attention_tiles *l, int panel) {
    return panel ? l->a->values : l->a->features;
}

static uint32_t result_width(const struct vyre_attention_tiles *l) {
    return (uint32_t)l->a->instr->shape->dims[3];
}

static uint32_t heads_in_group(const struct vyre_attention_tiles *l) {
    return l->by_keys ? l->a->heads / l->a->key_heads : 1;
}

static struct vyre_index held_head(const struct vyre_attention_tiles *l) {
    if (!l->by_keys)
        return vyre_query_head(l->a);
    struct vyre_index at = {0};
    vyre_push_digit(l->ctx.b, &at, l->a->batch, l->a->batches);
    vyre_push_digit(l->ctx.b, &at, l->key_head, l->a->key_heads);
    return at;
}

// The workgroups whose rows see the most columns start first.
static void place_group(struct vyre_attention_tiles *l, uint64_t blocks, uint64_t slices) {
    vyre_builder *b = l->ctx.b;
    struct vyre_attention_problem *a = l->a;
    uint32_t own = l->ctx.side, height = l->t.subgroups * own;
    vyre_value group = vyre_group_id(b, 0);
    l->first_feature =
        vyre_mul(b, vyre_take_fixed_digit(b, &group, slices), vyre_u32(b, l->t.width));
    a->part = vyre_take_digit(b, &group, a->parts);
    a->head = l->key_head = vyre_take_digit(b, &group, a->heads / heads_in_group(l));
    a->batch = vyre_take_digit(b, &group, a->batches);
    vyre_value block = l->by_keys ? group : vyre_sub(b, vyre_extent(b, blocks - 1), group);

    vyre_value first = vyre_mul(b, block, vyre_u32(b, height));
    l->first_row = vyre_scaled(b, l->ctx.subgroup, own, first);
    l->begin = l->by_keys ? bound_of(l, first, 0) : vyre_first_key(a);
    l->end = l->by_keys ? vyre_extent(b, a->queries) : vyre_visible_to_any(a, first, height);
    l->edge = l->by_keys ? bound_of(l, first, height - 1) : vyre_visible_to_each(a, first);
    l->own_bounds[0] = bound_of(l, l->first_row, 0);
    l->own_bounds[1] = bound_of(l, l->first_row, own - 1);
    VYRE_EACH_HELD_ROW (l, at)
        l->bounds.of[at.row] = bound_of(l, vyre_row_number(l, at), 0);
}

void vyre_begin_attention_tiles(struct vyre_attention_tiles *l, struct vyre_attention_problem *a,
                                int gradient) {
    const struct vyre_target *target = a->k->g->p->target;
    uint32_t side = target->matrix_size;
    *l = (struct vyre_attention_tiles){.a = a, .by_keys = gradient > VYRE_QUERIES};
    l->rows = l->by_keys ? a->keys : a->queries;
    uint64_t heads = (uint64_t)a->batches * a->heads / heads_in_group(l);
    struct vyre_attention_shape shape = {
        gradient, a->features, a->values, l->rows, l->by_keys ? a->queries : a->keys, heads};
    l->t = vyre_choose_attention_tiling(target, &shape);
    for (int i = 0; i < 2; i++) {
        l->panels[i] = (struct vyre_panel){.lines = l->t.step * side,
                                           .length = (uint32_t)vyre_round_up(width_of(l, i), side)};
        l->stage_units += vyre_panel_units(l->panels[i]);
    }
    l->stage_units += l->by_keys ? l->t.step * side : 0;
    uint64_t blocks = vyre_div_up(l->rows, l->t.subgroups * side);
    uint64_t slices = vyre_div_up(result_width(l), l->t.width * side);
    uint32_t units = VYRE_MAX(vyre_attention_units(target, &shape, &l->t),
                              vyre_epilogue_units(target, l->t.subgroups, l->t.width));
    l->ctx = vyre_begin_matrix_kernel(a->k, a->type, l->t.subgroups,
                                      blocks * slices * a->parts * heads, units);
    l->access = vyre_access_fragments(&l->ctx, l->t.stages * l->stage_units);
    place_group(l, blocks, slices);
    l->acc = vyre_zero_accumulators(&l->ctx, 1, l->t.width);
}

static struct vyre_axis_range whole_width(const struct vyre_attention_tiles *l, int panel) {
    vyre_builder *b = l->ctx.b;
    uint32_t width = width_of(l, panel);
    return (struct vyre_axis_range){
        vyre_u32(b, 0), width < l->panels[panel].length ? vyre_extent(b, width) : VYRE_NO_VALUE,
        width};
}

struct vyre_held_rows vyre_hold_rows(const struct vyre_attention_tiles *l, vyre_value array,
                                     int panel) {
    vyre_builder *b = l->ctx.b;
    // Keys that no query sees are read as zeros, since the unused end of a cache may hold anything.
    vyre_value end = l->by_keys ? vyre_visible_keys(l->a, vyre_extent(b, l->a->queries - 1))
                                : vyre_extent(b, l->rows);
    struct vyre_panel_source source = {
        array, held_head(l), {vyre_u32(b, 0), end, l->rows}, whole_width(l, panel)};
    uint32_t count = l->access.fragment.count, width = l->panels[panel].length / l->ctx.side;
    // All the loads come first, so that they are in flight together.
    vyre_value *elements = VYRE_NEW(&l->a->k->arena, vyre_value, width * count);
    struct vyre_held_rows held = {{0}};
    for (uint32_t i = 0; elements && i < width * count; i++) {
        struct vyre_tile_place at = place_of(l, i);
        elements[i] = vyre_source_element(&l->ctx, &source, vyre_row_number(l, at),
                                          vyre_column_in_step(l, at), vyre_true(b));
    }
    for (uint32_t i = 0; elements && i < width; i++)
        held.matrices[i] =
            vyre_left_operand_of(&l->access, &elements[i * count], VYRE_TIES_TO_EVEN);
    return held;
}

void vyre_query_terms(const struct vyre_attention_problem *a, vyre_value query, vyre_value *terms) {
    vyre_builder *b = a->k->b;
    struct vyre_index row = vyre_query_head(a);
    vyre_push_bounded(b, &row, query, a->queries);
    vyre_value statistics[2];
    for (uint32_t i = 0; i < 2; i++) {
        struct vyre_index at = row;
        vyre_push_digit(b, &at, vyre_u32(b, i), 2);
        statistics[i] = vyre_element(a->k, a->args.more[VYRE_STATISTICS], at);
    }
    vyre_value sees = vyre_and(b, row.needed, vyre_ne(b, statistics[1], vyre_float(b, 0)));
    terms[VYRE_LESS_MAXIMUM] = vyre_neg(b, statistics[0]);
    terms[VYRE_LESS_LOG_TOTAL] =
        vyre_where(b, sees, vyre_neg(b, vyre_log2(b, statistics[1])), vyre_float(b, -INFINITY));
    terms[VYRE_ROW_DOT] = vyre_element(a->k, a->args.more[VYRE_OUTPUT], row);
}

// Points the head, the columns and the panels at a step. If the rows are keys, the heads that share
// them take turns.
static void go_to_step(struct vyre_attention_tiles *l, vyre_value step) {
    vyre_builder *b = l->ctx.b;
    vyre_value offset =
        vyre_mul(b, vyre_rem(b, step, vyre_u32(b, l->t.stages)), vyre_u32(b, l->stage_units));
    for (int i = 0; i < 2; i++) {
        l->panels[i].offset = offset;
        offset = vyre_add(b, offset, vyre_u32(b, vyre_panel_units(l->panels[i])));
    }
    l->terms = offset;
    l->a->head = vyre_add(b, vyre_mul(b, l->key_head, vyre_extent(b, heads_in_group(l))),
                          vyre_take_digit(b, &step, heads_in_group(l)));
    l->first_column = vyre_scaled(b, step, l->panels[0].lines, l->begin);
}

static vyre_value copies_terms(const struct vyre_attention_tiles *l) {
    vyre_builder *b = l->ctx.b;
    return vyre_lt(b, vyre_local_id(b, 0), vyre_u32(b, l->panels[0].lines));
}

static void prefetch(struct vyre_attention_tiles *l, int panel) {
    const struct vyre_attention_problem *a = l->a;
    vyre_builder *b = l->ctx.b;
    const vyre_value arrays[2][2] = {
        {a->args.own[VYRE_KEYS], a->args.own[VYRE_VALUES]},
        {a->args.own[VYRE_QUERIES], a->args.more[VYRE_OUTPUT_GRADIENT]}};
    struct vyre_panel_source source = {arrays[l->by_keys][panel],
                                       l->by_keys ? vyre_query_head(a) : vyre_key_head(a),
                                       {l->first_column, l->end, l->by_keys ? a->queries : a->keys},
                                       whole_width(l, panel)};
    l->prefetch[panel] = vyre_prefetch_panel(&l->ctx, l->panels[panel], &source);
    if (l->by_keys && panel) {
        vyre_value line = vyre_rem(b, vyre_local_id(b, 0), vyre_u32(b, l->panels[0].lines));
        vyre_query_terms(a, vyre_add(b, l->first_column, line), l->next_terms);
        l->next_terms[VYRE_QUERY_TERMS] = vyre_const(b, VYRE_F32, 0);
    }
}

static void store(struct vyre_attention_tiles *l, int panel) {
    vyre_builder *b = l->ctx.b;
    vyre_store_panel(&l->ctx, l->panels[panel], vyre_pack_prefetch(&l->ctx, l->prefetch[panel]));
    for (uint32_t i = 0; l->by_keys && panel && i < VYRE_WORDS_IN_UNIT; i++)
        vyre_store_if(b, l->ctx.shared,
                      vyre_scaled(b, vyre_add(b, l->terms, vyre_local_id(b, 0)), VYRE_WORDS_IN_UNIT,
                                  vyre_u32(b, i)),
                      vyre_bitcast(b, VYRE_U32, l->next_terms[i]), copies_terms(l));
}

static vyre_value next_step(const struct vyre_attention_tiles *l) {
    return vyre_add(l->ctx.b, l->step, vyre_u32(l->ctx.b, 1));
}

static vyre_value end_of_step(const struct vyre_attention_tiles *l) {
    return vyre_add(l->ctx.b, l->first_column, vyre_u32(l->ctx.b, l->panels[0].lines));
}

// A subgroup passes over a step that is hidden from its own rows, unless that would skip barriers.
static bool skips_steps(const struct vyre_attention_tiles *l) {
    return l->on_edge && !l->access.scratch && !l->t.staggered;
}

static void open_loop(struct vyre_attention_tiles *l, vyre_value begin, vyre_value end) {
    vyre_builder *b = l->ctx.b;
    l->step = vyre_for(b, begin, end, vyre_u32(b, 1));
    go_to_step(l, l->t.staggered ? l->step : next_step(l));
    for (int i = l->t.staggered; i < 2; i++)
        prefetch(l, i);
    go_to_step(l, l->step);
    if (skips_steps(l))
        vyre_if(b, l->by_keys ? vyre_lt(b, l->own_bounds[0], end_of_step(l))
                              : vyre_lt(b, l->first_column, l->own_bounds[1]));
}

void vyre_attention_midway(struct vyre_attention_tiles *l) {
    if (!l->t.staggered)
        return;
    store(l, 1);
    go_to_step(l, next_step(l));
    prefetch(l, 0);
    vyre_shared_barrier(l->ctx.b);
}

static void close_loop(struct vyre_attention_tiles *l) {
    vyre_builder *b = l->ctx.b;
    if (skips_steps(l))
        vyre_end(b);
    if (l->t.stages == 1 && !l->t.staggered)
        vyre_shared_barrier(b);
    go_to_step(l, next_step(l));
    for (int i = 0; i < (l->t.staggered ? 1 : 2); i++)
        store(l, i);
    vyre_shared_barrier(b);
    vyre_end(b);
}

// The steps before a column, or also the one that it lies within if `rounds_up`.
static vyre_value steps_to(const struct vyre_attention_tiles *l, vyre_value column,
                           bool rounds_up) {
    vyre_builder *b = l->ctx.b;
    uint32_t lines = l->panels[0].lines;
    vyre_value count =
        vyre_add(b, vyre_sub(b, column, l->begin), vyre_u32(b, rounds_up ? lines - 1 : 0));
    return vyre_mul(b, vyre_div(b, count, vyre_u32(b, lines)), vyre_extent(b, heads_in_group(l)));
}

void vyre_attention_loop(struct vyre_attention_tiles *l, void (*body)(void *context),
                         void *context) {
    vyre_builder *b = l->ctx.b;
    int filled = l->t.staggered ? 1 : 2;
    go_to_step(l, vyre_u32(b, 0));
    for (int i = 0; i < filled; i++)
        prefetch(l, i);
    for (int i = 0; i < filled; i++)
        store(l, i);
    vyre_shared_barrier(b);

    vyre_value bounds[] = {vyre_u32(b, 0), steps_to(l, l->edge, l->by_keys),
                           steps_to(l, l->end, true)};
    for (int i = 0; i < 2; i++) {
        l->on_edge = i != l->by_keys;
        open_loop(l, bounds[i], bounds[i + 1]);
        body(context);
        close_loop(l);
    }
    l->a->head = l->key_head;
}

// Loads the matrix of a panel that is `down` matrices down and `along` matrices along.
static vyre_value load_at(const struct vyre_attention_tiles *l, int panel, uint32_t down,
                          vyre_value along, bool column_major) {
    vyre_builder *b = l->ctx.b;
    return vyre_load_matrix(&l->ctx, l->panels[panel], vyre_u32(b, down * l->ctx.side),
                            vyre_mul(b, along, vyre_u32(b, l->ctx.side / VYRE_HALVES_IN_UNIT)),
                            VYRE_MATRIX_B, column_major);
}

void vyre_multiply_lines(const struct vyre_attention_tiles *l, const struct vyre_held_rows *held,
                         int panel, struct vyre_score_tile *dots) {
    uint32_t step = l->t.step;
    struct vyre_accumulators acc = vyre_zero_accumulators(&l->ctx, 1, step);
    for (uint32_t inner = 0; inner < l->panels[panel].length / l->ctx.side; inner++) {
        for (uint32_t j = 0; j < step; j++) {
            vyre_value right = load_at(l, panel, j, vyre_u32(l->ctx.b, inner), true);
            vyre_matrix_mul_add(&l->ctx, acc.matrices[j], held->matrices[inner], right);
        }
    }
    for (uint32_t i = 0; i < step; i++)
        vyre_read_fragment(&l->access, acc.matrices[i], dots->of[i]);
}

static vyre_value column_number(const struct vyre_attention_tiles *l, struct vyre_tile_place at) {
    return vyre_add(l->ctx.b, l->first_column, vyre_column_in_step(l, at));
}

void vyre_make_scores(const struct vyre_attention_tiles *l, struct vyre_score_tile *tile) {
    VYRE_EACH_SCORE (l, at) {
        vyre_value *x = &tile->of[at.along][at.element];
        vyre_value places[] = {vyre_row_number(l, at), column_number(l, at)};
        *x = vyre_score(l->a, *x, places[l->by_keys], places[!l->by_keys]);
    }
}

void vyre_hide_scores(const struct vyre_attention_tiles *l, struct vyre_score_tile *tile) {
    vyre_builder *b = l->ctx.b;
    if (!l->on_edge)
        return;
    VYRE_EACH_SCORE (l, at) {
        vyre_value *x = &tile->of[at.along][at.element];
        vyre_value column = column_number(l, at), bound = l->bounds.of[at.row];
        vyre_value visible = l->by_keys ? vyre_ge(b, column, bound) : vyre_lt(b, column, bound);
        *x = vyre_where(b, visible, *x, vyre_float(b, -INFINITY));
    }
}

void vyre_accumulate_lines(const struct vyre_attention_tiles *l, const struct vyre_score_tile *tile,
                           int panel, uint32_t first, uint32_t count) {
    vyre_builder *b = l->ctx.b;
    // In attention itself, a NaN among the weights reaches the result through their sum.
    enum vyre_rounding rounding =
        l->a->instr->op == VYRE_OP_ATTENTION ? VYRE_TIES_AWAY_LOSING_NAN : VYRE_TIES_AWAY;
    vyre_value last = vyre_u32(b, l->panels[panel].length / l->ctx.side - 1);
    for (uint32_t inner = 0; inner < l->t.step; inner++) {
        vyre_value left = vyre_left_operand_of(&l->access, tile->of[inner], rounding);
        for (uint32_t j = 0; j < count; j++) {
            vyre_value along = vyre_add(b, l->first_feature, vyre_u32(b, j));
            // The last slice of the width may hang over the panel.
            if (l->panels[panel].length / l->ctx.side % count)
                along = vyre_minimum(b, along, last);
            vyre_value right = load_at(l, panel, inner, along, false);
            vyre_matrix_mul_add(&l->ctx, l->acc.matrices[first + j], left, right);
        }
    }
}

void vyre_scale_rows(const struct vyre_attention_tiles *l, const struct vyre_by_row *factors,
                     uint32_t count) {
    const struct vyre_fragment *f = &l->access.fragment;
    vyre_value elements[VYRE_LARGEST_FRAGMENT] = {0};
    for (uint32_t i = 0; i < f->count; i++)
        elements[i] = factors->of[f->offsets[i][0]];
    vyre_value matrix = vyre_accumulator_of(&l->access, elements);
    for (uint32_t i = 0; i < count; i++)
        VYRE_EMIT(l->ctx.b, .op = (vyre_opcode)VYRE_OP_MATRIX_SCALE,
                  VYRE_VALUES(l->acc.matrices[i], matrix));
}

void vyre_end_attention_tiles(const struct vyre_attention_tiles *l) {
    vyre_builder *b = l->ctx.b;
    if (l->access.scratch)
        vyre_shared_barrier(b);
    vyre_value first = vyre_mul(b, l->first_feature, vyre_u32(b, l->ctx.side));
    vyre_emit_epilogue(&l->ctx, &l->acc,
                       &(struct vyre_epilogue){l->by_keys ? held_head(l) : vyre_result_head(l->a),
                                               {l->first_row, .extent = l->rows},
                                               {first, .extent = result_width(l)}});
}
