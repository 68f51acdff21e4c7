// Describes the device as JSON, for the status and for `vyred --probe`.
#pragma once

#include "daemon/engine/engine.h"

#include <jansson.h>

// NULL if memory ran out.
json_t *describe_device(const struct engine_stats *stats);

// Opens the device as the daemon would, and prints its description on one line.
vyre_status probe_device(const char *choice, struct vyre_error *error);
