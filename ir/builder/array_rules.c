// Rules for operations on whole arrays.
#include "ir/builder/rules.h"

#include <inttypes.h>

// The result starts out like operand 0.
static bool from_array(struct vyre_draft *d, unsigned classes) {
    d->type = vyre_operand(d, 0)->type;
    d->shape = *vyre_operand(d, 0)->shape;
    return vyre_need_value(d, 0, classes);
}

static bool need_axis(struct vyre_draft *d, int64_t axis) {
    return (axis >= 0 && axis < d->shape.rank) ||
           vyre_reject(d, VYRE_E_SHAPE, "Use an axis that the array has.",
                       "%s has no axis %" PRId64, vyre_shape_phrase(d->type, &d->shape).text, axis);
}

// The attributes are an axis of operand 0, and then flags.
static bool along_axis(struct vyre_draft *d, unsigned classes, size_t flags) {
    if (!from_array(d, classes) || !vyre_need_attrs(d, 1 + flags) || !need_axis(d, d->attrs[0]))
        return false;
    for (size_t i = 1; i <= flags; i++)
        if (d->attrs[i] != 0 && d->attrs[i] != 1)
            return vyre_reject(d, VYRE_E_PROGRAM, "Use 0 or 1.", "a flag is %" PRId64, d->attrs[i]);
    return true;
}

static bool cannot_become(struct vyre_draft *d) {
    return vyre_reject(d, VYRE_E_SHAPE, VYRE_FIX_SHAPES, "%s cannot take the shape %s",
                       VYRE_OPERAND_TEXT(d, 0), vyre_shape_phrase(VYRE_VOID, &d->shape).text);
}

static bool is_size(int64_t n) {
    return n >= 0 && n <= VYRE_MAX_ELEMENTS;
}

bool vyre_rule_iota(struct vyre_draft *d) {
    return vyre_need_typed(d) && vyre_read_dims(d, 1) && need_axis(d, d->attrs[0]);
}

bool vyre_rule_broadcast(struct vyre_draft *d) {
    if (!from_array(d, VYRE_ANY_TYPE) || !vyre_read_dims(d, 0))
        return false;
    const struct vyre_shape *from = vyre_operand(d, 0)->shape;
    struct vyre_shape joint;
    bool fits = vyre_shape_unify(from, &d->shape, &joint) && vyre_shape_equal(&joint, &d->shape);
    // A block can broadcast only single values.
    return (fits && (d->b->body.level == VYRE_TENSOR || from->rank == 0)) || cannot_become(d);
}

bool vyre_rule_reduce(struct vyre_draft *d) {
    bool in_parts = d->b->is_compiler && d->attr_count == 4;
    if (!(in_parts || vyre_need_attrs(d, 3)) || !vyre_need_reducer(d) ||
        !from_array(d, VYRE_ANY_TYPE) || !need_axis(d, d->attrs[1]))
        return false;
    if (d->attrs[2] <= d->attrs[1] || d->attrs[2] > d->shape.rank)
        return vyre_reject(d, VYRE_E_SHAPE, "Use axes that the array has.",
                           "%s has no axes %" PRId64 "..%" PRId64, VYRE_OPERAND_TEXT(d, 0),
                           d->attrs[1], d->attrs[2]);
    for (int64_t axis = d->attrs[1]; axis < d->attrs[2]; axis++) {
        if (!d->shape.dims[axis] && d->attrs[0] != VYRE_OP_ADD && d->attrs[0] != VYRE_OP_MUL)
            return vyre_reject(d, VYRE_E_SHAPE, "Give it at least one element along that axis.",
                               "axis %" PRId64 " of %s is empty, and has no %s", axis,
                               VYRE_OPERAND_TEXT(d, 0), vyre_opcode_name((unsigned)d->attrs[0]));
        d->shape.dims[axis] = 1;
    }
    if (in_parts) {
        int64_t length =
            vyre_shape_span(vyre_operand(d, 0)->shape, (int)d->attrs[1], (int)d->attrs[2]);
        d->shape.dims[d->attrs[1]] = (length + d->attrs[3] - 1) / d->attrs[3];
    }
    if (d->b->body.level == VYRE_BLOCK)
        d->shape = vyre_single;
    return true;
}

bool vyre_rule_reshape(struct vyre_draft *d) {
    return from_array(d, VYRE_ANY_TYPE) && vyre_read_dims(d, 0) &&
           (vyre_shape_count(&d->shape) == vyre_shape_count(vyre_operand(d, 0)->shape) ||
            cannot_become(d));
}

bool vyre_rule_transpose(struct vyre_draft *d) {
    if (!from_array(d, VYRE_ANY_TYPE) || !vyre_need_attrs(d, (size_t)d->shape.rank))
        return false;
    unsigned seen = 0;
    for (int i = 0; i < d->shape.rank; i++) {
        if (!need_axis(d, d->attrs[i]))
            return false;
        if (seen >> d->attrs[i] & 1)
            return vyre_reject(d, VYRE_E_SHAPE, "List each axis once.",
                               "axis %" PRId64 " of %s is listed twice", d->attrs[i],
                               VYRE_OPERAND_TEXT(d, 0));
        seen |= 1U << d->attrs[i];
    }
    for (int i = 0; i < d->shape.rank; i++)
        d->shape.dims[i] = vyre_operand(d, 0)->shape->dims[d->attrs[i]];
    return true;
}

static bool slice_fits(int64_t start, int64_t step, int64_t count, int64_t length) {
    if (count == 0)
        return true;
    if (!is_size(count) || start < 0 || start >= length || step == 0)
        return false;
    if (count == 1)
        return true;
    return step > -length && step < length && start + (count - 1) * step >= 0 &&
           start + (count - 1) * step < length;
}

bool vyre_rule_slice(struct vyre_draft *d) {
    if (!from_array(d, VYRE_ANY_TYPE) || !vyre_need_attrs(d, 3 * (size_t)d->shape.rank))
        return false;
    const int64_t *run = d->attrs;
    for (int axis = 0; axis < d->shape.rank; axis++, run += 3) {
        if (!slice_fits(run[0], run[1], run[2], d->shape.dims[axis]))
            return vyre_reject(d, VYRE_E_SHAPE, "Keep the slice inside the array.",
                               "axis %d of %s has no %" PRId64 " elements from %" PRId64
                               " in steps of %" PRId64,
                               axis, VYRE_OPERAND_TEXT(d, 0), run[2], run[0], run[1]);
        d->shape.dims[axis] = run[2];
    }
    return true;
}

bool vyre_rule_pad(struct vyre_draft *d) {
    if (!from_array(d, VYRE_ANY_TYPE) || !vyre_need_single(d, 1, VYRE_ANY_TYPE) ||
        !vyre_need_same_type(d, 0, 1) || !vyre_need_attrs(d, 3 * (size_t)d->shape.rank))
        return false;
    const int64_t *pad = d->attrs;
    for (int axis = 0; axis < d->shape.rank; axis++, pad += 3) {
        if (!is_size(pad[0]) || !is_size(pad[1]) || !is_size(pad[2]))
            return vyre_reject(d, VYRE_E_SHAPE, "Use counts from 0 to 2147483647.",
                               "axis %d of %s cannot be padded by (%" PRId64 ", %" PRId64
                               ", %" PRId64 ")",
                               axis, VYRE_OPERAND_TEXT(d, 0), pad[0], pad[1], pad[2]);
        int64_t length = d->shape.dims[axis];
        d->shape.dims[axis] = pad[0] + length + (length ? length - 1 : 0) * pad[2] + pad[1];
    }
    return true;
}

bool vyre_rule_concat(struct vyre_draft *d) {
    if (!along_axis(d, VYRE_ANY_TYPE, 0) || !vyre_need_same_type(d, 0, 1))
        return false;
    const struct vyre_shape *second = vyre_operand(d, 1)->shape;
    struct vyre_shape expected = d->shape;
    expected.dims[d->attrs[0]] = second->dims[d->attrs[0]];
    d->shape.dims[d->attrs[0]] += second->dims[d->attrs[0]];
    return vyre_shape_equal(&expected, second) || vyre_mismatch(d, 1, "differ on another axis");
}

bool vyre_rule_update_slice(struct vyre_draft *d) {
    if (!from_array(d, VYRE_ANY_TYPE) || !vyre_need_same_type(d, 0, 1) || !vyre_need_attrs(d, 0))
        return false;
    const struct vyre_shape *update = vyre_operand(d, 1)->shape;
    if (update->rank != d->shape.rank || d->arg_count != 2 + (size_t)update->rank)
        return vyre_mismatch(d, 1, "need the same number of axes, and a start for each");
    for (int axis = 0; axis < update->rank; axis++) {
        if (update->dims[axis] > d->shape.dims[axis])
            return vyre_mismatch(d, 1, "do not fit: the update is larger");
        if (!vyre_need_single(d, 2 + (size_t)axis, VYRE_INTS))
            return false;
    }
    return true;
}

bool vyre_rule_gather(struct vyre_draft *d) {
    if (!along_axis(d, VYRE_ANY_TYPE, 0) || !vyre_need_value(d, 1, VYRE_INTS))
        return false;
    const struct vyre_shape *x = vyre_operand(d, 0)->shape, *index = vyre_operand(d, 1)->shape;
    if (x->rank - 1 + index->rank > VYRE_MAX_RANK)
        return vyre_reject(d, VYRE_E_LIMIT, "Merge some axes.",
                           "%s at %s would be past the limit of %d axes", VYRE_OPERAND_TEXT(d, 0),
                           VYRE_OPERAND_TEXT(d, 1), VYRE_MAX_RANK);
    d->shape.rank = (int)d->attrs[0];
    for (int i = 0; i < index->rank; i++)
        d->shape.dims[d->shape.rank++] = index->dims[i];
    for (int i = (int)d->attrs[0] + 1; i < x->rank; i++)
        d->shape.dims[d->shape.rank++] = x->dims[i];
    return true;
}

bool vyre_rule_scatter(struct vyre_draft *d) {
    if (!vyre_rule_gather(d) || !vyre_need_same_type(d, 0, 2))
        return false;
    if (!vyre_shape_equal(&d->shape, vyre_operand(d, 2)->shape))
        return vyre_reject(d, VYRE_E_SHAPE, "Shape the updates as a gather's result would be.",
                           "%s at %s takes updates of shape %s, not %s", VYRE_OPERAND_TEXT(d, 0),
                           VYRE_OPERAND_TEXT(d, 1), vyre_shape_phrase(VYRE_VOID, &d->shape).text,
                           VYRE_OPERAND_TEXT(d, 2));
    return from_array(d, VYRE_NUMBERS);
}

bool vyre_rule_cumsum(struct vyre_draft *d) {
    return along_axis(d, VYRE_NUMBERS, 2);
}

// An instruction with several results is not a value itself.
static bool has_results(struct vyre_draft *d) {
    d->type = VYRE_VOID;
    d->shape = vyre_single;
    return true;
}

bool vyre_rule_sort(struct vyre_draft *d) {
    return along_axis(d, VYRE_NUMBERS, 1) && has_results(d);
}

bool vyre_rule_matmul(struct vyre_draft *d) {
    if (!from_array(d, VYRE_NUMBERS) || !vyre_need_same_type(d, 0, 1) ||
        !(d->b->is_compiler || vyre_need_attrs(d, 0)))
        return false;
    const struct vyre_shape *right = vyre_operand(d, 1)->shape;
    int rank = d->shape.rank;
    if (rank < 2 || right->rank != rank)
        return vyre_mismatch(d, 1, "need the same number of axes, and at least two");
    struct vyre_shape expected = d->shape;
    expected.dims[rank - 2] = d->shape.dims[rank - 1];
    expected.dims[rank - 1] = d->shape.dims[rank - 1] = right->dims[rank - 1];
    return vyre_shape_equal(&expected, right) || vyre_mismatch(d, 1, "cannot be multiplied");
}

static bool check_argument(struct vyre_draft *d, const struct vyre_body *callee, size_t i) {
    const struct vyre_param *param = &callee->params[i];
    if (!d->args[i])
        return param->access == VYRE_OUT || param->has_default ||
               vyre_reject(d, VYRE_E_ARGUMENT, "Give it a value.",
                           "parameter '%s' of '%s' has no argument", param->name, callee->name);
    if (!vyre_need_value(d, i, VYRE_ANY_TYPE))
        return false;
    const struct vyre_instr *given = vyre_operand(d, i);
    bool typed = given->type == param->type;
    return (typed && vyre_shape_count(given->shape) == vyre_shape_count(param->shape)) ||
           vyre_reject(d, typed ? VYRE_E_SHAPE : VYRE_E_TYPE, "Cast or reshape the argument.",
                       "parameter '%s' of '%s' is %s, but was given %s", param->name, callee->name,
                       vyre_shape_phrase(param->type, param->shape).text, VYRE_OPERAND_TEXT(d, i));
}

// A tensor body is planned afresh for each call, and by recursion, so both need a bound.
static bool count_tensor_call(struct vyre_draft *d, const struct vyre_body *callee) {
    struct vyre_body *body = &d->b->body;
    body->has_checks |= callee->has_checks;
    body->called_count += callee->count + callee->called_count;
    if (body->call_depth <= callee->call_depth)
        body->call_depth = callee->call_depth + 1;
    return (body->call_depth <= VYRE_MAX_CALL_DEPTH &&
            body->called_count <= VYRE_MAX_INSTRUCTIONS) ||
           vyre_reject(d, VYRE_E_LIMIT, "Merge or split the programs.",
                       "calls of tensor programs are past the limit of %d deep or %d instructions",
                       VYRE_MAX_CALL_DEPTH, VYRE_MAX_INSTRUCTIONS);
}

bool vyre_rule_call(struct vyre_draft *d) {
    bool fills = d->attr_count == 2 && d->attrs[1] == 1;
    if (!fills && !vyre_need_attrs(d, 1))
        return false;
    if (d->attrs[0] < 0 || d->attrs[0] >= d->b->callees.count)
        return vyre_reject(d, VYRE_E_PROGRAM, "Call a body that comes before this one.",
                           "body %" PRId64 " does not exist", d->attrs[0]);
    const struct vyre_body *callee = &d->b->callees.items[d->attrs[0]];
    if (d->arg_count != callee->param_count)
        return vyre_reject(d, VYRE_E_ARGUMENT, "Give one argument for each parameter.",
                           "'%s' takes %u arguments, not %zu", callee->name, callee->param_count,
                           d->arg_count);
    for (size_t i = 0; i < d->arg_count; i++)
        if (!check_argument(d, callee, i))
            return false;
    return (callee->level != VYRE_TENSOR || count_tensor_call(d, callee)) && has_results(d);
}

bool vyre_rule_result(struct vyre_draft *d) {
    if (!vyre_need_attrs(d, 1))
        return false;
    const struct vyre_instr *from = vyre_operand(d, 0);
    int64_t index = d->attrs[0];
    if (from->op == VYRE_OP_SORT && (index == 0 || index == 1)) {
        d->type = index ? VYRE_I32 : vyre_type_of(d->b, from->args[0]);
        d->shape = *vyre_shape_of(d->b, from->args[0]);
        return true;
    }
    if (from->op == VYRE_OP_CALL && index >= 0 && index < from->arg_count) {
        const struct vyre_param *param = &d->b->callees.items[from->attrs[0]].params[index];
        d->type = param->type;
        d->shape = *param->shape;
        if (vyre_is_written(param->access))
            return true;
    }
    return vyre_reject(d, VYRE_E_PROGRAM,
                       "Name a result of a sort, or a buffer that a call writes.",
                       "'%s' has no result %" PRId64, vyre_opcode_name(from->op), index);
}

bool vyre_rule_assign(struct vyre_draft *d) {
    return vyre_need_writable(d, 0, false) && vyre_need_same_type(d, 0, 1) &&
           vyre_need_same_shape(d, 0, 1) && vyre_rule_marker(d);
}

bool vyre_rule_check(struct vyre_draft *d) {
    bool has_index = d->arg_count > 1;
    if (!vyre_need_value(d, 0, VYRE_BOOLS) ||
        !vyre_need_attrs(d, has_index ? 2 + (d->attr_count > 2) : 0))
        return false;
    if (has_index && (!vyre_need_value(d, 1, VYRE_INTS) || !vyre_need_same_shape(d, 0, 1)))
        return false;
    d->type = VYRE_VOID;
    d->b->body.has_checks = true;
    return true;
}
