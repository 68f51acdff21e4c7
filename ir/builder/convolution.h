// A convolution's three arrays and their sizes, whichever of them is the result.
#pragma once

#include "ir/program.h"

enum { VYRE_MAX_SPATIAL_AXES = 3 };

// In the order of <vyre/opcodes.h>.
enum vyre_conv_array { VYRE_CONV_Y, VYRE_CONV_X, VYRE_CONV_W, VYRE_CONV_ARRAYS };

// The attributes, and those among them that each spatial axis has.
enum { VYRE_CONV_RESULT, VYRE_CONV_GROUPS, VYRE_CONV_FIRST_AXIS };
enum {
    VYRE_CONV_STRIDE,
    VYRE_CONV_DILATION,
    VYRE_CONV_PADDING,
    VYRE_CONV_LENGTH,
    VYRE_CONV_PER_AXIS
};

// Element j of y and tap k of w meet element j * stride + k * dilation - padding of x.
struct vyre_conv_axis {
    int64_t stride, dilation, padding;
    int64_t lengths[VYRE_CONV_ARRAYS];
};

struct vyre_convolution {
    enum vyre_conv_array result;
    vyre_value arrays[VYRE_CONV_ARRAYS]; // The result's is unused.
    int64_t batches, groups;
    int64_t inputs, outputs; // The channels of x and of y in one group.
    int rank;                // The number of spatial axes.
    struct vyre_conv_axis axes[VYRE_MAX_SPATIAL_AXES];
};

// Describes a valid CONVOLUTION or DIRECT_CONVOLUTION, whose operands are among `instrs`.
struct vyre_convolution vyre_convolution_of(const struct vyre_instr *instrs,
                                            const struct vyre_operation *operation);

// The product of one array's spatial lengths.
static inline int64_t vyre_conv_volume(const struct vyre_convolution *c,
                                       enum vyre_conv_array array) {
    int64_t volume = 1;
    for (int axis = 0; axis < c->rank; axis++)
        volume *= c->axes[axis].lengths[array];
    return volume;
}

// Which array an operand is.
static inline enum vyre_conv_array vyre_conv_operand(enum vyre_conv_array result, int operand) {
    return (enum vyre_conv_array)(operand + (operand >= (int)result));
}
