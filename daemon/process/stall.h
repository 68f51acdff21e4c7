// Decides from samples at regular intervals whether the device or the event loop has stalled.
//
// It counts samples and reads no wall clock, so a process that was stopped, or a machine that
// slept, does not look stalled afterwards.
#pragma once

#include "daemon/engine/engine.h"

enum { STALL_SAMPLE_MS = 250 };

struct stall_sample {
    bool answered;            // The loop has run since the last sample.
    bool in_slow_call;        // A call that may block the loop or a submission is under way.
    struct progress progress; // As of the loop's last answer.
};

// Starts zeroed.
struct stall_detector {
    uint64_t progress_at, bound_ns;
    uint64_t waited_ns, asleep_ns, excused_ns; // Since the last progress.
    uint64_t cpu_ns;                           // The process's CPU time at the last sample.
};

// Adds a sample. Returns true, with the cause in `why`, if the device or the loop has stalled.
bool stall_detect(struct stall_detector *detector, const struct stall_sample *sample, char *why,
                  size_t size);
