// Makes the module vyre._native, and binds it to the library and to the rest of the package.
#include "native.h"

#include <dlfcn.h>

struct native_state native;

static PyObject *clock_tick(struct py_clock *clock, PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromUnsignedLongLong(++clock->now);
}

static PyMemberDef clock_members[] = {
    {"now", T_ULONGLONG, offsetof(struct py_clock, now), READONLY},
    {0},
};

static PyMethodDef clock_methods[] = {{"tick", METHOD(clock_tick), METH_NOARGS}, {0}};

static PyType_Slot clock_slots[] = {
    {Py_tp_members, clock_members},
    {Py_tp_methods, clock_methods},
    {0},
};

static PyType_Spec clock_definition = {"vyre._native.Clock", sizeof(struct py_clock), 0,
                                       INTERNAL_TYPE, clock_slots};

static PyMemberDef usage_members[] = {
    {"held", T_ULONGLONG, offsetof(struct py_usage, held), READONLY},
    {"peak", T_ULONGLONG, offsetof(struct py_usage, peak)},
    {0},
};

static PyType_Slot usage_slots[] = {{Py_tp_members, usage_members}, {0}};

static PyType_Spec usage_definition = {"vyre._native.Usage", sizeof(struct py_usage), 0,
                                       INTERNAL_TYPE, usage_slots};

static void *find_call(void *library, const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        PyErr_Format(PyExc_ImportError, "libvyre-client has no %s()", name);
    return address;
}

static bool make_number_specs(void) {
    PyObject *shape = PyTuple_New(0);
    for (int type = 1; shape && type < VYRE_TYPE_COUNT; type++) {
        PyObject *number = PyLong_FromLong(type);
        if (!number || !(native.number_specs[type] = spec_of(number, shape)))
            Py_CLEAR(shape);
        Py_XDECREF(number);
    }
    Py_XDECREF(shape);
    return !PyErr_Occurred();
}

static PyObject *py_bind(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle, *make_error, *make_cell, *no_job;
    if (!PyArg_ParseTuple(args, "OOOO:bind", &handle, &make_error, &make_cell, &no_job))
        return NULL;
    void *library = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
#define FIND(name) native.name = (__typeof__(native.name))find_call(library, "vyre_" #name);
    LIBRARY_CALLS(FIND)
#undef FIND
    if (PyErr_Occurred() || !make_number_specs())
        return NULL;
    native.make_error = Py_NewRef(make_error);
    native.make_cell = Py_NewRef(make_cell);
    native.no_job = Py_NewRef(no_job);
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"allocate", py_allocate, METH_VARARGS},
    {"allocation_of", py_allocation_of, METH_O},
    {"bind", py_bind, METH_VARARGS},
    {"bind_torch", py_bind_torch, METH_VARARGS},
    {"describe", METHOD(py_describe), METH_FASTCALL},
    {"emit_op", py_emit_op, METH_VARARGS},
    {"make_tensor", METHOD(py_make_tensor), METH_FASTCALL},
    {"note_update", py_note_update, METH_VARARGS},
    {"number", METHOD(py_number), METH_FASTCALL},
    {"sound_regions", py_sound_regions, METH_VARARGS},
    {"take_pending", py_take_pending, METH_NOARGS},
    {"unclaimable", py_unclaimable, METH_O},
    {"use_regions", py_use_regions, METH_O},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "vyre._native", NULL, -1, functions};

// The type lives as long as the process.
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && !PyModule_AddType(module, type) ? type : NULL;
}

// The only object of a type. It too lives as long as the process.
static void *add_object(PyObject *module, const char *name, PyType_Spec *spec) {
    PyTypeObject *type = add_type(module, spec);
    PyObject *object = type ? PyType_GenericAlloc(type, 0) : NULL;
    return object && !PyModule_AddObjectRef(module, name, object) ? object : NULL;
}

static PyObject *add_error(PyObject *module, const char *full_name) {
    PyObject *type = PyErr_NewException(full_name, PyExc_RuntimeError, NULL);
    return type && !PyModule_AddType(module, (PyTypeObject *)type) ? type : NULL;
}

static bool fill(PyObject *module) {
    return (native.clock = add_object(module, "clock", &clock_definition)) &&
           (native.usage = add_object(module, "usage", &usage_definition)) &&
           (native.spec = add_type(module, &spec_definition)) &&
           (native.node = add_type(module, &node_definition)) &&
           (native.step = add_type(module, &step_definition)) &&
           (native.formula = add_type(module, &formula_definition)) &&
           (native.buffer = add_type(module, &buffer_definition)) &&
           (native.region = add_type(module, &region_definition)) &&
           (native.allocation = add_type(module, &allocation_definition)) &&
           (native.no_allocation_error = add_error(module, "vyre._native.NoAllocationError")) &&
           add_type(module, &batch_definition) && (native.specs = PyDict_New()) &&
           (native.error_name = PyUnicode_InternFromString("error")) &&
           (native.pointer_name = PyUnicode_InternFromString("pointer")) &&
           (native.is_needed_name = PyUnicode_InternFromString("is_needed"));
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
