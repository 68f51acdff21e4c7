// Appends an op of the library to a builder, in a tenth of the time that ctypes would take.
#include "native.h"

enum { MOST_ARGUMENTS = 32 }; // Inputs, settings or outputs of one op.

// The builder's values that the op is given, in the order in which it takes them.
struct value_reader {
    PyObject *list;
    Py_ssize_t next;
};

static vyre_value next_value(struct value_reader *values) {
    PyObject *item = PyList_GetItem(values->list, values->next++);
    return item ? (vyre_value)PyLong_AsUnsignedLong(item) : VYRE_NO_VALUE;
}

// Inout inputs that were left out have no output. After an error no output has a value.
static PyObject *list_outputs(const vyre_value *outputs, int count) {
    bool has_any = false;
    for (int i = 0; i < count; i++)
        has_any |= outputs[i] != VYRE_NO_VALUE;
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        if (has_any && outputs[i] == VYRE_NO_VALUE)
            continue;
        PyObject *item = PyLong_FromUnsignedLong(outputs[i]);
        if (!item || PyList_Append(list, item))
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

PyObject *py_emit_op(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *address, *present, *table;
    struct value_reader values = {0};
    const char *name;
    int output_count;
    if (!PyArg_ParseTuple(args, "OO!yO!O!i:emit_op", &address, &PyList_Type, &values.list, &name,
                          &PyTuple_Type, &present, &PyTuple_Type, &table, &output_count))
        return NULL;
    Py_ssize_t input_count = PyTuple_Size(present), setting_count = PyTuple_Size(table);
    if (input_count > MOST_ARGUMENTS || setting_count > MOST_ARGUMENTS || output_count < 0 ||
        output_count > MOST_ARGUMENTS)
        return PyErr_Format(PyExc_ValueError, "%s is given too many arguments", name);

    vyre_builder *builder = PyLong_AsVoidPtr(address);
    vyre_value inputs[MOST_ARGUMENTS], outputs[MOST_ARGUMENTS] = {0};
    struct vyre_setting settings[MOST_ARGUMENTS];
    for (Py_ssize_t i = 0; i < input_count && !PyErr_Occurred(); i++)
        inputs[i] = PyTuple_GetItem(present, i) == Py_True ? next_value(&values) : VYRE_NO_VALUE;
    for (Py_ssize_t i = 0; i < setting_count && !PyErr_Occurred(); i++) {
        PyObject *text;
        settings[i] = (struct vyre_setting){0};
        if (!PyArg_ParseTuple(PyTuple_GetItem(table, i), "yO", &settings[i].name, &text))
            break;
        if (text == Py_None)
            settings[i].value = next_value(&values);
        else
            settings[i].text = PyBytes_AsString(text);
    }
    if (PyErr_Occurred())
        return NULL;
    native.apply(builder, name, inputs, input_count, settings, setting_count, outputs,
                 output_count);
    return list_outputs(outputs, output_count);
}
