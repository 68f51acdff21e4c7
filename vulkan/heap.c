// A sub-allocator: free lists by size, and neighbours that merge when they are freed.
#include "vulkan/backend.h"

#include "ir/base/math.h"

#include <stdlib.h>

#define LONGEST_SEARCH 256 // In one bin.

static unsigned bin_of(uint64_t size) {
    return 63 - (unsigned)__builtin_clzll(size);
}

static void bin_add(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    unsigned bin = bin_of(chunk->size);
    if (chunk->block->is_closed)
        return;
    list_append(&heap->bins[bin], &chunk->link);
    heap->filled |= UINT64_C(1) << bin;
}

static void bin_remove(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    unsigned bin = bin_of(chunk->size);
    list_remove(&heap->bins[bin], &chunk->link);
    if (!heap->bins[bin].first)
        heap->filled &= ~(UINT64_C(1) << bin);
}

static struct vyre_chunk *take_last(struct vyre_heap *heap, unsigned bin) {
    struct vyre_chunk *chunk = OWNER(heap->bins[bin].last, struct vyre_chunk, link);
    bin_remove(heap, chunk);
    return chunk;
}

static struct vyre_chunk *take_best_fit(struct vyre_heap *heap, uint64_t size) {
    struct vyre_chunk *best = NULL;
    struct link *link = heap->bins[bin_of(size)].last;
    for (int tries = 0; link && tries < LONGEST_SEARCH; tries++, link = link->previous) {
        struct vyre_chunk *chunk = OWNER(link, struct vyre_chunk, link);
        best = chunk->size >= size && (!best || chunk->size < best->size) ? chunk : best;
    }
    if (best)
        bin_remove(heap, best);
    return best;
}

// The chunk that was freed last in a size's bin often has just that size, and any in a higher bin
// fits. Only a large chunk is worth a search before those.
static struct vyre_chunk *take_from_bins(struct vyre_heap *heap, uint64_t size, bool is_small) {
    unsigned bin = bin_of(size);
    const struct vyre_chunk *last = OWNER(heap->bins[bin].last, struct vyre_chunk, link);
    if (is_small && last && last->size >= size)
        return take_last(heap, bin);
    uint64_t higher = heap->filled >> (bin + 1) << (bin + 1);
    struct vyre_chunk *best = is_small && higher ? NULL : take_best_fit(heap, size);
    return best || !higher ? best : take_last(heap, (unsigned)__builtin_ctzll(higher));
}

static void add_spare(struct vyre_heap *heap, struct vyre_chunk *spare) {
    spare->stale = false;
    list_append(&heap->spares, &spare->link);
    heap->spare_bytes += spare->size;
}

static bool is_open_slab(const struct vyre_chunk *spare) {
    return spare->block->is_slab && !spare->block->is_closed;
}

static struct vyre_chunk *take_spare(struct vyre_heap *heap, struct vyre_chunk *spare) {
    list_remove(&heap->spares, &spare->link);
    heap->spare_bytes -= spare->size;
    return spare;
}

// Takes the spare whose size is nearest to `best`, among those from `least` to `most`.
static struct vyre_chunk *take_nearest_spare(struct vyre_heap *heap, bool is_slab, uint64_t least,
                                             uint64_t best, uint64_t most) {
    struct vyre_chunk *nearest = NULL;
    uint64_t nearest_distance = UINT64_MAX;
    EACH (spare, &heap->spares, struct vyre_chunk, link) {
        uint64_t distance = VYRE_MAX(spare->size, best) - VYRE_MIN(spare->size, best);
        if (spare->size >= least && spare->size <= most && distance < nearest_distance &&
            spare->block->is_slab == is_slab && !spare->block->is_closed) {
            nearest = spare;
            nearest_distance = distance;
        }
        if (!nearest_distance)
            break;
    }
    return nearest ? take_spare(heap, nearest) : NULL;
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
                                .after = chunk->after,
                                .free = true};
    if (rest->after)
        rest->after->before = rest;
    chunk->after = rest;
    chunk->size = size;
    bin_add(heap, rest);
}

static struct vyre_chunk *hand_out(struct vyre_heap *heap, struct vyre_chunk *chunk, uint64_t size,
                                   bool may_split) {
    if (!chunk)
        return NULL;
    if (may_split)
        trim(heap, chunk, size);
    chunk->free = false;
    chunk->owner = NULL;
    chunk->excess = vyre_sub_or_0(chunk->size, size);
    chunk->block->used += chunk->size;
    heap->used += chunk->size;
    heap->excess += chunk->excess;
    return chunk;
}

// A small chunk takes no large block but a slab, since only its own size is charged to anyone.
struct vyre_chunk *vyre_heap_allocate_shared(struct vyre_heap *heap, uint64_t size) {
    size = vyre_chunk_size(size);
    struct vyre_chunk *chunk = take_from_bins(heap, size, vyre_heap_is_small(heap, size));
    if (!chunk && vyre_heap_is_small(heap, size))
        chunk = take_nearest_spare(heap, false, size, heap->block_size, heap->block_size);
    if (!chunk)
        chunk = take_nearest_spare(heap, true, size, size, UINT64_MAX);
    return hand_out(heap, chunk, size, true);
}

struct vyre_chunk *vyre_heap_allocate(struct vyre_heap *heap, uint64_t size) {
    size = vyre_chunk_size(size);
    uint64_t excess = vyre_sub_or_0(heap->block_size, heap->excess);
    struct vyre_chunk *own =
        vyre_heap_is_small(heap, size)
            ? NULL
            : take_nearest_spare(heap, false, size, size, size + VYRE_MIN(size / 8, excess));
    return own ? hand_out(heap, own, size, false) : vyre_heap_allocate_shared(heap, size);
}

void vyre_heap_allocate_at(struct vyre_heap *heap, struct vyre_chunk *chunk) {
    bin_remove(heap, chunk);
    hand_out(heap, chunk, chunk->size, false);
}

struct vyre_chunk *vyre_heap_allocate_part(struct vyre_heap *heap, uint64_t size) {
    size = vyre_chunk_size(size);
    struct vyre_chunk *chunk = take_from_bins(heap, size, true);
    if (!chunk && heap->spares.first)
        chunk = take_spare(heap, OWNER(heap->spares.last, struct vyre_chunk, link));
    if (!chunk && heap->filled)
        chunk = take_last(heap, bin_of(heap->filled));
    return hand_out(heap, chunk, size, true);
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
    chunk->free = true;
    chunk->block->used -= chunk->size;
    heap->used -= chunk->size;
    heap->excess -= chunk->excess;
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
        add_spare(heap, chunk);
    else
        bin_add(heap, chunk);
}

uint64_t vyre_heap_block_size(const struct vyre_heap *heap, uint64_t size) {
    size = vyre_round_up(size, VYRE_CHUNK_ALIGNMENT);
    return vyre_heap_is_small(heap, size) ? heap->block_size : size;
}

bool vyre_heap_add(struct vyre_heap *heap, struct vyre_block *block) {
    struct vyre_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return false;
    *chunk = (struct vyre_chunk){.block = block, .size = block->size, .free = true};
    block->first = chunk;
    list_append(&heap->blocks, &block->link);
    heap->bytes += block->size;
    add_spare(heap, chunk);
    return true;
}

void vyre_heap_set_closed(struct vyre_heap *heap, struct vyre_block *block, bool is_closed) {
    if (block->is_closed == is_closed)
        return;
    block->is_closed = is_closed;
    for (struct vyre_chunk *chunk = block->first; chunk; chunk = chunk->after)
        if (chunk->free)
            (is_closed ? bin_remove : bin_add)(heap, chunk);
}

static void remove_spare(struct vyre_heap *heap, struct vyre_chunk *spare, struct list *to) {
    list_remove(&heap->blocks, &spare->block->link);
    heap->bytes -= spare->size;
    list_append(to, &take_spare(heap, spare)->link);
}

void vyre_heap_shrink(struct vyre_heap *heap, uint64_t bytes, struct list *to) {
    for (int takes_slabs = 0; takes_slabs < 2; takes_slabs++)
        EACH (spare, &heap->spares, struct vyre_chunk, link)
            if (heap->bytes > bytes && (takes_slabs || !is_open_slab(spare)))
                remove_spare(heap, spare, to);
}

bool vyre_heap_remove_stale(struct vyre_heap *heap, bool keeps_slabs, struct list *to) {
    bool kept_one = false, more = false;
    EACH (spare, &heap->spares, struct vyre_chunk, link) {
        if (keeps_slabs && is_open_slab(spare)) {
            more = true;
        } else if (!kept_one && spare->size == heap->block_size && !spare->block->is_closed) {
            kept_one = true;
        } else if (spare->stale) {
            remove_spare(heap, spare, to);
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
