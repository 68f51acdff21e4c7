// Rewrites of reductions and products into forms that the layouts run well.
#pragma once

#include "ir/fuse/graph.h"

struct vyre_rewriter {
    vyre_builder *b;
    const struct vyre_target *target;
    struct vyre_arena *arena;
    struct vyre_map row_shapes; // The {rows, length} of the program's reductions along rows.
    // From the greatest value of each row to the array that it was taken in parts of.
    struct vyre_map maxima;
    VYRE_LIST(bool) exact; // For each instruction so far.
};

// A copy of x that nothing else shares, and that is kept in memory of its own.
static inline vyre_value vyre_private_copy(vyre_builder *b, vyre_value x) {
    return vyre_emit_plain(b, &(struct vyre_operation){.op = VYRE_OP_DETACH, VYRE_VALUES(x)});
}

// Whether x holds only values of its own type, though that may be a 16-bit float.
bool vyre_is_exact(struct vyre_rewriter *r, vyre_value x);

// Notes a REDUCE of the program, before any is rewritten.
void vyre_note_reduction(struct vyre_rewriter *r, const struct vyre_shape *operand,
                         const struct vyre_instr *reduce);

// Their operands are not empty. The result has the right elements, in any shape.
vyre_value vyre_rewrite_reduction(struct vyre_rewriter *r, vyre_opcode op, vyre_value x,
                                  struct vyre_domain domain);
vyre_value vyre_rewrite_matmul(struct vyre_rewriter *r, vyre_value x, vyre_value y);
vyre_value vyre_rewrite_attention(struct vyre_rewriter *r, struct vyre_operation attention);
