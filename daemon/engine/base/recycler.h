// Keeps small blocks of host memory for reuse, on one thread.
//
// glibc caches only seven blocks of each size, so with hundreds of tiny jobs in flight, malloc()
// and free() would take a fifth of the event loop's time.
#pragma once

#include <stddef.h>

#define RECYCLER_STEP 64              // Sizes are rounded up to a multiple of this.
#define RECYCLER_CAPACITY (512 << 10) // The most bytes that it keeps of each size.

// The largest block that it keeps. Those that are larger are left to malloc() and free().
#ifdef VYRE_SANITIZE_ADDRESS
#define RECYCLER_LARGEST 0 // A reused block would hide a use after free.
#else
#define RECYCLER_LARGEST 1024
#endif

// It starts zeroed.
struct recycler {
    struct free_list {
        struct spare_block *first;
        size_t bytes;
    } lists[RECYCLER_LARGEST / RECYCLER_STEP + 1]; // By their blocks' number of steps.
};

// As malloc(), for a size above 0.
void *recycler_allocate(struct recycler *recycler, size_t size);
// `size` is the one that the block was allocated with. Accepts NULL.
void recycler_free(struct recycler *recycler, void *block, size_t size);
// Frees the blocks that it keeps.
void recycler_clear(struct recycler *recycler);
