// Keeps a copy of a job's tasks, with a reference to all that they use.
#include "daemon/engine/core.h"

#include <string.h>

#define LITTER_BYTES (16 << 10) // A full queue of smaller ones is not worth trimming for.

static void touch(struct task *task, const struct vyre_place *place, struct touch how) {
    if (!place->buffer)
        return;
    how.buffer = vyre_buffer_ref(place->buffer);
    how.offset = place->offset;
    how.written = how.written && !place->read_only;
    task->touches[task->touch_count++] = how;
}

// It takes faulty tasks too.
static void list_touches(struct task *task, const struct vyre_task *is) {
    if (is->kind == VYRE_TASK_COPY || is->kind == VYRE_TASK_READ)
        touch(task, &is->from, (struct touch){.size = is->size, .read = true});
    if (is->kind != VYRE_TASK_RUN && is->kind != VYRE_TASK_READ)
        touch(task, &is->to, (struct touch){.size = is->size, .written = true, .replaced = true});
    if (is->kind != VYRE_TASK_RUN)
        return;
    if (!is->executable) {
        // Its program was refused, so any of its buffers may have been meant as an output.
        for (size_t i = 0; i < is->binding_count; i++)
            touch(task, &is->bindings[i].place, (struct touch){.written = true});
        return;
    }

    const struct vyre_body *body = vyre_entry(is->executable->program);
    bool is_tensor = body->level == VYRE_TENSOR;
    for (uint32_t i = 0; i < body->param_count && i < is->binding_count; i++) {
        const struct vyre_param *param = &body->params[i];
        if (param->access != VYRE_BY_VALUE)
            touch(task, &is->bindings[i].place,
                  (struct touch){.size = param->size,
                                 .param = i,
                                 .read = param->access != VYRE_OUT,
                                 .written = param->access != VYRE_IN,
                                 .replaced = param->access == VYRE_OUT && is_tensor});
    }
}

// The size of the one array that a task points to.
static size_t array_bytes(const struct vyre_task *task) {
    if (task->kind == VYRE_TASK_RUN)
        return task->binding_count * sizeof *task->bindings;
    return task->kind == VYRE_TASK_WRITE ? task->size : 0;
}

static char *copy_task(struct task *task, const struct vyre_task *is, char *room) {
    task->is = *is;
    size_t size = array_bytes(is);
    if (is->kind == VYRE_TASK_RUN) {
        vyre_executable_ref(is->executable);
        task->is.bindings = size ? memcpy(room, is->bindings, size) : NULL;
    } else {
        task->is.executable = NULL;
        task->is.data = size ? memcpy(room, is->data, size) : NULL;
    }
    return room + vyre_round_up(size, sizeof(uint64_t));
}

vyre_status recording_create(struct vyre_account *account, const struct vyre_task *tasks,
                             size_t count, bool faulty, struct vyre_recording **out,
                             struct vyre_error *error) {
    size_t touches = 0, arrays = 0;
    for (size_t i = 0; i < count; i++) {
        touches += tasks[i].kind == VYRE_TASK_RUN ? tasks[i].binding_count : 2;
        arrays += faulty ? 0 : vyre_round_up(array_bytes(&tasks[i]), sizeof(uint64_t));
    }
    size_t size =
        sizeof **out + count * sizeof(struct task) + touches * sizeof(struct touch) + arrays;
    vyre_status status = account_charge(account, CHARGE_JOB, size, error);
    if (status != VYRE_OK)
        return status;
    struct vyre_recording *recording = malloc(size);
    if (!recording) {
        account_refund(account, CHARGE_JOB, size);
        return vyre_out_of_memory(error);
    }

    *recording = (struct vyre_recording){.refs = 1,
                                         .account = account_ref(account),
                                         .charged = size,
                                         .tasks = (struct task *)(recording + 1),
                                         .task_count = count};
    recording->touches = (struct touch *)(recording->tasks + count);
    char *room = (char *)(recording->touches + touches);
    for (size_t i = 0; i < count; i++) {
        struct task *task = &recording->tasks[i];
        *task = (struct task){.touches = recording->touches + recording->touch_count};
        list_touches(task, &tasks[i]);
        recording->touch_count += task->touch_count;
        if (!faulty)
            room = copy_task(task, &tasks[i], room);
    }
    *out = recording;
    return VYRE_OK;
}

void vyre_recording_unref(struct vyre_recording *recording) {
    if (!recording || --recording->refs)
        return;
    EACH (script, &recording->scripts, struct script, link) {
        script_destroy(script);
    }
    recording_drop_plans(recording);
    for (size_t i = 0; i < recording->task_count; i++)
        vyre_executable_unref(recording->tasks[i].is.executable);
    for (size_t i = 0; i < recording->touch_count; i++)
        vyre_buffer_unref(recording->touches[i].buffer);
    if (recording->charged >= LITTER_BYTES)
        engine_note_litter(recording->account->engine);
    account_refund(recording->account, CHARGE_JOB, recording->charged);
    error_drop(recording->account, recording->error);
    vyre_account_release(recording->account);
    free(recording);
}

static struct plan *plan_task(struct vyre_account *account, const struct task *task) {
    uint32_t mask = account->engine->target.binding_alignment - 1;
    uint64_t offsets = 0;
    for (uint32_t i = 0; i < task->touch_count; i++)
        offsets |= task->touches[i].offset;
    if (!(offsets & mask))
        return plan_acquire(account, task->is.executable, NULL);

    uint32_t skews[VYRE_MAX_PARAMETERS];
    memset(skews, 0, task->is.binding_count * sizeof *skews);
    for (uint32_t i = 0; i < task->touch_count; i++)
        skews[task->touches[i].param] = task->touches[i].offset & mask;
    return plan_acquire(account, task->is.executable, skews);
}

// Takes the task as far as it can go toward having its pipelines.
static vyre_status poll_task(const struct vyre_recording *recording, struct task *task, bool *ready,
                             struct vyre_error *error) {
    struct vyre_account *account = recording->account;
    if (!task->plan && !(task->plan = plan_task(account, task)))
        return vyre_out_of_memory(error);
    const struct vyre_error *failure;
    *ready = plan_poll(&task->plan, task->is.executable, account, &failure);
    if (*ready && !failure) {
        vyre_status status = task->leased ? VYRE_OK : lease_take(task->plan, account, error);
        if (status != VYRE_OK)
            return status;
        task->leased = true;
        *ready = plan_poll_pipelines(task->plan, account, &failure);
    }
    return failure ? vyre_pass_on(error, failure) : VYRE_OK;
}

vyre_status recording_poll(struct vyre_recording *recording, struct vyre_error *error) {
    // It goes on past a task that is not ready, so that they are all planned and compiled at once.
    for (size_t i = recording->tasks_ready; i < recording->task_count; i++) {
        struct task *task = &recording->tasks[i];
        bool ready = true;
        vyre_status status =
            task->is.executable ? poll_task(recording, task, &ready, error) : VYRE_OK;
        if (status != VYRE_OK)
            return status;
        recording->tasks_ready += ready && i == recording->tasks_ready;
    }
    return VYRE_OK;
}

void recording_drop_plans(struct vyre_recording *recording) {
    for (struct task *task = recording->tasks; task < recording->tasks + recording->task_count;
         task++) {
        if (task->leased)
            lease_give(task->plan, recording->account);
        plan_release(task->plan);
        task->plan = NULL;
        task->leased = false;
    }
    recording->tasks_ready = 0;
}
