// Describes a matmul, and gives each workgroup its tile of the result.
#include "ir/kernels/matmul.h"

#include "ir/prepare/matmul_tiling.h"

unsigned vyre_tuned_tiling(const struct vyre_emitter *k, const struct vyre_matmul_problem *p,
                           unsigned count) {
    const struct vyre_target *target = k->g->p->target;
    if (!target->choose_tiling || count < 2)
        return 0;
    return target->choose_tiling(target->context, &p->shape, count) % count;
}

uint64_t vyre_count_tiles(const struct vyre_matmul_problem *p, uint32_t rows, uint32_t columns) {
    return p->shape.batches * vyre_div_up(p->operands[0].length, rows) *
           vyre_div_up(p->operands[1].length, columns);
}

vyre_value vyre_place_tile(vyre_builder *b, const struct vyre_matmul_problem *p,
                           const uint32_t tile_sizes[2], vyre_value firsts[2]) {
    // The tile along the shorter side varies fastest. Workgroups that run together then share the
    // smaller operand, which may stay in the cache.
    int fastest = p->operands[0].length < p->operands[1].length ? 0 : 1;
    vyre_value group = vyre_group_id(b, 0);
    for (int i = 0; i < 2; i++) {
        int s = fastest ^ i;
        vyre_value tile =
            vyre_take_digit(b, &group, vyre_div_up(p->operands[s].length, tile_sizes[s]));
        firsts[s] = vyre_mul(b, tile, vyre_u32(b, tile_sizes[s]));
    }
    return group;
}

struct vyre_matmul_problem vyre_matmul_problem_of(const struct vyre_emitter *k) {
    const struct vyre_instr *matmul = &k->g->instrs[k->fusion->members.items[0]];
    struct vyre_matmul_shape shape =
        vyre_matmul_shape_at(k->g->instrs, k->fusion->members.items[0]);
    if (k->g->nodes[k->fusion->members.items[0]].computes_operand || k->fusion->reductions.count)
        shape.held_rows = vyre_count_held_rows(k->g->p->target, &shape);
    return (struct vyre_matmul_problem){
        .shape = shape,
        .operands = {{matmul->args[0], shape.rows, !shape.left_transposed},
                     {matmul->args[1], shape.columns, shape.right_transposed}},
        .thin = vyre_is_thin(k->g->instrs, k->fusion->members.items[0])};
}
