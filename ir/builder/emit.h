// Appends any one instruction to a builder.
#pragma once

#include "ir/builder/state.h"

// As vyre_emit(), but it bypasses the builder's filter, and no operand may be a literal.
vyre_value vyre_emit_plain(vyre_builder *b, const struct vyre_operation *operation);

// Emits an operation whose attributes are `lead`, if that is not NULL, and then a shape.
vyre_value vyre_emit_shaped(vyre_builder *b, struct vyre_operation operation, const int64_t *lead,
                            const struct vyre_shape *shape);

#define VYRE_VALUES(...)                     \
    .operands = (vyre_value[]){__VA_ARGS__}, \
    .operand_count = sizeof((vyre_value[]){__VA_ARGS__}) / sizeof(vyre_value)
#define VYRE_ATTRS(...)                     \
    .attributes = (int64_t[]){__VA_ARGS__}, \
    .attribute_count = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

// VYRE_EMIT(b, .op = VYRE_OP_CONCAT, VYRE_VALUES(x, y), VYRE_ATTRS(axis))
#define VYRE_EMIT(b, ...) vyre_emit(b, &(struct vyre_operation){__VA_ARGS__})

// The operation that would make `instr` again.
static inline struct vyre_operation vyre_operation_of(const struct vyre_instr *instr) {
    return (struct vyre_operation){instr->op,    instr->type,       instr->args, instr->arg_count,
                                   instr->attrs, instr->attr_count, instr->name};
}
