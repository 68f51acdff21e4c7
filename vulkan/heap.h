// Cuts blocks into chunks. It only keeps the books, so it is fast and never calls the driver.
#pragma once

#include "ir/base/link.h"
#include "vulkan/block.h"

// Of every chunk's offset and size. No device asks for more.
#define VYRE_CHUNK_ALIGNMENT 256

struct vyre_chunk {
    struct vyre_block *block;
    uint64_t offset, size;

    struct vyre_chunk *before, *after; // Its neighbours in the block.
    struct link link;                  // In a bin, or among the spares.
    bool free;
    bool stale; // A spare that has been offered for shedding before.
};

// Starts zeroed but for the block size. Small chunks share blocks of that size, and a large one
// has a block to itself.
struct vyre_heap {
    uint64_t block_size;
    struct list bins[64]; // Free chunks, by the highest bit of their size.
    uint64_t filled;      // A bit for each bin that holds any.
    struct list spares;   // Blocks with nothing in use, each as one chunk, oldest first.
};

// NULL if it needs a new block, of vyre_heap_block_size() or at least `size` bytes.
struct vyre_chunk *vyre_heap_take(struct vyre_heap *heap, uint64_t size);
void vyre_heap_give(struct vyre_heap *heap, struct vyre_chunk *chunk); // Accepts NULL.

uint64_t vyre_heap_block_size(const struct vyre_heap *heap, uint64_t size);
bool vyre_heap_add(struct vyre_heap *heap, struct vyre_block *block); // False if memory ran out.

// Moves all spares to `to`.
void vyre_heap_shed(struct vyre_heap *heap, struct list *to);
// Moves only those that have lain unused since the last call, and keeps one for small chunks. True
// if a later call may move more.
bool vyre_heap_shed_stale(struct vyre_heap *heap, struct list *to);
// Frees the blocks that were shed. Slow, and safe on any thread.
void vyre_free_spares(struct vyre_device *device, struct list *spares);

static inline char *vyre_chunk_bytes(const struct vyre_chunk *chunk) {
    return chunk->block->bytes + chunk->offset;
}
