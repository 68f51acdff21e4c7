// Finds the matmuls that can take the rows of several jobs at once.
#pragma once

#include "ir/fuse/graph.h"

// If the fusion is such a matmul, returns all of its description but the two steps. Otherwise NULL.
struct vyre_mergeable *vyre_find_mergeable(struct vyre_graph *g, const struct vyre_fusion *fusion);
