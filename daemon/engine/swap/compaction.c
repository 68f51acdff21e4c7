// Chooses blocks whose buffers are to be moved together, so that the gaps between them are freed.
#include "daemon/engine/swap/swap.h"

// Returns the open block with the largest gaps, among those whose buffers fit in `bytes`. A small
// block is taken even if it is full, or what is left of each compaction would add up.
static struct vyre_block *emptiest(const struct vyre_heap *heap, uint64_t bytes) {
    struct vyre_block *best = NULL;
    EACH (block, &heap->blocks, struct vyre_block, link) {
        uint64_t gaps = block->size - block->used;
        if (block->used && block->used <= bytes && !block->is_closed &&
            (gaps || vyre_heap_is_small(heap, block->size)) &&
            (!best || gaps > best->size - best->used))
            best = block;
    }
    return best;
}

static void close_block(struct vyre_heap *heap, struct vyre_block *block) {
    vyre_heap_set_closed(heap, block, true);
    for (struct vyre_chunk *chunk = block->first; chunk; chunk = chunk->after)
        if (!chunk->free)
            buffer_set_residence(chunk->owner, RESIDENCE_RELOCATING);
}

bool compaction_start(struct memory *memory) {
    enum { MOST_BLOCKS = 64 };
    struct vyre_heap *heap = heap_of(memory, VYRE_MEMORY_DEVICE);
    uint64_t free = pools_free_on_device(memory);
    struct vyre_block *block = emptiest(heap, free);
    if (!block || block->used == block->size)
        return false;
    pools_shrink(memory, 0); // Moving into a spare block would gain nothing.
    // No job can use the buffers meanwhile, so it moves about one block's worth at a time.
    uint64_t left = VYRE_MIN(free, VYRE_MAX(heap->block_size, block->used));
    for (int count = 0; block && count < MOST_BLOCKS; count++) {
        left -= block->used;
        close_block(heap, block);
        block = emptiest(heap, left);
    }
    return true;
}

void compaction_cancel(struct memory *memory) {
    EACH (buffer, &memory->relocating, struct buffer, link) {
        vyre_heap_set_closed(heap_of(memory, VYRE_MEMORY_DEVICE), buffer->chunk->block, false);
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
    }
}
