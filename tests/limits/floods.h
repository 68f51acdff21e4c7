// Text programs of any size, each of which grows toward one of the language's limits.
#pragma once

#include "ir/base/string.h"

// The text is `before`, `opening` many times, `middle`, `closing` as many times, and `after`. In
// the two that repeat, '$' is their number from 1.
struct flood {
    const char *name;
    const char *before, *opening, *middle, *closing, *after;
    int most;          // Times that are allowed.
    const char *limit; // As the refusal of one more names it.
};

extern const struct flood floods[];
extern const size_t flood_count;

// It stops short of the limit on a text's length.
struct vyre_string flood_text(const struct flood *flood, int times);
