// The meaning of each kernel and block instruction that does not branch.
#include "ir/interpret/arrays.h"
#include "ir/interpret/group.h"
#include "ir/scalar.h"

#include <string.h>

static vyre_cell *operand(const struct vyre_workgroup *group, const struct vyre_instr *instr,
                          int k) {
    return group->slots[instr->args[k]].cells;
}

// --- What a thread does alone

static uint32_t local_id(const struct vyre_body *body, uint32_t thread, int64_t axis) {
    for (int lower = 0; lower < axis; lower++)
        thread /= body->group[lower];
    return thread % body->group[axis];
}

static vyre_cell compute(const struct vyre_workgroup *group, const struct vyre_instr *instr,
                         uint32_t thread) {
    const struct vyre_body *body = group->body;
    int64_t axis = instr->attr_count ? instr->attrs[0] : 0;
    switch (instr->op) {
    case VYRE_OP_CONST:
        return (vyre_cell)instr->attrs[0];
    case VYRE_OP_GLOBAL_ID:
        return group->id[axis] * body->group[axis] + local_id(body, thread, axis);
    case VYRE_OP_LOCAL_ID:
        return local_id(body, thread, axis);
    case VYRE_OP_GROUP_ID:
        return group->id[axis];
    case VYRE_OP_GROUP_COUNT:
        return body->groups[axis];
    case VYRE_OP_SUBGROUP_SIZE:
        return group->interpreter->subgroup_size;
    case VYRE_OP_SUBGROUP_LANE:
        return thread % group->interpreter->subgroup_size;
    default: {
        vyre_cell operands[3];
        for (int k = 0; k < instr->arg_count; k++)
            operands[k] = operand(group, instr, k)[thread];
        vyre_type operand_type = body->instrs[instr->args[instr->arg_count - 1]].type;
        return vyre_evaluate(instr->op, instr->type, operand_type, operands);
    }
    }
}

static void copy_value(struct vyre_workgroup *group, vyre_value to, vyre_value from) {
    uint64_t length = group->slots[to].length;
    for (uint32_t i = 0; i < group->active_count; i++)
        memcpy(&group->slots[to].cells[group->active[i] * length],
               &group->slots[from].cells[group->active[i] * length], length * sizeof(vyre_cell));
}

// --- Memory

static void clear_array(struct vyre_workgroup *group, vyre_value at) {
    size_t size = group->slots[at].length * vyre_type_size(group->body->instrs[at].type);
    for (uint32_t i = 0; i < group->active_count; i++)
        memset((char *)group->slots[at].bytes + group->active[i] * size, 0, size);
}

// What a store or an atomic leaves in an element that held `old`.
static vyre_cell replacement(const struct vyre_workgroup *group, const struct vyre_instr *instr,
                             uint32_t thread, vyre_cell old) {
    vyre_cell x = operand(group, instr, 2)[thread];
    switch (instr->op) {
    case VYRE_OP_ATOMIC:
        return vyre_evaluate((vyre_opcode)instr->attrs[0], instr->type, instr->type,
                             (vyre_cell[]){old, x});
    case VYRE_OP_COMPARE_EXCHANGE:
        return old == x ? operand(group, instr, 3)[thread] : old;
    default:
        return x;
    }
}

static vyre_status touch_memory(struct vyre_workgroup *group, vyre_value at, uint32_t thread) {
    const struct vyre_instr *instr = &group->body->instrs[at];
    const struct vyre_instr *declaration = &group->body->instrs[instr->args[0]];
    const struct vyre_slot *memory = &group->slots[instr->args[0]];
    // A negative index is a huge cell.
    vyre_cell index = operand(group, instr, 1)[thread], *result = &group->slots[at].cells[thread];
    *result = 0;
    // The compiler's own loads and stores may end with a condition.
    int usual = instr->op == VYRE_OP_LOAD ? 2 : instr->op == VYRE_OP_STORE ? 3 : instr->arg_count;
    if (index >= memory->length ||
        (instr->arg_count > usual && !operand(group, instr, usual)[thread]))
        return VYRE_OK;

    if (declaration->op == VYRE_OP_SHARED) {
        struct vyre_shared_access access = {at, thread};
        const struct vyre_shared_access *rival =
            vyre_record_access(&memory->histories[index], group->epoch, group->body, access);
        if (rival)
            return vyre_report_race(group->interpreter->program, group->body, index, *rival, access,
                                    group->interpreter->error);
    }
    if (declaration->op == VYRE_OP_ARRAY)
        index += thread * memory->length;
    *result = vyre_cell_load(declaration->type, memory->bytes, index);
    if (instr->op != VYRE_OP_LOAD)
        vyre_cell_store(declaration->type, memory->bytes, index,
                        replacement(group, instr, thread, *result));
    return VYRE_OK;
}

static void move_vector(struct vyre_workgroup *group, vyre_value at) {
    const struct vyre_instr *instrs = group->body->instrs, *instr = &instrs[at];
    const struct vyre_slot *buffer = &group->slots[instr->args[0]];
    bool loads = instr->op == VYRE_OP_BLOCK_LOAD;
    const struct vyre_slot *vector = &group->slots[loads ? at : instr->args[3]];
    vyre_type type = instrs[instr->args[0]].type, index_type = instrs[instr->args[1]].type;
    vyre_cell index = *operand(group, instr, 1), stride = *operand(group, instr, 2);
    for (uint64_t i = 0; i < vector->length; i++) {
        if (loads)
            vector->cells[i] =
                index < buffer->length ? vyre_cell_load(type, buffer->bytes, index) : 0;
        else if (index < buffer->length)
            vyre_cell_store(type, buffer->bytes, index, vector->cells[i]);
        index = vyre_evaluate(VYRE_OP_ADD, index_type, index_type, (vyre_cell[]){index, stride});
    }
}

// --- What threads do together

// The active threads of one subgroup, or of the whole group.
struct thread_set {
    const uint32_t *threads;
    uint32_t count;
};

static vyre_cell combine(const struct vyre_workgroup *group, const struct vyre_instr *instr,
                         struct thread_set set) {
    const vyre_cell *x = operand(group, instr, 0);
    if (instr->op == VYRE_OP_SUBGROUP_BALLOT) {
        vyre_cell votes = 0;
        for (uint32_t i = 0; i < set.count; i++)
            votes |= x[set.threads[i]] << set.threads[i] % group->interpreter->subgroup_size;
        return votes;
    }
    struct vyre_total total = vyre_total_start((vyre_opcode)instr->attrs[0], instr->type);
    for (uint32_t i = 0; i < set.count; i++)
        vyre_total_take(&total, x[set.threads[i]]);
    return total.cell;
}

static vyre_cell shuffle(const struct vyre_workgroup *group, const struct vyre_instr *instr,
                         struct thread_set set, uint32_t thread) {
    unsigned size = group->interpreter->subgroup_size;
    for (uint32_t i = 0; i < set.count; i++)
        if (set.threads[i] % size == operand(group, instr, 1)[thread] % size)
            return operand(group, instr, 0)[set.threads[i]];
    return 0;
}

// Runs the instruction for each run of `span` threads.
static void cooperate(struct vyre_workgroup *group, vyre_value at, uint32_t span) {
    const struct vyre_instr *instr = &group->body->instrs[at];
    bool shuffles = instr->op == VYRE_OP_SUBGROUP_SHUFFLE;
    for (uint32_t first = 0; first < group->active_count;) {
        struct thread_set set = {&group->active[first], 1};
        while (first + set.count < group->active_count &&
               set.threads[set.count] / span == set.threads[0] / span)
            set.count++;
        vyre_cell common = shuffles ? 0 : combine(group, instr, set);
        for (uint32_t i = 0; i < set.count; i++)
            group->slots[at].cells[set.threads[i]] =
                shuffles ? shuffle(group, instr, set, set.threads[i]) : common;
        first += set.count;
    }
}

// --- Dispatch

static void compute_vector(struct vyre_workgroup *group, vyre_value at) {
    const struct vyre_instr *instr = &group->body->instrs[at];
    struct vyre_cells in[VYRE_MOST_ARRAY_OPERANDS];
    for (int k = 0; k < instr->arg_count; k++) {
        const struct vyre_instr *source = &group->body->instrs[instr->args[k]];
        in[k] = (struct vyre_cells){source->type, source->shape, operand(group, instr, k)};
    }
    vyre_compute_array(instr, in, group->slots[at].cells);
}

vyre_status vyre_execute(struct vyre_workgroup *group, vyre_value at) {
    const struct vyre_instr *instr = &group->body->instrs[at];
    vyre_status status = VYRE_OK;
    switch (instr->op) {
    case VYRE_OP_BUFFER:
    case VYRE_OP_SCALAR:
    case VYRE_OP_SHARED:
        break; // Ready since the group started.
    case VYRE_OP_ARRAY:
        clear_array(group, at);
        break;
    case VYRE_OP_VAR:
    case VYRE_OP_GET:
        copy_value(group, at, instr->args[0]);
        break;
    case VYRE_OP_SET:
        copy_value(group, instr->args[0], instr->args[1]);
        break;
    case VYRE_OP_LOAD:
    case VYRE_OP_STORE:
    case VYRE_OP_ATOMIC:
    case VYRE_OP_EXCHANGE:
    case VYRE_OP_COMPARE_EXCHANGE:
        for (uint32_t i = 0; i < group->active_count && status == VYRE_OK; i++)
            status = touch_memory(group, at, group->active[i]);
        break;
    case VYRE_OP_BLOCK_LOAD:
    case VYRE_OP_BLOCK_STORE:
        move_vector(group, at);
        break;
    case VYRE_OP_BARRIER:
        group->epoch++;
        break;
    case VYRE_OP_GROUP_REDUCE:
        cooperate(group, at, group->size);
        break;
    case VYRE_OP_SUBGROUP_REDUCE:
    case VYRE_OP_SUBGROUP_BALLOT:
    case VYRE_OP_SUBGROUP_SHUFFLE:
        cooperate(group, at, group->interpreter->subgroup_size);
        break;
    case VYRE_OP_IOTA:
    case VYRE_OP_BROADCAST:
    case VYRE_OP_REDUCE:
        compute_vector(group, at);
        break;
    default:
        if (instr->shape->rank > 0)
            compute_vector(group, at);
        else
            for (uint32_t i = 0; i < group->active_count; i++)
                group->slots[at].cells[group->active[i]] = compute(group, instr, group->active[i]);
    }
    return status;
}
