// Counts jobs and their times.
#include "daemon/server/state/counts.h"

#include "ir/base/units.h"

const uint64_t latency_bounds_ns[LATENCY_BOUNDS] = {
    30 * MICROSECOND,  100 * MICROSECOND, 300 * MICROSECOND, 1 * MILLISECOND,
    3 * MILLISECOND,   10 * MILLISECOND,  30 * MILLISECOND,  100 * MILLISECOND,
    300 * MILLISECOND, 1 * SECOND,        3 * SECOND,        10 * SECOND};

void count_job(struct job_counts *counts, const struct completion *completion, bool failed) {
    if (failed) {
        counts->failed++;
        return;
    }
    size_t bucket = 0;
    while (bucket < LATENCY_BOUNDS && completion->latency_ns > latency_bounds_ns[bucket])
        bucket++;
    counts->by_latency[bucket]++;
    counts->done++;
    counts->merged += completion->was_merged;
    counts->queue_ns += completion->queue_ns;
    counts->compile_ns += completion->compile_ns;
    counts->swap_ns += completion->swap_ns;
    counts->latency_ns += completion->latency_ns;
}
