// Short ways to build views, for gradients and the compiler.
#pragma once

#include "ir/program.h"

// `count` elements along one axis of x, from `start` on.
vyre_value vyre_slice_axis(vyre_builder *b, vyre_value x, int axis, int64_t start, int64_t count);
