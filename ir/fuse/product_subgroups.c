// A matrix product on cooperative matrices. Each subgroup keeps a block of the result, and the next
// panels of the operands are loaded while it multiplies the current ones.
#include "ir/fuse/matrices.h"
#include "ir/fuse/product.h"

enum {
    ENOUGH_GROUPS = 120,
    MOST_TILINGS = 4,
    WIDEST_BLOCK = 8,
    LONG_STEP = 8,
    FEWEST_LONG_STEPS = 8
};

// Sizes are in matrices.
struct tiling {
    uint32_t subgroups[2], block[2]; // Down and across: in a group, and in each one's block.
    uint32_t step;                   // Of the inner dimension, in a panel.
    uint32_t stages;                 // With two sets of panels, a turn needs one barrier.
};

// The best come first, and smaller ones serve products that those would not fit or spread widely.
static const struct tiling tilings[] = {
    {{2, 2}, {4, 4}, 4, 1}, {{2, 2}, {4, 4}, 2, 2}, {{2, 4}, {4, 4}, 2, 1}, {{2, 4}, {4, 2}, 4, 1},
    {{2, 2}, {2, 4}, 4, 1}, {{2, 2}, {2, 2}, 4, 2}, {{1, 4}, {2, 2}, 4, 1}, {{1, 4}, {1, 1}, 16, 1},
    {{1, 4}, {1, 1}, 8, 1}, {{2, 2}, {1, 1}, 4, 2}, {{1, 4}, {1, 1}, 4, 2}, {{1, 2}, {1, 1}, 4, 2},
    {{1, 1}, {1, 1}, 2, 1},
};

struct multiplier {
    struct vyre_workshop w;
    const struct vyre_product *p;
    struct tiling t;
    struct vyre_index batch;
    vyre_value firsts[2], blocks[2]; // Where the group's tile starts, and the subgroup's in that.
    struct vyre_sums sums;
};

static uint32_t breadth(const struct tiling *t, uint32_t side, int s) {
    return t->subgroups[s] * t->block[s] * side;
}

static struct vyre_panel panel_shape(const struct vyre_product *p, const struct tiling *t,
                                     uint32_t side, int s) {
    uint32_t broad = breadth(t, side, s), deep = t->step * side;
    return p->factors[s].runs_deep ? (struct vyre_panel){.lines = broad, .length = deep}
                                   : (struct vyre_panel){.lines = deep, .length = broad};
}

static uint32_t stage_units(const struct vyre_product *p, const struct tiling *t, uint32_t side) {
    return vyre_panel_units(panel_shape(p, t, side, 0)) +
           vyre_panel_units(panel_shape(p, t, side, 1));
}

static uint32_t pool_units(const struct vyre_product *p, const struct tiling *t, uint32_t side) {
    return VYRE_MAX(t->stages * stage_units(p, t, side),
                    t->subgroups[0] * t->subgroups[1] * vyre_delivery_units(side, t->block[1]));
}

static bool suits(const struct vyre_target *target, const struct vyre_product *p,
                  const struct tiling *t, uint64_t least_groups) {
    uint32_t side = target->matrix_size, rows = breadth(t, side, 0), columns = breadth(t, side, 1);
    return (pool_units(p, t, side) + 1) * VYRE_UNIT_BYTES <= target->max_shared_bytes &&
           t->subgroups[0] * t->subgroups[1] * target->subgroup_size <= target->max_group_size &&
           rows < 2 * VYRE_MAX(p->factors[0].length, side) &&
           columns < 2 * VYRE_MAX(p->factors[1].length, 2 * side) &&
           // Long steps keep more loads in flight, but waste much of a shallow product's last one.
           (t->step <= LONG_STEP || p->depth > FEWEST_LONG_STEPS * t->step * side) &&
           // A CPU's driver takes seconds to compile a large block.
           (!target->is_cpu || t->block[0] * t->block[1] <= 2) &&
           vyre_product_groups(p, rows, columns) >= least_groups;
}

static struct tiling choose_tiling(const struct vyre_fused *k, const struct vyre_product *p) {
    const struct vyre_target *target = k->g->p->target;
    uint64_t most = vyre_product_groups(p, 2 * target->matrix_size, 2 * target->matrix_size);
    uint64_t least_groups = target->is_cpu ? 1 : VYRE_MIN(ENOUGH_GROUPS, most);
    const struct tiling *found[MOST_TILINGS] = {&tilings[VYRE_LEN(tilings) - 1]};
    unsigned count = 0;
    for (size_t i = 0; i < VYRE_LEN(tilings) && count < MOST_TILINGS; i++)
        if (suits(target, p, &tilings[i], least_groups))
            found[count++] = &tilings[i];
    return *found[vyre_tuned_tiling(k, p, count)];
}

// The panel of one side that holds depth `deep`.
static struct vyre_panel panel_at(const struct multiplier *m, int s, vyre_value deep) {
    vyre_builder *b = m->w.b;
    uint32_t side = m->w.side;
    vyre_value turn = vyre_div(b, deep, vyre_u32(b, m->t.step * side));
    struct vyre_panel panel = panel_shape(m->p, &m->t, side, s);
    panel.place =
        vyre_scaled(b, vyre_take_fixed_digit(b, &turn, m->t.stages), stage_units(m->p, &m->t, side),
                    vyre_u32(b, s ? vyre_panel_units(panel_shape(m->p, &m->t, side, 0)) : 0));
    return panel;
}

static vyre_cargo fetch(const struct multiplier *m, int s, vyre_value deep) {
    const struct vyre_factor *factor = &m->p->factors[s];
    struct vyre_cut inner = {deep, vyre_extent(m->w.b, m->p->depth), m->p->depth};
    struct vyre_cut outer = {m->firsts[s], VYRE_NO_VALUE, factor->length};
    struct vyre_patch patch = {factor->operand, m->batch, factor->runs_deep ? outer : inner,
                               factor->runs_deep ? inner : outer, factor->runs_deep == (s == 1)};
    return vyre_fetch_panel(&m->w, panel_at(m, s, deep), &patch);
}

static vyre_value load_factor(const struct multiplier *m, int s, vyre_value deep, uint32_t inner,
                              uint32_t outer) {
    vyre_builder *b = m->w.b;
    bool runs_deep = m->p->factors[s].runs_deep;
    vyre_value broad = vyre_add(b, m->blocks[s], vyre_u32(b, outer)), down = vyre_u32(b, inner);
    vyre_value line = vyre_mul(b, runs_deep ? broad : down, vyre_u32(b, m->w.side));
    vyre_value unit =
        vyre_mul(b, runs_deep ? down : broad, vyre_u32(b, m->w.side / VYRE_HALVES_IN_UNIT));
    return vyre_load_factor(&m->w, panel_at(m, s, deep), line, unit,
                            s ? VYRE_MATRIX_B : VYRE_MATRIX_A, runs_deep == (s == 1));
}

static void multiply_panels(const struct multiplier *m, vyre_value deep) {
    for (uint32_t inner = 0; inner < m->t.step; inner++) {
        vyre_value rights[WIDEST_BLOCK];
        for (uint32_t j = 0; j < m->sums.columns; j++)
            rights[j] = load_factor(m, 1, deep, inner, j);
        for (uint32_t i = 0; i < m->sums.rows; i++) {
            vyre_value left = load_factor(m, 0, deep, inner, i);
            for (uint32_t j = 0; j < m->sums.columns; j++)
                vyre_add_product(&m->w, m->sums.matrices[i * m->sums.columns + j], left, rights[j]);
        }
    }
}

// Fills the panels for depth `next`, and meanwhile multiplies those for `current`, if that is set.
static void advance(const struct multiplier *m, vyre_value current, vyre_value next) {
    vyre_cargo cargo[] = {fetch(m, 0, next), fetch(m, 1, next)};
    if (current)
        multiply_panels(m, current);
    if (current && m->t.stages == 1)
        vyre_shared_barrier(m->w.b);
    for (int s = 0; s < 2; s++)
        vyre_put_panel(&m->w, panel_at(m, s, next), cargo[s]);
    vyre_shared_barrier(m->w.b);
}

void vyre_multiply_by_subgroups(struct vyre_fused *k, const struct vyre_product *p) {
    struct multiplier m = {.p = p, .t = choose_tiling(k, p)};
    uint32_t side = k->g->p->target->matrix_size;
    uint32_t breadths[] = {breadth(&m.t, side, 0), breadth(&m.t, side, 1)};
    m.w = vyre_open_workshop(k, p->type, m.t.subgroups[0] * m.t.subgroups[1],
                             vyre_product_groups(p, breadths[0], breadths[1]),
                             pool_units(p, &m.t, side));
    k->layout = "as a product of cooperative matrices";

    vyre_builder *b = k->b;
    vyre_push_digit(b, &m.batch, vyre_place_tile(b, p, breadths, m.firsts), p->batches);
    vyre_value subgroup = m.w.subgroup;
    struct vyre_cut cuts[2];
    for (int s = 0; s < 2; s++) {
        m.blocks[s] = vyre_mul(b, vyre_take_fixed_digit(b, &subgroup, m.t.subgroups[s]),
                               vyre_u32(b, m.t.block[s]));
        cuts[s] = (struct vyre_cut){vyre_scaled(b, m.blocks[s], side, m.firsts[s]),
                                    .extent = p->factors[s].length};
    }
    m.sums = vyre_start_sums(&m.w, m.t.block[0], m.t.block[1]);

    vyre_value zero = vyre_u32(b, 0), step = vyre_u32(b, m.t.step * side);
    advance(&m, VYRE_NO_VALUE, zero);
    vyre_value deep = vyre_for(b, zero, vyre_extent(b, p->depth), step);
    advance(&m, deep, vyre_add(b, deep, step));
    vyre_end(b);
    vyre_deliver_sums(&m.w, &m.sums, m.batch, cuts[0], cuts[1]);
}
