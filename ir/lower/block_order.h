// Finds where a block needs barriers, once its vectors are spread over threads.
#pragma once

#include "ir/program.h"

// How many elements a BLOCK_LOAD or BLOCK_STORE moves.
uint32_t vyre_moved_length(const struct vyre_body *block, const struct vyre_instr *instr);

// Whether a BLOCK_LOAD or BLOCK_STORE is known to access no element twice.
bool vyre_moves_distinct(const struct vyre_body *block, const struct vyre_instr *instr);

// Sets fenced[x] for each instruction that needs a barrier before it to stay in program order. It
// assumes that one thread makes every single access to a written buffer, and that an element's
// thread depends only on its position and the vector's length.
void vyre_find_fences(const struct vyre_body *block, bool *fenced);
