// Turns operands into the values, constants and integers that their context needs.
#pragma once

#include "ir/text/parser.h"

// The type that literals among these should take, or VYRE_VOID.
vyre_type vyre_operands_type(struct vyre_parser *p, const struct operand *operands, size_t count);
// Leaves a literal as one for the builder, unless `context` changes its value.
vyre_value vyre_operand_value(struct vyre_parser *p, const struct operand *x, vyre_type context);
// A value of exactly this type or, for VYRE_VOID, of its own.
vyre_value vyre_operand_as(struct vyre_parser *p, const struct operand *x, vyre_type type);
// Whether it is known without running the program, and if so what it is.
bool vyre_operand_constant(struct vyre_parser *p, const struct operand *x, struct number *out);
// These fail unless it is known.
vyre_cell vyre_operand_cell(struct vyre_parser *p, const struct operand *x, vyre_type type);
int64_t vyre_operand_integer(struct vyre_parser *p, const struct operand *x);

// The operand that a call's results make: a plain value if there is exactly one.
struct operand vyre_operand_of_results(struct vyre_parser *p, const struct token *at,
                                       const vyre_value *results, size_t count);
