// The kernels on each side of a merged matmul, which together do the rest of a matmul's fusion.
#pragma once

#include "ir/kernels/emitter.h"

// Writes the left operand. `group_size` is that of the fusion's own kernel.
void vyre_emit_gather(struct vyre_emitter *k, uint32_t group_size);
// Reads the matmul's result, and computes the members.
void vyre_emit_scatter(struct vyre_emitter *k);
