// Regions, and the buffers that they lie in.
#include "native.h"

PyObject *raise_error(const struct vyre_error *error) {
    PyObject *made = PyObject_CallFunction(native.make_error, "y#", (const char *)error,
                                           (Py_ssize_t)sizeof *error);
    if (made)
        PyErr_SetObject(OBJECT(Py_TYPE(made)), made);
    Py_XDECREF(made);
    return NULL;
}

bool client_pointer(PyObject *client, vyre_client **out) {
    PyObject *address = PyObject_GetAttr(client, native.pointer_name);
    *out = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return !PyErr_Occurred();
}

// --- Buffers

static void buffer_free(struct py_buffer *owner) {
    PyObject_GC_UnTrack(owner);
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    // The collector finalises a cycle in any order, and disconnecting destroys everything.
    vyre_client *client;
    if (owner->buffer && client_pointer(owner->client, &client) && client) {
        PyThreadState *thread = PyEval_SaveThread();
        native.buffer_destroy(owner->buffer);
        PyEval_RestoreThread(thread);
    }
    PyErr_Restore(kind, value, traceback);
    native.usage->held -= owner->device_bytes;
    Py_DECREF(owner->client);
    free_object(owner, PyObject_GC_Del);
}

static int buffer_traverse(struct py_buffer *owner, visitproc visit, void *arg) {
    Py_VISIT(native.buffer);
    Py_VISIT(owner->client);
    return 0;
}

static PyMemberDef buffer_members[] = {
    {"client", T_OBJECT_EX, offsetof(struct py_buffer, client), READONLY},
    {0},
};

static PyType_Slot buffer_slots[] = {
    {Py_tp_dealloc, buffer_free},
    {Py_tp_traverse, buffer_traverse},
    {Py_tp_members, buffer_members},
    {0},
};

PyType_Spec buffer_definition = {"vyre._native.Buffer", sizeof(struct py_buffer), 0,
                                 INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC, buffer_slots};

// --- Regions

static struct py_region *region_in(PyObject *owner, PyObject *client) {
    struct py_region *region = (struct py_region *)PyType_GenericAlloc(native.region, 0);
    if (region) {
        region->owner = Py_NewRef(owner);
        region->client = Py_NewRef(client);
        region->origin = Py_NewRef(native.no_job);
        region->job = Py_NewRef(native.no_job);
        region->serial = ++native.serials;
        region->writable = true;
    }
    return region;
}

struct py_region *region_create(PyObject *client, uint64_t device_bytes) {
    struct py_buffer *owner = (struct py_buffer *)PyType_GenericAlloc(native.buffer, 0);
    if (!owner)
        return NULL;
    owner->client = Py_NewRef(client);
    owner->device_bytes = device_bytes;
    native.allocated += device_bytes;
    native.usage->held += device_bytes;
    native.usage->peak = Py_MAX(native.usage->peak, native.usage->held);
    struct py_region *region = region_in(OBJECT(owner), client);
    Py_DECREF(owner);
    return region;
}

vyre_status region_allocate(struct py_region *region, vyre_client *client,
                            struct vyre_buffer_params params, struct vyre_error *error) {
    vyre_status status = native.buffer_create(client, &params, &region->buffer, error);
    ((struct py_buffer *)region->owner)->buffer = region->buffer;
    return status;
}

PyObject *py_allocate(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *client;
    unsigned long long size;
    int shared;
    vyre_client *pointer;
    if (!PyArg_ParseTuple(args, "OKp:allocate", &client, &size, &shared) ||
        !client_pointer(client, &pointer))
        return NULL;
    struct py_region *region = region_create(client, shared ? 0 : size);
    if (!region)
        return NULL;
    struct vyre_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vyre_status status =
        region_allocate(region, pointer, (struct vyre_buffer_params){size, shared}, &error);
    PyEval_RestoreThread(thread);
    if (status == VYRE_OK)
        return OBJECT(region);
    Py_DECREF(region);
    return raise_error(&error);
}

static PyObject *region_new(PyTypeObject *Py_UNUSED(class), PyObject *args, PyObject *kwargs) {
    static char *names[] = {"owner", "buffer", "offset", "writable", NULL};
    PyObject *owner, *address;
    unsigned long long offset;
    int writable;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOKp:Region", names, &owner, &address, &offset,
                                     &writable))
        return NULL;
    vyre_buffer *buffer = PyLong_AsVoidPtr(address);
    PyObject *client = PyErr_Occurred() ? NULL : PyObject_GetAttrString(owner, "client");
    struct py_region *region = client ? region_in(owner, client) : NULL;
    if (region) {
        region->buffer = buffer;
        region->offset = offset;
        region->writable = writable;
    }
    Py_XDECREF(client);
    return OBJECT(region);
}

static int region_clear(struct py_region *region) {
    Py_CLEAR(region->remake);
    Py_CLEAR(region->origin);
    Py_CLEAR(region->job);
    return 0;
}

static void region_free(struct py_region *region) {
    PyObject_GC_UnTrack(region);
    if (region->weak_refs)
        PyObject_ClearWeakRefs(OBJECT(region));
    region_clear(region);
    Py_DECREF(region->owner);
    Py_DECREF(region->client);
    free_object(region, PyObject_GC_Del);
}

static int region_traverse(struct py_region *region, visitproc visit, void *arg) {
    Py_VISIT(native.region);
    Py_VISIT(region->owner);
    Py_VISIT(region->client);
    Py_VISIT(region->origin);
    Py_VISIT(region->job);
    Py_VISIT(region->remake);
    return 0;
}

static PyObject *region_buffer(struct py_region *region, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(region->buffer);
}

static PyObject *region_job(struct py_region *region, void *Py_UNUSED(closure)) {
    return Py_NewRef(region->job ? region->job : native.no_job);
}

void region_set_job(struct py_region *region, PyObject *job) {
    PyObject *old = region->job;
    region->job = Py_NewRef(job);
    region->is_job_needed = false;
    Py_XDECREF(old);
}

static int region_assign_job(struct py_region *region, PyObject *job, void *Py_UNUSED(closure)) {
    region_set_job(region, job ? job : native.no_job);
    return 0;
}

static PyMemberDef region_members[] = {
    {"owner", T_OBJECT_EX, offsetof(struct py_region, owner), READONLY},
    {"client", T_OBJECT_EX, offsetof(struct py_region, client), READONLY},
    {"offset", T_ULONGLONG, offsetof(struct py_region, offset), READONLY},
    {"serial", T_ULONGLONG, offsetof(struct py_region, serial), READONLY},
    {"writable", T_BOOL, offsetof(struct py_region, writable)},
    {"origin", T_OBJECT_EX, offsetof(struct py_region, origin)},
    {"remake", T_OBJECT, offsetof(struct py_region, remake)},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(struct py_region, weak_refs), READONLY},
    {0},
};

static PyGetSetDef region_properties[] = {
    {"buffer", (getter)region_buffer},
    {"job", (getter)region_job, (setter)region_assign_job},
    {0},
};

static PyType_Slot region_slots[] = {
    {Py_tp_new, region_new},
    {Py_tp_dealloc, region_free},
    {Py_tp_traverse, region_traverse},
    {Py_tp_clear, region_clear},
    {Py_tp_members, region_members},
    {Py_tp_getset, region_properties},
    {0},
};

PyType_Spec region_definition = {"vyre._native.Region", sizeof(struct py_region), 0,
                                 FINAL_TYPE | Py_TPFLAGS_HAVE_GC, region_slots};
