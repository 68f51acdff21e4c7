// Chooses a matrix product's layout, and the order of its tiles.
#include "ir/fuse/product.h"

unsigned vyre_tuned_tiling(const struct vyre_fused *k, const struct vyre_product *p,
                           unsigned count) {
    const struct vyre_target *target = k->g->p->target;
    if (!target->choose_tiling || count < 2)
        return 0;
    struct vyre_product_shape shape = {p->type,
                                       p->batches,
                                       p->factors[0].length,
                                       p->depth,
                                       p->factors[1].length,
                                       !p->factors[0].runs_deep,
                                       p->factors[1].runs_deep};
    return target->choose_tiling(target->context, &shape, count) % count;
}

uint64_t vyre_product_groups(const struct vyre_product *p, uint32_t rows, uint32_t columns) {
    return p->batches * vyre_div_up(p->factors[0].length, rows) *
           vyre_div_up(p->factors[1].length, columns);
}

vyre_value vyre_place_tile(vyre_builder *b, const struct vyre_product *p,
                           const uint32_t breadths[2], vyre_value firsts[2]) {
    // Groups that run together then share the smaller operand, which may stay in the cache.
    int fastest = p->factors[0].length < p->factors[1].length ? 0 : 1;
    vyre_value group = vyre_group_id(b, 0);
    for (int i = 0; i < 2; i++) {
        int s = fastest ^ i;
        vyre_value tile =
            vyre_take_digit(b, &group, vyre_div_up(p->factors[s].length, breadths[s]));
        firsts[s] = vyre_mul(b, tile, vyre_u32(b, breadths[s]));
    }
    return group;
}

void vyre_lay_out_product(struct vyre_fused *k) {
    const struct vyre_instr *instrs = k->g->instrs, *matmul = &instrs[k->group->members.items[0]];
    int last = matmul->shape->rank - 1;
    struct vyre_product p = {.type = matmul->type,
                             .batches = (uint32_t)vyre_shape_span(matmul->shape, 0, last - 1),
                             .depth = (uint32_t)instrs[matmul->args[0]].shape->dims[last]};
    for (int s = 0; s < 2; s++)
        p.factors[s] =
            (struct vyre_factor){matmul->args[s], (uint32_t)matmul->shape->dims[last - 1 + s],
                                 vyre_is_transposed(instrs, matmul->args[s]) == (s == 1)};
    if (vyre_has_matrices(k->g->p->target, p.type))
        vyre_multiply_by_subgroups(k, &p);
    else
        vyre_multiply_by_threads(k, &p);
}
