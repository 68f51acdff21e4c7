// Gathers a graph's roots into fusions.
#pragma once

#include "ir/fuse/graph.h"

// Gives each root and each check to a fusion, and sets `stored` on the roots that need memory.
void vyre_form_fusions(struct vyre_graph *g);
