// Tracks which 16-bit values need no rounding, and rounds the others.
#include "ir/prepare/rewriter.h"

#include "ir/scalar.h"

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

// The cast goes beneath any views, so that the kernel that computes the values can round them as it
// stores them.
vyre_value vyre_rounded(struct vyre_rewriter *r, vyre_value x) {
    if (vyre_is_exact(r, x))
        return x;
    vyre_value views[VYRE_MOST_VIEWS];
    unsigned count = 0;
    for (; count < VYRE_MOST_VIEWS && vyre_is_view(vyre_instr_of(r->b, x)->op); count++) {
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

vyre_value vyre_padded_to(vyre_builder *b, vyre_value x, int axis, int64_t length) {
    struct vyre_padding padding[VYRE_MAX_RANK] = {{0}};
    padding[axis].after = length - vyre_shape_of(b, x)->dims[axis];
    return padding[axis].after ? vyre_pad(b, x, padding, vyre_int(b, 0)) : x;
}
