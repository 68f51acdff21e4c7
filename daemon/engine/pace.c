// Estimates running times and sizes slices.
#include "daemon/engine/pace.h"

#include "ir/base/math.h"

#define MAX_RESIDENT_GROUPS 32 // On one processor.
#define TRANSFER_FIXED_NS 1000
#define TRANSFER_GRANULE 65536
#define LEAST_UNIT_NS 1e-5

struct pace pace_of_launch(uint32_t processors, uint32_t processor_threads, uint32_t group_size) {
    uint64_t resident = VYRE_MIN(processor_threads / group_size, MAX_RESIDENT_GROUPS);
    // A kernel with many registers has fewer groups resident than its size allows, so a slice may
    // be half of that wave.
    return (struct pace){.wave = processors * VYRE_MAX(resident, 1),
                         .granule = processors * VYRE_MAX(resident / 2, 1)};
}

struct pace pace_of_transfer(double bytes_per_ns) {
    return (struct pace){.fixed_ns = TRANSFER_FIXED_NS,
                         .unit_ns = 1 / bytes_per_ns,
                         .known = true,
                         .wave = TRANSFER_GRANULE,
                         .granule = TRANSFER_GRANULE};
}

uint64_t pace_slice(const struct pace *pace, uint64_t left, uint64_t slice_ns, bool alone) {
    uint64_t units = pace->wave;
    if (pace->known) {
        units = (uint64_t)VYRE_MIN((double)slice_ns / pace->unit_ns, (double)left);
        if (units == left)
            return left;
        // The device drains at the end of each slice, which costs long workgroups most.
        if (alone && units < 4 * pace->wave)
            units =
                (uint64_t)VYRE_MIN(16 * (double)slice_ns / pace->unit_ns, 4 * (double)pace->wave);
        units = VYRE_MAX(units - units % pace->granule, pace->granule);
    }
    return (double)left <= PACE_LEEWAY * (double)units ? left : units;
}

static double at_least_floor(const struct pace *pace, double unit_ns) {
    return VYRE_MAX(unit_ns, VYRE_MAX(pace->floor_ns, LEAST_UNIT_NS));
}

void pace_set(struct pace *pace, uint64_t units, double ns) {
    pace->unit_ns = at_least_floor(pace, ns / (double)units);
    pace->known = true;
}

void pace_adjust(struct pace *pace, double ratio, uint64_t lesson) {
    if (pace->lesson == lesson)
        return;
    pace->lesson = lesson;
    // Noise is smoothed, but a real change is followed at once.
    bool noise = ratio > 0.5 && ratio < 2;
    pace->unit_ns = at_least_floor(pace, pace->unit_ns * (noise ? (3 + ratio) / 4 : ratio));
}
