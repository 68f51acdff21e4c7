// Attention on cooperative matrices.
//
// Each subgroup takes as many queries as a matrix has rows, and the workgroup shares panels of keys
// and values. Vulkan does not say which thread holds which element of a matrix. So any step that
// depends on an element's position passes the matrix through the subgroup's scratch, which is its
// own part of shared memory.
#include "ir/kernels/attention.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/matrices.h"

#include <float.h>

enum { WIDEST_HEAD = 128, MOST_MATRICES = WIDEST_HEAD / 8, MOST_SCORES = 64 };

#define EMIT(s, id, ...) VYRE_EMIT((s)->ctx.b, .op = (vyre_opcode)VYRE_OP_##id, __VA_ARGS__)

// The running maximum may lag this far behind the true one before the accumulators are rescaled.
// That makes rescaling rare, and a weight still fits in a 16-bit float.
#define RESCALE_THRESHOLD 8.0

struct subgroup_attention {
    struct vyre_attention_problem *a;
    struct vyre_matmul_context ctx;
    uint32_t subgroups;
    uint32_t step;             // The keys in a panel, counted in matrices.
    uint32_t features, values; // The widths of a key and of a value, counted in matrices.
    struct vyre_panel keys_panel, values_panel;
    struct vyre_panel weights; // It overlays the subgroup's scratch.
    vyre_value scratch;        // Where that starts. It has a row of f32 scores for each query.
    uint32_t scratch_pitch;

    // A thread takes `scores_per_thread` scores of one row, from `column` on.
    vyre_value row, column;
    uint32_t threads_per_row, scores_per_thread;
    vyre_value query; // That row's.
    // How many keys that query sees, and how many the workgroup's last query sees.
    vyre_value visible, group_visible;

    vyre_value q[MOST_MATRICES];
    // Variables: the row's running maximum, and this thread's sum of weights.
    vyre_value maximum, sum;
    struct vyre_accumulators acc; // The weighted sum of the values.

    // Only softmax_in_matrices() uses these. Each row of `maxima` repeats that row's running
    // maximum, and each row of `partial_sums` adds up to the sum of that row's weights.
    vyre_value maxima;
    struct vyre_accumulators partial_sums;
};

// Loads the matrix of a panel that is `down` matrices down and `along` matrices along.
static vyre_value load_at(const struct subgroup_attention *s, struct vyre_panel panel,
                          uint32_t down, uint32_t along, enum vyre_matrix_use use,
                          bool column_major) {
    vyre_builder *b = s->ctx.b;
    return vyre_load_matrix(&s->ctx, panel, vyre_u32(b, down * s->ctx.side),
                            vyre_u32(b, along * s->ctx.side / VYRE_HALVES_IN_UNIT), use,
                            column_major);
}

static vyre_prefetch prefetch_rows(const struct subgroup_attention *s, int operand,
                                   struct vyre_panel panel, struct vyre_axis_range rows) {
    vyre_builder *b = s->ctx.b;
    uint32_t width = operand == VYRE_VALUES ? s->a->values : s->a->features;
    struct vyre_panel_source source = {
        s->a->instr->args[operand],
        operand == VYRE_QUERIES ? vyre_query_head(s->a) : vyre_key_head(s->a),
        rows,
        {vyre_u32(b, 0), width < panel.length ? vyre_extent(b, width) : VYRE_NO_VALUE, width}};
    return vyre_prefetch_panel(&s->ctx, panel, &source);
}

// Combines x over the threads that share a row.
static vyre_value reduce_row(const struct subgroup_attention *s, vyre_opcode op, vyre_value x) {
    for (uint32_t mask = 1; mask < s->threads_per_row; mask *= 2)
        x = vyre_binary(s->ctx.b, op, x, EMIT(s, SHUFFLE_XOR, VYRE_VALUES(x), VYRE_ATTRS(mask)));
    return x;
}

static vyre_value scratch_word(const struct subgroup_attention *s, vyre_value row,
                               vyre_value column) {
    vyre_builder *b = s->ctx.b;
    return vyre_scaled(b, vyre_scaled(b, row, s->scratch_pitch, s->scratch), VYRE_WORDS_IN_UNIT,
                       column);
}

static vyre_value read_scratch(const struct subgroup_attention *s, vyre_value column) {
    return vyre_bitcast(s->ctx.b, VYRE_F32,
                        vyre_load(s->ctx.b, s->ctx.shared, scratch_word(s, s->row, column)));
}

static void store_to_scratch(const struct subgroup_attention *s,
                             const struct vyre_accumulators *acc, vyre_type type) {
    uint32_t size = (uint32_t)vyre_type_size(type);
    uint32_t pitch = type == VYRE_F32 ? s->scratch_pitch : vyre_panel_pitch(s->weights.length);
    for (uint32_t i = 0; i < acc->columns; i++)
        vyre_store_accumulator(
            &s->ctx, acc->matrices[i], type,
            vyre_add(s->ctx.b, s->scratch,
                     vyre_u32(s->ctx.b, i * s->ctx.side * size / VYRE_UNIT_BYTES)),
            pitch);
    vyre_subgroup_barrier(&s->ctx);
}

// Makes a matrix in which each row repeats the x of that row's threads. It overwrites the scratch.
static vyre_value broadcast_rows(const struct subgroup_attention *s, vyre_value x) {
    vyre_builder *b = s->ctx.b;
    for (uint32_t j = 0; j < s->ctx.side; j++)
        vyre_store(b, s->ctx.shared, scratch_word(s, s->row, vyre_u32(b, j)),
                   vyre_bitcast(b, VYRE_U32, x));
    vyre_subgroup_barrier(&s->ctx);
    vyre_value matrix =
        EMIT(s, MATRIX_LOAD, VYRE_VALUES(s->ctx.shared, s->scratch),
             VYRE_ATTRS(s->scratch_pitch, false, VYRE_F32, VYRE_MATRIX_ACCUMULATOR));
    vyre_subgroup_barrier(&s->ctx);
    return matrix;
}

static void scale(const struct subgroup_attention *s, const struct vyre_accumulators *acc,
                  vyre_value factors) {
    for (uint32_t j = 0; j < acc->columns; j++)
        EMIT(s, MATRIX_COMBINE, VYRE_VALUES(acc->matrices[j], factors), VYRE_ATTRS(VYRE_OP_MUL));
}

static struct vyre_accumulators multiply_keys(const struct subgroup_attention *s) {
    struct vyre_accumulators dots = vyre_zero_accumulators(&s->ctx, 1, s->step);
    for (uint32_t inner = 0; inner < s->features; inner++)
        for (uint32_t j = 0; j < s->step; j++)
            vyre_matrix_mul_add(&s->ctx, dots.matrices[j], s->q[inner],
                                load_at(s, s->keys_panel, j, inner, VYRE_MATRIX_B, true));
    return dots;
}

// Gives each thread its scores, by way of the scratch. Returns the highest score of the thread's
// row so far.
static vyre_value distribute_scores(const struct subgroup_attention *s,
                                    const struct vyre_accumulators *dots, vyre_value first_key,
                                    bool all_visible, vyre_value *scores) {
    vyre_builder *b = s->ctx.b;
    vyre_value highest = vyre_get(b, s->maximum);
    store_to_scratch(s, dots, VYRE_F32);
    for (uint32_t i = 0; i < s->scores_per_thread; i++) {
        vyre_value column = vyre_add(b, s->column, vyre_u32(b, i));
        scores[i] =
            vyre_score(s->a, read_scratch(s, column), s->query, vyre_add(b, first_key, column),
                       all_visible ? VYRE_NO_VALUE : s->visible);
        highest = vyre_fmax(b, highest, scores[i]);
    }
    vyre_subgroup_barrier(&s->ctx);
    return reduce_row(s, VYRE_OP_FMAX, highest);
}

// Opens an `if` that the whole subgroup takes when any of its rows is past the threshold.
static void if_any_needs_rescale(const struct subgroup_attention *s, vyre_value excess) {
    vyre_builder *b = s->ctx.b;
    vyre_value behind = vyre_gt(b, excess, vyre_float(b, RESCALE_THRESHOLD));
    vyre_if(b, vyre_ne(b, vyre_subgroup_ballot(b, behind), vyre_int(b, 0)));
}

// Raises the running maximum to `highest`, and rescales the sum and the accumulators to match.
// Returns the matrix of the factors.
static vyre_value raise_maximum(const struct subgroup_attention *s, vyre_value highest) {
    vyre_builder *b = s->ctx.b;
    vyre_value rescale = vyre_softmax_weight(s->a, vyre_get(b, s->maximum), highest),
               rescales = broadcast_rows(s, rescale);
    scale(s, &s->acc, rescales);
    vyre_set(b, s->sum, vyre_mul(b, vyre_get(b, s->sum), rescale));
    vyre_set(b, s->maximum, highest);
    return rescales;
}

// Turns dot products into weights, which it leaves in the scratch as 16-bit floats. Each thread
// handles its own scores, so this can mask them by position.
static void softmax_in_threads(const struct subgroup_attention *s,
                               const struct vyre_accumulators *dots, vyre_value first_key,
                               bool all_visible) {
    vyre_builder *b = s->ctx.b;
    vyre_value scores[MOST_SCORES],
        highest = distribute_scores(s, dots, first_key, all_visible, scores);
    if_any_needs_rescale(s, vyre_sub(b, highest, vyre_get(b, s->maximum)));
    raise_maximum(s, highest);
    vyre_end(b);

    vyre_value maximum = vyre_get(b, s->maximum), sum = vyre_get(b, s->sum);
    for (uint32_t i = 0; i < s->scores_per_thread; i++) {
        scores[i] = vyre_softmax_weight(s->a, scores[i], maximum);
        sum = vyre_add(b, sum, scores[i]);
    }
    vyre_set(b, s->sum, sum);
    vyre_value offset =
        vyre_add(b, vyre_scaled(b, s->row, vyre_panel_pitch(s->weights.length), s->scratch),
                 vyre_div(b, s->column, vyre_u32(b, VYRE_HALVES_IN_UNIT)));
    for (uint32_t unit = 0; unit < s->scores_per_thread / VYRE_HALVES_IN_UNIT; unit++)
        vyre_store_unit(&s->ctx, vyre_add(b, offset, vyre_u32(b, unit)),
                        &scores[unit * VYRE_HALVES_IN_UNIT], vyre_true(b));
    vyre_subgroup_barrier(&s->ctx);
}

// Does the same for keys that every query sees, with no mask. No score then depends on its
// position, so the scores stay in their matrices unless the running maximum must rise.
static void softmax_in_matrices(const struct subgroup_attention *s,
                                const struct vyre_accumulators *dots, vyre_value first_key) {
    vyre_builder *b = s->ctx.b;
    vyre_value factor = vyre_score_scale(s->a), excess = vyre_float(b, 0), scores[MOST_SCORES];
    for (uint32_t j = 0; j < s->step; j++)
        excess = vyre_fmax(
            b, excess, EMIT(s, MATRIX_EXCESS, VYRE_VALUES(dots->matrices[j], factor, s->maxima)));
    if_any_needs_rescale(s, excess);
    vyre_value highest = distribute_scores(s, dots, first_key, true, scores);
    scale(s, &s->partial_sums, raise_maximum(s, highest));
    EMIT(s, MATRIX_COMBINE, VYRE_VALUES(s->maxima, broadcast_rows(s, highest)));
    vyre_end(b);

    for (uint32_t j = 0; j < s->step; j++) {
        EMIT(s, MATRIX_EXP2, VYRE_VALUES(dots->matrices[j], factor, s->maxima));
        EMIT(s, MATRIX_COMBINE, VYRE_VALUES(s->partial_sums.matrices[0], dots->matrices[j]),
             VYRE_ATTRS(VYRE_OP_ADD));
    }
    store_to_scratch(s, dots, s->ctx.type);
}

// Moves the sums of weights that softmax_in_matrices() has kept into the threads' own `sum`.
static void collect_partial_sums(const struct subgroup_attention *s) {
    vyre_builder *b = s->ctx.b;
    store_to_scratch(s, &s->partial_sums, VYRE_F32);
    vyre_value sum = vyre_float(b, 0);
    for (uint32_t j = 0; j < s->ctx.side; j++)
        sum = vyre_add(b, sum, read_scratch(s, vyre_u32(b, j)));
    vyre_set(b, s->sum, vyre_mul(b, sum, vyre_float(b, 1.0 / s->threads_per_row)));
    vyre_subgroup_barrier(&s->ctx);
}

static void multiply_values(const struct subgroup_attention *s) {
    for (uint32_t inner = 0; inner < s->step; inner++) {
        vyre_value weights = load_at(s, s->weights, 0, inner, VYRE_MATRIX_A, false);
        for (uint32_t j = 0; j < s->values; j++)
            vyre_matrix_mul_add(&s->ctx, s->acc.matrices[j], weights,
                                load_at(s, s->values_panel, inner, j, VYRE_MATRIX_B, false));
    }
}

static vyre_prefetch prefetch_keys(const struct subgroup_attention *s, int operand,
                                   vyre_value first) {
    return prefetch_rows(s, operand, operand == VYRE_KEYS ? s->keys_panel : s->values_panel,
                         (struct vyre_axis_range){first, s->group_visible, s->a->keys});
}

// Writes the loop over some keys. The values are prefetched while the keys are multiplied, and the
// next keys while the values are.
static void attend_to_keys(const struct subgroup_attention *s, vyre_value begin, vyre_value end,
                           bool all_visible) {
    vyre_builder *b = s->ctx.b;
    vyre_value step = vyre_u32(b, s->step * s->ctx.side), first = vyre_for(b, begin, end, step);
    vyre_prefetch values = prefetch_keys(s, VYRE_VALUES, first);
    struct vyre_accumulators dots = multiply_keys(s);
    if (all_visible && s->maxima)
        softmax_in_matrices(s, &dots, first);
    else
        softmax_in_threads(s, &dots, first, all_visible);
    vyre_store_panel(&s->ctx, s->values_panel, values);
    vyre_prefetch keys = prefetch_keys(s, VYRE_KEYS, vyre_add(b, first, step));
    vyre_shared_barrier(b);
    multiply_values(s);
    vyre_store_panel(&s->ctx, s->keys_panel, keys);
    vyre_shared_barrier(b);
    vyre_end(b);
}

// Loads the queries into matrices, where they stay. They pass through shared memory before anything
// else is put there.
static void load_queries(struct subgroup_attention *s, vyre_value first) {
    vyre_builder *b = s->ctx.b;
    uint32_t rows_each = s->ctx.side;
    struct vyre_panel panel = {vyre_u32(b, 0), s->subgroups * rows_each, s->features * s->ctx.side};
    vyre_store_panel(&s->ctx, panel,
                     prefetch_rows(s, VYRE_QUERIES, panel,
                                   (struct vyre_axis_range){first, vyre_extent(b, s->a->queries),
                                                            s->a->queries}));
    vyre_shared_barrier(b);
    panel.offset =
        vyre_mul(b, s->ctx.subgroup, vyre_u32(b, rows_each * vyre_panel_pitch(panel.length)));
    for (uint32_t j = 0; j < s->features; j++)
        s->q[j] = load_at(s, panel, 0, j, VYRE_MATRIX_A, false);
    vyre_shared_barrier(b);
}

// Sizes the panels for the current `step`. Returns the units of shared memory that the kernel
// needs.
static uint32_t size_panels(struct subgroup_attention *s, const struct vyre_target *target) {
    uint32_t side = target->matrix_size, rows_each = side, keys = s->step * side;
    s->features = (uint32_t)vyre_div_up(s->a->features, side);
    s->values = (uint32_t)vyre_div_up(s->a->values, side);
    s->threads_per_row = target->subgroup_size / rows_each;
    s->scores_per_thread = keys / s->threads_per_row;
    s->keys_panel = (struct vyre_panel){.lines = keys, .length = s->features * side};
    s->values_panel = (struct vyre_panel){.lines = keys, .length = s->values * side};
    s->weights = (struct vyre_panel){.lines = rows_each, .length = keys};
    s->scratch_pitch = keys / VYRE_WORDS_IN_UNIT + 1;
    uint32_t panels = vyre_panel_units(s->keys_panel) + vyre_panel_units(s->values_panel);
    uint32_t each = VYRE_MAX(rows_each * vyre_panel_pitch(s->keys_panel.length),
                             vyre_epilogue_units(side, s->values));
    return VYRE_MAX(panels + s->subgroups * rows_each * s->scratch_pitch, s->subgroups * each);
}

// Takes as many keys in an iteration as fit in shared memory, up to three matrices of them: more
// would not leave enough registers. False if the device is too small for any.
static bool choose_step(struct subgroup_attention *s, const struct vyre_target *target) {
    for (s->step = target->is_cpu ? 2 : 3; s->step; s->step--)
        if ((size_panels(s, target) + 1) * VYRE_UNIT_BYTES <= target->max_shared_bytes &&
            s->scores_per_thread % VYRE_HALVES_IN_UNIT == 0)
            return s->subgroups * target->subgroup_size <= target->max_group_size;
    return false;
}

static void init_state(struct subgroup_attention *s) {
    vyre_builder *b = s->ctx.b;
    uint32_t keys = vyre_panel_units(s->keys_panel);
    s->keys_panel.offset = vyre_u32(b, 0);
    s->values_panel.offset = vyre_u32(b, keys);
    s->weights.offset = s->scratch =
        vyre_scaled(b, s->ctx.subgroup, s->weights.lines * s->scratch_pitch,
                    vyre_u32(b, keys + vyre_panel_units(s->values_panel)));
    s->row = s->ctx.lane;
    s->column = vyre_mul(b, vyre_take_fixed_digit(b, &s->row, s->threads_per_row),
                         vyre_u32(b, s->scores_per_thread));
    s->acc = vyre_zero_accumulators(&s->ctx, 1, s->values);
    s->maximum = vyre_var(b, vyre_float(b, -FLT_MAX));
    s->sum = vyre_var(b, vyre_float(b, 0));
}

bool vyre_emit_subgroup_attention(struct vyre_attention_problem *a) {
    const struct vyre_target *target = a->k->g->p->target;
    vyre_type type = a->k->g->instrs[a->instr->args[VYRE_KEYS]].type;
    if (!vyre_has_matrices(target, type) || a->instr->attr_count > 1 ||
        a->queries < target->matrix_size || VYRE_MAX(a->features, a->values) > WIDEST_HEAD)
        return false;
    struct subgroup_attention s = {.a = a, .subgroups = 4};
    if (!choose_step(&s, target))
        return false;
    uint32_t units = size_panels(&s, target), rows_each = target->matrix_size,
             height = s.subgroups * rows_each;
    uint64_t blocks = vyre_div_up(a->queries, height);
    s.ctx =
        vyre_begin_matrix_kernel(a->k, type, s.subgroups, blocks * a->batches * a->heads, units);
    a->k->layout = "as attention, on cooperative matrices";

    // The last queries see the most keys, so their workgroups start first.
    vyre_builder *b = s.ctx.b;
    vyre_value group = vyre_group_id(b, 0);
    vyre_value block = vyre_sub(b, vyre_extent(b, blocks - 1), vyre_take_digit(b, &group, blocks));
    vyre_value first = vyre_mul(b, block, vyre_u32(b, height));
    vyre_value own_first = vyre_scaled(b, s.ctx.subgroup, rows_each, first);
    vyre_locate_head(a, group);
    load_queries(&s, first);
    init_state(&s);
    s.query = vyre_add(b, own_first, s.row);
    s.visible = vyre_visible_keys(a, s.query);
    s.group_visible = vyre_visible_keys(a, vyre_add(b, first, vyre_u32(b, height - 1)));

    vyre_value zero = vyre_u32(b, 0), step = vyre_u32(b, s.keys_panel.lines);
    // All of the workgroup's queries see the keys before `edge`, so those need no causal masking.
    vyre_value edge = vyre_mul(b, vyre_div(b, vyre_visible_keys(a, first), step), step);
    vyre_store_panel(&s.ctx, s.keys_panel, prefetch_keys(&s, VYRE_KEYS, zero));
    vyre_shared_barrier(b);
    if (vyre_scores_in_base_2(a) && type == VYRE_F16 && target->f16_accumulators) {
        s.maxima = vyre_zero_accumulators(&s.ctx, 1, 1).matrices[0];
        EMIT(&s, MATRIX_COMBINE, VYRE_VALUES(s.maxima, broadcast_rows(&s, vyre_get(b, s.maximum))));
        s.partial_sums = vyre_zero_accumulators(&s.ctx, 1, 1);
    }
    attend_to_keys(&s, zero, edge, true);
    if (s.maxima)
        collect_partial_sums(&s);
    attend_to_keys(&s, edge, s.group_visible, false);
    vyre_value sum = reduce_row(&s, VYRE_OP_ADD, vyre_get(b, s.sum));
    scale(&s, &s.acc, broadcast_rows(&s, vyre_normaliser(b, sum)));
    vyre_shared_barrier(b);
    vyre_emit_epilogue(&s.ctx, &s.acc, vyre_query_head(a),
                       (struct vyre_axis_range){own_first, .extent = a->queries},
                       (struct vyre_axis_range){zero, .extent = a->values});
    return true;
}
