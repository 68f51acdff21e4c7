// Parses statements.
#pragma once

#include "ir/text/parser.h"

// Parses a program's body, from "{" to "}".
void vyre_parse_body(struct vyre_parser *p);
