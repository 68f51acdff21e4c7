// Turns a request's tasks into the engine's tasks, by resolving their handles.
#include "daemon/server/requests/tasks.h"

#include "ir/base/math.h"

#include <inttypes.h>
#include <string.h>

struct resolver {
    struct client_request *request;
    struct task_list *list;
    bool for_recording;
    bool out_of_memory;
};

// Where to store an error. Only the first is kept, so this returns NULL once there is one.
static struct vyre_error *refusal(const struct resolver *r) {
    return r->list->refusal.code ? NULL : &r->list->refusal;
}

static void note_use(struct resolver *r, struct grant *grant, bool writes) {
    struct task_list *list = r->list;
    if (grant->list_index >= list->uses.count ||
        list->uses.items[grant->list_index].grant != grant) {
        grant->list_index = list->uses.count;
        if (!VYRE_PUSH(&r->request->pool->overflow, &list->uses,
                       (struct grant_use){.grant = grant})) {
            r->out_of_memory = true;
            return;
        }
    }
    list->uses.items[grant->list_index].writes |= writes;
}

static struct place resolve_place(struct resolver *r, uint32_t handle, uint64_t offset,
                                  bool writes) {
    struct grant *grant =
        handles_find(&r->request->connection->handles, handle, &grant_kind, refusal(r));
    // A forbidden buffer is left out, or the engine would mark it as the output of a failed job.
    if (!grant || grant_check(grant, writes, refusal(r)))
        return (struct place){0};
    if (r->for_recording)
        note_use(r, grant, writes);
    return (struct place){grant->buffer, offset, grant->is_attached || grant->published};
}

static struct binding resolve_scalar(struct resolver *r, const struct vyre_param *param,
                                     int32_t source, uint64_t value) {
    if (source == VYRE__RUN__SOURCE__CELL)
        return (struct binding){.scalar = value};
    if (source == VYRE__RUN__SOURCE__DEFAULT) {
        if (!param->has_default)
            vyre_fail(refusal(r), VYRE_E_ARGUMENT, "Give it a value.",
                      "the scalar '%s' has no default", param->name);
        return (struct binding){.scalar = param->fallback};
    }
    if (source != VYRE__RUN__SOURCE__SLOT) {
        MALFORMED_REQUEST(refusal(r), "Run.sources has %d, which is no source", source);
    } else if (!r->for_recording) {
        vyre_fail(refusal(r), VYRE_E_ARGUMENT, "Give it a value, or record the tasks.",
                  "'%s' is given a slot, which only a recording has", param->name);
    } else if (value >= VYRE_MAX_WIRE_SLOTS) {
        vyre_fail(refusal(r), VYRE_E_LIMIT, "Number the slots from 0.",
                  "slot %" PRIu64 " is past the limit of %d", value, VYRE_MAX_WIRE_SLOTS);
    } else {
        r->list->slot_count = VYRE_MAX(r->list->slot_count, value + 1);
        return (struct binding){.scalar = value, .from_slot = true};
    }
    return (struct binding){0};
}

// `param` is NULL if the run has no module, or has the wrong number of arguments.
static struct binding resolve_binding(struct resolver *r, const struct vyre_param *param,
                                      int32_t source, uint64_t value) {
    bool is_buffer = source > 0;
    if (param && is_buffer != (param->access != VYRE_BY_VALUE))
        vyre_fail(refusal(r), VYRE_E_ARGUMENT, "Give the arguments in the parameters' order.",
                  "'%s' takes a %s", param->name, is_buffer ? "scalar" : "buffer");
    if (!is_buffer)
        return param ? resolve_scalar(r, param, source, value) : (struct binding){0};
    bool writes = !param || param->access != VYRE_IN;
    return (struct binding){.place = resolve_place(r, (uint32_t)source, value, writes)};
}

static struct task resolve_run(struct resolver *r, const Vyre__Run *run) {
    struct executable *executable =
        handles_find(&r->request->connection->handles, run->module, &module_kind, refusal(r));
    const vyre_program *program = executable ? executable_program(executable) : NULL;
    if (run->n_sources != run->n_values)
        MALFORMED_REQUEST(refusal(r), "Run.sources and Run.values differ in length");
    size_t count = VYRE_MIN(run->n_sources, run->n_values);
    if (program && count != vyre_program_param_count(program)) {
        vyre_fail(refusal(r), VYRE_E_ARGUMENT, "Give an argument for each parameter, in order.",
                  "'%s' has %zu parameters, and was given %zu arguments",
                  vyre_program_name(program), vyre_program_param_count(program), count);
        executable = NULL;
        program = NULL;
    }

    struct binding *bindings = VYRE_TAKE(r->request->pool, struct binding, count);
    r->out_of_memory |= !bindings;
    for (size_t i = 0; bindings && i < count; i++)
        bindings[i] = resolve_binding(r, program ? vyre_program_param(program, i) : NULL,
                                      run->sources[i], run->values[i]);
    return (struct task){
        .kind = TASK_RUN, .executable = executable, .bindings = bindings, .binding_count = count};
}

static struct task resolve_task(struct resolver *r, const Vyre__Task *message) {
    struct task task = {.kind = TASK_FILL};
    switch (message->kind_case) {
    case VYRE__TASK__KIND_RUN:
        return resolve_run(r, message->run);
    case VYRE__TASK__KIND_COPY:
        task.kind = TASK_COPY;
        task.from = resolve_place(r, message->copy->from, message->copy->from_offset, false);
        task.to = resolve_place(r, message->copy->to, message->copy->to_offset, true);
        task.size = message->copy->size;
        break;
    case VYRE__TASK__KIND_FILL:
        task.to = resolve_place(r, message->fill->to, message->fill->offset, true);
        task.size = message->fill->size;
        task.pattern = message->fill->pattern;
        break;
    case VYRE__TASK__KIND_WRITE:
        task.kind = TASK_WRITE;
        task.to = resolve_place(r, message->write->to, message->write->offset, true);
        task.size = message->write->data.len;
        task.data = message->write->data.data;
        break;
    default:
        vyre_fail(refusal(r), VYRE_E_UNSUPPORTED, VYRE_FIX_UPGRADE,
                  "Task.kind is none that this daemon knows");
    }
    return task;
}

vyre_status resolve_tasks(struct client_request *request, Vyre__Task *const *messages, size_t count,
                          bool for_recording, struct task_list *out, struct vyre_error *error) {
    if (count > VYRE_MAX_WIRE_TASKS)
        return vyre_fail(error, VYRE_E_LIMIT, "Split it into several jobs.",
                         "a job may have %d tasks, not %zu", VYRE_MAX_WIRE_TASKS, count);
    // Fields are set one by one, because zeroing the whole error measurably slows a small job.
    out->tasks = VYRE_TAKE(request->pool, struct task, count);
    out->count = count;
    out->refusal.code = VYRE_OK;
    memset(&out->uses, 0, sizeof out->uses);
    out->slot_count = 0;
    struct resolver r = {request, out, for_recording, .out_of_memory = !out->tasks};
    for (size_t i = 0; i < count && !r.out_of_memory; i++)
        out->tasks[i] = resolve_task(&r, messages[i]);
    return r.out_of_memory ? vyre_out_of_memory(error) : VYRE_OK;
}
