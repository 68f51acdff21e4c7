// The state of one fusion's kernel while it is being written.
//
// Each kind of kernel has a layout, which decides which thread takes which elements. The layout
// asks "evaluate.h" for the values at those indices, and so need not know what was fused.
#pragma once

#include "ir/fuse/graph.h"
#include "ir/kernels/index.h"

struct vyre_emitter_param {
    vyre_value node;  // A root or a scalar in the graph, or none for a merged matmul's rows.
    vyre_value value; // Its parameter, in the kernel.
};

struct vyre_emitter {
    const struct vyre_graph *g;
    const struct vyre_fusion *fusion;
    uint32_t number;   // Of the fusion.
    bool skips_checks; // Another kernel has them.
    struct vyre_arena arena;
    vyre_builder *b; // NULL until vyre_begin_kernel().
    VYRE_LIST(struct vyre_emitter_param) params;

    // By node. Before it asks for an element, a layout puts here what it has computed of each
    // member that is no elementwise function or view, for that element.
    vyre_value *results;

    // The evaluator's memory of what it has built, and its stack.
    struct vyre_map index_numbers, values;
    VYRE_LIST(struct vyre_index) indices;
    VYRE_LIST(struct vyre_eval_frame) frames;
    bool only_loading; // Of what it builds, only the loads are right.

    // The layout sets these.
    const char *layout; // A few words for `explain`.
    uint64_t per_group; // If not 0, each workgroup takes this many consecutive elements.
};

// The kernel's parameter for a root or a scalar, which is declared if it is new.
vyre_value vyre_param_for(struct vyre_emitter *k, vyre_value x);

// How many neighbouring elements, or lanes, a thread should take at once.
uint32_t vyre_preferred_lanes(const struct vyre_emitter *k);

// Halves `lanes` until it divides `length`. Returns 1 if that leaves fewer than four, since the
// compiler could not then show that the accesses are aligned.
uint32_t vyre_aligned_lanes(uint32_t lanes, uint32_t length);

// The threads in a group, where nothing calls for more or fewer.
static inline uint32_t vyre_usual_group_size(const struct vyre_emitter *k) {
    return VYRE_MIN(256, k->g->p->target->max_group_size);
}
