// Gives jobs chunks of memory, and has blocks allocated and freed off the loop.
#include "daemon/engine/core.h"

#define MEBIBYTE (UINT64_C(1) << 20)

void pools_create(struct vyre_engine *engine) {
    const struct vyre_device_info *info = &engine->device->adapter.info;
    // Large enough that a device full of the smallest lone blocks has fewer than 4,096.
    uint64_t part = vyre_power_of_2_up(info->memory_bytes / 512);
    const uint64_t sizes[VYRE_MEMORY_KINDS] = {
        [VYRE_MEMORY_DEVICE] = VYRE_MIN(VYRE_MAX(part, 16 * MEBIBYTE), 256 * MEBIBYTE),
        [VYRE_MEMORY_ARGUMENTS] = MEBIBYTE,
        [VYRE_MEMORY_HOST] = 4 * MEBIBYTE};
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++) {
        struct vyre_heap *heap = &engine->pools[kind].heap;
        heap->block_size = sizes[kind];
        // The first job should not have to wait for one; but if this fails, it can.
        struct vyre_block *block = NULL;
        if (vyre_block_allocate(engine->device, kind, sizes[kind], &block, NULL) == VYRE_OK &&
            !vyre_heap_add(heap, block))
            vyre_block_free(engine->device, block);
    }
}

static void shed(struct vyre_engine *engine, struct list *spares) {
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++)
        vyre_heap_shed(&engine->pools[kind].heap, spares);
}

void pools_destroy(struct vyre_engine *engine) {
    struct list spares = {0};
    shed(engine, &spares);
    vyre_free_spares(engine->device, &spares);
}

// Frees some blocks, and then allocates one if it has a job.
struct exchange {
    struct errand errand;
    struct list spares;

    enum vyre_memory_kind kind;
    uint64_t size, block_size;
    struct vyre_chunk **chunk;
    bool last_try;
    struct vyre_block *block;
    struct vyre_error error;
};

static void run_exchange(struct errand *errand) {
    struct exchange *exchange = (struct exchange *)errand;
    struct vyre_device *device = errand->engine->device;
    vyre_free_spares(device, &exchange->spares);
    if (errand->job)
        vyre_block_allocate(device, exchange->kind, exchange->block_size, &exchange->block,
                            &exchange->error);
}

void pools_shed(struct vyre_engine *engine) {
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return;
    exchange->errand = (struct errand){.engine = engine, .run = run_exchange};
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++)
        if (vyre_heap_shed_stale(&engine->pools[kind].heap, &exchange->spares))
            engine_tidy_later(engine);
    if (exchange->spares.first)
        errand_start(&exchange->errand);
    else
        free(exchange);
}

static void finish_exchange(struct errand *errand);

// The last try frees every spare block first, and asks for no more than it must.
static void grow(struct job *job, enum vyre_memory_kind kind, uint64_t size,
                 struct vyre_chunk **chunk, bool last_try) {
    struct vyre_engine *engine = job->stream->engine;
    struct pool *pool = &engine->pools[kind];
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        job_fail(job, &engine->out_of_memory);
        return;
    }
    *exchange = (struct exchange){
        .errand = {.engine = engine, .job = job, .run = run_exchange, .done = finish_exchange},
        .kind = kind,
        .size = size,
        .block_size = last_try ? chunk_size(size) : vyre_heap_block_size(&pool->heap, size),
        .chunk = chunk,
        .last_try = last_try};
    // Spares are charged to nobody, so they must not take the daemon past its limit.
    if (last_try ||
        engine->device->allocated_bytes + exchange->block_size > engine->stats.memory_limit)
        shed(engine, &exchange->spares);
    pool->growing = true;
    errand_start(&exchange->errand);
}

static void finish_exchange(struct errand *errand) {
    struct exchange *exchange = (struct exchange *)errand;
    struct vyre_engine *engine = errand->engine;
    struct pool *pool = &engine->pools[exchange->kind];
    pool->growing = false;
    if (exchange->block && vyre_heap_add(&pool->heap, exchange->block)) {
        *exchange->chunk = vyre_heap_take(&pool->heap, exchange->size);
    } else if (exchange->block) {
        vyre_block_free(engine->device, exchange->block);
        job_fail(errand->job, &engine->out_of_memory);
    } else if (!exchange->last_try) {
        grow(errand->job, exchange->kind, exchange->size, exchange->chunk, true);
    } else {
        job_fail(errand->job, &exchange->error);
    }
}

bool pool_claim(struct job *job, enum vyre_memory_kind kind, uint64_t size,
                struct vyre_chunk **chunk) {
    struct pool *pool = &job->stream->engine->pools[kind];
    if (!*chunk)
        *chunk = vyre_heap_take(&pool->heap, size);
    // One block at a time, since it may be enough for everyone who waits.
    if (!*chunk && !pool->growing)
        grow(job, kind, size, chunk, false);
    return *chunk;
}

void pool_give(struct vyre_engine *engine, enum vyre_memory_kind kind, struct vyre_chunk *chunk) {
    if (!chunk)
        return;
    vyre_heap_give(&engine->pools[kind].heap, chunk);
    engine_tidy_later(engine);
}
