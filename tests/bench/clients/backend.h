// What a worker needs of vyre, raw Vulkan or CUDA, so that one loop times and checks all three.
//
// There are two kernels on u32 arrays, both in groups of GROUP_SIZE. The tiny one is one group:
//     y[i] += x[i]
// The long one has any number of short groups. Its thread t works on element i = t % LONG_LENGTH:
//     v = x[i]; TURNS times: v = v * v + x[i]; then atomically, y[i] += v + t
// Since both only add to y, its last value shows whether every thread of every job ran just once.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GROUP_SIZE = 256, LONG_LENGTH = 65536, TURNS = 256 };
enum { MAX_GROUPS = 1 << 22, MAX_LANES = 8, MAX_BATCH = 64 };

// A worker submits a lane's batch of jobs again as soon as they have all ended. Every job has its
// own y, numbered lane * batch + job, so none depends on another.
struct load {
    uint32_t groups; // Of the long kernel, or 0 for the tiny one.
    uint32_t lanes, batch;
    uint32_t length; // Of x and each y.
};

struct backend_params {
    const char *device;   // For raw Vulkan: the name of the one that the daemon took.
    bool normal_priority; // For vyre: give up the tenant's higher one.
};

struct backend;

struct backend *backend_open(const struct backend_params *params);
void backend_close(struct backend *backend);

// Replaces the last load. Every y starts as zeros.
void backend_load(struct backend *backend, const struct load *load, const uint32_t *x);
void backend_submit(struct backend *backend, uint32_t lane);
void backend_wait(struct backend *backend, uint32_t lane);
void backend_read(struct backend *backend, uint32_t output, uint32_t *y);

#ifdef __cplusplus
}
#endif
