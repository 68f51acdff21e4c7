// Finds what computing a value takes, given the roots that have been picked.
#pragma once

#include "ir/fuse/graph.h"

// Fills in g->expr for x. The walk goes through x's operands even if x is a root. A reduction is
// indexed as its operand is. An update is indexed as its new elements are, and its base is left
// out.
void vyre_walk_expression(struct vyre_graph *g, vyre_value x);

// All zeros if the TRANSPOSE keeps its last axis.
struct vyre_transposition vyre_transposition_of(const struct vyre_instr *transpose);
