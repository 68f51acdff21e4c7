// The engine's constants, which $VYRE_TESTING can override for tests and benchmarks.
#pragma once

#include "ir/base/units.h"
#include "vulkan/backend.h"

#define FLAG 0 // The unit of a setting that takes no number.

// X(field, name, unit, default on a GPU, default on a CPU device). See docs/scheduling.md.
#define SETTINGS(X)                                                    \
    X(short_ns, "short-us", MICROSECOND, 50, 1000)                     \
    X(batch_ns, "batch-us", MICROSECOND, 120, 4000)                    \
    X(short_depth, "short-depth", 1, 3, 2)                             \
    X(burst_jobs, "burst-jobs", 1, 16, 0)                              \
    X(encode_threads, "encode-threads", 1, 3, 0)                       \
    X(timed_every, "timed-every", 1, 8, 1)                             \
    X(slice_ns, "slice-us", MICROSECOND, 1000, 20000)                  \
    X(shared_slice_ns, "shared-slice-us", MICROSECOND, 60, 4000)       \
    X(urgent_slice_ns, "urgent-slice-us", MICROSECOND, 24, 2000)       \
    X(submission_ns, "submission-us", MICROSECOND, 400, 4000)          \
    X(ahead_ns, "ahead-us", MICROSECOND, 1000, 4000)                   \
    X(light_slice_ns, "light-slice-us", MICROSECOND, 200, 4000)        \
    X(light_ahead_ns, "light-ahead-us", MICROSECOND, 40, 0)            \
    X(light_memory_ns, "light-memory-ms", MILLISECOND, 2000, 5000)     \
    X(contention_ns, "contention-ms", MILLISECOND, 250, 1000)          \
    X(slack_ns, "slack-us", MICROSECOND, 500, 8000)                    \
    X(credit_ns, "credit-us", MICROSECOND, 20000, 500000)              \
    X(lead_ns, "lead-us", MICROSECOND, 4500, 60000)                    \
    X(merge_bytes, "merge-bytes", 1, 4 << 20, 0)                       \
    X(patience_ns, "patience-us", MICROSECOND, 2000, 20000)            \
    X(recall_ns, "recall-ms", MILLISECOND, 50, 200)                    \
    X(recheck_ns, "recheck-ms", MILLISECOND, 100, 100)                 \
    X(clocks_idle_ns, "clocks-idle-ms", MILLISECOND, 120000, 120000)   \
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
    X(trim_ns, "trim-ms", MILLISECOND, 2000, 2000)                     \
    X(tune_bytes, "tune-bytes", 1, 8 << 20, 0)                         \
    X(tune_pause_ns, "tune-pause-ms", MILLISECOND, 1000, 1000)         \
    X(plan_cache_bytes, "plan-cache", 1, 256 << 20, 256 << 20)         \
    X(plan_reserve, "plan-reserve", 1, 64 << 20, 64 << 20)             \
    X(pipeline_bytes, "pipeline-bytes", 1, 64 << 10, 1 << 20)          \
    X(pipeline_cache_count, "pipeline-cache", 1, 1024, 256)            \
    X(buffer_bytes, "buffer-bytes", 1, NEVER, NEVER)                   \
    X(binding_bytes, "binding-bytes", 1, NEVER, NEVER)                 \
    X(device_memory, "device-memory", 1, 0, 0)                         \
    X(max_allocations, "max-allocations", 1, 0, 0)                     \
    X(stall_after, "stall-after", 1, NEVER, NEVER)                     \
    X(block_after, "block-after", 1, NEVER, NEVER)                     \
    X(lose_device_after, "lose-device-after", 1, NEVER, NEVER)         \
    X(validate, "validate", FLAG, 0, 0)                                \
    X(fallbacks, "fallbacks", FLAG, 0, 0)                              \
    X(no_import, "no-import", FLAG, 0, 0)                              \
    X(no_push_descriptors, "no-push-descriptors", FLAG, 0, 0)          \
    X(no_robust_access, "no-robust-access", FLAG, 0, 0)                \
    X(no_wide_atomics, "no-wide-atomics", FLAG, 0, 0)                  \
    X(no_slicing, "no-slicing", FLAG, 0, 0)                            \
    X(no_fragments, "no-fragments", FLAG, 0, 0)                        \
    X(split_fma, "split-fma", FLAG, 0, 0)                              \
    X(gpu_layouts, "gpu-layouts", FLAG, 0, 0)

// Starts zeroed.
struct settings {
#define AS_FIELD(field, name, unit, gpu, cpu) uint64_t field;
    SETTINGS(AS_FIELD)
#undef AS_FIELD
    uint64_t given; // A bit for each setting that was overridden.
};

// `text` has flags and NAME=NUMBER pairs between commas, or is NULL.
vyre_status settings_parse(const char *text, struct settings *settings, struct vyre_error *error);
// The parameters with which the device is to be opened, as far as the settings decide them.
struct vyre_device_params settings_for_device(const struct settings *settings);
// Fills in the defaults, once the kind of device is known.
void settings_complete(struct settings *settings, bool is_cpu);
