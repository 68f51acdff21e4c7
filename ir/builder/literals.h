// Gives literals the types that their context needs.
#pragma once

#include "ir/builder/state.h"

// The type of the first of xs that is not a literal. If all are literals, a type that holds them
// all.
vyre_type vyre_common_type(const vyre_builder *b, const vyre_value *xs, size_t count);

// A literal as a constant of the type that `model` has.
static inline vyre_value vyre_settle_like(vyre_builder *b, vyre_value x, vyre_value model) {
    return vyre_settle(b, x, vyre_type_of(b, model));
}
