// Chooses how the rows of a reduction are spread over threads.
#include "ir/kernels/reduction_tiling.h"

enum {
    WIDEST_CLUSTER = 32,
    MOST_HELD = 32, // The most elements that one thread holds.
    // With fewer elements than this, threads are plentiful and only latency matters.
    BUSY = 1 << 18,
    MOST_UNROLLED = 1536, // The most operations in one thread's unrolled code.
    // The same limit for a reduction down columns, where a cluster ends by combining several
    // accumulators.
    MOST_UNROLLED_DOWN = 8192,
    LONGEST_INTEGER_ROW = 4096, // One workgroup takes this many in four iterations.
};

// How many elements a thread should hold: enough to keep the memory busy, and few enough to leave
// room in its registers for what else it keeps.
static uint32_t elements_per_thread(const struct vyre_emitter *k) {
    const struct vyre_fusion *fusion = k->fusion;
    uint32_t large_inputs = 0;
    for (uint32_t i = 0; i < fusion->inputs.count; i++)
        large_inputs += fusion->inputs.items[i].aligned;
    if (fusion->count < BUSY || k->g->p->target->cpu_layouts)
        return fusion->count < BUSY ? 4 : 16;
    if (fusion->column_chunk)
        return 16;
    uint32_t room = fusion->domain.inner > 1 ? MOST_UNROLLED_DOWN : MOST_UNROLLED;
    return large_inputs > 1 || fusion->size * MOST_HELD > room ? 16 : MOST_HELD;
}

// Such a row is usually a mask or a list of tokens, whose length changes with every call, unlike a
// model's widths. So it gets one tiling, whatever its length.
static bool is_short_integer_row(const struct vyre_emitter *k) {
    const struct vyre_fusion *fusion = k->fusion;
    for (uint32_t i = 0; i < fusion->members.count; i++) {
        const struct vyre_instr *member = &k->g->instrs[fusion->members.items[i]];
        if (member->op == VYRE_OP_REDUCE && vyre_type_is_float(member->type))
            return false;
    }
    return fusion->count == fusion->domain.length && fusion->count <= LONGEST_INTEGER_ROW &&
           !fusion->domain.chunk && !fusion->column_chunk;
}

struct vyre_reduction_tiling vyre_choose_reduction_tiling(const struct vyre_emitter *k) {
    const struct vyre_fusion *fusion = k->fusion;
    struct vyre_domain d = fusion->domain;
    uint32_t most_threads = k->g->p->target->max_group_size, usual = vyre_usual_group_size(k);
    most_threads = (uint32_t)vyre_power_of_2_up(most_threads / 2 + 1);
    if (is_short_integer_row(k)) {
        uint32_t threads = VYRE_MIN(usual, most_threads);
        return (struct vyre_reduction_tiling){.group_size = threads,
                                              .clusters = 1,
                                              .depth = threads,
                                              .width = 1,
                                              .runs = 4,
                                              .lanes_along = 1,
                                              .lanes_across = 1,
                                              .streams = true,
                                              .span = d.length,
                                              .parts = 1,
                                              .strips = 1};
    }
    uint32_t lanes = vyre_aligned_lanes(vyre_preferred_lanes(k), d.inner > 1 ? d.inner : d.length);
    struct vyre_reduction_tiling t = {.lanes_along = d.inner > 1 ? 1 : lanes,
                                      .lanes_across = d.inner > 1 ? lanes : 1,
                                      .span = d.chunk ? d.chunk : d.length};
    t.parts = (uint32_t)vyre_div_up(d.length, t.span);
    t.width = (uint32_t)VYRE_MIN(vyre_power_of_2_up(d.inner / t.lanes_across), WIDEST_CLUSTER);
    t.strips = (uint32_t)vyre_div_up(d.inner, (uint64_t)t.width * t.lanes_across);

    uint32_t ideal_runs = VYRE_MIN(VYRE_MAX(elements_per_thread(k) / lanes, 1), 8);
    uint64_t runs = vyre_div_up(t.span, t.lanes_along);
    // Threads that share a strip need barriers for each of its lanes, so large clusters pay only if
    // there are few strips.
    if (d.inner > 1 && (uint64_t)d.outer * t.parts * t.strips >= usual)
        most_threads = usual;
    t.depth = (uint32_t)VYRE_MIN(vyre_power_of_2_up(vyre_div_up(runs, ideal_runs)),
                                 most_threads / t.width);
    t.runs = (uint32_t)vyre_div_up(runs, t.depth);
    t.streams = !fusion->column_chunk && t.runs > ideal_runs &&
                t.runs * lanes > VYRE_LONGEST_HELD_ROW / VYRE_MAX_GROUP_SIZE;
    if (t.streams)
        t.runs = VYRE_MAX(ideal_runs, 4 / VYRE_MIN(lanes, 2));
    t.group_size = VYRE_MAX(t.depth * t.width, usual);
    t.clusters = t.group_size / (t.depth * t.width);
    return t;
}
