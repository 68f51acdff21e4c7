// A connection's table of what it holds. No other connection's handles resolve in it.
#pragma once

#include "daemon/engine/engine.h"

struct handle_kind {
    const char *name;
    void (*release)(void *object);
};

struct handle {
    const struct handle_kind *kind; // NULL while it is free.
    void *object;
};

// Starts zeroed, but for the account.
struct handles {
    struct vyre_account *account;
    struct handle *entries; // By number less one.
    size_t capacity;
    size_t kept_errors; // By spoiled handles.
    struct shared_error *last_error;
};

// The entry for a free handle, for the caller to fill. It lasts until the next is reserved.
vyre_status handles_reserve(struct handles *handles, uint32_t number, struct handle **out,
                            struct vyre_error *error);
// Fills a reserved entry with the error that kept it from being made, which its uses will give.
void handles_spoil(struct handles *handles, struct handle *entry, const struct vyre_error *error);

// The object, or NULL and an error.
void *handles_find(const struct handles *handles, uint32_t number, const struct handle_kind *kind,
                   struct vyre_error *error);
// Does nothing to a handle that is free.
void handles_release(struct handles *handles, uint32_t number);
void handles_free(struct handles *handles);
