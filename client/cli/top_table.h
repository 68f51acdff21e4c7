// Lays out what top shows.
#pragma once

#include "client/cli/screen.h"

#include <jansson.h>
#include <stdint.h>

// What happened between two statuses, leaving out one connection. False if memory ran out.
bool show_changes(struct screen *screen, const json_t *before, const json_t *now, uint64_t own_id);
