// Attention on cooperative matrices. Each subgroup has a band of queries, and the group shares
// panels of keys and values. Vulkan does not say which thread holds which element of a matrix, so
// whatever depends on an element's place passes through the subgroup's own desk in shared memory.
#include "ir/fuse/attention.h"
#include "ir/fuse/matrices.h"

#include <float.h>

enum { WIDEST_HEAD = 128, MOST_MATRICES = WIDEST_HEAD / 8, MOST_SCORES = 64 };

#define EMIT(s, id, ...) VYRE_EMIT((s)->w.b, .op = (vyre_opcode)VYRE_OP_##id, __VA_ARGS__)

// The peak may fall this far behind before the sums are scaled to a new one. Then that is rare, and
// a weight still fits in a 16-bit float.
#define SLACK 8.0

struct bands {
    struct vyre_attender *a;
    struct vyre_workshop w;
    uint32_t subgroups;
    uint32_t step, features, values; // In matrices. A step is the keys of a panel.
    struct vyre_panel keys_panel, values_panel, weights;
    uint32_t desk_pitch;

    vyre_value desk, row, column; // A thread has `share` scores of one row, from `column` on.
    uint32_t sharers, share;
    vyre_value query, seen, group_seen;
    vyre_value q[MOST_MATRICES], peak, total;
    struct vyre_sums sums;

    // If scores are weighed in place: the peaks as a matrix, and the totals, spread along its rows.
    vyre_value peaks;
    struct vyre_sums totals;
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
        x = vyre_binary(s->w.b, op, x, EMIT(s, SHUFFLE_XOR, VYRE_VALUES(x), VYRE_ATTRS(mask)));
    return x;
}

static vyre_value on_desk(const struct bands *s, vyre_value row, vyre_value column) {
    vyre_builder *b = s->w.b;
    return vyre_scaled(b, vyre_scaled(b, row, s->desk_pitch, s->desk), VYRE_WORDS_IN_UNIT, column);
}

static vyre_value read_desk(const struct bands *s, vyre_value column) {
    return vyre_bitcast(s->w.b, VYRE_F32, vyre_load(s->w.b, s->w.pool, on_desk(s, s->row, column)));
}

static void put_on_desk(const struct bands *s, const struct vyre_sums *sums, vyre_type type) {
    uint32_t size = (uint32_t)vyre_type_size(type);
    uint32_t pitch = type == VYRE_F32 ? s->desk_pitch : vyre_panel_pitch(s->weights.length);
    for (uint32_t i = 0; i < sums->columns; i++)
        vyre_store_sums(
            &s->w, sums->matrices[i], type,
            vyre_add(s->w.b, s->desk, vyre_u32(s->w.b, i * s->w.side * size / VYRE_UNIT_BYTES)),
            pitch);
    vyre_subgroup_barrier(&s->w);
}

// A matrix with its threads' value all along each row. The desk must be free.
static vyre_value spread(const struct bands *s, vyre_value x) {
    vyre_builder *b = s->w.b;
    for (uint32_t j = 0; j < s->w.side; j++)
        vyre_store(b, s->w.pool, on_desk(s, s->row, vyre_u32(b, j)), vyre_bitcast(b, VYRE_U32, x));
    vyre_subgroup_barrier(&s->w);
    vyre_value matrix = EMIT(s, MATRIX_LOAD, VYRE_VALUES(s->w.pool, s->desk),
                             VYRE_ATTRS(s->desk_pitch, false, VYRE_F32, VYRE_MATRIX_ACCUMULATOR));
    vyre_subgroup_barrier(&s->w);
    return matrix;
}

static void scale(const struct bands *s, const struct vyre_sums *sums, vyre_value factors) {
    for (uint32_t j = 0; j < sums->columns; j++)
        EMIT(s, MATRIX_COMBINE, VYRE_VALUES(sums->matrices[j], factors), VYRE_ATTRS(VYRE_OP_MUL));
}

static struct vyre_sums multiply_keys(const struct bands *s) {
    struct vyre_sums products = vyre_start_sums(&s->w, 1, s->step);
    for (uint32_t deep = 0; deep < s->features; deep++)
        for (uint32_t j = 0; j < s->step; j++)
            vyre_add_product(&s->w, products.matrices[j], s->q[deep],
                             load_at(s, s->keys_panel, j, deep, VYRE_MATRIX_B, true));
    return products;
}

// Gives each thread its share of a row's scores, and returns the row's highest so far.
static vyre_value deal_scores(const struct bands *s, const struct vyre_sums *products,
                              vyre_value first_key, bool all_seen, vyre_value *scores) {
    vyre_builder *b = s->w.b;
    vyre_value highest = vyre_get(b, s->peak);
    put_on_desk(s, products, VYRE_F32);
    for (uint32_t i = 0; i < s->share; i++) {
        vyre_value column = vyre_add(b, s->column, vyre_u32(b, i));
        scores[i] = vyre_score(s->a, read_desk(s, column), s->query, vyre_add(b, first_key, column),
                               all_seen ? VYRE_NO_VALUE : s->seen);
        highest = vyre_fmax(b, highest, scores[i]);
    }
    vyre_subgroup_barrier(&s->w);
    return among_sharers(s, VYRE_OP_FMAX, highest);
}

static void if_any_past_slack(const struct bands *s, vyre_value excess) {
    vyre_builder *b = s->w.b;
    vyre_value behind = vyre_gt(b, excess, vyre_float(b, SLACK));
    vyre_if(b, vyre_ne(b, vyre_subgroup_ballot(b, behind), vyre_int(b, 0)));
}

// Returns the matrix that it has scaled the sums by.
static vyre_value raise_peak(const struct bands *s, vyre_value highest) {
    vyre_builder *b = s->w.b;
    vyre_value decay = vyre_weight(s->a, vyre_get(b, s->peak), highest), decays = spread(s, decay);
    scale(s, &s->sums, decays);
    vyre_set(b, s->total, vyre_mul(b, vyre_get(b, s->total), decay));
    vyre_set(b, s->peak, highest);
    return decays;
}

// Leaves the products' weights on the desk.
static void weigh_by_rows(const struct bands *s, const struct vyre_sums *products,
                          vyre_value first_key, bool all_seen) {
    vyre_builder *b = s->w.b;
    vyre_value scores[MOST_SCORES], highest = deal_scores(s, products, first_key, all_seen, scores);
    if_any_past_slack(s, vyre_sub(b, highest, vyre_get(b, s->peak)));
    raise_peak(s, highest);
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

// Likewise, where no score depends on its place, so that it need not leave its matrix.
static void weigh_in_place(const struct bands *s, const struct vyre_sums *products,
                           vyre_value first_key) {
    vyre_builder *b = s->w.b;
    vyre_value factor = vyre_score_factor(s->a), excess = vyre_float(b, 0), scores[MOST_SCORES];
    for (uint32_t j = 0; j < s->step; j++)
        excess =
            vyre_fmax(b, excess,
                      EMIT(s, MATRIX_EXCESS, VYRE_VALUES(products->matrices[j], factor, s->peaks)));
    if_any_past_slack(s, excess);
    vyre_value highest = deal_scores(s, products, first_key, true, scores);
    scale(s, &s->totals, raise_peak(s, highest));
    EMIT(s, MATRIX_COMBINE, VYRE_VALUES(s->peaks, spread(s, highest)));
    vyre_end(b);

    for (uint32_t j = 0; j < s->step; j++) {
        EMIT(s, MATRIX_EXP2, VYRE_VALUES(products->matrices[j], factor, s->peaks));
        EMIT(s, MATRIX_COMBINE, VYRE_VALUES(s->totals.matrices[0], products->matrices[j]),
             VYRE_ATTRS(VYRE_OP_ADD));
    }
    put_on_desk(s, products, s->w.type);
}

// Moves what weigh_in_place() has added up to the threads' own totals.
static void deal_totals(const struct bands *s) {
    vyre_builder *b = s->w.b;
    put_on_desk(s, &s->totals, VYRE_F32);
    vyre_value total = vyre_float(b, 0);
    for (uint32_t j = 0; j < s->w.side; j++)
        total = vyre_add(b, total, read_desk(s, vyre_u32(b, j)));
    vyre_set(b, s->total, vyre_mul(b, total, vyre_float(b, 1.0 / s->sharers)));
    vyre_subgroup_barrier(&s->w);
}

static void multiply_values(const struct bands *s) {
    for (uint32_t deep = 0; deep < s->step; deep++) {
        vyre_value weights = load_at(s, s->weights, 0, deep, VYRE_MATRIX_A, false);
        for (uint32_t j = 0; j < s->values; j++)
            vyre_add_product(&s->w, s->sums.matrices[j], weights,
                             load_at(s, s->values_panel, deep, j, VYRE_MATRIX_B, false));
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
    struct vyre_sums products = multiply_keys(s);
    if (all_seen && s->peaks)
        weigh_in_place(s, &products, first);
    else
        weigh_by_rows(s, &products, first, all_seen);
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
    uint32_t band = s->w.side;
    struct vyre_panel panel = {vyre_u32(b, 0), s->subgroups * band, s->features * s->w.side};
    vyre_put_panel(
        &s->w, panel,
        fetch_rows(s, VYRE_QUERIES, panel,
                   (struct vyre_cut){first, vyre_extent(b, s->a->queries), s->a->queries}));
    vyre_shared_barrier(b);
    panel.place = vyre_mul(b, s->w.subgroup, vyre_u32(b, band * vyre_panel_pitch(panel.length)));
    for (uint32_t j = 0; j < s->features; j++)
        s->q[j] = load_at(s, panel, 0, j, VYRE_MATRIX_A, false);
    vyre_shared_barrier(b);
}

// Sizes the panels, and returns the units of the pool.
static uint32_t measure(struct bands *s, const struct vyre_target *target) {
    uint32_t side = target->matrix_size, band = side, keys = s->step * side;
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

// As many keys a turn as fit. Any more than three matrices of them would not leave enough
// registers.
static bool choose_step(struct bands *s, const struct vyre_target *target) {
    for (s->step = target->is_cpu ? 2 : 3; s->step; s->step--)
        if ((measure(s, target) + 1) * VYRE_UNIT_BYTES <= target->max_shared_bytes &&
            s->share % VYRE_HALVES_IN_UNIT == 0)
            return s->subgroups * target->subgroup_size <= target->max_group_size;
    return false;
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
    s->sums = vyre_start_sums(&s->w, 1, s->values);
    s->peak = vyre_var(b, vyre_float(b, -FLT_MAX));
    s->total = vyre_var(b, vyre_float(b, 0));
}

bool vyre_attend_by_subgroups(struct vyre_attender *a) {
    const struct vyre_target *target = a->k->g->p->target;
    vyre_type type = a->k->g->instrs[a->instr->args[VYRE_KEYS]].type;
    if (!vyre_has_matrices(target, type) || a->instr->attr_count > 1 ||
        a->queries < target->matrix_size || VYRE_MAX(a->features, a->values) > WIDEST_HEAD)
        return false;
    struct bands s = {.a = a, .subgroups = 4};
    if (!choose_step(&s, target))
        return false;
    uint32_t units = measure(&s, target), band = target->matrix_size, height = s.subgroups * band;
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
    if (vyre_scores_in_bits(a) && type == VYRE_F16 && target->f16_sums) {
        s.peaks = vyre_start_sums(&s.w, 1, 1).matrices[0];
        EMIT(&s, MATRIX_COMBINE, VYRE_VALUES(s.peaks, spread(&s, vyre_get(b, s.peak))));
        s.totals = vyre_start_sums(&s.w, 1, 1);
    }
    take_keys(&s, zero, edge, true);
    if (s.peaks)
        deal_totals(&s);
    take_keys(&s, edge, s.group_seen, false);
    vyre_value total = among_sharers(&s, VYRE_OP_ADD, vyre_get(b, s.total));
    scale(&s, &s.sums, spread(&s, vyre_normaliser(b, total)));
    vyre_shared_barrier(b);
    vyre_deliver_sums(&s.w, &s.sums, vyre_query_head(a),
                      (struct vyre_cut){own_first, .extent = a->queries},
                      (struct vyre_cut){zero, .extent = a->values});
    return true;
}
