// Memory for one message at a time.
#include "proto/pool.h"

#include "ir/base/math.h"

#include <errno.h>

// The densest valid message, a list of small tasks, takes some 40 times its own size once it is
// unpacked and resolved.
enum { GROWTH = 64, BASE_BUDGET = 2 << 20, LARGEST_BUDGET = 512 << 20 };

void *vyre_pool_alloc(struct vyre_pool *pool, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >= sizeof pool->first - pool->used)
        return vyre_arena_alloc(&pool->overflow, count, size);
    void *memory = pool->first + pool->used;
    pool->used += vyre_round_up(bytes, alignof(max_align_t));
    return memory;
}

static void *take(void *context, size_t size) {
    struct vyre_pool *pool = context;
    errno = 0;
    void *memory = vyre_pool_alloc(pool, 1, size);
    pool->starved |= !memory && errno == ENOMEM;
    return memory;
}

static void keep(void *pool, void *memory) {
    (void)pool, (void)memory;
}

void *vyre_pool_unpack(struct vyre_pool *pool, const ProtobufCMessageDescriptor *type,
                       const void *bytes, size_t size) {
    ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = pool};
    pool->overflow.limit =
        pool->overflow.total + VYRE_MIN(BASE_BUDGET + GROWTH * size, LARGEST_BUDGET);
    return protobuf_c_message_unpack(type, &allocator, size, bytes);
}

void vyre_pool_reset(struct vyre_pool *pool) {
    pool->used = 0;
    pool->starved = false;
    pool->overflow.limit = 0;
    vyre_arena_free(&pool->overflow);
}
