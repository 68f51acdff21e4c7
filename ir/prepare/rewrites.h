// Rewrites of reductions, matmuls, convolutions and attention into the forms whose kernels are
// fast.
#pragma once

#include "ir/prepare/rewriter.h"

// Records the shape of a REDUCE. Call it for all of a program's before rewriting any.
void vyre_note_reduction(struct vyre_rewriter *r, const struct vyre_shape *operand,
                         const struct vyre_instr *reduce);

// No operand of these may be empty. Each result has the right elements, but may have any shape.
vyre_value vyre_rewrite_reduction(struct vyre_rewriter *r, vyre_opcode op, vyre_value x,
                                  struct vyre_domain domain);
vyre_value vyre_rewrite_matmul(struct vyre_rewriter *r, vyre_value x, vyre_value y);
vyre_value vyre_rewrite_convolution(struct vyre_rewriter *r,
                                    const struct vyre_operation *convolution);
// For attention, its statistics or its gradient.
vyre_value vyre_rewrite_attention(struct vyre_rewriter *r, const struct vyre_operation *attention);
