// A plan under construction.
#include "ir/lower/planner.h"

#include "ir/base/fail.h"

bool vyre_planner_ok(struct vyre_planner *p) {
    if (!p->error.code && (p->arena.failed || p->plan->arena.failed))
        vyre_out_of_memory(&p->error);
    return !p->error.code;
}

struct vyre_feed vyre_param_feed(const struct vyre_planner *p, uint32_t param) {
    if (p->arguments)
        return p->arguments[param];
    const struct vyre_param *params = vyre_entry(p->program)->params;
    struct vyre_placement at = p->placements ? p->placements[param] : (struct vyre_placement){0};
    if (params[param].access != VYRE_BY_VALUE)
        return (struct vyre_feed){
            .place = param, .offset = at.skew, .is_published = at.is_published};
    struct vyre_feed feed = {.kind = VYRE_FROM_JOB};
    for (uint32_t i = 0; i < param; i++)
        feed.place += params[i].access == VYRE_BY_VALUE;
    return feed;
}
