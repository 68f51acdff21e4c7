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
    size = vyre_round_up(size, RECYCLER_STEP);
    struct free_list *list = &recycler->lists[size / RECYCLER_STEP];
    struct spare_block *spare = list->first;
    if (!spare)
        return malloc(size);
    *list = (struct free_list){spare->next, list->bytes - size};
    return spare;
}

void recycler_free(struct recycler *recycler, void *block, size_t size) {
    size = vyre_round_up(size, RECYCLER_STEP);
    struct free_list *list =
        size <= RECYCLER_LARGEST ? &recycler->lists[size / RECYCLER_STEP] : NULL;
    if (!block || !list || list->bytes + size > RECYCLER_CAPACITY) {
        free(block);
        return;
    }
    struct spare_block *spare = block;
    spare->next = list->first;
    *list = (struct free_list){spare, list->bytes + size};
}

void recycler_clear(struct recycler *recycler) {
    for (size_t i = 0; i < VYRE_LEN(recycler->lists); i++) {
        for (struct spare_block *spare = recycler->lists[i].first, *next; spare; spare = next) {
            next = spare->next;
            free(spare);
        }
    }
    *recycler = (struct recycler){0};
}
