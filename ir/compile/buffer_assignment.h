// Finds memory for the roots that are stored.
#pragma once

#include "ir/fuse/graph.h"

// Sets the feed of each stored root, and adds the scratch that they need to the planner's.
void vyre_assign_buffers(struct vyre_graph *g);
