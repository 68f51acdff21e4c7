// Chooses buffers to move together, so that the gaps between them can be used or freed.
#include "daemon/engine/swap/swap.h"

#define MOST_BLOCKS 64            // That are emptied at once.
#define RULED_OUT 0x1p44          // A cost in bytes, which leaves the others exact when added.
#define NO_SLABS_FOR (1 * MINUTE) // After one had to be emptied through swap.

static struct vyre_heap *heap_in(const struct swapper *swapper) {
    return heap_of(swapper->memory, VYRE_MEMORY_DEVICE);
}

// --- A window in a slab

// Chunks from `first` up to `end`, which may be NULL.
struct window {
    struct vyre_chunk *first, *end;
    double cost;
};

static uint64_t largest_gap(const struct vyre_heap *heap) {
    uint64_t largest = 0;
    EACH (block, &heap->blocks, struct vyre_block, link) {
        for (const struct vyre_chunk *chunk = block->first; chunk; chunk = chunk->after)
            largest = chunk->free && !block->is_closed ? VYRE_MAX(largest, chunk->size) : largest;
    }
    return largest;
}

// A buffer that fits no gap rules a window out. One that a stream may need at any moment costs as
// much as the whole window, since the stream would have to wait for it.
static double cost_of(const struct vyre_chunk *chunk, uint64_t size, uint64_t gap) {
    if (chunk->free)
        return 0;
    const struct buffer *buffer = chunk->owner;
    const struct working_set *user = user_of(buffer);
    bool is_in_use = buffer->pins || (user && !user->claim && buffer_is_recent(buffer));
    return chunk->size > gap ? RULED_OUT : (double)(chunk->size + (is_in_use ? size : 0));
}

static void find_window(const struct vyre_block *block, uint64_t size, uint64_t gap,
                        struct window *best) {
    struct window window = {block->first, block->first};
    for (uint64_t bytes = 0; window.first; window.first = window.first->after) {
        for (; window.end && bytes < size; window.end = window.end->after) {
            bytes += window.end->size;
            window.cost += cost_of(window.end, size, gap);
        }
        if (bytes >= size && window.cost < best->cost)
            *best = window;
        bytes -= window.first->size;
        window.cost -= cost_of(window.first, size, gap);
    }
}

bool compact_window(struct swapper *swapper, uint64_t size) {
    struct vyre_heap *heap = heap_in(swapper);
    struct window window = {.cost = RULED_OUT / 2};
    uint64_t gap = largest_gap(heap);
    EACH (block, &heap->blocks, struct vyre_block, link) {
        if (block->is_slab && !block->is_closed)
            find_window(block, size, gap, &window);
    }
    if (!window.first || window.first->after == window.end)
        return false;
    swapper->relocation = RELOCATION_WINDOW;
    for (struct vyre_chunk *chunk = window.first; chunk != window.end; chunk = chunk->after) {
        if (!chunk->free) {
            buffer_set_residence(chunk->owner, RESIDENCE_RELOCATING);
            continue;
        }
        vyre_heap_allocate_at(heap, chunk);
        list_append(&swapper->window, &chunk->link);
    }
    EACH (buffer, &swapper->memory->relocating, struct buffer, link) {
        if (!(buffer->target = vyre_heap_allocate_shared(heap, buffer->size))) {
            compaction_cancel(swapper);
            return false;
        }
    }
    return true;
}

// --- Whole blocks

static uint64_t gaps_in(const struct vyre_block *block) {
    return block->size - block->used;
}

// Returns the open block with the largest gaps, among those whose buffers fit in `bytes`. A small
// block is taken even if it is full, or what is left of each compaction would add up.
static struct vyre_block *emptiest(const struct vyre_heap *heap, bool is_slab, uint64_t bytes) {
    struct vyre_block *best = NULL;
    EACH (block, &heap->blocks, struct vyre_block, link) {
        if (block->used && block->used <= bytes && block->is_slab == is_slab && !block->is_closed &&
            (gaps_in(block) || vyre_heap_is_small(heap, block->size)) &&
            (!best || gaps_in(block) > gaps_in(best)))
            best = block;
    }
    return best;
}

static void empty(struct swapper *swapper, struct vyre_block *block, enum relocation relocation) {
    swapper->relocation = relocation;
    vyre_heap_set_closed(heap_in(swapper), block, true);
    for (struct vyre_chunk *chunk = block->first; chunk; chunk = chunk->after)
        if (!chunk->free)
            buffer_set_residence(chunk->owner, RESIDENCE_RELOCATING);
}

bool compact_blocks(struct swapper *swapper) {
    struct vyre_heap *heap = heap_in(swapper);
    uint64_t free = pools_free_on_device(swapper->memory);
    struct vyre_block *block = emptiest(heap, false, free);
    if (!block || !gaps_in(block))
        return false;
    pools_shrink(swapper->memory, 0); // Moving into a spare block would gain nothing.
    // No job can use the buffers meanwhile, so it moves about one block's worth at a time.
    uint64_t left = VYRE_MIN(free, VYRE_MAX(heap->block_size, block->used));
    for (int count = 0; block && count < MOST_BLOCKS; count++) {
        left -= block->used;
        empty(swapper, block, RELOCATION_BLOCKS);
        block = emptiest(heap, false, left);
    }
    return true;
}

bool compact_sparse_slab(struct swapper *swapper) {
    // Each block that it adds may be larger than its buffers by up to the usual size.
    uint64_t free = pools_free_on_device(swapper->memory), spare = heap_in(swapper)->block_size;
    struct vyre_block *slab = emptiest(heap_in(swapper), true, vyre_sub_or_0(free, spare));
    if (!slab || gaps_in(slab) < slab->used)
        return false;
    pools_shrink(swapper->memory, 0);
    empty(swapper, slab, RELOCATION_BLOCKS);
    return true;
}

bool compact_through_swap(struct swapper *swapper) {
    struct vyre_block *slab = emptiest(heap_in(swapper), true, UINT64_MAX);
    if (!slab || !gaps_in(slab))
        return false;
    swapper->no_slabs_until = swapper->memory->env->now + NO_SLABS_FOR;
    empty(swapper, slab, RELOCATION_SLAB);
    return true;
}

// --- The end

void compaction_cancel(struct swapper *swapper) {
    EACH (buffer, &swapper->memory->relocating, struct buffer, link) {
        if (buffer->chunk)
            vyre_heap_set_closed(heap_in(swapper), buffer->chunk->block, false);
        buffer_set_residence(buffer, buffer->chunk ? RESIDENCE_RESIDENT : RESIDENCE_ARRIVING);
    }
    compaction_end(swapper);
}

void compaction_end(struct swapper *swapper) {
    for (struct link *link; (link = list_pop(&swapper->window));)
        pool_free(swapper->memory, VYRE_MEMORY_DEVICE, OWNER(link, struct vyre_chunk, link));
}
