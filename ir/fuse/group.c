// Gathers roots into groups. Each in turn joins an earlier group if it can, or starts a new one.
//
// A root may join any group that comes no earlier than those of all that it reads, if whatever it
// reads of that group's own members is at hand in the same thread.
#include "ir/fuse/graph.h"

enum {
    LARGEST_GROUP = 320, // In operations.
    LOOK_BACK = 8,       // Groups that are tried for want of a dependency.
    SMALL = 1 << 16,     // Elements for which a launch costs more than the work.
    SMALLEST_CROSSING = 16,
    SHORT_CHECK = 1024, // Elements that even the smallest kernel may check.
};

// A root that is looking for a group. Its cone is the graph's.
struct candidate {
    vyre_value x;
    enum vyre_group_kind kind;
    uint32_t count;
    struct vyre_domain domain;
};

static bool same_domain(struct vyre_domain a, struct vyre_domain b) {
    return a.outer == b.outer && a.length == b.length && a.inner == b.inner && a.chunk == b.chunk;
}

static bool sums_columns_of(const struct vyre_group *group, struct vyre_domain d) {
    struct vyre_domain rows = {d.length, d.inner, 1, 0};
    return d.outer == 1 && d.chunk && d.inner <= VYRE_LONGEST_SHARED_ROW &&
           same_domain(group->domain, rows) &&
           (!group->column_chunk || group->column_chunk == d.chunk);
}

// The role that a candidate would have in a group, if its shape allows it any.
static bool find_role(const struct vyre_group *group, const struct candidate *c,
                      enum vyre_role *role) {
    struct vyre_domain d = group->domain;
    if (c->kind == VYRE_MAP && group->kind < VYRE_UPDATE) {
        *role = c->count == group->count ? VYRE_EACH_ELEMENT : VYRE_EACH_ROW;
        return c->count == group->count ||
               (group->kind == VYRE_REDUCTION && !d.chunk && c->count == d.outer * d.inner);
    }
    if (c->kind != VYRE_REDUCTION || c->count != group->count)
        return false;
    *role = c->domain.chunk ? VYRE_EACH_PART : VYRE_EACH_ROW;
    if (group->kind == VYRE_MAP)
        return !group->crossing.across;
    if (group->kind != VYRE_REDUCTION || same_domain(d, c->domain))
        return group->kind == VYRE_REDUCTION;
    *role = VYRE_EACH_COLUMN;
    return sums_columns_of(group, c->domain);
}

static bool is_at_hand(const struct vyre_group *group, enum vyre_role reader, enum vyre_role read,
                       struct vyre_route route) {
    if (route.kind == VYRE_SAME)
        return reader == read;
    return route.kind == VYRE_SPREAD && reader == VYRE_EACH_ELEMENT && read == VYRE_EACH_ROW &&
           route.length == group->domain.length && route.inner == group->domain.inner;
}

struct vyre_input *vyre_input_of(const struct vyre_group *group, vyre_value root) {
    for (uint32_t i = 0; i < group->inputs.count; i++)
        if (group->inputs.items[i].root == root)
            return &group->inputs.items[i];
    return NULL;
}

// A reduction reads its operand element by element, whatever its own role.
static enum vyre_role reading_role(const struct candidate *c, enum vyre_role role) {
    return c->kind == VYRE_REDUCTION ? VYRE_EACH_ELEMENT : role;
}

static bool has_crossing(const struct vyre_cone *cone) {
    return VYRE_MIN(cone->crossing.across, cone->crossing.along) >= SMALLEST_CROSSING;
}

static uint64_t bindings_of(const struct vyre_graph *g, vyre_value root) {
    if (!g->p->counts_bindings)
        return 1;
    size_t size = vyre_type_size(vyre_stored_type(g, root));
    return vyre_bindings_for(g->p->target, (uint64_t)vyre_count_of(&g->instrs[root]) * size);
}

static bool should_join(const struct vyre_graph *g, uint32_t number, const struct candidate *c,
                        enum vyre_role *role) {
    const struct vyre_group *group = &g->groups.items[number];
    if (group->size + g->cone.size > LARGEST_GROUP || !find_role(group, c, role))
        return false;
    bool depends = false, shares = false;
    uint64_t bindings = group->bindings + bindings_of(g, c->x);
    for (uint32_t i = 0; i < g->cone.reads.count; i++) {
        struct vyre_read read = g->cone.reads.items[i];
        const struct vyre_node *node = &g->nodes[read.root];
        if (node->group == number) {
            if (!is_at_hand(group, reading_role(c, *role), node->role, read.route))
                return false;
            depends = true;
        } else if (vyre_input_of(group, read.root)) {
            shares |= read.route.kind == VYRE_SAME;
        } else {
            bindings += bindings_of(g, read.root);
        }
    }
    bool alike = group->kind == c->kind && *role != VYRE_EACH_COLUMN;
    bool suits =
        group->kind <= VYRE_REDUCTION && (group->kind == VYRE_MAP || !has_crossing(&g->cone));
    return bindings <= g->p->target->max_bindings &&
           (depends ||
            (suits && (shares || (alike && (c->count <= SMALL || c->kind == VYRE_REDUCTION)))));
}

static void add_input(struct vyre_graph *g, uint32_t number, vyre_value root, bool aligned) {
    struct vyre_group *group = &g->groups.items[number];
    struct vyre_input *input = vyre_input_of(group, root);
    if (input) {
        input->aligned &= aligned;
    } else {
        (void)VYRE_PUSH(g->arena, &group->inputs, (struct vyre_input){root, aligned});
        group->bindings += bindings_of(g, root);
    }
    if (!aligned && group->kind != VYRE_CALL && !g->nodes[root].first_unaligned_use)
        g->nodes[root].first_unaligned_use = number;
    g->nodes[root].stored = true;
    g->nodes[root].last_use = VYRE_MAX(g->nodes[root].last_use, number);
}

static void join(struct vyre_graph *g, uint32_t number, const struct candidate *c,
                 enum vyre_role role) {
    struct vyre_group *group = &g->groups.items[number];
    struct vyre_node *node = &g->nodes[c->x];
    if (c->kind == VYRE_REDUCTION && group->kind == VYRE_MAP) {
        group->kind = VYRE_REDUCTION;
        group->domain = c->domain;
    }
    if (role == VYRE_EACH_COLUMN)
        group->column_chunk = c->domain.chunk;
    if (group->kind == VYRE_MAP && !group->crossing.across && has_crossing(&g->cone))
        group->crossing = g->cone.crossing;
    group->size += g->cone.size;
    group->bindings += bindings_of(g, c->x);
    node->group = number;
    node->role = role;
    node->stored = node->wish || c->kind >= VYRE_UPDATE;
    (void)VYRE_PUSH(g->arena, &group->members, c->x);
    for (uint32_t i = 0; i < g->cone.scalars.count; i++)
        (void)VYRE_PUSH(g->arena, &group->scalars, g->cone.scalars.items[i]);

    for (uint32_t i = 0; i < g->cone.reads.count; i++) {
        struct vyre_read read = g->cone.reads.items[i];
        const struct vyre_node *source = &g->nodes[read.root];
        bool reduces = g->instrs[read.root].op == VYRE_OP_REDUCE;
        if (source->group == number)
            node->level = VYRE_MAX(node->level, source->level + reduces);
        else
            add_input(g, number, read.root,
                      read.route.kind == VYRE_SAME && reading_role(c, role) == VYRE_EACH_ELEMENT);
    }
}

static struct candidate describe(const struct vyre_graph *g, vyre_value x) {
    const struct vyre_instr *instr = &g->instrs[x];
    struct candidate c = {.x = x, .kind = VYRE_MAP, .count = vyre_count_of(instr)};
    if (instr->op == VYRE_OP_REDUCE) {
        const struct vyre_instr *operand = &g->instrs[instr->args[0]];
        c.kind = VYRE_REDUCTION;
        c.count = vyre_count_of(operand);
        c.domain = vyre_domain_of(operand->shape, instr->attrs, instr->attr_count);
    } else if (instr->op == VYRE_OP_MATMUL || instr->op == VYRE_OP_CALL) {
        c.kind = instr->op == VYRE_OP_CALL ? VYRE_CALL : VYRE_PRODUCT;
    } else if (instr->op == VYRE_OP_ATTENTION) {
        c.kind = VYRE_ATTENTION;
    } else if (vyre_base_of(g, x)) {
        c.kind = VYRE_UPDATE;
        c.count = vyre_count_of(&g->instrs[instr->args[instr->op == VYRE_OP_SCATTER_ADD ? 2 : 1]]);
    }
    return c;
}

// The last group that makes something that the cone reads.
static uint32_t last_source(const struct vyre_graph *g) {
    uint32_t last = 0;
    for (uint32_t i = 0; i < g->cone.reads.count; i++)
        last = VYRE_MAX(last, g->nodes[g->cone.reads.items[i].root].group);
    return last;
}

static void place(struct vyre_graph *g, vyre_value x) {
    struct candidate c = describe(g, x);
    vyre_walk_cone(g, x);
    uint32_t earliest = last_source(g);

    enum vyre_role role;
    uint32_t number = earliest && should_join(g, earliest, &c, &role) ? earliest : 0;
    for (uint32_t n = g->groups.count - 1;
         !number && n > earliest && g->groups.count - n <= LOOK_BACK; n--)
        number = should_join(g, n, &c, &role) ? n : 0;
    if (!number) {
        struct vyre_group group = {.kind = c.kind, .count = c.count, .domain = c.domain};
        if (!VYRE_PUSH(g->arena, &g->groups, group))
            return;
        number = g->groups.count - 1;
        role = VYRE_EACH_ELEMENT;
        (void)find_role(&group, &c, &role);
    }
    join(g, number, &c, role);
}

static void add_result(struct vyre_graph *g, vyre_value x) {
    struct vyre_node *node = &g->nodes[x];
    node->group = g->nodes[g->instrs[x].args[0]].group;
    node->stored = true;
    (void)VYRE_PUSH(g->arena, &g->groups.items[node->group].members, x);
}

// A kernel of any layout can take a check, which its threads share out in their own way.
static bool can_take_check(const struct vyre_graph *g, uint32_t number, uint32_t count) {
    const struct vyre_group *group = &g->groups.items[number];
    uint64_t bindings = group->bindings;
    for (uint32_t i = 0; i < g->cone.reads.count; i++)
        if (!vyre_input_of(group, g->cone.reads.items[i].root))
            bindings += bindings_of(g, g->cone.reads.items[i].root);
    return number > last_source(g) && group->kind != VYRE_CALL &&
           count <= VYRE_MAX(group->count, SHORT_CHECK) &&
           group->size + g->cone.size <= 2 * LARGEST_GROUP &&
           bindings <= g->p->target->max_bindings;
}

// The best is one that reads the same memory anyway, and cannot write over it in place: usually
// that is the kernel that uses the index. 0 if there is none.
static uint32_t group_for_check(const struct vyre_graph *g, uint32_t count) {
    for (int choice = 0; choice < 2; choice++) {
        for (uint32_t i = 0; i < g->cone.reads.count; i++) {
            const struct vyre_node *read = &g->nodes[g->cone.reads.items[i].root];
            uint32_t number = choice ? read->last_use : read->first_unaligned_use;
            if (can_take_check(g, number, count))
                return number;
        }
    }
    for (uint32_t n = g->groups.count - 1; n && g->groups.count - n <= LOOK_BACK; n--)
        if (can_take_check(g, n, count))
            return n;
    return 0;
}

static void place_check(struct vyre_graph *g, vyre_value x) {
    uint32_t count = vyre_count_of(&g->instrs[g->instrs[x].args[0]]);
    vyre_walk_cone(g, x);
    uint32_t number = group_for_check(g, count);
    if (!number) {
        number = g->groups.count;
        if (!VYRE_PUSH(g->arena, &g->groups, (struct vyre_group){.kind = VYRE_MAP, .count = count}))
            return;
    }
    struct vyre_group *group = &g->groups.items[number];
    group->size += g->cone.size;
    (void)VYRE_PUSH(g->arena, &group->checks, x);
    for (uint32_t i = 0; i < g->cone.scalars.count; i++)
        (void)VYRE_PUSH(g->arena, &group->scalars, g->cone.scalars.items[i]);
    for (uint32_t i = 0; i < g->cone.reads.count; i++)
        add_input(g, number, g->cone.reads.items[i].root, false);
}

void vyre_form_groups(struct vyre_graph *g) {
    (void)VYRE_PUSH(g->arena, &g->groups, (struct vyre_group){0});
    for (vyre_value x = 1; x < g->count && vyre_planner_ok(g->p); x++) {
        if (!g->nodes[x].root || g->instrs[x].op == VYRE_OP_BUFFER)
            continue;
        if (g->instrs[x].op == VYRE_OP_RESULT)
            add_result(g, x);
        else
            place(g, x);
        // An update is a new group, so it comes after its base, which it must keep alive.
        struct vyre_node *base = &g->nodes[vyre_base_of(g, x)];
        base->stored = true;
        base->last_use = VYRE_MAX(base->last_use, g->nodes[x].group);
    }
    for (vyre_value x = 1; x < g->count && vyre_planner_ok(g->p); x++)
        if (g->instrs[x].op == VYRE_OP_CHECK)
            place_check(g, x);
}
