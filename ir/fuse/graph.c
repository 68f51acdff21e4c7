// Makes the graph of a prepared program, and answers questions about its roots.
#include "ir/fuse/graph.h"

void vyre_graph_init(struct vyre_graph *g, struct vyre_planner *p,
                     const struct vyre_prepared *prepared) {
    const vyre_builder *b = prepared->b;
    *g = (struct vyre_graph){.p = p,
                             .arena = &p->arena,
                             .instrs = b->instrs.items,
                             .count = b->instrs.count,
                             .callees = b->callees.items,
                             .repeat_flag = prepared->repeat_flag};
    g->nodes = VYRE_NEW(g->arena, struct vyre_node, g->count);
    g->visits = VYRE_NEW(g->arena, uint64_t, g->count);
    if (!g->nodes)
        return;
    for (vyre_value x = 1; x < g->count; x++)
        g->nodes[x] =
            (struct vyre_node){.origin = prepared->origins[x], .exact = prepared->exact[x]};

    const struct vyre_body *entry = vyre_entry(p->program);
    for (uint32_t i = 0; i < entry->param_count; i++)
        g->nodes[prepared->moved[entry->param_values[i]]].feed = vyre_param_feed(p, i);
    if (g->repeat_flag && VYRE_PUSH(g->arena, &p->scratch_sizes, 16))
        g->nodes[g->repeat_flag].feed.place = p->plan->param_count + p->scratch_sizes.count - 1;
}

vyre_value vyre_base_of(const struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    if (instr->op == VYRE_OP_RESULT)
        return vyre_unshaped(g->instrs, g->instrs[instr->args[0]].args[instr->attrs[0]]);
    return vyre_op_has(instr->op, VYRE_TRAIT_UPDATE) ? vyre_unshaped(g->instrs, instr->args[0])
                                                     : VYRE_NO_VALUE;
}

struct vyre_input *vyre_input_of(const struct vyre_fusion *fusion, vyre_value root) {
    for (uint32_t i = 0; i < fusion->inputs.count; i++)
        if (fusion->inputs.items[i].root == root)
            return &fusion->inputs.items[i];
    return NULL;
}
