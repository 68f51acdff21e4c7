// A connection's table from handle numbers to objects. No other connection can reach them.
#pragma once

#include "daemon/engine/engine.h"

struct handle_kind {
    const char *name;
    void (*release)(void *object);
};

extern const struct handle_kind module_kind; // Its objects are executables.

struct handle {
    const struct handle_kind *kind; // NULL while the handle is free.
    void *object;
};

// Starts zeroed, except for the account.
struct handles {
    struct account *account;
    struct handle *entries; // Handle 1 is at index 0.
    size_t capacity;
    size_t kept_errors; // How many errors handles_set_error() has stored.
    struct shared_error *last_error;
};

// Gives a free handle's entry, for the caller to fill. The pointer is valid until the next call.
vyre_status handles_reserve(struct handles *handles, uint32_t number, struct handle **out,
                            struct vyre_error *error);
// Fills a reserved entry with the reason why its object was not made. Each use then fails with it.
void handles_set_error(struct handles *handles, struct handle *entry,
                       const struct vyre_error *error);

// Returns the handle's object, or NULL and an error.
void *handles_find(const struct handles *handles, uint32_t number, const struct handle_kind *kind,
                   struct vyre_error *error);
// Does nothing to a handle that is free.
void handles_release(struct handles *handles, uint32_t number);
void handles_free(struct handles *handles);
