// Takes the threads of a kernel or block through its control flow, a group at a time.
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/interpret/group.h"
#include "ir/scalar.h"

#include <inttypes.h>
#include <string.h>

static void pair_markers(struct vyre_workgroup *group) {
    const struct vyre_instr *instrs = group->body->instrs;
    struct vyre_slot *slots = group->slots;
    vyre_value open[VYRE_MAX_NESTING + 1] = {0};
    int depth = 0;
    for (vyre_value at = 1; at < group->body->count; at++) {
        unsigned op = instrs[at].op;
        if (op == VYRE_OP_ELSE || op == VYRE_OP_END) {
            slots[at].partner = open[depth];
            slots[open[depth]].partner = at;
            depth = VYRE_MAX(depth - 1, 0);
        }
        if (op == VYRE_OP_ELSE || vyre_is_opener(op))
            open[++depth] = at;
        if (op == VYRE_OP_BREAK || op == VYRE_OP_CONTINUE)
            for (int i = 1; i <= depth; i++)
                if (vyre_is_loop(instrs[open[i]].op))
                    slots[at].partner = open[i];
    }
}

static void allocate_slot(struct vyre_workgroup *group, struct vyre_arena *arena, vyre_value at) {
    const struct vyre_instr *instr = &group->body->instrs[at];
    struct vyre_slot *slot = &group->slots[at];
    size_t size = vyre_type_size(instr->type);
    slot->length = (uint64_t)vyre_shape_count(instr->shape);
    if (instr->op == VYRE_OP_SHARED) {
        slot->bytes = vyre_arena_alloc(arena, slot->length, size);
        slot->histories = VYRE_NEW(arena, struct vyre_history, slot->length);
    } else if (instr->op == VYRE_OP_ARRAY) {
        slot->bytes = vyre_arena_alloc(arena, slot->length * group->size, size);
    } else if (instr->op != VYRE_OP_BUFFER) {
        slot->cells = VYRE_NEW(arena, vyre_cell, slot->length * group->size);
    }
}

static bool prepare(struct vyre_workgroup *group, struct vyre_arena *arena,
                    const struct vyre_host_argument *arguments) {
    const struct vyre_body *body = group->body;
    group->slots = VYRE_NEW(arena, struct vyre_slot, body->count);
    group->threads = VYRE_NEW(arena, struct vyre_thread, group->size);
    group->active = VYRE_NEW(arena, uint32_t, group->size);
    for (vyre_value at = 1; at < body->count && !arena->failed; at++)
        allocate_slot(group, arena, at);
    if (arena->failed)
        return false;

    pair_markers(group);
    for (uint32_t i = 0; i < body->param_count; i++) {
        struct vyre_slot *slot = &group->slots[body->param_values[i]];
        if (body->params[i].access != VYRE_BY_VALUE)
            slot->bytes = arguments[i].data;
        else
            for (uint32_t thread = 0; thread < group->size; thread++)
                slot->cells[thread] = arguments[i].scalar;
    }
    return true;
}

// Makes the threads that are furthest behind the active ones, and gives their instruction. Jumps go
// backward only from the END of a loop, so the threads that part at a branch meet again after it.
static vyre_value gather_laggards(struct vyre_workgroup *group) {
    vyre_value at = group->body->count;
    for (uint32_t thread = 0; thread < group->size; thread++)
        at = VYRE_MIN(at, group->threads[thread].next);
    group->active_count = 0;
    for (uint32_t thread = 0; thread < group->size; thread++)
        if (group->threads[thread].next == at)
            group->active[group->active_count++] = thread;
    return at;
}

static vyre_cell operand(const struct vyre_workgroup *group, vyre_value at, int k,
                         uint32_t thread) {
    return group->slots[group->body->instrs[at].args[k]].cells[thread];
}

// A FOR keeps its index in its own slot, and the number of iterations left in the slot of its END.
static bool start_counting(struct vyre_workgroup *group, vyre_value loop, uint32_t thread) {
    vyre_cell start = operand(group, loop, 0, thread);
    uint64_t *left = &group->slots[group->slots[loop].partner].cells[thread];
    group->slots[loop].cells[thread] = start;
    *left = vyre_trip_count(group->body->instrs[loop].type, start, operand(group, loop, 1, thread),
                            operand(group, loop, 2, thread));
    return *left > 0;
}

static bool count_on(struct vyre_workgroup *group, vyre_value loop, uint32_t thread) {
    group->slots[loop].cells[thread] += operand(group, loop, 2, thread);
    return --group->slots[group->slots[loop].partner].cells[thread] > 0;
}

// The instruction that a thread goes to from one that branches.
static vyre_value follow(struct vyre_workgroup *group, vyre_value at, uint32_t thread) {
    const struct vyre_instr *instrs = group->body->instrs;
    vyre_value partner = group->slots[at].partner;
    switch (instrs[at].op) {
    case VYRE_OP_IF:
        return operand(group, at, 0, thread) ? at + 1 : partner + 1;
    case VYRE_OP_ELSE:
        return partner + 1;
    case VYRE_OP_FOR:
        return start_counting(group, at, thread) ? at + 1 : partner + 1;
    case VYRE_OP_END:
        if (instrs[partner].op == VYRE_OP_FOR)
            return count_on(group, partner, thread) ? partner + 1 : at + 1;
        return instrs[partner].op == VYRE_OP_LOOP ? partner + 1 : at + 1;
    case VYRE_OP_BREAK:
        return group->slots[partner].partner + 1;
    case VYRE_OP_CONTINUE:
        return group->slots[partner].partner;
    case VYRE_OP_RETURN:
        return group->body->count;
    default:
        return at + 1;
    }
}

static vyre_status branch(struct vyre_workgroup *group, vyre_value at) {
    const struct vyre_interpreter *interpreter = group->interpreter;
    for (uint32_t i = 0; i < group->active_count; i++) {
        struct vyre_thread *thread = &group->threads[group->active[i]];
        thread->next = follow(group, at, group->active[i]);
        if (thread->next <= at && ++thread->turns >= interpreter->max_turns)
            return vyre_fail(interpreter->error, VYRE_E_TIME_LIMIT,
                             "Check that its loops end, or raise max_turns.",
                             "a thread of '%s' was still looping after %" PRIu64 " turns",
                             group->body->name, interpreter->max_turns);
    }
    return VYRE_OK;
}

static void start_group(struct vyre_workgroup *group) {
    for (vyre_value at = 1; at < group->body->count; at++) {
        const struct vyre_instr *instr = &group->body->instrs[at];
        if (instr->op == VYRE_OP_SHARED)
            memset(group->slots[at].bytes, 0,
                   group->slots[at].length * vyre_type_size(instr->type));
    }
    for (uint32_t thread = 0; thread < group->size; thread++)
        group->threads[thread] = (struct vyre_thread){.next = 1};
    group->epoch++;
}

static vyre_status locate_failure(const struct vyre_workgroup *group, vyre_value at,
                                  vyre_status status) {
    struct vyre_error *error = group->interpreter->error;
    if (error) {
        const vyre_program *program = group->interpreter->program;
        const struct vyre_label *label = &program->labels[group->body->instrs[at].label];
        error->line = label->line;
        error->column = label->column;
    }
    return status;
}

static vyre_status run_group(struct vyre_workgroup *group) {
    const struct vyre_body *body = group->body;
    start_group(group);
    for (vyre_value at; (at = gather_laggards(group)) < body->count;) {
        if (vyre_op_has(body->instrs[at].op, VYRE_TRAITS_BRANCH)) {
            vyre_status status = branch(group, at);
            if (status != VYRE_OK)
                return locate_failure(group, at, status);
            continue;
        }
        for (; at < body->count && !vyre_op_has(body->instrs[at].op, VYRE_TRAITS_BRANCH); at++) {
            vyre_status status = vyre_execute(group, at);
            if (status != VYRE_OK)
                return locate_failure(group, at, status);
        }
        for (uint32_t i = 0; i < group->active_count; i++)
            group->threads[group->active[i]].next = at;
    }
    return VYRE_OK;
}

vyre_status vyre_run_launch(const struct vyre_interpreter *interpreter,
                            const struct vyre_body *body,
                            const struct vyre_host_argument *arguments) {
    struct vyre_arena arena = {0};
    struct vyre_workgroup group = {
        .interpreter = interpreter,
        .body = body,
        .size = vyre_volume(body->group),
    };
    vyre_status status =
        prepare(&group, &arena, arguments) ? VYRE_OK : vyre_out_of_memory(interpreter->error);

    for (uint32_t i = 0; i < vyre_volume(body->groups) && status == VYRE_OK; i++) {
        group.id[0] = i % body->groups[0];
        group.id[1] = i / body->groups[0] % body->groups[1];
        group.id[2] = i / body->groups[0] / body->groups[1];
        status = run_group(&group);
    }
    vyre_arena_free(&arena);
    return status;
}
