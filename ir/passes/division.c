// Turns division by an extent into a multiplication.
//
// This makes a general pipeline as fast as one that is compiled for its shape. The method is
// Granlund and Montgomery's, for any 32-bit dividend.
#include "ir/base/math.h"
#include "ir/passes/passes.h"

struct reciprocal {
    vyre_value multiplier, shift;
};

// Makes an extent that is never merged with another. If two were merged because they happened to be
// equal, the pipeline would depend on the shape.
static vyre_value fresh_extent(vyre_builder *b, uint64_t value) {
    return vyre_emit_plain(b, &(struct vyre_operation){.op = (vyre_opcode)VYRE_OP_EXTENT,
                                                       .type = VYRE_U32,
                                                       VYRE_ATTRS((int64_t)value)});
}

static struct reciprocal reciprocal_of(vyre_builder *b, uint64_t divisor) {
    unsigned bits = vyre_log2_up(divisor);
    uint64_t multiplier = (((UINT64_C(1) << bits) - divisor) << 32) / divisor + 1;
    return (struct reciprocal){fresh_extent(b, multiplier), fresh_extent(b, bits - 1)};
}

static vyre_value quotient(vyre_builder *b, vyre_value x, struct reciprocal r) {
    vyre_value high = vyre_mul_high(b, x, r.multiplier);
    vyre_value halfway = vyre_add(b, high, vyre_shr(b, vyre_sub(b, x, high), vyre_u32(b, 1)));
    return vyre_shr(b, halfway, r.shift);
}

void vyre_reduce_division(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    vyre_builder *b = pass->b;
    struct reciprocal *reciprocals = VYRE_NEW(pass->arena, struct reciprocal, from->count);
    for (vyre_value x = 1; reciprocals && x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        bool divides = instr->op == VYRE_OP_DIV || instr->op == VYRE_OP_REM;
        if (!divides || !reciprocals[instr->args[1]].shift) {
            vyre_copy_instr(pass, x);
            if (instr->op == VYRE_OP_EXTENT && instr->type == VYRE_U32 && instr->attrs[0] > 1)
                reciprocals[x] = reciprocal_of(b, (uint64_t)instr->attrs[0]);
            continue;
        }
        vyre_value dividend = vyre_moved_arg(pass, x, 0), divisor = vyre_moved_arg(pass, x, 1);
        vyre_value q = quotient(b, dividend, reciprocals[instr->args[1]]);
        pass->moved[x] =
            instr->op == VYRE_OP_DIV ? q : vyre_sub(b, dividend, vyre_mul(b, q, divisor));
    }
}
