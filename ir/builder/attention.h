// The operands of attention, of its statistics and of its gradient.
#pragma once

#include "ir/program.h"

enum { VYRE_QUERIES, VYRE_KEYS, VYRE_VALUES, VYRE_OFFSETS, VYRE_MASK, VYRE_ATTENTION_OPERANDS };
enum { VYRE_KEYS_AND_VALUES = 3 }; // What a FUSED_GRADIENT may be for, besides one operand.

// A gradient has these after the attention's own operands.
enum { VYRE_STATISTICS, VYRE_OUTPUT, VYRE_OUTPUT_GRADIENT, VYRE_GRADIENT_OPERANDS };
enum { VYRE_MOST_ATTENTION_OPERANDS = VYRE_ATTENTION_OPERANDS + VYRE_GRADIENT_OPERANDS };

static inline bool vyre_is_attention_gradient(unsigned op) {
    return op == VYRE_OP_ATTENTION_GRADIENT || op == VYRE_OP_FUSED_GRADIENT;
}

// How many of an instruction's operands are the attention's own.
static inline size_t vyre_attention_operands(unsigned op, size_t count) {
    return count - (vyre_is_attention_gradient(op) ? VYRE_GRADIENT_OPERANDS : 0);
}

// The operands by name. Those that an instruction lacks are VYRE_NO_VALUE.
struct vyre_attention_args {
    vyre_value own[VYRE_ATTENTION_OPERANDS], more[VYRE_GRADIENT_OPERANDS];
    vyre_cell scale; // An f32.
};

struct vyre_attention_args vyre_attention_args_of(const struct vyre_operation *operation);
