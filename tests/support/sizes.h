// Parses a text whose sizes nobody has chosen.
#pragma once

#include <vyre/ops.h>

// Each size is 8.
vyre_status parse_text(const char *text, size_t length, vyre_program **out,
                       struct vyre_error *error);
