// Creates builders whose memory is counted.
#pragma once

#include "ir/builder/state.h"

// The meter, which may be NULL, counts the builder's memory and then its program's.
vyre_builder *vyre_metered_builder(struct vyre_meter *meter, vyre_level level, const char *name);
