// Arrays written out on the command line, in nested brackets.
#pragma once

#include "ir/base/arena.h"
#include "ir/text/number.h"

struct brackets {
    struct vyre_shape shape;
    VYRE_LIST(struct number) items;
};

// One number or bool, with no brackets, is a single value. `name` is for errors.
vyre_status brackets_read(struct vyre_arena *arena, const char *name, const char *text,
                          struct brackets *out, struct vyre_error *error);
uint32_t brackets_count(const struct brackets *brackets, enum number_kind kind);
bool brackets_are_bools(const struct brackets *brackets);
// Floats are rounded; an integer type must hold each value exactly.
vyre_status brackets_store(const struct brackets *brackets, const char *name, vyre_type type,
                           void *data, struct vyre_error *error);
