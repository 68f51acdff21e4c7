// Converts elements between types, without letting an integer change.
#pragma once

#include <vyre/types.h>

// How elements lie in a file or in memory.
struct encoding {
    vyre_type type; // f32 for doubles.
    bool doubles;
    bool swapped; // Its bytes are in the other order than this machine's.
};

static inline size_t encoded_size(struct encoding encoding) {
    return encoding.doubles ? sizeof(double) : vyre_type_size(encoding.type);
}

// Where elements come from, for an error to name.
struct origin {
    const char *name;
    uint64_t first;
};

vyre_status vyre_recode(struct encoding encoding, const void *from, vyre_type type, void *to,
                        size_t count, struct origin origin, struct vyre_error *error);
