// Turns each fusion into steps: a launch, a clear or a call, and the copies that it needs.
#include "ir/compile/steps.h"

#include "ir/builder/attention.h"
#include "ir/compile/mergeable.h"
#include "ir/compile/tensors.h"
#include "ir/kernels/emit.h"
#include "ir/kernels/merged_rows.h"
#include "ir/lower/launch.h"

#include <stdlib.h>

static void add_transfer(struct vyre_planner *p, enum vyre_step_kind kind,
                         const struct vyre_region *regions, uint32_t count) {
    if (!regions[0].size)
        return;
    struct vyre_step step = {.kind = kind,
                             .regions =
                                 vyre_arena_copy(&p->plan->arena, regions, count, sizeof *regions),
                             .region_count = count};
    (void)VYRE_PUSH(&p->arena, &p->steps, step);
}

static struct vyre_region region_of(const struct vyre_graph *g, vyre_value x, bool written) {
    const struct vyre_feed *feed = &g->nodes[x].feed;
    uint64_t size = vyre_count_of(&g->instrs[x]) * vyre_type_size(vyre_stored_type(g, x));
    return (struct vyre_region){feed->place, feed->offset, size, !written, written};
}

// Adds a copy, unless the two roots share their memory.
static void copy(struct vyre_graph *g, vyre_value from, vyre_value to) {
    struct vyre_region regions[] = {region_of(g, from, false), region_of(g, to, true)};
    if (regions[0].slot != regions[1].slot)
        add_transfer(g->p, VYRE_STEP_COPY, regions, 2);
}

// Adds a clear in place of a kernel, if the fusion only makes whole words of zeros. Returns whether
// it did.
static bool clear(struct vyre_graph *g, const struct vyre_fusion *fusion) {
    if (fusion->checks.count)
        return false;
    vyre_value x = fusion->members.items[0], source = x;
    while (vyre_is_view(g->instrs[source].op) || g->instrs[source].op == VYRE_OP_DETACH)
        source = g->instrs[source].args[0];
    struct vyre_region region = region_of(g, x, true);
    if (fusion->members.count > 1 || g->instrs[source].op != VYRE_OP_CONST ||
        g->instrs[source].attrs[0] || (region.offset | region.size) % 4)
        return false;
    add_transfer(g->p, VYRE_STEP_CLEAR, &region, 1);
    return true;
}

static int compare_values(const void *a, const void *b) {
    vyre_value x = *(const vyre_value *)a, y = *(const vyre_value *)b;
    return (x > y) - (x < y);
}

// The sum of 1 to n, or 0 if n is negative.
static int64_t triangle(int64_t n) {
    return n > 0 ? n * (n + 1) / 2 : 0;
}

// How many pairs of a query and a key one head has. Only a constant offset rules any out.
static uint64_t count_pairs(const struct vyre_graph *g, vyre_value offsets, int64_t queries,
                            int64_t keys) {
    while (vyre_is_view(g->instrs[offsets].op))
        offsets = g->instrs[offsets].args[0];
    const struct vyre_instr *source = &g->instrs[offsets];
    int64_t offset = source->op == VYRE_OP_CONST ? (int32_t)source->attrs[0] : keys;
    // The first `growing` queries each see one key more than the last, and the rest see all.
    int64_t growing = VYRE_MIN(VYRE_MAX(keys - offset, 0), queries);
    return (uint64_t)(triangle(offset + growing) - triangle(offset) + (queries - growing) * keys);
}

static uint64_t count_multiply_adds(const struct vyre_graph *g, const struct vyre_instr *instr) {
    if (instr->op == VYRE_OP_MATMUL) {
        const struct vyre_shape *left = g->instrs[instr->args[0]].shape;
        return vyre_count_of(instr) * (uint64_t)left->dims[left->rank - 1];
    }
    if (instr->op == VYRE_OP_DIRECT_CONVOLUTION) {
        const struct vyre_shape *filters = g->instrs[instr->args[1]].shape;
        return vyre_count_of(instr) * (uint64_t)vyre_shape_span(filters, 0, filters->rank - 1);
    }
    if (instr->op == VYRE_OP_ATTENTION || instr->op == VYRE_OP_FUSED_GRADIENT) {
        const int64_t *q = g->instrs[instr->args[VYRE_QUERIES]].shape->dims;
        const int64_t *v = g->instrs[instr->args[VYRE_VALUES]].shape->dims;
        // For each pair, a gradient finds the score, and the weight's gradient unless it is v's.
        int64_t each = q[3] + v[3];
        if (instr->op == VYRE_OP_FUSED_GRADIENT && instr->attrs[1] != VYRE_VALUES)
            each += instr->shape->dims[3];
        int64_t joined = instr->op == VYRE_OP_ATTENTION ? instr->attrs[2] : 1;
        return count_pairs(g, instr->args[VYRE_OFFSETS], q[2] / joined, v[2]) *
               (uint64_t)(q[0] * q[1] * joined * each);
    }
    return 0;
}

// Makes the part of a step that `explain` and profiles show: the layout, the operations, and the
// original instructions that the fusion computes, less those that cost nothing.
static struct vyre_step describe(struct vyre_graph *g, uint32_t number, const char *layout) {
    const struct vyre_fusion *fusion = &g->fusions.items[number];
    const struct vyre_instr *original = vyre_entry(g->p->program)->instrs;
    struct vyre_arena arena = {.meter = g->arena->meter};
    VYRE_LIST(vyre_value) found = {0};
    uint64_t seen = ++g->visit_count;
    for (uint32_t i = 0; i < fusion->members.count; i++)
        (void)VYRE_PUSH(&arena, &found, fusion->members.items[i]);
    for (uint32_t i = 0; i < fusion->checks.count; i++)
        (void)VYRE_PUSH(&arena, &found, fusion->checks.items[i]);
    for (uint32_t i = 0; i < found.count; i++) {
        const struct vyre_instr *instr = &g->instrs[found.items[i]];
        for (unsigned j = 0; j < instr->arg_count; j++) {
            vyre_value x = instr->args[j];
            if (x && !g->nodes[x].root && g->visits[x] != seen)
                (void)VYRE_PUSH(&arena, &found, x);
            g->visits[x] = seen;
        }
        found.items[i] = g->nodes[found.items[i]].origin;
    }
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, compare_values);
    uint32_t count = 0;
    for (uint32_t i = 0; i < found.count; i++) {
        unsigned op = original[found.items[i]].op;
        bool free = op == VYRE_OP_CONST || op == VYRE_OP_SCALAR || op == VYRE_OP_RESHAPE ||
                    op == VYRE_OP_BROADCAST;
        if (!free && (!count || found.items[count - 1] != found.items[i]))
            found.items[count++] = found.items[i];
    }
    struct vyre_step step = {
        .layout = layout,
        .sources = vyre_arena_copy(&g->p->plan->arena, found.items, count, sizeof *found.items),
        .source_count = count};
    for (uint32_t i = 0; i < fusion->members.count; i++)
        step.operations += 2 * count_multiply_adds(g, &g->instrs[fusion->members.items[i]]);
    g->arena->failed |= arena.failed;
    vyre_arena_free(&arena);
    return step;
}

// Plans a called tensor body in line. `explain` attributes all of its steps to the call.
static void emit_tensor_call(struct vyre_planner *p, int64_t body, const struct vyre_feed *feeds,
                             const struct vyre_step *about) {
    const vyre_program *caller = p->program, callee = vyre_subprogram(caller, body);
    const struct vyre_feed *own = p->arguments;
    uint32_t first = p->steps.count;
    p->program = &callee;
    p->arguments = feeds;
    vyre_plan_tensors(p);
    p->program = caller;
    p->arguments = own;
    for (uint32_t i = first; i < p->steps.count; i++) {
        p->steps.items[i].sources = about->sources;
        p->steps.items[i].source_count = about->source_count;
    }
}

static void emit_call(struct vyre_graph *g, uint32_t number) {
    const struct vyre_fusion *fusion = &g->fusions.items[number];
    const struct vyre_instr *call = &g->instrs[fusion->members.items[0]];
    const struct vyre_body *callee = &g->callees[call->attrs[0]];
    struct vyre_feed *feeds = VYRE_NEW(g->arena, struct vyre_feed, call->arg_count);
    if (!feeds)
        return;
    for (unsigned i = 0; i < call->arg_count; i++) {
        vyre_value x = vyre_unshaped(g->instrs, call->args[i]);
        feeds[i] = g->nodes[x].feed;
        if (g->instrs[x].op == VYRE_OP_CONST && callee->params[i].access == VYRE_BY_VALUE)
            feeds[i] =
                (struct vyre_feed){VYRE_FROM_CONSTANT, .cell = (vyre_cell)g->instrs[x].attrs[0]};
    }
    for (uint32_t i = 1; i < fusion->members.count; i++) {
        vyre_value result = fusion->members.items[i];
        feeds[g->instrs[result].attrs[0]] = g->nodes[result].feed;
    }
    struct vyre_step about = describe(g, number, NULL);
    if (callee->level == VYRE_TENSOR)
        emit_tensor_call(g->p, call->attrs[0], feeds, &about);
    else
        vyre_add_launch(g->p, callee, feeds, &about);
}

static void add_launch(struct vyre_graph *g, struct vyre_emitter *k) {
    struct vyre_feed *feeds = VYRE_NEW(&k->arena, struct vyre_feed, k->params.count);
    for (uint32_t i = 0; feeds && i < k->params.count; i++) {
        vyre_value x = k->params.items[i].node;
        const struct vyre_input *input = vyre_input_of(k->fusion, x);
        bool member = g->nodes[x].fusion == k->number;
        feeds[i] = x ? g->nodes[x].feed : (struct vyre_feed){.place = VYRE_ROWS_SLOT};
        if (member ? g->nodes[x].role == VYRE_EACH_ELEMENT : input && input->aligned)
            feeds[i].per_group = k->per_group;
    }
    if (k->arena.failed)
        vyre_exhausted(k->b);
    vyre_program *kernel;
    if (vyre_builder_finish(k->b, &kernel, &g->p->error))
        return;
    kernel->bodies[0].name = vyre_entry(g->p->program)->name;
    struct vyre_step about = describe(g, k->number, k->layout);
    vyre_add_launch(g->p, vyre_entry(kernel), feeds, &about);
    vyre_program_destroy(kernel);
}

// Adds the steps of the emitter's kernel, and frees the emitter.
static void launch(struct vyre_graph *g, struct vyre_emitter *k) {
    add_launch(g, k);
    vyre_arena_free(&k->arena);
}

// Gives the last step, which is the fusion's launch, the steps that can take its place.
static void add_mergeable(struct vyre_graph *g, const struct vyre_emitter *fresh) {
    struct vyre_planner *p = g->p;
    struct vyre_mergeable *mergeable =
        vyre_planner_ok(p) ? vyre_find_mergeable(g, fresh->fusion) : NULL;
    if (!mergeable)
        return;
    // None of the three kernels has a `per_group`, so each is one step.
    uint32_t count = p->steps.count;
    struct vyre_emitter gather = *fresh, scatter = *fresh;
    vyre_emit_gather(&gather, p->steps.items[count - 1].kernel->group_size);
    launch(g, &gather);
    vyre_emit_scatter(&scatter);
    launch(g, &scatter);
    if (!vyre_planner_ok(p))
        return;
    mergeable->gather = p->steps.items[count];
    mergeable->scatter = p->steps.items[count + 1];
    p->steps.items[count - 1].mergeable = mergeable;
    p->steps.count = count;
}

static void emit_fusion(struct vyre_graph *g, uint32_t number, vyre_value *results) {
    const struct vyre_fusion *fusion = &g->fusions.items[number];
    for (uint32_t i = 0; i < fusion->members.count; i++) {
        vyre_value x = fusion->members.items[i], base = vyre_base_of(g, x);
        if (base)
            copy(g, base, x);
    }
    if (fusion->kind == VYRE_FUSION_CALL) {
        emit_call(g, number);
    } else if (!clear(g, fusion)) {
        const struct vyre_emitter fresh = {.g = g,
                                           .fusion = fusion,
                                           .number = number,
                                           .arena.meter = g->arena->meter,
                                           .results = results};
        struct vyre_emitter k = fresh;
        vyre_emit_kernel(&k);
        launch(g, &k);
        add_mergeable(g, &fresh);
    }
}

void vyre_emit_steps(struct vyre_graph *g) {
    uint32_t first = g->p->steps.count;
    vyre_value *results = VYRE_NEW(g->arena, vyre_value, g->count);
    for (uint32_t number = 1; number < g->fusions.count && vyre_planner_ok(g->p); number++)
        emit_fusion(g, number, results);
    for (vyre_value x = 1; x < g->count; x++)
        if (g->nodes[x].output_alias)
            copy(g, x, g->nodes[x].output_alias);
    if (!g->repeat_flag)
        return;
    struct vyre_region flag = region_of(g, g->repeat_flag, false);
    add_transfer(g->p, VYRE_STEP_REPEAT, &flag, 1);
    if (vyre_planner_ok(g->p))
        g->p->steps.items[g->p->steps.count - 1].back_to = first;
}
