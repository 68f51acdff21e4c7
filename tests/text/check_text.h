// What the tests of the text form share.
#pragma once

#include "tests/support/sizes.h"

#include "tests/support/suite.h"

#include <vyre/ops.h>

// The whole file, for free().
char *read_text(const char *path);

// Asserts that it parses.
vyre_program *must_parse(const char *text);

// Prints and parses it, and asserts that this gives the same instructions.
void check_round_trip(const vyre_program *program);
void check_same_program(const vyre_program *a, const vyre_program *b);
