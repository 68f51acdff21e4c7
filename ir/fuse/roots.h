// Picks the roots of a graph.
#pragma once

#include "ir/fuse/graph.h"

// Sets `root` in the nodes, and `output_alias`, `keeps_type` and `keeps_range` where they apply.
void vyre_pick_roots(struct vyre_graph *g);
