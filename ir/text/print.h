// Prints one body, which need not belong to a finished program.
#pragma once

#include "ir/base/string.h"
#include "ir/program.h"

// The compiler's own operations are printed too, although no parser takes them.
void vyre_print_body(struct vyre_string *out, const struct vyre_body *body);
