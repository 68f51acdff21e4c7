// Moves transposes from the operands of an operation to its result.
//
// The work is then done in the order in which the data lies. A transpose moves on until it meets
// its inverse, or a kernel that reads it in place. So the activations between two convolutions stay
// channels last, and what follows a matmul can join its kernel.
#include "ir/prepare/transposes.h"

#include "ir/prepare/rewrites.h"
#include "ir/prepare/views.h"

#include <string.h>

bool vyre_commutes_with_transposes(unsigned op) {
    return vyre_is_elementwise(op) || op == VYRE_OP_REDUCE || op == VYRE_OP_SLICE ||
           op == VYRE_OP_PAD || op == VYRE_OP_CONCAT || op == VYRE_OP_GATHER;
}

static bool derive_order(const struct vyre_rewriter *r, const struct vyre_instr *instr) {
    if (!vyre_is_elementwise(instr->op) && !vyre_is_view(instr->op))
        return instr->op != VYRE_OP_IOTA;
    bool any = false;
    for (unsigned i = 0; instr->op != VYRE_OP_BROADCAST && i < instr->arg_count; i++)
        any |= r->has_order.items[instr->args[i]];
    return any;
}

// What is made of broadcasts and positions alone costs the same in any order.
static bool has_order(struct vyre_rewriter *r, vyre_value x) {
    while (r->has_order.count <= x) {
        bool has = derive_order(r, vyre_instr_of(r->b, r->has_order.count));
        if (!VYRE_PUSH(r->arena, &r->has_order, has))
            return vyre_exhausted(r->b);
    }
    return r->has_order.items[x];
}

// Finds the order of the first operand that is a transpose. False if too few others have it.
static bool choose_order(struct vyre_rewriter *r, const vyre_value *xs, unsigned count,
                         bool wins_ties, struct vyre_axis_order *chosen) {
    unsigned agree = 0, differ = 0;
    for (unsigned i = 0; i < count; i++) {
        struct vyre_axis_order order = {{0}};
        if (!has_order(r, xs[i]))
            continue;
        if (vyre_find_axis_order(r->b, xs[i], &order) &&
            (!agree || memcmp(&order, chosen, sizeof order) == 0)) {
            *chosen = order;
            agree++;
        } else {
            differ++;
        }
    }
    return agree && agree + wins_ties > differ;
}

static struct vyre_shape reordered_shape(const struct vyre_shape *shape,
                                         struct vyre_axis_order order) {
    struct vyre_shape result = *shape;
    for (int i = 0; i < shape->rank; i++)
        result.dims[i] = shape->dims[order.axes[i]];
    return result;
}

// A broadcast or a position stays one, which is how fusion knows it.
static vyre_value reordered(vyre_builder *b, vyre_value x, struct vyre_axis_order order) {
    struct vyre_instr instr = *vyre_instr_of(b, x);
    struct vyre_shape shape = reordered_shape(instr.shape, order);
    if (instr.op == VYRE_OP_IOTA)
        return vyre_iota(b, instr.type, &shape,
                         vyre_inverse_order(order, shape.rank).axes[instr.attrs[0]]);
    if (instr.op != VYRE_OP_BROADCAST)
        return vyre_transpose(b, x, order.axes);
    const struct vyre_shape *from = vyre_shape_of(b, instr.args[0]);
    struct vyre_shape full = shape;
    for (int i = 0, lacking = shape.rank - from->rank; i < shape.rank; i++)
        full.dims[i] = i < lacking ? 1 : from->dims[i - lacking];
    x = vyre_transpose(b, vyre_reshape(b, instr.args[0], &full), order.axes);
    return vyre_broadcast(b, x, &shape);
}

// The axes may no longer be neighbours. Each run of them is reduced by itself, outermost first.
static vyre_value reduce(struct vyre_rewriter *r, const int64_t *attrs, vyre_value x,
                         struct vyre_axis_order order) {
    struct vyre_shape shape = *vyre_shape_of(r->b, x);
    for (int first = 0, end = 0; first < shape.rank; first = ++end) {
        while (end < shape.rank && (shape.dims[end] == 1 ||
                                    (order.axes[end] >= attrs[1] && order.axes[end] < attrs[2])))
            end++;
        struct vyre_domain d = vyre_domain_of(&shape, (int64_t[]){attrs[0], first, end}, 3);
        if (d.length > 1)
            x = vyre_rewrite_reduction(r, (vyre_opcode)attrs[0], x, d);
        for (int axis = first; axis < end; axis++)
            shape.dims[axis] = 1;
    }
    return x;
}

// The order of a gather's result, in which the index's axes take the place of the table's `axis`.
static struct vyre_axis_order gathered_order(struct vyre_axis_order order, int rank, int axis,
                                             int index_rank) {
    struct vyre_axis_order result = {{0}};
    for (int i = 0, count = 0; i < rank; i++) {
        int from = order.axes[i];
        for (int j = 0; j < (from == axis ? index_rank : 1); j++)
            result.axes[count++] = from > axis ? from + index_rank - 1 : from + j;
    }
    return result;
}

vyre_value vyre_sink_transposes(struct vyre_rewriter *r, const struct vyre_instr *instr,
                                const vyre_value *xs, bool wins_ties) {
    vyre_builder *b = r->b;
    unsigned op = instr->op;
    unsigned arrays = vyre_is_elementwise(op) || op == VYRE_OP_CONCAT ? instr->arg_count : 1;
    struct vyre_axis_order order;
    if (!vyre_commutes_with_transposes(op) || !choose_order(r, xs, arrays, wins_ties, &order))
        return VYRE_NO_VALUE;

    int rank = vyre_shape_of(b, xs[0])->rank;
    vyre_value operands[3] = {0};
    int64_t attrs[3 * VYRE_MAX_RANK] = {0};
    for (unsigned i = 0; i < instr->arg_count; i++)
        operands[i] = i < arrays ? reordered(b, xs[i], order) : xs[i];
    for (int i = 0; (op == VYRE_OP_SLICE || op == VYRE_OP_PAD) && i < 3 * rank; i++)
        attrs[i] = instr->attrs[3 * order.axes[i / 3] + i % 3];
    if (op == VYRE_OP_CONCAT || op == VYRE_OP_GATHER)
        attrs[0] = vyre_inverse_order(order, rank).axes[instr->attrs[0]];

    vyre_value y =
        op == VYRE_OP_REDUCE
            ? reduce(r, instr->attrs, operands[0], order)
            : vyre_emit(b, &(struct vyre_operation){op, instr->type, operands, instr->arg_count,
                                                    attrs, instr->attr_count});
    if (op == VYRE_OP_GATHER)
        order = gathered_order(order, rank, (int)instr->attrs[0], vyre_shape_of(b, xs[1])->rank);
    struct vyre_shape shape = reordered_shape(instr->shape, order);
    return vyre_transpose(b, vyre_reshape(b, y, &shape),
                          vyre_inverse_order(order, shape.rank).axes);
}

vyre_value vyre_rewrite_reshape(vyre_builder *b, vyre_value x, const struct vyre_shape *shape) {
    enum { FAR_APART = 16, MANY = 1 << 16 }; // In elements.
    vyre_value y = vyre_reshape(b, x, shape);
    struct vyre_axis_order order;
    if (vyre_failed(b) || vyre_shape_count(shape) < MANY || !vyre_find_axis_order(b, x, &order) ||
        vyre_find_axis_order(b, y, &order) ||
        vyre_stride_along(b->instrs.items, y, shape->rank - 1) < FAR_APART)
        return y;
    return vyre_reshape(b, vyre_stored_copy(b, x), shape);
}
