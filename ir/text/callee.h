// Parses a tensor program's calls of the programs that stand before it in the text.
#pragma once

#include "ir/text/parser.h"

// NULL if no earlier program has this name. A program cannot call itself, so it may share its name
// with an op that it uses.
const struct definition *vyre_find_callee(const struct vyre_parser *p, const char *name);
struct operand vyre_parse_program_call(struct vyre_parser *p, const struct token *at,
                                       const struct definition *callee,
                                       const struct operand *arguments, size_t count);
// The named callee's number in the builder's table of bodies.
uint32_t vyre_parse_body_number(struct vyre_parser *p, const struct operand *name);
