// Runs a tensor body, an array at a time.
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/checks.h"
#include "ir/interpret/arrays.h"
#include "ir/interpret/run.h"
#include "ir/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct tensor {
    struct vyre_arena arena; // Holds the rest, until the last use.
    vyre_value last_use;
    vyre_cell *cells;
    vyre_cell **results; // Of a SORT or a CALL.
};

struct tensor_run {
    const struct vyre_interpreter *interpreter;
    const struct vyre_body *body;
    const struct vyre_host_argument *arguments;
    struct tensor *tensors;
    bool repeats;
};

static size_t count_of(const struct vyre_shape *shape) {
    return (size_t)vyre_shape_count(shape);
}

static vyre_cell *load_all(struct vyre_arena *arena, const struct vyre_param *param,
                           const void *data) {
    size_t count = count_of(param->shape);
    vyre_cell *cells = VYRE_NEW(arena, vyre_cell, count);
    for (size_t i = 0; cells && i < count; i++)
        cells[i] = vyre_cell_load(param->type, data, i);
    return cells;
}

static void store_all(const struct vyre_param *param, void *data, const vyre_cell *cells) {
    for (size_t i = 0, count = count_of(param->shape); i < count; i++)
        vyre_cell_store(param->type, data, i, cells[i]);
}

static uint32_t param_number(const struct vyre_body *body, vyre_value value) {
    uint32_t i = 0;
    while (body->param_values[i] != value)
        i++;
    return i;
}

static void read_parameter(struct tensor_run *graph, vyre_value at) {
    struct tensor *tensor = &graph->tensors[at];
    uint32_t i = param_number(graph->body, at);
    const struct vyre_param *param = &graph->body->params[i];
    const struct vyre_host_argument *argument = &graph->arguments[i];
    if (param->access == VYRE_BY_VALUE)
        tensor->cells = vyre_arena_copy(&tensor->arena, &argument->scalar, 1, sizeof(vyre_cell));
    else if (tensor->last_use > at)
        tensor->cells = load_all(&tensor->arena, param, argument->data);
}

// `cells` is NULL for a default, or for a buffer of zeros. One that the callee promises to fill
// starts as a pattern instead, so that a broken promise shows.
static struct vyre_host_argument pass(struct vyre_arena *arena, const struct vyre_param *param,
                                      const vyre_cell *cells, bool fills) {
    if (param->access == VYRE_BY_VALUE)
        return (struct vyre_host_argument){.scalar = cells ? vyre_as_stored(param->type, cells[0])
                                                           : param->fallback};
    void *data = vyre_arena_alloc(arena, param->size, 1);
    if (data && cells)
        store_all(param, data, cells);
    else if (data && fills)
        memset(data, param->type == VYRE_BOOL ? 1 : 0x7b, param->size);
    return (struct vyre_host_argument){.data = data};
}

// NOLINTBEGIN(misc-no-recursion): the builder limits how deep calls go.
static vyre_status call(struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    const struct vyre_body *callee = &graph->interpreter->program->bodies[instr->attrs[0]];
    struct tensor *tensor = &graph->tensors[at];
    struct vyre_arena copies = {0};

    tensor->results = VYRE_NEW(&tensor->arena, vyre_cell *, callee->param_count);
    struct vyre_host_argument *arguments =
        VYRE_NEW(&copies, struct vyre_host_argument, callee->param_count);
    for (uint32_t i = 0; arguments && i < callee->param_count; i++)
        arguments[i] = pass(&copies, &callee->params[i], graph->tensors[instr->args[i]].cells,
                            instr->attr_count > 1);

    vyre_status status = !arguments || copies.failed || !tensor->results
                             ? vyre_out_of_memory(graph->interpreter->error)
                             : vyre_run_body(graph->interpreter, callee, arguments);
    for (uint32_t i = 0; arguments && status == VYRE_OK && i < callee->param_count; i++)
        if (vyre_is_written(callee->params[i].access))
            tensor->results[i] = load_all(&tensor->arena, &callee->params[i], arguments[i].data);
    vyre_arena_free(&copies);
    return status;
}

static struct vyre_cells operand(const struct tensor_run *graph, const struct vyre_instr *instr,
                                 int k) {
    const struct vyre_instr *source = &graph->body->instrs[instr->args[k]];
    return (struct vyre_cells){source->type, source->shape, graph->tensors[instr->args[k]].cells};
}

static vyre_status sort(struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    struct tensor *tensor = &graph->tensors[at];
    struct vyre_cells x = operand(graph, instr, 0);
    vyre_cell *results[] = {VYRE_NEW(&tensor->arena, vyre_cell, count_of(x.shape)),
                            VYRE_NEW(&tensor->arena, vyre_cell, count_of(x.shape))};
    tensor->results = vyre_arena_copy(&tensor->arena, results, 2, sizeof *results);

    if (tensor->arena.failed || !vyre_compute_sort(instr, &x, results[0], results[1]))
        return vyre_out_of_memory(graph->interpreter->error);
    return VYRE_OK;
}

static void take_result(struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    struct tensor *tensor = &graph->tensors[at];
    vyre_cell *const *results = graph->tensors[instr->args[0]].results;
    assert(results);
    tensor->cells = vyre_arena_copy(&tensor->arena, results[instr->attrs[0]],
                                    count_of(instr->shape), sizeof(vyre_cell));
}

static void compute(struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    struct tensor *tensor = &graph->tensors[at];
    struct vyre_cells in[VYRE_MOST_ARRAY_OPERANDS];
    for (int k = 0; k < instr->arg_count; k++)
        in[k] = operand(graph, instr, k);
    tensor->cells = VYRE_NEW(&tensor->arena, vyre_cell, count_of(instr->shape));
    if (tensor->cells && instr->op == VYRE_OP_CONVOLUTION)
        vyre_compute_convolution(graph->body->instrs, instr, in, tensor->cells);
    else if (tensor->cells)
        vyre_compute_array(instr, in, tensor->cells);
}

static vyre_status check(const struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    const vyre_program *program = graph->interpreter->program;
    struct vyre_cells holds = operand(graph, instr, 0);
    struct vyre_cells index = operand(graph, instr, instr->arg_count - 1);
    assert(holds.items && index.items);
    uint32_t site = vyre_check_site((uint32_t)(graph->body - program->bodies), at);
    for (size_t i = 0, count = count_of(holds.shape); i < count; i++)
        if (!holds.items[i])
            return vyre_check_failed(program, site, index.items[i], graph->interpreter->error);
    return VYRE_OK;
}

static vyre_status execute(struct tensor_run *graph, vyre_value at) {
    const struct vyre_instr *instr = &graph->body->instrs[at];
    struct tensor *tensor = &graph->tensors[at];
    vyre_status status = VYRE_OK;
    switch (instr->op) {
    case VYRE_OP_CONST:
        tensor->cells = vyre_arena_copy(&tensor->arena, instr->attrs, 1, sizeof(vyre_cell));
        break;
    case VYRE_OP_BUFFER:
    case VYRE_OP_SCALAR:
        read_parameter(graph, at);
        break;
    case VYRE_OP_CALL:
        status = call(graph, at);
        break;
    case VYRE_OP_SORT:
        status = sort(graph, at);
        break;
    case VYRE_OP_RESULT:
        take_result(graph, at);
        break;
    case VYRE_OP_REPEAT_IF:
        assert(graph->tensors[instr->args[0]].cells);
        graph->repeats |= graph->tensors[instr->args[0]].cells[0] != 0;
        break;
    case VYRE_OP_CHECK:
        status = check(graph, at);
        break;
    case VYRE_OP_ASSIGN:
        break; // It takes effect when the program ends.
    default:
        compute(graph, at);
    }
    return tensor->arena.failed ? vyre_out_of_memory(graph->interpreter->error) : status;
}

static void find_last_uses(struct tensor_run *graph) {
    const struct vyre_body *body = graph->body;
    for (vyre_value at = body->count - 1; at > 0; at--) {
        const struct vyre_instr *instr = &body->instrs[at];
        bool assigns = instr->op == VYRE_OP_ASSIGN;
        for (int k = assigns; k < instr->arg_count; k++) {
            vyre_value *last = &graph->tensors[instr->args[k]].last_use;
            *last = VYRE_MAX(*last, assigns ? body->count : at);
        }
    }
}

static void free_if_dead(struct tensor_run *graph, vyre_value value, vyre_value now) {
    if (graph->tensors[value].last_use <= now)
        vyre_arena_free(&graph->tensors[value].arena);
}

static void carry_out_assignments(const struct tensor_run *graph) {
    const struct vyre_body *body = graph->body;
    for (vyre_value at = 1; at < body->count; at++) {
        const struct vyre_instr *instr = &body->instrs[at];
        if (instr->op != VYRE_OP_ASSIGN)
            continue;
        uint32_t i = param_number(body, instr->args[0]);
        store_all(&body->params[i], graph->arguments[i].data, graph->tensors[instr->args[1]].cells);
    }
}

static vyre_status run_once(const struct vyre_interpreter *interpreter,
                            const struct vyre_body *body,
                            const struct vyre_host_argument *arguments, bool *repeats) {
    struct tensor_run graph = {interpreter, body, arguments,
                               calloc(body->count, sizeof(struct tensor))};
    if (!graph.tensors)
        return vyre_out_of_memory(interpreter->error);
    find_last_uses(&graph);

    vyre_status status = VYRE_OK;
    for (vyre_value at = 1; at < body->count && status == VYRE_OK; at++) {
        status = execute(&graph, at);
        free_if_dead(&graph, at, at);
        for (int k = 0; k < body->instrs[at].arg_count; k++)
            free_if_dead(&graph, body->instrs[at].args[k], at);
    }
    if (status == VYRE_OK)
        carry_out_assignments(&graph);

    for (vyre_value at = 1; at < body->count; at++)
        vyre_arena_free(&graph.tensors[at].arena);
    free(graph.tensors);
    *repeats = graph.repeats;
    return status;
}

vyre_status vyre_run_body(const struct vyre_interpreter *interpreter, const struct vyre_body *body,
                          const struct vyre_host_argument *arguments) {
    if (body->level != VYRE_TENSOR)
        return vyre_run_launch(interpreter, body, arguments);
    for (uint64_t turn = 0; turn < interpreter->max_turns; turn++) {
        bool repeats = false;
        vyre_status status = run_once(interpreter, body, arguments, &repeats);
        if (status != VYRE_OK || !repeats)
            return status;
    }
    return vyre_fail(interpreter->error, VYRE_E_TIME_LIMIT,
                     "Check that its condition clears, or raise max_turns.",
                     "'%s' was still repeating after %" PRIu64 " turns", body->name,
                     interpreter->max_turns);
}
// NOLINTEND(misc-no-recursion)
