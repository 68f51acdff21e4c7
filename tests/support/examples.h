// Reads the examples in the registry of ops, which are NAME=VALUE words.
#pragma once

#include <vyre/ops.h>

// The text after "NAME=", or NULL. The value ends at a space.
const char *example_value(const char *words, const char *name);
// [2, 3] for the value "[[1,2,3],[4,5,6]]".
struct vyre_shape example_shape(const char *array);

// The op alone, for the shapes and the attributes of its example.
vyre_status example_program(const struct vyre_op *op, vyre_program **out, struct vyre_error *error);
