// Finds memory for each stored root: the buffer that it is assigned to, the memory of the array
// that it updates, or scratch that an earlier root has finished with.
#include "ir/fuse/graph.h"

enum { SIZE_CLASSES = 64 };

// Roots that pass one piece of memory along form a chain. These facts are about the rest of it.
struct tenure {
    bool inherits;
    vyre_value wish;
    uint32_t end;  // The last group to use the memory.
    uint32_t next; // The next root whose scratch becomes free with this one's.
};

struct housing {
    struct vyre_graph *g;
    struct tenure *tenures;
    vyre_value *leaving; // For each group, the first root whose scratch is free after it.
    VYRE_LIST(uint32_t) vacant[SIZE_CLASSES];
};

// Whether x's group needs its base for anything but x to start from.
static bool reads_base_too(const struct vyre_graph *g, vyre_value x, vyre_value base) {
    const struct vyre_group *group = &g->groups.items[g->nodes[x].group];
    if (group->kind != VYRE_CALL)
        return vyre_input_of(group, base);
    const struct vyre_instr *call = &g->instrs[group->members.items[0]];
    unsigned uses = 0;
    for (unsigned i = 0; i < call->arg_count; i++)
        uses += vyre_unshaped(g->instrs, call->args[i]) == base;
    return uses > 1;
}

static void link_chains(struct housing *h) {
    const struct vyre_graph *g = h->g;
    for (vyre_value x = g->count - 1; x; x--) {
        const struct vyre_node *node = &g->nodes[x];
        struct tenure *tenure = &h->tenures[x];
        tenure->wish = tenure->wish ? tenure->wish : node->wish;
        tenure->end = VYRE_MAX(VYRE_MAX(tenure->end, node->last_use), node->group);
        vyre_value base = node->root ? vyre_base_of(g, x) : VYRE_NO_VALUE;
        if (!base || !g->nodes[base].root || g->nodes[base].wish ||
            g->nodes[base].last_use != node->group || reads_base_too(g, x, base))
            continue;
        tenure->inherits = g->instrs[base].op != VYRE_OP_BUFFER || base == tenure->wish;
        if (tenure->inherits)
            h->tenures[base] = (struct tenure){.wish = tenure->wish, .end = tenure->end};
    }
}

// Whether nothing needs what a buffer held at first, by the time that x is written.
static bool may_overwrite(const struct vyre_graph *g, vyre_value x, vyre_value buffer) {
    const struct vyre_node *node = &g->nodes[x];
    const struct vyre_group *group = &g->groups.items[node->group];
    if (g->nodes[buffer].last_use != node->group)
        return g->nodes[buffer].last_use < node->group;
    return group->kind < VYRE_UPDATE && node->role == VYRE_EACH_ELEMENT &&
           vyre_input_of(group, buffer)->aligned;
}

static uint32_t take_scratch(struct housing *h, vyre_value x) {
    struct vyre_planner *p = h->g->p;
    uint64_t size =
        (uint64_t)vyre_count_of(&h->g->instrs[x]) * vyre_type_size(vyre_stored_type(h->g, x));
    size = vyre_round_up(VYRE_MAX(size, 1), 16);
    unsigned size_class = vyre_log2_up(size);
    uint32_t number = p->scratch_sizes.count;
    if (h->vacant[size_class].count)
        number = h->vacant[size_class].items[--h->vacant[size_class].count];
    else if (!VYRE_PUSH(&p->arena, &p->scratch_sizes, 0))
        return 0;
    p->scratch_sizes.items[number] = VYRE_MAX(p->scratch_sizes.items[number], size);

    // What is wished for elsewhere is copied there at the very end.
    struct tenure *tenure = &h->tenures[x];
    if (!tenure->wish) {
        tenure->next = h->leaving[tenure->end];
        h->leaving[tenure->end] = x;
    }
    return p->plan->param_count + number;
}

static void house(struct housing *h, vyre_value x) {
    struct vyre_graph *g = h->g;
    const struct tenure *tenure = &h->tenures[x];
    if (tenure->inherits)
        g->nodes[x].feed = g->nodes[vyre_base_of(g, x)].feed;
    else if (tenure->wish && may_overwrite(g, x, tenure->wish))
        g->nodes[x].feed = g->nodes[tenure->wish].feed;
    else
        g->nodes[x].feed = (struct vyre_feed){.place = take_scratch(h, x)};
}

void vyre_find_homes(struct vyre_graph *g) {
    struct vyre_planner *p = g->p;
    struct housing h = {.g = g,
                        .tenures = VYRE_NEW(g->arena, struct tenure, g->count),
                        .leaving = VYRE_NEW(g->arena, vyre_value, g->groups.count)};
    if (!h.tenures || !h.leaving)
        return;
    link_chains(&h);
    for (uint32_t number = 1; number < g->groups.count && vyre_planner_ok(p); number++) {
        const struct vyre_group *group = &g->groups.items[number];
        for (uint32_t i = 0; i < group->members.count; i++) {
            vyre_value x = group->members.items[i];
            if (g->nodes[x].stored && g->instrs[x].type)
                house(&h, x);
        }
        for (vyre_value x = h.leaving[number]; x; x = h.tenures[x].next) {
            uint32_t scratch = g->nodes[x].feed.place - p->plan->param_count;
            unsigned size_class = vyre_log2_up(p->scratch_sizes.items[scratch]);
            (void)VYRE_PUSH(g->arena, &h.vacant[size_class], scratch);
        }
    }
}
