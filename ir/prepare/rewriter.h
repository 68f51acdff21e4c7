// The state and the helpers that the rewrites of a tensor program share.
#pragma once

#include "ir/base/math.h"
#include "ir/builder/arrays.h"
#include "ir/builder/emit.h"
#include "ir/prepare/tensors.h"

struct vyre_rewriter {
    vyre_builder *b;
    const struct vyre_target *target;
    struct vyre_arena *arena;
    struct vyre_map row_shapes; // The {rows, length} of the program's reductions along rows.
    struct vyre_map maxima;     // From each row maximum that was taken in parts, to its operand.
    struct vyre_map gradients;  // From each gradient of attention that was written out, to itself.
    VYRE_LIST(bool)
    has_order;             // For transposes.c: whether each instruction so far is in memory order.
    VYRE_LIST(bool) exact; // The answers of vyre_is_exact(), for each instruction so far.
};

// A copy of x that nothing else shares, and that is stored in memory of its own.
static inline vyre_value vyre_private_copy(vyre_builder *b, vyre_value x) {
    return vyre_emit_plain(b, &(struct vyre_operation){.op = VYRE_OP_DETACH, VYRE_VALUES(x)});
}

// A copy of x that is stored in the order of its axes. All who ask for one share it.
static inline vyre_value vyre_stored_copy(vyre_builder *b, vyre_value x) {
    return vyre_detach(b, x);
}

// Adds zeros to the end of one axis.
vyre_value vyre_padded_to(vyre_builder *b, vyre_value x, int axis, int64_t length);

// Whether x needs no rounding to its type. Arithmetic on 16-bit floats is done in f32, so its
// results do need it.
bool vyre_is_exact(struct vyre_rewriter *r, vyre_value x);

// x, rounded to its type.
vyre_value vyre_rounded(struct vyre_rewriter *r, vyre_value x);
