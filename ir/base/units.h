// Units of time. All times are kept in nanoseconds.
#pragma once

#include <stdint.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define NEVER UINT64_MAX
