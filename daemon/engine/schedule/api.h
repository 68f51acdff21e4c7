// The engine's calls for scheduling. See "daemon/engine/engine.h" for their rules.
#pragma once

#include "daemon/engine/job/api.h"

// The stream has the lower of this priority and its account's.
void stream_set_priority(struct stream *stream, enum priority priority);

struct progress {
    bool is_idle;       // Every submission has finished.
    bool awaits_submit; // The next one to finish has not reached the driver yet.
    uint64_t at;        // When the device last made progress, by uv_hrtime().
    // For how much longer than its jobs' time limits can explain the device has made none.
    uint64_t overdue_ns;
    // The device has stalled if `at` stays the same for this long...
    uint64_t bound_ns;
    // ...or for this long while the whole process sleeps. This is UINT64_MAX on a GPU.
    uint64_t asleep_bound_ns;
};
