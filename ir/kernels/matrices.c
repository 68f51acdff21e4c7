// Copies panels into shared memory, and loads matrices from them.
#include "ir/kernels/matrices.h"

#include "ir/kernels/evaluate.h"
#include "ir/kernels/prologue.h"

enum { RUN = VYRE_HALVES_IN_UNIT };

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

vyre_value vyre_in_range(vyre_builder *b, vyre_value offset, struct vyre_axis_range range) {
    return range.limit ? vyre_lt(b, offset, range.limit) : vyre_true(b);
}

vyre_value vyre_source_element(const struct vyre_matmul_context *c,
                               const struct vyre_panel_source *source, vyre_value line,
                               vyre_value along, vyre_value needed) {
    vyre_builder *b = c->b;
    struct vyre_digit digits[] = {{vyre_add(b, source->lines.first, line), source->lines.extent},
                                  {vyre_add(b, source->along.first, along), source->along.extent}};
    struct vyre_index at = source->outer;
    for (int j = 0; j < 2; j++)
        vyre_push_digit(b, &at, digits[j ^ source->transposed].value,
                        digits[j ^ source->transposed].extent);
    at.needed = vyre_and(b, needed,
                         vyre_and(b, vyre_in_range(b, digits[0].value, source->lines),
                                  vyre_in_range(b, digits[1].value, source->along)));
    return vyre_where(b, at.needed, vyre_element(c->k, source->array, at), vyre_float(b, 0));
}

vyre_value vyre_pack_pair(const struct vyre_matmul_context *c, vyre_value low, vyre_value high) {
    low = EMIT(c, NARROW, VYRE_VALUES(low), VYRE_ATTRS(c->type));
    high = EMIT(c, NARROW, VYRE_VALUES(high), VYRE_ATTRS(c->type));
    return EMIT(c, PACK, VYRE_VALUES(low, high));
}

vyre_prefetch vyre_prefetch_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                  const struct vyre_panel_source *source) {
    vyre_builder *b = c->b;
    vyre_prefetch prefetch = {0};
    for (uint32_t i = 0; i < copy_rounds(c, panel) * RUN; i++) {
        struct copy_slot slot = copy_slot_of(c, panel, i / RUN);
        vyre_value along = vyre_scaled(b, slot.unit, RUN, vyre_u32(b, i % RUN));
        if (!VYRE_PUSH(&c->k->arena, &prefetch,
                       vyre_source_element(c, source, slot.line, along, slot.exists)))
            vyre_exhausted(b);
    }
    return prefetch;
}

vyre_prefetch vyre_pack_prefetch(const struct vyre_matmul_context *c, vyre_prefetch elements) {
    elements.count /= 2;
    for (size_t i = 0; i < elements.count; i++)
        elements.items[i] = vyre_pack_pair(c, elements.items[2 * i], elements.items[2 * i + 1]);
    return elements;
}

static vyre_value offset_in(vyre_builder *b, struct vyre_panel panel, vyre_value line,
                            vyre_value unit) {
    return vyre_add(b, panel.offset, vyre_scaled(b, line, vyre_matrix_pitch(panel), unit));
}

vyre_value vyre_word_in_panel(vyre_builder *b, struct vyre_panel panel, vyre_value line,
                              vyre_value unit, uint32_t i) {
    return vyre_scaled(b, offset_in(b, panel, line, unit), VYRE_WORDS_IN_UNIT, vyre_u32(b, i));
}

void vyre_store_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                      vyre_prefetch words) {
    struct vyre_panel joined = {.length = panel.length * VYRE_MAX(panel.interleaved, 1)};
    joined.lines = panel.lines * panel.length / joined.length;
    for (uint32_t i = 0; i < words.count; i++) {
        struct copy_slot slot = copy_slot_of(c, joined, i / VYRE_WORDS_IN_UNIT);
        vyre_value word =
            vyre_word_in_panel(c->b, panel, slot.line, slot.unit, i % VYRE_WORDS_IN_UNIT);
        vyre_store_if(c->b, c->shared, word, words.items[i], slot.exists);
    }
}

vyre_value vyre_load_matrix(const struct vyre_matmul_context *c, struct vyre_panel panel,
                            vyre_value line, vyre_value unit, enum vyre_matrix_use use,
                            bool column_major) {
    return EMIT(c, MATRIX_LOAD, VYRE_VALUES(c->shared, offset_in(c->b, panel, line, unit)),
                VYRE_ATTRS(vyre_matrix_pitch(panel), column_major, c->type, use));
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

void vyre_store_accumulator(const struct vyre_matmul_context *c, vyre_value acc, vyre_value offset,
                            uint32_t pitch) {
    EMIT(c, MATRIX_STORE, VYRE_VALUES(c->shared, offset, acc), VYRE_ATTRS(pitch));
}

void vyre_subgroup_barrier(const struct vyre_matmul_context *c) {
    EMIT(c, BARRIER, VYRE_ATTRS(VYRE_SUBGROUP_BARRIER));
}
