// Derives the need for barriers from declared accesses.
#include "vulkan/hazards.h"

#define LONGEST_SEARCH 128

static uint32_t hash_of(const struct vyre_memory_range *range) {
    return (range->alias_id * 0x9e3779b1u >> 16) % VYRE_MAX_HAZARDS;
}

static uint64_t held(const struct vyre_accesses *accesses) {
    return accesses->added - accesses->forgotten;
}

static bool overlaps(const struct vyre_accesses *accesses, const struct vyre_memory_range *range) {
    uint64_t number = accesses->latest[hash_of(range)];
    for (int steps = 0; number > accesses->forgotten; steps++) {
        const struct vyre_hazard *other = &accesses->ring[number % VYRE_MAX_HAZARDS];
        if (steps == LONGEST_SEARCH ||
            (other->block == range->block && other->offset < range->offset + range->size &&
             range->offset < other->offset + other->size))
            return true;
        number = other->previous;
    }
    return false;
}

bool vyre_hazards_conflict(const struct vyre_hazards *hazards,
                           const struct vyre_memory_range *ranges, uint32_t count) {
    if (hazards->unknown || held(&hazards->reads) + count > VYRE_MAX_HAZARDS ||
        held(&hazards->writes) + count > VYRE_MAX_HAZARDS)
        return true;
    for (uint32_t i = 0; i < count; i++)
        if (overlaps(&hazards->writes, &ranges[i]) ||
            (ranges[i].written && overlaps(&hazards->reads, &ranges[i])))
            return true;
    return false;
}

void vyre_hazards_add(struct vyre_hazards *hazards, const struct vyre_memory_range *ranges,
                      uint32_t count) {
    for (const struct vyre_memory_range *range = ranges; range < ranges + count; range++) {
        struct vyre_accesses *accesses = range->written ? &hazards->writes : &hazards->reads;
        uint64_t *latest = &accesses->latest[hash_of(range)];
        accesses->ring[++accesses->added % VYRE_MAX_HAZARDS] = (struct vyre_hazard){
            range->block, range->offset, range->size, hazards->serial, *latest};
        *latest = accesses->added;
    }
}

static void forget(struct vyre_accesses *accesses, uint64_t serial) {
    while (held(accesses) &&
           accesses->ring[(accesses->forgotten + 1) % VYRE_MAX_HAZARDS].serial <= serial)
        accesses->forgotten++;
}

void vyre_hazards_forget(struct vyre_hazards *hazards, uint64_t serial) {
    forget(&hazards->reads, serial);
    forget(&hazards->writes, serial);
    if (hazards->unknown <= serial)
        hazards->unknown = 0;
}

bool vyre_hazards_any(const struct vyre_hazards *hazards) {
    return hazards->unknown || held(&hazards->reads) || held(&hazards->writes);
}
