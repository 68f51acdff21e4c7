// Emits attention and convolutions from their descriptions.
#pragma once

#include "ir/builder/attention.h"
#include "ir/builder/convolution.h"

// Emits any of attention's operations. Only a gradient has a use for `operand` and `args->more`.
vyre_value vyre_emit_attention(vyre_builder *b, unsigned op, const struct vyre_attention_args *args,
                               int operand);

// Emits a CONVOLUTION or a DIRECT_CONVOLUTION. The operands' own shapes decide the batches, the
// channels and their lengths.
vyre_value vyre_emit_convolution(vyre_builder *b, unsigned op, const struct vyre_convolution *c);
