// Stands in for CUDA's driver: three GPUs, of which each has a UUID that is filled with its number.
#include "tests/engine/fake_cuda.h"

#include <stddef.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

struct fake_cuda fake_cuda;
static struct fake_gpu *current;

int cuInit(unsigned flags) {
    return flags || fake_cuda.broken;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal >= FAKE_GPUS;
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    memset(uuid, device, 16);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = fake_cuda.gpus[device].compute_mode;
    return attribute != 20;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    struct fake_gpu *gpu = *context = &fake_cuda.gpus[device];
    gpu->contexts += !gpu->full;
    gpu->stack_bytes = 1024;
    return gpu->full;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    fake_cuda.gpus[device].contexts--;
    return 0;
}

int cuCtxSetCurrent(void *context) {
    current = context;
    return 0;
}

int cuCtxSetLimit(int limit, size_t value) {
    if (!current || limit != 0)
        return 1;
    current->stack_bytes = value;
    return 0;
}
