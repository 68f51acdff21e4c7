// The size of a kernel's or block's launch.
#pragma once

#include "ir/builder/state.h"

// Works out the number of groups once the body is complete. False if that fails the builder.
bool vyre_settle_launch(vyre_builder *b);
