// Turns a recording's tasks and their plans into commands on real memory.
#include "daemon/engine/job/commands.h"

#define FILL_COMMANDS 3 // The whole words, and the bytes on each side.

static bool is_unaligned(const struct task *fill) {
    return (fill->to.offset | fill->size) % 4 != 0;
}

static void measure_step(struct command_list *list, const struct vyre_step *step,
                         uint64_t *ranges) {
    *ranges += step->region_count + 2;
    if (step->kind == VYRE_STEP_REPEAT)
        list->transfer_bytes += sizeof(uint32_t);
    if (step->kind == VYRE_STEP_LAUNCH) {
        list->can_stop |= step->kernel->can_stop;
        list->has_checks |= step->kernel->has_checks;
        list->constant_count += step->kernel->has_checks ? step->kernel->constant_count : 0;
    }
}

static void measure_plan(struct command_list *list, const struct plan *plan, uint64_t *commands,
                         uint64_t *ranges) {
    const struct vyre_plan *ir = plan->ir;
    *commands += ir->step_count;
    for (const struct vyre_step *step = ir->steps; step != ir->steps + ir->step_count; step++) {
        measure_step(list, step, ranges);
        list->launch_count += step->kind == VYRE_STEP_LAUNCH;
        if (step->mergeable) {
            measure_step(list, &step->mergeable->gather, ranges);
            measure_step(list, &step->mergeable->scatter, ranges);
            list->point_count++;
        }
    }
    list->scratch.count = VYRE_MAX(list->scratch.count, plan->scratch_buffer_count);
}

static void measure(struct command_list *list, uint64_t *commands, uint64_t *ranges) {
    const struct recording *recording = list->recording;
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct recorded_task *task = &recording->tasks[i];
        list->touches_buffers |= task->plan || task->given.size;
        if (task->plan) {
            measure_plan(list, task->plan, commands, ranges);
            list->argument_bytes += task_scalar_room(task);
            continue;
        }
        uint64_t count = task->given.kind == TASK_FILL ? FILL_COMMANDS : 1;
        *commands += count;
        *ranges += 2 * count;
        if (task->given.kind == TASK_READ)
            list->read_bytes += task->given.size;
        else if (task->given.kind == TASK_WRITE)
            list->transfer_bytes += task->given.size;
        else if (task->given.kind == TASK_FILL && is_unaligned(&task->given))
            list->transfer_bytes += sizeof task->given.pattern;
    }
    list->transfer_bytes += list->read_bytes;
    if (list->can_stop || list->has_checks || list->argument_bytes)
        list->argument_bytes += VYRE_CHUNK_ALIGNMENT;
}

// The tasks run in turn, so each buffer is as large as the most that one of them needs of it.
static void measure_scratch(struct command_list *list) {
    const struct recording *recording = list->recording;
    memset(list->scratch.sizes, 0, list->scratch.count * sizeof *list->scratch.sizes);
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct plan *plan = recording->tasks[i].plan;
        for (uint32_t j = 0; plan && j < plan->scratch_buffer_count; j++)
            list->scratch.sizes[j] = VYRE_MAX(list->scratch.sizes[j], plan->scratch_bytes[j]);
    }
}

static uint64_t chunk_bytes(const struct command_list *list) {
    return list->argument_bytes + list->transfer_bytes;
}

vyre_status command_list_create(struct recording *recording, struct command_list **out,
                                struct vyre_error *error) {
    struct command_list model = {.recording = recording};
    uint64_t commands = 0, ranges = 0;
    measure(&model, &commands, &ranges);
    if (commands > INT32_MAX)
        return vyre_fail(error, VYRE_E_LIMIT, "Split the job.",
                         "a job has %" PRIu64 " steps, and the limit is %d", commands, INT32_MAX);
    model.size = sizeof model + commands * sizeof(struct command) +
                 model.point_count * sizeof(struct merge_point) +
                 ranges * sizeof(struct vyre_memory_range) +
                 model.scratch.count * (sizeof(uint64_t) + sizeof(struct buffer *)) +
                 model.constant_count * sizeof *model.constants;
    void *block;
    vyre_status status =
        account_allocate(recording->account, model.size, chunk_bytes(&model), &block, error);
    if (status != VYRE_OK)
        return status;
    struct command_list *list = block;
    *list = model;
    list->commands = (struct command *)(list + 1);
    list->points = (struct merge_point *)(list->commands + commands);
    list->ranges = (struct vyre_memory_range *)(list->points + list->point_count);
    list->scratch.sizes = (uint64_t *)(list->ranges + ranges);
    list->scratch.buffers = (struct buffer **)(list->scratch.sizes + list->scratch.count);
    list->constants = (uint32_t *)(list->scratch.buffers + list->scratch.count);
    if (list->scratch.count)
        measure_scratch(list);
    recording->list_count++;
    *out = list;
    return VYRE_OK;
}

void command_list_destroy(struct command_list *list) {
    struct account *account = list->recording->account;
    secondaries_drop(list, true);
    pool_free(account->memory, VYRE_MEMORY_ARGUMENTS, list->arguments);
    pool_free(account->memory, VYRE_MEMORY_HOST, list->transfer);
    for (uint32_t i = 0; i < list->scratch.held; i++)
        buffer_unref(list->scratch.buffers[i]);
    list->recording->list_count--;
    account_free(account, list, list->size, chunk_bytes(list));
}

struct list_builder {
    struct command_list *list;
    struct estimate *transfers;
    const struct recorded_task *task;
    uint32_t step;
    struct vyre_memory_range *next_range;
    uint32_t *next_constant;
    struct merge_point *next_point;
    uint64_t scalars_at, read_at, write_at;
    bool out_of_bounds;
};

struct vyre_memory_range chunk_range(const struct vyre_chunk *chunk, uint64_t offset,
                                     uint64_t size) {
    return (struct vyre_memory_range){.block = chunk->block,
                                      .offset = chunk->offset + offset,
                                      .size = size,
                                      .alias_id = (uint32_t)(uintptr_t)chunk,
                                      .mapped = chunk->block->bytes != NULL};
}

static struct command *begin_command(const struct list_builder *b, struct command *command,
                                     enum vyre_command_kind kind, uint64_t units) {
    *command = (struct command){.base = {.kind = kind, .ranges = b->next_range, .units = units},
                                .task = b->task,
                                .step = b->step};
    return command;
}

static struct command *add_command(struct list_builder *b, enum vyre_command_kind kind,
                                   uint64_t units) {
    return begin_command(b, &b->list->commands[b->list->count++], kind, units);
}

static void add_range(struct list_builder *b, struct command *command,
                      struct vyre_memory_range range, bool written) {
    range.written = written;
    *b->next_range++ = range;
    command->base.range_count++;
    b->out_of_bounds |= range.size == 0;
}

static void add_copy(struct list_builder *b, struct vyre_memory_range from,
                     struct vyre_memory_range to) {
    uint64_t size = VYRE_MIN(from.size, to.size);
    if (!size)
        return;
    struct command *command = add_command(b, VYRE_COMMAND_COPY, size);
    command->estimate = &b->transfers[from.mapped || to.mapped ? TRANSFER_HOST : TRANSFER_COPY];
    add_range(b, command, from, false);
    add_range(b, command, to, true);
}

static void add_fill(struct list_builder *b, struct vyre_memory_range to, uint32_t pattern) {
    if (!to.size)
        return;
    struct command *command = add_command(b, VYRE_COMMAND_FILL, to.size);
    command->estimate = &b->transfers[to.mapped ? TRANSFER_HOST : TRANSFER_FILL];
    command->base.pattern = pattern;
    add_range(b, command, to, true);
}

// Puts bytes in the transfer chunk, from where the device can copy them.
static struct vyre_memory_range inline_data(struct list_builder *b, const void *bytes,
                                            uint64_t size) {
    memcpy(vyre_chunk_bytes(b->list->transfer) + b->write_at, bytes, size);
    b->write_at += size;
    return chunk_range(b->list->transfer, b->write_at - size, size);
}

static struct vyre_memory_range place_range(const struct place *place, uint64_t skip,
                                            uint64_t size) {
    return buffer_range(place->buffer, place->offset + skip, size);
}

static void build_fill(struct list_builder *b, const struct task *fill) {
    uint64_t head = VYRE_MIN(-fill->to.offset % 4, fill->size);
    uint64_t words = (fill->size - head) / 4 * 4;
    add_fill(b, place_range(&fill->to, head, words), fill->pattern);
    if (!is_unaligned(fill))
        return;
    struct vyre_memory_range bytes = inline_data(b, &fill->pattern, sizeof fill->pattern);
    add_copy(b, bytes, place_range(&fill->to, 0, head));
    add_copy(b, bytes, place_range(&fill->to, head + words, fill->size - head - words));
}

static void build_transfer(struct list_builder *b, const struct task *task) {
    uint64_t size = task->size;
    if (task->kind == TASK_FILL) {
        build_fill(b, task);
    } else if (task->kind == TASK_COPY) {
        add_copy(b, place_range(&task->from, 0, size), place_range(&task->to, 0, size));
    } else if (task->kind == TASK_WRITE) {
        add_copy(b, inline_data(b, task->data, size), place_range(&task->to, 0, size));
    } else {
        add_copy(b, place_range(&task->from, 0, size),
                 chunk_range(b->list->transfer, b->read_at, size));
        b->read_at += size;
    }
}

struct vyre_memory_range bound_range(const struct place *place, const struct vyre_region *region) {
    const struct vyre_target *target = &place->buffer->account->memory->env->properties->target;
    uint64_t start = place->offset - place->offset % target->binding_alignment;
    return buffer_range(place->buffer, start + region->offset, region->size);
}

static struct vyre_memory_range region_range(const struct list_builder *b,
                                             const struct vyre_region *region) {
    const struct plan *plan = b->task->plan;
    if (region->slot == VYRE_ROWS_SLOT)
        return (struct vyre_memory_range){.offset = region->offset, .size = region->size};
    if (region->slot >= plan->ir->param_count) {
        struct scratch_place at = plan->scratch_places[region->slot - plan->ir->param_count];
        return buffer_range(b->list->scratch.buffers[at.buffer], at.offset + region->offset,
                            region->size);
    }
    return bound_range(&b->task->given.bindings[region->slot].place, region);
}

// Tasks share their plans and the control block, so a launch with checks is told its task's number.
static const uint32_t *constants_for(struct list_builder *b, const struct vyre_step *step) {
    if (!step->kernel->has_checks)
        return step->constants;
    uint32_t *constants = b->next_constant;
    memcpy(constants, step->constants, step->kernel->constant_count * sizeof *constants);
    constants[0] = (uint32_t)(b->task - b->list->recording->tasks);
    b->next_constant += step->kernel->constant_count;
    return constants;
}

static void write_launch(struct list_builder *b, struct command *command,
                         const struct vyre_step *step, const struct plan_step *planned) {
    const struct vyre_chunk *arguments = b->list->arguments;
    begin_command(b, command, VYRE_COMMAND_LAUNCH, step->group_count);
    command->base.pipeline = b->task->plan->shaders[planned->shader].pipeline->handle;
    command->base.constants = constants_for(b, step);
    command->base.first_group = step->first_group;
    command->estimate = planned->estimates;
    command->by_scale = planned->scales ? command->estimate : NULL;
    command->can_stop = step->kernel->can_stop;
    for (uint32_t i = 0; i < step->region_count; i++)
        add_range(b, command, region_range(b, &step->regions[i]), step->regions[i].written);
    if (step->kernel->uses_control)
        add_range(b, command, chunk_range(arguments, 0, CONTROL_BYTES), true);
    if (step->kernel->uses_scalars)
        add_range(b, command, chunk_range(arguments, b->scalars_at, task_scalar_bytes(b->task)),
                  false);
}

static void build_launch(struct list_builder *b, uint32_t number) {
    const struct vyre_step *step = &b->task->plan->ir->steps[number];
    const struct plan_step *planned = &b->task->plan->steps[number];
    if (step->mergeable) {
        struct merge_point *point = b->next_point++;
        *point =
            (struct merge_point){b->list->count, merge_point_key(b->task, number), step->mergeable};
        write_launch(b, &point->gather, &step->mergeable->gather, &planned->mergeable->gather);
        write_launch(b, &point->scatter, &step->mergeable->scatter, &planned->mergeable->scatter);
    }
    write_launch(b, &b->list->commands[b->list->count++], step, planned);
}

static void build_repeat(struct list_builder *b, uint32_t number) {
    const struct vyre_step *step = &b->task->plan->ir->steps[number];
    struct command_list *list = b->list;
    struct command *command = &list->commands[list->count];
    const void *word = vyre_chunk_bytes(list->transfer) + b->write_at;
    add_copy(b, region_range(b, step->regions), inline_data(b, &(uint32_t){0}, sizeof(uint32_t)));
    command->back_to = (uint32_t)(command - list->commands) - (number - step->back_to);
    command->repeat_if = word;
}

static void build_run(struct list_builder *b) {
    const struct vyre_plan *ir = b->task->plan->ir;
    uint64_t first_command = b->list->count;
    for (uint32_t i = 0; i < ir->step_count; i++) {
        const struct vyre_region *regions = ir->steps[i].regions;
        b->step = i;
        if (ir->steps[i].kind == VYRE_STEP_LAUNCH)
            build_launch(b, i);
        else if (ir->steps[i].kind == VYRE_STEP_REPEAT)
            build_repeat(b, i);
        else if (ir->steps[i].kind == VYRE_STEP_COPY)
            add_copy(b, region_range(b, &regions[0]), region_range(b, &regions[1]));
        else
            add_fill(b, region_range(b, &regions[0]), 0);
    }
    // A repeat's `back_to` relies on one command for each step.
    b->out_of_bounds |= b->list->count - first_command != ir->step_count;
    b->scalars_at += task_scalar_room(b->task);
}

vyre_status command_list_build(struct command_list *list, struct estimate transfers[TRANSFER_KINDS],
                               struct vyre_error *error) {
    const struct recording *recording = list->recording;
    struct list_builder b = {.list = list,
                             .transfers = transfers,
                             .next_point = list->points,
                             .next_range = list->ranges,
                             .next_constant = list->constants,
                             .scalars_at = VYRE_CHUNK_ALIGNMENT,
                             .write_at = list->read_bytes};
    secondaries_drop(list, true);
    list->count = 0;
    list->built = false;
    for (size_t i = 0; i < recording->task_count; i++) {
        const struct recorded_task *task = b.task = &recording->tasks[i];
        if (task->plan)
            build_run(&b);
        else if (task->given.size)
            build_transfer(&b, &task->given);
    }
    if (b.out_of_bounds)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "a plan reaches outside its buffers");
    list->built = true;
    return VYRE_OK;
}
