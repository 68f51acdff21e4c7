// The accesses on one queue since its last barrier, which decide whether the next command needs
// one.
#pragma once

#include "vulkan/backend.h"

#define VYRE_MAX_HAZARDS 512

// A ring of accesses, numbered from 1, and chained by a hash of their alias id. Forgetting the
// oldest only moves `forgotten`.
struct vyre_accesses {
    struct vyre_hazard {
        const struct vyre_block *block;
        uint64_t offset, size;
        uint64_t serial, previous;
    } ring[VYRE_MAX_HAZARDS];
    uint64_t latest[VYRE_MAX_HAZARDS];
    uint64_t added, forgotten;
};

// Starts zeroed.
struct vyre_hazards {
    struct vyre_accesses reads, writes;
    uint64_t serial;  // Of the submission that is being recorded.
    uint64_t unknown; // The serial of a submission that may have touched anything, or 0.
};

// Whether the ranges need a barrier first. It also says so when a barrier is cheaper than a search.
bool vyre_hazards_conflict(const struct vyre_hazards *hazards,
                           const struct vyre_memory_range *ranges, uint32_t count);
// Only for ranges that do not conflict.
void vyre_hazards_add(struct vyre_hazards *hazards, const struct vyre_memory_range *ranges,
                      uint32_t count);
// Forgets the submissions up to this one.
void vyre_hazards_forget(struct vyre_hazards *hazards, uint64_t serial);
bool vyre_hazards_any(const struct vyre_hazards *hazards);
