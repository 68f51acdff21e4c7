// A grant: one connection's right to use a buffer. It is what a buffer's handle names.
#pragma once

#include "daemon/server/handles.h"

struct grant {
    size_t references; // The handle's, recordings', and those of requests under way.
    struct vyre_buffer *buffer;
    uint64_t *tally;  // Counts the buffer's bytes for its maker; NULL for anyone else.
    bool is_shared;   // With the client's address space.
    bool is_attached; // From a publication.
    size_t published; // How many times. It cannot be written once it has been.
    struct handoff *handoff;

    // Where it stood in the last list of different buffers that it was put in. A list that holds it
    // there already need not be searched.
    uint32_t place;
};

extern const struct handle_kind grant_kind;

// Takes a reference to the buffer, and fills the handle. NULL if memory ran out.
struct grant *grant_create(struct handle *handle, struct vyre_buffer *buffer);
void grant_unref(struct grant *grant);

// Whether the connection may use the buffer in this way now.
vyre_status grant_check(const struct grant *grant, bool writes, struct vyre_error *error);
