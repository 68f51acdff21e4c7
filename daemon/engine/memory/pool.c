// Hands out chunks of each kind of memory, and allocates and frees blocks in the background.
#include "daemon/engine/memory/memory.h"

static void remove_spares(struct memory *memory, struct list *spares) {
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++)
        vyre_heap_remove_spares(&memory->pools[kind].heap, spares);
}

void pools_destroy(struct memory *memory) {
    struct list spares = {0};
    remove_spares(memory, &spares);
    if (spares.first)
        vyre_free_spares(memory->env->device, &spares);
}

// Background work that frees some blocks, and then allocates one if it has a waiter.
struct resize {
    struct work work;
    struct memory *memory;
    struct waiter *waiter;
    enum vyre_memory_kind kind;
    uint64_t size; // Of the chunk that the waiter needs.
    struct vyre_chunk **chunk;
    bool last_try; // Free every spare block first, and ask for no more than the chunk.

    struct list spares;
    uint64_t block_size;
    struct vyre_block *block;
    struct vyre_error error;
};

static void run_resize(struct work *work) {
    struct resize *resize = OWNER(work, struct resize, work);
    struct vyre_device *device = resize->memory->env->device;
    vyre_free_spares(device, &resize->spares);
    if (resize->waiter)
        vyre_block_allocate(device, resize->kind, resize->block_size, &resize->block,
                            &resize->error);
}

void pools_trim(struct memory *memory) {
    struct resize resize = {{run_resize}, memory};
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++)
        if (vyre_heap_remove_stale(&memory->pools[kind].heap, &resize.spares))
            memory_schedule_trim(memory);
    if (resize.spares.first)
        work_submit_copy(&memory->env->background, &resize.work, sizeof resize);
}

static void grow(struct resize *resize) {
    struct memory *memory = resize->memory;
    struct memory_pool *pool = &memory->pools[resize->kind];
    resize->block_size = resize->last_try ? chunk_size(resize->size)
                                          : vyre_heap_block_size(&pool->heap, resize->size);
    // Spare blocks are charged to nobody, so they must not take the daemon past its limit.
    if (resize->last_try ||
        vyre_device_allocated_bytes(memory->env->device) + resize->block_size > memory->limit)
        remove_spares(memory, &resize->spares);
    pool->growing = true;
    work_submit_copy(&memory->env->background, &resize->work, sizeof *resize);
}

static void finish_growing(struct work *work) {
    struct resize *resize = OWNER(work, struct resize, work);
    struct memory *memory = resize->memory;
    struct memory_pool *pool = &memory->pools[resize->kind];
    pool->growing = false;
    if (resize->block && vyre_heap_add(&pool->heap, resize->block)) {
        *resize->chunk = vyre_heap_allocate(&pool->heap, resize->size);
        waiter_resume(resize->waiter, NULL);
    } else if (resize->block) {
        vyre_block_free(memory->env->device, resize->block);
        waiter_resume(resize->waiter, &memory->out_of_memory);
    } else if (resize->last_try) {
        waiter_resume(resize->waiter, &resize->error);
    } else {
        resize->last_try = true;
        grow(resize);
    }
}

bool pool_allocate(struct memory *memory, enum vyre_memory_kind kind, uint64_t size,
                   struct vyre_chunk **chunk, struct waiter *waiter) {
    struct memory_pool *pool = &memory->pools[kind];
    if (!*chunk)
        *chunk = vyre_heap_allocate(&pool->heap, size);
    // A pool grows by one block at a time, since that may be enough for everyone who waits.
    if (!*chunk && !pool->growing) {
        waiter->pending++;
        grow(&(struct resize){{run_resize, finish_growing}, memory, waiter, kind, size, chunk});
    }
    return *chunk;
}

void pool_free(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk) {
    if (!chunk)
        return;
    vyre_heap_free(&memory->pools[kind].heap, chunk);
    memory_schedule_trim(memory);
}
