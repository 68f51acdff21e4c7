// Shorthand for parameters and elementwise operations, with literals settled and shapes broadcast.
#include "ir/builder/emit.h"
#include "ir/builder/literals.h"

vyre_value vyre_param_buffer(vyre_builder *b, const char *name, vyre_access access, vyre_type type,
                             const struct vyre_shape *shape) {
    return vyre_emit_shaped(
        b, (struct vyre_operation){.op = VYRE_OP_BUFFER, .type = type, .name = name},
        &(int64_t){access}, shape);
}

vyre_value vyre_param_scalar(vyre_builder *b, const char *name, vyre_type type,
                             const vyre_cell *fallback) {
    return VYRE_EMIT(b, .op = VYRE_OP_SCALAR, .type = type, .name = name,
                     .attributes = (const int64_t *)fallback, .attribute_count = fallback != NULL);
}

vyre_value vyre_broadcast(vyre_builder *b, vyre_value x, const struct vyre_shape *shape) {
    if (vyre_shape_equal(vyre_shape_of(b, x), shape))
        return x;
    return vyre_emit_shaped(b, (struct vyre_operation){.op = VYRE_OP_BROADCAST, VYRE_VALUES(x)},
                            NULL, shape);
}

static void broadcast_all(vyre_builder *b, vyre_opcode op, vyre_value *xs, size_t count) {
    struct vyre_shape shape = vyre_single;
    for (size_t i = 0; i < count; i++) {
        if (vyre_shape_unify(&shape, vyre_shape_of(b, xs[i]), &shape))
            continue;
        // Of the earlier operands, name one that this does not agree with.
        size_t other =
            i == 2 && vyre_shape_unify(vyre_shape_of(b, xs[0]), vyre_shape_of(b, xs[2]), &shape);
        vyre_refuse(b, VYRE_E_SHAPE, "Make the shapes equal, or 1 where they differ.",
                    "%s: the shapes of %s and %s do not broadcast", vyre_opcode_name(op),
                    vyre_describe(b, xs[other]).text, vyre_describe(b, xs[i]).text);
        return;
    }
    // Operands of different types are not broadcast, so that the error shows them as they were
    // written.
    for (size_t i = op == VYRE_OP_WHERE ? 2 : 1; i < count; i++)
        if (vyre_type_of(b, xs[i - 1]) != vyre_type_of(b, xs[i]))
            return;
    for (size_t i = 0; i < count; i++)
        xs[i] = vyre_broadcast(b, xs[i], &shape);
}

static vyre_value elementwise(vyre_builder *b, vyre_opcode op, vyre_value *xs, size_t count) {
    if (!vyre_is_elementwise(op))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Use vyre_emit().",
                           "operation %u is not elementwise", (unsigned)op);
    size_t first = op == VYRE_OP_WHERE && count > 1;
    vyre_type type = vyre_op_has(op, VYRE_TRAIT_FLOAT_ONLY)
                         ? VYRE_F32
                         : vyre_common_type(b, xs + first, count - first);
    for (size_t i = 0; i < count; i++)
        xs[i] = vyre_settle(b, xs[i], i < first ? VYRE_BOOL : type);
    if (vyre_level_of(b) != VYRE_KERNEL)
        broadcast_all(b, op, xs, count);
    return VYRE_EMIT(b, .op = op, .operands = xs, .operand_count = count);
}

vyre_value vyre_unary(vyre_builder *b, vyre_opcode op, vyre_value x) {
    return elementwise(b, op, &x, 1);
}

vyre_value vyre_binary(vyre_builder *b, vyre_opcode op, vyre_value x, vyre_value y) {
    return elementwise(b, op, (vyre_value[]){x, y}, 2);
}

vyre_value vyre_fma(vyre_builder *b, vyre_value x, vyre_value y, vyre_value z) {
    return elementwise(b, VYRE_OP_FMA, (vyre_value[]){x, y, z}, 3);
}

vyre_value vyre_where(vyre_builder *b, vyre_value condition, vyre_value x, vyre_value y) {
    return elementwise(b, VYRE_OP_WHERE, (vyre_value[]){condition, x, y}, 3);
}

vyre_value vyre_cast(vyre_builder *b, vyre_type type, vyre_value x) {
    if (!vyre_is_literal(x) && vyre_type_of(b, x) == type && !vyre_type_is_half(type) &&
        vyre_level_of(b) == VYRE_TENSOR)
        return x;
    return VYRE_EMIT(b, .op = VYRE_OP_CAST, .type = type, VYRE_VALUES(x));
}

vyre_value vyre_bitcast(vyre_builder *b, vyre_type type, vyre_value x) {
    // An integer literal spells the bits.
    if (vyre_type_of(b, x) == VYRE_U32)
        x = vyre_settle(b, x, vyre_bits_type(type));
    return VYRE_EMIT(b, .op = VYRE_OP_BITCAST, .type = type, VYRE_VALUES(x));
}
