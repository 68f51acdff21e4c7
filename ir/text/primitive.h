// Parses ir.NAME(...), which spells any one array primitive.
#pragma once

#include "ir/text/parser.h"

struct operand vyre_parse_primitive(struct vyre_parser *p, const struct token *at,
                                    const struct operand *arguments, size_t count);
