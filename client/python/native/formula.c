// Formulas, whose use records a step, and the nodes of numbers.
#include "native.h"

enum { FEW_INPUTS = 16 };

// --- Numbers

// Whether the number is one whose cell needs no check. If it is not, Python decides.
static bool is_plain(int type, PyObject *number, vyre_cell *cell) {
    bool is_real = type == VYRE_F32 || type == VYRE_F16 || type == VYRE_BF16;
    if (is_real && PyFloat_CheckExact(number)) {
        *cell = native.cell_from_double(type, PyFloat_AsDouble(number));
        return true;
    }
    if (type == VYRE_BOOL && PyBool_Check(number)) {
        *cell = number == Py_True;
        return true;
    }
    if (!PyLong_CheckExact(number))
        return false;
    int overflow;
    long long whole = PyLong_AsLongLongAndOverflow(number, &overflow);
    *cell = is_real ? native.cell_from_double(type, (double)whole) : (vyre_cell)whole;
    return !overflow &&
           (is_real || type == VYRE_I64 || (type == VYRE_I32 && whole == (int32_t)whole));
}

struct py_node *number_create(int type, PyObject *number) {
    vyre_cell cell = 0;
    if (!is_plain(type, number, &cell)) {
        PyObject *made = PyObject_CallFunction(native.make_cell, "iO", type, number);
        cell = made ? PyLong_AsUnsignedLongLong(made) : 0;
        Py_XDECREF(made);
        if (PyErr_Occurred())
            return NULL;
    }
    struct py_node *node = node_create(native.number_specs[type]);
    if (node) {
        PyObject_GC_UnTrack(node); // A number refers to nothing that could refer to it.
        node->cell = cell;
        node->has_cell = true;
    }
    return node;
}

PyObject *py_number(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    long type = count == 2 ? PyLong_AsLong(args[0]) : 0;
    if (type > 0 && type < VYRE_TYPE_COUNT)
        return OBJECT(number_create((int)type, args[1]));
    return PyErr_Format(PyExc_TypeError, "number() takes an element type and a number");
}

// --- Applying

static struct py_node *as_input(const struct py_formula *formula, int i, PyObject *operand) {
    if (Py_TYPE(operand) == native.node)
        return (struct py_node *)Py_NewRef(operand);
    const struct py_spec *spec = (struct py_spec *)PyTuple_GetItem(formula->input_specs, i);
    bool is_number = PyFloat_CheckExact(operand) || PyLong_Check(operand);
    if (is_number && spec == native.number_specs[spec->type])
        return number_create(spec->type, operand);
    require_type(operand, native.node);
    return NULL;
}

// The operands are in the list or, if that is NULL, in the array.
static struct py_step *record(struct py_formula *formula, PyObject *list, PyObject *const *array,
                              Py_ssize_t count) {
    if (count != formula->input_count) {
        PyErr_Format(PyExc_TypeError, "a formula of %d inputs is given %zd", formula->input_count,
                     count);
        return NULL;
    }
    struct py_node *few[FEW_INPUTS];
    struct py_node **inputs = count <= FEW_INPUTS ? few : PyMem_Calloc(count, sizeof(void *));
    if (!inputs)
        return (struct py_step *)PyErr_NoMemory();
    int made = 0;
    for (; made < count; made++) {
        PyObject *operand = Py_XNewRef(list ? PyList_GetItem(list, made) : array[made]);
        inputs[made] = operand ? as_input(formula, made, operand) : NULL;
        Py_XDECREF(operand);
        if (!inputs[made])
            break;
    }
    struct py_step *step = NULL;
    if (made == count)
        step = step_create(formula, inputs);
    else
        while (made--)
            Py_DECREF(inputs[made]);
    if (inputs != few)
        PyMem_Free(inputs);
    return step;
}

static PyObject *formula_apply(struct py_formula *formula, PyObject *nodes) {
    if (!require_type(nodes, &PyList_Type))
        return NULL;
    struct py_step *step = record(formula, nodes, NULL, PyList_Size(nodes));
    PyObject *results = step ? PyList_New(formula->result_count) : NULL;
    for (int i = 0; results && i < formula->result_count; i++) {
        struct py_node *node = step_make_result(step, i);
        if (!node || PyList_SetItem(results, i, OBJECT(node)))
            Py_CLEAR(results);
    }
    Py_XDECREF(OBJECT(step));
    return results;
}

static PyObject *formula_first(struct py_formula *formula, PyObject *const *operands,
                               Py_ssize_t count) {
    if (!formula->result_count)
        return PyErr_Format(PyExc_TypeError, "the formula has no result");
    struct py_step *step = record(formula, NULL, operands, count);
    struct py_node *node = step ? step_make_result(step, 0) : NULL;
    Py_XDECREF(OBJECT(step));
    return OBJECT(node);
}

// --- The type

// From a tuple of (type, shape).
static PyObject *specs_of(PyObject *pairs) {
    PyObject *specs = PyTuple_New(PyTuple_Size(pairs)), *type, *shape;
    for (Py_ssize_t i = 0; specs && i < PyTuple_Size(pairs); i++) {
        bool is_pair = PyArg_Parse(PyTuple_GetItem(pairs, i), "(OO)", &type, &shape);
        struct py_spec *spec = is_pair ? spec_of(type, shape) : NULL;
        if (!spec || PyTuple_SetItem(specs, i, OBJECT(spec)))
            Py_CLEAR(specs);
    }
    return specs;
}

static PyObject *formula_new(PyTypeObject *class, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"action", "inputs", "results", "is_view", "weight", NULL};
    PyObject *action, *inputs, *results;
    int is_view, weight;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO!O!pi:Formula", names, &action, &PyTuple_Type,
                                     &inputs, &PyTuple_Type, &results, &is_view, &weight))
        return NULL;
    struct py_formula *formula = (struct py_formula *)PyType_GenericAlloc(class, 0);
    if (!formula)
        return NULL;
    formula->action = Py_NewRef(action);
    formula->results = Py_NewRef(results);
    formula->serial = ++native.serials;
    formula->input_count = (int)PyTuple_Size(inputs);
    formula->result_count = (int)PyTuple_Size(results);
    formula->weight = weight > 0 ? weight : 1;
    formula->is_view = is_view;
    if (!(formula->input_specs = specs_of(inputs)) || !(formula->result_specs = specs_of(results)))
        Py_CLEAR(formula);
    return OBJECT(formula);
}

static void formula_free(struct py_formula *formula) {
    PyObject_GC_UnTrack(formula);
    if (formula->weak_refs)
        PyObject_ClearWeakRefs(OBJECT(formula));
    Py_XDECREF(formula->action);
    Py_XDECREF(formula->results);
    Py_XDECREF(formula->input_specs);
    Py_XDECREF(formula->result_specs);
    free_object(formula, PyObject_GC_Del);
}

static int formula_traverse(struct py_formula *formula, visitproc visit, void *arg) {
    Py_VISIT(native.formula);
    Py_VISIT(formula->action);
    Py_VISIT(formula->results);
    return 0;
}

static PyMemberDef members[] = {
    {"action", T_OBJECT_EX, offsetof(struct py_formula, action), READONLY},
    {"results", T_OBJECT_EX, offsetof(struct py_formula, results), READONLY},
    {"is_view", T_BOOL, offsetof(struct py_formula, is_view), READONLY},
    {"is_acyclic", T_BOOL, offsetof(struct py_formula, is_acyclic)},
    {"weight", T_INT, offsetof(struct py_formula, weight), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(struct py_formula, weak_refs), READONLY},
    {0},
};

static PyMethodDef methods[] = {
    {"apply", METHOD(formula_apply), METH_O},
    {"first", METHOD(formula_first), METH_FASTCALL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, formula_new}, {Py_tp_dealloc, formula_free}, {Py_tp_traverse, formula_traverse},
    {Py_tp_members, members}, {Py_tp_methods, methods},      {0},
};

PyType_Spec formula_definition = {"vyre._native.Formula", sizeof(struct py_formula), 0,
                                  FINAL_TYPE | Py_TPFLAGS_HAVE_GC, slots};
