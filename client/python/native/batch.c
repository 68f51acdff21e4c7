// A batch of pending values: the programs that compute them, and the job that runs those.
#include "graph.h"

// It lives only for the length of a call, and so is in no cycle for the collector to find.
struct py_batch {
    PyObject ob_base;
    struct lazy_graph graph;
    PyObject *results, *keys; // Lists.
    int *programs;            // For each piece, its key's index.
    int *examples;            // For each key, a piece.
    int program_count;
    unsigned long long nbytes;
    bool has_values;
};

// --- Making

static void batch_free(struct py_batch *batch) {
    Py_XDECREF(batch->results);
    Py_XDECREF(batch->keys);
    PyMem_Free(batch->programs);
    PyMem_Free(batch->examples);
    graph_free(&batch->graph);
    free_object(batch, PyObject_Free);
}

static bool analyse(struct lazy_graph *g, PyObject *wanted, bool keeps_more) {
    Py_ssize_t count = PyList_Size(wanted);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!require_type(PyList_GetItem(wanted, i), native.node))
            return false;
    struct py_node **nodes = count < INT_MAX ? PyMem_Calloc(count, sizeof(void *)) : NULL;
    for (Py_ssize_t i = 0; nodes && i < count; i++)
        nodes[i] = (struct py_node *)PyList_GetItem(wanted, i);
    bool ok = nodes && graph_walk(g, nodes, (int)count, keeps_more) && graph_order(g) &&
              graph_cut(g) && graph_wire(g);
    PyMem_Free(nodes);
    if (!ok)
        PyErr_NoMemory();
    return ok;
}

// Finds a piece's key among the batch's, or adds it. `indices` has the index of each.
static bool find_key(struct py_batch *batch, PyObject *indices, int i) {
    const struct lazy_piece *piece = &batch->graph.pieces[i];
    PyObject *key =
        PyBytes_FromStringAndSize((const char *)(batch->graph.words.items + piece->first_word),
                                  piece->word_count * (Py_ssize_t)sizeof(int));
    if (!key)
        return false;
    PyObject *index = Py_XNewRef(PyDict_GetItem(indices, key));
    bool is_new = !index;
    if (is_new)
        index = PyLong_FromLong(batch->program_count++);
    bool ok = index &&
              !(is_new && (PyDict_SetItem(indices, key, index) || PyList_Append(batch->keys, key)));
    if (ok) {
        batch->programs[i] = (int)PyLong_AsLong(index);
        batch->examples[batch->programs[i]] = i;
    }
    Py_XDECREF(index);
    Py_DECREF(key);
    return ok;
}

static bool summarise(struct py_batch *batch) {
    const struct lazy_graph *g = &batch->graph;
    batch->has_values = true;
    for (int i = 0; i < g->leaves.count; i++) {
        const struct lazy_value *leaf = &g->values[g->leaves.items[i]];
        batch->has_values &= leaf->is_number || leaf->node->region != Py_None;
    }
    for (int i = 0; i < g->buffer_count; i++)
        batch->nbytes += g->buffer_sizes[i];
    if (!(batch->programs = NEW_ARRAY(int, g->piece_count)) ||
        !(batch->examples = NEW_ARRAY(int, g->piece_count))) {
        PyErr_NoMemory();
        return false;
    }
    if (!(batch->keys = PyList_New(0)) || !(batch->results = PyList_New(g->outputs.count)))
        return false;
    for (int i = 0; i < g->outputs.count; i++)
        PyList_SetItem(batch->results, i, Py_NewRef(OBJECT(g->values[g->outputs.items[i]].node)));
    PyObject *indices = PyDict_New();
    bool ok = indices;
    for (int i = 0; ok && i < g->piece_count; i++)
        ok = find_key(batch, indices, i);
    Py_XDECREF(indices);
    return ok;
}

static PyObject *batch_new(PyTypeObject *class, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"wanted", "keeps_more", NULL};
    PyObject *wanted;
    int keeps_more;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!p:Batch", names, &PyList_Type, &wanted,
                                     &keeps_more))
        return NULL;
    struct py_batch *batch = (struct py_batch *)PyType_GenericAlloc(class, 0);
    if (batch && !(analyse(&batch->graph, wanted, keeps_more) && summarise(batch)))
        Py_CLEAR(batch);
    return OBJECT(batch);
}

// --- Stored inputs

static PyObject *batch_doubtful(struct py_batch *batch, PyObject *args) {
    PyObject *client;
    int has_failures;
    if (!PyArg_ParseTuple(args, "Op:doubtful", &client, &has_failures))
        return NULL;
    const struct lazy_graph *g = &batch->graph;
    PyObject *found = PyList_New(0);
    for (int i = 0; found && i < g->leaves.count; i++) {
        struct py_node *node = g->values[g->leaves.items[i]].node;
        if (node->region != Py_None && !is_sound(node, client, has_failures) &&
            (PyErr_Occurred() || PyList_Append(found, OBJECT(node))))
            Py_CLEAR(found);
    }
    return found;
}

// --- Programs

// Takes over the item, which may be NULL. On failure it drops the tuple.
static void put(PyObject **tuple, int index, PyObject *item) {
    if (!item || PyTuple_SetItem(*tuple, index, item))
        Py_CLEAR(*tuple);
}

// As a Recipe numbers values: first the inputs, then the results.
static PyObject *describe_numbers(const struct lazy_piece *piece, const int *words, int count) {
    PyObject *numbers = PyTuple_New(count);
    for (int i = 0; numbers && i < count; i++)
        put(&numbers, i, PyLong_FromLong(words[i] < 0 ? ~words[i] : words[i] + piece->input_count));
    return numbers;
}

static const struct py_spec *spec_of_value(const struct lazy_graph *g, int number) {
    const struct lazy_value *value = &g->values[number];
    if (value->maker == NONE)
        return value->node->spec;
    const struct lazy_call *call = &g->calls[value->maker];
    return (struct py_spec *)PyTuple_GetItem(call->formula->result_specs,
                                             number - call->first_result);
}

static PyObject *describe_inputs(const struct lazy_graph *g, const struct lazy_piece *piece) {
    PyObject *inputs = PyTuple_New(piece->input_count);
    for (int i = 0, numbers = 0; inputs && i < piece->input_count; i++) {
        int number = g->arguments.items[piece->first_argument + i];
        const struct lazy_value *value = &g->values[number];
        const struct py_spec *spec = spec_of_value(g, number);
        bool is_constant = value->is_number && numbers++ >= piece->scalar_count;
        PyObject *cell =
            is_constant ? PyLong_FromUnsignedLongLong(value->node->cell) : Py_NewRef(Py_None);
        int access = value->is_number ? VYRE_BY_VALUE : VYRE_IN;
        put(&inputs, i, Py_BuildValue("iiON", access, spec->type, spec->shape, cell));
    }
    return inputs;
}

static PyObject *batch_describe(struct py_batch *batch, PyObject *number) {
    const struct lazy_graph *g = &batch->graph;
    long index = PyLong_AsLong(number);
    if (index < 0 || index >= batch->program_count)
        return PyErr_Format(PyExc_IndexError, "the batch has no program %R", number);
    const struct lazy_piece *piece = &g->pieces[batch->examples[index]];
    const int *words = g->words.items + piece->first_word;
    PyObject *calls = PyTuple_New(piece->call_count);
    for (int i = 0; calls && i < piece->call_count; i++) {
        const struct py_formula *formula =
            g->calls[g->listed.items[piece->first_listed + i]].formula;
        PyObject *operands = describe_numbers(piece, words + 2, formula->input_count);
        put(&calls, i, Py_BuildValue("ON", formula, operands));
        words += 2 + formula->input_count;
    }
    PyObject *results = calls ? describe_numbers(piece, words, piece->output_count) : NULL;
    return Py_BuildValue("NNN", calls, results, results ? describe_inputs(g, piece) : NULL);
}

// --- The job

struct job_draft {
    const struct lazy_graph *g;
    struct py_region **made;  // For each of the graph's buffers.
    struct py_region **given; // For each value that is a stored leaf.
    struct vyre_task *tasks;
    struct vyre_arg *args;
};

static bool hold_inputs(struct job_draft *d, PyObject *client) {
    for (int i = 0; i < d->g->leaves.count; i++) {
        const struct lazy_value *leaf = &d->g->values[d->g->leaves.items[i]];
        if (leaf->is_number)
            continue;
        struct py_region *region = region_of(leaf->node, client);
        if (!region) {
            PyErr_SetString(PyExc_RuntimeError, "an input is not stored on this connection");
            return false;
        }
        d->given[d->g->leaves.items[i]] = (struct py_region *)Py_NewRef(OBJECT(region));
        if (!mark_needed(region))
            return false;
    }
    return true;
}

static struct vyre_arg argument_for(const struct job_draft *d, int number, bool is_output) {
    const struct lazy_value *value = &d->g->values[number];
    if (value->maker == NONE && !is_output)
        return value->is_number
                   ? vyre_arg_cell(value->node->cell)
                   : vyre_arg_buffer(d->given[number]->buffer, d->given[number]->offset);
    if (value->output != NONE)
        return vyre_arg_buffer(d->made[value->output]->buffer, 0);
    const struct lazy_temporary *temporary = &d->g->temporaries[value->temporary];
    return vyre_arg_buffer(d->made[temporary->buffer]->buffer, temporary->offset);
}

// It runs without the GIL.
static vyre_status send_job(const struct job_draft *d, vyre_client *client, vyre_job *job,
                            struct vyre_error *error) {
    const struct lazy_graph *g = d->g;
    for (int i = 0; i < g->buffer_count; i++) {
        struct vyre_buffer_params params = {.size = g->buffer_sizes[i]};
        vyre_status status = region_allocate(d->made[i], client, params, error);
        if (status != VYRE_OK)
            return status;
    }
    struct vyre_arg *arg = d->args;
    for (int i = 0; i < g->piece_count; i++) {
        const struct lazy_piece *piece = &g->pieces[i];
        d->tasks[i].args = arg;
        for (int k = 0, numbers = 0; k < piece->input_count + piece->output_count; k++) {
            int number = g->arguments.items[piece->first_argument + k];
            bool is_output = k >= piece->input_count;
            if (is_output || !g->values[number].is_number || numbers++ < piece->scalar_count)
                *arg++ = argument_for(d, number, is_output);
        }
        d->tasks[i].arg_count = arg - d->tasks[i].args;
    }
    return native.submit(client, d->tasks, g->piece_count, NULL, job, error);
}

static PyObject *submit_draft(const struct py_batch *batch, struct job_draft *d, PyObject *client,
                              PyObject *modules) {
    const struct lazy_graph *g = d->g;
    vyre_client *pointer;
    if (!client_pointer(client, &pointer) || !hold_inputs(d, client))
        return NULL;
    for (int i = 0; i < g->piece_count; i++) {
        PyObject *module = PyList_GetItem(modules, batch->programs[i]);
        d->tasks[i].module = module ? PyLong_AsVoidPtr(module) : NULL;
        if (PyErr_Occurred())
            return NULL;
    }
    for (int i = 0; i < g->buffer_count; i++)
        if (!(d->made[i] = region_create(client, g->buffer_sizes[i])))
            return NULL;

    vyre_job job = 0;
    struct vyre_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vyre_status status = send_job(d, pointer, &job, &error);
    PyEval_RestoreThread(thread);
    if (status != VYRE_OK)
        return raise_error(&error);
    PyObject *regions = PyList_New(g->outputs.count);
    for (int i = 0; regions && i < g->outputs.count; i++)
        PyList_SetItem(regions, i, Py_NewRef(OBJECT(d->made[i])));
    return Py_BuildValue("KN", (unsigned long long)job, regions);
}

static PyObject *batch_submit(struct py_batch *batch, PyObject *args) {
    PyObject *client, *modules;
    if (!PyArg_ParseTuple(args, "OO!:submit", &client, &PyList_Type, &modules))
        return NULL;
    const struct lazy_graph *g = &batch->graph;
    int region_count = g->buffer_count + g->value_count;
    struct py_region **regions = PyMem_Calloc(region_count, sizeof(void *));
    struct job_draft d = {g, regions, regions ? regions + g->buffer_count : NULL,
                          NEW_ARRAY(struct vyre_task, g->piece_count),
                          NEW_ARRAY(struct vyre_arg, g->arguments.count)};
    PyObject *result =
        regions && d.tasks && d.args ? submit_draft(batch, &d, client, modules) : PyErr_NoMemory();
    // The job keeps the temporaries for as long as it needs them.
    for (int i = 0; regions && i < region_count; i++)
        Py_XDECREF(OBJECT(regions[i]));
    PyMem_Free(regions);
    PyMem_Free(d.tasks);
    PyMem_Free(d.args);
    return result;
}

static PyObject *batch_mark_ran(struct py_batch *batch, PyObject *Py_UNUSED(nothing)) {
    for (int i = 0; i < batch->graph.call_count; i++)
        batch->graph.calls[i].step->ran = true;
    return Py_NewRef(Py_None);
}

static PyMemberDef members[] = {
    {"results", T_OBJECT_EX, offsetof(struct py_batch, results), READONLY},
    {"keys", T_OBJECT_EX, offsetof(struct py_batch, keys), READONLY},
    {"nbytes", T_ULONGLONG, offsetof(struct py_batch, nbytes), READONLY},
    {"has_values", T_BOOL, offsetof(struct py_batch, has_values), READONLY},
    {0},
};

static PyMethodDef methods[] = {
    {"doubtful", METHOD(batch_doubtful), METH_VARARGS},
    {"describe", METHOD(batch_describe), METH_O},
    {"submit", METHOD(batch_submit), METH_VARARGS},
    {"mark_ran", METHOD(batch_mark_ran), METH_NOARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, batch_new},
    {Py_tp_dealloc, batch_free},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec batch_definition = {"vyre._native.Batch", sizeof(struct py_batch), 0, FINAL_TYPE,
                                slots};
