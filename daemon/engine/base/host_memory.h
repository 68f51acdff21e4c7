// How much memory the host lets this process have.
#pragma once

#include <stdint.h>

// Both are within the limits of its cgroup, and of the cgroups above that.
struct host_memory {
    uint64_t total;
    uint64_t available; // Without paging anything out but idle file caches.
};

// `root` holds proc/ and sys/, and is "" except in tests. Safe on any thread.
struct host_memory host_memory_read(const char *root);
