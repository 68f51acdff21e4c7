// A grant: one connection's right to use a buffer. It is what a buffer's handle names.
#pragma once

#include "daemon/server/state/handles.h"
#include "daemon/sharing/handoff.h"
#include "daemon/sharing/idle_timer.h"

struct grant {
    size_t references; // Held by its handle, by recordings, and by pending requests.
    struct buffer *buffer;
    uint64_t *owner_bytes; // The connection's `buffer_bytes` if it made the buffer, or else NULL.
    bool is_shared;        // The client has the buffer mapped.
    bool is_attached;      // The buffer is a part of an attached publication.
    size_t published;      // How often the connection has published it, which makes it read-only.
    struct handoff_side *handoff; // Or NULL.
    struct idle_holder holder;    // Keeps the publications that were made of it from expiring.

    // The grant's index in the last list of distinct buffers that it joined. One look at that index
    // tells whether a list holds the grant already, with no search.
    uint32_t list_index;
};

extern const struct handle_kind grant_kind;

// Takes a reference to the buffer, and fills the handle. Returns NULL if memory ran out.
struct grant *grant_create(struct handle *handle, struct buffer *buffer);
void grant_unref(struct grant *grant);

// Fails unless the connection may read the buffer now, and also write it if `writes` is set.
vyre_status grant_check(const struct grant *grant, bool writes, struct vyre_error *error);
