// Chooses the order in which a value's axes are computed and stored.
#pragma once

#include "ir/prepare/rewriter.h"

// Whether a transpose can be moved from this operation's operands to its result.
bool vyre_commutes_with_transposes(unsigned op);

// If the operands of such an instruction are transposes, this does its work on what they transpose,
// and returns the result transposed. Otherwise it returns VYRE_NO_VALUE. `xs` are the rewritten
// operands. If only half of them are transposes, that is done only if `wins_ties`.
vyre_value vyre_sink_transposes(struct vyre_rewriter *r, const struct vyre_instr *instr,
                                const vyre_value *xs, bool wins_ties);

// A transpose cannot move past a reshape that joins the axes that it parted. It is then carried
// out, so that no reduction or matmul reads its elements from far apart.
vyre_value vyre_rewrite_reshape(vyre_builder *b, vyre_value x, const struct vyre_shape *shape);
