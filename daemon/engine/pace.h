// How fast a command runs, as measured, and so where to cut it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A slice may run this many times its length, since a sliver is not worth another barrier.
#define PACE_LEEWAY 1.25

// A unit is a workgroup or a byte.
struct pace {
    double fixed_ns, unit_ns;
    double
        floor_ns; // Of a unit, so that a slice is not long even if each unit takes its worst case.
    bool known;
    uint64_t wave;    // Units that fill the device. Fewer take just as long.
    uint64_t granule; // A slice is a multiple of this.
    uint64_t lesson;  // The last measurement that it took in.
};

struct pace pace_of_launch(uint32_t processors, uint32_t processor_threads, uint32_t group_size);
struct pace pace_of_transfer(double bytes_per_ns);

static inline double pace_ns(const struct pace *pace, uint64_t units) {
    return pace->fixed_ns + pace->unit_ns * (double)units;
}

// How many of the units that are left to run next. With nobody waiting, it puts speed first.
uint64_t pace_slice(const struct pace *pace, uint64_t left, uint64_t slice_ns, bool alone);

// Takes a first measurement.
void pace_set(struct pace *pace, uint64_t units, double ns);
// Takes in that some work took `ratio` times its estimate, once for each `lesson`.
void pace_adjust(struct pace *pace, double ratio, uint64_t lesson);
