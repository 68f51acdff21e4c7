// A matmul on cooperative matrices.
//
// A workgroup takes a step of K at a time, and each subgroup accumulates a block of the result. The
// next steps wait in registers. From there they pass through two panels, one for each operand, or
// in a direct matmul become matrices as they are.
#include "ir/kernels/epilogue.h"
#include "ir/kernels/held_operand.h"
#include "ir/kernels/layouts.h"
#include "ir/prepare/matmul_tiling.h"

struct subgroup_matmul {
    struct vyre_matmul_context ctx;
    const struct vyre_matmul_problem *p;
    struct vyre_matmul_tiling t;
    struct vyre_panel panels[2];
    struct vyre_direct_operand direct[2];
    struct vyre_held_operand held; // Its rows are 0 if there is none.
    struct vyre_index batch;
    vyre_value firsts[2]; // Where the workgroup's tile starts in the result.
    vyre_value blocks[2]; // Where the subgroup's block starts in that tile, in matrices.
    vyre_value split;     // The subgroup's turn along K.
    struct vyre_accumulators acc;
};

static void lay_out_panels(struct subgroup_matmul *m) {
    for (int s = 0; s < 2; s++) {
        uint32_t depth = m->t.step * m->ctx.side;
        uint32_t across = s ? vyre_tile_size(&m->t, m->ctx.side, s)
                            : vyre_left_lines(m->ctx.k->g->p->target, &m->p->shape, &m->t);
        bool k_major = m->p->operands[s].k_major;
        m->panels[s] =
            (struct vyre_panel){vyre_u32(m->ctx.b, s ? vyre_panel_units(m->panels[0]) : 0),
                                k_major ? across : depth, k_major ? depth : across};
    }
    // Lines can take turns for nothing, but the columns within a line cannot.
    if (!m->t.direct && m->p->operands[1].k_major && m->t.splits == 1 &&
        m->t.block[1] == VYRE_WIDEST_BLOCK && m->p->operands[1].length % VYRE_HALVES_IN_UNIT == 0 &&
        vyre_wants_interleaving(m->ctx.k))
        m->panels[1].interleaved = VYRE_WIDEST_BLOCK;
}

// In a direct matmul, where the subgroup's part of a step starts.
static vyre_value first_unit(const struct subgroup_matmul *m) {
    return vyre_mul(m->ctx.b, m->split,
                    vyre_u32(m->ctx.b, VYRE_MATRICES_IN_UNIT * m->ctx.side / VYRE_HALVES_IN_UNIT));
}

static vyre_prefetch fetch(const struct subgroup_matmul *m, int s, vyre_value k_offset) {
    if (s == 0 && m->held.rows)
        return (vyre_prefetch){0};
    const struct vyre_matmul_operand *operand = &m->p->operands[s];
    struct vyre_axis_range inner = {k_offset, vyre_extent(m->ctx.b, m->p->shape.depth),
                                    m->p->shape.depth};
    struct vyre_axis_range outer = {m->firsts[s], VYRE_NO_VALUE, operand->length};
    if (m->t.direct) {
        outer.first = vyre_scaled(m->ctx.b, m->blocks[s], m->ctx.side, outer.first);
        inner.first = vyre_scaled(m->ctx.b, first_unit(m), VYRE_HALVES_IN_UNIT, inner.first);
        struct vyre_panel_source source = {operand->operand, m->batch, outer, inner, s == 1};
        return vyre_prefetch_fragments(&m->direct[s], &source, m->t.block[s]);
    }
    struct vyre_panel_source source = {operand->operand, m->batch, operand->k_major ? outer : inner,
                                       operand->k_major ? inner : outer,
                                       operand->k_major == (s == 1)};
    return vyre_prefetch_panel(&m->ctx, m->panels[s], &source);
}

// A step whose loads have been waited for.
struct loaded_step {
    vyre_value number;
    vyre_prefetch words[2];
};

static vyre_value load_operand(const struct subgroup_matmul *m, int s,
                               const struct loaded_step *step, uint32_t inner, uint32_t outer) {
    vyre_builder *b = m->ctx.b;
    if (m->t.direct) {
        uint32_t matrix = outer * VYRE_MATRICES_IN_UNIT + inner / m->t.splits;
        return vyre_matrix_of_words(&m->direct[s],
                                    step->words[s].items +
                                        matrix * m->direct[s].count / VYRE_MATRICES_IN_UNIT / 2);
    }
    bool k_major = m->p->operands[s].k_major;
    uint32_t turns = VYRE_MAX(m->panels[s].interleaved, 1), side = m->ctx.side;
    vyre_value across =
        vyre_add(b, vyre_div(b, m->blocks[s], vyre_u32(b, turns)), vyre_u32(b, outer / turns));
    vyre_value down = vyre_add(b, m->split, vyre_u32(b, outer % turns * m->t.step + inner));
    vyre_value line = vyre_mul(b, k_major ? across : down, vyre_u32(b, side));
    line = s ? line : vyre_scaled(b, step->number, m->held.rows, line);
    vyre_value unit = vyre_mul(b, k_major ? down : across, vyre_u32(b, side / VYRE_HALVES_IN_UNIT));
    return vyre_load_matrix(&m->ctx, m->panels[s], line, unit, s ? VYRE_MATRIX_B : VYRE_MATRIX_A,
                            k_major == (s == 1));
}

static void multiply(const struct subgroup_matmul *m, const struct loaded_step *step) {
    for (uint32_t inner = 0; !vyre_failed(m->ctx.b) && inner < m->t.step; inner += m->t.splits) {
        vyre_value rights[VYRE_WIDEST_BLOCK];
        for (uint32_t j = 0; j < m->acc.columns; j++)
            rights[j] = load_operand(m, 1, step, inner, j);
        for (uint32_t i = 0; i < m->acc.rows; i++) {
            vyre_value left = load_operand(m, 0, step, inner, i);
            for (uint32_t j = 0; j < m->acc.columns; j++)
                vyre_matrix_mul_add(&m->ctx, m->acc.matrices[i * m->acc.columns + j], left,
                                    rights[j]);
        }
    }
}

static void refill(const struct subgroup_matmul *m, const vyre_prefetch waiting[2],
                   vyre_value step) {
    vyre_builder *b = m->ctx.b;
    uint32_t depth = m->t.step * m->ctx.side;
    vyre_value next = vyre_scaled(b, step, depth, vyre_u32(b, m->t.prefetches * depth));
    vyre_prefetch fetched[] = {fetch(m, 0, next), fetch(m, 1, next)};
    for (int s = 0; s < 2; s++) {
        vyre_prefetch words = vyre_pack_prefetch(&m->ctx, fetched[s]);
        for (uint32_t i = 0; i < VYRE_MIN(words.count, waiting[s].count); i++)
            vyre_set(b, waiting[s].items[i], words.items[i]);
    }
}

// Multiplies the step that `waiting` holds in variables, and refills those with a later step.
static void advance(const struct subgroup_matmul *m, const vyre_prefetch waiting[2],
                    vyre_value number) {
    vyre_builder *b = m->ctx.b;
    struct loaded_step step = {number};
    for (int s = 0; s < 2; s++) {
        for (uint32_t i = 0; i < waiting[s].count; i++)
            if (!VYRE_PUSH(&m->ctx.k->arena, &step.words[s], vyre_get(b, waiting[s].items[i])))
                vyre_exhausted(b);
        if (!m->t.direct)
            vyre_store_panel(&m->ctx, m->panels[s], step.words[s]);
    }
    if (m->t.direct) {
        if (m->held.rows)
            step.words[0] =
                vyre_load_held_fragments(&m->direct[0], &m->held, number, first_unit(m));
        multiply(m, &step);
        refill(m, waiting, number);
    } else {
        refill(m, waiting, number);
        vyre_shared_barrier(b);
        multiply(m, &step);
        vyre_shared_barrier(b);
    }
}

static void accumulate(const struct subgroup_matmul *m, const struct vyre_epilogue *where) {
    vyre_builder *b = m->ctx.b;
    uint32_t step = m->t.step * m->ctx.side, count = m->t.prefetches;
    vyre_prefetch waiting[VYRE_MOST_PREFETCHES][2] = {0};
    if (m->held.rows)
        vyre_prefetch_held_operand(&m->ctx, &m->held);
    for (uint32_t i = 0; i < 2 * count; i++)
        waiting[i / 2][i % 2] = fetch(m, (int)i % 2, vyre_u32(b, i / 2 * step));
    vyre_prefetch_epilogue(&m->ctx, &m->acc, where);
    if (m->held.rows)
        vyre_store_held_operand(&m->ctx, &m->held);
    for (uint32_t i = 0; i < 2 * count; i++) {
        vyre_prefetch *words = &waiting[i / 2][i % 2];
        *words = vyre_pack_prefetch(&m->ctx, *words);
        for (uint32_t j = 0; j < words->count; j++)
            words->items[j] = vyre_var(b, words->items[j]);
    }
    vyre_value steps =
        vyre_div(b, vyre_add(b, vyre_extent(b, m->p->shape.depth), vyre_u32(b, step - 1)),
                 vyre_u32(b, step));
    vyre_value first = vyre_for(b, vyre_u32(b, 0), steps, vyre_u32(b, count));
    for (uint32_t i = 0; i < count; i++)
        advance(m, waiting[i], vyre_add(b, first, vyre_u32(b, i)));
    vyre_end(b);
    if (m->t.direct && m->held.rows)
        vyre_shared_barrier(b); // The epilogue overwrites the held operand.
}

static const char *const layouts[2][2] = {
    {"as a product of cooperative matrices",
     "as a product of cooperative matrices, with a held operand"},
    {"as a direct product of cooperative matrices",
     "as a direct product of cooperative matrices, with a held operand"}};

void vyre_emit_subgroup_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p) {
    const struct vyre_target *target = k->g->p->target;
    struct vyre_matmul_tiling tilings[VYRE_MOST_TILINGS];
    unsigned count = vyre_rank_matmul_tilings(target, &p->shape, p->thin, tilings);
    // The order of a reduction depends on the number of threads, and tuning must not change bits.
    count = p->shape.held_rows ? 1 : count;
    struct subgroup_matmul m = {.p = p, .t = tilings[vyre_tuned_tiling(k, p, count)]};
    uint32_t side = target->matrix_size;
    uint32_t tile_sizes[] = {vyre_tile_size(&m.t, side, 0), vyre_tile_size(&m.t, side, 1)};
    m.ctx = vyre_begin_matrix_kernel(k, p->shape.type, vyre_count_subgroups(&m.t),
                                     vyre_count_tiles(p, tile_sizes[0], tile_sizes[1]),
                                     vyre_matmul_units(target, &p->shape, &m.t));
    k->layout = layouts[m.t.direct][p->shape.held_rows > 0];

    vyre_builder *b = k->b;
    lay_out_panels(&m);
    vyre_push_digit(b, &m.batch, vyre_place_tile(b, p, tile_sizes, m.firsts), p->shape.batches);
    m.held = (struct vyre_held_operand){p, m.batch, m.panels[0], p->shape.held_rows};
    for (int s = 0; m.t.direct && s < 2; s++)
        m.direct[s] = vyre_describe_direct_operand(&m.ctx, s ? VYRE_MATRIX_B : VYRE_MATRIX_A);
    vyre_value subgroup = m.ctx.subgroup;
    m.split = vyre_take_fixed_digit(b, &subgroup, m.t.splits);
    struct vyre_axis_range ranges[2];
    for (int s = 0; s < 2; s++) {
        m.blocks[s] = vyre_mul(b, vyre_take_fixed_digit(b, &subgroup, m.t.subgroups[s]),
                               vyre_u32(b, m.t.block[s]));
        ranges[s] = (struct vyre_axis_range){vyre_scaled(b, m.blocks[s], side, m.firsts[s]),
                                             .extent = p->operands[s].length};
    }
    m.acc = vyre_zero_accumulators(&m.ctx, m.t.block[0], m.t.block[1]);
    struct vyre_epilogue where = {m.batch, ranges[0], ranges[1], m.t.splits,
                                  m.panels[1].interleaved};
    accumulate(&m, &where);
    vyre_emit_epilogue(&m.ctx, &m.acc, &where);
}
