// Finds what may differ between threads, by spreading it along a graph of dependencies.
#include "ir/uniform.h"

struct edge {
    vyre_value to;
    uint32_t next; // The same source's next edge, counted from 1.
};

struct dependencies {
    struct vyre_arena *arena;
    const struct vyre_body *body;
    uint32_t *first_edge;
    VYRE_LIST(struct edge) edges;
    vyre_value *enclosing; // The construct around each instruction.
};

static void depend(struct dependencies *g, vyre_value to, vyre_value from) {
    if (to && from && VYRE_PUSH(g->arena, &g->edges, (struct edge){to, g->first_edge[from]}))
        g->first_edge[from] = g->edges.count;
}

static bool is_source(const struct vyre_body *body, const struct vyre_instr *instr) {
    switch (instr->op) {
    case VYRE_OP_GLOBAL_ID:
    case VYRE_OP_LOCAL_ID:
        return body->group[instr->attrs[0]] > 1;
    case VYRE_OP_BUFFER: // A race could give two threads different values from one address.
        return vyre_is_written(instr->attrs[0]);
    case VYRE_OP_SHARED:
        return true;
    default:
        return vyre_op_has(instr->op, VYRE_TRAIT_SUBGROUP);
    }
}

// The loop that a jump makes divergent: the innermost around it, or for a return the outermost.
static vyre_value loop_left(const struct dependencies *g, vyre_value jump) {
    bool returns = g->body->instrs[jump].op == VYRE_OP_RETURN;
    vyre_value loop = VYRE_NO_VALUE;
    for (vyre_value at = g->enclosing[jump]; at && (returns || !loop); at = g->enclosing[at])
        if (vyre_is_loop(g->body->instrs[at].op))
            loop = at;
    return loop;
}

static void connect_instr(struct dependencies *g, vyre_value x) {
    const struct vyre_instr *instr = &g->body->instrs[x];
    if (instr->op != VYRE_OP_GROUP_REDUCE || instr->attr_count > 1)
        for (unsigned i = 0; i < instr->arg_count; i++)
            depend(g, x, instr->args[i]);
    switch (instr->op) {
    case VYRE_OP_SET:
    case VYRE_OP_STORE:
        depend(g, instr->args[0], x);
        depend(g, x, g->enclosing[x]);
        break;
    case VYRE_OP_BREAK:
    case VYRE_OP_CONTINUE:
    case VYRE_OP_RETURN:
        depend(g, loop_left(g, x), g->enclosing[x]);
        break;
    default:
        if (vyre_is_opener(instr->op))
            depend(g, x, g->enclosing[x]);
    }
}

static vyre_value find_divergent_barrier(const struct dependencies *g, const bool *varies) {
    bool some_returned = false;
    for (vyre_value x = 1; x < g->body->count; x++) {
        unsigned op = g->body->instrs[x].op;
        bool partial = some_returned || varies[g->enclosing[x]];
        if (partial && (op == VYRE_OP_BARRIER || op == VYRE_OP_GROUP_REDUCE))
            return x;
        some_returned |= partial && op == VYRE_OP_RETURN;
    }
    return VYRE_NO_VALUE;
}

bool vyre_find_uniformity(struct vyre_arena *arena, const struct vyre_body *body,
                          struct vyre_uniformity *out) {
    struct dependencies g = {.arena = arena,
                             .body = body,
                             .first_edge = VYRE_NEW(arena, uint32_t, body->count),
                             .enclosing = VYRE_NEW(arena, vyre_value, body->count)};
    bool *varies = VYRE_NEW(arena, bool, body->count);
    vyre_value *pending = VYRE_NEW(arena, vyre_value, body->count);
    if (arena->failed)
        return false;

    bool alone = vyre_volume(body->group) == 1;
    uint32_t pending_count = 0;
    for (vyre_value x = 1, open = VYRE_NO_VALUE; x < body->count; x++) {
        const struct vyre_instr *instr = &body->instrs[x];
        g.enclosing[x] = open;
        connect_instr(&g, x);
        if (vyre_is_opener(instr->op))
            open = x;
        else if (instr->op == VYRE_OP_END)
            open = g.enclosing[open];
        varies[x] = !alone && is_source(body, instr);
        if (varies[x])
            pending[pending_count++] = x;
    }
    while (pending_count && g.edges.items) {
        uint32_t next = g.first_edge[pending[--pending_count]];
        for (; next; next = g.edges.items[next - 1].next) {
            vyre_value to = g.edges.items[next - 1].to;
            if (!varies[to])
                pending[pending_count++] = to;
            varies[to] = true;
        }
    }
    *out = (struct vyre_uniformity){varies, find_divergent_barrier(&g, varies)};
    return !arena->failed;
}
