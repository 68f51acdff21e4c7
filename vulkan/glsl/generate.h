// Turns a lowered kernel into GLSL.
#pragma once

#include "ir/plan.h"

// Returns a compute shader for Vulkan 1.2, which the caller frees, or NULL if memory ran out. It
// holds no text from a client. The text alone decides the pipeline: equal text means an equal
// layout too.
char *vyre_glsl_generate(const struct vyre_kernel *kernel, const struct vyre_target *target);
