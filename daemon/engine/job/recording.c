// Keeps a copy of a job's tasks, with a reference to all that they use, and gets their plans.
#include "daemon/engine/job/commands.h"

// Freeing smaller recordings, even a full queue of them, is not worth a malloc_trim().
#define LARGE_BYTES (16 << 10)

static void add_use(struct recorded_task *out, const struct place *place, struct buffer_use use) {
    if (!place->buffer)
        return;
    use.buffer = buffer_ref(place->buffer);
    use.offset = place->offset;
    use.written = use.written && !place->is_published;
    out->uses[out->use_count++] = use;
}

// The task may be faulty.
static void list_uses(struct recorded_task *out, const struct task *task) {
    uint64_t size = task->size;
    if (task->kind == TASK_COPY || task->kind == TASK_READ)
        add_use(out, &task->from, (struct buffer_use){.size = size, .read = true});
    if (task->kind != TASK_RUN && task->kind != TASK_READ)
        add_use(out, &task->to,
                (struct buffer_use){.size = size, .written = true, .replaced = true});
    if (task->kind != TASK_RUN)
        return;
    if (!task->executable) {
        // Its program was refused, so any of its buffers may have been meant as an output.
        for (size_t i = 0; i < task->binding_count; i++)
            add_use(out, &task->bindings[i].place, (struct buffer_use){.written = true});
        return;
    }

    const struct vyre_body *body = vyre_entry(task->executable->program);
    bool is_tensor = body->level == VYRE_TENSOR;
    for (uint32_t i = 0; i < body->param_count && i < task->binding_count; i++) {
        const struct vyre_param *param = &body->params[i];
        if (param->access != VYRE_BY_VALUE)
            add_use(out, &task->bindings[i].place,
                    (struct buffer_use){.size = param->size,
                                        .param = i,
                                        .read = param->access != VYRE_OUT,
                                        .written = param->access != VYRE_IN,
                                        .replaced = param->access == VYRE_OUT && is_tensor});
    }
}

// The size of the one array that a task points to.
static size_t array_bytes(const struct task *task) {
    if (task->kind == TASK_RUN)
        return task->binding_count * sizeof *task->bindings;
    return task->kind == TASK_WRITE ? task->size : 0;
}

// Copies that array to `room`, and returns the room that is left.
static char *copy_task(struct task *copy, const struct task *task, char *room) {
    *copy = *task;
    size_t size = array_bytes(task);
    if (task->kind == TASK_RUN) {
        executable_ref(task->executable);
        copy->bindings = size ? memcpy(room, task->bindings, size) : NULL;
    } else {
        copy->executable = NULL;
        copy->data = size ? memcpy(room, task->data, size) : NULL;
    }
    return room + vyre_round_up(size, sizeof(uint64_t));
}

vyre_status recording_copy_tasks(struct account *account, const struct task *tasks, size_t count,
                                 bool faulty, struct recording **out, struct vyre_error *error) {
    size_t uses = 0, size = sizeof **out + count * sizeof(struct recorded_task);
    for (size_t i = 0; i < count; i++) {
        uses += tasks[i].kind == TASK_RUN ? tasks[i].binding_count : 2;
        size += faulty ? 0 : vyre_round_up(array_bytes(&tasks[i]), sizeof(uint64_t));
    }
    size += uses * sizeof(struct buffer_use);
    void *block;
    vyre_status status = account_allocate(account, size, 0, &block, error);
    if (status != VYRE_OK)
        return status;

    struct recording *recording = block;
    *recording = (struct recording){1, account_ref(account), size, .task_count = count};
    recording->tasks = (struct recorded_task *)(recording + 1);
    recording->uses = (struct buffer_use *)(recording->tasks + count);
    char *room = (char *)(recording->uses + uses);
    for (size_t i = 0; i < count; i++) {
        struct recorded_task *recorded = &recording->tasks[i];
        *recorded = (struct recorded_task){.uses = recording->uses + recording->use_count};
        list_uses(recorded, &tasks[i]);
        recording->use_count += recorded->use_count;
        if (!faulty)
            room = copy_task(&recorded->given, &tasks[i], room);
    }
    *out = recording;
    return VYRE_OK;
}

void recording_unref(struct recording *recording) {
    if (!recording || --recording->refs)
        return;
    EACH (list, &recording->idle_lists, struct command_list, link)
        command_list_destroy(list);
    recording_drop_plans(recording);
    for (size_t i = 0; i < recording->task_count; i++)
        executable_unref(recording->tasks[i].given.executable);
    for (size_t i = 0; i < recording->use_count; i++)
        buffer_unref(recording->uses[i].buffer);
    struct account *account = recording->account;
    if (recording->charged >= LARGE_BYTES)
        memory_note_freed(account->memory);
    error_drop(account, recording->error);
    account_free(account, recording, recording->charged, 0);
    account_release(account);
}

// The plan depends on which buffers are published, and on offsets that the device cannot bind.
static struct plan *acquire_plan(struct compile_queue *queue, const struct recorded_task *task) {
    uint32_t mask = compiler_of(queue)->target.binding_alignment - 1;
    struct vyre_placement placements[VYRE_MAX_PARAMETERS];
    memset(placements, 0, task->given.binding_count * sizeof *placements);
    bool any = false;
    for (const struct buffer_use *use = task->uses; use < task->uses + task->use_count; use++) {
        const struct place *place = &task->given.bindings[use->param].place;
        placements[use->param] = (struct vyre_placement){place->offset & mask, place->is_published};
        any |= place->offset & mask || place->is_published;
    }
    return plan_acquire(queue, task->given.executable, any ? placements : NULL);
}

// Takes the task as far as it can go toward having its pipelines.
static vyre_status poll_task(struct compile_queue *queue, struct recorded_task *task, bool *ready,
                             struct vyre_error *error) {
    if (!task->plan && !(task->plan = acquire_plan(queue, task)))
        return vyre_out_of_memory(error);
    const struct vyre_error *failure;
    *ready = plan_poll(&task->plan, task->given.executable, queue, &failure);
    if (*ready && !failure) {
        vyre_status status = task->leased ? VYRE_OK : lease_take(task->plan, queue->account, error);
        if (status != VYRE_OK)
            return status;
        task->leased = true;
        *ready = plan_poll_pipelines(task->plan, queue, &failure);
    }
    return failure ? vyre_pass_on(error, failure) : VYRE_OK;
}

vyre_status recording_poll(struct recording *recording, struct compile_queue *queue,
                           struct vyre_error *error) {
    // It goes on past a task that is not ready, so that they are all planned and compiled at once.
    for (size_t i = recording->tasks_ready; i < recording->task_count; i++) {
        struct recorded_task *task = &recording->tasks[i];
        bool ready = true;
        vyre_status status =
            task->given.executable ? poll_task(queue, task, &ready, error) : VYRE_OK;
        if (status != VYRE_OK)
            return status;
        recording->tasks_ready += ready && i == recording->tasks_ready;
    }
    return VYRE_OK;
}

void recording_drop_plans(struct recording *recording) {
    for (size_t i = 0; i < recording->task_count; i++) {
        struct recorded_task *task = &recording->tasks[i];
        if (task->leased)
            lease_return(task->plan, recording->account);
        plan_release(task->plan);
        task->plan = NULL;
        task->leased = false;
    }
    recording->tasks_ready = 0;
}

struct recording recording_of_task(const struct recording *recording, size_t task) {
    struct recorded_task *own = &recording->tasks[task];
    return (struct recording){.account = recording->account,
                              .tasks = own,
                              .uses = own->uses,
                              .task_count = 1,
                              .use_count = own->use_count};
}
