// Random programs, with arguments, whose results are known to within a proven tolerance.
#pragma once

#include "tests/support/host.h"

enum { MOST_PARAMS = 64 };

struct sample {
    struct host host;
    double tolerances[MOST_PARAMS]; // For the elements of each parameter. Most are 0.
};

struct recipe {
    vyre_level level;
    unsigned steps; // About the number of operations.
    bool large;     // Tensors are past the sizes at which the planner splits and tiles its work.
};

struct sample sample_create(struct recipe recipe, uint64_t seed);

// Whether `got`, a run of the sample's program or one like it, agrees with the sample's arguments
// now. If not, it describes the first difference. All NaNs are alike, and so are both zeros.
bool sample_agrees(const struct sample *sample, const struct host *got, char *why, size_t size);
