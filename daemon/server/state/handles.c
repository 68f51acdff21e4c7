// A connection's table from handle numbers to objects.
#include "daemon/server/state/handles.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "proto/wire.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNCHARGED_HANDLES = 64,
    HANDLE_COST = 352, // Heap bytes for an entry and a buffer's bookkeeping, as measured.
    // Errors are large, and a tenant that is being refused cannot be charged for them. Past this
    // many, further failed handles share the last error.
    MOST_KEPT_ERRORS = 16,
};

static void release_module(void *executable) {
    executable_unref(executable);
}

const struct handle_kind module_kind = {"module", release_module};

struct shared_error {
    struct handles *handles;
    size_t references;
    struct vyre_error error;
};

static void release_error(void *object) {
    struct shared_error *shared = object;
    if (!shared || --shared->references)
        return;
    shared->handles->kept_errors--;
    if (shared->handles->last_error == shared)
        shared->handles->last_error = NULL;
    free(shared);
}

static const struct handle_kind error_kind = {"failure", release_error};

static uint64_t cost_of(size_t capacity) {
    return capacity > UNCHARGED_HANDLES ? capacity * HANDLE_COST : 0;
}

static vyre_status grow(struct handles *handles, size_t needed, struct vyre_error *error) {
    size_t capacity = VYRE_MAX(vyre_power_of_2_up(needed), UNCHARGED_HANDLES);
    uint64_t extra = cost_of(capacity) - cost_of(handles->capacity);
    if (extra && account_charge(handles->account, extra, error))
        return error->code;
    struct handle *entries = realloc(handles->entries, capacity * sizeof *entries);
    if (!entries) {
        account_refund(handles->account, extra);
        return vyre_out_of_memory(error);
    }
    memset(entries + handles->capacity, 0, (capacity - handles->capacity) * sizeof *entries);
    handles->entries = entries;
    handles->capacity = capacity;
    return VYRE_OK;
}

static struct handle *entry_of(const struct handles *handles, uint32_t number) {
    return number && number <= handles->capacity ? &handles->entries[number - 1] : NULL;
}

vyre_status handles_reserve(struct handles *handles, uint32_t number, struct handle **out,
                            struct vyre_error *error) {
    if (!number || number > VYRE_MAX_HANDLES)
        return vyre_fail(error, VYRE_E_LIMIT, "Release some handles, and reuse their numbers.",
                         "Request.handle is %u, and must be from 1 to %d", number,
                         VYRE_MAX_HANDLES);
    if (number > handles->capacity && grow(handles, number, error))
        return error->code;
    if (handles->entries[number - 1].kind)
        return vyre_fail(error, VYRE_E_EXISTS, VYRE_FIX_PROTOCOL, "handle %u is in use", number);
    *out = &handles->entries[number - 1];
    return VYRE_OK;
}

void handles_set_error(struct handles *handles, struct handle *entry,
                       const struct vyre_error *error) {
    struct shared_error *shared = handles->last_error;
    if (handles->kept_errors < MOST_KEPT_ERRORS && (shared = malloc(sizeof *shared))) {
        *shared = (struct shared_error){.handles = handles, .error = *error};
        handles->kept_errors++;
        handles->last_error = shared;
    }
    if (shared && shared->error.code == error->code)
        shared->references++;
    else
        shared = NULL;
    *entry = (struct handle){&error_kind, shared};
}

void *handles_find(const struct handles *handles, uint32_t number, const struct handle_kind *kind,
                   struct vyre_error *error) {
    const struct handle *entry = entry_of(handles, number);
    if (entry && entry->kind == kind)
        return entry->object;
    if (entry && entry->kind == &error_kind && entry->object)
        vyre_pass_on(error, &((const struct shared_error *)entry->object)->error);
    else
        vyre_fail(error, VYRE_E_NOT_FOUND,
                  "Use what this connection has made; vyre_sync() tells why making it failed.",
                  "this connection has no %s with handle %u", kind->name, number);
    return NULL;
}

void handles_release(struct handles *handles, uint32_t number) {
    struct handle *entry = entry_of(handles, number);
    if (entry && entry->kind) {
        entry->kind->release(entry->object);
        *entry = (struct handle){0};
    }
}

void handles_free(struct handles *handles) {
    for (uint32_t number = 1; number <= handles->capacity; number++)
        handles_release(handles, number);
    account_refund(handles->account, cost_of(handles->capacity));
    free(handles->entries);
    *handles = (struct handles){0};
}
