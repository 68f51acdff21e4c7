// Decides from samples at regular intervals whether the device or the event loop has stalled.
//
// It counts samples and reads no wall clock, so a process that was stopped, or a machine that
// slept, has used up none of its time.
#pragma once

#include "daemon/engine/engine.h"

enum { STALL_SAMPLE_MS = 250 };

struct stall_sample {
    bool answered;                 // The loop has run since the last sample.
    bool in_slow_call;             // One that may rightly block the loop or a submission.
    struct vyre_progress progress; // As of the loop's last answer.
};

// Starts zeroed.
struct stall_detector {
    uint64_t progress_at, bound_ns;
    uint64_t waited_ns, asleep_ns, excused_ns; // Since the last progress.
    uint64_t cpu_ns;                           // What the process had used at the last sample.
};

// True if it has stalled, with the cause in `why`.
bool stall_detect(struct stall_detector *detector, const struct stall_sample *sample, char *why,
                  size_t size);
