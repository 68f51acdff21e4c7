// The end of a kernel on cooperative matrices: from its accumulators to its stored results.
#pragma once

#include "ir/kernels/matrices.h"

// Where a subgroup's accumulators lie in the result.
struct vyre_epilogue {
    struct vyre_index outer; // The index of the axes before the last two.
    struct vyre_axis_range rows, columns;
    // This many subgroups, whose numbers follow each other, have parts of the same sums. 0 is as 1.
    uint32_t splits;
    // If not 0, this many neighbouring accumulators have the result's columns in turns. A thread's
    // elements are then neighbours, and it computes them where they are, in its registers.
    uint32_t interleaved;
};

// Whether the fusion's epilogue can use interleaved accumulators, and gains from them.
bool vyre_wants_interleaving(const struct vyre_emitter *k);

// If a thread has few results, loads now what the epilogue will read for them, so that it need not
// wait for memory then.
void vyre_prefetch_epilogue(const struct vyre_matmul_context *c,
                            const struct vyre_accumulators *acc, const struct vyre_epilogue *where);

// Takes the accumulators as the value of the fusion's first member, computes the other members from
// them, and stores the results. It may overwrite any part of shared memory.
void vyre_emit_epilogue(const struct vyre_matmul_context *c, const struct vyre_accumulators *acc,
                        const struct vyre_epilogue *where);
