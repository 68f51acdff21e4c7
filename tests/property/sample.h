// Random programs, with arguments, whose results are known to within a proven tolerance.
#pragma once

#include "tests/support/host.h"

enum { MOST_PARAMS = 64 };

struct sample {
    struct host host;
    double tolerances[MOST_PARAMS]; // For the elements of each parameter. Most are 0.
};

// `steps` is about the number of operations.
struct sample sample_create(vyre_level level, uint64_t seed, unsigned steps);

// Whether `got`, a run of the sample's program or one like it, agrees with the sample's arguments
// now. If not, it describes the first difference. All NaNs are alike, and so are both zeros.
bool sample_agrees(const struct sample *sample, const struct host *got, char *why, size_t size);
