// The validator: a rule for each kind of instruction, which checks it and derives its type.
#pragma once

#include "ir/builder/needs.h"

// Each returns false after failing the builder.
#define VYRE_AS_RULE(id, number, text, levels, least, most, rule) \
    bool vyre_rule_##rule(struct vyre_draft *d);
VYRE_OPCODES(VYRE_AS_RULE)          // NOLINT(readability-redundant-declaration)
VYRE_INTERNAL_OPCODES(VYRE_AS_RULE) // NOLINT(readability-redundant-declaration)
#undef VYRE_AS_RULE
