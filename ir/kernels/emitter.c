// Declares a fused kernel's parameters, and chooses how wide its accesses are.
#include "ir/kernels/emitter.h"

#include "ir/passes/passes.h"

static bool same_place(const struct vyre_graph *g, vyre_value x, vyre_value y) {
    if (g->instrs[x].op == VYRE_OP_SCALAR || g->instrs[y].op == VYRE_OP_SCALAR)
        return x == y;
    return g->nodes[x].feed.place == g->nodes[y].feed.place;
}

vyre_value vyre_param_for(struct vyre_emitter *k, vyre_value x) {
    const struct vyre_graph *g = k->g;
    for (uint32_t i = 0; i < k->params.count; i++)
        if (same_place(g, k->params.items[i].node, x))
            return k->params.items[i].value;
    const struct vyre_instr *instr = &g->instrs[x];
    vyre_value value =
        instr->op == VYRE_OP_SCALAR
            ? vyre_param_scalar(k->b, NULL, instr->type, NULL)
            : vyre_param_buffer(k->b, NULL, g->nodes[x].fusion == k->number ? VYRE_INOUT : VYRE_IN,
                                vyre_stored_type(g, x), instr->shape);
    return VYRE_PUSH(&k->arena, &k->params, (struct vyre_emitter_param){x, value})
               ? value
               : vyre_exhausted(k->b);
}

uint32_t vyre_preferred_lanes(const struct vyre_emitter *k) {
    const struct vyre_fusion *fusion = k->fusion;
    size_t narrowest = 8, widest = 1;
    for (uint32_t i = 0; i < fusion->inputs.count + fusion->members.count; i++) {
        vyre_value x = i < fusion->inputs.count ? fusion->inputs.items[i].root
                                                : fusion->members.items[i - fusion->inputs.count];
        if (k->g->nodes[x].stored && vyre_count_of(&k->g->instrs[x]) > fusion->count / 4) {
            narrowest = VYRE_MIN(narrowest, vyre_type_size(vyre_stored_type(k->g, x)));
            widest = VYRE_MAX(widest, vyre_type_size(vyre_stored_type(k->g, x)));
        }
    }
    return VYRE_MAX(vyre_lanes_for(narrowest, widest), 4);
}

uint32_t vyre_aligned_lanes(uint32_t lanes, uint32_t length) {
    while (length % lanes)
        lanes /= 2;
    return lanes < 4 ? 1 : lanes;
}
