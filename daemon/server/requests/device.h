// Describes the device as JSON, for the status and for `vyred --probe`.
#pragma once

#include "daemon/engine/engine.h"

#include <jansson.h>

// NULL if memory ran out.
json_t *describe_device(const struct engine_stats *stats);
