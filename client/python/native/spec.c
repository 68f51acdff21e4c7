// Interns pairs of a type and a shape, so that they can be hashed and compared by identity.
#include "native.h"

static void spec_free(struct py_spec *spec) {
    if (spec->key) {
        PyObject *kind, *value, *traceback;
        PyErr_Fetch(&kind, &value, &traceback);
        PyDict_DelItem(native.specs, spec->key);
        PyErr_Restore(kind, value, traceback);
    }
    Py_XDECREF(spec->key);
    Py_XDECREF(spec->shape);
    free_object(spec, PyObject_Free);
}

// A key of plain integers, whose comparison runs no Python code.
static PyObject *make_key(PyObject *type, PyObject *shape) {
    PyObject *given = PySequence_Tuple(shape);
    PyObject *dims = given ? PyTuple_New(PyTuple_Size(given)) : NULL;
    for (Py_ssize_t i = 0; dims && i < PyTuple_Size(given); i++) {
        PyObject *length = PyNumber_Index(PyTuple_GetItem(given, i));
        if (!length || PyTuple_SetItem(dims, i, length))
            Py_CLEAR(dims);
    }
    PyObject *number = dims ? PyNumber_Index(type) : NULL;
    PyObject *key = number ? PyTuple_Pack(2, number, dims) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(dims);
    Py_XDECREF(given);
    return key;
}

static bool measure(struct py_spec *spec, PyObject *key) {
    long type = PyLong_AsLong(PyTuple_GetItem(key, 0));
    if (type <= 0 || type >= VYRE_TYPE_COUNT) {
        PyErr_Format(PyExc_ValueError, "%R has no element type", key);
        return false;
    }
    spec->type = (int)type;
    spec->shape = Py_NewRef(PyTuple_GetItem(key, 1));
    spec->size = 1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(spec->shape); i++) {
        unsigned long long length = PyLong_AsUnsignedLongLong(PyTuple_GetItem(spec->shape, i));
        if (PyErr_Occurred())
            return false;
        if (__builtin_mul_overflow(spec->size, length, &spec->size))
            spec->size = UINT64_MAX;
    }
    if (__builtin_mul_overflow(spec->size, native.type_size(spec->type), &spec->nbytes))
        spec->nbytes = UINT64_MAX;
    return true;
}

static struct py_spec *spec_create(PyObject *key) {
    struct py_spec *spec = (struct py_spec *)PyType_GenericAlloc(native.spec, 0);
    PyObject *address = spec && measure(spec, key) ? PyLong_FromVoidPtr(spec) : NULL;
    if (address && !PyDict_SetItem(native.specs, key, address)) {
        spec->key = Py_NewRef(key);
        spec->serial = ++native.serials;
    } else {
        Py_CLEAR(spec);
    }
    Py_XDECREF(address);
    return spec;
}

static struct py_spec *find(PyObject *key) {
    PyObject *address = PyDict_GetItem(native.specs, key);
    return address ? (struct py_spec *)Py_NewRef(PyLong_AsVoidPtr(address)) : NULL;
}

struct py_spec *spec_of(PyObject *type, PyObject *shape) {
    PyObject *key = PyTuple_Pack(2, type, shape);
    if (!key)
        return NULL;
    struct py_spec *spec = find(key);
    Py_DECREF(key);
    if (spec || !(key = make_key(type, shape)))
        return spec;
    if (!(spec = find(key)))
        spec = spec_create(key);
    Py_DECREF(key);
    return spec;
}

static PyMemberDef members[] = {
    {"type", T_INT, offsetof(struct py_spec, type), READONLY},
    {"shape", T_OBJECT_EX, offsetof(struct py_spec, shape), READONLY},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, spec_free}, {Py_tp_members, members}, {0}};

PyType_Spec spec_definition = {"vyre._native.Spec", sizeof(struct py_spec), 0, INTERNAL_TYPE,
                               slots};
