// Turns a lowered kernel into GLSL.
#pragma once

#include "ir/plan.h"

// A compute shader for Vulkan 1.2, for free(); NULL if memory ran out. It holds no text of a
// client's, and it alone decides the pipeline: equal text means an equal layout too.
char *vyre_glsl_generate(const struct vyre_kernel *kernel, const struct vyre_target *target);
