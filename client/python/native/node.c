// Nodes and steps, the lazy graph: a node holds its step, and a step holds its inputs.
#include "native.h"

// A longer chain of steps is started unasked, so that no loop can grow one without end. That comes
// sooner if memory is being allocated meanwhile, since the chain may be what keeps it alive.
enum { MOST_DEPTH = 16384, LONG_DEPTH = 512, MOST_BYTES_BEHIND = 1 << 24 };

static void link_input(struct py_input *input, struct py_node *node) {
    *input = (struct py_input){node, node->readers, &node->readers};
    if (input->next)
        input->next->link = &input->next;
    node->readers = input;
}

static void unlink_input(struct py_input *input) {
    *input->link = input->next;
    if (input->next)
        input->next->link = input->link;
}

// --- Steps

struct py_step *step_create(struct py_formula *formula, struct py_node *const *inputs) {
    Py_ssize_t words = formula->input_count * (sizeof(struct py_input) / sizeof(void *));
    struct py_step *step =
        (struct py_step *)PyType_GenericAlloc(native.step, words + formula->result_count);
    if (!step) {
        for (int i = 0; i < formula->input_count; i++)
            Py_DECREF(inputs[i]);
        return NULL;
    }
    if (formula->is_acyclic)
        PyObject_GC_UnTrack(step);
    step->formula = (struct py_formula *)Py_NewRef(OBJECT(formula));
    step->results = (struct py_node **)(step->inputs + formula->input_count);
    step->time = ++native.clock->now;
    const struct py_step *deepest = NULL;
    for (int i = 0; i < formula->input_count; i++) {
        link_input(&step->inputs[i], inputs[i]);
        const struct py_step *before = inputs[i]->step;
        if (before && (!deepest || before->depth > deepest->depth))
            deepest = before;
    }
    step->depth = deepest ? deepest->depth + (deepest->depth < INT_MAX) : 1;
    step->allocated = deepest && step->depth > LONG_DEPTH ? deepest->allocated : native.allocated;
    return step;
}

struct py_node *step_make_result(struct py_step *step, int index) {
    struct py_node *node =
        node_create((struct py_spec *)PyTuple_GetItem(step->formula->result_specs, index));
    if (node) {
        if (step->formula->is_acyclic)
            PyObject_GC_UnTrack(node);
        node->step = (struct py_step *)Py_NewRef(OBJECT(step));
        node->index = index;
        node->listed_at = &step->results[index];
        step->results[index] = node;
    }
    return node;
}

// Steps that die while another is being freed wait in a list, so that a chain needs no deep stack.
static void step_free(struct py_step *step) {
    static _Thread_local struct {
        struct py_step *waiting;
        bool is_freeing;
    } thread;

    PyObject_GC_UnTrack(step);
    for (int i = 0; i < step->formula->input_count; i++)
        unlink_input(&step->inputs[i]);
    for (int i = 0; i < step->formula->result_count; i++)
        if (step->results[i])
            step->results[i]->listed_at = NULL;
    step->next_to_free = thread.waiting;
    thread.waiting = step;
    if (thread.is_freeing)
        return;

    thread.is_freeing = true;
    while ((step = thread.waiting)) {
        thread.waiting = step->next_to_free;
        for (int i = 0; i < step->formula->input_count; i++)
            Py_DECREF(step->inputs[i].node);
        Py_DECREF(step->formula);
        free_object(step, PyObject_GC_Del);
    }
    thread.is_freeing = false;
}

static int step_traverse(struct py_step *step, visitproc visit, void *arg) {
    Py_VISIT(native.step);
    Py_VISIT(step->formula);
    for (int i = 0; step->formula && i < step->formula->input_count; i++)
        Py_VISIT(step->inputs[i].node);
    return 0;
}

static PyObject *step_inputs(struct py_step *step, void *Py_UNUSED(closure)) {
    PyObject *inputs = PyTuple_New(step->formula->input_count);
    for (int i = 0; inputs && i < step->formula->input_count; i++)
        PyTuple_SetItem(inputs, i, Py_NewRef(OBJECT(step->inputs[i].node)));
    return inputs;
}

static PyMemberDef step_members[] = {
    {"formula", T_OBJECT_EX, offsetof(struct py_step, formula), READONLY},
    {"time", T_ULONGLONG, offsetof(struct py_step, time), READONLY},
    {"depth", T_INT, offsetof(struct py_step, depth), READONLY},
    {"ran", T_BOOL, offsetof(struct py_step, ran)},
    {0},
};

static PyGetSetDef step_properties[] = {{"inputs", (getter)step_inputs}, {0}};

static PyType_Slot step_slots[] = {
    {Py_tp_dealloc, step_free},
    {Py_tp_traverse, step_traverse},
    {Py_tp_members, step_members},
    {Py_tp_getset, step_properties},
    {0},
};

PyType_Spec step_definition = {"vyre._native.Step", sizeof(struct py_step), sizeof(void *),
                               INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC, step_slots};

// --- Nodes

struct py_node *node_create(struct py_spec *spec) {
    struct py_node *node = (struct py_node *)PyType_GenericAlloc(native.node, 0);
    if (node) {
        node->spec = (struct py_spec *)Py_NewRef(OBJECT(spec));
        node->region = Py_NewRef(Py_None);
    }
    return node;
}

static PyObject *node_new(PyTypeObject *Py_UNUSED(class), PyObject *args, PyObject *kwargs) {
    static char *names[] = {"type", "shape", "region", NULL};
    PyObject *type, *shape, *region = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O:Node", names, &type, &shape, &region))
        return NULL;
    struct py_spec *spec = spec_of(type, shape);
    struct py_node *node = spec ? node_create(spec) : NULL;
    if (node) {
        Py_DECREF(node->region);
        node->region = Py_NewRef(region);
    }
    Py_XDECREF(OBJECT(spec));
    return OBJECT(node);
}

static int node_clear(struct py_node *node) {
    Py_CLEAR(node->step);
    Py_CLEAR(node->redo);
    Py_CLEAR(node->remake);
    Py_CLEAR(node->region);
    return 0;
}

static void node_free(struct py_node *node) {
    PyObject_GC_UnTrack(node);
    if (node->listed_at)
        *node->listed_at = NULL;
    if (node->weak_refs)
        PyObject_ClearWeakRefs(OBJECT(node));
    node_clear(node);
    Py_DECREF(node->spec);
    free_object(node, PyObject_GC_Del);
}

static int node_traverse(struct py_node *node, visitproc visit, void *arg) {
    Py_VISIT(native.node);
    Py_VISIT(node->step);
    Py_VISIT(node->redo);
    Py_VISIT(node->remake);
    Py_VISIT(node->region);
    return 0;
}

static PyObject *node_type(struct py_node *node, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(node->spec->type);
}

static PyObject *node_shape(struct py_node *node, void *Py_UNUSED(closure)) {
    return Py_NewRef(node->spec->shape);
}

static PyObject *node_size(struct py_node *node, void *Py_UNUSED(closure)) {
    return PyLong_FromUnsignedLongLong(node->spec->size);
}

static PyObject *node_nbytes(struct py_node *node, void *Py_UNUSED(closure)) {
    return PyLong_FromUnsignedLongLong(node->spec->nbytes);
}

static PyObject *node_cell(struct py_node *node, void *Py_UNUSED(closure)) {
    return node->has_cell ? PyLong_FromUnsignedLongLong(node->cell) : Py_NewRef(Py_None);
}

static int node_set_cell(struct py_node *node, PyObject *value, void *Py_UNUSED(closure)) {
    bool has_cell = value && value != Py_None;
    vyre_cell cell = has_cell ? PyLong_AsUnsignedLongLong(value) : 0;
    if (PyErr_Occurred())
        return -1;
    node->has_cell = has_cell;
    node->cell = cell;
    return 0;
}

static PyObject *node_step(struct py_node *node, void *Py_UNUSED(closure)) {
    return Py_NewRef(node->step ? OBJECT(node->step) : Py_None);
}

static int node_set_step(struct py_node *node, PyObject *value, void *Py_UNUSED(closure)) {
    struct py_step *step = value == Py_None ? NULL : (struct py_step *)value, *old = node->step;
    if (step && !require_type(value, native.step))
        return -1;
    if (step && node->listed_at != step->results + node->index) {
        PyErr_SetString(PyExc_ValueError, "a node can only be given the step that made it");
        return -1;
    }
    node->step = (struct py_step *)Py_XNewRef(OBJECT(step));
    Py_XDECREF(OBJECT(old));
    return 0;
}

static PyObject *node_has_readers(struct py_node *node, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(node->readers != NULL);
}

static PyObject *node_is_overdue(struct py_node *node, void *Py_UNUSED(closure)) {
    const struct py_step *step = node->step;
    return PyBool_FromLong(
        step && step->depth > LONG_DEPTH &&
        (step->depth > MOST_DEPTH || native.allocated - step->allocated > MOST_BYTES_BEHIND));
}

static PyObject *node_move_readers(struct py_node *node, PyObject *other) {
    if (!require_type(other, native.node))
        return NULL;
    if (((struct py_node *)other)->listed_at) // A step must be older than those that read it.
        return PyErr_Format(PyExc_ValueError, "readers cannot be moved to a step's result");
    while (node->readers && other != OBJECT(node)) {
        struct py_input *input = node->readers;
        unlink_input(input);
        link_input(input, (struct py_node *)Py_NewRef(other));
        Py_DECREF(node); // The caller has one more.
    }
    return Py_NewRef(Py_None);
}

static PyMemberDef node_members[] = {
    {"spec", T_OBJECT_EX, offsetof(struct py_node, spec), READONLY},
    {"region", T_OBJECT_EX, offsetof(struct py_node, region)},
    {"redo", T_OBJECT, offsetof(struct py_node, redo)},
    {"remake", T_OBJECT, offsetof(struct py_node, remake)},
    {"version", T_PYSSIZET, offsetof(struct py_node, version)},
    {"index", T_INT, offsetof(struct py_node, index), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(struct py_node, weak_refs), READONLY},
    {0},
};

static PyGetSetDef node_properties[] = {
    {"type", (getter)node_type},
    {"shape", (getter)node_shape},
    {"size", (getter)node_size},
    {"nbytes", (getter)node_nbytes},
    {"cell", (getter)node_cell, (setter)node_set_cell},
    {"step", (getter)node_step, (setter)node_set_step},
    {"has_readers", (getter)node_has_readers},
    {"is_overdue", (getter)node_is_overdue},
    {0},
};

static PyMethodDef node_methods[] = {{"move_readers", METHOD(node_move_readers), METH_O}, {0}};

static PyType_Slot node_slots[] = {
    {Py_tp_new, node_new},           {Py_tp_dealloc, node_free},
    {Py_tp_traverse, node_traverse}, {Py_tp_clear, node_clear},
    {Py_tp_members, node_members},   {Py_tp_getset, node_properties},
    {Py_tp_methods, node_methods},   {0},
};

PyType_Spec node_definition = {"vyre._native.Node", sizeof(struct py_node), 0,
                               FINAL_TYPE | Py_TPFLAGS_HAVE_GC, node_slots};
