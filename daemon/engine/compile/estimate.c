// Estimates running times and sizes slices.
#include "daemon/engine/compile/estimate.h"

#include "ir/base/math.h"

#define MAX_RESIDENT_GROUPS 32 // On one multiprocessor.
#define TRANSFER_FIXED_NS 1000
#define TRANSFER_GRANULE 65536
#define LEAST_UNIT_NS 1e-5

struct estimate estimate_of_launch(uint32_t multiprocessors, uint32_t multiprocessor_threads,
                                   uint32_t group_size, bool uses_matrices) {
    uint64_t resident = VYRE_MIN(multiprocessor_threads / group_size, MAX_RESIDENT_GROUPS);
    // A kernel with many registers has fewer groups resident than its size allows, so a slice may
    // be half of that wave. Cooperative matrices may take all the registers that a thread can have.
    uint64_t fewest = uses_matrices ? multiprocessor_threads / 8 / group_size : resident / 2;
    return (struct estimate){.wave = multiprocessors * VYRE_MAX(resident, 1),
                             .granule = multiprocessors * VYRE_MAX(fewest, 1)};
}

struct estimate estimate_of_transfer(double bytes_per_ns) {
    return (struct estimate){.fixed_ns = TRANSFER_FIXED_NS,
                             .unit_ns = 1 / bytes_per_ns,
                             .known = true,
                             .wave = TRANSFER_GRANULE,
                             .granule = TRANSFER_GRANULE};
}

uint64_t estimate_slice(const struct estimate *estimate, uint64_t left, uint64_t slice_ns,
                        bool may_grow) {
    uint64_t units = estimate->wave;
    if (estimate->known) {
        units = (uint64_t)VYRE_MIN((double)slice_ns / estimate->unit_ns, (double)left);
        if (units == left)
            return left;
        // The device drains at the end of each slice, which costs long workgroups most.
        if (may_grow && units < 4 * estimate->wave)
            units = (uint64_t)VYRE_MIN(16 * (double)slice_ns / estimate->unit_ns,
                                       4 * (double)estimate->wave);
        units = VYRE_MAX(units - units % estimate->granule, estimate->granule);
    }
    return (double)left <= SLICE_LEEWAY * (double)units ? left : units;
}

static double at_least_floor(const struct estimate *estimate, double unit_ns) {
    return VYRE_MAX(unit_ns, VYRE_MAX(estimate->floor_ns, LEAST_UNIT_NS));
}

void estimate_set(struct estimate *estimate, uint64_t units, double ns) {
    estimate->unit_ns = at_least_floor(estimate, ns / (double)units);
    estimate->known = true;
}

void estimate_adjust(struct estimate *estimate, double ratio, uint64_t sample) {
    if (estimate->sample == sample)
        return;
    estimate->sample = sample;
    // Noise is smoothed, but a real change is followed at once.
    bool noise = ratio > 0.5 && ratio < 2;
    estimate->unit_ns =
        at_least_floor(estimate, estimate->unit_ns * (noise ? (3 + ratio) / 4 : ratio));
}
