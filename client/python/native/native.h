// The objects of vyre._native, the part of the Python package that runs for every lazy op.
//
// vyre/_native.pyi says what they mean to Python. The GIL guards all of them. Making a Python
// object or dropping a reference can run any code, on any thread, so links are never left half
// changed then.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <vyre/client.h>
#include <vyre/ops.h>

// A type and a shape. Equal ones are the same object.
struct py_spec {
    PyObject ob_base;
    PyObject *key, *shape; // The key is (type, shape).
    int type;
    unsigned long long size, nbytes;
    uint64_t serial;
};

// One input of a step, and its entry in that node's list of readers.
struct py_input {
    struct py_node *node;
    struct py_input *next, **link;
};

struct py_node {
    PyObject ob_base;
    struct py_spec *spec;
    PyObject *region, *redo, *remake, *weak_refs;
    struct py_step *step;
    struct py_node **listed_at; // Among its step's results, while both are alive.
    struct py_input *readers;
    vyre_cell cell;
    Py_ssize_t version;
    uint64_t walk; // The latest walk that met it as a leaf, and its number there.
    int value;
    int index;
    bool has_cell;
};

struct py_formula {
    PyObject ob_base;
    PyObject *action, *results, *weak_refs;
    PyObject *input_specs, *result_specs; // Tuples.
    uint64_t serial;
    uint64_t walk, earlier_walk; // The latest two that met it, or 0.
    int input_count, result_count, weight;
    bool is_view, is_acyclic;
};

struct py_step {
    PyVarObject ob_base;
    struct py_formula *formula;
    struct py_node **results; // Borrowed, and NULL once freed. They lie after the inputs.
    struct py_step *next_to_free;
    unsigned long long time;
    uint64_t allocated; // native.allocated when the chain behind it became long.
    uint64_t walk;      // The latest walk that met it, and its first result's number there.
    int value;
    int depth;
    bool ran;
    struct py_input inputs[];
};

// Owns a buffer, and keeps its connection open.
struct py_buffer {
    PyObject ob_base;
    PyObject *client;
    vyre_buffer *buffer;
    uint64_t device_bytes; // 0 for shared memory.
};

struct py_region {
    PyObject ob_base;
    PyObject *owner, *client, *origin, *job, *remake, *weak_refs;
    vyre_buffer *buffer;
    unsigned long long offset, serial;
    bool writable;
    bool is_job_needed; // Its job's `is_needed` has been set.
};

struct py_clock {
    PyObject ob_base;
    unsigned long long now;
};

// The bytes of device memory that the process's buffers hold.
struct py_usage {
    PyObject ob_base;
    unsigned long long held, peak;
};

// The calls of libvyre-client. They are looked up in the copy that ctypes has loaded.
#define LIBRARY_CALLS(X) \
    X(apply)             \
    X(buffer_create)     \
    X(buffer_destroy)    \
    X(cell_from_double)  \
    X(submit)            \
    X(type_size)

// What the module holds. Like the package's own modules, it exists once in a process.
struct native_state {
    PyTypeObject *spec, *node, *formula, *step, *buffer, *region, *allocation;
    PyObject *specs; // The address of each living spec, by its key.
    struct py_spec *number_specs[VYRE_TYPE_COUNT];
    struct py_clock *clock;
    struct py_usage *usage;
    PyObject *make_error, *make_cell, *no_job; // From bind().
    PyObject *no_allocation_error;
    PyObject *error_name, *pointer_name, *is_needed_name;
    uint64_t serials, walks;
    uint64_t allocated; // Bytes of device memory, ever.
#define AS_POINTER(name) __typeof__(vyre_##name) *name;
    LIBRARY_CALLS(AS_POINTER)
#undef AS_POINTER
};

extern struct native_state native;

// The headers of Python 3.12 and later define it without the reference that 3.10 and 3.11 need.
#undef Py_RETURN_NONE

#define OBJECT(pointer) ((PyObject *)(pointer))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define FINAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define INTERNAL_TYPE (FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

// Calls that give a pointer give NULL, and those that give a bool give false, with an exception
// set.

static inline bool require_type(PyObject *object, PyTypeObject *type) {
    if (Py_TYPE(object) == type)
        return true;
    PyErr_Format(PyExc_TypeError, "expected %R, not %R", type, Py_TYPE(object));
    return false;
}

// The last step of a destructor.
static inline void free_object(void *object, void (*free_memory)(void *)) {
    PyTypeObject *type = Py_TYPE(OBJECT(object));
    free_memory(object);
    Py_DECREF(type);
}

// spec.c
extern PyType_Spec spec_definition;
struct py_spec *spec_of(PyObject *type, PyObject *shape);

// node.c
extern PyType_Spec node_definition, step_definition;
struct py_node *node_create(struct py_spec *spec);
// It takes over the references to the inputs, even if it fails.
struct py_step *step_create(struct py_formula *formula, struct py_node *const *inputs);
struct py_node *step_make_result(struct py_step *step, int index);

// formula.c
extern PyType_Spec formula_definition;
struct py_node *number_create(int type, PyObject *number);
PyObject *py_number(PyObject *module, PyObject *const *args, Py_ssize_t count);

// emit.c
PyObject *py_emit_op(PyObject *module, PyObject *args);

// region.c
extern PyType_Spec buffer_definition, region_definition;
// A region that is all of a new buffer, which region_allocate() then makes without the GIL.
struct py_region *region_create(PyObject *client, uint64_t device_bytes);
vyre_status region_allocate(struct py_region *region, vyre_client *client,
                            struct vyre_buffer_params params, struct vyre_error *error);
void region_set_job(struct py_region *region, PyObject *job);
bool client_pointer(PyObject *client, vyre_client **out);
PyObject *raise_error(const struct vyre_error *error);
PyObject *py_allocate(PyObject *module, PyObject *args);

// inputs.c
// Borrowed. NULL, with no exception, if the node has no region on this connection.
struct py_region *region_of(const struct py_node *node, const PyObject *client);
// Whether the node is stored on this connection, by jobs of which none has failed. It may set an
// exception, and then gives false. Unless the connection has had failures, no job is looked at.
bool is_sound(const struct py_node *node, const PyObject *client, bool has_failures);
// Tells the job that wrote a region that another job reads it.
bool mark_needed(struct py_region *region);
PyObject *py_sound_regions(PyObject *module, PyObject *args);
PyObject *py_use_regions(PyObject *module, PyObject *regions);
PyObject *py_unclaimable(PyObject *module, PyObject *nodes);
PyObject *py_note_update(PyObject *module, PyObject *args);

// batch.c
extern PyType_Spec batch_definition;

// allocation.c
extern PyType_Spec allocation_definition;
PyObject *py_bind_torch(PyObject *module, PyObject *args);
PyObject *py_make_tensor(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_take_pending(PyObject *module, PyObject *nothing);

// tensor.c
PyObject *py_allocation_of(PyObject *module, PyObject *x);
PyObject *py_describe(PyObject *module, PyObject *const *args, Py_ssize_t count);
