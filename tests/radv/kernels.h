// Programs of real sizes, which between them get each of a GPU's layouts.
#pragma once

#include <stddef.h>

// In their text, T stands for a float type.
struct sized_program {
    const char *params, *body;
};

extern const struct sized_program sized_programs[];
extern const size_t sized_program_count;
