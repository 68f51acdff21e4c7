// Makes and destroys plans.
#include "ir/base/fail.h"
#include "ir/compile/tensors.h"
#include "ir/lower/launch.h"

#include <stdlib.h>

static void plan_kernel(struct vyre_planner *p) {
    const struct vyre_body *body = vyre_entry(p->program);
    struct vyre_feed *feeds = VYRE_NEW(&p->arena, struct vyre_feed, body->param_count);
    for (uint32_t i = 0; feeds && i < body->param_count; i++)
        feeds[i] = vyre_param_feed(p, i);
    if (feeds)
        vyre_add_launch(p, body, feeds, &(struct vyre_step){0});
}

// `p` starts with only its inputs set. Afterwards it has either a plan or an error.
static void make_plan(struct vyre_planner *p) {
    struct vyre_plan *plan = p->plan = calloc(1, sizeof *plan);
    if (!plan) {
        vyre_out_of_memory(&p->error);
        return;
    }
    const struct vyre_body *entry = vyre_entry(p->program);
    plan->param_count = entry->param_count;
    for (uint32_t i = 0; i < entry->param_count; i++)
        plan->scalar_count += entry->params[i].access == VYRE_BY_VALUE;

    p->arena.meter = plan->arena.meter = p->target->meter;
    if (entry->level == VYRE_TENSOR)
        vyre_plan_tensors(p);
    else
        plan_kernel(p);
    plan->step_count = p->steps.count;
    plan->steps =
        vyre_arena_copy(&plan->arena, p->steps.items, p->steps.count, sizeof *plan->steps);
    plan->scratch_count = p->scratch_sizes.count;
    plan->scratch_sizes = vyre_arena_copy(&plan->arena, p->scratch_sizes.items,
                                          p->scratch_sizes.count, sizeof *plan->scratch_sizes);
    if (!vyre_planner_ok(p)) {
        vyre_plan_destroy(plan);
        p->plan = NULL;
    }
    vyre_arena_free(&p->arena);
}

vyre_status vyre_plan_create(const vyre_program *program, const struct vyre_target *target,
                             const struct vyre_placement *placements, struct vyre_plan **out,
                             struct vyre_error *error) {
    const struct vyre_planner inputs = {
        .target = target, .program = program, .placements = placements};
    struct vyre_planner p = inputs;
    make_plan(&p);
    // Only a kernel's layout shows whether a large array takes one binding or several. So fusion
    // first assumes one, which gives the fewest kernels, and tries again if that was wrong.
    if (p.lacked_bindings && vyre_entry(program)->level == VYRE_TENSOR) {
        p = inputs;
        p.counts_bindings = true;
        make_plan(&p);
    }
    *out = p.plan;
    return p.plan ? VYRE_OK : vyre_pass_on(error, &p.error);
}

void vyre_plan_destroy(struct vyre_plan *plan) {
    if (plan)
        vyre_arena_free(&plan->arena);
    free(plan);
}
