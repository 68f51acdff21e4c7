// SHA-256, as FIPS 180-4 defines it.
#include "ops/hash/hash.h"

#include <string.h>

enum { ROUNDS = 64, LENGTH_BYTES = 8 };

static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

// The exclusive or of three rotations, of which the last may be a shift instead.
static vyre_value sigma(vyre_builder *b, vyre_value x, int first, int second, int third,
                        bool shifts) {
    vyre_value two = vyre_xor(b, vyre_rotate_right(b, x, first), vyre_rotate_right(b, x, second));
    return vyre_xor(b, two, shifts ? vyre_right(b, x, third) : vyre_rotate_right(b, x, third));
}

// Each bit from x where `which` has a one, and otherwise from y.
static vyre_value choose(vyre_builder *b, vyre_value which, vyre_value x, vyre_value y) {
    return vyre_xor(b, y, vyre_and(b, which, vyre_xor(b, x, y)));
}

// A block of the padded message: after its bytes come a one, zeros, and its length in bits.
static void read_padded(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                        vyre_value *w) {
    vyre_read_message(b, m, at, w, VYRE_BLOCK_WORDS);
    vyre_value left = vyre_sub(b, m->length, at), ending = vyre_right(b, left, 2);
    vyre_value one = vyre_shl(b, vyre_int(b, 0x80), vyre_left(b, m->length, 3));
    for (int i = 0; i < VYRE_BLOCK_WORDS; i++)
        w[i] = vyre_swap_bytes(b, vyre_or(b, w[i], vyre_or_zero(b, vyre_is(b, ending, i), one)));
    vyre_value is_last = vyre_lt(b, m->length, vyre_plus(b, at, VYRE_BLOCK_BYTES - LENGTH_BYTES));
    w[14] = vyre_where(b, is_last, vyre_right(b, m->length, 29), w[14]);
    w[15] = vyre_where(b, is_last, vyre_left(b, m->length, 3), w[15]);
}

static void absorb(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                   const vyre_value *state) {
    vyre_value w[ROUNDS], v[VYRE_DIGEST_WORDS];
    read_padded(b, m, at, w);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        v[i] = vyre_get(b, state[i]);
    for (int t = 0; t < ROUNDS; t++) {
        if (t >= VYRE_BLOCK_WORDS)
            w[t] = vyre_add(b, vyre_add(b, sigma(b, w[t - 15], 7, 18, 3, true), w[t - 16]),
                            vyre_add(b, sigma(b, w[t - 2], 17, 19, 10, true), w[t - 7]));
        vyre_value early = vyre_add(b, v[7], vyre_plus(b, w[t], round_constants[t]));
        vyre_value late =
            vyre_add(b, sigma(b, v[4], 6, 11, 25, false), choose(b, v[4], v[5], v[6]));
        vyre_value sum = vyre_add(b, early, late);
        vyre_value majority = choose(b, vyre_xor(b, v[0], v[1]), v[2], v[1]);
        vyre_value first =
            vyre_add(b, sum, vyre_add(b, sigma(b, v[0], 2, 13, 22, false), majority));
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[0] = first;
        v[4] = vyre_add(b, v[4], sum);
    }
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        vyre_set(b, state[i], vyre_add(b, vyre_get(b, state[i]), v[i]));
}

static vyre_value first_state(vyre_builder *b) {
    vyre_value place = vyre_count_up(b, VYRE_DIGEST_WORDS, 0), state = vyre_int(b, 0);
    for (int i = 0; i < VYRE_DIGEST_WORDS; i++)
        state = vyre_where(b, vyre_is(b, place, i), vyre_const(b, VYRE_U32, vyre_first_digest[i]),
                           state);
    return state;
}

static vyre_value sha256(vyre_builder *b, struct vyre_args *a) {
    int64_t blocks = vyre_parts(vyre_size(a, 'L') + 1 + LENGTH_BYTES, VYRE_BLOCK_BYTES);
    vyre_value words = vyre_hash_serially(b, &(struct vyre_serial_hash){"sha256", blocks, absorb},
                                          vyre_messages(b, a), first_state(b));
    vyre_value shifts =
        vyre_sub(b, vyre_int(b, 24), vyre_left(b, vyre_iota(b, VYRE_U32, VYRE_SHAPE(4), 0), 3));
    vyre_value bytes = vyre_shr(b, vyre_reshape_tail(b, words, 0, VYRE_SHAPE(1)), shifts);
    return vyre_with_leading(b, a, vyre_cast(b, VYRE_U8, bytes), VYRE_SHAPE(32));
}

const struct vyre_definition vyre_sha256_ops[] = {
    {OP(sha256, "The 32 bytes of each row's SHA-256 digest"), MESSAGES,
     EXAMPLE("x=[97,98,99]", "y=[186,120,22,191,143,1,207,234,65,65,64,222,93,174,34,35,"
                             "176,3,97,163,150,23,122,156,180,16,255,97,242,0,21,173]")},
    END_OF_OPS,
};
