// The state and the helpers that the rewrites of a tensor program share.
#pragma once

#include "ir/base/math.h"
#include "ir/builder/emit.h"
#include "ir/prepare/tensors.h"

struct vyre_rewriter {
    vyre_builder *b;
    const struct vyre_target *target;
    struct vyre_arena *arena;
    struct vyre_map row_shapes; // The {rows, length} of the program's reductions along rows.
    struct vyre_map maxima;     // From each row maximum that was taken in parts, to its operand.
    VYRE_LIST(bool) exact;      // The answers of vyre_is_exact(), for each instruction so far.
};

// A copy of x that nothing else shares, and that is stored in memory of its own.
static inline vyre_value vyre_private_copy(vyre_builder *b, vyre_value x) {
    return vyre_emit_plain(b, &(struct vyre_operation){.op = VYRE_OP_DETACH, VYRE_VALUES(x)});
}

// Whether x needs no rounding to its type. Arithmetic on 16-bit floats is done in f32, so its
// results do need it.
bool vyre_is_exact(struct vyre_rewriter *r, vyre_value x);

// x, rounded to its type.
vyre_value vyre_rounded(struct vyre_rewriter *r, vyre_value x);

// `count` elements along one axis of x, from `start` on.
vyre_value vyre_slice_axis(vyre_builder *b, vyre_value x, int axis, int64_t start, int64_t count);
