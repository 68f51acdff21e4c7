// CRC-32 and Adler-32, which are linear, and so can be summed in any order.
//
// A CRC is the remainder of a message, read as a polynomial over GF(2). Cut the message into
// stripes and apply Horner's rule down each column of words: that folds it into one stripe with the
// same remainder. Polynomials are kept as zlib keeps them, with x^0 in the top bit.
#include "ops/hash/hash.h"

#define POLYNOMIAL UINT32_C(0xedb88320)
#define ONE UINT32_C(0x80000000)
#define ORDER_OF_X INT64_C(0xffffffff)

enum {
    MOST_STRIPES = 64,
    // A table for this many bits has one entry in each bank of shared memory, so no reads collide.
    DIGIT_BITS = 5,
    DIGIT_VALUES = 1 << DIGIT_BITS,
    DIGITS = 7,
};

static uint32_t product_of(uint32_t p, uint32_t q) {
    uint32_t product = 0;
    for (; p; p <<= 1) {
        product ^= p & ONE ? q : 0;
        q = q >> 1 ^ (q & 1 ? POLYNOMIAL : 0);
    }
    return product;
}

// The factor that moves a polynomial this many bytes away from the end, or toward it if negative.
static uint32_t shift_by(int64_t bytes) {
    uint32_t power = ONE, square = ONE >> 1;
    for (int64_t n = (8 * bytes % ORDER_OF_X + ORDER_OF_X) % ORDER_OF_X; n; n /= 2) {
        power = n % 2 ? product_of(power, square) : power;
        square = product_of(square, square);
    }
    return power;
}

static vyre_value multiply(vyre_builder *b, vyre_value p, vyre_value q) {
    vyre_value product = vyre_int(b, 0);
    for (int bit = 31; bit >= 0; bit--) {
        product = vyre_xor(b, product, vyre_mul(b, q, vyre_mask(b, vyre_right(b, p, bit), 1)));
        q = vyre_xor(b, vyre_right(b, q, 1), vyre_times(b, vyre_mask(b, q, 1), POLYNOMIAL));
    }
    return product;
}

// Shared memory with the product of `factor` and each value of each digit of a word.
static vyre_value tabulate(vyre_builder *b, vyre_value factor) {
    vyre_value table = vyre_shared(b, VYRE_U32, (int64_t)DIGITS * DIGIT_VALUES);
    for (int first = 0; first < DIGITS * DIGIT_VALUES; first += VYRE_KERNEL_GROUP) {
        vyre_value entry = vyre_plus(b, vyre_local_id(b, 0), first);
        vyre_value place = vyre_times(b, vyre_right(b, entry, DIGIT_BITS), DIGIT_BITS);
        vyre_value word = vyre_shl(b, vyre_mask(b, entry, DIGIT_VALUES - 1), place);
        vyre_store(b, table, entry, multiply(b, word, factor));
    }
    vyre_barrier(b);
    return table;
}

// `term` plus the product of a word and the table's factor.
static vyre_value multiply_add(vyre_builder *b, vyre_value table, vyre_value word,
                               vyre_value term) {
    for (int i = 0; i < DIGITS; i++) {
        vyre_value digit = vyre_mask(b, vyre_right(b, word, i * DIGIT_BITS), DIGIT_VALUES - 1);
        term = vyre_xor(b, term, vyre_load(b, table, vyre_plus(b, digit, i * DIGIT_VALUES)));
    }
    return term;
}

// Folds each message of x, with zeros after it up to a whole number of stripes, into one stripe.
static vyre_value fold(vyre_builder *outer, vyre_value x, int64_t stripes, int64_t runs) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "crc32_fold");
    vyre_builder *b = kernel.body;
    int64_t width = runs * VYRE_RUN_BYTES;
    vyre_value y =
        vyre_kernel_output(&kernel, "y", VYRE_U8, VYRE_SHAPE(vyre_length(outer, x, 0), width));
    vyre_value table = tabulate(b, vyre_kernel_length(&kernel, "factor", shift_by(width)));
    vyre_value count = vyre_kernel_length(&kernel, "stripes", stripes);
    vyre_value stride = vyre_kernel_length(&kernel, "runs", runs);
    struct vyre_message m = vyre_kernel_message(&kernel, x, runs);

    vyre_value sums[VYRE_RUN_WORDS], words[VYRE_RUN_WORDS];
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        sums[i] = vyre_var(b, vyre_int(b, 0));
    vyre_value stripe = vyre_for(b, vyre_int(b, 0), count, vyre_int(b, 1));
    vyre_read_message(b, &m, vyre_times(b, vyre_fma(b, stripe, stride, m.part), VYRE_RUN_BYTES),
                      words, VYRE_RUN_WORDS);
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        vyre_set(b, sums[i], multiply_add(b, table, vyre_get(b, sums[i]), words[i]));
    vyre_end(b);
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        words[i] = vyre_get(b, sums[i]);
    vyre_store_words(b, y, vyre_times(b, m.thread, VYRE_RUN_BYTES), words, VYRE_RUN_WORDS);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// The CRCs of messages of `length` bytes that were folded into one run, with `zeros` appended.
static vyre_value finish(vyre_builder *outer, vyre_value x, int64_t length, int64_t zeros) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "crc32_finish");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_U32, VYRE_SHAPE(vyre_length(outer, x, 0)));
    // The register starts as all ones, and is inverted at the end.
    vyre_value crc = vyre_kernel_length(&kernel, "ones", ~product_of(UINT32_MAX, shift_by(length)));
    struct vyre_message m = vyre_kernel_message(&kernel, x, 1);
    vyre_value words[VYRE_RUN_WORDS];
    vyre_read_message(b, &m, vyre_int(b, 0), words, VYRE_RUN_WORDS);
    static const char *const names[] = {"factor0", "factor1", "factor2", "factor3"};
    for (int64_t i = 0; i < VYRE_RUN_WORDS; i++) {
        uint32_t factor = shift_by(VYRE_RUN_BYTES - 4 * i - zeros);
        crc =
            vyre_xor(b, crc, multiply(b, words[i], vyre_kernel_length(&kernel, names[i], factor)));
    }
    vyre_store(b, y, m.thread, crc);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value crc32(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = vyre_messages(b, a);
    int64_t length = vyre_size(a, 'L'), runs = vyre_parts(length, VYRE_RUN_BYTES);
    int64_t zeros = runs ? runs * VYRE_RUN_BYTES - length : 0;
    while (runs > 1) {
        int64_t folded = vyre_parts(runs, MOST_STRIPES), stripes = vyre_parts(runs, folded);
        x = fold(b, x, stripes, folded);
        zeros += (stripes * folded - runs) * VYRE_RUN_BYTES;
        runs = folded;
    }
    return vyre_with_leading(b, a, finish(b, x, length, zeros), NULL);
}

enum { ADLER_PRIME = 65521 };

static vyre_value adler_residue(vyre_builder *b, vyre_value x) {
    return vyre_cast(b, VYRE_U32, vyre_rem(b, x, vyre_int(b, ADLER_PRIME)));
}

static vyre_value adler_sum(vyre_builder *b, vyre_value terms, int64_t first) {
    vyre_value sum = vyre_sum(b, vyre_cast(b, VYRE_U64, terms), -1);
    return adler_residue(b, vyre_plus(b, sum, (double)first));
}

// The second sum counts a byte once for each byte from there to the end.
static vyre_value adler32(vyre_builder *b, struct vyre_args *a) {
    int64_t length = vyre_size(a, 'L');
    vyre_value x = vyre_cast(b, VYRE_U32, vyre_messages(b, a));
    vyre_value left =
        vyre_sub(b, vyre_int(b, length), vyre_iota(b, VYRE_U32, VYRE_SHAPE(length), 0));
    vyre_value low = adler_sum(b, x, 1);
    vyre_value high = adler_sum(b, vyre_mul(b, x, adler_residue(b, left)), length);
    return vyre_with_leading(b, a, vyre_or(b, vyre_left(b, high, 16), low), NULL);
}

const struct vyre_definition vyre_checksum_ops[] = {
    {OP(crc32, "The CRC-32 of each row, as in zlib"), MESSAGES,
     EXAMPLE("x=[97,98,99]", "y=891568578")},
    {OP(adler32, "The Adler-32 of each row, as in zlib"), MESSAGES,
     EXAMPLE("x=[97,98,99]", "y=38600999")},
    END_OF_OPS,
};
