// Gathers roots into fusions: in program order, each joins an earlier fusion or starts a new one.
//
// A root may join a fusion that runs no earlier than the fusions of all that it reads. Whatever it
// reads of that fusion's own members must have been computed by the same thread.
#include "ir/fuse/fusions.h"

#include "ir/fuse/expression.h"
#include "ir/fuse/held.h"
#include "ir/lower/launch.h"

enum {
    LARGEST_FUSION = 320, // In operations.
    LOOK_BACK = 8, // How many recent fusions a root tries, besides the last one that it reads from.
    SMALL = 1 << 16, // With this few elements, a launch costs more than the work in it.
    SMALLEST_TRANSPOSED_SIDE = 16,
    SHORT_CHECK = 1024, // Even the smallest kernel may check this many elements.
};

// A root that is being placed. The graph's `expr` is its expression.
struct candidate {
    vyre_value x;
    enum vyre_fusion_kind kind;
    uint32_t count;
    struct vyre_domain domain;
};

static bool same_domain(struct vyre_domain a, struct vyre_domain b) {
    return a.outer == b.outer && a.length == b.length && a.inner == b.inner && a.chunk == b.chunk;
}

static bool sums_columns_of(const struct vyre_fusion *fusion, struct vyre_domain d) {
    struct vyre_domain rows = {d.length, d.inner, 1, 0};
    return d.outer == 1 && d.chunk && d.inner <= VYRE_LONGEST_SHARED_ROW &&
           same_domain(fusion->domain, rows) &&
           (!fusion->column_chunk || fusion->column_chunk == d.chunk);
}

// Finds the role that a candidate would have in a fusion. False if its shape allows none.
static bool find_role(const struct vyre_fusion *fusion, const struct candidate *c,
                      enum vyre_role *role) {
    struct vyre_domain d = fusion->domain;
    if (c->kind == VYRE_FUSION_MAP && vyre_takes_epilogue(fusion->kind)) {
        *role = c->count == fusion->count ? VYRE_EACH_ELEMENT : VYRE_EACH_ROW;
        return c->count == fusion->count ||
               (fusion->kind == VYRE_FUSION_REDUCTION && !d.chunk && c->count == d.outer * d.inner);
    }
    if (c->kind != VYRE_FUSION_REDUCTION || c->count != fusion->count)
        return false;
    *role = c->domain.chunk ? VYRE_EACH_PART : VYRE_EACH_ROW;
    if (fusion->kind == VYRE_FUSION_MAP)
        return !fusion->transposition.across;
    if (fusion->kind != VYRE_FUSION_REDUCTION || same_domain(d, c->domain))
        return fusion->kind == VYRE_FUSION_REDUCTION;
    *role = VYRE_EACH_COLUMN;
    return sums_columns_of(fusion, c->domain);
}

// Whether a member with the role `reader` finds what it reads of another member in its own thread.
static bool is_in_same_thread(const struct vyre_fusion *fusion, enum vyre_role reader,
                              enum vyre_role read, struct vyre_index_map map) {
    if (map.kind == VYRE_INDEX_SAME)
        return reader == read && read != VYRE_EACH_TRANSPOSED;
    if (map.kind == VYRE_INDEX_TRANSPOSE)
        return reader == VYRE_EACH_TRANSPOSED && read == VYRE_EACH_ELEMENT;
    return map.kind == VYRE_INDEX_BROADCAST && reader == VYRE_EACH_ELEMENT &&
           read == VYRE_EACH_ROW && map.length == fusion->domain.length &&
           map.inner == fusion->domain.inner;
}

// A reduction reads its operand element by element, whatever its own role.
static enum vyre_role reading_role(const struct candidate *c, enum vyre_role role) {
    return c->kind == VYRE_FUSION_REDUCTION ? VYRE_EACH_ELEMENT : role;
}

static bool needs_transposed_tiles(struct vyre_transposition transposition) {
    return VYRE_MIN(transposition.across, transposition.along) >= SMALLEST_TRANSPOSED_SIDE;
}

// A matmul or the like can store a value whose order differs from its own by one transpose. This
// returns that transpose, if the current expression reads the fusion's members through it alone.
static vyre_value find_transpose(const struct vyre_graph *g, uint32_t number) {
    const struct vyre_instr *first = &g->instrs[g->fusions.items[number].members.items[0]];
    vyre_value transpose = VYRE_NO_VALUE;
    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        struct vyre_read read = g->expr.reads.items[i];
        if (g->nodes[read.root].fusion != number)
            continue;
        if (!read.map.transpose || (transpose && read.map.transpose != transpose))
            return VYRE_NO_VALUE;
        transpose = read.map.transpose;
    }
    if (!transpose || !vyre_op_has(first->op, VYRE_TRAIT_CONTRACTION))
        return VYRE_NO_VALUE;
    // Only the results of cooperative matrices pass through shared memory, and can turn there. A
    // small image is stored in any order.
    bool can_turn = first->op == VYRE_OP_MATMUL ? vyre_has_matrices(g->p->target, first->type)
                                                : first->op == VYRE_OP_DIRECT_CONVOLUTION &&
                                                      vyre_count_of(first) <= VYRE_SMALL_IMAGE;
    return can_turn || !needs_transposed_tiles(vyre_transposition_of(&g->instrs[transpose]))
               ? transpose
               : VYRE_NO_VALUE;
}

static uint64_t bindings_of(const struct vyre_graph *g, vyre_value root) {
    if (!g->p->counts_bindings)
        return 1;
    size_t size = vyre_type_size(vyre_stored_type(g, root));
    return vyre_bindings_for(g->p->target, (uint64_t)vyre_count_of(&g->instrs[root]) * size);
}

// A candidate joins if it fits and if that saves something. Either it reads one of the members, or
// it shares an input with them, or it is of the same kind and is small or a reduction.
static bool should_join(const struct vyre_graph *g, uint32_t number, const struct candidate *c,
                        enum vyre_role *role) {
    const struct vyre_fusion *fusion = &g->fusions.items[number];
    if (fusion->size + g->expr.size > LARGEST_FUSION || !find_role(fusion, c, role))
        return false;
    if (*role == VYRE_EACH_ELEMENT && find_transpose(g, number))
        *role = VYRE_EACH_TRANSPOSED;
    bool depends = false, shares = false;
    uint64_t bindings = fusion->bindings + bindings_of(g, c->x);
    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        struct vyre_read read = g->expr.reads.items[i];
        const struct vyre_node *node = &g->nodes[read.root];
        if (node->fusion == number) {
            if (!is_in_same_thread(fusion, reading_role(c, *role), node->role, read.map))
                return false;
            depends = true;
        } else if (vyre_input_of(fusion, read.root)) {
            shares |= read.map.kind == VYRE_INDEX_SAME;
        } else {
            bindings += bindings_of(g, read.root);
        }
    }
    bool alike = fusion->kind == c->kind && *role != VYRE_EACH_COLUMN;
    bool suits =
        fusion->kind == VYRE_FUSION_MAP ||
        (fusion->kind == VYRE_FUSION_REDUCTION && !needs_transposed_tiles(g->expr.transposition));
    return bindings <= g->p->target->max_bindings &&
           (depends || (suits && (shares || (alike && (c->count <= SMALL ||
                                                       c->kind == VYRE_FUSION_REDUCTION)))));
}

static void add_input(struct vyre_graph *g, uint32_t number, vyre_value root, bool aligned) {
    struct vyre_fusion *fusion = &g->fusions.items[number];
    struct vyre_input *input = vyre_input_of(fusion, root);
    if (input) {
        input->aligned &= aligned;
    } else {
        (void)VYRE_PUSH(g->arena, &fusion->inputs, (struct vyre_input){root, aligned});
        fusion->bindings += bindings_of(g, root);
    }
    if (!aligned && fusion->kind != VYRE_FUSION_CALL && !g->nodes[root].first_unaligned_use)
        g->nodes[root].first_unaligned_use = number;
    g->nodes[root].stored = true;
    g->nodes[root].last_use = VYRE_MAX(g->nodes[root].last_use, number);
}

static void join(struct vyre_graph *g, uint32_t number, const struct candidate *c,
                 enum vyre_role role) {
    struct vyre_fusion *fusion = &g->fusions.items[number];
    struct vyre_node *node = &g->nodes[c->x];
    if (c->kind == VYRE_FUSION_REDUCTION && fusion->kind == VYRE_FUSION_MAP) {
        fusion->kind = VYRE_FUSION_REDUCTION;
        fusion->domain = c->domain;
    }
    if (role == VYRE_EACH_COLUMN)
        fusion->column_chunk = c->domain.chunk;
    if (fusion->kind == VYRE_FUSION_MAP && !fusion->transposition.across &&
        needs_transposed_tiles(g->expr.transposition))
        fusion->transposition = g->expr.transposition;
    if (role == VYRE_EACH_TRANSPOSED) {
        node->transpose = find_transpose(g, number);
        if (!fusion->transposition.across)
            fusion->transposition = vyre_transposition_of(&g->instrs[node->transpose]);
    }
    fusion->size += g->expr.size;
    // Attention leaves room for its statistics.
    fusion->bindings += bindings_of(g, c->x) << (c->kind == VYRE_FUSION_ATTENTION);
    node->fusion = number;
    node->role = role;
    node->stored = node->output_alias || !vyre_takes_epilogue(c->kind);
    (void)VYRE_PUSH(g->arena, &fusion->members, c->x);
    for (uint32_t i = 0; i < g->expr.scalars.count; i++)
        (void)VYRE_PUSH(g->arena, &fusion->scalars, g->expr.scalars.items[i]);
    vyre_take_reductions(g, fusion);

    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        struct vyre_read read = g->expr.reads.items[i];
        const struct vyre_node *source = &g->nodes[read.root];
        bool reduces = g->instrs[read.root].op == VYRE_OP_REDUCE;
        if (source->fusion == number)
            node->level = VYRE_MAX(node->level, source->level + reduces);
        else
            add_input(g, number, read.root,
                      read.map.kind == VYRE_INDEX_SAME &&
                          reading_role(c, role) == VYRE_EACH_ELEMENT);
    }
}

static struct candidate describe(const struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    struct candidate c = {.x = x, .kind = VYRE_FUSION_MAP, .count = vyre_count_of(instr)};
    if (instr->op == VYRE_OP_REDUCE) {
        const struct vyre_instr *operand = &g->instrs[instr->args[0]];
        c.kind = VYRE_FUSION_REDUCTION;
        c.count = vyre_count_of(operand);
        c.domain = vyre_domain_of(operand->shape, instr->attrs, instr->attr_count);
    } else if (instr->op == VYRE_OP_MATMUL || instr->op == VYRE_OP_CALL) {
        c.kind = instr->op == VYRE_OP_CALL ? VYRE_FUSION_CALL : VYRE_FUSION_MATMUL;
    } else if (instr->op == VYRE_OP_DIRECT_CONVOLUTION) {
        c.kind = VYRE_FUSION_CONVOLUTION;
    } else if (instr->op == VYRE_OP_ATTENTION || instr->op == VYRE_OP_FUSED_GRADIENT) {
        c.kind = VYRE_FUSION_ATTENTION;
    } else if (vyre_base_of(g, x)) {
        c.kind = VYRE_FUSION_UPDATE;
        c.count = vyre_count_of(&g->instrs[instr->args[instr->op == VYRE_OP_SCATTER_ADD ? 2 : 1]]);
    }
    return c;
}

// The last fusion that computes something that the current expression reads.
static uint32_t last_source(const struct vyre_graph *g) {
    uint32_t last = 0;
    for (uint32_t i = 0; i < g->expr.reads.count; i++)
        last = VYRE_MAX(last, g->nodes[g->expr.reads.items[i].root].fusion);
    return last;
}

static void place(struct vyre_graph *g, vyre_value x) {
    struct candidate c = describe(g, x);
    vyre_walk_expression(g, x);
    uint32_t earliest = last_source(g);

    enum vyre_role role;
    uint32_t number = earliest && should_join(g, earliest, &c, &role) ? earliest : 0;
    for (uint32_t n = g->fusions.count - 1;
         !number && n > earliest && g->fusions.count - n <= LOOK_BACK; n--)
        number = should_join(g, n, &c, &role) ? n : 0;
    if (!number) {
        struct vyre_fusion fusion = {.kind = c.kind, .count = c.count, .domain = c.domain};
        if (!VYRE_PUSH(g->arena, &g->fusions, fusion))
            return;
        number = g->fusions.count - 1;
        role = VYRE_EACH_ELEMENT;
        (void)find_role(&fusion, &c, &role);
    }
    join(g, number, &c, role);
}

// Adds a call's result or attention's statistics to the fusion of that call or attention.
static void add_result(struct vyre_graph *g, vyre_value x) {
    struct vyre_node *node = &g->nodes[x];
    if (g->instrs[x].op == VYRE_OP_STATISTICS_OF)
        node->role = VYRE_EACH_PART;
    node->fusion = g->nodes[g->instrs[x].args[0]].fusion;
    node->stored = true;
    (void)VYRE_PUSH(g->arena, &g->fusions.items[node->fusion].members, x);
}

// A kernel of any layout can take a check, since its prologue divides the check's elements by
// itself.
static bool can_take_check(const struct vyre_graph *g, uint32_t number, uint32_t count) {
    const struct vyre_fusion *fusion = &g->fusions.items[number];
    uint64_t bindings = fusion->bindings;
    for (uint32_t i = 0; i < g->expr.reads.count; i++)
        if (!vyre_input_of(fusion, g->expr.reads.items[i].root))
            bindings += bindings_of(g, g->expr.reads.items[i].root);
    return number > last_source(g) && fusion->kind != VYRE_FUSION_CALL &&
           count <= VYRE_MAX(fusion->count, SHORT_CHECK) &&
           fusion->size + g->expr.size <= 2 * LARGEST_FUSION &&
           bindings <= g->p->target->max_bindings;
}

// Chooses a fusion for a check, or returns 0. The best is one that reads the same memory anyway and
// cannot overwrite it in place. That is usually the kernel that uses the index.
static uint32_t fusion_for_check(const struct vyre_graph *g, uint32_t count) {
    for (int choice = 0; choice < 2; choice++) {
        for (uint32_t i = 0; i < g->expr.reads.count; i++) {
            const struct vyre_node *read = &g->nodes[g->expr.reads.items[i].root];
            uint32_t number = choice ? read->last_use : read->first_unaligned_use;
            if (can_take_check(g, number, count))
                return number;
        }
    }
    for (uint32_t n = g->fusions.count - 1; n && g->fusions.count - n <= LOOK_BACK; n--)
        if (can_take_check(g, n, count))
            return n;
    return 0;
}

static void place_check(struct vyre_graph *g, vyre_value x) {
    uint32_t count = vyre_count_of(&g->instrs[g->instrs[x].args[0]]);
    vyre_walk_expression(g, x);
    uint32_t number = fusion_for_check(g, count);
    if (!number) {
        number = g->fusions.count;
        if (!VYRE_PUSH(g->arena, &g->fusions,
                       (struct vyre_fusion){.kind = VYRE_FUSION_MAP, .count = count}))
            return;
    }
    struct vyre_fusion *fusion = &g->fusions.items[number];
    fusion->size += g->expr.size;
    (void)VYRE_PUSH(g->arena, &fusion->checks, x);
    for (uint32_t i = 0; i < g->expr.scalars.count; i++)
        (void)VYRE_PUSH(g->arena, &fusion->scalars, g->expr.scalars.items[i]);
    for (uint32_t i = 0; i < g->expr.reads.count; i++)
        add_input(g, number, g->expr.reads.items[i].root, false);
}

void vyre_form_fusions(struct vyre_graph *g) {
    (void)VYRE_PUSH(g->arena, &g->fusions, (struct vyre_fusion){0});
    for (vyre_value x = 1; x < g->count && vyre_planner_ok(g->p); x++) {
        if (!g->nodes[x].root || g->instrs[x].op == VYRE_OP_BUFFER)
            continue;
        if (g->instrs[x].op == VYRE_OP_RESULT || g->instrs[x].op == VYRE_OP_STATISTICS_OF)
            add_result(g, x);
        else
            place(g, x);
        // An update starts a new fusion, which therefore runs after its base. The base must be
        // stored until then.
        struct vyre_node *base = &g->nodes[vyre_base_of(g, x)];
        base->stored = true;
        base->last_use = VYRE_MAX(base->last_use, g->nodes[x].fusion);
    }
    for (vyre_value x = 1; x < g->count && vyre_planner_ok(g->p); x++)
        if (g->instrs[x].op == VYRE_OP_CHECK)
            place_check(g, x);
}
