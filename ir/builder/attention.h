// The operands of ATTENTION, and its weights spelled out in other primitives.
#pragma once

#include "ir/program.h"

enum { VYRE_QUERIES, VYRE_KEYS, VYRE_VALUES, VYRE_OFFSETS, VYRE_MASK };

// [B, H, S, N] as [B, G, H / G * S, N]: the heads that share keys, as the rows of one matrix.
vyre_value vyre_stack_heads(vyre_builder *b, vyre_value x, int64_t groups);

// The softmax of the scores, as [B, H, S, T].
vyre_value vyre_attention_weights(vyre_builder *b, const struct vyre_instr *attention);
