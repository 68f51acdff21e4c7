// The stages of planning a tensor program.
#include "ir/fuse/graph.h"

void vyre_plan_tensors(struct vyre_planner *p) {
    static void (*const stages[])(struct vyre_graph *) = {
        vyre_prepare, vyre_pick_roots, vyre_form_fusions, vyre_assign_buffers, vyre_emit_steps};
    struct vyre_graph g = {.p = p, .arena = &p->arena};
    for (size_t i = 0; i < VYRE_LEN(stages) && vyre_planner_ok(p); i++)
        stages[i](&g);
    vyre_builder_destroy(g.b);
}
