// Describes and validates convolutions.
#include "ir/builder/convolution.h"

#include "ir/base/math.h"
#include "ir/builder/rules.h"

#include <inttypes.h>

// Where an array's spatial axes start.
static int first_spatial(unsigned op, enum vyre_conv_array array) {
    return op == VYRE_OP_CONVOLUTION ? 2 : array != VYRE_CONV_W;
}

struct vyre_convolution vyre_convolution_of(const struct vyre_instr *instrs,
                                            const struct vyre_operation *operation) {
    const int64_t *attrs = operation->attributes;
    struct vyre_convolution c = {.result = (enum vyre_conv_array)attrs[VYRE_CONV_RESULT],
                                 .groups = attrs[VYRE_CONV_GROUPS],
                                 .rank = instrs[operation->operands[0]].shape->rank - 2};
    for (int axis = 0; axis < c.rank; axis++) {
        const int64_t *given = &attrs[VYRE_CONV_FIRST_AXIS + axis * VYRE_CONV_PER_AXIS];
        c.axes[axis] = (struct vyre_conv_axis){given[VYRE_CONV_STRIDE], given[VYRE_CONV_DILATION],
                                               given[VYRE_CONV_PADDING]};
        c.axes[axis].lengths[c.result] = given[VYRE_CONV_LENGTH];
    }
    for (int i = 0; i < 2; i++) {
        enum vyre_conv_array array = vyre_conv_operand(c.result, i);
        c.arrays[array] = operation->operands[i];
        const int64_t *dims = instrs[operation->operands[i]].shape->dims;
        for (int axis = 0; axis < c.rank; axis++)
            c.axes[axis].lengths[array] = dims[first_spatial(operation->op, array) + axis];
    }
    const int64_t *left = instrs[operation->operands[0]].shape->dims;
    const int64_t *right = instrs[operation->operands[1]].shape->dims;
    c.batches = left[0];
    if ((unsigned)operation->op == VYRE_OP_DIRECT_CONVOLUTION) {
        c.inputs = right[c.rank];
        c.outputs = right[c.rank + 1] / c.groups;
    } else {
        c.inputs = c.result == VYRE_CONV_W ? right[1] / c.groups : right[1];
        c.outputs = (c.result == VYRE_CONV_W ? left[1] : right[0]) / c.groups;
    }
    return c;
}

static struct vyre_convolution convolution_in(const struct vyre_draft *d) {
    return vyre_convolution_of(d->b->instrs.items,
                               &(struct vyre_operation){(vyre_opcode)d->op, VYRE_VOID, d->args,
                                                        d->arg_count, d->attrs, d->attr_count});
}

static struct vyre_shape shape_of(const struct vyre_convolution *c, enum vyre_conv_array array) {
    struct vyre_shape shape = {
        2 + c->rank, {c->batches, c->groups * (array == VYRE_CONV_X ? c->inputs : c->outputs)}};
    if (array == VYRE_CONV_W)
        shape = (struct vyre_shape){2 + c->rank, {c->groups * c->outputs, c->inputs}};
    for (int axis = 0; axis < c->rank; axis++)
        shape.dims[2 + axis] = c->axes[axis].lengths[array];
    return shape;
}

static bool need_within(struct vyre_draft *d, const char *name, int64_t value, int64_t least,
                        int64_t most) {
    return (value >= least && value <= most) ||
           vyre_reject(d, VYRE_E_ARGUMENT, "Choose a value in that range.",
                       "its %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name,
                       value, least, most);
}

// Every position that a tap reaches then fits an i32.
static bool need_axis(struct vyre_draft *d, const struct vyre_conv_axis *axis) {
    const int64_t most = VYRE_MAX_ELEMENTS;
    for (int array = 0; array < VYRE_CONV_ARRAYS; array++)
        if (!need_within(d, "length", axis->lengths[array], 0, most))
            return false;
    if (!need_within(d, "stride", axis->stride, 1, most) ||
        !need_within(d, "dilation", axis->dilation, 1, most) ||
        !need_within(d, "padding", axis->padding, 0, most))
        return false;
    int64_t windows = VYRE_MAX(axis->lengths[VYRE_CONV_Y] - 1, 0) * axis->stride;
    int64_t taps = VYRE_MAX(axis->lengths[VYRE_CONV_W] - 1, 0) * axis->dilation;
    return VYRE_MAX(windows + taps + 1, axis->padding + axis->lengths[VYRE_CONV_X]) <= most ||
           vyre_reject(d, VYRE_E_LIMIT, "Use a smaller stride, dilation or padding.",
                       "its windows reach past the limit of %" PRId64, most);
}

bool vyre_rule_convolution(struct vyre_draft *d) {
    if (!vyre_need_value(d, 0, VYRE_NUMBERS) || !vyre_need_same_type(d, 0, 1))
        return false;
    int rank = vyre_operand(d, 0)->shape->rank - 2;
    if (rank < 1 || rank > VYRE_MAX_SPATIAL_AXES || vyre_operand(d, 1)->shape->rank != 2 + rank)
        return vyre_mismatch(d, 1, "need the same number of axes, from 3 to 5");
    if (!vyre_need_attrs(d, VYRE_CONV_FIRST_AXIS + (size_t)rank * VYRE_CONV_PER_AXIS) ||
        !need_within(d, "result", d->attrs[VYRE_CONV_RESULT], VYRE_CONV_Y, VYRE_CONV_W) ||
        !need_within(d, "number of groups", d->attrs[VYRE_CONV_GROUPS], 1, VYRE_MAX_ELEMENTS))
        return false;
    struct vyre_convolution c = convolution_in(d);
    if (!need_within(d, "number of channels in a group", c.inputs, 0, VYRE_MAX_ELEMENTS))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (!need_axis(d, &c.axes[axis]))
            return false;
    for (int i = 0; i < 2; i++) {
        struct vyre_shape expected = shape_of(&c, vyre_conv_operand(c.result, i));
        if (!vyre_shape_equal(&expected, vyre_operand(d, (size_t)i)->shape))
            return vyre_mismatch(d, 1, "do not agree in their batches, channels or groups");
    }
    d->type = vyre_operand(d, 0)->type;
    d->shape = shape_of(&c, c.result);
    return true;
}

bool vyre_rule_direct_convolution(struct vyre_draft *d) {
    struct vyre_convolution c = convolution_in(d);
    d->type = vyre_operand(d, 0)->type;
    d->shape = (struct vyre_shape){2 + c.rank, {c.batches}};
    for (int axis = 0; axis < c.rank; axis++)
        d->shape.dims[1 + axis] = c.axes[axis].lengths[VYRE_CONV_Y];
    d->shape.dims[1 + c.rank] = c.groups * c.outputs;
    return true;
}
