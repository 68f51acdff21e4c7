// Counts jobs and their times.
#include "daemon/server/state/counts.h"

#define US UINT64_C(1000)
#define MS (1000 * US)

const uint64_t latency_bounds_ns[LATENCY_BOUNDS] = {30 * US,  100 * US,  300 * US,  1 * MS,
                                                    3 * MS,   10 * MS,   30 * MS,   100 * MS,
                                                    300 * MS, 1000 * MS, 3000 * MS, 10000 * MS};

void count_job(struct job_counts *counts, const struct vyre_completion *completion, bool failed) {
    if (failed) {
        counts->failed++;
        return;
    }
    size_t bucket = 0;
    while (bucket < LATENCY_BOUNDS && completion->latency_ns > latency_bounds_ns[bucket])
        bucket++;
    counts->by_latency[bucket]++;
    counts->done++;
    counts->queue_ns += completion->queue_ns;
    counts->compile_ns += completion->compile_ns;
    counts->latency_ns += completion->latency_ns;
}
