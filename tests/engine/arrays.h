// Buffers whose contents the tests know, on an engine with little memory.
//
// Linking this wraps the driver's allocations and budget, and the host's memory.
#pragma once

#include "tests/engine/rig.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

// What the wrapped calls see and say.
extern struct surroundings {
    _Atomic uint64_t device_budget, host_available; // UINT64_MAX at first.
    _Atomic uint64_t most_allocated, allocations;   // On the device.
} surroundings;

void start_small(struct rig *rig, uint64_t memory, uint64_t swap, const char *testing);
void set_memory(struct rig *rig, uint64_t memory, uint64_t swap);
// Also asserts that nothing is left in swap.
void stop_small(struct rig *rig);

// Word i holds first + i.
struct array {
    struct buffer *buffer;
    uint32_t length, first;
};

// If the buffer is refused, the result has none.
struct array array_try(struct user *user, uint64_t bytes, struct vyre_error *error);
struct array array_create(struct user *user, uint64_t bytes);
void array_destroy(struct array *array);
void array_check(struct user *user, const struct array *array);
// Queues one job that needs all the arrays, and leaves them as they are. It may write to them.
uint64_t arrays_touch(struct user *user, const struct array *arrays, size_t count, bool writes);
// Queues a job that gives an array other contents.
uint64_t array_change(struct user *user, struct array *array);

void arrays_create(struct user *user, struct array *arrays, size_t count, uint64_t bytes_each);
void arrays_check(struct user *user, const struct array *arrays, size_t count);
void arrays_destroy(struct array *arrays, size_t count);
