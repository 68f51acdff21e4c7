// Finds one needle, or any of many patterns, in a text.
#include "ops/bytes.h"

// Flags the bytes of a word that are zero.
static vyre_value flag_zeros(vyre_builder *b, vyre_value word) {
    vyre_value low = vyre_plus(b, vyre_mask(b, word, ~VYRE_FLAGS), ~VYRE_FLAGS);
    return vyre_and_not(b, vyre_int(b, VYRE_FLAGS), vyre_or(b, low, word));
}

// A thread's run of places, from `at` on. Those that may still match are flagged in `alive`.
struct attempt {
    vyre_value x, needle, at;
    vyre_value alive[VYRE_RUN_WORDS]; // Variables.
};

// Compares up to a run of the needle, from byte `done` on, at each place. Says if any is left.
static vyre_value narrow_down(vyre_builder *b, const struct attempt *t, vyre_value done,
                              int bytes) {
    vyre_value text[2 * VYRE_RUN_WORDS], wanted[VYRE_RUN_BYTES], any = vyre_int(b, 0);
    vyre_load_words(b, t->x, vyre_add(b, t->at, done), text, 2 * VYRE_RUN_WORDS);
    for (int j = 0; j < bytes; j++) {
        vyre_value byte = vyre_load(b, t->needle, vyre_plus(b, done, j));
        wanted[j] = vyre_times(b, vyre_cast(b, VYRE_U32, byte), VYRE_EACH_BYTE(1));
    }
    for (int i = 0; i < VYRE_RUN_WORDS; i++) {
        vyre_value differences = vyre_number(b, VYRE_U32, 0);
        for (int j = 0; j < bytes; j++)
            differences =
                vyre_or(b, differences, vyre_xor(b, vyre_word_at(b, &text[i], 8 * j), wanted[j]));
        vyre_value left = vyre_and(b, vyre_get(b, t->alive[i]), flag_zeros(b, differences));
        vyre_set(b, t->alive[i], left);
        any = vyre_or(b, any, left);
    }
    return vyre_cast(b, VYRE_BOOL, any);
}

// A thread tries a run of places at once, and stops when none of them can match.
static vyre_value substring_search(vyre_builder *outer, struct vyre_args *a) {
    int64_t length = vyre_size(a, 'L'), size = vyre_size(a, 'M');
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "substring_search");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_BOOL, VYRE_SHAPE(length));
    struct attempt t = {.x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, a->in[0])};
    t.needle = vyre_kernel_buffer(&kernel, "needle", VYRE_IN, a->in[1]);
    vyre_value places = vyre_kernel_length(&kernel, "places", VYRE_MAX(length - size + 1, 0));
    vyre_value thread = vyre_kernel_spread(&kernel, vyre_parts(length, VYRE_RUN_BYTES));
    t.at = vyre_times(b, thread, VYRE_RUN_BYTES);
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        t.alive[i] = vyre_var(b, vyre_bytes_before(b, vyre_plus(b, t.at, 4 * i), places));

    int rest = (int)(size % VYRE_RUN_BYTES);
    vyre_value done = vyre_int(b, 0);
    if (size > rest) {
        done = vyre_kernel_length(&kernel, "whole_runs", size - rest);
        vyre_value first = vyre_for(b, vyre_int(b, 0), done, vyre_int(b, VYRE_RUN_BYTES));
        vyre_break_unless(b, narrow_down(b, &t, first, VYRE_RUN_BYTES));
        vyre_end(b);
    }
    narrow_down(b, &t, done, rest);

    vyre_value found[VYRE_RUN_WORDS];
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        found[i] = vyre_where_flagged(b, vyre_get(b, t.alive[i]), 1);
    vyre_store_words(b, y, t.at, found, VYRE_RUN_WORDS);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// The patterns, read backward, make a trie that is kept as a hash table with linear probing. A slot
// is a node. Its key joins its parent and the byte that leads there, and is 0 while it is free.
struct trie {
    vyre_value keys;
    vyre_value firsts; // The complement of the lowest pattern that ends at each node, or 0.
    int64_t bits;      // In a slot's number.
};

static vyre_type key_type(const struct trie *trie) {
    enum { LARGEST_WITH_SHORT_KEYS = 23 };
    return trie->bits > LARGEST_WITH_SHORT_KEYS ? VYRE_U64 : VYRE_U32;
}

// A thread's walk down from the root, which has no slot, through the bytes before `end`.
struct trie_walk {
    vyre_value bytes, end;
    vyre_value node, depth, probes; // Variables.
    vyre_value key, slot;           // What this iteration looks for, and where.
};

// Opens a loop that probes one slot in each iteration, until the walk is `most` bytes deep.
static void start_walk(struct vyre_op_kernel *k, const struct trie *trie, struct trie_walk *w,
                       vyre_value most) {
    vyre_builder *b = k->body;
    vyre_value spare = vyre_kernel_length(k, "spare_bits", 32 - trie->bits);
    vyre_value root = vyre_kernel_length(k, "slots", INT64_C(1) << trie->bits);
    w->node = vyre_var(b, root);
    w->depth = vyre_var(b, vyre_int(b, 0));
    w->probes = vyre_var(b, vyre_int(b, 0));
    vyre_loop(b);
    vyre_value depth = vyre_get(b, w->depth), parent = vyre_plus(b, vyre_get(b, w->node), 1);
    vyre_break_unless(b, vyre_lt(b, depth, most));
    vyre_value byte = vyre_load(b, w->bytes, vyre_sub(b, w->end, vyre_plus(b, depth, 1)));
    vyre_type type = key_type(trie);
    w->key = vyre_or(b, vyre_left(b, vyre_cast(b, type, parent), 8), vyre_cast(b, type, byte));
    vyre_value hash = vyre_times(b, vyre_cast(b, VYRE_U32, w->key), 0x9e3779b1);
    hash = vyre_times(b, vyre_xor(b, hash, vyre_right(b, hash, 15)), 0x9e3779b1);
    vyre_value slot = vyre_add(b, vyre_shr(b, hash, spare), vyre_get(b, w->probes));
    w->slot = vyre_and(b, slot, vyre_sub(b, root, vyre_int(b, 1)));
}

// Closes the loop: goes down if the slot was the right one, and otherwise on to the next slot.
static void end_walk(vyre_builder *b, const struct trie_walk *w, vyre_value found) {
    vyre_set(b, w->node, vyre_where(b, found, w->slot, vyre_get(b, w->node)));
    vyre_set(b, w->depth, vyre_add(b, vyre_get(b, w->depth), vyre_cast(b, VYRE_U32, found)));
    vyre_set(b, w->probes,
             vyre_where(b, found, vyre_int(b, 0), vyre_plus(b, vyre_get(b, w->probes), 1)));
    vyre_end(b);
}

// A thread for each pattern claims the slots that it needs, and waits for no other.
static struct trie build_trie(vyre_builder *outer, const struct vyre_args *a) {
    enum { SMALLEST = 12 };
    int64_t count = vyre_size(a, 'P'), width = vyre_size(a, 'M');
    struct trie trie = {.bits = VYRE_MAX(vyre_log2_up((uint64_t)(2 * count * width)), SMALLEST)};
    const struct vyre_shape *slots = VYRE_SHAPE(INT64_C(1) << trie.bits);

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "build_trie");
    vyre_builder *b = kernel.body;
    vyre_value keys = vyre_kernel_zeros(&kernel, "keys", key_type(&trie), slots);
    vyre_value firsts = vyre_kernel_zeros(&kernel, "firsts", VYRE_U32, slots);
    struct trie_walk w = {.bytes = vyre_kernel_buffer(&kernel, "patterns", VYRE_IN, a->in[1])};
    vyre_value lengths = vyre_kernel_buffer(&kernel, "lengths", VYRE_IN, a->in[2]);
    vyre_value most = vyre_kernel_length(&kernel, "width", width);
    vyre_value pattern = vyre_kernel_thread(&kernel, count);
    vyre_value given = vyre_cast(b, VYRE_U64, vyre_load(b, lengths, pattern));
    vyre_value fits = vyre_le(b, given, vyre_cast(b, VYRE_U64, most));
    vyre_value length = vyre_or_zero(b, fits, vyre_cast(b, VYRE_U32, given));
    w.end = vyre_fma(b, pattern, most, length);

    start_walk(&kernel, &trie, &w, length);
    vyre_value old = vyre_atomic_compare_exchange(b, keys, w.slot, vyre_int(b, 0), w.key);
    end_walk(b, &w, vyre_or(b, vyre_is(b, old, 0), vyre_eq(b, old, w.key)));
    vyre_atomic(b, VYRE_OP_MAXIMUM, firsts, vyre_get(b, w.node), vyre_not(b, pattern));
    vyre_value call = vyre_kernel_end(&kernel);
    return (struct trie){vyre_result(outer, call, 0), vyre_result(outer, call, 1), trie.bits};
}

// A byte costs as many steps as the longest suffix of a pattern that ends there.
static vyre_value multi_search(vyre_builder *outer, struct vyre_args *a) {
    struct trie trie = build_trie(outer, a);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "multi_search");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_I32, vyre_shape_of(outer, a->in[0]));
    vyre_value keys = vyre_kernel_buffer(&kernel, "keys", VYRE_IN, trie.keys);
    vyre_value firsts = vyre_kernel_buffer(&kernel, "firsts", VYRE_IN, trie.firsts);
    struct trie_walk w = {.bytes = vyre_kernel_buffer(&kernel, "x", VYRE_IN, a->in[0])};
    vyre_value at = vyre_kernel_spread(&kernel, vyre_size(a, 'L'));
    vyre_value best = vyre_var(b, vyre_int(b, 0));
    w.end = vyre_plus(b, at, 1);

    start_walk(&kernel, &trie, &w, w.end);
    vyre_value key = vyre_load(b, keys, w.slot), found = vyre_eq(b, key, w.key);
    vyre_break_unless(b, vyre_cast(b, VYRE_BOOL, key));
    vyre_value first = vyre_or_zero(b, found, vyre_load(b, firsts, w.slot));
    vyre_set(b, best, vyre_maximum(b, vyre_get(b, best), first));
    end_walk(b, &w, found);
    vyre_store(b, y, at, vyre_cast(b, VYRE_I32, vyre_not(b, vyre_get(b, best))));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

#define FAMILY "matching"

const struct vyre_definition vyre_search_ops[] = {
    {OP(substring_search, "Whether needle starts at each byte"),
     INPUTS(BYTES("x", "[L]"), BYTES("needle", "[M]")),
     EXAMPLE("x=[1,2,1,2,1] needle=[1,2,1]", "y=[true,false,true,false,false]")},
    {OP(multi_search, "The lowest p for which the first lengths[p] bytes of patterns[p] end at "
                      "each byte, or -1"),
     INPUTS(BYTES("x", "[L]"), BYTES("patterns", "[P,M]"), INDEX("lengths", SHAPED("[P]"))),
     EXAMPLE("x=[2,1,2] patterns=[[1,2],[2,0]] lengths=[2,1]", "y=[1,-1,0]")},
    END_OF_OPS,
};
