// The kernel of one group, as a layout writes it.
//
// A layout decides which thread takes which elements. It asks for values at those indices, and the
// evaluator builds them from loads and arithmetic.
#pragma once

#include "ir/fuse/graph.h"
#include "ir/fuse/index.h"

struct vyre_emitter_param {
    vyre_value node, value;
};

struct vyre_emitter {
    const struct vyre_graph *g;
    const struct vyre_fusion *fusion;
    uint32_t number; // Of the group.
    struct vyre_arena arena;
    vyre_builder *b;

    VYRE_LIST(struct vyre_emitter_param) params;

    // What the layout has computed for each REDUCE, MATMUL or ATTENTION member, at the current
    // element.
    vyre_value *results;
    struct vyre_map index_numbers, values;
    VYRE_LIST(struct vyre_index) indices;
    VYRE_LIST(struct vyre_eval_frame) frames;

    // The layout sets these.
    const char *layout;
    uint64_t per_group; // Consecutive elements that each group takes, if it does.
};

// Starts the kernel, with its parameters and its checks.
void vyre_begin_kernel(struct vyre_emitter *k, uint32_t group_size, uint64_t groups);
void vyre_write_checks(struct vyre_emitter *k, uint32_t group_size, uint64_t groups);

// How many neighbouring elements a thread should take at once.
uint32_t vyre_preferred_lanes(const struct vyre_emitter *k);
// The most of those lanes that divide a length, if that many can be shown to be aligned; else 1.
uint32_t vyre_aligned_lanes(uint32_t lanes, uint32_t length);

// The kernel's parameter for a root or a scalar.
vyre_value vyre_param_for(struct vyre_emitter *k, vyre_value x);

// An element of x, in the type that x is computed in.
vyre_value vyre_element(struct vyre_emitter *k, vyre_value x, struct vyre_index at);

// Stores are put off until all of a thread's elements have been computed, since a member may be
// written over an input.
struct vyre_write {
    vyre_value member, value;
    struct vyre_index at; // It is stored only where it is needed.
};
typedef VYRE_LIST(struct vyre_write) vyre_writes;
// Computes the stored members that have a role, at one index.
void vyre_compute_members(struct vyre_emitter *k, enum vyre_role role, struct vyre_index at,
                          vyre_writes *writes);
void vyre_store_all(struct vyre_emitter *k, vyre_writes *writes);

// The index in an operand of x for an element of x. A gather's table needs the `choice` that its
// other operand gave. Stores the condition under which a pad, concat or gather takes operand 0.
struct vyre_index vyre_index_in_operand(vyre_builder *b, const struct vyre_instr *instrs,
                                        vyre_value x, unsigned operand, struct vyre_index at,
                                        vyre_value choice, vyre_value *condition);
// For an element of what is `taken` from a table along an axis: its place among the indices, and
// then, given that index, its place in the table.
struct vyre_index vyre_index_in_indices(vyre_builder *b, const struct vyre_shape *taken,
                                        const struct vyre_shape *table, int axis,
                                        struct vyre_index at);
struct vyre_index vyre_index_in_table(vyre_builder *b, const struct vyre_shape *taken,
                                      const struct vyre_shape *table, int axis,
                                      struct vyre_index at, vyre_value choice, vyre_value *inside);

// The layouts.
void vyre_emit_map(struct vyre_emitter *k);
void vyre_emit_update(struct vyre_emitter *k);
void vyre_emit_reduction(struct vyre_emitter *k);
void vyre_lay_out_product(struct vyre_emitter *k);
void vyre_lay_out_attention(struct vyre_emitter *k);

// The threads in a group, where nothing calls for more or fewer.
static inline uint32_t vyre_usual_group_size(const struct vyre_emitter *k) {
    return VYRE_MIN(256, k->g->p->target->max_group_size);
}
