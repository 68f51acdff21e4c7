// The gradient of attention, written out as matmuls and elementwise operations.
#pragma once

#include "ir/builder/attention.h"

struct vyre_attention_formula {
    vyre_builder *b;
    // If it has no statistics, the formula computes the softmax afresh, and needs no result.
    struct vyre_attention_args args;
    // If set, this stands in for vyre_matmul().
    vyre_value (*multiply)(void *context, vyre_value x, vyre_value y);
    void *context;
};

// Sets the gradient of each of the attention's own operands that is wanted.
void vyre_write_out_attention_gradient(const struct vyre_attention_formula *f, const bool *wanted,
                                       vyre_value *gradients);

// Each row's dot product of the attention's result and that result's gradient, as f32 [B, H, S, 1].
vyre_value vyre_attention_row_dots(vyre_builder *b, const struct vyre_attention_args *args);
