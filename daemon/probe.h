// Opens the device as the daemon would, and describes it, for `vyred --probe`.
#pragma once

#include <vyre/error.h>

// Prints the description as one line of JSON.
vyre_status probe_device(const char *choice, struct vyre_error *error);
