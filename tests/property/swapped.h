// Runs random programs whose data together is four times the daemon's `memory`.
#pragma once

#include "tests/property/sample.h"

enum { SWAPPED_PROGRAMS = 8 };

// Fails the test unless each agrees with the interpreter, and was swapped between all its steps.
// The samples' seeds count up from `seed`.
void check_swapped(const struct sample samples[SWAPPED_PROGRAMS], uint64_t seed,
                   unsigned subgroup_size);
