// Turns a recording's tasks and their plans into commands on real memory.
#include "daemon/engine/core.h"

#include "ir/checks.h"

#include <string.h>

#define CONTROL_BYTES 32
_Static_assert(VYRE_CONTROL_WORDS * sizeof(uint32_t) <= CONTROL_BYTES, "the control block grew");
#define FILL_CUES 3 // The whole words, and the bytes on each side.

static uint64_t scalar_bytes(const struct task *task) {
    return task->plan ? vyre_round_up(task->plan->ir->scalar_count * sizeof(vyre_cell), 16) : 0;
}

static uint64_t scalar_room(const struct task *task) {
    return vyre_round_up(scalar_bytes(task), VYRE_CHUNK_ALIGNMENT);
}

static bool is_ragged(const struct vyre_task *fill) {
    return (fill->to.offset | fill->size) % 4 != 0;
}

static void measure_plan(struct script *script, const struct plan *plan, uint64_t *cues,
                         uint64_t *ranges) {
    const struct vyre_plan *ir = plan->ir;
    *cues += ir->step_count;
    for (const struct vyre_step *step = ir->steps; step != ir->steps + ir->step_count; step++) {
        *ranges += step->region_count + 2;
        if (step->kind == VYRE_STEP_REPEAT)
            script->transfer_bytes += sizeof(uint32_t);
        if (step->kind == VYRE_STEP_LAUNCH) {
            script->launch_count++;
            script->loops |= step->kernel->can_stop;
            script->has_checks |= step->kernel->has_checks;
            script->constant_count += step->kernel->has_checks ? step->kernel->constant_count : 0;
        }
    }
    script->scratch_count = VYRE_MAX(script->scratch_count, plan->scratch_buffer_count);
}

static void measure(struct script *script, uint64_t *cues, uint64_t *ranges) {
    const struct vyre_recording *recording = script->recording;
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct task *task = &recording->tasks[i];
        if (task->plan) {
            measure_plan(script, task->plan, cues, ranges);
            script->argument_bytes += scalar_room(task);
            continue;
        }
        uint64_t count = task->is.kind == VYRE_TASK_FILL ? FILL_CUES : 1;
        *cues += count;
        *ranges += 2 * count;
        if (task->is.kind == VYRE_TASK_READ)
            script->read_bytes += task->is.size;
        else if (task->is.kind == VYRE_TASK_WRITE)
            script->transfer_bytes += task->is.size;
        else if (task->is.kind == VYRE_TASK_FILL && is_ragged(&task->is))
            script->transfer_bytes += sizeof task->is.pattern;
    }
    script->transfer_bytes += script->read_bytes;
    if (script->loops || script->has_checks || script->argument_bytes)
        script->argument_bytes += VYRE_CHUNK_ALIGNMENT;
}

// The tasks run in turn, so each buffer is as large as the most that one of them needs of it.
static void measure_scratch(struct script *script) {
    const struct vyre_recording *recording = script->recording;
    memset(script->scratch_bytes, 0, script->scratch_count * sizeof *script->scratch_bytes);
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct plan *plan = recording->tasks[i].plan;
        for (uint32_t j = 0; plan && j < plan->scratch_buffer_count; j++)
            script->scratch_bytes[j] = VYRE_MAX(script->scratch_bytes[j], plan->scratch_bytes[j]);
    }
}

vyre_status script_create(struct vyre_recording *recording, struct script **out,
                          struct vyre_error *error) {
    struct script model = {.recording = recording};
    uint64_t cues = 0, ranges = 0;
    measure(&model, &cues, &ranges);
    if (cues > INT32_MAX)
        return vyre_fail(error, VYRE_E_LIMIT, "Split the job.",
                         "a job has %" PRIu64 " steps, and the limit is %d", cues, INT32_MAX);
    size_t size = sizeof model + cues * sizeof(struct cue) + ranges * sizeof(struct vyre_range) +
                  model.scratch_count * (sizeof(uint64_t) + sizeof(struct vyre_buffer *)) +
                  model.constant_count * sizeof *model.constants;
    model.charged = size + model.argument_bytes + model.transfer_bytes;
    vyre_status status = account_charge(recording->account, CHARGE_JOB, model.charged, error);
    if (status != VYRE_OK)
        return status;
    struct script *script = malloc(size);
    if (!script) {
        account_refund(recording->account, CHARGE_JOB, model.charged);
        return vyre_out_of_memory(error);
    }
    *script = model;
    script->cues = (struct cue *)(script + 1);
    script->ranges = (struct vyre_range *)(script->cues + cues);
    script->scratch_bytes = (uint64_t *)(script->ranges + ranges);
    script->scratch = (struct vyre_buffer **)(script->scratch_bytes + script->scratch_count);
    script->constants = (uint32_t *)(script->scratch + script->scratch_count);
    if (script->scratch_count)
        measure_scratch(script);
    recording->script_count++;
    *out = script;
    return VYRE_OK;
}

void script_destroy(struct script *script) {
    struct vyre_account *account = script->recording->account;
    script_drop_clips(script, true);
    pool_give(account->engine, VYRE_MEMORY_ARGUMENTS, script->arguments);
    pool_give(account->engine, VYRE_MEMORY_HOST, script->transfer);
    for (uint32_t i = 0; i < script->scratch_held; i++)
        vyre_buffer_unref(script->scratch[i]);
    account_refund(account, CHARGE_JOB, script->charged);
    script->recording->script_count--;
    free(script);
}

struct writer {
    struct script *script;
    struct vyre_engine *engine;
    const struct task *task;
    struct vyre_range *next_range;
    uint32_t *next_constant;
    uint64_t scalars_at, read_at, write_at;
    bool out_of_bounds;
};

static struct vyre_range chunk_range(const struct vyre_chunk *chunk, uint64_t offset,
                                     uint64_t size) {
    return (struct vyre_range){.buffer = chunk->block->buffer,
                               .offset = chunk->offset + offset,
                               .size = size,
                               .owner = (uint32_t)(uintptr_t)chunk,
                               .mapped = true};
}

static struct cue *add_cue(struct writer *w, enum vyre_command_kind kind, uint64_t units) {
    struct cue *cue = &w->script->cues[w->script->cue_count++];
    *cue = (struct cue){.command = {.kind = kind, .ranges = w->next_range, .units = units},
                        .task = w->task};
    return cue;
}

static void add_range(struct writer *w, struct cue *cue, struct vyre_range range, bool written) {
    range.written = written;
    *w->next_range++ = range;
    cue->command.range_count++;
    w->out_of_bounds |= range.size == 0;
}

static void add_copy(struct writer *w, struct vyre_range from, struct vyre_range to) {
    uint64_t size = VYRE_MIN(from.size, to.size);
    if (!size)
        return;
    struct cue *cue = add_cue(w, VYRE_COMMAND_COPY, size);
    cue->pace = &w->engine->transfers[from.mapped || to.mapped ? TRANSFER_HOST : TRANSFER_COPY];
    add_range(w, cue, from, false);
    add_range(w, cue, to, true);
}

static void add_fill(struct writer *w, struct vyre_range to, uint32_t pattern) {
    if (!to.size)
        return;
    struct cue *cue = add_cue(w, VYRE_COMMAND_FILL, to.size);
    cue->pace = &w->engine->transfers[to.mapped ? TRANSFER_HOST : TRANSFER_FILL];
    cue->command.pattern = pattern;
    add_range(w, cue, to, true);
}

// Puts bytes where the device can copy them from.
static struct vyre_range carry(struct writer *w, const void *bytes, uint64_t size) {
    memcpy(vyre_chunk_bytes(w->script->transfer) + w->write_at, bytes, size);
    w->write_at += size;
    return chunk_range(w->script->transfer, w->write_at - size, size);
}

static struct vyre_range place_range(const struct vyre_place *place, uint64_t skip, uint64_t size) {
    return buffer_range(place->buffer, place->offset + skip, size);
}

static void write_fill(struct writer *w, const struct vyre_task *fill) {
    uint64_t head = VYRE_MIN(-fill->to.offset % 4, fill->size);
    uint64_t words = (fill->size - head) / 4 * 4;
    add_fill(w, place_range(&fill->to, head, words), fill->pattern);
    if (!is_ragged(fill))
        return;
    struct vyre_range bytes = carry(w, &fill->pattern, sizeof fill->pattern);
    add_copy(w, bytes, place_range(&fill->to, 0, head));
    add_copy(w, bytes, place_range(&fill->to, head + words, fill->size - head - words));
}

static void write_transfer(struct writer *w, const struct vyre_task *task) {
    uint64_t size = task->size;
    if (task->kind == VYRE_TASK_FILL) {
        write_fill(w, task);
    } else if (task->kind == VYRE_TASK_COPY) {
        add_copy(w, place_range(&task->from, 0, size), place_range(&task->to, 0, size));
    } else if (task->kind == VYRE_TASK_WRITE) {
        add_copy(w, carry(w, task->data, size), place_range(&task->to, 0, size));
    } else {
        add_copy(w, place_range(&task->from, 0, size),
                 chunk_range(w->script->transfer, w->read_at, size));
        w->read_at += size;
    }
}

static struct vyre_range region_range(const struct writer *w, const struct task *task,
                                      const struct vyre_region *region) {
    const struct plan *plan = task->plan;
    if (region->slot >= plan->ir->param_count) {
        struct scratch_place at = plan->scratch_places[region->slot - plan->ir->param_count];
        return buffer_range(w->script->scratch[at.buffer], at.offset + region->offset,
                            region->size);
    }
    const struct vyre_place *place = &task->is.bindings[region->slot].place;
    uint64_t start = place->offset & ~(uint64_t)(w->engine->target.binding_alignment - 1);
    return buffer_range(place->buffer, start + region->offset, region->size);
}

// Tasks share their plans and the control block, so a launch with checks is told whose it is.
static const uint32_t *constants_for(struct writer *w, const struct vyre_step *step) {
    if (!step->kernel->has_checks)
        return step->constants;
    uint32_t *constants = w->next_constant;
    memcpy(constants, step->constants, step->kernel->constant_count * sizeof *constants);
    constants[0] = (uint32_t)(w->task - w->script->recording->tasks);
    w->next_constant += step->kernel->constant_count;
    return constants;
}

static void write_launch(struct writer *w, const struct task *task, uint32_t number) {
    struct plan *plan = task->plan;
    const struct vyre_step *step = &plan->ir->steps[number];
    const struct vyre_chunk *arguments = w->script->arguments;
    struct cue *cue = add_cue(w, VYRE_COMMAND_LAUNCH, step->group_count);
    cue->command.pipeline = &plan->shaders[plan->steps[number].shader].pipeline->vk;
    cue->command.constants = constants_for(w, step);
    cue->command.first_group = step->first_group;
    cue->pace = plan->steps[number].paces;
    cue->scales = plan->steps[number].scales ? cue->pace : NULL;
    cue->loops = step->kernel->can_stop;
    for (uint32_t i = 0; i < step->region_count; i++)
        add_range(w, cue, region_range(w, task, &step->regions[i]), step->regions[i].written);
    if (step->kernel->uses_control)
        add_range(w, cue, chunk_range(arguments, 0, CONTROL_BYTES), true);
    if (step->kernel->uses_scalars)
        add_range(w, cue, chunk_range(arguments, w->scalars_at, scalar_bytes(task)), false);
}

static void write_repeat(struct writer *w, const struct task *task, uint32_t number) {
    const struct vyre_step *step = &task->plan->ir->steps[number];
    struct script *script = w->script;
    struct cue *cue = &script->cues[script->cue_count];
    const void *flag = vyre_chunk_bytes(script->transfer) + w->write_at;
    add_copy(w, region_range(w, task, step->regions), carry(w, &(uint32_t){0}, sizeof(uint32_t)));
    cue->back_to = (uint32_t)(cue - script->cues) - (number - step->back_to);
    cue->flag = flag;
}

static void write_run(struct writer *w, const struct task *task) {
    const struct vyre_plan *ir = task->plan->ir;
    uint64_t first_cue = w->script->cue_count;
    for (uint32_t i = 0; i < ir->step_count; i++) {
        const struct vyre_region *regions = ir->steps[i].regions;
        if (ir->steps[i].kind == VYRE_STEP_LAUNCH)
            write_launch(w, task, i);
        else if (ir->steps[i].kind == VYRE_STEP_REPEAT)
            write_repeat(w, task, i);
        else if (ir->steps[i].kind == VYRE_STEP_COPY)
            add_copy(w, region_range(w, task, &regions[0]), region_range(w, task, &regions[1]));
        else
            add_fill(w, region_range(w, task, &regions[0]), 0);
    }
    // A repeat finds its way back by counting on one cue for each step.
    w->out_of_bounds |= w->script->cue_count - first_cue != ir->step_count;
    w->scalars_at += scalar_room(task);
}

vyre_status script_write(struct script *script, struct vyre_error *error) {
    const struct vyre_recording *recording = script->recording;
    struct writer w = {.script = script,
                       .engine = recording->account->engine,
                       .next_range = script->ranges,
                       .next_constant = script->constants,
                       .scalars_at = VYRE_CHUNK_ALIGNMENT,
                       .write_at = script->read_bytes};
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct task *task = w.task = &recording->tasks[i];
        if (task->plan)
            write_run(&w, task);
        else if (task->is.size)
            write_transfer(&w, &task->is);
    }
    if (w.out_of_bounds)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "a plan reaches outside its buffers");
    script->written = true;
    return VYRE_OK;
}

// The compiler counts on each cell holding a value of its type.
static vyre_cell clean_cell(vyre_type type, vyre_cell cell) {
    return vyre_type_is_float(type) ? (uint32_t)cell : vyre_cell_from_int(type, (int64_t)cell);
}

// Gives their scale, so that a launch whose loops have grown is not sliced by its old time.
static unsigned load_scalars(const struct task *task, const vyre_cell *slots, vyre_cell *cells) {
    const struct vyre_body *body = vyre_entry(task->is.executable->program);
    unsigned bits = 0;
    for (uint32_t i = 0; i < body->param_count; i++) {
        const struct vyre_param *param = &body->params[i];
        const struct vyre_binding *binding = &task->is.bindings[i];
        if (param->access != VYRE_BY_VALUE)
            continue;
        vyre_cell cell =
            clean_cell(param->type, binding->from_slot ? slots[binding->scalar] : binding->scalar);
        *cells++ = cell;
        if (vyre_type_is_int(param->type))
            bits += vyre_log2_up((int64_t)cell < 0 ? -cell : cell);
    }
    return bits / 2 % SCALES;
}

void script_load(struct script *script, const vyre_cell *slots) {
    if (!script->arguments)
        return;
    char *block = vyre_chunk_bytes(script->arguments);
    if (script->loops || script->has_checks)
        memset(block, 0, CONTROL_BYTES);
    script->order = 0;
    block += VYRE_CHUNK_ALIGNMENT;

    struct cue *cue = script->cues, *end = cue + script->cue_count;
    for (size_t i = 0; i < script->recording->task_count; i++) {
        const struct task *task = &script->recording->tasks[i];
        unsigned scale = scalar_bytes(task) ? load_scalars(task, slots, (vyre_cell *)block) : 0;
        block += scalar_room(task);
        for (; cue < end && cue->task == task; cue++)
            if (cue->scales)
                cue->pace = &cue->scales[scale];
    }
}

static volatile uint32_t *control_of(const struct script *script) {
    return (volatile uint32_t *)vyre_chunk_bytes(script->arguments);
}

static void give_order(struct script *script, uint32_t order) {
    control_of(script)[VYRE_CONTROL_ORDER] = script->order = order;
    // The write would otherwise linger in a write-combining buffer. GCC refuses C11's fence under
    // ThreadSanitizer.
    __sync_synchronize();
}

void script_set_cancel(struct script *script, bool cancel) {
    give_order(script, cancel ? script->order | VYRE_ORDER_STOP : script->order & ~VYRE_ORDER_STOP);
}

void script_call(struct script *script, uint32_t number) {
    give_order(script, number * VYRE_ORDER_HEARTBEAT | (script->order & VYRE_ORDER_STOP));
}

uint32_t script_echo(const struct script *script) {
    return control_of(script)[VYRE_CONTROL_ACK];
}

uint32_t script_status(const struct script *script) {
    return control_of(script)[VYRE_CONTROL_STATUS];
}

vyre_status script_failed_check(const struct script *script, struct vyre_error *error) {
    if (!script->has_checks || !(script_status(script) & VYRE_FAILED_A_CHECK))
        return VYRE_OK;
    const volatile uint32_t *control = control_of(script);
    const struct vyre_recording *recording = script->recording;
    uint32_t task = control[VYRE_CONTROL_TASK];
    if (task >= recording->task_count || !recording->tasks[task].is.executable)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "a kernel reported a check in a task that runs no program");
    vyre_cell index = (vyre_cell)control[VYRE_CONTROL_INDEX_HIGH] << 32;
    index |= control[VYRE_CONTROL_INDEX_LOW];
    return vyre_check_failed(recording->tasks[task].is.executable->program,
                             control[VYRE_CONTROL_SITE], index, error);
}
