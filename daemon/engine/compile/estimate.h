// Cost estimates: how long a command takes, as measured so far, and so where to cut it into slices.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A slice may run for this many times its length, since a small remainder is not worth a barrier.
#define SLICE_LEEWAY 1.25

// A unit is a launch's workgroup, or a transfer's byte.
struct estimate {
    double fixed_ns, unit_ns;
    double floor_ns;  // The least `unit_ns`. It keeps a slice short even in the worst case.
    bool known;       // It has been measured.
    uint64_t wave;    // How many units fill the device. Fewer take just as long.
    uint64_t granule; // A slice is a multiple of this.
    uint64_t sample;  // The number of the last sample that adjusted it.
};

struct estimate estimate_of_launch(uint32_t multiprocessors, uint32_t multiprocessor_threads,
                                   uint32_t group_size, bool uses_matrices);
struct estimate estimate_of_transfer(double bytes_per_ns);

static inline double estimate_ns(const struct estimate *estimate, uint64_t units) {
    return estimate->fixed_ns + estimate->unit_ns * (double)units;
}

// How many of the `left` units go in the next slice. If it `may_grow`, speed comes first.
uint64_t estimate_slice(const struct estimate *estimate, uint64_t left, uint64_t slice_ns,
                        bool may_grow);

// Sets the estimate from a first sample.
void estimate_set(struct estimate *estimate, uint64_t units, double ns);
// Adjusts it for work that took `ratio` times its estimate. Each `sample` counts only once.
void estimate_adjust(struct estimate *estimate, double ratio, uint64_t sample);
