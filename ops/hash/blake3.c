// BLAKE3: a thread hashes each chunk of 1,024 bytes, and groups merge the tree above them.
#include "ops/hash/hash.h"

#include <string.h>

enum { CHUNK_BYTES = 1024, NODE_BYTES = 32, ROUNDS = 7 };
enum { CHUNK_START = 1, CHUNK_END = 2, PARENT = 4, ROOT = 8 };

struct block {
    vyre_value words[VYRE_BLOCK_WORDS];
    vyre_value counter, length, flags;
};

static void mix(vyre_builder *b, vyre_value *v, const int place[4], const vyre_value *words) {
    static const int rotations[2][2] = {{16, 12}, {8, 7}};
    vyre_value *p = &v[place[0]], *q = &v[place[1]], *r = &v[place[2]], *s = &v[place[3]];
    for (int half = 0; half < 2; half++) {
        *p = vyre_add(b, vyre_add(b, *p, words[half]), *q);
        *s = vyre_rotate_right(b, vyre_xor(b, *s, *p), rotations[half][0]);
        *r = vyre_add(b, *r, *s);
        *q = vyre_rotate_right(b, vyre_xor(b, *q, *r), rotations[half][1]);
    }
}

static void start_node(vyre_builder *b, vyre_value *node) {
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        node[i] = vyre_const(b, VYRE_U32, vyre_first_digest[i]);
}

// Replaces a chaining value with the one that follows a block.
static void compress(vyre_builder *b, vyre_value *node, struct block block) {
    static const int order[] = {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
    vyre_value v[VYRE_BLOCK_WORDS];
    memcpy(v, node, VYRE_DIGEST_WORDS * sizeof *v);
    start_node(b, v + 8);
    v[12] = block.counter;
    v[13] = vyre_const(b, VYRE_U32, 0);
    v[14] = block.length;
    v[15] = block.flags;
    for (int round = 0; round < ROUNDS; round++) {
        // The four columns of the state, and then its four diagonals.
        for (ptrdiff_t i = 0; i < 8; i++) {
            int place[4];
            for (int row = 0; row < 4; row++)
                place[row] = 4 * row + (int)(i + i / 4 * row) % 4;
            mix(b, v, place, &block.words[2 * i]);
        }
        struct block last = block;
        for (int i = 0; i < VYRE_BLOCK_WORDS; i++)
            block.words[i] = last.words[order[i]];
    }
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        node[i] = vyre_xor(b, v[i], v[i + 8]);
}

static vyre_value flag_if(vyre_builder *b, vyre_value condition, int flag) {
    return vyre_or_zero(b, condition, vyre_number(b, VYRE_U32, flag));
}

// The chaining value of each chunk, as [rows,chunks,32].
static vyre_value hash_chunks(vyre_builder *outer, vyre_value x, int64_t chunks) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "blake3_chunks");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_U8,
                                      VYRE_SHAPE(vyre_length(outer, x, 0), chunks, NODE_BYTES));
    struct vyre_message m = vyre_kernel_message(&kernel, x, chunks);
    vyre_value start = vyre_times(b, m.part, CHUNK_BYTES);
    vyre_value end = vyre_minimum(b, vyre_plus(b, start, CHUNK_BYTES), m.length);
    vyre_value ending = vyre_or(b, flag_if(b, vyre_le(b, m.length, vyre_int(b, CHUNK_BYTES)), ROOT),
                                vyre_int(b, CHUNK_END));
    vyre_value node[VYRE_DIGEST_WORDS], chain[VYRE_DIGEST_WORDS];
    start_node(b, node);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        chain[i] = vyre_var(b, node[i]);

    // An empty message still has one block.
    vyre_value size = vyre_int(b, VYRE_BLOCK_BYTES);
    vyre_value at = vyre_for(b, start, vyre_maximum(b, end, vyre_int(b, 1)), size);
    vyre_value left = vyre_sub(b, end, at);
    struct block block = {.counter = m.part, .length = vyre_minimum(b, left, size)};
    block.flags = vyre_or(b, flag_if(b, vyre_eq(b, at, start), CHUNK_START),
                          vyre_or_zero(b, vyre_le(b, left, size), ending));
    vyre_read_message(b, &m, at, block.words, VYRE_BLOCK_WORDS);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        node[i] = vyre_get(b, chain[i]);
    compress(b, node, block);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        vyre_set(b, chain[i], node[i]);
    vyre_end(b);

    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        node[i] = vyre_get(b, chain[i]);
    vyre_store_words(b, y, vyre_times(b, m.thread, NODE_BYTES), node, VYRE_DIGEST_WORDS);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// A group's part of one level of the tree. Each row's `count` nodes are padded to `slots`.
struct level {
    vyre_value shared, count, slots;
};

static vyre_value shared_word(vyre_builder *b, vyre_value node, int word) {
    return vyre_plus(b, node, word * VYRE_KERNEL_GROUP);
}

// Merges into each node at a multiple of twice `gap` the one that is `gap` after it. A last node
// with no sibling stays as it is, which gives the tree the shape that BLAKE3 wants.
static void merge_pairs(vyre_builder *b, const struct level *level, vyre_value gap) {
    vyre_value group = vyre_int(b, VYRE_KERNEL_GROUP), span = vyre_times(b, gap, 2);
    vyre_value first = vyre_mul(b, vyre_local_id(b, 0), span), second = vyre_add(b, first, gap);
    vyre_value slot = vyre_rem(b, vyre_fma(b, vyre_group_id(b, 0), group, second), level->slots);
    vyre_if(b, vyre_and(b, vyre_lt(b, second, group), vyre_lt(b, slot, level->count)));
    struct block block = {
        .counter = vyre_const(b, VYRE_U32, 0),
        .length = vyre_const(b, VYRE_U32, VYRE_BLOCK_BYTES),
        .flags = vyre_or(b, flag_if(b, vyre_ge(b, span, level->count), ROOT), vyre_int(b, PARENT)),
    };
    for (int i = 0; i < VYRE_BLOCK_WORDS; i++)
        block.words[i] = vyre_load(b, level->shared, shared_word(b, i < 8 ? first : second, i % 8));
    vyre_value node[VYRE_DIGEST_WORDS];
    start_node(b, node);
    compress(b, node, block);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        vyre_store(b, level->shared, shared_word(b, first, i), node[i]);
    vyre_end(b);
}

// Takes nodes [rows,count,32] as many levels up the tree as one group can.
static vyre_value merge_nodes(vyre_builder *outer, vyre_value nodes) {
    int64_t rows = vyre_length(outer, nodes, 0), count = vyre_length(outer, nodes, 1);
    int64_t height = vyre_log2_up((uint64_t)VYRE_MIN(count, VYRE_KERNEL_GROUP));
    int64_t merged = vyre_parts(count, 1 << height);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "blake3_merge");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_U8, VYRE_SHAPE(rows, merged, NODE_BYTES));
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, nodes);
    vyre_value levels = vyre_kernel_length(&kernel, "levels", height);
    struct level level = {.count = vyre_kernel_length(&kernel, "count", count)};
    level.slots = vyre_kernel_length(&kernel, "slots", merged << height);
    level.shared = vyre_shared(b, VYRE_U32, (int64_t)VYRE_DIGEST_WORDS * VYRE_KERNEL_GROUP);

    vyre_value thread = vyre_kernel_spread(&kernel, rows * merged << height);
    vyre_value own = vyre_local_id(b, 0), one = vyre_int(b, 1), node[VYRE_DIGEST_WORDS];
    vyre_value from = vyre_fma(b, vyre_div(b, thread, level.slots), level.count,
                               vyre_rem(b, thread, level.slots));
    vyre_load_words(b, x, vyre_times(b, from, NODE_BYTES), node, VYRE_DIGEST_WORDS);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        vyre_store(b, level.shared, shared_word(b, own, i), node[i]);
    vyre_barrier(b);
    merge_pairs(b, &level, vyre_shl(b, one, vyre_for(b, vyre_int(b, 0), levels, one)));
    vyre_barrier(b);
    vyre_end(b);

    vyre_value to = vyre_shr(b, thread, levels);
    vyre_if(b, vyre_eq(b, vyre_shl(b, to, levels), thread));
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        node[i] = vyre_load(b, level.shared, shared_word(b, own, i));
    vyre_store_words(b, y, vyre_times(b, to, NODE_BYTES), node, VYRE_DIGEST_WORDS);
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value blake3(vyre_builder *b, struct vyre_args *a) {
    int64_t chunks = VYRE_MAX(vyre_parts(vyre_size(a, 'L'), CHUNK_BYTES), 1);
    vyre_value nodes = hash_chunks(b, vyre_messages(b, a), chunks);
    while (!vyre_builder_error(b) && vyre_length(b, nodes, 1) > 1)
        nodes = merge_nodes(b, nodes);
    return vyre_with_leading(b, a, nodes, VYRE_SHAPE(NODE_BYTES));
}

const struct vyre_definition vyre_blake3_ops[] = {
    {OP(blake3, "The 32 bytes of each row's unkeyed BLAKE3 digest"), MESSAGES,
     EXAMPLE("x=[97,98,99]", "y=[100,55,179,172,56,70,81,51,255,182,59,117,39,58,141,181,"
                             "72,197,88,70,93,121,219,3,253,53,156,108,213,189,157,133]")},
    END_OF_OPS,
};
