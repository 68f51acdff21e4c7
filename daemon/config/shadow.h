// Finds tenant sections that cannot apply, because an earlier one takes their clients first.
#pragma once

#include "daemon/config/config.h"

// Logs a warning for each such section. Returns false if memory ran out.
bool warn_of_shadowed_sections(const struct config *config);
