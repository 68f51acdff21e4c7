// The stages of planning a tensor program, in order.
#include "ir/compile/tensors.h"

#include "ir/compile/buffer_assignment.h"
#include "ir/compile/steps.h"
#include "ir/fuse/fusions.h"
#include "ir/fuse/roots.h"

void vyre_plan_tensors(struct vyre_planner *p) {
    static void (*const stages[])(struct vyre_graph *) = {vyre_pick_roots, vyre_form_fusions,
                                                          vyre_assign_buffers, vyre_emit_steps};
    if (!vyre_planner_ok(p))
        return;
    struct vyre_prepared prepared = vyre_prepare(p);
    struct vyre_graph g = {0};
    if (vyre_planner_ok(p))
        vyre_graph_init(&g, p, &prepared);
    for (size_t i = 0; i < VYRE_LEN(stages) && vyre_planner_ok(p); i++)
        stages[i](&g);
    vyre_builder_destroy(prepared.b);
}
