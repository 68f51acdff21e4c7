// Picks the roots: the values that must be in memory, or that cost more to recompute than to keep.
//
// A root that only its own fusion reads is never stored, so picking one too many costs little.
#include "ir/fuse/roots.h"

#include "ir/builder/attention.h"
#include "ir/fuse/expression.h"
#include "ir/fuse/held.h"
#include "ir/prepare/matmul_tiling.h"

enum {
    LARGEST_EXPRESSION = 96,
    COSTLIEST_INDEX = 64,         // Of those that a matmul computes as it loads.
    COSTLIEST_WEIGHT = 32,        // Of the weights that a thin matmul computes so.
    WORTH_KEEPING = 48,           // The cost from which a value with several uses is kept.
    WORTH_KEEPING_BROADCAST = 16, // The cost from which a value is kept if it is broadcast...
    WIDELY_BROADCAST = 1 << 18,   // ...to at least this many elements.
};

static void count_uses(struct vyre_graph *g) {
    for (vyre_value x = g->count - 1; x; x--) {
        const struct vyre_instr *instr = &g->instrs[x];
        struct vyre_node *node = &g->nodes[x];
        node->live |= instr->op == VYRE_OP_ASSIGN || vyre_can_fail(g->callees, instr);
        // Each use of a view counts as a use of its operand. A use that serves only a check does
        // not count, since keeping an index just for its check would cost a launch.
        uint32_t uses = vyre_is_view(instr->op)
                            ? node->uses
                            : node->uses || (!instr->type && instr->op != VYRE_OP_CHECK);
        for (unsigned i = 0; node->live && i < instr->arg_count; i++) {
            g->nodes[instr->args[i]].live = true;
            g->nodes[instr->args[i]].uses += uses;
        }
    }
}

// Whether an instruction needs all of its operand's range and precision. An exponential turns its
// operand's absolute error into a relative one.
static bool needs_f32(const struct vyre_instr *instr, const struct vyre_node *node) {
    if (instr->op == VYRE_OP_CAST)
        return instr->type == VYRE_F32;
    return instr->op == VYRE_OP_EXP ||
           (node->keeps_range && (vyre_is_elementwise(instr->op) || vyre_is_view(instr->op)));
}

// These uses decide nothing: a cast that rounds, whose result is stored separately, and a maximum,
// such as a softmax subtracts.
static bool takes_either(const struct vyre_instr *instr, vyre_type operand) {
    return instr->op == VYRE_OP_CAST
               ? instr->type == operand
               : instr->op == VYRE_OP_REDUCE && instr->attrs[0] == VYRE_OP_MAXIMUM;
}

// Finds the values whose uses all need f32.
static void find_widened_values(struct vyre_graph *g) {
    bool *has_other_use = VYRE_NEW(g->arena, bool, g->count);
    for (vyre_value x = g->count - 1; has_other_use && x; x--) {
        const struct vyre_instr *instr = &g->instrs[x];
        struct vyre_node *node = &g->nodes[x];
        node->keeps_range &= !has_other_use[x];
        bool widens = needs_f32(instr, node),
             passes_on = vyre_is_view(instr->op) && !has_other_use[x];
        for (unsigned i = 0; node->live && i < instr->arg_count; i++) {
            vyre_value operand = instr->args[i];
            g->nodes[operand].keeps_range |= widens;
            has_other_use[operand] |=
                !widens && !passes_on && !takes_either(instr, g->instrs[operand].type);
        }
    }
}

// A 16-bit sum, and what is made of it, needs its range too, as it may be far larger than its
// terms.
static void find_sums(struct vyre_graph *g) {
    bool *is_sum = VYRE_NEW(g->arena, bool, g->count);
    for (vyre_value x = 1; is_sum && x < g->count; x++) {
        const struct vyre_instr *instr = &g->instrs[x];
        bool keeps_shape = vyre_is_elementwise(instr->op) || instr->op == VYRE_OP_RESHAPE;
        is_sum[x] = instr->op == VYRE_OP_REDUCE &&
                    (instr->attrs[0] == VYRE_OP_ADD || instr->attrs[0] == VYRE_OP_MUL);
        for (unsigned i = 0; keeps_shape && i < instr->arg_count; i++)
            is_sum[x] |= is_sum[instr->args[i]] && vyre_type_is_half(instr->type);
        g->nodes[x].keeps_range |= is_sum[x] || (instr->op == VYRE_OP_MATMUL && instr->attr_count);
    }
}

static void keep_in_own_type(struct vyre_graph *g, vyre_value x) {
    struct vyre_node *node = &g->nodes[vyre_unshaped(g->instrs, x)];
    node->root = node->keeps_type = true;
}

static void keep_arguments(struct vyre_graph *g, const struct vyre_instr *call) {
    const struct vyre_param *params = g->callees[call->attrs[0]].params;
    for (unsigned i = 0; i < call->arg_count; i++) {
        unsigned op = g->instrs[vyre_unshaped(g->instrs, call->args[i])].op;
        bool by_value =
            params[i].access == VYRE_BY_VALUE && (op == VYRE_OP_CONST || op == VYRE_OP_SCALAR);
        if (call->args[i] && !by_value && vyre_shape_count(params[i].shape) > 0)
            keep_in_own_type(g, call->args[i]);
    }
}

// Whether the current expression makes a thin matmul's right operand from the program's own arrays,
// as unpacking quantised weights does. Such a matmul reads each element only about once.
static bool is_cheap_weight(const struct vyre_graph *g, vyre_value matmul) {
    for (uint32_t i = 0; i < g->expr.reads.count; i++)
        if (g->instrs[g->expr.reads.items[i].root].op != VYRE_OP_BUFFER)
            return false;
    return !g->p->counts_bindings && g->expr.cost <= COSTLIEST_WEIGHT &&
           vyre_is_thin(g->instrs, matmul);
}

// A thin matmul in f32 reads 16-bit floats as easily as it would their wider copy.
static bool is_free_to_load(const struct vyre_graph *g, vyre_value user, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    return vyre_is_read_in_place(instr->op) ||
           (instr->op == VYRE_OP_CAST && instr->type == VYRE_F32 &&
            vyre_type_is_half(g->instrs[instr->args[0]].type) &&
            g->instrs[user].op == VYRE_OP_MATMUL && vyre_is_thin(g->instrs, user));
}

// A matmul reads each element of an operand many times, so little but index arithmetic is fused
// into its loads, unless it is thin.
static void keep_operand(struct vyre_graph *g, vyre_value user, int operand) {
    vyre_value x = g->instrs[user].args[operand];
    for (; !g->nodes[x].root && is_free_to_load(g, user, x); x = g->instrs[x].args[0]) {
        if (g->instrs[x].op != VYRE_OP_GATHER)
            continue;
        vyre_value index = vyre_unshaped(g->instrs, g->instrs[x].args[1]);
        vyre_walk_expression(g, index);
        g->nodes[index].root |= g->expr.cost > COSTLIEST_INDEX;
    }
    if (g->nodes[x].root || g->instrs[x].arg_count == 0)
        return;
    vyre_walk_expression(g, x);
    bool is_matmul = g->instrs[user].op == VYRE_OP_MATMUL;
    if (g->expr.cost == 0 || (is_matmul && operand == 1 && is_cheap_weight(g, user)))
        return;
    if (is_matmul && operand == 0 && vyre_should_hold(g, user))
        g->nodes[user].computes_operand = true;
    else
        g->nodes[x].root = true;
}

static void keep_operands(struct vyre_graph *g, vyre_value user) {
    const struct vyre_instr *instr = &g->instrs[user];
    for (int i = 0; i < VYRE_MIN(instr->arg_count, VYRE_OFFSETS); i++)
        keep_operand(g, user, i);
    if (instr->op == VYRE_OP_FUSED_GRADIENT)
        keep_operand(g, user, instr->arg_count - 1);
}

static void keep_if_widely_broadcast(struct vyre_graph *g, const struct vyre_instr *instr) {
    vyre_value x = vyre_unshaped(g->instrs, instr->args[0]);
    uint64_t count = vyre_count_of(&g->instrs[x]), wider = vyre_count_of(instr);
    // A thread computes a single value only once, however many elements the thread has.
    if (g->nodes[x].root || count == 1 || wider < VYRE_MAX(WIDELY_BROADCAST, 8 * count))
        return;
    vyre_walk_expression(g, x);
    g->nodes[x].root = g->expr.cost >= WORTH_KEEPING_BROADCAST;
}

// What follows a contraction costs nothing to keep, since it becomes that kernel's epilogue. So it
// is not recomputed for each window of a pool.
static void keep_if_epilogue(struct vyre_graph *g, const struct vyre_instr *gather) {
    vyre_value x = gather->args[0];
    while (!g->nodes[x].root && (vyre_is_view(g->instrs[x].op) || g->instrs[x].op == VYRE_OP_PAD))
        x = g->instrs[x].args[0];
    if (g->nodes[x].root || vyre_count_of(gather) <= vyre_count_of(&g->instrs[x]))
        return;
    vyre_walk_expression(g, x);
    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        struct vyre_read read = g->expr.reads.items[i];
        g->nodes[x].root |= read.map.kind == VYRE_INDEX_SAME &&
                            vyre_op_has(g->instrs[read.root].op, VYRE_TRAIT_CONTRACTION);
    }
}

static void keep_what_is_needed(struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    struct vyre_node *node = &g->nodes[x];
    switch (instr->op) {
    case VYRE_OP_ASSIGN:
        keep_in_own_type(g, instr->args[1]);
        g->nodes[vyre_unshaped(g->instrs, instr->args[1])].output_alias = instr->args[0];
        return;
    case VYRE_OP_BROADCAST:
        keep_if_widely_broadcast(g, instr);
        return;
    case VYRE_OP_GATHER:
        keep_if_widely_broadcast(g, instr);
        keep_if_epilogue(g, instr);
        return;
    case VYRE_OP_CALL:
        keep_arguments(g, instr);
        break;
    case VYRE_OP_ATTENTION:
    case VYRE_OP_FUSED_GRADIENT:
    case VYRE_OP_DIRECT_CONVOLUTION:
    case VYRE_OP_MATMUL:
        keep_operands(g, x);
        break;
    case VYRE_OP_UPDATE_SLICE:
    case VYRE_OP_SCATTER_ADD:
        keep_in_own_type(g, instr->args[0]);
        break;
    case VYRE_OP_DETACH: // In a prepared program, this asks for a private copy.
    case VYRE_OP_BUFFER:
    case VYRE_OP_RESULT:
    case VYRE_OP_STATISTICS_OF:
        break;
    default:
        return;
    }
    node->root = true;
}

static bool is_worth_keeping(struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    vyre_walk_expression(g, x);
    // A stored view, above all a broadcast, may take far more memory than its operand.
    if (vyre_is_view(instr->op))
        return instr->op != VYRE_OP_RESHAPE && g->expr.size > 4 * LARGEST_EXPRESSION;
    uint32_t inputs = 0, large_inputs = 0;
    uint64_t seen = ++g->visit_count;
    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        vyre_value root = g->expr.reads.items[i].root;
        inputs += g->visits[root] != seen;
        large_inputs +=
            g->visits[root] != seen && vyre_count_of(&g->instrs[root]) >= vyre_count_of(instr);
        g->visits[root] = seen;
    }
    if (g->expr.size > LARGEST_EXPRESSION || inputs > g->p->target->max_bindings / 4)
        return true;
    return g->nodes[x].uses > 1 && !vyre_is_left_to_matmuls(g, x) &&
           (large_inputs > 1 || g->expr.cost >= WORTH_KEEPING);
}

// A widening cast is free to repeat, so it is the narrow value beneath it that is kept.
static vyre_value narrowest(const struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    bool widens = instr->op == VYRE_OP_CAST &&
                  vyre_type_size(g->instrs[instr->args[0]].type) < vyre_type_size(instr->type);
    return widens ? vyre_unshaped(g->instrs, instr->args[0]) : x;
}

void vyre_pick_roots(struct vyre_graph *g) {
    count_uses(g);
    find_widened_values(g);
    find_sums(g);
    vyre_find_held_values(g);
    for (vyre_value x = 1; x < g->count; x++) {
        const struct vyre_instr *instr = &g->instrs[x];
        struct vyre_node *node = &g->nodes[x];
        node->live |= instr->op == VYRE_OP_RESULT && g->nodes[instr->args[0]].live;
        if (!node->live)
            continue;
        keep_what_is_needed(g, x);
        if (!node->root && instr->type && instr->arg_count && is_worth_keeping(g, x))
            g->nodes[narrowest(g, x)].root = true;
    }
    // What has become a root can no longer leave its reductions to a matmul.
    vyre_find_held_values(g);
}
