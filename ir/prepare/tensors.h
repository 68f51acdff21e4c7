// Facts about tensor instructions, which every stage of planning needs.
#pragma once

#include "ir/plan.h"

enum {
    VYRE_LONGEST_HELD_ROW = 16384,  // A reduction keeps a row of up to this many in registers.
    VYRE_LONGEST_SHARED_ROW = 8192, // Beside rows of up to this many, it can sum columns too.
    // A direct convolution with this few results takes less time than a launch that changes a
    // layout.
    VYRE_SMALL_IMAGE = 1 << 17,
    VYRE_MOST_VIEWS = 24, // How far a search looks through a chain of views.
};

// The operand of a reduction, seen as [outer, length, inner] and reduced along the middle axis. A
// row is the `length` elements that one result is made from.
struct vyre_domain {
    uint32_t outer, length, inner;
    uint32_t chunk; // If not 0, each part of this many elements gives a result of its own.
};

// For a REDUCE with these attributes.
struct vyre_domain vyre_domain_of(const struct vyre_shape *operand, const int64_t *attrs,
                                  size_t attr_count);

// How the index of an element maps to the index of an element that it is computed from.
struct vyre_index_map {
    enum { VYRE_INDEX_SAME, VYRE_INDEX_BROADCAST, VYRE_INDEX_TRANSPOSE, VYRE_INDEX_OTHER } kind;
    uint32_t length, inner; // A broadcast maps [outer, length, inner] to [outer, inner].
    vyre_value transpose;   // The instruction, for a transpose.
};

// The map from the BROADCAST x to its operand.
struct vyre_index_map vyre_broadcast_map(const struct vyre_instr *instrs, vyre_value x);

// Whether a matmul reads such an operand by index arithmetic on the operand's own first operand.
static inline bool vyre_is_read_in_place(unsigned op) {
    return vyre_is_view(op) || op == VYRE_OP_PAD || op == VYRE_OP_GATHER;
}

// How far apart the first two elements along an axis of x are, in the array that x is read from in
// place. It is 0 if there is only one, and VYRE_MAX_ELEMENTS if an index decides.
int64_t vyre_stride_along(const struct vyre_instr *instrs, vyre_value x, int axis);

// Whether the matrix x lies in memory by columns.
bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x);

static inline uint32_t vyre_count_of(const struct vyre_instr *instr) {
    return (uint32_t)vyre_shape_count(instr->shape);
}

static inline bool vyre_has_matrices(const struct vyre_target *target, vyre_type type) {
    return type == VYRE_F16 ? target->f16_matrices : type == VYRE_BF16 && target->bf16_matrices;
}

// Whether an instruction can fail the job, and so must run even if nothing uses it.
static inline bool vyre_can_fail(const struct vyre_body *bodies, const struct vyre_instr *instr) {
    return instr->op == VYRE_OP_CHECK ||
           (instr->op == VYRE_OP_CALL && bodies[instr->attrs[0]].has_checks);
}

// What x is a reshaping of. prepare.c leaves no chains of them.
static inline vyre_value vyre_unshaped(const struct vyre_instr *instrs, vyre_value x) {
    return instrs[x].op == VYRE_OP_RESHAPE ? instrs[x].args[0] : x;
}
