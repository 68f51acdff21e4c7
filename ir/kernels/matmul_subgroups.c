// A matmul on cooperative matrices.
//
// Each subgroup accumulates a block of the result. The workgroup prefetches the next panels of the
// operands while it multiplies the current ones.
#include "ir/kernels/layouts.h"
#include "ir/kernels/matmul.h"
#include "ir/kernels/matrices.h"

enum {
    ENOUGH_GROUPS = 120,
    MOST_TILINGS = 4,
    WIDEST_BLOCK = 8,
    LONG_STEP = 8,
    FEWEST_LONG_STEPS = 8
};

// Blocks and steps are counted in matrices.
struct tiling {
    uint32_t subgroups[2]; // In a workgroup: down, and across.
    uint32_t block[2];     // The accumulators of one subgroup: down, and across.
    uint32_t step;         // How much of K a panel holds.
    uint32_t stages;       // Sets of panels. With two, an iteration needs only one barrier.
};

// The fastest come first. The smaller ones are for matmuls that the larger would not fit, or would
// cut into too few workgroups.
static const struct tiling tilings[] = {
    {{2, 2}, {4, 4}, 4, 1}, {{2, 2}, {4, 4}, 2, 2}, {{2, 4}, {4, 4}, 2, 1}, {{2, 4}, {4, 2}, 4, 1},
    {{2, 2}, {2, 4}, 4, 1}, {{2, 2}, {2, 2}, 4, 2}, {{1, 4}, {2, 2}, 4, 1}, {{1, 4}, {1, 1}, 16, 1},
    {{1, 4}, {1, 1}, 8, 1}, {{2, 2}, {1, 1}, 4, 2}, {{1, 4}, {1, 1}, 4, 2}, {{1, 2}, {1, 1}, 4, 2},
    {{1, 1}, {1, 1}, 2, 1},
};

struct subgroup_matmul {
    struct vyre_matmul_context ctx;
    const struct vyre_matmul_problem *p;
    struct tiling t;
    struct vyre_index batch;
    // Where the group's tile starts, and the subgroup's block in it.
    vyre_value firsts[2], blocks[2];
    struct vyre_accumulators acc;
};

static uint32_t tile_size(const struct tiling *t, uint32_t side, int s) {
    return t->subgroups[s] * t->block[s] * side;
}

static struct vyre_panel panel_shape(const struct vyre_matmul_problem *p, const struct tiling *t,
                                     uint32_t side, int s) {
    uint32_t across = tile_size(t, side, s), depth = t->step * side;
    return p->operands[s].k_major ? (struct vyre_panel){.lines = across, .length = depth}
                                  : (struct vyre_panel){.lines = depth, .length = across};
}

static uint32_t stage_units(const struct vyre_matmul_problem *p, const struct tiling *t,
                            uint32_t side) {
    return vyre_panel_units(panel_shape(p, t, side, 0)) +
           vyre_panel_units(panel_shape(p, t, side, 1));
}

static uint32_t shared_units(const struct vyre_matmul_problem *p, const struct tiling *t,
                             uint32_t side) {
    return VYRE_MAX(t->stages * stage_units(p, t, side),
                    t->subgroups[0] * t->subgroups[1] * vyre_epilogue_units(side, t->block[1]));
}

static bool suits(const struct vyre_target *target, const struct vyre_matmul_problem *p,
                  const struct tiling *t, uint64_t least_groups) {
    uint32_t side = target->matrix_size, rows = tile_size(t, side, 0),
             columns = tile_size(t, side, 1);
    return (shared_units(p, t, side) + 1) * VYRE_UNIT_BYTES <= target->max_shared_bytes &&
           t->subgroups[0] * t->subgroups[1] * target->subgroup_size <= target->max_group_size &&
           rows < 2 * VYRE_MAX(p->operands[0].length, side) &&
           columns < 2 * VYRE_MAX(p->operands[1].length, 2 * side) &&
           // Long steps keep more loads in flight, but if K is short the last one is mostly waste.
           (t->step <= LONG_STEP || p->depth > FEWEST_LONG_STEPS * t->step * side) &&
           // A CPU's driver takes seconds to compile a large block.
           (!target->is_cpu || t->block[0] * t->block[1] <= 2) &&
           vyre_count_tiles(p, rows, columns) >= least_groups;
}

static struct tiling choose_tiling(const struct vyre_emitter *k,
                                   const struct vyre_matmul_problem *p) {
    const struct vyre_target *target = k->g->p->target;
    uint64_t most = vyre_count_tiles(p, 2 * target->matrix_size, 2 * target->matrix_size);
    uint64_t least_groups = target->is_cpu ? 1 : VYRE_MIN(ENOUGH_GROUPS, most);
    const struct tiling *found[MOST_TILINGS] = {&tilings[VYRE_LEN(tilings) - 1]};
    unsigned count = 0;
    for (size_t i = 0; i < VYRE_LEN(tilings) && count < MOST_TILINGS; i++)
        if (suits(target, p, &tilings[i], least_groups))
            found[count++] = &tilings[i];
    return *found[vyre_tuned_tiling(k, p, count)];
}

// The panel of operand s that holds this offset along K.
static struct vyre_panel panel_at(const struct subgroup_matmul *m, int s, vyre_value k_offset) {
    vyre_builder *b = m->ctx.b;
    uint32_t side = m->ctx.side;
    vyre_value iteration = vyre_div(b, k_offset, vyre_u32(b, m->t.step * side));
    struct vyre_panel panel = panel_shape(m->p, &m->t, side, s);
    panel.offset = vyre_scaled(
        b, vyre_take_fixed_digit(b, &iteration, m->t.stages), stage_units(m->p, &m->t, side),
        vyre_u32(b, s ? vyre_panel_units(panel_shape(m->p, &m->t, side, 0)) : 0));
    return panel;
}

static vyre_prefetch fetch(const struct subgroup_matmul *m, int s, vyre_value k_offset) {
    const struct vyre_matmul_operand *operand = &m->p->operands[s];
    struct vyre_axis_range inner = {k_offset, vyre_extent(m->ctx.b, m->p->depth), m->p->depth};
    struct vyre_axis_range outer = {m->firsts[s], VYRE_NO_VALUE, operand->length};
    struct vyre_panel_source source = {operand->operand, m->batch, operand->k_major ? outer : inner,
                                       operand->k_major ? inner : outer,
                                       operand->k_major == (s == 1)};
    return vyre_prefetch_panel(&m->ctx, panel_at(m, s, k_offset), &source);
}

static vyre_value load_operand(const struct subgroup_matmul *m, int s, vyre_value k_offset,
                               uint32_t inner, uint32_t outer) {
    vyre_builder *b = m->ctx.b;
    bool k_major = m->p->operands[s].k_major;
    vyre_value across = vyre_add(b, m->blocks[s], vyre_u32(b, outer)), down = vyre_u32(b, inner);
    vyre_value line = vyre_mul(b, k_major ? across : down, vyre_u32(b, m->ctx.side));
    vyre_value unit =
        vyre_mul(b, k_major ? down : across, vyre_u32(b, m->ctx.side / VYRE_HALVES_IN_UNIT));
    return vyre_load_matrix(&m->ctx, panel_at(m, s, k_offset), line, unit,
                            s ? VYRE_MATRIX_B : VYRE_MATRIX_A, k_major == (s == 1));
}

static void multiply_panels(const struct subgroup_matmul *m, vyre_value k_offset) {
    for (uint32_t inner = 0; inner < m->t.step; inner++) {
        vyre_value rights[WIDEST_BLOCK];
        for (uint32_t j = 0; j < m->acc.columns; j++)
            rights[j] = load_operand(m, 1, k_offset, inner, j);
        for (uint32_t i = 0; i < m->acc.rows; i++) {
            vyre_value left = load_operand(m, 0, k_offset, inner, i);
            for (uint32_t j = 0; j < m->acc.columns; j++)
                vyre_matrix_mul_add(&m->ctx, m->acc.matrices[i * m->acc.columns + j], left,
                                    rights[j]);
        }
    }
}

// Fills the panels for the offset `next` along K. While those loads are in flight, it multiplies
// the panels for `current`, unless that is VYRE_NO_VALUE.
static void advance(const struct subgroup_matmul *m, vyre_value current, vyre_value next) {
    vyre_prefetch prefetch[] = {fetch(m, 0, next), fetch(m, 1, next)};
    if (current)
        multiply_panels(m, current);
    if (current && m->t.stages == 1)
        vyre_shared_barrier(m->ctx.b);
    for (int s = 0; s < 2; s++)
        vyre_store_panel(&m->ctx, panel_at(m, s, next), prefetch[s]);
    vyre_shared_barrier(m->ctx.b);
}

void vyre_emit_subgroup_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p) {
    struct subgroup_matmul m = {.p = p, .t = choose_tiling(k, p)};
    uint32_t side = k->g->p->target->matrix_size;
    uint32_t tile_sizes[] = {tile_size(&m.t, side, 0), tile_size(&m.t, side, 1)};
    m.ctx = vyre_begin_matrix_kernel(k, p->type, m.t.subgroups[0] * m.t.subgroups[1],
                                     vyre_count_tiles(p, tile_sizes[0], tile_sizes[1]),
                                     shared_units(p, &m.t, side));
    k->layout = "as a product of cooperative matrices";

    vyre_builder *b = k->b;
    vyre_push_digit(b, &m.batch, vyre_place_tile(b, p, tile_sizes, m.firsts), p->batches);
    vyre_value subgroup = m.ctx.subgroup;
    struct vyre_axis_range ranges[2];
    for (int s = 0; s < 2; s++) {
        m.blocks[s] = vyre_mul(b, vyre_take_fixed_digit(b, &subgroup, m.t.subgroups[s]),
                               vyre_u32(b, m.t.block[s]));
        ranges[s] = (struct vyre_axis_range){vyre_scaled(b, m.blocks[s], side, m.firsts[s]),
                                             .extent = p->operands[s].length};
    }
    m.acc = vyre_zero_accumulators(&m.ctx, m.t.block[0], m.t.block[1]);

    vyre_value zero = vyre_u32(b, 0), step = vyre_u32(b, m.t.step * side);
    advance(&m, VYRE_NO_VALUE, zero);
    vyre_value k_offset = vyre_for(b, zero, vyre_extent(b, p->depth), step);
    advance(&m, k_offset, vyre_add(b, k_offset, step));
    vyre_end(b);
    vyre_emit_epilogue(&m.ctx, &m.acc, m.batch, ranges[0], ranges[1]);
}
