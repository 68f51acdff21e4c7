// Finds memory for each stored root.
//
// A root takes over the memory of the array that it updates, if nothing else still needs that.
// Otherwise it is computed straight into its output alias, if that is safe. Otherwise it gets
// scratch, which is reused once the roots in it are dead.
#include "ir/compile/buffer_assignment.h"

enum { SIZE_CLASSES = 64 };

// Roots that update one piece of memory in place form a chain. A root's live range reaches to the
// end of its chain.
struct live_range {
    bool in_place;
    vyre_value output_alias;
    uint32_t end;  // The last fusion that uses the memory.
    uint32_t next; // The next root in the same list of `freed_after`.
};

struct assigner {
    struct vyre_graph *g;
    struct live_range *ranges;
    vyre_value *freed_after; // For each fusion: a list of the roots whose scratch is then free.
    VYRE_LIST(uint32_t) free_scratch[SIZE_CLASSES];
};

// Whether x's fusion also reads the base for some other purpose than to start x from it.
static bool reads_base_too(const struct vyre_graph *g, vyre_value x, vyre_value base) {
    const struct vyre_fusion *fusion = &g->fusions.items[g->nodes[x].fusion];
    if (fusion->kind != VYRE_FUSION_CALL)
        return vyre_input_of(fusion, base);
    const struct vyre_instr *call = &g->instrs[fusion->members.items[0]];
    unsigned uses = 0;
    for (unsigned i = 0; i < call->arg_count; i++)
        uses += vyre_unshaped(g->instrs, call->args[i]) == base;
    return uses > 1;
}

static void find_live_ranges(struct assigner *a) {
    const struct vyre_graph *g = a->g;
    for (vyre_value x = g->count - 1; x; x--) {
        const struct vyre_node *node = &g->nodes[x];
        struct live_range *range = &a->ranges[x];
        range->output_alias = range->output_alias ? range->output_alias : node->output_alias;
        range->end = VYRE_MAX(VYRE_MAX(range->end, node->last_use), node->fusion);
        vyre_value base = node->root ? vyre_base_of(g, x) : VYRE_NO_VALUE;
        if (!base || !g->nodes[base].root || g->nodes[base].output_alias ||
            g->nodes[base].last_use != node->fusion || reads_base_too(g, x, base))
            continue;
        range->in_place = g->instrs[base].op != VYRE_OP_BUFFER || base == range->output_alias;
        if (range->in_place)
            a->ranges[base] =
                (struct live_range){.output_alias = range->output_alias, .end = range->end};
    }
}

// Whether the buffer's first contents are dead by the time that x is written.
static bool may_overwrite(const struct vyre_graph *g, vyre_value x, vyre_value buffer) {
    const struct vyre_node *node = &g->nodes[x];
    const struct vyre_fusion *fusion = &g->fusions.items[node->fusion];
    if (g->nodes[buffer].last_use != node->fusion)
        return g->nodes[buffer].last_use < node->fusion;
    return vyre_takes_epilogue(fusion->kind) && node->role == VYRE_EACH_ELEMENT &&
           vyre_input_of(fusion, buffer)->aligned;
}

static uint32_t take_scratch(struct assigner *a, vyre_value x) {
    struct vyre_planner *p = a->g->p;
    uint64_t size =
        (uint64_t)vyre_count_of(&a->g->instrs[x]) * vyre_type_size(vyre_stored_type(a->g, x));
    size = vyre_round_up(VYRE_MAX(size, 1), 16);
    unsigned size_class = vyre_log2_up(size);
    uint32_t number = p->scratch_sizes.count;
    if (a->free_scratch[size_class].count)
        number = a->free_scratch[size_class].items[--a->free_scratch[size_class].count];
    else if (!VYRE_PUSH(&p->arena, &p->scratch_sizes, 0))
        return 0;
    p->scratch_sizes.items[number] = VYRE_MAX(p->scratch_sizes.items[number], size);

    // A root with an output alias is copied there at the very end, so its scratch is never free.
    struct live_range *range = &a->ranges[x];
    if (!range->output_alias) {
        range->next = a->freed_after[range->end];
        a->freed_after[range->end] = x;
    }
    return p->plan->param_count + number;
}

static void assign_memory(struct assigner *a, vyre_value x) {
    struct vyre_graph *g = a->g;
    const struct live_range *range = &a->ranges[x];
    if (range->in_place)
        g->nodes[x].feed = g->nodes[vyre_base_of(g, x)].feed;
    else if (range->output_alias && may_overwrite(g, x, range->output_alias))
        g->nodes[x].feed = g->nodes[range->output_alias].feed;
    else
        g->nodes[x].feed = (struct vyre_feed){.place = take_scratch(a, x)};
}

void vyre_assign_buffers(struct vyre_graph *g) {
    struct vyre_planner *p = g->p;
    struct assigner a = {.g = g,
                         .ranges = VYRE_NEW(g->arena, struct live_range, g->count),
                         .freed_after = VYRE_NEW(g->arena, vyre_value, g->fusions.count)};
    if (!a.ranges || !a.freed_after)
        return;
    find_live_ranges(&a);
    for (uint32_t number = 1; number < g->fusions.count && vyre_planner_ok(p); number++) {
        const struct vyre_fusion *fusion = &g->fusions.items[number];
        for (uint32_t i = 0; i < fusion->members.count; i++) {
            vyre_value x = fusion->members.items[i];
            if (g->nodes[x].stored && g->instrs[x].type)
                assign_memory(&a, x);
        }
        for (vyre_value x = a.freed_after[number]; x; x = a.ranges[x].next) {
            uint32_t scratch = g->nodes[x].feed.place - p->plan->param_count;
            unsigned size_class = vyre_log2_up(p->scratch_sizes.items[scratch]);
            (void)VYRE_PUSH(g->arena, &a.free_scratch[size_class], scratch);
        }
    }
}
