// What the parts of the registry share.
#pragma once

#include "ir/base/string.h"
#include "ops/define.h"

static inline const struct vyre_definition *vyre_definition_of(const struct vyre_op *op) {
    return (const struct vyre_definition *)op;
}

// "float", "index", "u8" and the like.
const char *vyre_type_set_name(uint32_t types);

// Refuses a call that does not fit the op's signature, with that signature as the fix.
void vyre_refuse_usage(vyre_builder *b, const struct vyre_args *a, const char *cause, ...)
    __attribute__((format(printf, 3, 4)));

// Checks each input that has a declared shape.
void vyre_match_shapes(vyre_builder *b, struct vyre_args *a);

// Fills in the attributes from settings and defaults. With `declare`, each that can be a run-time
// scalar becomes a parameter.
void vyre_read_settings(vyre_builder *b, struct vyre_args *a, const struct vyre_setting *settings,
                        size_t count, bool declare);
