// Turns a graph's fusions into the steps of a plan.
#pragma once

#include "ir/fuse/graph.h"

// Every stored root must have been given its memory.
void vyre_emit_steps(struct vyre_graph *g);
