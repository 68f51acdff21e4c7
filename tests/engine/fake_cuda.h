// The state of the stand-in for CUDA's driver.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { FAKE_GPUS = 3 };

struct fake_cuda {
    bool broken;
    struct fake_gpu {
        int compute_mode, contexts;
        bool full;
        size_t stack_bytes;
    } gpus[FAKE_GPUS];
};

__attribute__((visibility("default"))) extern struct fake_cuda fake_cuda;
