// What a daemon holds, which must be the same once the soak's clients have gone.
#pragma once

#include "tests/soak/soak.h"

struct levels {
    int64_t connections, queued_jobs;
    int64_t buffer_bytes, scratch_bytes, charged_bytes;
    int64_t swapped_bytes, allocated_bytes, limit_bytes;
    int64_t swap_in_bytes, swap_out_bytes; // Of the present tenants so far.
    int64_t files, mappings;               // 0 if the daemon is another user's.
    int64_t resident_bytes;                // Only reported, since its caches fill up.
    int64_t merged_jobs;                   // Since the daemon started.
};

bool serves_a_gpu(vyre_client *client);
// Those that the status has. It ends the process if the daemon holds more than its `memory`.
struct levels read_levels(vyre_client *client);
struct levels measure_levels(const struct soak *soak, vyre_client *client);
// Unpublishes what the workers have left, and ends the process unless the levels come back.
struct levels await_levels(const struct soak *soak, vyre_client *client,
                           const struct levels *before);
