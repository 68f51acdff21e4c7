// The engine's constants, and the test-only setting that overrides them.
#pragma once

#include "daemon/engine/units.h"
#include "vulkan/device.h"

// X(field, name in the setting, unit, on a GPU, on a CPU device). docs/scheduling.md explains them.
#define TUNABLES(X)                                                    \
    X(short_ns, "short-us", MICROSECOND, 50, 1000)                     \
    X(batch_ns, "batch-us", MICROSECOND, 120, 4000)                    \
    X(short_depth, "short-depth", 1, 3, 2)                             \
    X(rush_jobs, "rush-jobs", 1, 16, 0)                                \
    X(weavers, "weavers", 1, 3, 0)                                     \
    X(timed_every, "timed-every", 1, 8, 1)                             \
    X(slice_ns, "slice-us", MICROSECOND, 1000, 20000)                  \
    X(shared_slice_ns, "shared-slice-us", MICROSECOND, 60, 4000)       \
    X(urgent_slice_ns, "urgent-slice-us", MICROSECOND, 24, 2000)       \
    X(turn_ns, "turn-us", MICROSECOND, 400, 4000)                      \
    X(ahead_ns, "ahead-us", MICROSECOND, 1000, 4000)                   \
    X(company_ns, "company-ms", MILLISECOND, 250, 1000)                \
    X(slack_ns, "slack-us", MICROSECOND, 500, 8000)                    \
    X(credit_ns, "credit-us", MICROSECOND, 4000, 50000)                \
    X(spin_ns, "spin-us", MICROSECOND, 100, 0)                         \
    X(device_spin_ns, "device-spin-us", MICROSECOND, 1500, 0)          \
    X(time_limit_ns, "time-limit-ms", MILLISECOND, 500, 10000)         \
    X(most_work, "most-work", 1, 4096, 32)                             \
    X(grace_ns, "grace-ms", MILLISECOND, 10, 200)                      \
    X(stall_ns, "stall-ms", MILLISECOND, 4000, 4000)                   \
    X(compile_limit_ns, "compile-limit-ms", MILLISECOND, 60000, 60000) \
    X(compile_bytes, "compile-memory-mb", 1 << 20, 2048, 2048)         \
    X(quick_compile_ns, "quick-compile-ms", MILLISECOND, 250, 250)     \
    X(child_idle_ns, "child-idle-ms", MILLISECOND, 10000, 10000)       \
    X(tidy_ns, "tidy-ms", MILLISECOND, 2000, 2000)                     \
    X(tune_bytes, "tune-bytes", 1, 8 << 20, 0)                         \
    X(tune_pause_ns, "tune-pause-ms", MILLISECOND, 1000, 1000)         \
    X(plan_cache_bytes, "plan-cache", 1, 256 << 20, 256 << 20)         \
    X(plan_reserve, "plan-reserve", 1, 64 << 20, 64 << 20)             \
    X(pipeline_bytes, "pipeline-bytes", 1, 64 << 10, 1 << 20)          \
    X(pipeline_cache_count, "pipeline-cache", 1, 1024, 256)            \
    X(buffer_bytes, "buffer-bytes", 1, NEVER, NEVER)                   \
    X(binding_bytes, "binding-bytes", 1, NEVER, NEVER)                 \
    X(stall_after, "stall-after", 1, NEVER, NEVER)                     \
    X(block_after, "block-after", 1, NEVER, NEVER)                     \
    X(lose_device_after, "lose-device-after", 1, NEVER, NEVER)

struct tuning {
#define AS_FIELD(field, name, unit, gpu, cpu) uint64_t field;
    TUNABLES(AS_FIELD)
#undef AS_FIELD
    uint64_t given; // A bit for each of those that the setting named.
    bool no_slicing, optimize, gpu_layouts;
};

// Reads the setting, which may be NULL, into both structs. `tuning` starts zeroed.
vyre_status tuning_parse(const char *setting, struct tuning *tuning,
                         struct vyre_device_params *device, struct vyre_error *error);
// Fills in what the setting left out.
void tuning_complete(struct tuning *tuning, bool is_cpu);
