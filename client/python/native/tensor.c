// What the PyTorch device does for every op: it describes the arguments, and makes the result.
#include "dlpack.h"

enum { FEW_WORDS = 128 };
enum word_kind { WORD_NONE, WORD_BOOL, WORD_INT, WORD_FLOAT, WORD_LIST, WORD_TENSOR, WORD_OTHER };

static struct {
    const struct dl_exchange *exchange;
    PyTypeObject *tensor, *generator;
    PyObject *storage_name, *offset_name, *dtype_name, *node_name;
} torch;

PyObject *py_bind_torch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *tensor, *generator;
    if (!PyArg_ParseTuple(args, "OO!O!:bind_torch", &capsule, &PyType_Type, &tensor, &PyType_Type,
                          &generator))
        return NULL;
    const struct dl_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        return NULL;
    if (exchange->major != DL_MAJOR || !exchange->borrow)
        return PyErr_Format(PyExc_ImportError, "this PyTorch has version %u of DLPack\n%s",
                            exchange->major, "Fix: Install a release that vyre's manual names.");
    if (!(torch.storage_name = PyUnicode_InternFromString("untyped_storage")) ||
        !(torch.offset_name = PyUnicode_InternFromString("storage_offset")) ||
        !(torch.dtype_name = PyUnicode_InternFromString("dtype")) ||
        !(torch.node_name = PyUnicode_InternFromString("node")))
        return NULL;
    torch.tensor = (PyTypeObject *)Py_NewRef(tensor);
    torch.generator = (PyTypeObject *)Py_NewRef(generator);
    torch.exchange = exchange;
    return Py_NewRef(Py_None);
}

static bool require_bound(void) {
    if (!torch.exchange)
        PyErr_SetString(PyExc_RuntimeError, "bind_torch() has not been called");
    return torch.exchange;
}

// --- Describing

// A key is made of words, which become one bytes object, and of the objects that have no word.
struct description {
    PyObject *objects, *tensors, *nodes; // Lists.
    int64_t *words, few[FEW_WORDS];
    size_t count, room;
};

static bool add_words(struct description *d, const int64_t *words, size_t count) {
    if (d->count + count > d->room) {
        size_t room = 2 * (d->count + count);
        int64_t *larger = PyMem_Malloc(room * sizeof *larger);
        if (!larger) {
            PyErr_NoMemory();
            return false;
        }
        memcpy(larger, d->words, d->count * sizeof *larger);
        if (d->words != d->few)
            PyMem_Free(d->words);
        d->words = larger;
        d->room = room;
    }
    for (size_t i = 0; i < count; i++)
        d->words[d->count++] = words[i];
    return true;
}

static bool add_pair(struct description *d, enum word_kind kind, int64_t value) {
    return add_words(d, (int64_t[]){kind, value}, 2);
}

// It takes over the item, which may be NULL.
static bool append_new(PyObject *list, PyObject *item) {
    bool ok = item && !PyList_Append(list, item);
    Py_XDECREF(item);
    return ok;
}

static bool add_layout(struct description *d, PyObject *tensor) {
    PyObject *number = PyObject_CallMethodObjArgs(tensor, torch.offset_name, NULL);
    int64_t offset = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(number);
    struct dl_tensor view;
    return !PyErr_Occurred() && !torch.exchange->borrow(tensor, &view) &&
           add_pair(d, WORD_TENSOR, view.rank) && add_words(d, view.shape, view.rank) &&
           add_words(d, view.strides, view.rank) && add_words(d, &offset, 1) &&
           append_new(d->objects, PyObject_GetAttr(tensor, torch.dtype_name));
}

static bool add_tensor(struct description *d, PyObject *tensor) {
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, torch.storage_name, NULL);
    PyObject *node = storage ? PyObject_GetAttr(storage, torch.node_name) : NULL;
    bool ok = node && require_type(node, native.node) && add_layout(d, tensor) &&
              !PyList_Append(d->objects, OBJECT(((struct py_node *)node)->spec)) &&
              !PyList_Append(d->tensors, tensor) && !PyList_Append(d->nodes, node);
    Py_XDECREF(node);
    Py_XDECREF(storage);
    return ok;
}

static bool add_number(struct description *d, enum word_kind kind, int type, PyObject *number) {
    return add_pair(d, kind, 0) && append_new(d->nodes, OBJECT(number_create(type, number)));
}

static bool add_setting(struct description *d, PyObject *x) {
    if (x == Py_None || PyBool_Check(x))
        return add_pair(d, x == Py_None ? WORD_NONE : WORD_BOOL, x == Py_True);
    if (PyFloat_CheckExact(x)) {
        // By its bits, since 0.0 and -0.0 are equal, and NaN is equal to nothing.
        union {
            double real;
            int64_t bits;
        } number = {PyFloat_AsDouble(x)};
        return add_pair(d, WORD_FLOAT, number.bits);
    }
    if (PyLong_CheckExact(x)) {
        int overflow;
        int64_t whole = PyLong_AsLongLongAndOverflow(x, &overflow);
        if (!overflow)
            return add_pair(d, WORD_INT, whole);
    }
    bool is_generator = PyObject_TypeCheck(x, torch.generator);
    return add_pair(d, WORD_OTHER, is_generator) &&
           !PyList_Append(d->objects, OBJECT(Py_TYPE(x))) &&
           (is_generator || !PyList_Append(d->objects, x));
}

static bool add_item(struct description *d, PyObject *x, bool numbers) {
    if (numbers && PyBool_Check(x))
        return add_number(d, WORD_BOOL, VYRE_BOOL, x);
    if (numbers && PyLong_CheckExact(x))
        return add_number(d, WORD_INT, VYRE_I64, x);
    if (numbers && PyFloat_CheckExact(x))
        return add_number(d, WORD_FLOAT, VYRE_F32, x);
    return PyObject_TypeCheck(x, torch.tensor) ? add_tensor(d, x) : add_setting(d, x);
}

// A list that begins with an integer is a shape or the like, whose numbers are always settings.
static bool add_argument(struct description *d, PyObject *x, bool numbers) {
    if (!PyList_CheckExact(x))
        return add_item(d, x, numbers);
    bool ok = add_pair(d, WORD_LIST, PyList_Size(x));
    numbers &= PyList_Size(x) && !PyLong_CheckExact(PyList_GetItem(x, 0));
    for (Py_ssize_t i = 0; ok && i < PyList_Size(x); i++) {
        PyObject *item = Py_NewRef(PyList_GetItem(x, i));
        ok = add_item(d, item, numbers);
        Py_DECREF(item);
    }
    return ok;
}

static PyObject *describe(struct description *d, PyObject *args, PyObject *kwargs, bool numbers) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++)
        if (!add_argument(d, PyTuple_GetItem(args, i), numbers))
            return NULL;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(kwargs, &at, &name, &value);)
        if (PyList_Append(d->objects, name) || !add_argument(d, value, numbers))
            return NULL;
    Py_ssize_t size = (Py_ssize_t)(d->count * sizeof *d->words);
    if (!append_new(d->objects, PyBytes_FromStringAndSize((const char *)d->words, size)))
        return NULL;
    PyObject *key = PyList_AsTuple(d->objects);
    PyObject *result = key ? PyTuple_Pack(3, key, d->tensors, d->nodes) : NULL;
    Py_XDECREF(key);
    return result;
}

PyObject *py_describe(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 4 || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError,
                            "describe() takes a label, a tuple, a dict and a bool");
    if (!require_bound())
        return NULL;
    struct description d = {.room = FEW_WORDS};
    d.words = d.few;
    bool ok = (d.objects = PyList_New(0)) && (d.tensors = PyList_New(0)) &&
              (d.nodes = PyList_New(0)) && !PyList_Append(d.objects, args[0]);
    PyObject *result = ok ? describe(&d, args[1], args[2], args[3] == Py_True) : NULL;
    Py_XDECREF(d.objects);
    Py_XDECREF(d.tensors);
    Py_XDECREF(d.nodes);
    if (d.words != d.few)
        PyMem_Free(d.words);
    return result;
}

// --- Making

PyObject *py_make_tensor(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    // PyTorch copies the rest, and keeps the pointer only to call `release`. So one serves them
    // all.
    static struct dl_owned_tensor given = {DL_MAJOR, DL_MINOR};
    int64_t words[2 + 2 * VYRE_MAX_RANK];
    Py_ssize_t size = count == 2 && PyBytes_Check(args[0]) ? PyBytes_Size(args[0]) : 0;
    int pairs = (int)(size / (2 * sizeof *words));
    if (!pairs || size > (Py_ssize_t)sizeof words)
        return PyErr_Format(PyExc_TypeError, "make_tensor() takes a packed layout and an address");
    memcpy(words, PyBytes_AsString(args[0]), size);
    void *address = PyLong_AsVoidPtr(args[1]);
    if (PyErr_Occurred() || !require_bound())
        return NULL;
    given.tensor = (struct dl_tensor){.data = address,
                                      .device_type = DL_OTHER_DEVICE,
                                      .rank = pairs - 1,
                                      .type_code = (uint8_t)words[0],
                                      .bits = (uint8_t)words[1],
                                      .lanes = 1,
                                      .shape = words + 2,
                                      .strides = words + 1 + pairs};
    PyObject *tensor = NULL;
    int failed = torch.exchange->import_owned(&given, &tensor);
    given.tensor.shape = given.tensor.strides = NULL;
    return failed ? NULL : tensor;
}
