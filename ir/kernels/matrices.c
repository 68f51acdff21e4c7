// Copies panels into shared memory, loads matrices from them, and writes the epilogue.
#include "ir/kernels/matrices.h"

#include "ir/kernels/evaluate.h"
#include "ir/kernels/prologue.h"

enum { RUN = VYRE_HALVES_IN_UNIT, WIDEST_STRIP = 4 };

#define EMIT(c, id, ...) VYRE_EMIT((c)->b, .op = (vyre_opcode)VYRE_OP_##id, __VA_ARGS__)

struct vyre_matmul_context vyre_begin_matrix_kernel(struct vyre_emitter *k, vyre_type type,
                                                    uint32_t subgroups, uint64_t groups,
                                                    uint32_t shared_units) {
    const struct vyre_target *target = k->g->p->target;
    struct vyre_matmul_context c = {k,
                                    NULL,
                                    type,
                                    target->matrix_size,
                                    target->subgroup_size,
                                    subgroups * target->subgroup_size};
    vyre_begin_kernel(k, c.threads, groups);
    c.b = k->b;
    c.shared = vyre_shared_raw(c.b, VYRE_U32, (int64_t)shared_units * VYRE_WORDS_IN_UNIT);
    c.subgroup = vyre_local_id(c.b, 0);
    c.lane = vyre_take_fixed_digit(c.b, &c.subgroup, c.lanes);
    return c;
}

// The unit of a panel that a thread copies in one round. In the last round it may have none.
struct copy_slot {
    vyre_value line, unit, exists;
};

static uint32_t copy_rounds(const struct vyre_matmul_context *c, struct vyre_panel panel) {
    return (uint32_t)vyre_div_up(panel.lines * panel.length / RUN, c->threads);
}

static struct copy_slot copy_slot_of(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                     uint32_t round) {
    vyre_builder *b = c->b;
    uint32_t units = panel.length / RUN;
    // If the threads cover whole lines, each keeps its unit and moves down by a constant in each
    // round, which costs no register.
    bool regular = c->threads % units == 0;
    struct copy_slot slot = {
        .line = vyre_add(b, vyre_local_id(b, 0), vyre_u32(b, regular ? 0 : round * c->threads))};
    slot.unit = vyre_take_fixed_digit(b, &slot.line, units);
    slot.line = vyre_add(b, slot.line, vyre_u32(b, regular ? round * c->threads / units : 0));
    slot.exists = vyre_lt(b, slot.line, vyre_u32(b, panel.lines));
    return slot;
}

static vyre_value in_range(vyre_builder *b, vyre_value offset, struct vyre_axis_range range) {
    return range.limit ? vyre_lt(b, offset, range.limit) : vyre_true(b);
}

vyre_prefetch vyre_prefetch_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                  const struct vyre_panel_source *source) {
    vyre_builder *b = c->b;
    vyre_prefetch prefetch = {0};
    for (uint32_t i = 0; i < copy_rounds(c, panel) * RUN; i++) {
        struct copy_slot slot = copy_slot_of(c, panel, i / RUN);
        struct vyre_digit digits[] = {
            {vyre_add(b, source->lines.first, slot.line), source->lines.extent},
            {vyre_add(b, source->along.first, vyre_scaled(b, slot.unit, RUN, vyre_u32(b, i % RUN))),
             source->along.extent}};
        struct vyre_index at = source->outer;
        for (int j = 0; j < 2; j++)
            vyre_push_digit(b, &at, digits[j ^ source->transposed].value,
                            digits[j ^ source->transposed].extent);
        at.needed = vyre_and(b, slot.exists,
                             vyre_and(b, in_range(b, digits[0].value, source->lines),
                                      in_range(b, digits[1].value, source->along)));
        vyre_value x = vyre_element(c->k, source->array, at);
        if (!VYRE_PUSH(&c->k->arena, &prefetch, vyre_where(b, at.needed, x, vyre_float(b, 0))))
            vyre_exhausted(b);
    }
    return prefetch;
}

void vyre_store_unit(const struct vyre_matmul_context *c, vyre_value offset,
                     const vyre_value *values, vyre_value condition) {
    vyre_builder *b = c->b;
    for (uint32_t word = 0; word < VYRE_WORDS_IN_UNIT; word++) {
        vyre_value low = EMIT(c, NARROW, VYRE_VALUES(values[2 * word]), VYRE_ATTRS(c->type));
        vyre_value high = EMIT(c, NARROW, VYRE_VALUES(values[2 * word + 1]), VYRE_ATTRS(c->type));
        vyre_store_if(b, c->shared, vyre_scaled(b, offset, VYRE_WORDS_IN_UNIT, vyre_u32(b, word)),
                      EMIT(c, PACK, VYRE_VALUES(low, high)), condition);
    }
}

static vyre_value offset_in(vyre_builder *b, struct vyre_panel panel, vyre_value line,
                            vyre_value unit) {
    return vyre_add(b, panel.offset, vyre_scaled(b, line, vyre_panel_pitch(panel.length), unit));
}

void vyre_store_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                      vyre_prefetch prefetch) {
    for (uint32_t round = 0; round < prefetch.count / RUN; round++) {
        struct copy_slot slot = copy_slot_of(c, panel, round);
        vyre_store_unit(c, offset_in(c->b, panel, slot.line, slot.unit),
                        &prefetch.items[round * RUN], slot.exists);
    }
}

vyre_value vyre_load_matrix(const struct vyre_matmul_context *c, struct vyre_panel panel,
                            vyre_value line, vyre_value unit, enum vyre_matrix_use use,
                            bool column_major) {
    return EMIT(c, MATRIX_LOAD, VYRE_VALUES(c->shared, offset_in(c->b, panel, line, unit)),
                VYRE_ATTRS(vyre_panel_pitch(panel.length), column_major, c->type, use));
}

struct vyre_accumulators vyre_zero_accumulators(const struct vyre_matmul_context *c, uint32_t rows,
                                                uint32_t columns) {
    struct vyre_accumulators acc = {rows, columns};
    for (uint32_t i = 0; i < rows * columns; i++)
        acc.matrices[i] = EMIT(c, MATRIX, .operand_count = 0);
    return acc;
}

void vyre_matrix_mul_add(const struct vyre_matmul_context *c, vyre_value acc, vyre_value left,
                         vyre_value right) {
    EMIT(c, MATRIX_MUL_ADD, VYRE_VALUES(acc, left, right));
}

void vyre_store_accumulator(const struct vyre_matmul_context *c, vyre_value acc, vyre_type type,
                            vyre_value offset, uint32_t pitch) {
    EMIT(c, MATRIX_STORE, VYRE_VALUES(c->shared, offset, acc), VYRE_ATTRS(pitch, type));
}

void vyre_subgroup_barrier(const struct vyre_matmul_context *c) {
    EMIT(c, BARRIER, VYRE_ATTRS(VYRE_SUBGROUP_BARRIER));
}

// The epilogue takes the accumulators a strip at a time. A strip is one matrix high, and this many
// wide.
static uint32_t strip_width(uint32_t columns) {
    uint32_t width = WIDEST_STRIP;
    while (columns % width)
        width--;
    return width;
}

uint32_t vyre_epilogue_units(uint32_t side, uint32_t columns) {
    return side * (strip_width(columns) * side / VYRE_WORDS_IN_UNIT + 1);
}

// Opens a loop that stores one strip to shared memory in each iteration. Accumulators cannot be
// indexed, so a chain of `if`s picks the strip. With a loop, the kernel has the members' code only
// once.
static vyre_value open_strip_loop(const struct vyre_matmul_context *c,
                                  const struct vyre_accumulators *acc, vyre_value offset,
                                  uint32_t pitch) {
    vyre_builder *b = c->b;
    uint32_t width = strip_width(acc->columns), count = acc->rows * acc->columns / width;
    vyre_value strip = vyre_for(b, vyre_u32(b, 0), vyre_u32(b, count), vyre_u32(b, 1));
    for (uint32_t i = 0; i < count; i++) {
        vyre_if(b, vyre_eq(b, strip, vyre_u32(b, i)));
        for (uint32_t j = 0; j < width; j++)
            vyre_store_accumulator(
                c, acc->matrices[i * width + j], VYRE_F32,
                vyre_add(b, offset, vyre_u32(b, j * c->side / VYRE_WORDS_IN_UNIT)), pitch);
        vyre_end(b);
    }
    vyre_subgroup_barrier(c);
    return strip;
}

void vyre_emit_epilogue(const struct vyre_matmul_context *c, const struct vyre_accumulators *acc,
                        struct vyre_index outer, struct vyre_axis_range rows,
                        struct vyre_axis_range columns) {
    vyre_builder *b = c->b;
    uint32_t width = strip_width(acc->columns) * c->side;
    uint32_t units = vyre_epilogue_units(c->side, acc->columns), pitch = units / c->side;
    uint32_t each = c->side * width / c->lanes;
    uint32_t run = vyre_aligned_lanes(VYRE_MIN(each & -each, RUN), columns.extent);
    vyre_value offset = vyre_mul(b, c->subgroup, vyre_u32(b, units));
    vyre_value down = open_strip_loop(c, acc, offset, pitch);
    vyre_value over = vyre_take_fixed_digit(b, &down, acc->columns * c->side / width);

    vyre_writes writes = {0};
    for (uint32_t i = 0; i < each; i++) {
        vyre_value row = vyre_add(b, c->lane, vyre_u32(b, i / run * c->lanes));
        vyre_value column =
            vyre_scaled(b, vyre_take_fixed_digit(b, &row, width / run), run, vyre_u32(b, i % run));
        vyre_value word =
            vyre_scaled(b, vyre_scaled(b, row, pitch, offset), VYRE_WORDS_IN_UNIT, column);
        c->k->results[c->k->fusion->members.items[0]] =
            vyre_bitcast(b, VYRE_F32, vyre_load(b, c->shared, word));
        struct vyre_index at = outer;
        vyre_push_bounded(b, &at, vyre_add(b, rows.first, vyre_scaled(b, down, c->side, row)),
                          rows.extent);
        vyre_push_bounded(b, &at, vyre_add(b, columns.first, vyre_scaled(b, over, width, column)),
                          columns.extent);
        vyre_compute_members(c->k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(c->k, &writes);
    vyre_subgroup_barrier(c);
    vyre_end(b);
}
