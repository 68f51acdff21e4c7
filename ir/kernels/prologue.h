// Starts a fusion's kernel.
#pragma once

#include "ir/kernels/emitter.h"

// Creates the builder, declares the parameters and writes the checks. Every layout starts here.
void vyre_begin_kernel(struct vyre_emitter *k, uint32_t group_size, uint64_t groups);
