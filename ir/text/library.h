// How the parser calls a library of ops, which this layer does not know.
#pragma once

#include <vyre/builder.h>

// One argument of a call, in each of the ways that it can be read.
struct vyre_text_argument {
    const char *name;    // NULL if it is given by position.
    const char *word;    // If it is one word, whether or not that names a value.
    vyre_value value;    // VYRE_NO_VALUE for a list, or a word that names nothing.
    const double *real;  // If it is made of literals: its value where a float is needed.
    const int64_t *list; // If it is in square brackets.
    size_t list_length;
};

enum { VYRE_TEXT_MAX_RESULTS = 16 };

// Appends the op and returns how many results it has stored, or makes the builder fail.
typedef size_t vyre_text_library(vyre_builder *b, const char *op,
                                 const struct vyre_text_argument *arguments, size_t count,
                                 vyre_value *results);
