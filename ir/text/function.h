// Turns operators and calls into instructions. `at` is the operator, or the function's name.
#pragma once

#include "ir/text/parser.h"

struct operand vyre_parse_elementwise(struct vyre_parser *p, const struct token *at, vyre_opcode op,
                                      const struct operand *operands, size_t count);
struct operand vyre_parse_call(struct vyre_parser *p, const struct token *at,
                               const struct operand *arguments, size_t count);
