// Reverse-mode gradients of tensor programs.
#ifndef VYRE_GRAD_H
#define VYRE_GRAD_H

#include <vyre/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

// Appends the instructions for the gradient of sum(y * seed) with respect to each of `count` float
// values, and stores those gradients. Without a seed (VYRE_NO_VALUE), y must be a single value.
VYRE_API void vyre_gradients(vyre_builder *b, vyre_value y, vyre_value seed, const vyre_value *xs,
                             size_t count, vyre_value *gradients);

// The gradient of the single value `loss` with respect to x.
VYRE_API vyre_value vyre_grad(vyre_builder *b, vyre_value loss, vyre_value x);

#ifdef __cplusplus
}
#endif
#endif
