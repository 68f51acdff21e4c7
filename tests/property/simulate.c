// Carries out a plan in the interpreter, with the compiler's own operations as public ones.
#include "tests/property/simulate.h"

#include "ir/base/fail.h"
#include "ir/builder/emit.h"
#include "ir/checks.h"
#include "ir/lower/kernel.h"
#include "ir/prepare/panels.h"
#include "tests/property/matrices.h"

#include <string.h>

enum { SITE, INDEX, FAILURE_CELLS };

struct simulation {
    struct vyre_arena arena;
    const struct vyre_target *target;
    unsigned char **slots, *rows; // The second is VYRE_ROWS_SLOT.
    unsigned merges;
    vyre_cell *scalars;
    vyre_cell failure[FAILURE_CELLS]; // Of a check.
};

// One launch, as it becomes a plain kernel.
struct translation {
    const struct simulation *simulation;
    const struct vyre_step *step;
    const struct vyre_instr *instrs;
    const struct vyre_note *notes;
    vyre_builder *b;
    vyre_value *moved, **lanes, failure;
    struct vyre_host_argument *arguments;
    size_t argument_count;
    vyre_value exchange;
    bool branches_alike; // Its subgroups may meet barriers of their own in a branch.
};

static const struct vyre_window *window_of(const struct translation *t, vyre_value buffer) {
    return &t->step->kernel->detail->windows[t->notes[buffer].place];
}

static vyre_value bind(struct translation *t, vyre_value x) {
    if (!t->notes[x].read && !t->notes[x].written)
        return VYRE_NO_VALUE;
    const struct vyre_region *region = &t->step->regions[t->notes[x].place];
    const struct vyre_window *window = window_of(t, x);
    vyre_type type = t->instrs[x].type;
    size_t size = vyre_type_size(type);
    uint64_t start = region->offset + window->skew.value * size, length = 0;
    // Parts that follow each other, in memory and in the kernel's indices, act as one buffer.
    for (uint32_t i = 0; i < t->notes[x].binding_count; i++) {
        ck_assert(region[i].slot == region->slot &&
                  region[i].size <= t->simulation->target->max_binding_bytes &&
                  region[i].offset + window[i].skew.value * size == start + length * size &&
                  window[i].first.value == window->first.value + length);
        length += window[i].length.value;
    }
    bool is_rows = region->slot == VYRE_ROWS_SLOT;
    t->arguments[t->argument_count++].data =
        (is_rows ? t->simulation->rows : t->simulation->slots[region->slot]) + start;
    return vyre_param_buffer(t->b, NULL, region->written ? VYRE_INOUT : VYRE_IN, type,
                             VYRE_SHAPE((int64_t)length));
}

// The index of one lane of an access, out of range unless the operand `condition`, if any, holds.
static vyre_value index_of(const struct translation *t, const struct vyre_instr *access,
                           unsigned lane, unsigned condition) {
    vyre_value memory = access->args[0];
    uint32_t first = t->instrs[memory].op == VYRE_OP_BUFFER ? window_of(t, memory)->first.value : 0;
    vyre_value index = t->moved[access->args[1]];
    if (lane != first)
        index = vyre_add(t->b, index, vyre_uint(t->b, lane - first));
    if (condition >= access->arg_count)
        return index;
    return vyre_where(t->b, t->moved[access->args[condition]], index, vyre_uint(t->b, UINT32_MAX));
}

static vyre_value translate_plain(const struct translation *t, const struct vyre_instr *instr) {
    vyre_value operands[4] = {0};
    for (unsigned k = 0; k < instr->arg_count; k++)
        operands[k] = t->moved[instr->args[k]];
    if (vyre_is_atomic(instr->op))
        operands[1] = index_of(t, instr, 0, instr->arg_count);
    struct vyre_operation operation = vyre_operation_of(instr);
    operation.operands = operands;
    return vyre_emit(t->b, &operation);
}

// The interpreter starts shared memory as zeros, where a device leaves the last kernel's bytes.
static vyre_value poisoned(const struct translation *t, const struct vyre_instr *shared) {
    vyre_builder *b = t->b;
    vyre_value memory = translate_plain(t, shared);
    vyre_value ones =
        vyre_cast(b, vyre_bits_type(shared->type), vyre_const(b, VYRE_I64, UINT64_MAX));
    vyre_value i = vyre_for(b, vyre_local_id(b, 0), vyre_uint(b, (uint64_t)shared->attrs[0]),
                            vyre_uint(b, t->step->kernel->group_size));
    vyre_store(b, memory, i,
               shared->type == VYRE_BOOL ? vyre_cast(b, VYRE_BOOL, ones)
                                         : vyre_bitcast(b, shared->type, ones));
    vyre_end(b);
    vyre_barrier(b);
    return memory;
}

static vyre_value translate(struct translation *t, vyre_value x) {
    vyre_builder *b = t->b;
    const struct vyre_instr *instr = &t->instrs[x];
    vyre_value first = instr->arg_count ? t->moved[instr->args[0]] : VYRE_NO_VALUE;
    int64_t attribute = instr->attr_count ? instr->attrs[0] : 0;
    if (vyre_op_has(instr->op, VYRE_TRAIT_MATRIX))
        return spell_matrix(
            &(struct matrices){b, t->simulation->target, t->moved, t->lanes, t->exchange}, instr,
            x);
    switch (instr->op) {
    case VYRE_OP_SHARED:
        return instr->attr_count > 1 ? poisoned(t, instr) : translate_plain(t, instr);
    case VYRE_OP_SUBGROUP_BALLOT:
        // The interpreter's barriers are the whole group's, so all subgroups must branch alike.
        return t->branches_alike
                   ? vyre_group_reduce(b, VYRE_OP_MAXIMUM, vyre_cast(b, VYRE_U64, first))
                   : translate_plain(t, instr);
    case VYRE_OP_BUFFER:
        return bind(t, x);
    case VYRE_OP_SCALAR:
        return vyre_const(b, instr->type,
                          t->notes[x].read ? t->simulation->scalars[t->notes[x].place] : 0);
    case VYRE_OP_EXTENT:
        return vyre_const(b, instr->type, (vyre_cell)attribute);
    case VYRE_OP_GROUP_ID:
        return vyre_add(b, vyre_group_id(b, 0), vyre_int(b, t->step->first_group));
    case VYRE_OP_LOAD:
        return vyre_load(b, first, index_of(t, instr, 0, 2));
    case VYRE_OP_LOAD_WIDE:
        t->lanes[x] = VYRE_NEW(&b->scratch, vyre_value, (size_t)attribute);
        for (unsigned lane = 0; lane < attribute; lane++)
            t->lanes[x][lane] = vyre_load(b, first, index_of(t, instr, lane, 2));
        return VYRE_NO_VALUE;
    case VYRE_OP_LANE:
        return t->lanes[instr->args[0]][attribute];
    case VYRE_OP_STORE:
    case VYRE_OP_STORE_WIDE:
        for (unsigned k = 2; k < instr->arg_count; k += 2)
            vyre_store(b, first, index_of(t, instr, k / 2 - 1, k + 1), t->moved[instr->args[k]]);
        return VYRE_NO_VALUE;
    case VYRE_OP_FAIL_IF:
        vyre_if(b, first);
        vyre_store(b, t->failure, vyre_int(b, SITE),
                   vyre_cast(b, VYRE_U64, t->moved[instr->args[1]]));
        vyre_store(b, t->failure, vyre_int(b, INDEX), t->moved[instr->args[2]]);
        vyre_end(b);
        return VYRE_NO_VALUE;
    case VYRE_OP_SHUFFLE_XOR:
        return vyre_subgroup_shuffle(b, first,
                                     vyre_xor(b, vyre_subgroup_lane(b), vyre_int(b, attribute)));
    case VYRE_OP_WIDEN:
        return vyre_cast(b, VYRE_F32, vyre_bitcast(b, (vyre_type)attribute, first));
    case VYRE_OP_NARROW:
        return vyre_bitcast(b, VYRE_U16, vyre_cast(b, (vyre_type)attribute, first));
    case VYRE_OP_PACK:
        return vyre_or(
            b, vyre_cast(b, VYRE_U32, first),
            vyre_shl(b, vyre_cast(b, VYRE_U32, t->moved[instr->args[1]]), vyre_uint(b, 16)));
    default:
        return translate_plain(t, instr);
    }
}

static vyre_status launch(struct simulation *simulation, const struct vyre_step *step,
                          struct vyre_error *error) {
    const struct vyre_body *body = step->kernel->body;
    struct translation t = {
        .simulation = simulation,
        .step = step,
        .instrs = body->instrs,
        .notes = step->kernel->detail->notes,
        .b = vyre_builder_create(VYRE_KERNEL, step->layout),
        .moved = VYRE_NEW(&simulation->arena, vyre_value, body->count),
        .lanes = VYRE_NEW(&simulation->arena, vyre_value *, body->count),
        .arguments = VYRE_NEW(&simulation->arena, struct vyre_host_argument, body->param_count + 1),
    };
    ck_assert(t.b && !simulation->arena.failed);
    t.b->is_compiler = true;
    vyre_set_group(t.b, step->kernel->group_size, 1, 1);
    vyre_set_groups(t.b, step->group_count, 1, 1);
    if (step->kernel->has_checks) {
        t.failure = vyre_param_buffer(t.b, NULL, VYRE_OUT, VYRE_U64, VYRE_SHAPE(FAILURE_CELLS));
        t.arguments[t.argument_count++].data = simulation->failure;
    }
    for (vyre_value x = 1; x < body->count && !t.exchange; x++)
        if (vyre_op_has(body->instrs[x].op, VYRE_TRAIT_MATRIX))
            t.exchange = declare_exchange(t.b, simulation->target, step->kernel->group_size);
    t.branches_alike = t.exchange && !vyre_converts_in_registers(simulation->target);
    for (vyre_value x = 1; x < body->count; x++)
        t.moved[x] = translate(&t, x);

    vyre_program *kernel;
    vyre_status status = vyre_builder_finish(t.b, &kernel, error);
    struct vyre_interpret_params params = {.arguments = t.arguments,
                                           .subgroup_size = simulation->target->subgroup_size};
    if (status == VYRE_OK)
        status = vyre_interpret(kernel, &params, error);
    vyre_program_destroy(kernel);
    return status;
}

static unsigned char *rubbish(struct simulation *simulation, size_t size) {
    unsigned char *bytes = vyre_arena_alloc(&simulation->arena, size, 1);
    ck_assert_ptr_nonnull(bytes);
    return memset(bytes, 0x7b, size);
}

static vyre_status merge(struct simulation *simulation, const struct vyre_mergeable *mergeable,
                         struct vyre_error *error) {
    enum { ROWS = 32, FIRST_ROW = 20 };
    vyre_program *program;
    struct vyre_plan *plan;
    ck_assert(!vyre_merged_matmul(mergeable, ROWS, &program, error) &&
              !vyre_plan_create(program, simulation->target, NULL, &plan, error));
    ck_assert(plan->step_count == 1 && !plan->scratch_count);
    const struct vyre_param *params = mergeable->matmul.params;
    unsigned char **own = simulation->slots,
                  *slots[] = {rubbish(simulation, ROWS * params[0].size),
                              rubbish(simulation, ROWS * params[1].size), own[mergeable->slots[0]]};
    simulation->rows = slots[0] + FIRST_ROW * params[0].size;
    vyre_status status = launch(simulation, &mergeable->gather, error);
    simulation->slots = slots;
    status = status ? status : launch(simulation, plan->steps, error);
    simulation->slots = own;
    simulation->rows = slots[1] + FIRST_ROW * params[1].size;
    simulation->merges++;
    vyre_plan_destroy(plan);
    vyre_program_destroy(program);
    return status ? status : launch(simulation, &mergeable->scatter, error);
}

static vyre_status perform(struct simulation *simulation, const struct vyre_step *step,
                           struct vyre_error *error) {
    for (uint32_t i = 0; i < step->region_count; i++)
        if (!step->regions[i].size)
            return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "a step has an empty region");
    if (step->kind == VYRE_STEP_LAUNCH)
        return step->mergeable ? merge(simulation, step->mergeable, error)
                               : launch(simulation, step, error);
    const struct vyre_region *from = step->regions, *to = &step->regions[step->region_count - 1];
    if (step->kind == VYRE_STEP_COPY)
        memcpy(simulation->slots[to->slot] + to->offset,
               simulation->slots[from->slot] + from->offset, to->size);
    else
        memset(simulation->slots[to->slot] + to->offset, 0, to->size);
    return VYRE_OK;
}

static void set_up(struct simulation *simulation, const struct vyre_plan *plan,
                   const struct host *host) {
    simulation->slots =
        VYRE_NEW(&simulation->arena, unsigned char *, host->count + plan->scratch_count);
    simulation->scalars = VYRE_NEW(&simulation->arena, vyre_cell, host->count);
    ck_assert(!simulation->arena.failed);
    for (size_t i = 0, scalar_count = 0; i < host->count; i++) {
        simulation->slots[i] = host->arguments[i].data;
        if (host_param(host, i)->access == VYRE_BY_VALUE)
            simulation->scalars[scalar_count++] = host->arguments[i].scalar;
    }
    for (uint32_t i = 0; i < plan->scratch_count; i++)
        simulation->slots[host->count + i] = rubbish(simulation, plan->scratch_sizes[i]);
}

static vyre_status run_plan(struct host *host, const struct vyre_target *target,
                            const struct vyre_placement *placements, struct vyre_error *error) {
    struct vyre_plan *plan;
    vyre_status status = vyre_plan_create(host->program, target, placements, &plan, error);
    if (status != VYRE_OK)
        return status;
    struct simulation simulation = {.target = target};
    set_up(&simulation, plan, host);
    for (uint32_t i = 0; i < plan->step_count && status == VYRE_OK; i++)
        status = perform(&simulation, &plan->steps[i], error);
    if (status == VYRE_OK && simulation.failure[SITE])
        status = vyre_check_failed(host->program, (uint32_t)simulation.failure[SITE],
                                   simulation.failure[INDEX], error);
    ck_assert(!placements || simulation.merges);
    vyre_arena_free(&simulation.arena);
    vyre_plan_destroy(plan);
    return status;
}

vyre_status simulate(struct host *host, const struct vyre_target *target,
                     struct vyre_error *error) {
    return run_plan(host, target, NULL, error);
}

vyre_status simulate_merged(struct host *host, const struct vyre_target *target, size_t published,
                            struct vyre_error *error) {
    struct vyre_placement placements[VYRE_MAX_PARAMETERS] = {0};
    placements[published].is_published = true;
    return run_plan(host, target, placements, error);
}
