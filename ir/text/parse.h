// Parses with a library of ops, which this layer does not know.
#pragma once

#include "ir/text/library.h"

#include <vyre/text.h>

// vyre_parse_ir() is this with no library.
vyre_status vyre_parse_with(vyre_text_library *library, const char *text, size_t length,
                            const struct vyre_given *given, size_t given_count, vyre_program **out,
                            struct vyre_error *error);
