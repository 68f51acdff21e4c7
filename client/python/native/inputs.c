// Checks and marks the stored inputs of a job. A call of a model has hundreds.
#include "native.h"

struct py_region *region_of(const struct py_node *node, const PyObject *client) {
    struct py_region *region = (struct py_region *)node->region;
    bool is_region = region && Py_TYPE(node->region) == native.region;
    return is_region && region->client == client && region->job && region->origin ? region : NULL;
}

static bool has_failed(PyObject *job) {
    PyObject *error = PyObject_GetAttr(job, native.error_name);
    Py_XDECREF(error);
    return error != Py_None;
}

bool is_sound(const struct py_node *node, const PyObject *client, bool has_failures) {
    const struct py_region *region = region_of(node, client);
    return region && !(has_failures && (has_failed(region->job) || has_failed(region->origin)));
}

bool mark_needed(struct py_region *region) {
    if (!region->is_job_needed && region->job)
        region->is_job_needed = !PyObject_SetAttr(region->job, native.is_needed_name, Py_True);
    return region->is_job_needed || !region->job;
}

// Borrowed from the list.
static void *item_of(PyObject *list, Py_ssize_t i, PyTypeObject *type) {
    PyObject *item = PyList_GetItem(list, i);
    return item && require_type(item, type) ? item : NULL;
}

PyObject *py_sound_regions(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *nodes, *client;
    int has_failures;
    if (!PyArg_ParseTuple(args, "O!Op:sound_regions", &PyList_Type, &nodes, &client, &has_failures))
        return NULL;
    PyObject *regions = PyList_New(0);
    for (Py_ssize_t i = 0; regions && i < PyList_Size(nodes); i++) {
        const struct py_node *node = item_of(nodes, i, native.node);
        bool ok =
            node && (!node->redo || node->redo == Py_None) && is_sound(node, client, has_failures);
        if ((!ok && PyErr_Occurred()) || PyList_Append(regions, ok ? node->region : Py_None))
            Py_CLEAR(regions);
    }
    return regions;
}

PyObject *py_use_regions(PyObject *Py_UNUSED(module), PyObject *regions) {
    if (!require_type(regions, &PyList_Type))
        return NULL;
    Py_ssize_t count = PyList_Size(regions);
    PyObject *serials = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(uint64_t));
    char *bytes = serials ? PyBytes_AsString(serials) : NULL;
    for (Py_ssize_t i = 0; serials && i < count; i++) {
        struct py_region *region = item_of(regions, i, native.region);
        if (region && mark_needed(region))
            memcpy(bytes + i * sizeof(uint64_t), &region->serial, sizeof(uint64_t));
        else
            Py_CLEAR(serials);
    }
    return serials;
}

PyObject *py_unclaimable(PyObject *Py_UNUSED(module), PyObject *nodes) {
    PyObject *found = require_type(nodes, &PyList_Type) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; found && i < PyList_Size(nodes); i++) {
        const struct py_node *node = item_of(nodes, i, native.node);
        bool is_free = node && !node->readers && node->region &&
                       Py_TYPE(node->region) == native.region &&
                       ((struct py_region *)node->region)->writable;
        if (!node || (!is_free && PyList_Append(found, OBJECT(node))))
            Py_CLEAR(found);
    }
    return found;
}

PyObject *py_note_update(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *nodes, *job;
    if (!PyArg_ParseTuple(args, "O!O:note_update", &PyList_Type, &nodes, &job))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(nodes); i++) {
        struct py_node *node = item_of(nodes, i, native.node);
        PyObject *stored = node && node->region ? node->region : Py_None;
        if (!node || !require_type(stored, native.region))
            return NULL;
        struct py_region *region = (struct py_region *)Py_NewRef(stored);
        node->version++;
        Py_CLEAR(region->remake);
        region_set_job(region, job);
        Py_DECREF(region);
    }
    return Py_NewRef(Py_None);
}
