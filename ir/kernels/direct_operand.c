// Works out which elements of a direct operand a thread takes, and loads them.
#include "ir/kernels/direct_operand.h"

// The bits of x that a mask selects, side by side.
static vyre_value select_bits(vyre_builder *b, vyre_value x, uint32_t mask) {
    vyre_value selected = vyre_u32(b, 0);
    for (uint32_t weight = 1; mask; mask &= mask - 1, weight *= 2) {
        vyre_value bit = vyre_rem(b, vyre_div(b, x, vyre_u32(b, mask & -mask)), vyre_u32(b, 2));
        selected = vyre_scaled(b, bit, weight, selected);
    }
    return selected;
}

// How many of the numbers that a mask's bits can make are less than x.
static uint32_t rank_among(uint32_t x, uint32_t mask) {
    uint32_t rank = 0;
    for (uint32_t i = 0; i < x; i++)
        rank += (i & ~mask) == 0;
    return rank;
}

struct vyre_direct_operand vyre_describe_direct_operand(const struct vyre_matmul_context *c,
                                                        enum vyre_matrix_use use) {
    const struct vyre_target *target = c->k->g->p->target;
    struct vyre_fragment f = vyre_fragment_in(c, target->fragments[use]);
    uint32_t own = vyre_own_depths(target, use);
    int along = use == VYRE_MATRIX_A;
    struct vyre_direct_operand d = {c, use, VYRE_MATRICES_IN_UNIT * f.count, f.first[!along],
                                    select_bits(c->b, f.first[along], (c->side - 1) & ~own)};
    for (uint32_t i = 0; i < d.count; i++) {
        const uint32_t *offsets = f.offsets[i % f.count];
        d.offsets[i][0] = offsets[!along];
        d.offsets[i][1] = i / f.count * VYRE_HALVES_IN_UNIT / VYRE_MATRICES_IN_UNIT +
                          rank_among(offsets[along], own);
    }
    return d;
}

vyre_prefetch vyre_prefetch_fragments(const struct vyre_direct_operand *d,
                                      const struct vyre_panel_source *source, uint32_t pairs) {
    const struct vyre_matmul_context *c = d->c;
    vyre_builder *b = c->b;
    vyre_prefetch prefetch = {0};
    for (uint32_t i = 0; i < pairs * d->count; i++) {
        const uint32_t *offsets = d->offsets[i % d->count];
        uint32_t down = i / d->count * c->side + offsets[0];
        vyre_value line = vyre_add(b, d->line, vyre_u32(b, down));
        vyre_value along = vyre_scaled(b, d->unit, VYRE_HALVES_IN_UNIT, vyre_u32(b, offsets[1]));
        vyre_value element = source->lines.extent > c->side / 2 || down < c->side / 2
                                 ? vyre_source_element(c, source, line, along, vyre_true(b))
                                 : vyre_const(b, VYRE_F32, 0);
        if (!VYRE_PUSH(&c->k->arena, &prefetch, element))
            vyre_exhausted(b);
    }
    return prefetch;
}

vyre_value vyre_matrix_of_words(const struct vyre_direct_operand *d, const vyre_value *words) {
    return VYRE_EMIT(d->c->b, .op = (vyre_opcode)VYRE_OP_MATRIX_OF, .operands = words,
                     .operand_count = d->count / VYRE_MATRICES_IN_UNIT / 2,
                     VYRE_ATTRS(d->c->type, d->use));
}
