// Typical uses of vyre, to inject faults into. They assert nothing, since asserting allocates.
#pragma once

#include "tests/support/daemon.h"

// Gives the first error, or VYRE_E_INTERNAL for a wrong result. It has freed all that it made, but
// perhaps for a publication called RUN_PUBLICATION.
typedef vyre_status typical_run(const struct test_daemon *daemon, struct vyre_error *error);
#define RUN_PUBLICATION "weights"

// What run_swapping() expects to find in the publication.
static inline uint32_t published_word(size_t tensor, size_t index) {
    return (uint32_t)((tensor << 24) + index + 1) * 0x9e3779b9;
}

// Jobs, recordings, publishing, a hand-off and the status.
typical_run run_everything;
// Has a tensor program explained, which the daemon plans anew each time.
typical_run run_planning;
// Has a job profiled, but does not measure the device's speeds, which would take long.
typical_run run_profiling;
// A kernel that the daemon has never seen, a shared buffer, and one that needs its own block.
typical_run run_something_new;
// Has each buffer of RUN_PUBLICATION swapped in, between two replays of a job that has scratch.
typical_run run_swapping;
// Creates a buffer that takes all but 126 KiB of a 4 MiB device, and reads its zeros.
typical_run run_compacting;
// With no daemon: parsing, gradients, printing, the interpreter and files.
typical_run run_alone;
