// Derives the need for barriers from declared accesses.
#include "vulkan/hazards.h"

#include <string.h>

static bool overlaps(const struct vyre_accesses *accesses, const struct vyre_range *range) {
    // One comparison that is nearly always false, where two would keep the processor guessing.
    uint64_t last = range->offset + range->size - 1;
    for (uint32_t i = 0; i < accesses->count; i++) {
        const struct vyre_hazard *other = &accesses->items[i];
        if (last - other->offset < other->size + range->size - 1 && other->buffer == range->buffer)
            return true;
    }
    return false;
}

bool vyre_hazards_conflict(const struct vyre_hazards *hazards, const struct vyre_range *ranges,
                           uint32_t count) {
    // When the table is full, a barrier is cheaper than a longer search.
    if (hazards->unknown || hazards->reads.count + count > VYRE_MAX_HAZARDS ||
        hazards->writes.count + count > VYRE_MAX_HAZARDS)
        return true;
    for (uint32_t i = 0; i < count; i++)
        if (overlaps(&hazards->writes, &ranges[i]) ||
            (ranges[i].written && overlaps(&hazards->reads, &ranges[i])))
            return true;
    return false;
}

void vyre_hazards_add(struct vyre_hazards *hazards, const struct vyre_range *ranges,
                      uint32_t count) {
    for (const struct vyre_range *range = ranges; range < ranges + count; range++) {
        struct vyre_accesses *accesses = range->written ? &hazards->writes : &hazards->reads;
        accesses->items[accesses->count++] =
            (struct vyre_hazard){range->buffer, range->offset, range->size, hazards->serial};
    }
}

static void forget(struct vyre_accesses *accesses, uint64_t serial) {
    uint32_t old = 0;
    while (old < accesses->count && accesses->items[old].serial <= serial)
        old++;
    accesses->count -= old;
    memmove(accesses->items, accesses->items + old, accesses->count * sizeof *accesses->items);
}

void vyre_hazards_forget(struct vyre_hazards *hazards, uint64_t serial) {
    forget(&hazards->reads, serial);
    forget(&hazards->writes, serial);
    if (hazards->unknown <= serial)
        hazards->unknown = 0;
}
