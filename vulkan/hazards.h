// The accesses on one queue since its last barrier, which say whether the next needs one.
#pragma once

#include "vulkan/api.h"

#include <stdbool.h>

struct vyre_range {
    VkBuffer buffer;
    uint64_t offset, size;
    bool written;
    bool mapped; // The host may read it.
};

#define VYRE_MAX_HAZARDS 192

struct vyre_accesses {
    struct vyre_hazard {
        VkBuffer buffer;
        uint64_t offset, size;
        uint64_t serial;
    } items[VYRE_MAX_HAZARDS];
    uint32_t count;
};

// Starts zeroed.
struct vyre_hazards {
    struct vyre_accesses reads, writes;
    uint64_t serial;  // Of the submission that is being recorded.
    uint64_t unknown; // Of one that may have touched anything, or 0.
};

bool vyre_hazards_conflict(const struct vyre_hazards *hazards, const struct vyre_range *ranges,
                           uint32_t count);
// Only for ranges that do not conflict.
void vyre_hazards_add(struct vyre_hazards *hazards, const struct vyre_range *ranges,
                      uint32_t count);
// Forgets the submissions up to this one.
void vyre_hazards_forget(struct vyre_hazards *hazards, uint64_t serial);

static inline bool vyre_hazards_any(const struct vyre_hazards *hazards) {
    return hazards->unknown || hazards->reads.count || hazards->writes.count;
}
