// Writes the kernel of a fusion.
#pragma once

#include "ir/kernels/emitter.h"

// `k` starts with its graph, fusion, number, meter and room for `results`. Afterwards its builder
// holds the kernel or an error. A call has a body already, and so must not come here.
void vyre_emit_kernel(struct vyre_emitter *k);
