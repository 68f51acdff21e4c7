// Shorthand for the operations on whole arrays.
#include "ir/builder/arrays.h"

#include "ir/builder/bodies.h"
#include "ir/builder/emit.h"
#include "ir/builder/literals.h"

#include <inttypes.h>

int vyre_axis(vyre_builder *b, vyre_value x, int64_t axis) {
    int rank = vyre_shape_of(b, x)->rank;
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    vyre_refuse(b, VYRE_E_SHAPE, "Use an axis that the array has.", "%s has no axis %" PRId64,
                vyre_describe(b, x).text, axis);
    return 0;
}

vyre_value vyre_iota(vyre_builder *b, vyre_type type, const struct vyre_shape *shape, int axis) {
    int64_t lead = axis < 0 && shape && axis >= -shape->rank ? axis + shape->rank : axis;
    return vyre_emit_shaped(b, (struct vyre_operation){.op = VYRE_OP_IOTA, .type = type}, &lead,
                            shape);
}

vyre_value vyre_reduce(vyre_builder *b, vyre_opcode op, vyre_value x, unsigned axes) {
    int rank = vyre_shape_of(b, x)->rank;
    if (axes >> rank)
        vyre_axis(b, x, 31 - __builtin_clz(axes));
    // One instruction for each run of neighbouring axes, the innermost first.
    for (int end = rank; end > 0;) {
        int first = end;
        while (first > 0 && axes >> (first - 1) & 1)
            first--;
        if (first < end)
            x = VYRE_EMIT(b, .op = VYRE_OP_REDUCE, VYRE_VALUES(x), VYRE_ATTRS(op, first, end));
        end = first - 1;
    }
    return x;
}

// Works out a dimension of -1, if there is one and the others allow it.
static bool infer_dim(struct vyre_shape *shape, int64_t count) {
    for (int i = 0; i < shape->rank && i < VYRE_MAX_RANK; i++) {
        if (shape->dims[i] == -1) {
            shape->dims[i] = 1;
            int64_t rest = vyre_shape_count(shape);
            shape->dims[i] = rest > 0 && count % rest == 0 ? count / rest : -1;
            return shape->dims[i] >= 0;
        }
    }
    return true;
}

vyre_value vyre_reshape(vyre_builder *b, vyre_value x, const struct vyre_shape *shape) {
    struct vyre_shape to = shape ? *shape : vyre_single;
    if (!infer_dim(&to, vyre_shape_count(vyre_shape_of(b, x))) && to.rank <= VYRE_MAX_RANK)
        return vyre_refuse(b, VYRE_E_SHAPE, "Use one -1, and other sizes that divide the count.",
                           "reshape: %s cannot take the shape %s", vyre_describe(b, x).text,
                           vyre_shape_phrase(VYRE_VOID, &to).text);
    if (vyre_shape_equal(&to, vyre_shape_of(b, x)))
        return x;
    return vyre_emit_shaped(b, (struct vyre_operation){.op = VYRE_OP_RESHAPE, VYRE_VALUES(x)}, NULL,
                            &to);
}

vyre_value vyre_transpose(vyre_builder *b, vyre_value x, const int *axes) {
    int rank = vyre_shape_of(b, x)->rank;
    int64_t attrs[VYRE_MAX_RANK];
    for (int i = 0; i < rank; i++)
        attrs[i] = axes ? vyre_axis(b, x, axes[i]) : rank - 1 - i;
    return VYRE_EMIT(b, .op = VYRE_OP_TRANSPOSE, VYRE_VALUES(x), .attributes = attrs,
                     .attribute_count = (size_t)rank);
}

vyre_value vyre_slice(vyre_builder *b, vyre_value x, const struct vyre_stride *each_axis) {
    int64_t attrs[3 * VYRE_MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < vyre_shape_of(b, x)->rank; i++) {
        attrs[count++] = each_axis[i].start;
        attrs[count++] = each_axis[i].step;
        attrs[count++] = each_axis[i].count;
    }
    return VYRE_EMIT(b, .op = VYRE_OP_SLICE, VYRE_VALUES(x), .attributes = attrs,
                     .attribute_count = count);
}

vyre_value vyre_pad(vyre_builder *b, vyre_value x, const struct vyre_padding *each_axis,
                    vyre_value value) {
    int64_t attrs[3 * VYRE_MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < vyre_shape_of(b, x)->rank; i++) {
        attrs[count++] = each_axis[i].before;
        attrs[count++] = each_axis[i].after;
        attrs[count++] = each_axis[i].between;
    }
    value = vyre_settle_like(b, value, x);
    return VYRE_EMIT(b, .op = VYRE_OP_PAD, VYRE_VALUES(x, value), .attributes = attrs,
                     .attribute_count = count);
}

vyre_value vyre_concat(vyre_builder *b, vyre_value x, vyre_value y, int axis) {
    axis = vyre_axis(b, x, axis);
    return VYRE_EMIT(b, .op = VYRE_OP_CONCAT, VYRE_VALUES(x, y), VYRE_ATTRS(axis));
}

vyre_value vyre_update_slice(vyre_builder *b, vyre_value x, vyre_value update,
                             const vyre_value *each_start) {
    size_t rank = (size_t)vyre_shape_of(b, x)->rank;
    vyre_value operands[2 + VYRE_MAX_RANK] = {x, vyre_settle_like(b, update, x)};
    for (size_t i = 0; i < rank; i++)
        operands[2 + i] = each_start[i];
    return VYRE_EMIT(b, .op = VYRE_OP_UPDATE_SLICE, .operands = operands,
                     .operand_count = 2 + rank);
}

vyre_value vyre_take(vyre_builder *b, vyre_value x, vyre_value index, int axis) {
    axis = vyre_axis(b, x, axis);
    return VYRE_EMIT(b, .op = VYRE_OP_GATHER, VYRE_VALUES(x, index), VYRE_ATTRS(axis));
}

vyre_value vyre_add_at(vyre_builder *b, vyre_value x, vyre_value index, vyre_value update,
                       int axis) {
    axis = vyre_axis(b, x, axis);
    update = vyre_settle_like(b, update, x);
    return VYRE_EMIT(b, .op = VYRE_OP_SCATTER_ADD, VYRE_VALUES(x, index, update), VYRE_ATTRS(axis));
}

vyre_value vyre_cumsum(vyre_builder *b, vyre_value x, int axis, bool exclusive, bool reverse) {
    axis = vyre_axis(b, x, axis);
    return VYRE_EMIT(b, .op = VYRE_OP_CUMSUM, VYRE_VALUES(x), VYRE_ATTRS(axis, exclusive, reverse));
}

vyre_value vyre_result(vyre_builder *b, vyre_value call, size_t index) {
    return VYRE_EMIT(b, .op = VYRE_OP_RESULT, VYRE_VALUES(call), VYRE_ATTRS((int64_t)index));
}

vyre_value vyre_sort(vyre_builder *b, vyre_value x, int axis, bool descending,
                     vyre_value *indices) {
    axis = vyre_axis(b, x, axis);
    vyre_value sort =
        VYRE_EMIT(b, .op = VYRE_OP_SORT, VYRE_VALUES(x), VYRE_ATTRS(axis, descending));
    vyre_value values = vyre_result(b, sort, 0);
    if (indices)
        *indices = vyre_result(b, sort, 1);
    return values;
}

// A shape of `batch`'s axes and then those of `rows` and `columns` that are not negative.
static struct vyre_shape with_matrix(struct vyre_shape batch, int64_t rows, int64_t columns) {
    if (rows >= 0)
        batch.dims[batch.rank++] = rows;
    if (columns >= 0)
        batch.dims[batch.rank++] = columns;
    return batch;
}

static struct vyre_shape batch_of(struct vyre_shape shape) {
    shape.rank = shape.rank > 2 ? shape.rank - 2 : 0;
    return shape;
}

vyre_value vyre_matmul(vyre_builder *b, vyre_value x, vyre_value y) {
    const struct vyre_shape *left = vyre_shape_of(b, x), *right = vyre_shape_of(b, y);
    struct vyre_shape left_batch = batch_of(*left), right_batch = batch_of(*right), batch;
    if (!left->rank || !right->rank || !vyre_shape_unify(&left_batch, &right_batch, &batch) ||
        left->dims[left->rank - 1] != right->dims[right_batch.rank])
        return vyre_refuse(b, VYRE_E_SHAPE, "Multiply [.., M, K] by [.., K, N].",
                           "matmul: %s and %s cannot be multiplied", vyre_describe(b, x).text,
                           vyre_describe(b, y).text);
    int64_t k = left->dims[left->rank - 1];
    int64_t m = left->rank > 1 ? left->dims[left->rank - 2] : 1;
    int64_t n = right->rank > 1 ? right->dims[right->rank - 1] : 1;
    struct vyre_shape result =
        with_matrix(batch, left->rank > 1 ? m : -1, right->rank > 1 ? n : -1);

    if (right->rank == 1)
        y = vyre_reshape(b, y, VYRE_SHAPE(k, 1));
    if (right->rank <= 2) {
        // A batch of left operands against one matrix is one taller matmul.
        x = vyre_reshape(b, x, VYRE_SHAPE(vyre_shape_span(left, 0, left->rank - 1), k));
    } else {
        struct vyre_shape rows = with_matrix(batch, m, k), columns = with_matrix(batch, k, n);
        x = vyre_broadcast(b, x, &rows);
        y = vyre_broadcast(b, y, &columns);
    }
    return vyre_reshape(b, VYRE_EMIT(b, .op = VYRE_OP_MATMUL, VYRE_VALUES(x, y)), &result);
}

vyre_value vyre_detach(vyre_builder *b, vyre_value x) {
    return VYRE_EMIT(b, .op = VYRE_OP_DETACH, VYRE_VALUES(x));
}

static vyre_value emit_call(vyre_builder *b, const vyre_program *callee,
                            const vyre_value *arguments, bool fills) {
    int64_t attrs[] = {vyre_add_body(b, callee), 1};
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    const struct vyre_body *body = vyre_entry(callee);
    vyre_value *operands = VYRE_NEW(&b->scratch, vyre_value, body->param_count);
    if (!operands)
        return vyre_exhausted(b);
    for (uint32_t i = 0; i < body->param_count; i++)
        operands[i] = vyre_settle(b, arguments[i], body->params[i].type);
    return VYRE_EMIT(b, .op = VYRE_OP_CALL, .operands = operands,
                     .operand_count = body->param_count, .attributes = attrs,
                     .attribute_count = 1 + fills);
}

vyre_value vyre_call(vyre_builder *b, const vyre_program *callee, const vyre_value *arguments) {
    return emit_call(b, callee, arguments, false);
}

vyre_value vyre_call_filling(vyre_builder *b, const vyre_program *callee,
                             const vyre_value *arguments) {
    return emit_call(b, callee, arguments, true);
}

void vyre_assign(vyre_builder *b, vyre_value buffer, vyre_value x) {
    x = vyre_settle_like(b, x, buffer);
    const struct vyre_shape *shape = vyre_shape_of(b, buffer);
    struct vyre_shape joint;
    // Otherwise the rule reports the two shapes.
    if (vyre_shape_unify(vyre_shape_of(b, x), shape, &joint) && vyre_shape_equal(&joint, shape))
        x = vyre_broadcast(b, x, shape);
    VYRE_EMIT(b, .op = VYRE_OP_ASSIGN, VYRE_VALUES(buffer, x));
}

void vyre_output(vyre_builder *b, const char *name, vyre_value x) {
    x = vyre_settle(b, x, VYRE_VOID);
    vyre_assign(b, vyre_param_buffer(b, name, VYRE_OUT, vyre_type_of(b, x), vyre_shape_of(b, x)),
                x);
}

void vyre_repeat_if(vyre_builder *b, vyre_value condition) {
    VYRE_EMIT(b, .op = VYRE_OP_REPEAT_IF, VYRE_VALUES(condition));
}

vyre_value vyre_slice_axis(vyre_builder *b, vyre_value x, int axis, int64_t start, int64_t count) {
    struct vyre_stride runs[VYRE_MAX_RANK];
    for (int i = 0; i < vyre_shape_of(b, x)->rank; i++)
        runs[i] = (struct vyre_stride){0, 1, vyre_shape_of(b, x)->dims[i]};
    runs[axis] = (struct vyre_stride){start, 1, count};
    return vyre_slice(b, x, runs);
}
