// Writes a job's scalars, and talks to its running kernels through their control block.
#include "daemon/engine/job/commands.h"

#include "ir/checks.h"

_Static_assert(VYRE_CONTROL_WORDS * sizeof(uint32_t) <= CONTROL_BYTES, "the control block grew");

uint64_t task_scalar_bytes(const struct recorded_task *task) {
    return task->plan ? vyre_round_up(task->plan->ir->scalar_count * sizeof(vyre_cell), 16) : 0;
}

uint64_t task_scalar_room(const struct recorded_task *task) {
    return vyre_round_up(task_scalar_bytes(task), VYRE_CHUNK_ALIGNMENT);
}

// The compiler counts on each cell holding a value of its type.
static vyre_cell clean_cell(vyre_type type, vyre_cell cell) {
    return vyre_type_is_float(type) ? (uint32_t)cell : vyre_cell_from_int(type, (int64_t)cell);
}

// Returns their scale, so that a launch whose loops have grown is not sliced by its old time.
static unsigned load_scalars(const struct recorded_task *task, const vyre_cell *slots,
                             vyre_cell *cells) {
    const struct vyre_body *body = vyre_entry(task->given.executable->program);
    unsigned bits = 0;
    for (uint32_t i = 0; i < body->param_count; i++) {
        const struct vyre_param *param = &body->params[i];
        const struct binding *binding = &task->given.bindings[i];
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

void arguments_load(struct command_list *list, const vyre_cell *slots) {
    if (!list->arguments)
        return;
    char *block = vyre_chunk_bytes(list->arguments);
    if (list->can_stop || list->has_checks)
        memset(block, 0, CONTROL_BYTES);
    list->order = 0;
    block += VYRE_CHUNK_ALIGNMENT;

    struct command *command = list->commands, *end = command + list->count;
    for (size_t i = 0; i < list->recording->task_count; i++) {
        const struct recorded_task *task = &list->recording->tasks[i];
        unsigned scale =
            task_scalar_bytes(task) ? load_scalars(task, slots, (vyre_cell *)block) : 0;
        block += task_scalar_room(task);
        for (; command < end && command->task == task; command++)
            if (command->by_scale)
                command->estimate = &command->by_scale[scale];
    }
}

static volatile uint32_t *control_of(const struct command_list *list) {
    return (volatile uint32_t *)vyre_chunk_bytes(list->arguments);
}

static void give_order(struct command_list *list, uint32_t order) {
    control_of(list)[VYRE_CONTROL_ORDER] = list->order = order;
    // The write would otherwise linger in a write-combining buffer. GCC refuses C11's fence under
    // ThreadSanitizer.
    __sync_synchronize();
}

void control_set_stop(struct command_list *list, bool stop) {
    give_order(list, stop ? list->order | VYRE_ORDER_STOP : list->order & ~VYRE_ORDER_STOP);
}

void control_set_heartbeat(struct command_list *list, uint32_t number) {
    give_order(list, number * VYRE_ORDER_HEARTBEAT | (list->order & VYRE_ORDER_STOP));
}

uint32_t control_acknowledgement(const struct command_list *list) {
    return control_of(list)[VYRE_CONTROL_ACK];
}

uint32_t control_status(const struct command_list *list) {
    return control_of(list)[VYRE_CONTROL_STATUS];
}

vyre_status control_failed_check(const struct command_list *list, struct vyre_error *error) {
    if (!list->has_checks || !(control_status(list) & VYRE_FAILED_A_CHECK))
        return VYRE_OK;
    const volatile uint32_t *control = control_of(list);
    const struct recording *recording = list->recording;
    uint32_t task = control[VYRE_CONTROL_TASK];
    if (task >= recording->task_count || !recording->tasks[task].given.executable)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "a kernel reported a check in a task that runs no program");
    vyre_cell index = (vyre_cell)control[VYRE_CONTROL_INDEX_HIGH] << 32;
    index |= control[VYRE_CONTROL_INDEX_LOW];
    return vyre_check_failed(recording->tasks[task].given.executable->program,
                             control[VYRE_CONTROL_SITE], index, error);
}
