// Sets of bits, in which bit i is bit i mod 32 of word i / 32.
#include "ops/arrays.h"
#include "ops/kernel.h"

enum { WORD_SHIFT = 5, WORD_BITS = 1 << WORD_SHIFT };

// A negative index stays negative, and so out of range.
static vyre_value word_of(vyre_builder *b, vyre_value index) {
    return vyre_shr(b, index, vyre_int(b, WORD_SHIFT));
}

static vyre_value bit_of(vyre_builder *b, vyre_value index) {
    return vyre_shl(b, vyre_number(b, VYRE_U32, 1), vyre_convert(b, VYRE_U32, index));
}

static vyre_value bitset_and_not(vyre_builder *b, struct vyre_args *a) {
    return vyre_and(b, a->in[0], vyre_not(b, a->in[1]));
}

static vyre_value count_bits(vyre_builder *b, vyre_value words) {
    return vyre_squeeze(b, vyre_reduce(b, VYRE_OP_ADD, vyre_popcount(b, words), 1), 1);
}

static vyre_value bitset_subset(vyre_builder *b, struct vyre_args *a) {
    // One bit a word, so that the count cannot wrap to 0.
    vyre_value strays = vyre_minimum(b, bitset_and_not(b, a), vyre_int(b, 1));
    return vyre_eq(b, count_bits(b, strays), vyre_int(b, 0));
}

static vyre_value bitset_count(vyre_builder *b, struct vyre_args *a) {
    return vyre_cast(b, VYRE_I32, count_bits(b, a->in[0]));
}

static vyre_value bitset_test(vyre_builder *b, struct vyre_args *a) {
    vyre_value word = vyre_take(b, a->in[0], word_of(b, a->in[1]), 0);
    return vyre_cast(b, VYRE_BOOL, vyre_and(b, word, bit_of(b, a->in[1])));
}

static vyre_value bitset_set(vyre_builder *outer, struct vyre_args *a) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "bitset_set");
    vyre_builder *b = kernel.body;
    vyre_value bits = vyre_kernel_buffer(&kernel, "bits", VYRE_INOUT, a->in[0]);
    vyre_value indices = vyre_kernel_buffer(&kernel, "index", VYRE_IN, a->in[1]);
    vyre_value index = vyre_load(b, indices, vyre_kernel_thread(&kernel, vyre_size(a, 'N')));
    if (vyre_attr(a, "value")->integer)
        vyre_atomic(b, VYRE_OP_OR, bits, word_of(b, index), bit_of(b, index));
    else
        vyre_atomic(b, VYRE_OP_AND, bits, word_of(b, index), vyre_not(b, bit_of(b, index)));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// The set bits before each word, and then all of them.
static vyre_value word_ranks(vyre_builder *b, vyre_value bits) {
    vyre_value counts =
        vyre_pad(b, vyre_popcount(b, bits), &(struct vyre_padding){.before = 1}, vyre_int(b, 0));
    return vyre_cumsum(b, counts, 0, false, false);
}

static vyre_value bitset_rank(vyre_builder *b, struct vyre_args *a) {
    vyre_value index = vyre_maximum(b, a->in[1], vyre_int(b, 0));
    vyre_value word = vyre_minimum(b, word_of(b, index), vyre_int(b, vyre_size(a, 'W')));
    vyre_value below =
        vyre_and(b, vyre_take(b, a->in[0], word, 0), vyre_sub(b, bit_of(b, index), vyre_int(b, 1)));
    vyre_value before = vyre_take(b, word_ranks(b, a->in[0]), word, 0);
    return vyre_cast(b, VYRE_I32, vyre_add(b, before, vyre_popcount(b, below)));
}

// The place of the set bit that has `rank` others below it in a word.
static vyre_value select_in_word(vyre_builder *b, vyre_value word, vyre_value rank) {
    vyre_value place = vyre_number(b, VYRE_U32, 0);
    for (int step = WORD_BITS / 2; step; step /= 2) {
        vyre_value further = vyre_plus(b, place, step);
        vyre_value below = vyre_and(b, word, vyre_sub(b, bit_of(b, further), vyre_int(b, 1)));
        place = vyre_where(b, vyre_le(b, vyre_popcount(b, below), rank), further, place);
    }
    return place;
}

static vyre_value bitset_select(vyre_builder *outer, struct vyre_args *a) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "bitset_select");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_I32, VYRE_SHAPE(vyre_size(a, 'N')));
    vyre_value bits = vyre_kernel_buffer(&kernel, "bits", VYRE_IN, a->in[0]);
    vyre_value ranks = vyre_kernel_buffer(&kernel, "ranks", VYRE_IN, word_ranks(outer, a->in[0]));
    vyre_value wanted = vyre_kernel_buffer(&kernel, "rank", VYRE_IN, a->in[1]);
    vyre_value words = vyre_kernel_length(&kernel, "words", vyre_size(a, 'W'));
    vyre_value thread = vyre_kernel_thread(&kernel, vyre_size(a, 'N'));
    vyre_value given = vyre_cast(b, VYRE_U64, vyre_load(b, wanted, thread));
    vyre_value exists = vyre_lt(b, given, vyre_cast(b, VYRE_U64, vyre_load(b, ranks, words)));
    vyre_value rank = vyre_cast(b, VYRE_U32, given);

    // The last word that has no more than `rank` bits before it.
    vyre_value found = vyre_var(b, vyre_number(b, VYRE_U32, 0));
    vyre_value i = vyre_for(b, vyre_clz(b, words), vyre_int(b, WORD_BITS), vyre_int(b, 1));
    vyre_value step = vyre_shr(b, vyre_number(b, VYRE_U32, 1U << (WORD_BITS - 1)), i);
    vyre_value further = vyre_minimum(b, vyre_add(b, vyre_get(b, found), step), words);
    vyre_value fits = vyre_le(b, vyre_load(b, ranks, further), rank);
    vyre_set(b, found, vyre_where(b, fits, further, vyre_get(b, found)));
    vyre_end(b);

    vyre_value word = vyre_get(b, found), rest = vyre_sub(b, rank, vyre_load(b, ranks, word));
    vyre_value place = select_in_word(b, vyre_load(b, bits, word), rest);
    place = vyre_cast(b, VYRE_I32, vyre_add(b, vyre_times(b, word, WORD_BITS), place));
    vyre_store(b, y, thread, vyre_where(b, exists, place, vyre_int(b, -1)));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

#define FAMILY "bitset"
#define SET(name) ONLY(U32, name, SHAPED("[W]"))
#define LIST_OF(name) INDEX(name, SHAPED("[N]"))

const struct vyre_definition vyre_bitset_ops[] = {
    {OP(bitset_and_not, "The bits of a that are not in b. Bit i is bit i mod 32 of word i / 32"),
     INPUTS(SET("a"), SET("b")), EXAMPLE("a=[7,1] b=[2,1]", "y=[5,0]")},
    {OP(bitset_subset, "Whether every bit of a is in b"), INPUTS(SET("a"), SET("b")),
     EXAMPLE("a=[5,0] b=[7,1]", "y=true")},
    {OP(bitset_count, "The number of set bits"), INPUTS(SET("bits")), EXAMPLE("bits=[7,1]", "y=4")},
    {OP(bitset_test, "The bit at each index"), INPUTS(SET("bits"), LIST_OF("index")),
     EXAMPLE("bits=[5,1] index=[1,32]", "y=[false,true]")},
    {OP(bitset_set, "Sets the bit at each index to value"),
     INPUTS(ONLY(U32, "bits", SHAPED("[W]"), INOUT), LIST_OF("index")),
     ATTRIBUTES(FLAG("value", true)), OUTPUTS(NULL),
     EXAMPLE("bits=[1,0] index=[2,33]", "bits=[5,2]")},
    {OP(bitset_rank, "The number of set bits below each index, whatever its range"),
     INPUTS(SET("bits"), LIST_OF("index")), EXAMPLE("bits=[5,1] index=[2,3,99]", "y=[1,2,3]")},
    {OP(bitset_select, "Where the set bit with each rank is, or -1"),
     INPUTS(SET("bits"), LIST_OF("rank")), EXAMPLE("bits=[5,1] rank=[0,2,3]", "y=[0,32,-1]")},
    END_OF_OPS,
};
