// Computes and stores single elements of a fusion's values.
#pragma once

#include "ir/kernels/emitter.h"

// The element of x at an index, in the type that x is computed in.
vyre_value vyre_element(struct vyre_emitter *k, vyre_value x, struct vyre_index at);

// A store that has been put off. A thread computes all of its elements before it stores any, since
// a member may be written over one of the inputs.
struct vyre_write {
    vyre_value member, value;
    struct vyre_index at; // The store happens only if `at.needed` holds.
};
typedef VYRE_LIST(struct vyre_write) vyre_writes;

// Computes, at one index, each stored member that has this role, and adds its store to `writes`.
// Transposed members count as having a value for each element.
void vyre_compute_members(struct vyre_emitter *k, enum vyre_role role, struct vyre_index at,
                          vyre_writes *writes);

// These issue now the loads that x, or the members, will need at an index, before the results of
// the fusion's contraction or reductions are known.
void vyre_load_ahead(struct vyre_emitter *k, vyre_value x, struct vyre_index at);
void vyre_load_inputs(struct vyre_emitter *k, struct vyre_index at);

// Makes the stores, and empties the list.
void vyre_store_all(struct vyre_emitter *k, vyre_writes *writes);
