// What the files of the PyTorch device share: allocations, and the binding to PyTorch.
#pragma once

#include "dlpack.h"

// Each storage that has its address holds a reference.
struct py_allocation {
    PyObject ob_base;
    struct py_node *node;
    struct py_allocation *next, **link; // Among the pending ones, if `link` is set.
    PyObject *weak_refs;
    uint32_t number;
    struct dl_owned_tensor given;
};

// From bind_torch().
struct torch_binding {
    const struct dl_exchange *exchange;
    PyTypeObject *tensor, *generator;
    PyObject *current_scope, *flush;
};

extern struct torch_binding torch;

static inline bool require_bound(void) {
    if (!torch.exchange)
        PyErr_SetString(PyExc_RuntimeError, "bind_torch() has not been called");
    return torch.exchange;
}

// Borrowed, and with the address's offset in it. NULL, with no exception, if there is none.
struct py_allocation *allocation_at(uint64_t address, uint64_t *offset);
