// Merges chains of transposes and reshapes.
#include "ir/prepare/views.h"

#include <string.h>

// Axes of a transpose that were neighbours before it too, taken as one.
struct axis_run {
    int64_t length, stride;
};

// Lists a transpose's runs, innermost first.
static void find_runs(const vyre_builder *b, const struct vyre_instr *transpose,
                      struct axis_run *runs) {
    const struct vyre_shape *from = vyre_shape_of(b, transpose->args[0]);
    int count = 0;
    for (int i = from->rank - 1; i >= 0; i--) {
        int axis = (int)transpose->attrs[i];
        struct axis_run run = {from->dims[axis], vyre_shape_span(from, axis + 1, from->rank)};
        if (count && runs[count - 1].length * runs[count - 1].stride == run.stride)
            runs[count - 1].length *= run.length;
        else if (run.length > 1)
            runs[count++] = run;
    }
}

bool vyre_find_axis_order(const vyre_builder *b, vyre_value x, struct vyre_axis_order *order) {
    const struct vyre_instr *transpose = vyre_instr_of(b, vyre_unshaped(b->instrs.items, x));
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    if (transpose->op != VYRE_OP_TRANSPOSE || vyre_shape_count(shape) == 0)
        return false;
    struct axis_run runs[VYRE_MAX_RANK] = {{0}}, *run = runs;
    find_runs(b, transpose, runs);
    int64_t strides[VYRE_MAX_RANK] = {0};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t length = shape->dims[axis];
        if (length == 1)
            continue;
        if (run->length % length)
            return false;
        strides[axis] = run->stride;
        *run = (struct axis_run){run->length / length, run->stride * length};
        run += run->length == 1;
    }
    // An insertion sort. An axis of length 1 stays behind the one before it.
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!strides[axis])
            strides[axis] = axis ? strides[axis - 1] : INT64_MAX;
        int at = axis;
        for (; at > 0 && strides[order->axes[at - 1]] < strides[axis]; at--)
            order->axes[at] = order->axes[at - 1];
        order->axes[at] = axis;
    }
    return true;
}

static void join_transposes(vyre_builder *b, struct vyre_view *view) {
    struct vyre_axis_order order = {{0}};
    if (view->op != VYRE_OP_TRANSPOSE || !vyre_find_axis_order(b, view->operand, &order))
        return;
    const struct vyre_shape *shape = vyre_shape_of(b, view->operand);
    struct vyre_axis_order inverse = vyre_inverse_order(order, shape->rank);
    struct vyre_shape stored = *shape;
    for (int i = 0; i < shape->rank; i++) {
        stored.dims[i] = shape->dims[order.axes[i]];
        view->attrs[i] = inverse.axes[view->attrs[i]];
    }
    vyre_value base = vyre_instr_of(b, vyre_unshaped(b->instrs.items, view->operand))->args[0];
    view->operand = vyre_reshape(b, base, &stored);
}

// Whether a view leaves all the elements in their order, so that it can be a RESHAPE to `*shape`.
static bool only_reshapes(const vyre_builder *b, const struct vyre_view *view,
                          struct vyre_shape *shape) {
    const struct vyre_shape *from = vyre_shape_of(b, view->operand);
    const int64_t *attrs = view->attrs;
    *shape = *from;
    if (view->op == VYRE_OP_RESHAPE || view->op == VYRE_OP_BROADCAST) {
        shape->rank = (int)view->attr_count;
        for (int i = 0; i < shape->rank; i++)
            shape->dims[i] = attrs[i];
        return vyre_shape_count(shape) == vyre_shape_count(from);
    }
    bool in_order = true;
    for (int64_t i = 0, last = -1; i < from->rank; i++) {
        if (view->op == VYRE_OP_SLICE) {
            in_order &=
                attrs[3 * i + 2] == from->dims[i] && (attrs[3 * i + 1] == 1 || from->dims[i] == 1);
        } else if ((shape->dims[i] = from->dims[attrs[i]]) > 1) {
            in_order &= attrs[i] > last;
            last = attrs[i];
        }
    }
    return in_order;
}

struct vyre_view vyre_simplest_view(vyre_builder *b, const struct vyre_operation *operation) {
    struct vyre_view view = {operation->op, operation->operands[0],
                             .attr_count = operation->attribute_count};
    for (size_t i = 0; i < view.attr_count; i++)
        view.attrs[i] = operation->attributes[i];
    join_transposes(b, &view);
    struct vyre_shape shape;
    if (vyre_failed(b) || !only_reshapes(b, &view, &shape))
        return view;
    view.operand = vyre_unshaped(b->instrs.items, view.operand);
    view.op =
        vyre_shape_equal(&shape, vyre_shape_of(b, view.operand)) ? VYRE_OP_NONE : VYRE_OP_RESHAPE;
    view.attr_count = (size_t)shape.rank;
    memcpy(view.attrs, shape.dims, sizeof shape.dims);
    return view;
}
