// Parses expressions.
#pragma once

#include "ir/text/parser.h"

struct operand vyre_parse_expression(struct vyre_parser *p);
// An expression whose value must be known without running the program.
int64_t vyre_parse_integer(struct vyre_parser *p);
