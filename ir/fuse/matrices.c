// Moves panels into shared memory, matrices out of it, and sums on to what uses them.
#include "ir/fuse/matrices.h"

enum { RUN = VYRE_HALVES_IN_UNIT, WIDEST_STRIP = 4 };

#define EMIT(w, id, ...) VYRE_EMIT((w)->b, .op = (vyre_opcode)VYRE_OP_##id, __VA_ARGS__)

struct vyre_workshop vyre_open_workshop(struct vyre_fused *k, vyre_type type, uint32_t subgroups,
                                        uint64_t groups, uint32_t pool_units) {
    const struct vyre_target *target = k->g->p->target;
    struct vyre_workshop w = {k,
                              NULL,
                              type,
                              target->matrix_size,
                              target->subgroup_size,
                              subgroups * target->subgroup_size};
    vyre_begin_kernel(k, w.threads, groups);
    w.b = k->b;
    w.pool = vyre_shared_raw(w.b, VYRE_U32, (int64_t)pool_units * VYRE_WORDS_IN_UNIT);
    w.subgroup = vyre_local_id(w.b, 0);
    w.lane = vyre_take_fixed_digit(w.b, &w.subgroup, w.lanes);
    return w;
}

// The unit of a panel that a thread moves in one turn, and whether there is one.
struct copy_slot {
    vyre_value line, unit, exists;
};

static uint32_t turns(const struct vyre_workshop *w, struct vyre_panel panel) {
    return (uint32_t)vyre_div_up(panel.lines * panel.length / RUN, w->threads);
}

static struct copy_slot errand(const struct vyre_workshop *w, struct vyre_panel panel,
                               uint32_t turn) {
    vyre_builder *b = w->b;
    uint32_t units = panel.length / RUN;
    // Where it can, a thread keeps its unit and moves down by a constant, which costs no register.
    bool regular = w->threads % units == 0;
    struct copy_slot e = {
        .line = vyre_add(b, vyre_local_id(b, 0), vyre_u32(b, regular ? 0 : turn * w->threads))};
    e.unit = vyre_take_fixed_digit(b, &e.line, units);
    e.line = vyre_add(b, e.line, vyre_u32(b, regular ? turn * w->threads / units : 0));
    e.exists = vyre_lt(b, e.line, vyre_u32(b, panel.lines));
    return e;
}

static vyre_value within(vyre_builder *b, vyre_value place, struct vyre_cut cut) {
    return cut.limit ? vyre_lt(b, place, cut.limit) : vyre_true(b);
}

vyre_cargo vyre_fetch_panel(const struct vyre_workshop *w, struct vyre_panel panel,
                            const struct vyre_patch *patch) {
    vyre_builder *b = w->b;
    vyre_cargo cargo = {0};
    for (uint32_t i = 0; i < turns(w, panel) * RUN; i++) {
        struct copy_slot e = errand(w, panel, i / RUN);
        struct vyre_digit digits[] = {
            {vyre_add(b, patch->lines.first, e.line), patch->lines.extent},
            {vyre_add(b, patch->along.first, vyre_scaled(b, e.unit, RUN, vyre_u32(b, i % RUN))),
             patch->along.extent}};
        struct vyre_index at = patch->outer;
        for (int j = 0; j < 2; j++)
            vyre_push_digit(b, &at, digits[j ^ patch->transposed].value,
                            digits[j ^ patch->transposed].extent);
        at.needed = vyre_and(b, e.exists,
                             vyre_and(b, within(b, digits[0].value, patch->lines),
                                      within(b, digits[1].value, patch->along)));
        vyre_value x = vyre_element(w->k, patch->array, at);
        if (!VYRE_PUSH(&w->k->arena, &cargo, vyre_where(b, at.needed, x, vyre_float(b, 0))))
            vyre_exhausted(b);
    }
    return cargo;
}

void vyre_put_unit(const struct vyre_workshop *w, vyre_value place, const vyre_value *values,
                   vyre_value condition) {
    vyre_builder *b = w->b;
    for (uint32_t word = 0; word < VYRE_WORDS_IN_UNIT; word++) {
        vyre_value low = EMIT(w, NARROW, VYRE_VALUES(values[2 * word]), VYRE_ATTRS(w->type));
        vyre_value high = EMIT(w, NARROW, VYRE_VALUES(values[2 * word + 1]), VYRE_ATTRS(w->type));
        vyre_store_if(b, w->pool, vyre_scaled(b, place, VYRE_WORDS_IN_UNIT, vyre_u32(b, word)),
                      EMIT(w, PACK, VYRE_VALUES(low, high)), condition);
    }
}

static vyre_value place_in(vyre_builder *b, struct vyre_panel panel, vyre_value line,
                           vyre_value unit) {
    return vyre_add(b, panel.place, vyre_scaled(b, line, vyre_panel_pitch(panel.length), unit));
}

void vyre_put_panel(const struct vyre_workshop *w, struct vyre_panel panel, vyre_cargo cargo) {
    for (uint32_t turn = 0; turn < cargo.count / RUN; turn++) {
        struct copy_slot e = errand(w, panel, turn);
        vyre_put_unit(w, place_in(w->b, panel, e.line, e.unit), &cargo.items[turn * RUN], e.exists);
    }
}

vyre_value vyre_load_factor(const struct vyre_workshop *w, struct vyre_panel panel, vyre_value line,
                            vyre_value unit, enum vyre_matrix_use use, bool by_columns) {
    return EMIT(w, MATRIX_LOAD, VYRE_VALUES(w->pool, place_in(w->b, panel, line, unit)),
                VYRE_ATTRS(vyre_panel_pitch(panel.length), by_columns, w->type, use));
}

struct vyre_sums vyre_start_sums(const struct vyre_workshop *w, uint32_t rows, uint32_t columns) {
    struct vyre_sums sums = {rows, columns};
    for (uint32_t i = 0; i < rows * columns; i++)
        sums.matrices[i] = EMIT(w, MATRIX, .operand_count = 0);
    return sums;
}

void vyre_add_product(const struct vyre_workshop *w, vyre_value sums, vyre_value left,
                      vyre_value right) {
    EMIT(w, MATRIX_MUL_ADD, VYRE_VALUES(sums, left, right));
}

void vyre_store_sums(const struct vyre_workshop *w, vyre_value sums, vyre_type type,
                     vyre_value place, uint32_t pitch) {
    EMIT(w, MATRIX_STORE, VYRE_VALUES(w->pool, place, sums), VYRE_ATTRS(pitch, type));
}

void vyre_subgroup_barrier(const struct vyre_workshop *w) {
    EMIT(w, BARRIER, VYRE_ATTRS(VYRE_SUBGROUP_BARRIER));
}

// Sums leave a strip at a time: one matrix high, and this many wide.
static uint32_t strip_width(uint32_t columns) {
    uint32_t width = WIDEST_STRIP;
    while (columns % width)
        width--;
    return width;
}

uint32_t vyre_delivery_units(uint32_t side, uint32_t columns) {
    return side * (strip_width(columns) * side / VYRE_WORDS_IN_UNIT + 1);
}

// A loop with a choice in it, so that the members' code is there once.
static vyre_value open_strip_loop(const struct vyre_workshop *w, const struct vyre_sums *sums,
                                  vyre_value place, uint32_t pitch) {
    vyre_builder *b = w->b;
    uint32_t width = strip_width(sums->columns), count = sums->rows * sums->columns / width;
    vyre_value strip = vyre_for(b, vyre_u32(b, 0), vyre_u32(b, count), vyre_u32(b, 1));
    for (uint32_t i = 0; i < count; i++) {
        vyre_if(b, vyre_eq(b, strip, vyre_u32(b, i)));
        for (uint32_t j = 0; j < width; j++)
            vyre_store_sums(w, sums->matrices[i * width + j], VYRE_F32,
                            vyre_add(b, place, vyre_u32(b, j * w->side / VYRE_WORDS_IN_UNIT)),
                            pitch);
        vyre_end(b);
    }
    vyre_subgroup_barrier(w);
    return strip;
}

void vyre_deliver_sums(const struct vyre_workshop *w, const struct vyre_sums *sums,
                       struct vyre_index outer, struct vyre_cut rows, struct vyre_cut columns) {
    vyre_builder *b = w->b;
    uint32_t width = strip_width(sums->columns) * w->side;
    uint32_t units = vyre_delivery_units(w->side, sums->columns), pitch = units / w->side;
    uint32_t each = w->side * width / w->lanes;
    uint32_t run = vyre_aligned_lanes(VYRE_MIN(each & -each, RUN), columns.extent);
    vyre_value place = vyre_mul(b, w->subgroup, vyre_u32(b, units));
    vyre_value down = open_strip_loop(w, sums, place, pitch);
    vyre_value over = vyre_take_fixed_digit(b, &down, sums->columns * w->side / width);

    vyre_writes writes = {0};
    for (uint32_t i = 0; i < each; i++) {
        vyre_value row = vyre_add(b, w->lane, vyre_u32(b, i / run * w->lanes));
        vyre_value column =
            vyre_scaled(b, vyre_take_fixed_digit(b, &row, width / run), run, vyre_u32(b, i % run));
        vyre_value word =
            vyre_scaled(b, vyre_scaled(b, row, pitch, place), VYRE_WORDS_IN_UNIT, column);
        w->k->anchors[w->k->group->members.items[0]] =
            vyre_bitcast(b, VYRE_F32, vyre_load(b, w->pool, word));
        struct vyre_index at = outer;
        vyre_push_bounded(b, &at, vyre_add(b, rows.first, vyre_scaled(b, down, w->side, row)),
                          rows.extent);
        vyre_push_bounded(b, &at, vyre_add(b, columns.first, vyre_scaled(b, over, width, column)),
                          columns.extent);
        vyre_compute_members(w->k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(w->k, &writes);
    vyre_subgroup_barrier(w);
    vyre_end(b);
}
