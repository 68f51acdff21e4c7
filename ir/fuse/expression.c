// Walks from a value to the roots that it is computed from, tracking how the index changes.
#include "ir/fuse/expression.h"

struct vyre_visit {
    vyre_value node;
    struct vyre_index_map map;
    uint64_t path; // Visits on the same path are at the same index, so each is made only once.
};

static const struct vyre_index_map same = {VYRE_INDEX_SAME}, other = {VYRE_INDEX_OTHER};

struct vyre_transposition vyre_transposition_of(const struct vyre_instr *transpose) {
    const struct vyre_shape *shape = transpose->shape;
    const int64_t *axes = transpose->attrs;
    // Axes that stay neighbours count as one.
    int last = shape->rank - 1, along = last, end = 0;
    while (along > 0 && axes[along - 1] == axes[along] - 1)
        along--;
    while (axes[end++] != last)
        ;
    int across = end - 1;
    while (across > 0 && axes[across - 1] == axes[across] - 1)
        across--;
    if (end > along)
        return (struct vyre_transposition){0};
    return (struct vyre_transposition){(uint32_t)vyre_shape_span(shape, across, end),
                                       (uint32_t)vyre_shape_span(shape, end, along),
                                       (uint32_t)vyre_shape_span(shape, along, shape->rank)};
}

// Roughly how many of a GPU's instructions an element costs.
static uint32_t cost_of(unsigned op) {
    if (op == VYRE_OP_POW || op == VYRE_OP_SIN || op == VYRE_OP_COS)
        return 32;
    if (vyre_op_has(op, VYRE_TRAIT_COSTLY))
        return 8;
    return vyre_is_elementwise(op);
}

// How many more operations an instruction counts as, if its code has a loop. Some drivers' compile
// time grows far faster than the number of loops in a kernel, and each lane has a loop of its own.
static uint32_t extra_size_of(const struct vyre_instr *instr) {
    enum { LOOP = 100 };
    bool loops = instr->op == (vyre_type_is_float(instr->type) ? VYRE_OP_REM : VYRE_OP_POW);
    return loops ? LOOP : 0;
}

static struct vyre_index_map map_of(const struct vyre_graph *g, vyre_value x) {
    if (g->instrs[x].op == VYRE_OP_TRANSPOSE)
        return (struct vyre_index_map){VYRE_INDEX_TRANSPOSE, .transpose = x};
    return g->instrs[x].op == VYRE_OP_BROADCAST ? vyre_broadcast_map(g->instrs, x) : other;
}

static void visit_operands(struct vyre_graph *g, struct vyre_visit from) {
    const struct vyre_instr *instr = &g->instrs[from.node];
    unsigned op = instr->op;
    g->expr.cost += cost_of(op);
    g->expr.size += extra_size_of(instr);
    if (op == VYRE_OP_TRANSPOSE && from.map.kind == VYRE_INDEX_SAME &&
        !g->expr.transposition.across)
        g->expr.transposition = vyre_transposition_of(instr);
    bool keeps_index = vyre_is_elementwise(op) || op == VYRE_OP_RESHAPE || op == VYRE_OP_DETACH ||
                       op == VYRE_OP_REDUCE || op == VYRE_OP_CHECK;
    for (unsigned i = vyre_op_has(op, VYRE_TRAIT_UPDATE); i < instr->arg_count; i++) {
        struct vyre_visit next = {instr->args[i], from.map, from.path};
        if (!keeps_index) {
            next.map = from.map.kind == VYRE_INDEX_SAME ? map_of(g, from.node) : other;
            next.path = ++g->visit_count;
        }
        if (next.node && g->visits[next.node] != next.path) {
            g->visits[next.node] = next.path;
            (void)VYRE_PUSH(g->arena, &g->pending, next);
        }
    }
}

void vyre_walk_expression(struct vyre_graph *g, vyre_value x) {
    struct vyre_expression *expr = &g->expr;
    *expr = (struct vyre_expression){
        .reads = expr->reads, .scalars = expr->scalars, .reductions = expr->reductions, .size = 1};
    expr->reads.count = expr->scalars.count = expr->reductions.count = 0;
    visit_operands(g, (struct vyre_visit){x, same, ++g->visit_count});
    while (g->pending.count) {
        struct vyre_visit visit = g->pending.items[--g->pending.count];
        expr->size++;
        if (!g->nodes[visit.node].root && g->instrs[visit.node].op == VYRE_OP_REDUCE)
            (void)VYRE_PUSH(g->arena, &expr->reductions, visit.node);
        if (g->nodes[visit.node].root)
            (void)VYRE_PUSH(g->arena, &expr->reads, (struct vyre_read){visit.node, visit.map});
        else if (g->instrs[visit.node].op == VYRE_OP_SCALAR)
            (void)VYRE_PUSH(g->arena, &expr->scalars, visit.node);
        else
            visit_operands(g, visit);
    }
}
