// What the ops over bytes share: words of four bytes, the lowest first, and counts along a text.
#pragma once

#include "ops/arrays.h"
#include "ops/kernel.h"

#define BYTES(id, pattern) ONLY(U8, id, SHAPED(pattern))

// What one thread moves in a single access, if its index is a multiple of that.
enum { VYRE_RUN_BYTES = 16, VYRE_RUN_WORDS = 4 };

static inline int64_t vyre_parts(int64_t length, int64_t part) {
    return (length + part - 1) / part;
}

static inline vyre_value vyre_left(vyre_builder *b, vyre_value x, int bits) {
    return vyre_shl(b, x, vyre_int(b, bits));
}

static inline vyre_value vyre_right(vyre_builder *b, vyre_value x, int bits) {
    return vyre_shr(b, x, vyre_int(b, bits));
}

static inline vyre_value vyre_mask(vyre_builder *b, vyre_value x, uint32_t bits) {
    return vyre_and(b, x, vyre_int(b, bits));
}

static inline vyre_value vyre_and_not(vyre_builder *b, vyre_value x, vyre_value y) {
    return vyre_and(b, x, vyre_not(b, y));
}

static inline vyre_value vyre_is(vyre_builder *b, vyre_value x, int64_t number) {
    return vyre_eq(b, x, vyre_int(b, number));
}

// --- In kernels

// These move `count` words between registers and a buffer of u8 or bool, from byte `at` on.
void vyre_load_words(vyre_builder *b, vyre_value bytes, vyre_value at, vyre_value *words,
                     int count);
void vyre_store_words(vyre_builder *b, vyre_value bytes, vyre_value at, const vyre_value *words,
                      int count);

static inline vyre_value vyre_byte_of(vyre_builder *b, vyre_value word, int byte) {
    return vyre_mask(b, vyre_right(b, word, 8 * byte), 0xff);
}

// The word that starts `bit` bits into `words`.
vyre_value vyre_word_at(vyre_builder *b, const vyre_value *words, int bit);
vyre_value vyre_rotate_right(vyre_builder *b, vyre_value word, int bits);
vyre_value vyre_swap_bytes(vyre_builder *b, vyre_value word);
// All ones in those of the four bytes from `at` on that come before `end`.
vyre_value vyre_bytes_before(vyre_builder *b, vyre_value at, vyre_value end);

// A word can hold a flag for each byte, in that byte's top bit.
#define VYRE_EACH_BYTE(byte) (UINT32_C(0x01010101) * (byte))
#define VYRE_FLAGS VYRE_EACH_BYTE(0x80)
// Flags the bytes from `least` to `most`. None may be over 127.
vyre_value vyre_flag_between(vyre_builder *b, vyre_value word, int least, int most);
// `number` in each flagged byte, and 0 in the others. The word's other bits are ignored.
vyre_value vyre_where_flagged(vyre_builder *b, vyre_value flags, int number);

// --- In tensor programs

// For each of a vector of bools, how many before it are true, as an i32.
vyre_value vyre_count_before(vyre_builder *b, vyre_value marks);
