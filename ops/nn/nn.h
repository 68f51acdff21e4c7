// The pieces of the nn family that several subjects use.
#pragma once

#include "ops/arrays.h"

#define ACTIVATION ATTR(WORD, "activation", DEFAULT(none), CHOICES("none,relu,silu,gelu"))
// Applies what the call's ACTIVATION attribute names.
vyre_value vyre_activate(vyre_builder *b, const struct vyre_args *a, vyre_value x);

#define LEAKY_SQ_ALPHA 0.5
vyre_value vyre_leaky_relu_sq(vyre_builder *b, vyre_value x, double alpha);
vyre_value vyre_leaky_relu_sq_slope(vyre_builder *b, vyre_value x, double alpha);
vyre_value vyre_l2_norm(vyre_builder *b, vyre_value x, double eps);

// Refuses a call whose H heads do not fall evenly into its G groups.
bool vyre_check_groups(vyre_builder *b, const struct vyre_args *a, int heads, int groups);

// Sequences of different lengths share a batch through this input, in place of `offset`.
#define OFFSETS INDEX("offsets", SHAPED("[B]"), OPTIONAL)
// In i32: `offsets` as [B,1,1,1], or else the attribute `offset`, or else `fallback`.
vyre_value vyre_sequence_offset(vyre_builder *b, const struct vyre_args *a, vyre_value offsets,
                                int64_t fallback);
// Requires that S tokens, from that offset on, fit in the T places of `what`. If the offset is
// known this is checked now, and VYRE_NO_VALUE is returned. Otherwise it is checked when the
// program runs, and the result says whether they fit, in the offset's shape.
vyre_value vyre_check_offset(vyre_builder *b, const struct vyre_args *a, vyre_value offsets,
                             int what);

struct vyre_attention {
    vyre_value q, k, v; // [B,H,S,D], [B,G,T,D] and [B,G,T,E], where G divides H and is not 0.
    vyre_value mask;    // Added to the scores, or VYRE_NO_VALUE.
    vyre_value offset;  // i32 [] or [B,1,1,1]: query i sees the keys up to i + offset. Or none.
    double scale;
};
// [B,H,S,E]. A query that sees no key gives 0.
vyre_value vyre_attend(vyre_builder *b, const struct vyre_attention *attention);
// f32 [B,H,S,2], for the gradient.
vyre_value vyre_attention_statistics(vyre_builder *b, const struct vyre_attention *attention);
// The gradient of q, k or v, as `which` is 0, 1 or 2. `saved` has the statistics, the result and
// the result's gradient.
vyre_value vyre_attention_gradient(vyre_builder *b, const struct vyre_attention *attention,
                                   const vyre_value saved[3], int which);
