// Memory for one message at a time, which costs no malloc() while the message is small.
#pragma once

#include "ir/base/arena.h"

#include <protobuf-c/protobuf-c.h>
#include <stdalign.h>

// Starts zeroed.
struct vyre_pool {
    struct vyre_arena overflow;
    size_t used;
    bool starved; // Unpacking failed for want of memory, and not by any fault of the bytes.
    alignas(max_align_t) uint8_t first[16 << 10];
};

// Not zeroed. NULL if memory or the budget ran out.
void *vyre_pool_alloc(struct vyre_pool *pool, size_t count, size_t size);
#define VYRE_TAKE(pool, type, count) ((type *)vyre_pool_alloc(pool, count, sizeof(type)))

// NULL if the bytes are malformed, or would take more memory than a valid message of their length
// can. What is taken from the pool afterwards shares that budget.
void *vyre_pool_unpack(struct vyre_pool *pool, const ProtobufCMessageDescriptor *type,
                       const void *bytes, size_t size);

// Frees everything in it.
void vyre_pool_reset(struct vyre_pool *pool);
