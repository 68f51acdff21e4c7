// What stands behind the address of a PyTorch storage: an allocation, which holds a lazy value.
//
// Nothing reads through such an address. Its high bits number the allocation, so a tensor's value
// is found without a call into Python. PyTorch tells of a storage's end through DLPack's deleter.
#include "allocation.h"

// No process has memory this high, so an address alone tells whether a tensor is on the device.
#define FIRST_ADDRESS (UINT64_C(1) << 62)

enum {
    OFFSET_BITS = 36,
    MOST_ALLOCATIONS = 1 << (62 - OFFSET_BITS),
    // A program that never reads a value still starts its work after this many results...
    MOST_PENDING = 8192,
    // ...or once they have this many bytes, so that the device works while the program goes on.
    MOST_PENDING_BYTES = 1 << 30,
    // Both are checked only this often, so that a short formula is fused, whatever its size.
    RESULTS_PER_CHECK = 256,
};

struct torch_binding torch;

static struct {
    struct table_entry {
        struct py_allocation *allocation; // Borrowed, or NULL if the entry is free.
        uint32_t next_free;
    } * entries;
    uint32_t count, first_free; // The list of free entries ends at `count`.
} table;

// The allocations that were given a step's result since the last flush, oldest first.
static struct {
    struct py_allocation *first, **end;
    uint64_t results, bytes;
} pending = {.end = &pending.first};

PyObject *py_bind_torch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *tensor, *generator, *current_scope, *flush;
    if (!PyArg_ParseTuple(args, "OO!O!OO:bind_torch", &capsule, &PyType_Type, &tensor, &PyType_Type,
                          &generator, &current_scope, &flush))
        return NULL;
    const struct dl_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        return NULL;
    if (exchange->major != DL_MAJOR || !exchange->borrow)
        return PyErr_Format(PyExc_ImportError, "this PyTorch has version %u of DLPack\n%s",
                            exchange->major, "Fix: Install a release that vyre's manual names.");
    torch = (struct torch_binding){exchange, (PyTypeObject *)Py_NewRef(tensor),
                                   (PyTypeObject *)Py_NewRef(generator), Py_NewRef(current_scope),
                                   Py_NewRef(flush)};
    return Py_NewRef(Py_None);
}

// --- Addresses

static bool grow_table(void) {
    uint32_t count = table.count ? 2 * table.count : 1024;
    struct table_entry *entries =
        count <= MOST_ALLOCATIONS ? PyMem_Realloc(table.entries, count * sizeof *entries) : NULL;
    if (!entries)
        return false;
    for (uint32_t i = table.count; i < count; i++)
        entries[i] = (struct table_entry){.next_free = i + 1};
    table.entries = entries;
    table.count = count;
    return true;
}

static uint64_t address_of(const struct py_allocation *allocation) {
    return FIRST_ADDRESS + ((uint64_t)allocation->number << OFFSET_BITS);
}

struct py_allocation *allocation_at(uint64_t address, uint64_t *offset) {
    uint64_t number = (address - FIRST_ADDRESS) >> OFFSET_BITS;
    struct py_allocation *found = number < table.count ? table.entries[number].allocation : NULL;
    if (found)
        *offset = address - address_of(found);
    return found;
}

// --- Pending values

static void unlist(struct py_allocation *allocation) {
    if (!allocation->link)
        return;
    *allocation->link = allocation->next;
    *(allocation->next ? &allocation->next->link : &pending.end) = allocation->link;
    allocation->next = NULL;
    allocation->link = NULL;
}

// Lists an allocation that has a new value, unless that is part of a trace. It may flush.
static bool note_value(struct py_allocation *allocation) {
    if (!allocation->node->step)
        return true;
    PyObject *scope = PyObject_CallNoArgs(torch.current_scope);
    bool is_traced = scope != Py_None;
    Py_XDECREF(scope);
    if (is_traced)
        return scope;
    if (!allocation->link) {
        *(allocation->link = pending.end) = allocation;
        pending.end = &allocation->next;
    }
    pending.bytes += allocation->node->spec->nbytes;
    if (++pending.results % RESULTS_PER_CHECK ||
        (pending.results < MOST_PENDING && pending.bytes < MOST_PENDING_BYTES))
        return true;
    PyObject *result = PyObject_CallNoArgs(torch.flush);
    Py_XDECREF(result);
    return result;
}

PyObject *py_take_pending(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *nodes = PyList_New(0);
    while (nodes && pending.first) {
        struct py_node *node = pending.first->node;
        unlist(pending.first);
        if (node->step && PyList_Append(nodes, OBJECT(node)))
            Py_CLEAR(nodes);
    }
    pending.results = pending.bytes = 0;
    return nodes;
}

// --- Making and freeing

// PyTorch calls this on any thread, with or without the GIL.
static void release(struct dl_owned_tensor *given) {
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(given->owner);
    PyGILState_Release(state);
}

static struct py_allocation *allocation_create(PyObject *node) {
    if (!require_bound() || !require_type(node, native.node))
        return NULL;
    if (table.first_free == table.count && !grow_table())
        return (struct py_allocation *)PyErr_NoMemory();
    // It is not tracked by the collector, so making it runs no other code.
    struct py_allocation *allocation =
        (struct py_allocation *)PyType_GenericAlloc(native.allocation, 0);
    if (!allocation)
        return NULL;
    allocation->node = (struct py_node *)Py_NewRef(node);
    allocation->given = (struct dl_owned_tensor){DL_MAJOR, DL_MINOR, allocation, release};
    allocation->number = table.first_free;
    table.first_free = table.entries[allocation->number].next_free;
    table.entries[allocation->number].allocation = allocation;
    return allocation;
}

static void allocation_free(struct py_allocation *allocation) {
    unlist(allocation);
    table.entries[allocation->number] = (struct table_entry){.next_free = table.first_free};
    table.first_free = allocation->number;
    if (allocation->weak_refs)
        PyObject_ClearWeakRefs(OBJECT(allocation));
    Py_DECREF(allocation->node);
    free_object(allocation, PyObject_Free);
}

static PyObject *allocation_tensor(struct py_allocation *allocation, PyObject *layout) {
    int64_t words[2 + 2 * VYRE_MAX_RANK];
    Py_ssize_t size = PyBytes_Check(layout) ? PyBytes_Size(layout) : 0;
    int pairs = (int)(size / (2 * sizeof *words));
    if (!pairs || size > (Py_ssize_t)sizeof words)
        return PyErr_Format(PyExc_TypeError, "expected a packed layout, not %R", layout);
    memcpy(words, PyBytes_AsString(layout), size);
    // PyTorch copies this, and keeps `given` only for its deleter. So it serves every storage.
    allocation->given.tensor = (struct dl_tensor){.data = (void *)(uintptr_t)address_of(allocation),
                                                  .device_type = DL_OTHER_DEVICE,
                                                  .rank = pairs - 1,
                                                  .type_code = (uint8_t)words[0],
                                                  .bits = (uint8_t)words[1],
                                                  .lanes = 1,
                                                  .shape = words + 2,
                                                  .strides = words + 1 + pairs};
    PyObject *tensor = NULL;
    Py_INCREF(OBJECT(allocation)); // For release().
    int failed = torch.exchange->import_owned(&allocation->given, &tensor);
    allocation->given.tensor.shape = allocation->given.tensor.strides = NULL;
    return failed ? NULL : tensor;
}

PyObject *py_make_tensor(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "make_tensor() takes a packed layout and a node");
    struct py_allocation *allocation = allocation_create(args[1]);
    PyObject *tensor =
        allocation && note_value(allocation) ? allocation_tensor(allocation, args[0]) : NULL;
    Py_XDECREF(OBJECT(allocation));
    return tensor;
}

// --- The type

static PyObject *allocation_restore(struct py_allocation *allocation, PyObject *node) {
    if (!require_type(node, native.node))
        return NULL;
    struct py_node *old = allocation->node;
    allocation->node = (struct py_node *)Py_NewRef(node);
    Py_DECREF(old);
    return Py_NewRef(Py_None);
}

static PyObject *allocation_hold(struct py_allocation *allocation, PyObject *node) {
    PyObject *result = allocation_restore(allocation, node);
    if (result && !note_value(allocation))
        Py_CLEAR(result);
    return result;
}

static PyMemberDef members[] = {
    {"node", T_OBJECT_EX, offsetof(struct py_allocation, node), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(struct py_allocation, weak_refs), READONLY},
    {0},
};

static PyMethodDef methods[] = {
    {"hold", METHOD(allocation_hold), METH_O},
    {"restore", METHOD(allocation_restore), METH_O},
    {"tensor", METHOD(allocation_tensor), METH_O},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, allocation_free},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec allocation_definition = {"vyre._native.Allocation", sizeof(struct py_allocation), 0,
                                     INTERNAL_TYPE, slots};
