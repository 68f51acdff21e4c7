// Counts jobs and their times, for a connection, a tenant or the whole daemon.
#pragma once

#include "daemon/engine/engine.h"

enum { LATENCY_BOUNDS = 12 };
extern const uint64_t latency_bounds_ns[LATENCY_BOUNDS];

struct job_counts {
    uint64_t done, failed;

    // The rest covers only the jobs that succeeded.
    uint64_t merged; // Those that shared a matmul with other connections' jobs.
    uint64_t queue_ns, compile_ns, swap_ns, latency_ns;
    uint64_t by_latency[LATENCY_BOUNDS + 1]; // A histogram. The last bucket has no bound.
};

void count_job(struct job_counts *counts, const struct completion *completion, bool failed);
