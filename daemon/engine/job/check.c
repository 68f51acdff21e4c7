// Refuses tasks that would reach outside their buffers or write what they may not.
#include "daemon/engine/job/commands.h"

// How an error names a parameter, or one end of a transfer.
struct place_name {
    const char *kind, *param;
};
#define NAME_FORMAT "%s%s%s%s"
#define NAME(name) \
    (name).kind, (name).param ? " '" : "", (name).param ? (name).param : "", (name).param ? "'" : ""

static vyre_status check_place(const struct place *place, uint64_t size, bool written,
                               struct place_name name, struct vyre_error *error) {
    const struct buffer *buffer = place->buffer;
    if (!buffer)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give it a buffer.", NAME_FORMAT " has no buffer",
                         NAME(name));
    if (place->offset > buffer->size || size > buffer->size - place->offset)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use a larger buffer or a smaller offset.",
                         NAME_FORMAT " needs %" PRIu64 " bytes at offset %" PRIu64
                                     ", but its buffer has %" PRIu64,
                         NAME(name), size, place->offset, buffer->size);
    if (written && (place->is_published || buffer->read_only))
        return vyre_fail(error, VYRE_E_PERMISSION, "Copy the data to a buffer of your own.",
                         NAME_FORMAT " is written, but its buffer is read-only", NAME(name));
    return VYRE_OK;
}

static vyre_status check_binding(const struct vyre_param *param, const struct binding *binding,
                                 size_t slot_count, struct vyre_error *error) {
    if (param->access == VYRE_BY_VALUE) {
        if (binding->from_slot && binding->scalar >= slot_count)
            return vyre_fail(error, VYRE_E_ARGUMENT, "Use a slot that the recording declares.",
                             "scalar '%s' takes slot %" PRIu64 ", but there are %zu slots",
                             param->name, binding->scalar, slot_count);
        return VYRE_OK;
    }
    if (binding->place.offset % vyre_type_size(param->type))
        return vyre_fail(error, VYRE_E_ARGUMENT, "Bind it at a multiple of its element's size.",
                         "parameter '%s' of type %s is bound at the unaligned offset %" PRIu64,
                         param->name, vyre_type_name(param->type), binding->place.offset);
    return check_place(&binding->place, param->size, param->access != VYRE_IN,
                       (struct place_name){"parameter", param->name}, error);
}

static vyre_status check_run(const struct task *task, size_t slot_count, struct vyre_error *error) {
    if (!task->executable)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Name a program.", "a run has no program");
    const struct vyre_body *body = vyre_entry(task->executable->program);
    if (task->binding_count != body->param_count)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give one argument for each parameter.",
                         "program '%s' has %u parameters, but was given %zu arguments", body->name,
                         body->param_count, task->binding_count);
    vyre_status status = VYRE_OK;
    for (uint32_t i = 0; status == VYRE_OK && i < body->param_count; i++)
        status = check_binding(&body->params[i], &task->bindings[i], slot_count, error);
    return status;
}

static vyre_status check_transfer(const struct task *task, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    if (task->kind == TASK_COPY || task->kind == TASK_READ)
        status =
            check_place(&task->from, task->size, false, (struct place_name){"the source"}, error);
    if (status == VYRE_OK && task->kind != TASK_READ)
        status =
            check_place(&task->to, task->size, true, (struct place_name){"the destination"}, error);
    if (status == VYRE_OK && task->kind == TASK_FILL && (task->to.offset | task->size) % 4 &&
        task->pattern != (task->pattern & 0xff) * 0x01010101u)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Make the offset and the size multiples of 4.",
                         "a fill with four differing bytes covers part of a word");
    return status;
}

vyre_status check_tasks(const struct task *tasks, size_t count, size_t slot_count,
                        struct vyre_error *error) {
    uint64_t read = 0, written = 0;
    for (const struct task *task = tasks; task != tasks + count; task++) {
        vyre_status status = task->kind == TASK_RUN ? check_run(task, slot_count, error)
                                                    : check_transfer(task, error);
        if (status != VYRE_OK)
            return status;
        read += task->kind == TASK_READ ? task->size : 0;
        written += task->kind == TASK_WRITE ? task->size : 0;
    }
    if (VYRE_MAX(read, written) > MAX_INLINE_BYTES)
        return vyre_fail(error, VYRE_E_LIMIT, "Move large data through a shared buffer.",
                         "a job carries %" PRIu64 " bytes inline, and the limit is %u",
                         VYRE_MAX(read, written), MAX_INLINE_BYTES);
    return VYRE_OK;
}

static int by_place(const void *left, const void *right) {
    const struct buffer_use *a = left, *b = right;
    if (a->buffer != b->buffer)
        return (uintptr_t)a->buffer < (uintptr_t)b->buffer ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static uint64_t end_of(const struct buffer_use *use) {
    return use ? use->offset + use->size : 0;
}

static vyre_status refuse_overlap(const struct recorded_task *task, const struct buffer_use *a,
                                  const struct buffer_use *b, struct vyre_error *error) {
    if (task->given.kind != TASK_RUN)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Copy through another buffer.",
                         "a copy's source and destination overlap");
    const struct vyre_param *params = vyre_entry(task->given.executable->program)->params;
    return vyre_fail(error, VYRE_E_ARGUMENT,
                     "Give the output a buffer of its own, or use one inout parameter for both.",
                     "parameters '%s' and '%s' overlap, and one of them is written",
                     params[VYRE_MIN(a->param, b->param)].name,
                     params[VYRE_MAX(a->param, b->param)].name);
}

static vyre_status check_overlap(struct recorded_task *task, struct vyre_error *error) {
    qsort(task->uses, task->use_count, sizeof *task->uses, by_place);
    // Among the uses so far in this buffer: the one that reaches furthest, and the last write.
    const struct buffer_use *furthest = NULL, *written = NULL;
    for (const struct buffer_use *use = task->uses; use < task->uses + task->use_count; use++) {
        if (furthest && furthest->buffer != use->buffer)
            furthest = written = NULL;
        const struct buffer_use *other = use->written ? furthest : written;
        if (use->size && other && use->offset < end_of(other))
            return refuse_overlap(task, other, use, error);
        furthest = end_of(use) > end_of(furthest) ? use : furthest;
        written = use->written && use->size ? use : written;
    }
    return VYRE_OK;
}

vyre_status check_overlaps(struct recording *recording, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (size_t i = 0; status == VYRE_OK && i < recording->task_count; i++)
        status = check_overlap(&recording->tasks[i], error);
    return status;
}
