// A sub-allocator: free lists by size, and neighbours that merge when they are freed.
#include "vulkan/backend.h"

#include "ir/base/math.h"

#include <stdlib.h>

#define MEBIBYTE (UINT64_C(1) << 20)

void vyre_heap_init(struct vyre_heap *heap, struct vyre_device *device,
                    enum vyre_memory_kind kind) {
    // Vulkan may allow as few as 4,096 allocations, which a device that is full of the smallest
    // unshared blocks must stay under.
    uint64_t part = vyre_power_of_2_up(vyre_device_properties(device)->info.memory_bytes / 512);
    const uint64_t sizes[VYRE_MEMORY_KINDS] = {
        [VYRE_MEMORY_DEVICE] = VYRE_MIN(VYRE_MAX(part, 16 * MEBIBYTE), 256 * MEBIBYTE),
        [VYRE_MEMORY_ARGUMENTS] = MEBIBYTE,
        [VYRE_MEMORY_HOST] = 4 * MEBIBYTE};
    *heap = (struct vyre_heap){.block_size = sizes[kind]};
    // This spares the first job a wait. If it fails, that job will try again.
    struct vyre_block *block = NULL;
    if (vyre_block_allocate(device, kind, heap->block_size, &block, NULL) == VYRE_OK &&
        !vyre_heap_add(heap, block))
        vyre_block_free(device, block);
}

static unsigned bin_of(uint64_t size) {
    return 63 - (unsigned)__builtin_clzll(size);
}

static void bin_add(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    unsigned bin = bin_of(chunk->size);
    chunk->free = true;
    list_append(&heap->bins[bin], &chunk->link);
    heap->filled |= UINT64_C(1) << bin;
}

static void bin_remove(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    unsigned bin = bin_of(chunk->size);
    chunk->free = false;
    list_remove(&heap->bins[bin], &chunk->link);
    if (!heap->bins[bin].first)
        heap->filled &= ~(UINT64_C(1) << bin);
}

static bool is_small(const struct vyre_heap *heap, uint64_t size) {
    return size <= heap->block_size / 4;
}

static struct vyre_chunk *take_from_bins(struct vyre_heap *heap, uint64_t size) {
    // The chunk that was freed last in this bin often has just this size. Any in a higher one fits.
    unsigned bin = bin_of(size);
    struct vyre_chunk *chunk = OWNER(heap->bins[bin].last, struct vyre_chunk, link);
    if (!chunk || chunk->size < size) {
        uint64_t higher = heap->filled >> (bin + 1) << (bin + 1);
        if (!higher)
            return NULL;
        chunk = OWNER(heap->bins[__builtin_ctzll(higher)].last, struct vyre_chunk, link);
    }
    bin_remove(heap, chunk);
    return chunk;
}

// A small chunk must not pin a large block, since only its own size is charged to anyone.
static struct vyre_chunk *take_spare(struct vyre_heap *heap, uint64_t size) {
    EACH (spare, &heap->spares, struct vyre_chunk, link) {
        bool snug = spare->size >= size && spare->size - size <= size / 8;
        if (snug || spare->size == vyre_heap_block_size(heap, size)) {
            list_remove(&heap->spares, &spare->link);
            spare->stale = false;
            return spare;
        }
    }
    return NULL;
}

// Without the memory to split it, the caller just gets more than it asked for.
static void trim(struct vyre_heap *heap, struct vyre_chunk *chunk, uint64_t size) {
    struct vyre_chunk *rest = chunk->size > size ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (struct vyre_chunk){.block = chunk->block,
                                .offset = chunk->offset + size,
                                .size = chunk->size - size,
                                .before = chunk,
                                .after = chunk->after};
    if (rest->after)
        rest->after->before = rest;
    chunk->after = rest;
    chunk->size = size;
    bin_add(heap, rest);
}

struct vyre_chunk *vyre_heap_allocate(struct vyre_heap *heap, uint64_t size) {
    size = vyre_round_up(VYRE_MAX(size, 1), VYRE_CHUNK_ALIGNMENT);
    bool small = is_small(heap, size);
    struct vyre_chunk *chunk = small ? take_from_bins(heap, size) : NULL;
    if (!chunk)
        chunk = take_spare(heap, size);
    if (chunk && small)
        trim(heap, chunk, size);
    return chunk;
}

static void absorb_next(struct vyre_chunk *chunk) {
    struct vyre_chunk *next = chunk->after;
    chunk->size += next->size;
    chunk->after = next->after;
    if (chunk->after)
        chunk->after->before = chunk;
    free(next);
}

void vyre_heap_free(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    if (!chunk)
        return;
    if (chunk->after && chunk->after->free) {
        bin_remove(heap, chunk->after);
        absorb_next(chunk);
    }
    if (chunk->before && chunk->before->free) {
        chunk = chunk->before;
        bin_remove(heap, chunk);
        absorb_next(chunk);
    }
    if (chunk->size == chunk->block->size)
        list_append(&heap->spares, &chunk->link);
    else
        bin_add(heap, chunk);
}

uint64_t vyre_heap_block_size(const struct vyre_heap *heap, uint64_t size) {
    size = vyre_round_up(size, VYRE_CHUNK_ALIGNMENT);
    return is_small(heap, size) ? heap->block_size : size;
}

bool vyre_heap_add(struct vyre_heap *heap, struct vyre_block *block) {
    struct vyre_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return false;
    *chunk = (struct vyre_chunk){.block = block, .size = block->size};
    list_append(&heap->spares, &chunk->link);
    return true;
}

void vyre_heap_remove_spares(struct vyre_heap *heap, struct list *to) {
    for (struct link *link; (link = list_pop(&heap->spares));)
        list_append(to, link);
}

bool vyre_heap_remove_stale(struct vyre_heap *heap, struct list *to) {
    bool kept_one = false, more = false;
    EACH (spare, &heap->spares, struct vyre_chunk, link) {
        if (!kept_one && spare->size == heap->block_size) {
            kept_one = true;
        } else if (spare->stale) {
            list_remove(&heap->spares, &spare->link);
            list_append(to, &spare->link);
        } else {
            spare->stale = more = true;
        }
    }
    return more;
}

void vyre_free_spares(struct vyre_device *device, struct list *spares) {
    EACH (spare, spares, struct vyre_chunk, link) {
        vyre_block_free(device, spare->block);
        free(spare);
    }
    *spares = (struct list){0};
}
