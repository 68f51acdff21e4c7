// Reads the headers of a text's programs.
#pragma once

#include "ir/text/parser.h"

// Fills in the source's definitions, or its error.
void vyre_parse_headers(struct source *source, const char *text, size_t length);
void vyre_source_free(struct source *source);
