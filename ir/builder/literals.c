// Constants, and literals: numbers that wait for their context to give them a type.
#include "ir/builder/literals.h"

#include "ir/builder/emit.h"

#include <inttypes.h>

static vyre_value add_literal(vyre_builder *b, vyre_type type, vyre_cell cell) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    if (!VYRE_PUSH(&b->scratch, &b->literals, (struct vyre_literal){type, cell}))
        return vyre_exhausted(b);
    return (b->literals.count - 1) | VYRE_LITERAL_BIT;
}

vyre_value vyre_uint(vyre_builder *b, uint64_t value) {
    return add_literal(b, value > UINT32_MAX ? VYRE_U64 : VYRE_U32, value);
}

vyre_value vyre_int(vyre_builder *b, int64_t value) {
    if (value >= 0)
        return vyre_uint(b, (uint64_t)value);
    return add_literal(b, value < INT32_MIN ? VYRE_I64 : VYRE_I32, (vyre_cell)value);
}

vyre_value vyre_float(vyre_builder *b, double value) {
    return add_literal(b, VYRE_F32, vyre_cell_from_double(VYRE_F32, value));
}

vyre_value vyre_const(vyre_builder *b, vyre_type type, vyre_cell cell) {
    return VYRE_EMIT(b, .op = VYRE_OP_CONST, .type = type, VYRE_ATTRS((int64_t)cell));
}

vyre_value vyre_settle(vyre_builder *b, vyre_value x, vyre_type type) {
    const struct vyre_literal *literal = vyre_literal_of(b, x);
    if (!literal)
        return x;
    type = type ? type : literal->type;
    vyre_cell cell = literal->cell;
    double value = vyre_cell_to_double(literal->type, cell);
    if (vyre_type_is_float(type))
        return vyre_const(b, type, vyre_cell_from_double(type, value));
    if (literal->type == VYRE_F32)
        return vyre_refuse(b, VYRE_E_TYPE,
                           "Write an integer, or cast the other operand to a float.",
                           "the decimal %g is used where a value of type %s is needed", value,
                           vyre_type_name(type));
    if (vyre_cell_from_int(type, (int64_t)cell) != cell || vyre_cell_to_double(type, cell) != value)
        return vyre_refuse(b, VYRE_E_TYPE, "Use a type that holds it, or cast it.",
                           "%s%" PRIu64 " does not fit in %s", value < 0 ? "-" : "",
                           value < 0 ? 0 - cell : cell, vyre_type_name(type));
    return vyre_const(b, type, cell);
}

vyre_type vyre_common_type(const vyre_builder *b, const vyre_value *xs, size_t count) {
    bool decimal = false, negative = false, wide = false, large = false;
    for (size_t i = 0; i < count; i++) {
        const struct vyre_literal *literal = vyre_literal_of(b, xs[i]);
        if (!literal)
            return vyre_type_of(b, xs[i]);
        decimal |= literal->type == VYRE_F32;
        negative |= vyre_type_is_signed(literal->type);
        wide |= vyre_type_size(literal->type) == 8;
        large |= literal->type == VYRE_U32 && literal->cell > INT32_MAX;
    }
    if (decimal)
        return VYRE_F32;
    if (negative)
        return wide || large ? VYRE_I64 : VYRE_I32;
    return wide ? VYRE_U64 : VYRE_U32;
}
