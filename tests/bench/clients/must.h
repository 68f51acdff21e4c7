// Calls to vyre for the benchmarks, which exit on any failure.
#pragma once

#include <vyre/client.h>
#include <vyre/text.h>

enum { PATIENCE_MS = 60000 }; // For any one wait.

// For a call whose last argument is `&error`: this declares it.
#define MUST(call)                   \
    do {                             \
        struct vyre_error error;     \
        if ((call) != VYRE_OK)       \
            exit_with_error(&error); \
    } while (0)

_Noreturn void exit_with_error(const struct vyre_error *error);

vyre_client *must_connect(void);
// `data` is NULL for zeros.
vyre_buffer *must_create_buffer(vyre_client *client, const void *data, size_t size);
vyre_module *must_load(vyre_client *client, const char *text, const struct vyre_given *sizes,
                       size_t size_count);
