// What a matmul of a few rows computes for its left operand, such as a norm or a gate.
#pragma once

#include "ir/fuse/graph.h"

// Sets each node's `operand_rows`, given the roots so far. A reduction that has none becomes a
// root.
void vyre_find_held_values(struct vyre_graph *g);

// Whether x, the current expression, is better computed in each held operand than kept.
bool vyre_is_left_to_matmuls(const struct vyre_graph *g, vyre_value x);

// Whether a matmul should compute the current expression, which is its left operand.
bool vyre_should_hold(const struct vyre_graph *g, vyre_value matmul);

// Gives a fusion the reductions of the current expression.
void vyre_take_reductions(struct vyre_graph *g, struct vyre_fusion *fusion);
