// Hands out chunks of each kind of memory, and allocates and frees blocks in the background.
#include "daemon/engine/memory/memory.h"

#define KIBIBYTE (UINT64_C(1) << 10)
#define MEBIBYTE (UINT64_C(1) << 20)

static uint64_t block_size_for(uint64_t bound, uint64_t least_blocks) {
    uint64_t part = vyre_power_of_2_up(bound / least_blocks + 1) / 2;
    return VYRE_MIN(VYRE_MAX(part, 4 * KIBIBYTE), 256 * MEBIBYTE);
}

// Pinning a block of swap holds up the submissions, but each block also takes a copy of its own.
static uint64_t swap_block_size(const struct memory *memory) {
    uint64_t swap = memory->bounds.swap, count = memory->env->properties->max_allocations / 16;
    uint64_t smallest = block_size_for(swap, VYRE_MIN(count, 2048));
    return VYRE_MAX(smallest, VYRE_MIN(block_size_for(swap, 256), 8 * MEBIBYTE));
}

// Vulkan may allow as few as 4,096 allocations, which a device that is full of the smallest
// unshared blocks must stay under.
void pools_configure(struct memory *memory) {
    uint64_t on_device = block_size_for(memory->bounds.device, 256);
    heap_of(memory, VYRE_MEMORY_DEVICE)->block_size = on_device;
    heap_of(memory, VYRE_MEMORY_ARGUMENTS)->block_size = VYRE_MIN(on_device / 2, MEBIBYTE);
    heap_of(memory, VYRE_MEMORY_HOST)->block_size = 4 * MEBIBYTE;
    heap_of(memory, VYRE_MEMORY_SWAP)->block_size = swap_block_size(memory);
}

// If this fails, the first job will try again.
void pools_fill(struct memory *memory) {
    struct vyre_device *device = memory->env->device;
    for (int kind = 0; kind < VYRE_MEMORY_SWAP; kind++) {
        struct vyre_heap *heap = heap_of(memory, kind);
        struct vyre_block *block = NULL;
        if (vyre_block_allocate(device, kind, heap->block_size, &block, NULL) == VYRE_OK &&
            !vyre_heap_add(heap, block))
            vyre_block_free(device, block);
    }
}

void pools_destroy(struct memory *memory) {
    struct list spares = {0};
    for (int kind = 0; kind < VYRE_MEMORY_KINDS; kind++)
        vyre_heap_shrink(heap_of(memory, kind), 0, &spares);
    if (spares.first)
        vyre_free_spares(memory->env->device, &spares);
}

uint64_t pools_on_device(const struct memory *memory) {
    return memory->pools[VYRE_MEMORY_DEVICE].heap.bytes +
           memory->pools[VYRE_MEMORY_ARGUMENTS].heap.bytes;
}

bool pool_is_busy(const struct memory *memory, enum vyre_memory_kind kind) {
    return vyre_memory_is_on_device(kind) ? memory->pools[VYRE_MEMORY_DEVICE].is_resizing ||
                                                memory->pools[VYRE_MEMORY_ARGUMENTS].is_resizing
                                          : memory->pools[kind].is_resizing;
}

// Background work that frees some blocks, measures the pool's budget, and may allocate a block.
struct resize {
    struct work work;
    struct memory *memory;
    struct growth growth; // It wants 0 bytes if the pool only shrinks.
    struct list spares;
    uint64_t held; // By the pools under the same ceiling, without those spares.
    bool is_last_try;

    uint64_t budget;
    struct vyre_block *block;
    struct vyre_error error;
};

static void run_resize(struct work *work) {
    struct resize *resize = OWNER(work, struct resize, work);
    struct vyre_device *device = resize->memory->env->device;
    enum vyre_memory_kind kind = resize->growth.kind;
    uint64_t size = resize->growth.wanted;
    vyre_free_spares(device, &resize->spares);
    resize->budget = vyre_memory_is_on_device(kind) ? vyre_device_budget(device)
                     : kind == VYRE_MEMORY_SWAP     ? measure_swap_budget(resize->held)
                                                    : UINT64_MAX;
    if (size && (resize->held + size <= resize->budget || resize->growth.closes_gaps))
        vyre_block_allocate(device, kind, size, &resize->block, &resize->error);
}

static void finish_resize(struct work *work);

static void start_resize(struct memory *memory, const struct growth *growth, struct list spares,
                         bool is_last_try) {
    enum vyre_memory_kind kind = growth->kind;
    uint64_t held =
        vyre_memory_is_on_device(kind) ? pools_on_device(memory) : heap_of(memory, kind)->bytes;
    struct resize resize = {
        {run_resize, finish_resize}, memory, *growth, spares, held, is_last_try};
    memory->pools[kind].is_resizing = true;
    work_submit_copy(&memory->env->background, &resize.work, sizeof resize);
}

// Removes spare blocks until the pools on the device have at most so much, or no spare.
static struct list spares_over(struct memory *memory, uint64_t bytes) {
    struct list spares = {0};
    for (int kind = VYRE_MEMORY_DEVICE; kind <= VYRE_MEMORY_ARGUMENTS; kind++) {
        struct vyre_heap *heap = heap_of(memory, kind);
        uint64_t other = pools_on_device(memory) - heap->bytes;
        vyre_heap_shrink(heap, vyre_sub_or_0(bytes, other), &spares);
    }
    return spares;
}

// After the driver has refused: frees every spare block that may help, and asks for the least.
static void try_again(struct memory *memory, struct growth growth) {
    struct list spares = {0};
    if (vyre_memory_is_on_device(growth.kind))
        spares = spares_over(memory, 0);
    vyre_heap_shrink(heap_of(memory, VYRE_MEMORY_HOST), 0, &spares);
    growth.wanted = growth.least;
    start_resize(memory, &growth, spares, true);
}

static void finish_resize(struct work *work) {
    struct resize *resize = OWNER(work, struct resize, work);
    struct memory *memory = resize->memory;
    const struct growth *growth = &resize->growth;
    const struct memory_bounds *bounds = &memory->bounds;
    struct vyre_heap *heap = heap_of(memory, growth->kind);
    memory->pools[growth->kind].is_resizing = false;
    memory_set_budgets(
        memory, vyre_memory_is_on_device(growth->kind) ? resize->budget : bounds->device_budget,
        growth->kind == VYRE_MEMORY_SWAP ? resize->budget : bounds->swap_budget);
    if (resize->error.code && !resize->is_last_try) {
        try_again(memory, *growth);
        return;
    }
    if (resize->block)
        resize->block->is_slab = growth->is_slab;
    if (resize->block && !vyre_heap_add(heap, resize->block)) {
        vyre_block_free(memory->env->device, resize->block);
        vyre_out_of_memory(&resize->error);
    }
    if (resize->error.code)
        memory->may_borrow_at = uv_hrtime() + memory->env->settings.trim_ns;
    else if (growth->chunk)
        *growth->chunk = vyre_heap_allocate(heap, growth->least);
    if (growth->wanted)
        memory_schedule_trim(memory);
    if (growth->waiter)
        waiter_resume(growth->waiter, resize->error.code ? &resize->error : NULL);
}

uint64_t pools_free_on_device(const struct memory *memory) {
    uint64_t held = pools_on_device(memory), ceiling = memory_device_ceiling(memory);
    for (int kind = VYRE_MEMORY_DEVICE; kind <= VYRE_MEMORY_ARGUMENTS; kind++)
        held -= memory->pools[kind].heap.spare_bytes;
    // Once a ceiling has fallen, the only way back under it may be to close gaps first.
    return held > ceiling ? memory->pools[VYRE_MEMORY_DEVICE].heap.block_size : ceiling - held;
}

static uint64_t largest_block(struct memory *memory, const struct growth *growth) {
    uint64_t free = pools_free_on_device(memory);
    uint64_t kept = growth->closes_gaps ? 0 : heap_of(memory, VYRE_MEMORY_DEVICE)->block_size;
    if (growth->kind == VYRE_MEMORY_HOST)
        return UINT64_MAX;
    if (growth->kind == VYRE_MEMORY_SWAP) {
        free = memory_swap_ceiling(memory);
        kept = heap_of(memory, VYRE_MEMORY_SWAP)->bytes;
    }
    return vyre_sub_or_0(free, kept) / VYRE_CHUNK_ALIGNMENT * VYRE_CHUNK_ALIGNMENT;
}

bool pool_grow(struct memory *memory, const struct growth *growth) {
    struct growth fitted = *growth;
    fitted.wanted = VYRE_MIN(growth->wanted, largest_block(memory, growth));
    if (fitted.wanted < growth->least)
        return false;
    struct list spares = {0};
    uint64_t ceiling = memory_device_ceiling(memory);
    if (vyre_memory_is_on_device(growth->kind))
        spares = spares_over(memory, vyre_sub_or_0(ceiling, fitted.wanted));
    if (growth->waiter)
        growth->waiter->pending++;
    start_resize(memory, &fitted, spares, false);
    return true;
}

void pools_shrink(struct memory *memory, uint64_t bytes) {
    struct list spares = spares_over(memory, bytes);
    if (spares.first)
        start_resize(memory, &(struct growth){VYRE_MEMORY_DEVICE}, spares, false);
}

// Pinning host memory is slow, so the swap's blocks stay for as long as they may be needed again.
static void trim_swap(struct memory *memory) {
    struct vyre_heap *heap = heap_of(memory, VYRE_MEMORY_SWAP);
    struct list spares = {0};
    uint64_t wanted = memory_is_swapping(memory) ? memory->device_charges : 0;
    wanted = VYRE_MIN(wanted, memory_swap_ceiling(memory));
    while (heap->used > wanted && memory_drop_oldest_copy(memory))
        continue;
    wanted = VYRE_MAX(wanted, VYRE_MIN(memory_swap_needed(memory), memory->bounds.swap));
    vyre_heap_shrink(heap, wanted ? wanted + heap->block_size : 0, &spares);
    start_resize(memory, &(struct growth){VYRE_MEMORY_SWAP}, spares, false);
}

void pools_trim(struct memory *memory) {
    bool has_swap = heap_of(memory, VYRE_MEMORY_SWAP)->bytes, has_more = has_swap;
    if (has_swap && !pool_is_busy(memory, VYRE_MEMORY_SWAP))
        trim_swap(memory);
    struct list spares = {0};
    bool is_busy = pool_is_busy(memory, VYRE_MEMORY_DEVICE);
    bool is_swapping = memory_is_swapping(memory);
    for (int kind = 0; !is_busy && kind < VYRE_MEMORY_SWAP; kind++)
        has_more |= vyre_heap_remove_stale(heap_of(memory, kind), is_swapping, &spares);
    // While data is swapped, this also finds out whether the device's budget has grown.
    if (!is_busy && (spares.first || has_swap))
        start_resize(memory, &(struct growth){VYRE_MEMORY_DEVICE}, spares, false);
    if (has_more || is_busy)
        memory_schedule_trim(memory);
    EACH (block, &heap_of(memory, VYRE_MEMORY_DEVICE)->blocks, struct vyre_block, link)
        memory->may_shrink |= block->is_slab && !is_swapping;
    memory->has_changed |= memory->may_shrink;
}

bool pool_allocate_host(struct memory *memory, uint64_t size, struct vyre_chunk **chunk,
                        struct waiter *waiter) {
    struct vyre_heap *heap = heap_of(memory, VYRE_MEMORY_HOST);
    if (!*chunk)
        *chunk = vyre_heap_allocate(heap, size);
    // A pool grows by one block at a time, since that may be enough for everyone who waits.
    if (!*chunk && !pool_is_busy(memory, VYRE_MEMORY_HOST))
        pool_grow(memory, &(struct growth){VYRE_MEMORY_HOST, vyre_chunk_size(size),
                                           vyre_heap_block_size(heap, vyre_chunk_size(size)),
                                           .waiter = waiter, .chunk = chunk});
    return *chunk;
}

void pool_free(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk) {
    if (!chunk)
        return;
    vyre_heap_free(heap_of(memory, kind), chunk);
    memory->has_changed |= kind == VYRE_MEMORY_DEVICE || kind == VYRE_MEMORY_SWAP;
    memory_schedule_trim(memory);
}

struct vyre_chunk *pool_borrow(struct memory *memory, enum vyre_memory_kind kind, uint64_t size) {
    if (memory->arriving.first || memory->relocating.first ||
        memory_promised(memory) + memory->borrowed_bytes + size > memory_room(memory))
        return NULL;
    struct vyre_heap *heap = heap_of(memory, kind);
    struct vyre_chunk *chunk = vyre_heap_allocate(heap, size);
    if (chunk)
        memory->borrowed_bytes += chunk->size;
    else if (!pool_is_busy(memory, kind) && memory->env->now >= memory->may_borrow_at)
        pool_grow(memory,
                  &(struct growth){kind, vyre_chunk_size(size), vyre_heap_block_size(heap, size)});
    return chunk;
}

void pool_return(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk) {
    memory->borrowed_bytes -= chunk ? chunk->size : 0;
    pool_free(memory, kind, chunk);
}
