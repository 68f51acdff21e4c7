// Loads programs, and submits and records jobs.
#include "client/lib/client.h"
#include "ir/base/math.h"
#include "proto/program.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static_assert(VYRE_MAX_TASKS == VYRE_MAX_WIRE_TASKS && VYRE_MAX_SLOTS == VYRE_MAX_WIRE_SLOTS,
              "the header states the protocol's limits");

// Titles are filled in only while there is a trace.
struct titled {
    struct vyre_object object;
    struct vyre_title title;
};

struct vyre_module {
    struct titled base;
    size_t param_count;
    bool is_float_scalar[];
};

struct vyre_recording {
    struct titled base;
};

// Posts a request that makes a handle, and gives the object for it.
static vyre_status post_creation(vyre_client *client, Vyre__Request *request, size_t size,
                                 struct titled **out, struct vyre_error *error) {
    struct vyre_error failure;
    struct vyre_object *object = vyre_object_create(client, size, &failure);
    if (!object)
        return vyre_pass_on(error, &failure);
    request->handle = object->handle;
    vyre_status status = vyre_post(client, request, error);
    if (status)
        vyre_object_discard(object);
    else
        *out = (struct titled *)object;
    return status;
}

// --- Programs

static void note_params(vyre_module *module, const vyre_program *program) {
    module->param_count = vyre_program_param_count(program);
    for (size_t i = 0; i < module->param_count; i++) {
        const struct vyre_param *param = vyre_program_param(program, i);
        module->is_float_scalar[i] =
            param->access == VYRE_BY_VALUE && vyre_type_is_float(param->type);
    }
}

vyre_status vyre_module_load(vyre_client *client, const vyre_program *program, vyre_module **out,
                             struct vyre_error *error) {
    *out = NULL;
    if (!program)
        return vyre_missing("the program", error);
    ProtobufCBinaryData bytes = {0};
    struct titled *object = NULL;
    size_t size = sizeof(vyre_module) + vyre_program_param_count(program) * sizeof(bool);
    vyre_status status = vyre_program_encode(program, &bytes, error);
    if (!status && !(status = vyre_enter(client, error))) {
        status = vyre_flush_if_full(client, error);
        if (!status)
            status =
                post_creation(client, VYRE_REQUEST(LOAD, 0, .load = bytes), size, &object, error);
        if (object)
            note_params((vyre_module *)object, program);
        if (object && client->trace)
            object->title = vyre_title_of(program);
        vyre_leave(client, status);
    }
    free(bytes.data);
    *out = (vyre_module *)object;
    return status;
}

void vyre_module_destroy(vyre_module *module) {
    vyre_object_destroy((struct vyre_object *)module);
}

vyre_status vyre_module_explain(vyre_module *module, char **text, struct vyre_error *error) {
    if (!module)
        return vyre_missing("the module", error);
    return vyre_ask_text(module->base.object.client,
                         VYRE_REQUEST(EXPLAIN, module->base.object.handle, .explain = VYRE_EMPTY),
                         text, error);
}

// --- Tasks as messages, in the client's pool

struct encoder {
    vyre_client *client;
    vyre_status status;
    struct vyre_error *error;
};

struct task_message {
    Vyre__Task task;
    union {
        Vyre__Run run;
        Vyre__Copy copy;
        Vyre__Fill fill;
    };
};

static void refuse(struct encoder *e, const char *cause, const char *fix) {
    if (!e->status)
        e->status = vyre_fail(e->error, VYRE_E_ARGUMENT, fix, "%s", cause);
}

static uint32_t handle_of(struct encoder *e, const void *thing) {
    const struct vyre_object *object = thing;
    if (!object)
        refuse(e, "a task's buffer or module is NULL", "Give each task all that its kind needs.");
    else if (object->client != e->client)
        refuse(e, "a task's buffer or module belongs to another connection",
               "Share buffers by publishing them or handing them off.");
    return object ? object->handle : 0;
}

static int32_t source_of(struct encoder *e, const struct vyre_arg *arg) {
    switch (arg->kind) {
    case VYRE_ARG_DEFAULT:
        return VYRE__RUN__SOURCE__DEFAULT;
    case VYRE_ARG_BUFFER:
        return (int32_t)handle_of(e, arg->buffer);
    case VYRE_ARG_CELL:
    case VYRE_ARG_INTEGER:
        return VYRE__RUN__SOURCE__CELL;
    case VYRE_ARG_SLOT:
        return VYRE__RUN__SOURCE__SLOT;
    }
    refuse(e, "an argument is of no known kind",
           "Make arguments with vyre_arg_buffer() and so on.");
    return 0;
}

static void check_integer(struct encoder *e, const vyre_module *module, size_t index) {
    if (!e->status && index < module->param_count && module->is_float_scalar[index])
        e->status = vyre_fail(e->error, VYRE_E_ARGUMENT,
                              "Write vyre_arg_cell(vyre_cell_from_double(VYRE_F32, number)).",
                              "args[%zu] is an integer, which its parameter would take for the "
                              "bits of a float",
                              index);
}

static void encode_run(struct encoder *e, const struct vyre_task *task, Vyre__Run *run) {
    vyre__run__init(run);
    run->module = handle_of(e, task->module);
    if (task->arg_count > VYRE_MAX_PARAMETERS || (task->arg_count && !task->args)) {
        refuse(e, "a task's arguments are NULL or too many", "Give one for each parameter.");
        return;
    }
    run->n_sources = run->n_values = task->arg_count;
    run->sources = VYRE_TAKE(&e->client->pool, int32_t, task->arg_count);
    run->values = VYRE_TAKE(&e->client->pool, uint64_t, task->arg_count);
    if (!run->sources || !run->values) {
        e->status = vyre_out_of_memory(e->error);
        return;
    }
    for (size_t i = 0; i < task->arg_count; i++) {
        run->sources[i] = source_of(e, &task->args[i]);
        run->values[i] = task->args[i].value;
        if (task->args[i].kind == VYRE_ARG_INTEGER)
            check_integer(e, task->module, i);
    }
}

static void encode_task(struct encoder *e, const struct vyre_task *task, struct task_message *out) {
    vyre__task__init(&out->task);
    switch (task->kind) {
    case VYRE_TASK_RUN:
        out->task.kind_case = VYRE__TASK__KIND_RUN;
        out->task.run = &out->run;
        encode_run(e, task, &out->run);
        return;
    case VYRE_TASK_COPY:
        out->task.kind_case = VYRE__TASK__KIND_COPY;
        out->task.copy = &out->copy;
        vyre__copy__init(&out->copy);
        out->copy.to = handle_of(e, task->to);
        out->copy.to_offset = task->to_offset;
        out->copy.from = handle_of(e, task->from);
        out->copy.from_offset = task->from_offset;
        out->copy.size = task->size;
        return;
    case VYRE_TASK_FILL:
        out->task.kind_case = VYRE__TASK__KIND_FILL;
        out->task.fill = &out->fill;
        vyre__fill__init(&out->fill);
        out->fill.to = handle_of(e, task->to);
        out->fill.offset = task->to_offset;
        out->fill.size = task->size;
        out->fill.pattern = task->pattern;
        return;
    }
    refuse(e, "a task is of no known kind", "Use VYRE_TASK_RUN, VYRE_TASK_COPY or VYRE_TASK_FILL.");
}

static vyre_status encode_tasks(vyre_client *client, const struct vyre_task *tasks, size_t count,
                                Vyre__Task ***out, struct vyre_error *error) {
    if (count && !tasks)
        return vyre_missing("the list of tasks", error);
    if (count > VYRE_MAX_TASKS)
        return vyre_fail(error, VYRE_E_LIMIT, "Split it into several jobs.",
                         "a job may have %d tasks, not %zu", VYRE_MAX_TASKS, count);
    vyre_pool_reset(&client->pool);
    struct task_message *messages = VYRE_TAKE(&client->pool, struct task_message, count);
    *out = VYRE_TAKE(&client->pool, Vyre__Task *, count);
    if (!messages || !*out)
        return vyre_out_of_memory(error);
    struct encoder e = {.client = client, .error = error};
    for (size_t i = 0; i < count && !e.status; i++) {
        encode_task(&e, &tasks[i], &messages[i]);
        (*out)[i] = &messages[i].task;
    }
    return e.status;
}

// The tasks must have been encoded already, which validates them. A job is named after its first
// program.
static void set_title(struct vyre_title *title, const struct vyre_task *tasks, size_t count) {
    const char *name = !count ? "nothing" : tasks->kind == VYRE_TASK_COPY ? "copy" : "fill";
    for (size_t i = count; i-- > 0;)
        if (tasks[i].kind == VYRE_TASK_RUN)
            name = tasks[i].module->base.title.text;
    if (count > 1)
        snprintf(title->text, sizeof title->text, "%.72s (%zu tasks)", name, count);
    else
        snprintf(title->text, sizeof title->text, "%s", name);
}

// --- Jobs

// This waits for room in the queue instead of blocking on a full socket, so that another thread can
// still send a cancel.
static vyre_status await_room(vyre_client *client, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    while (!status && client->last_job > client->done &&
           client->last - client->done >= client->queue_depth)
        status = vyre_await(client, &client->done, client->done + 1,
                            vyre_deadline_in(client->timeout_ms), error);
    return status;
}

static vyre_status post_job(vyre_client *client, uint32_t recording, Vyre__Submit *submit,
                            const struct vyre_title *title, struct vyre_error *error) {
    if (client->trace && !vyre_trace_expect(client, title, submit->timed))
        return vyre_out_of_memory(error);
    submit->timed |= client->trace != NULL;
    vyre_status status =
        vyre_post(client, VYRE_REQUEST(SUBMIT, recording, .submit = submit), error);
    if (!status)
        client->last_job = client->last;
    return status;
}

vyre_status vyre_post_transfer(vyre_client *client, Vyre__Task *task, bool writes,
                               struct vyre_error *error) {
    static const struct vyre_title titles[] = {{"read"}, {"write"}};
    Vyre__Submit submit = VYRE__SUBMIT__INIT;
    submit.tasks = &task;
    submit.n_tasks = 1;
    submit.transfer = true;
    vyre_status status = await_room(client, error);
    return status ? status : post_job(client, 0, &submit, &titles[writes], error);
}

static vyre_status queue_job(vyre_client *client, uint32_t recording, Vyre__Submit *submit,
                             const struct vyre_title *title, const struct vyre_job_params *params,
                             vyre_job *job, struct vyre_error *error) {
    bool has_callback = params && params->callback;
    if (has_callback && !vyre_callbacks_reserve(client))
        return vyre_out_of_memory(error);
    submit->timed = params && params->timed;
    vyre_status status = post_job(client, recording, submit, title, error);
    if (status)
        return status;
    if (job)
        *job = client->last;
    if (has_callback)
        vyre_callbacks_add(client, client->last, params);
    return VYRE_OK;
}

static vyre_status queue_tasks(vyre_client *client, const struct vyre_task *tasks, size_t count,
                               const struct vyre_job_params *params, vyre_job *job,
                               struct vyre_error *error) {
    Vyre__Submit submit = VYRE__SUBMIT__INIT;
    submit.n_tasks = count;
    vyre_status status = await_room(client, error);
    if (!status)
        status = encode_tasks(client, tasks, count, &submit.tasks, error);
    struct vyre_title title;
    if (!status && client->trace)
        set_title(&title, tasks, count);
    return status ? status : queue_job(client, 0, &submit, &title, params, job, error);
}

// The jobs exist by now, so a failure to send them is reported only as their outcome.
static vyre_status send_and_leave(vyre_client *client, vyre_status status) {
    vyre_flush(client, NULL);
    return vyre_leave(client, status);
}

vyre_status vyre_submit(vyre_client *client, const struct vyre_task *tasks, size_t count,
                        const struct vyre_job_params *params, vyre_job *job,
                        struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    return status ? status
                  : send_and_leave(client, queue_tasks(client, tasks, count, params, job, error));
}

vyre_status vyre_submit_each(vyre_client *client, const struct vyre_task *tasks, size_t count,
                             const struct vyre_job_params *params, vyre_job *jobs,
                             struct vyre_error *error) {
    for (size_t i = 0; jobs && i < count; i++)
        jobs[i] = 0;
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    for (size_t i = 0; i < count && !status; i++)
        if (!(status = vyre_flush_if_full(client, error)))
            status = queue_tasks(client, tasks ? &tasks[i] : NULL, 1, params,
                                 jobs ? &jobs[i] : NULL, error);
    return send_and_leave(client, status);
}

vyre_status vyre_run(vyre_module *module, const struct vyre_arg *args, size_t arg_count,
                     vyre_job *job, struct vyre_error *error) {
    if (!module)
        return vyre_missing("the module", error);
    struct vyre_task task = {.module = module, .args = args, .arg_count = arg_count};
    return vyre_submit(module->base.object.client, &task, 1, NULL, job, error);
}

// --- Recorded jobs

vyre_status vyre_record(vyre_client *client, const struct vyre_task *tasks, size_t count,
                        vyre_recording **out, struct vyre_error *error) {
    *out = NULL;
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    Vyre__Record record = VYRE__RECORD__INIT;
    record.n_tasks = count;
    struct titled *object = NULL;
    status = vyre_flush_if_full(client, error);
    if (!status)
        status = encode_tasks(client, tasks, count, &record.tasks, error);
    if (!status)
        status = post_creation(client, VYRE_REQUEST(RECORD, 0, .record = &record),
                               sizeof(vyre_recording), &object, error);
    if (object && client->trace)
        set_title(&object->title, tasks, count);
    *out = (vyre_recording *)object;
    return vyre_leave(client, status);
}

void vyre_recording_destroy(vyre_recording *recording) {
    vyre_object_destroy((struct vyre_object *)recording);
}

vyre_status vyre_replay(vyre_recording *recording, const vyre_cell *slots, size_t slot_count,
                        const struct vyre_job_params *params, vyre_job *job,
                        struct vyre_error *error) {
    if (!recording || (slot_count && !slots))
        return vyre_missing(recording ? "the list of slots" : "the recording", error);
    vyre_client *client = recording->base.object.client;
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    Vyre__Submit submit = VYRE__SUBMIT__INIT;
    submit.slots = (vyre_cell *)slots;
    submit.n_slots = slot_count;
    status = await_room(client, error);
    if (!status)
        status = queue_job(client, recording->base.object.handle, &submit, &recording->base.title,
                           params, job, error);
    return send_and_leave(client, status);
}
