// Puts views in their simplest form.
#pragma once

#include "ir/prepare/rewriter.h"

// An order of a value's axes, outermost first.
struct vyre_axis_order {
    int axes[VYRE_MAX_RANK];
};

static inline struct vyre_axis_order vyre_inverse_order(struct vyre_axis_order order, int rank) {
    struct vyre_axis_order inverse = {{0}};
    for (int i = 0; i < rank; i++)
        inverse.axes[order.axes[i]] = i;
    return inverse;
}

// If x is a transpose, perhaps reshaped, and each of its axes has one stride, this gives the order
// in which the axes lie in what was transposed.
bool vyre_find_axis_order(const vyre_builder *b, vyre_value x, struct vyre_axis_order *order);

// A view, with room for the operand and the attributes of its operation.
struct vyre_view {
    vyre_opcode op; // VYRE_OP_NONE if the view is just its operand.
    vyre_value operand;
    int64_t attrs[3 * VYRE_MAX_RANK];
    size_t attr_count;
};

// Merges transposes of transposes and reshapes of reshapes, and turns a view that leaves its
// elements in order into a reshape.
struct vyre_view vyre_simplest_view(vyre_builder *b, const struct vyre_operation *operation);
