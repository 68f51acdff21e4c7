// What the ops over bytes share.
#include "ops/bytes.h"

void vyre_load_words(vyre_builder *b, vyre_value bytes, vyre_value at, vyre_value *words,
                     int count) {
    for (int i = 0; i < 4 * count; i++) {
        vyre_value byte = vyre_cast(b, VYRE_U32, vyre_load(b, bytes, vyre_plus(b, at, i)));
        words[i / 4] = i % 4 ? vyre_or(b, words[i / 4], vyre_left(b, byte, i % 4 * 8)) : byte;
    }
}

void vyre_store_words(vyre_builder *b, vyre_value bytes, vyre_value at, const vyre_value *words,
                      int count) {
    for (int i = 0; i < 4 * count; i++) {
        vyre_value byte = vyre_cast(b, VYRE_U8, vyre_right(b, words[i / 4], i % 4 * 8));
        vyre_store(b, bytes, vyre_plus(b, at, i), vyre_convert(b, vyre_type_of(b, bytes), byte));
    }
}

vyre_value vyre_word_at(vyre_builder *b, const vyre_value *words, int bit) {
    words += bit / 32;
    bit %= 32;
    return bit ? vyre_or(b, vyre_right(b, words[0], bit), vyre_left(b, words[1], 32 - bit))
               : words[0];
}

vyre_value vyre_rotate_right(vyre_builder *b, vyre_value word, int bits) {
    return vyre_word_at(b, (vyre_value[]){word, word}, bits);
}

vyre_value vyre_swap_bytes(vyre_builder *b, vyre_value word) {
    return vyre_or(b, vyre_mask(b, vyre_rotate_right(b, word, 8), 0xff00ff00),
                   vyre_mask(b, vyre_rotate_right(b, word, 24), 0x00ff00ff));
}

vyre_value vyre_bytes_before(vyre_builder *b, vyre_value at, vyre_value end) {
    vyre_value count = vyre_sub(b, vyre_maximum(b, end, at), at);
    vyre_value all = vyre_number(b, VYRE_U32, UINT32_MAX);
    return vyre_where(b, vyre_lt(b, count, vyre_int(b, 4)),
                      vyre_not(b, vyre_shl(b, all, vyre_left(b, count, 3))), all);
}

vyre_value vyre_flag_between(vyre_builder *b, vyre_value word, int least, int most) {
    return vyre_and_not(b, vyre_plus(b, word, VYRE_EACH_BYTE(0x80 - least)),
                        vyre_plus(b, word, VYRE_EACH_BYTE(0x7f - most)));
}

vyre_value vyre_where_flagged(vyre_builder *b, vyre_value flags, int number) {
    return vyre_times(b, vyre_right(b, vyre_mask(b, flags, VYRE_FLAGS), 7), number);
}

// The marks are packed into words first, so that the running sum is 32 times shorter.
vyre_value vyre_count_before(vyre_builder *b, vyre_value marks) {
    int64_t length = vyre_length(b, marks, 0), count = vyre_parts(length, 32);
    struct vyre_op_kernel kernel = vyre_kernel_begin(b, "pack_marks");
    vyre_builder *k = kernel.body;
    vyre_value packed = vyre_kernel_output(&kernel, "packed", VYRE_U32, VYRE_SHAPE(count));
    vyre_value from = vyre_kernel_buffer(&kernel, "marks", VYRE_IN, vyre_cast(b, VYRE_U8, marks));
    vyre_value thread = vyre_kernel_spread(&kernel, count), words[8], bits = vyre_int(k, 0);
    vyre_load_words(k, from, vyre_times(k, thread, 32), words, 8);
    // The product gathers the lowest bit of each byte in the top byte.
    for (int i = 0; i < 8; i++)
        bits = vyre_or(k, bits,
                       vyre_left(k, vyre_right(k, vyre_times(k, words[i], 0x01020408), 24), 4 * i));
    vyre_store(k, packed, thread, bits);
    packed = vyre_result(b, vyre_kernel_end(&kernel), 0);

    vyre_value sums = vyre_cumsum(b, vyre_popcount(b, packed), 0, true, false);
    vyre_value at = vyre_iota(b, VYRE_U32, VYRE_SHAPE(length), 0), word = vyre_right(b, at, 5);
    vyre_value later = vyre_shl(b, vyre_number(b, VYRE_U32, UINT32_MAX), at);
    vyre_value near = vyre_popcount(b, vyre_and_not(b, vyre_take(b, packed, word, 0), later));
    return vyre_cast(b, VYRE_I32, vyre_add(b, vyre_take(b, sums, word, 0), near));
}
