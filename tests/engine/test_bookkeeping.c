// The bookkeeping that needs no device: the sub-allocator, the recycler, hazards and the cache.
#include "daemon/engine/base/recycler.h"
#include "daemon/engine/compile/cache.h"
#include "tests/support/suite.h"
#include "vulkan/hazards.h"

#include <malloc.h>
#include <stdlib.h>

#define BLOCK_SIZE (1 << 20)
#define BLOCKS 64
#define CHUNKS 200

struct test_heap {
    struct vyre_heap heap;
    struct vyre_block blocks[BLOCKS];
    size_t block_count;
};

static struct vyre_chunk *take(struct test_heap *fixture, uint64_t size) {
    struct vyre_chunk *chunk = vyre_heap_allocate(&fixture->heap, size);
    if (chunk)
        return chunk;
    ck_assert_uint_lt(fixture->block_count, BLOCKS);
    struct vyre_block *block = &fixture->blocks[fixture->block_count++];
    block->size = vyre_heap_block_size(&fixture->heap, size);
    ck_assert(vyre_heap_add(&fixture->heap, block));
    return vyre_heap_allocate(&fixture->heap, size);
}

static void expect_all_spare(struct test_heap *fixture) {
    struct list spares = {0};
    vyre_heap_shrink(&fixture->heap, 0, &spares);
    size_t count = 0;
    EACH (spare, &spares, struct vyre_chunk, link) {
        free(spare);
        count++;
    }
    ck_assert_uint_eq(count, fixture->block_count);
    ck_assert_uint_eq(fixture->heap.filled, 0);
}

static bool overlap(const struct vyre_chunk *a, const struct vyre_chunk *b) {
    return a->block == b->block && a->offset < b->offset + b->size &&
           b->offset < a->offset + a->size;
}

START_TEST(chunks_never_overlap_and_all_merge_again) {
    struct test_heap fixture = {.heap.block_size = BLOCK_SIZE};
    struct vyre_chunk *chunks[CHUNKS] = {0};
    unsigned seed = 1;
    for (int turn = 0; turn < 20000; turn++) {
        int i = rand_r(&seed) % CHUNKS;
        uint64_t size = (uint64_t)rand_r(&seed) % (2u << rand_r(&seed) % 18);
        vyre_heap_free(&fixture.heap, chunks[i]);
        const struct vyre_chunk *chunk = chunks[i] = take(&fixture, size);
        bool sound = chunk->size >= size && chunk->offset % VYRE_CHUNK_ALIGNMENT == 0 &&
                     chunk->offset + chunk->size <= chunk->block->size;
        for (int j = 0; j < CHUNKS; j++)
            sound &= j == i || !chunks[j] || !overlap(chunk, chunks[j]);
        if (!sound)
            ck_abort_msg("a bad chunk on turn %d", turn);
    }
    ck_assert_uint_le(fixture.block_count, 10);
    for (int i = 0; i < CHUNKS; i++)
        vyre_heap_free(&fixture.heap, chunks[i]);
    expect_all_spare(&fixture);
}
END_TEST

START_TEST(a_large_block_is_reused_only_by_a_chunk_of_its_size) {
    struct test_heap fixture = {.heap.block_size = BLOCK_SIZE};
    vyre_heap_free(&fixture.heap, take(&fixture, 10 * BLOCK_SIZE));
    ck_assert_ptr_null(vyre_heap_allocate(&fixture.heap, 100));
    ck_assert_ptr_null(vyre_heap_allocate(&fixture.heap, 5 * BLOCK_SIZE));
    vyre_heap_free(&fixture.heap, take(&fixture, 10 * BLOCK_SIZE - 5000));
    ck_assert_uint_eq(fixture.block_count, 1);
    expect_all_spare(&fixture);
}
END_TEST

START_TEST(a_recycled_block_holds_its_size_and_has_one_user) {
    struct recycler recycler = {0};
    unsigned char *blocks[CHUNKS] = {0};
    size_t sizes[CHUNKS] = {0};
    unsigned seed = 1;
    for (int turn = 0; turn < 20000; turn++) {
        int i = rand_r(&seed) % CHUNKS;
        if (blocks[i] && (blocks[i][0] != i || blocks[i][sizes[i] - 1] != i))
            ck_abort_msg("a block was overwritten by turn %d", turn);
        recycler_free(&recycler, blocks[i], sizes[i]);
        sizes[i] = 1 + (size_t)rand_r(&seed) % 1500;
        blocks[i] = recycler_allocate(&recycler, sizes[i]);
        if (malloc_usable_size(blocks[i]) < sizes[i])
            ck_abort_msg("too small a block on turn %d", turn);
        memset(blocks[i], i, sizes[i]);
    }
    for (int i = 0; i < CHUNKS; i++)
        recycler_free(&recycler, blocks[i], sizes[i]);
    recycler_clear(&recycler);
}
END_TEST

static size_t bytes_kept(const struct recycler *recycler) {
    size_t bytes = 0;
    for (size_t i = 0; i < VYRE_LEN(recycler->lists); i++)
        bytes += recycler->lists[i].bytes;
    return bytes;
}

// Allocates twice its capacity, and then frees it all.
static void overfill(struct recycler *recycler, size_t size) {
    size_t count = 2 * RECYCLER_CAPACITY / size;
    void **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = recycler_allocate(recycler, size);
    for (size_t i = 0; i < count; i++)
        recycler_free(recycler, blocks[i], size);
    free(blocks);
}

START_TEST(the_recycler_has_a_capacity_for_each_size) {
    struct recycler recycler = {0};
    size_t capacity = RECYCLER_LARGEST > 0 ? RECYCLER_CAPACITY : 0;
    overfill(&recycler, 512);
    overfill(&recycler, 512);
    ck_assert_uint_eq(bytes_kept(&recycler), capacity);
    overfill(&recycler, 1024);
    overfill(&recycler, 1025);
    ck_assert_uint_eq(bytes_kept(&recycler), 2 * capacity);
    recycler_clear(&recycler);
    ck_assert_uint_eq(bytes_kept(&recycler), 0);
}
END_TEST

static bool conflicts(const struct vyre_hazards *hazards, uint64_t offset, bool written) {
    struct vyre_memory_range range = {.offset = offset, .size = 100, .written = written};
    return vyre_hazards_conflict(hazards, &range, 1);
}

START_TEST(only_an_overlap_with_a_write_needs_a_barrier) {
    struct vyre_hazards hazards = {.serial = 1};
    vyre_hazards_add(&hazards, &(struct vyre_memory_range){.offset = 100, .size = 100}, 1);
    hazards.serial = 2;
    vyre_hazards_add(&hazards,
                     &(struct vyre_memory_range){.offset = 500, .size = 9, .written = true}, 1);
    ck_assert(!conflicts(&hazards, 150, false) && conflicts(&hazards, 199, true));
    ck_assert(!conflicts(&hazards, 0, true) && !conflicts(&hazards, 200, true));
    ck_assert(conflicts(&hazards, 401, false) && conflicts(&hazards, 508, true));
    vyre_hazards_forget(&hazards, 1);
    ck_assert(!conflicts(&hazards, 199, true) && conflicts(&hazards, 401, false));
    vyre_hazards_forget(&hazards, 2);
    ck_assert(!vyre_hazards_any(&hazards));
}
END_TEST

static void mark_destroyed(struct cache_entry *entry) {
    entry->weight = 0;
}

START_TEST(the_cache_drops_the_least_recently_used_that_has_no_user) {
    static struct cache cache = {.capacity = 2, .destroy = mark_destroyed};
    struct cache_entry entries[4];
    struct hash keys[4] = {0};
    for (unsigned char i = 0; i < 4; i++) {
        keys[i].bytes[31] = i;
        cache_add(&cache, &entries[i], &keys[i]);
    }
    cache_release(&cache, &entries[1]);
    cache_release(&cache, &entries[2]);
    cache_release(&cache, cache_find(&cache, &keys[1]));
    cache_release(&cache, &entries[3]);
    ck_assert(entries[0].weight && entries[1].weight && !entries[2].weight && entries[3].weight);
    ck_assert_ptr_null(cache_find(&cache, &keys[2]));

    cache_unlist(&cache, &entries[0]);
    ck_assert(!cache_find(&cache, &keys[0]) && entries[0].weight);
    cache_release(&cache, &entries[0]);
    ck_assert(!entries[0].weight);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("bookkeeping");
    tcase_add_test(tests, chunks_never_overlap_and_all_merge_again);
    tcase_add_test(tests, a_large_block_is_reused_only_by_a_chunk_of_its_size);
    tcase_add_test(tests, a_recycled_block_holds_its_size_and_has_one_user);
    tcase_add_test(tests, the_recycler_has_a_capacity_for_each_size);
    tcase_add_test(tests, only_an_overlap_with_a_write_needs_a_barrier);
    tcase_add_test(tests, the_cache_drops_the_least_recently_used_that_has_no_user);
    Suite *suite = suite_create("engine_bookkeeping");
    suite_add_tcase(suite, tests);
    return suite;
}
