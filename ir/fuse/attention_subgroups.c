// Attention on cooperative matrices. Each subgroup has a band of queries, and the group shares
// panels of keys and values. Vulkan does not say which thread holds which element of a matrix, so
// scores pass through the subgroup's own desk in shared memory to become weights.
#include "ir/fuse/attention.h"
#include "ir/fuse/matrices.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDEST_HEAD = 128, MOST_MATRICES = WIDEST_HEAD / 8, MOST_SCORES = 64, MOST_BANDS = 2 };

// The peak may fall this far behind before the sums are scaled to a new one. Then that is rare, and
// a weight still fits in a 16-bit float.
#define SLACK 8.0

struct bands {
    struct vyre_attender *a;
    struct vyre_workshop w;
    uint32_t subgroups, rows, step; // Rows of a band and keys of a panel, in matrices.
    uint32_t features, values;      // In matrices.
    struct vyre_panel keys_panel, values_panel, weights;
    uint32_t desk_pitch;

    vyre_value desk, row, column; // A thread has `share` scores of one row, from `column` on.
    uint32_t sharers, share;
    vyre_value query, seen, group_seen;
    vyre_value q[MOST_BANDS][MOST_MATRICES], peak, total;
    struct vyre_sums sums;
};

static vyre_value load_at(const struct bands *s, struct vyre_panel panel, uint32_t down,
                          uint32_t along, enum vyre_matrix_use use, bool by_columns) {
    vyre_builder *b = s->w.b;
    return vyre_load_factor(&s->w, panel, vyre_u32(b, down * s->w.side),
                            vyre_u32(b, along * s->w.side / VYRE_HALVES_IN_UNIT), use, by_columns);
}

static vyre_cargo fetch_rows(const struct bands *s, int operand, struct vyre_panel panel,
                             struct vyre_cut rows) {
    vyre_builder *b = s->w.b;
    uint32_t width = operand == VYRE_VALUES ? s->a->values : s->a->features;
    struct vyre_patch patch = {
        s->a->instr->args[operand],
        operand == VYRE_QUERIES ? vyre_query_head(s->a) : vyre_key_head(s->a),
        rows,
        {vyre_u32(b, 0), width < panel.length ? vyre_extent(b, width) : VYRE_NO_VALUE, width}};
    return vyre_fetch_panel(&s->w, panel, &patch);
}

static vyre_value among_sharers(const struct bands *s, vyre_opcode op, vyre_value x) {
    for (uint32_t mask = 1; mask < s->sharers; mask *= 2)
        x = vyre_binary(s->w.b, op, x,
                        VYRE_EMIT(s->w.b, .op = (vyre_opcode)VYRE_OP_SHUFFLE_XOR, VYRE_VALUES(x),
                                  VYRE_ATTRS(mask)));
    return x;
}

// Multiplies each row of the sums by its threads' factor. The desk must be free.
static void scale_sums(const struct bands *s, vyre_value factor) {
    vyre_builder *b = s->w.b;
    vyre_value row = vyre_scaled(b, s->row, s->desk_pitch, s->desk);
    for (uint32_t j = 0; j < s->w.side; j++)
        vyre_store(b, s->w.pool, vyre_scaled(b, row, VYRE_WORDS_IN_UNIT, vyre_u32(b, j)),
                   vyre_bitcast(b, VYRE_U32, factor));
    vyre_subgroup_barrier(&s->w);
    for (uint32_t i = 0; i < s->rows; i++) {
        vyre_value place = vyre_add(b, s->desk, vyre_u32(b, i * s->w.side * s->desk_pitch));
        vyre_value factors =
            VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_MATRIX_LOAD, VYRE_VALUES(s->w.pool, place),
                      VYRE_ATTRS(s->desk_pitch, false, VYRE_F32, VYRE_SUMS));
        for (uint32_t j = 0; j < s->values; j++)
            VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_MATRIX_SCALE,
                      VYRE_VALUES(s->sums.matrices[i * s->values + j], factors));
    }
    vyre_subgroup_barrier(&s->w);
}

// Leaves the products of the band and the panel's keys on the desk.
static void multiply_keys(const struct bands *s) {
    vyre_builder *b = s->w.b;
    struct vyre_sums products = vyre_start_sums(&s->w, s->rows, s->step);
    for (uint32_t deep = 0; deep < s->features; deep++) {
        for (uint32_t j = 0; j < s->step; j++) {
            vyre_value keys = load_at(s, s->keys_panel, j, deep, VYRE_RIGHT_FACTOR, true);
            for (uint32_t i = 0; i < s->rows; i++)
                vyre_add_product(&s->w, products.matrices[i * s->step + j], s->q[i][deep], keys);
        }
    }
    for (uint32_t i = 0; i < s->rows * s->step; i++) {
        uint32_t offset = s->w.side * (i / s->step * s->desk_pitch) +
                          i % s->step * s->w.side / VYRE_WORDS_IN_UNIT;
        vyre_store_sums(&s->w, products.matrices[i], vyre_add(b, s->desk, vyre_u32(b, offset)),
                        s->desk_pitch);
    }
    vyre_subgroup_barrier(&s->w);
}

// Replaces the products on the desk with weights.
static void weigh(const struct bands *s, vyre_value first_key, bool all_seen) {
    vyre_builder *b = s->w.b;
    vyre_value scores[MOST_SCORES], old_peak = vyre_get(b, s->peak), highest = old_peak;
    vyre_value row = vyre_scaled(b, vyre_scaled(b, s->row, s->desk_pitch, s->desk),
                                 VYRE_WORDS_IN_UNIT, s->column);
    for (uint32_t i = 0; i < s->share; i++) {
        vyre_value product =
            vyre_bitcast(b, VYRE_F32, vyre_load(b, s->w.pool, vyre_add(b, row, vyre_u32(b, i))));
        vyre_value key = vyre_add(b, vyre_add(b, first_key, s->column), vyre_u32(b, i));
        scores[i] = vyre_score(s->a, product, s->query, key, all_seen ? VYRE_NO_VALUE : s->seen);
        highest = vyre_fmax(b, highest, scores[i]);
    }
    highest = among_sharers(s, VYRE_OP_FMAX, highest);
    vyre_subgroup_barrier(&s->w);

    vyre_value behind = vyre_gt(b, vyre_sub(b, highest, old_peak), vyre_float(b, SLACK));
    vyre_if(b, vyre_ne(b, vyre_subgroup_ballot(b, behind), vyre_int(b, 0)));
    vyre_value decay = vyre_weight(s->a, old_peak, highest);
    scale_sums(s, decay);
    vyre_set(b, s->total, vyre_mul(b, vyre_get(b, s->total), decay));
    vyre_set(b, s->peak, highest);
    vyre_end(b);

    vyre_value peak = vyre_get(b, s->peak), total = vyre_get(b, s->total);
    for (uint32_t i = 0; i < s->share; i++) {
        scores[i] = vyre_weight(s->a, scores[i], peak);
        total = vyre_add(b, total, scores[i]);
    }
    vyre_set(b, s->total, total);
    vyre_value place =
        vyre_add(b, vyre_scaled(b, s->row, vyre_panel_pitch(s->weights.length), s->desk),
                 vyre_div(b, s->column, vyre_u32(b, VYRE_HALVES_IN_UNIT)));
    for (uint32_t unit = 0; unit < s->share / VYRE_HALVES_IN_UNIT; unit++)
        vyre_put_unit(&s->w, vyre_add(b, place, vyre_u32(b, unit)),
                      &scores[unit * VYRE_HALVES_IN_UNIT], vyre_true(b));
    vyre_subgroup_barrier(&s->w);
}

static void multiply_values(const struct bands *s) {
    for (uint32_t deep = 0; deep < s->step; deep++) {
        vyre_value weights[MOST_BANDS];
        for (uint32_t i = 0; i < s->rows; i++)
            weights[i] = load_at(s, s->weights, i, deep, VYRE_LEFT_FACTOR, false);
        for (uint32_t j = 0; j < s->values; j++) {
            vyre_value values = load_at(s, s->values_panel, deep, j, VYRE_RIGHT_FACTOR, false);
            for (uint32_t i = 0; i < s->rows; i++)
                vyre_add_product(&s->w, s->sums.matrices[i * s->values + j], weights[i], values);
        }
    }
}

static vyre_cargo fetch_keys(const struct bands *s, int operand, vyre_value first) {
    return fetch_rows(s, operand, operand == VYRE_KEYS ? s->keys_panel : s->values_panel,
                      (struct vyre_cut){first, s->group_seen, s->a->keys});
}

// Each panel is filled while the other is in use.
static void take_keys(const struct bands *s, vyre_value begin, vyre_value end, bool all_seen) {
    vyre_builder *b = s->w.b;
    vyre_value step = vyre_u32(b, s->step * s->w.side), first = vyre_for(b, begin, end, step);
    vyre_cargo values = fetch_keys(s, VYRE_VALUES, first);
    multiply_keys(s);
    weigh(s, first, all_seen);
    vyre_put_panel(&s->w, s->values_panel, values);
    vyre_cargo keys = fetch_keys(s, VYRE_KEYS, vyre_add(b, first, step));
    vyre_shared_barrier(b);
    multiply_values(s);
    vyre_put_panel(&s->w, s->keys_panel, keys);
    vyre_shared_barrier(b);
    vyre_end(b);
}

// The queries pass through the pool before anything else is in it, and stay in registers.
static void load_queries(struct bands *s, vyre_value first) {
    vyre_builder *b = s->w.b;
    uint32_t band = s->rows * s->w.side;
    struct vyre_panel panel = {vyre_u32(b, 0), s->subgroups * band, s->features * s->w.side};
    vyre_put_panel(
        &s->w, panel,
        fetch_rows(s, VYRE_QUERIES, panel,
                   (struct vyre_cut){first, vyre_extent(b, s->a->queries), s->a->queries}));
    vyre_shared_barrier(b);
    panel.place = vyre_mul(b, s->w.subgroup, vyre_u32(b, band * vyre_panel_pitch(panel.length)));
    for (uint32_t i = 0; i < s->rows; i++)
        for (uint32_t j = 0; j < s->features; j++)
            s->q[i][j] = load_at(s, panel, i, j, VYRE_LEFT_FACTOR, false);
    vyre_shared_barrier(b);
}

// Sizes the panels, and returns the units of the pool.
static uint32_t measure(struct bands *s, const struct vyre_target *target) {
    uint32_t side = target->matrix_size, band = s->rows * side, keys = s->step * side;
    s->features = (uint32_t)vyre_div_up(s->a->features, side);
    s->values = (uint32_t)vyre_div_up(s->a->values, side);
    s->sharers = target->subgroup_size / band;
    s->share = keys / s->sharers;
    s->keys_panel = (struct vyre_panel){.lines = keys, .length = s->features * side};
    s->values_panel = (struct vyre_panel){.lines = keys, .length = s->values * side};
    s->weights = (struct vyre_panel){.lines = band, .length = keys};
    s->desk_pitch = keys / VYRE_WORDS_IN_UNIT + 1;
    uint32_t panels = vyre_panel_units(s->keys_panel) + vyre_panel_units(s->values_panel);
    uint32_t each = VYRE_MAX(band * vyre_panel_pitch(s->keys_panel.length),
                             vyre_delivery_units(side, s->values));
    return VYRE_MAX(panels + s->subgroups * band * s->desk_pitch, s->subgroups * each);
}

static void furnish(struct bands *s) {
    vyre_builder *b = s->w.b;
    uint32_t keys = vyre_panel_units(s->keys_panel);
    s->keys_panel.place = vyre_u32(b, 0);
    s->values_panel.place = vyre_u32(b, keys);
    s->weights.place = s->desk = vyre_scaled(b, s->w.subgroup, s->weights.lines * s->desk_pitch,
                                             vyre_u32(b, keys + vyre_panel_units(s->values_panel)));
    s->row = s->w.lane;
    s->column = vyre_mul(b, vyre_take_fixed_digit(b, &s->row, s->sharers), vyre_u32(b, s->share));
    s->sums = vyre_start_sums(&s->w, s->rows, s->values);
    s->peak = vyre_var(b, vyre_float(b, -FLT_MAX));
    s->total = vyre_var(b, vyre_float(b, 0));
}

bool vyre_attend_by_subgroups(struct vyre_attender *a) {
    const struct vyre_target *target = a->k->g->p->target;
    vyre_type type = a->k->g->instrs[a->instr->args[VYRE_KEYS]].type;
    if (!vyre_has_matrices(target, type) || a->instr->attr_count > 1 ||
        a->queries < target->matrix_size || VYRE_MAX(a->features, a->values) > WIDEST_HEAD)
        return false;
    struct bands s = {.a = a, .subgroups = 4, .rows = 1, .step = 2};
    if (getenv("XA"))
        sscanf(getenv("XA"), "%u,%u,%u", &s.subgroups, &s.rows, &s.step); // EXPERIMENT
    uint32_t units = measure(&s, target), band = s.rows * target->matrix_size,
             height = s.subgroups * band;
    if ((units + 1) * VYRE_UNIT_BYTES > target->max_shared_bytes || s.share % VYRE_HALVES_IN_UNIT ||
        s.subgroups * target->subgroup_size > target->max_group_size)
        return false;
    uint64_t blocks = vyre_div_up(a->queries, height);
    s.w = vyre_open_workshop(a->k, type, s.subgroups, blocks * a->batches * a->heads, units);
    a->k->layout = "as attention, on cooperative matrices";

    // The last queries see the most keys, so they start first.
    vyre_builder *b = s.w.b;
    vyre_value group = vyre_group_id(b, 0);
    vyre_value block = vyre_sub(b, vyre_extent(b, blocks - 1), vyre_take_digit(b, &group, blocks));
    vyre_value first = vyre_mul(b, block, vyre_u32(b, height));
    vyre_value own_first = vyre_scaled(b, s.w.subgroup, band, first);
    vyre_take_head(a, group);
    load_queries(&s, first);
    furnish(&s);
    s.query = vyre_add(b, own_first, s.row);
    s.seen = vyre_keys_seen(a, s.query);
    s.group_seen = vyre_keys_seen(a, vyre_add(b, first, vyre_u32(b, height - 1)));

    vyre_value zero = vyre_u32(b, 0), step = vyre_u32(b, s.keys_panel.lines);
    vyre_value edge = vyre_mul(b, vyre_div(b, vyre_keys_seen(a, first), step), step);
    vyre_put_panel(&s.w, s.keys_panel, fetch_keys(&s, VYRE_KEYS, zero));
    vyre_shared_barrier(b);
    take_keys(&s, zero, edge, true);
    take_keys(&s, edge, s.group_seen, false);
    scale_sums(&s, vyre_normaliser(b, among_sharers(&s, VYRE_OP_ADD, vyre_get(b, s.total))));
    vyre_shared_barrier(b);
    vyre_deliver_sums(&s.w, &s.sums, vyre_query_head(a),
                      (struct vyre_cut){own_first, .extent = a->queries},
                      (struct vyre_cut){zero, .extent = a->values});
    return true;
}
