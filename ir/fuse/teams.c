// Chooses how the rows of a reduction are spread over threads.
#include "ir/fuse/teams.h"

enum {
    WIDEST_TEAM = 32,
    MOST_HELD = 32,       // Elements in one thread.
    BUSY = 1 << 18,       // Elements below which threads are free, and latency is all.
    MOST_UNROLLED = 1536, // Operations in one thread.
    // The same down columns, where a team ends by combining several totals.
    MOST_UNROLLED_DOWN = 8192,
};

// How many elements a thread should hold: enough to keep the memory busy, and few enough to leave
// room in its registers for what else it keeps.
static uint32_t ideal_holding(const struct vyre_fused *k) {
    const struct vyre_group *group = k->group;
    uint32_t large_inputs = 0;
    for (uint32_t i = 0; i < group->inputs.count; i++)
        large_inputs += group->inputs.items[i].aligned;
    if (group->count < BUSY || k->g->p->target->cpu_layouts)
        return group->count < BUSY ? 4 : 16;
    if (group->column_chunk)
        return 16;
    uint32_t room = group->domain.inner > 1 ? MOST_UNROLLED_DOWN : MOST_UNROLLED;
    return large_inputs > 1 || group->size * MOST_HELD > room ? 16 : MOST_HELD;
}

struct vyre_teams vyre_choose_teams(const struct vyre_fused *k) {
    const struct vyre_group *group = k->group;
    struct vyre_domain d = group->domain;
    uint32_t most_threads = k->g->p->target->max_group_size, usual = vyre_usual_group(k);
    most_threads = (uint32_t)vyre_power_of_2_up(most_threads / 2 + 1);
    uint32_t lanes = vyre_aligned_lanes(vyre_group_lanes(k), d.inner > 1 ? d.inner : d.length);
    struct vyre_teams s = {.lanes_along = d.inner > 1 ? 1 : lanes,
                           .lanes_across = d.inner > 1 ? lanes : 1,
                           .span = d.chunk ? d.chunk : d.length};
    s.parts = (uint32_t)vyre_div_up(d.length, s.span);
    s.width = (uint32_t)VYRE_MIN(vyre_power_of_2_up(d.inner / s.lanes_across), WIDEST_TEAM);
    s.strips = (uint32_t)vyre_div_up(d.inner, (uint64_t)s.width * s.lanes_across);

    uint32_t ideal_runs = VYRE_MIN(VYRE_MAX(ideal_holding(k) / lanes, 1), 8);
    uint64_t runs = vyre_div_up(s.span, s.lanes_along);
    // Sharing a strip costs barriers for each of its lanes, so it pays only where strips are few.
    if (d.inner > 1 && (uint64_t)d.outer * s.parts * s.strips >= usual)
        most_threads = usual;
    s.depth = (uint32_t)VYRE_MIN(vyre_power_of_2_up(vyre_div_up(runs, ideal_runs)),
                                 most_threads / s.width);
    s.runs = (uint32_t)vyre_div_up(runs, s.depth);
    s.streams = !group->column_chunk && s.runs > ideal_runs &&
                s.runs * lanes > VYRE_LONGEST_HELD_ROW / VYRE_MAX_GROUP_SIZE;
    if (s.streams)
        s.runs = VYRE_MAX(ideal_runs, 4 / VYRE_MIN(lanes, 2));
    s.group_size = VYRE_MAX(s.depth * s.width, usual);
    s.teams = s.group_size / (s.depth * s.width);
    return s;
}
