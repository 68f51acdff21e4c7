// The parts of DLPack's binary interface, version 1.2, through which PyTorch's tensors are reached.
#pragma once

#include "native.h"

enum { DL_MAJOR = 1, DL_MINOR = 2, DL_UNSIGNED = 1, DL_OTHER_DEVICE = 12 };

struct dl_tensor {
    void *data;
    int32_t device_type, device_index, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct dl_owned_tensor {
    uint32_t major, minor;
    void *owner;
    void (*release)(struct dl_owned_tensor *);
    uint64_t flags;
    struct dl_tensor tensor;
};

// A framework's table of functions. Each gives 0, or else sets an exception.
struct dl_exchange {
    uint32_t major, minor;
    const void *older;
    void (*allocate)(void), (*export_owned)(void); // Not used.
    int (*import_owned)(struct dl_owned_tensor *given, PyObject **out);
    int (*borrow)(PyObject *tensor, struct dl_tensor *out);
};
