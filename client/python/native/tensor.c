// Reads PyTorch's tensors: the allocation behind each, and a key for an op's arguments.
#include "allocation.h"

enum { FEW_WORDS = 128 };
enum word_kind { WORD_NONE, WORD_BOOL, WORD_INT, WORD_FLOAT, WORD_LIST, WORD_TENSOR, WORD_OTHER };

// --- Finding allocations

// Calls a method that has no arguments and gives a whole number.
static bool ask(PyObject *object, const char *method, uint64_t *answer) {
    PyObject *number = PyObject_CallMethod(object, method, NULL);
    *answer = number ? PyLong_AsUnsignedLongLong(number) : 0;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

// Gives the allocation of a tensor or a storage, borrowed, by asking Python for the address.
static struct py_allocation *find_by_storage(PyObject *x) {
    PyObject *storage = PyObject_TypeCheck(x, torch.tensor)
                            ? PyObject_CallMethod(x, "untyped_storage", NULL)
                            : Py_NewRef(x);
    uint64_t address, offset;
    bool has_address = storage && ask(storage, "data_ptr", &address);
    Py_XDECREF(storage);
    struct py_allocation *found = has_address ? allocation_at(address, &offset) : NULL;
    if (has_address && (!found || offset)) {
        PyErr_SetString(native.no_allocation_error,
                        "a tensor is given memory by its address, which vyre's tensors lack\n"
                        "Fix: Copy the tensor with cpu(), and use that copy's memory.");
        return NULL;
    }
    return found;
}

// The same through DLPack, which is quicker. It gives NULL, with no exception, for a tensor that
// has no elements and so no address, for one that DLPack cannot describe, and for one of another
// device.
static struct py_allocation *find_by_view(PyObject *tensor, struct dl_tensor *view,
                                          uint64_t *offset) {
    if (!torch.exchange->borrow(tensor, view))
        return allocation_at((uintptr_t)view->data + view->byte_offset, offset);
    PyErr_Clear();
    return NULL;
}

// A storage that was made from the address of a view starts within the allocation. It is refused,
// since a trace would take its offset from the tensor.
PyObject *py_allocation_of(PyObject *Py_UNUSED(module), PyObject *x) {
    if (!require_bound())
        return NULL;
    struct dl_tensor view;
    uint64_t offset, elements;
    struct py_allocation *found =
        PyObject_TypeCheck(x, torch.tensor) ? find_by_view(x, &view, &offset) : NULL;
    if (found && !ask(x, "storage_offset", &elements))
        return NULL;
    bool is_whole = found && offset * 8 == elements * view.bits * view.lanes;
    return Py_XNewRef(OBJECT(is_whole ? found : find_by_storage(x)));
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

static bool add_layout(struct description *d, PyObject *tensor, const struct dl_tensor *view,
                       uint64_t offset) {
    int64_t type = view->type_code | view->bits << 8 | (int64_t)view->lanes << 16;
    // DLPack has the same description for integers of 8 bits and for those of fewer.
    bool is_ambiguous = view->bits == 8 && view->type_code <= DL_UNSIGNED;
    return add_words(d, (int64_t[]){WORD_TENSOR, view->rank, type, (int64_t)offset}, 4) &&
           add_words(d, view->shape, view->rank) && add_words(d, view->strides, view->rank) &&
           (!is_ambiguous || append_new(d->objects, PyObject_GetAttrString(tensor, "dtype")));
}

static bool add_tensor(struct description *d, PyObject *tensor) {
    struct dl_tensor view;
    uint64_t offset = 0; // In bytes or, if the tensor is empty, in elements.
    const struct py_allocation *allocation = find_by_view(tensor, &view, &offset);
    if (!allocation) {
        if (!(allocation = find_by_storage(tensor)) || !ask(tensor, "storage_offset", &offset) ||
            torch.exchange->borrow(tensor, &view))
            return false;
    }
    const struct py_node *node = allocation->node;
    return !PyList_Append(d->nodes, OBJECT(node)) &&
           !PyList_Append(d->objects, OBJECT(node->spec)) && !PyList_Append(d->tensors, tensor) &&
           add_layout(d, tensor, &view, offset);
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
