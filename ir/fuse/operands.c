// Readies a matrix product's operands, and turns a product with a vector into a reduction.
#include "ir/fuse/rewrite.h"
#include "ir/scalar.h"

enum { MOST_VIEWS = 8 };

static bool derive_exactness(const struct vyre_rewriter *r, const struct vyre_instr *instr) {
    const bool *exact = r->exact.items;
    if (!vyre_type_is_half(instr->type))
        return true;
    switch (instr->op) {
    case VYRE_OP_BUFFER:
    case VYRE_OP_RESULT:
    case VYRE_OP_UPDATE_SLICE:
    case VYRE_OP_CAST:
    case VYRE_OP_BITCAST:
        return true;
    case VYRE_OP_CONST:
        return vyre_as_stored(instr->type, (vyre_cell)instr->attrs[0]) ==
               (vyre_cell)instr->attrs[0];
    case VYRE_OP_PAD:
    case VYRE_OP_CONCAT:
        return exact[instr->args[0]] && exact[instr->args[1]];
    case VYRE_OP_GATHER:
    case VYRE_OP_DETACH:
        return exact[instr->args[0]];
    default:
        return vyre_is_view(instr->op) && exact[instr->args[0]];
    }
}

bool vyre_is_exact(struct vyre_rewriter *r, vyre_value x) {
    while (r->exact.count <= x) {
        bool exact = derive_exactness(r, vyre_instr_of(r->b, r->exact.count));
        if (!VYRE_PUSH(r->arena, &r->exact, exact))
            return vyre_exhausted(r->b);
    }
    return r->exact.items[x];
}

// Rounds beneath any views, where the kernel that computes the values can do it as it stores them.
static vyre_value rounded(struct vyre_rewriter *r, vyre_value x) {
    if (vyre_is_exact(r, x))
        return x;
    vyre_value views[MOST_VIEWS];
    unsigned count = 0;
    for (; count < MOST_VIEWS && vyre_is_view(vyre_instr_of(r->b, x)->op); count++) {
        views[count] = x;
        x = vyre_instr_of(r->b, x)->args[0];
    }
    x = vyre_cast(r->b, vyre_type_of(r->b, x), x);
    while (count--) {
        struct vyre_operation view = vyre_operation_of(vyre_instr_of(r->b, views[count]));
        view.operands = (vyre_value[]){x};
        x = vyre_emit(r->b, &view);
    }
    return x;
}

bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x) {
    for (unsigned i = 0; i < MOST_VIEWS; i++, x = instrs[x].args[0]) {
        const struct vyre_instr *instr = &instrs[x];
        int last = instr->shape->rank - 1;
        if (instr->op == VYRE_OP_TRANSPOSE && instr->attrs[last] != last)
            return true;
        if (!vyre_is_view(instr->op) && instr->op != VYRE_OP_CAST)
            break;
    }
    return false;
}

// The vector meets one of the matrix's last two axes. The sum runs along or across the rows as they
// lie in memory, so that the matrix is read once and in order.
static vyre_value times_vector(struct vyre_rewriter *r, vyre_value matrix, vyre_value vector,
                               bool meets_last) {
    vyre_builder *b = r->b;
    int last = vyre_shape_of(b, matrix)->rank - 1;
    if (vyre_is_transposed(b->instrs.items, matrix)) {
        int axes[] = {0, 1, 2, 3, 4, 5, 6, 7};
        axes[last - 1] = last;
        axes[last] = last - 1;
        matrix = vyre_transpose(b, matrix, axes);
        meets_last = !meets_last;
    }
    struct vyre_shape shape = *vyre_shape_of(b, matrix), line = shape;
    int axis = meets_last ? last : last - 1;
    line.dims[meets_last ? last - 1 : last] = 1;
    vyre_value terms = vyre_mul(b, matrix, vyre_reshape(b, vector, &line));
    return vyre_rewrite_reduction(
        r, VYRE_OP_ADD, terms, vyre_domain_of(&shape, (int64_t[]){VYRE_OP_ADD, axis, axis + 1}, 3));
}

vyre_value vyre_rewrite_product(struct vyre_rewriter *r, vyre_value x, vyre_value y) {
    vyre_builder *b = r->b;
    x = rounded(r, x);
    y = rounded(r, y);
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    int last = vyre_shape_of(b, x)->rank - 1;
    if (vyre_shape_of(b, x)->dims[last - 1] == 1)
        return times_vector(r, y, x, false);
    if (vyre_shape_of(b, y)->dims[last] == 1)
        return times_vector(r, x, y, true);
    return VYRE_EMIT(b, .op = VYRE_OP_MATMUL, VYRE_VALUES(x, y));
}
