// The device that the benchmarks of the compiler alone plan for.
#pragma once

#include "ir/plan.h"

static const struct vyre_target desktop_gpu = {
    .max_group_size = 1024,
    .max_shared_bytes = 48 << 10,
    .max_bindings = 30,
    .max_binding_bytes = UINT32_MAX,
    .binding_alignment = 16,
    .max_constants = 64,
    .subgroup_size = 32,
    .keeps_nan = true,
    .atomic_float = true,
    .atomic_64 = true,
    .float16 = true,
};
