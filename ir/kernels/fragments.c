// Moves elements between cooperative matrices and the threads' own registers.
#include "ir/kernels/fragments.h"

#define EMIT(c, id, ...) VYRE_EMIT((c)->b, .op = (vyre_opcode)VYRE_OP_##id, __VA_ARGS__)

struct vyre_fragment vyre_fragment_in(const struct vyre_matmul_context *c,
                                      struct vyre_fragment_layout layout) {
    vyre_builder *b = c->b;
    struct vyre_fragment f = {c->side * c->side / c->lanes, {vyre_u32(b, 0), vyre_u32(b, 0)}};
    unsigned side_bits = vyre_log2_up(c->side), element_bits = vyre_log2_up(f.count);
    for (uint32_t i = 0; i < f.count; i++) {
        uint32_t place = 0;
        for (unsigned j = 0; j < element_bits; j++)
            place |= (i >> j & 1) << layout.bits[j];
        f.offsets[i][0] = place >> side_bits;
        f.offsets[i][1] = place & (c->side - 1);
    }

    // Bits that stay neighbours on one axis are taken together.
    vyre_value lane = c->lane;
    for (unsigned j = element_bits, end = j + 1; j < 2 * side_bits; j = end++) {
        while (end < 2 * side_bits && layout.bits[end] == layout.bits[end - 1] + 1 &&
               layout.bits[end] != side_bits)
            end++;
        bool is_column = layout.bits[j] < side_bits;
        f.first[is_column] =
            vyre_scaled(b, vyre_take_fixed_digit(b, &lane, 1U << (end - j)),
                        1U << (layout.bits[j] - (is_column ? 0 : side_bits)), f.first[is_column]);
        f.row_lanes |= is_column ? ((1U << end) - (1U << j)) >> element_bits : 0;
    }
    return f;
}

struct vyre_fragment_access vyre_access_fragments(const struct vyre_matmul_context *c,
                                                  uint32_t offset) {
    static const struct vyre_fragment_layout by_rows = {{0, 1, 2, 3, 4, 5, 6, 7}};
    const struct vyre_target *target = c->k->g->p->target;
    if (vyre_converts_in_registers(target))
        return (struct vyre_fragment_access){
            c, vyre_fragment_in(c, target->fragments[VYRE_MATRIX_ACCUMULATOR])};
    return (struct vyre_fragment_access){
        c, vyre_fragment_in(c, by_rows),
        vyre_scaled(c->b, c->subgroup, vyre_strip_units(c->side, 1), vyre_u32(c->b, offset))};
}

static uint32_t scratch_pitch(const struct vyre_fragment_access *f) {
    return vyre_strip_units(f->c->side, 1) / f->c->side;
}

// Word i of the thread's own in the scratch, where a word holds `each` elements.
static vyre_value scratch_word(const struct vyre_fragment_access *f, uint32_t i, uint32_t each) {
    vyre_builder *b = f->c->b;
    const vyre_value *first = f->fragment.first;
    vyre_value run = vyre_div(b, first[1], vyre_u32(b, f->fragment.count));
    return vyre_scaled(b, vyre_scaled(b, first[0], scratch_pitch(f), f->scratch),
                       VYRE_WORDS_IN_UNIT,
                       vyre_scaled(b, run, f->fragment.count / each, vyre_u32(b, i)));
}

void vyre_read_fragment(const struct vyre_fragment_access *f, vyre_value acc,
                        vyre_value *elements) {
    const struct vyre_matmul_context *c = f->c;
    if (!f->scratch) {
        for (uint32_t i = 0; i < f->fragment.count; i++)
            elements[i] = EMIT(c, MATRIX_ELEMENT, VYRE_VALUES(acc), VYRE_ATTRS(i));
        return;
    }
    vyre_store_accumulator(c, acc, f->scratch, scratch_pitch(f));
    vyre_subgroup_barrier(c);
    for (uint32_t i = 0; i < f->fragment.count; i++)
        elements[i] =
            vyre_bitcast(c->b, VYRE_F32, vyre_load(c->b, c->shared, scratch_word(f, i, 1)));
    vyre_subgroup_barrier(c);
}

static vyre_value through_scratch(const struct vyre_fragment_access *f, vyre_type type,
                                  enum vyre_matrix_use use, const vyre_value *words) {
    const struct vyre_matmul_context *c = f->c;
    uint32_t each = type == VYRE_F32 ? 1 : 2;
    for (uint32_t i = 0; i < f->fragment.count / each; i++)
        vyre_store(c->b, c->shared, scratch_word(f, i, each), words[i]);
    vyre_subgroup_barrier(c);
    vyre_value matrix = EMIT(c, MATRIX_LOAD, VYRE_VALUES(c->shared, f->scratch),
                             VYRE_ATTRS(scratch_pitch(f), false, type, use));
    vyre_subgroup_barrier(c);
    return matrix;
}

vyre_value vyre_accumulator_of(const struct vyre_fragment_access *f, const vyre_value *elements) {
    if (!f->scratch)
        return EMIT(f->c, MATRIX_OF, .operands = elements, .operand_count = f->fragment.count,
                    VYRE_ATTRS(VYRE_F32, VYRE_MATRIX_ACCUMULATOR));
    vyre_value words[VYRE_LARGEST_FRAGMENT] = {0};
    for (uint32_t i = 0; i < f->fragment.count; i++)
        words[i] = vyre_bitcast(f->c->b, VYRE_U32, elements[i]);
    return through_scratch(f, VYRE_F32, VYRE_MATRIX_ACCUMULATOR, words);
}

// Which of an accumulator's elements lies where a left operand's element i does.
static uint32_t same_place(const struct vyre_fragment_access *f, uint32_t i) {
    const struct vyre_fragment_layout *layouts = f->c->k->g->p->target->fragments;
    unsigned bits = vyre_log2_up(f->fragment.count), same = 0;
    for (unsigned j = 0; j < bits; j++)
        for (unsigned l = 0; l < bits; l++)
            if (layouts[VYRE_MATRIX_A].bits[j] == layouts[VYRE_MATRIX_ACCUMULATOR].bits[l])
                same |= (i >> j & 1) << l;
    return same;
}

// Adds half of bf16's last place to the magnitude, so that cutting off the low bits rounds it.
static vyre_value ready_to_cut(vyre_builder *b, vyre_value x, enum vyre_rounding rounding) {
    vyre_value bits = vyre_bitcast(b, VYRE_U32, x);
    if (rounding == VYRE_TIES_AWAY_LOSING_NAN)
        return vyre_add(b, bits, vyre_u32(b, 0x8000));
    vyre_value power = vyre_bitcast(b, VYRE_F32, vyre_and(b, bits, vyre_u32(b, 0xff800000)));
    return vyre_bitcast(b, VYRE_U32, vyre_fma(b, power, vyre_float(b, 0x1p-8), x));
}

static vyre_value pack(const struct vyre_matmul_context *c, vyre_value low, vyre_value high,
                       enum vyre_rounding rounding) {
    vyre_builder *b = c->b;
    if (c->type != VYRE_BF16 || rounding == VYRE_TIES_TO_EVEN)
        return vyre_pack_pair(c, low, high);
    low = vyre_shr(b, ready_to_cut(b, low, rounding), vyre_u32(b, 16));
    return vyre_or(b, low, vyre_and(b, ready_to_cut(b, high, rounding), vyre_u32(b, 0xffff0000)));
}

vyre_value vyre_left_operand_of(const struct vyre_fragment_access *f, const vyre_value *elements,
                                enum vyre_rounding rounding) {
    vyre_value words[VYRE_LARGEST_FRAGMENT / 2] = {0};
    for (uint32_t i = 0; i < f->fragment.count; i += 2)
        words[i / 2] = pack(f->c, elements[f->scratch ? i : same_place(f, i)],
                            elements[f->scratch ? i + 1 : same_place(f, i + 1)], rounding);
    if (f->scratch)
        return through_scratch(f, f->c->type, VYRE_MATRIX_A, words);
    return EMIT(f->c, MATRIX_OF, .operands = words, .operand_count = f->fragment.count / 2,
                VYRE_ATTRS(f->c->type, VYRE_MATRIX_A));
}

vyre_value vyre_reduce_along_row(const struct vyre_fragment_access *f, vyre_opcode op,
                                 vyre_value x) {
    for (uint32_t bit = 1; bit < f->c->lanes; bit *= 2)
        if (f->fragment.row_lanes & bit)
            x = vyre_binary(f->c->b, op, x,
                            EMIT(f->c, SHUFFLE_XOR, VYRE_VALUES(x), VYRE_ATTRS(bit)));
    return x;
}
