// The passes, each in a file of its own. optimize.c runs them in order.
#pragma once

#include "ir/passes/pass.h"

void vyre_flatten(struct vyre_pass *pass);
void vyre_regroup(struct vyre_pass *pass);
void vyre_lower_storage(struct vyre_pass *pass);
void vyre_expand_collectives(struct vyre_pass *pass);
void vyre_split_matrices(struct vyre_pass *pass);
void vyre_vectorize(struct vyre_pass *pass);
void vyre_hoist_loads(struct vyre_pass *pass);
void vyre_reduce_division(struct vyre_pass *pass);
void vyre_drop_dead_code(struct vyre_pass *pass);

// Whether vyre_regroup() can do this kernel good.
bool vyre_can_regroup(const struct vyre_body *body);

// How many elements a thread should take at once, given the sizes of its narrowest and widest
// types. The narrowest should move 16 bytes in an access, unless the widest would then take too
// many registers.
static inline uint32_t vyre_lanes_for(size_t narrowest, size_t widest) {
    size_t lanes = 16 / narrowest;
    return (uint32_t)(lanes * widest > 32 ? 32 / widest : lanes);
}
