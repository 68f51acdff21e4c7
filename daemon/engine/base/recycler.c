// A free list for each size of block.
#include "daemon/engine/base/recycler.h"

#include "ir/base/math.h"

#include <stdlib.h>

struct spare_block {
    struct spare_block *next;
};

void *recycler_allocate(struct recycler *recycler, size_t size) {
    if (size > RECYCLER_LARGEST)
        return malloc(size);
    size_t steps = vyre_div_up(size, RECYCLER_STEP);
    struct spare_block *spare = recycler->spares[steps];
    if (!spare)
        return malloc(steps * RECYCLER_STEP);
    recycler->spares[steps] = spare->next;
    recycler->kept_bytes -= steps * RECYCLER_STEP;
    return spare;
}

void recycler_free(struct recycler *recycler, void *block, size_t size) {
    size_t steps = vyre_div_up(size, RECYCLER_STEP);
    size_t kept_bytes = recycler->kept_bytes + steps * RECYCLER_STEP;
    if (!block || size > RECYCLER_LARGEST || kept_bytes > RECYCLER_CAPACITY) {
        free(block);
        return;
    }
    struct spare_block *spare = block;
    spare->next = recycler->spares[steps];
    recycler->spares[steps] = spare;
    recycler->kept_bytes = kept_bytes;
}

void recycler_clear(struct recycler *recycler) {
    for (size_t i = 0; i < VYRE_LEN(recycler->spares); i++) {
        for (struct spare_block *spare = recycler->spares[i], *next; spare; spare = next) {
            next = spare->next;
            free(spare);
        }
    }
    *recycler = (struct recycler){0};
}
