// Base64, hexadecimal and run lengths.
#include "ops/bytes.h"

// Characters from `first` to `last`, which stand for the numbers from `value` on.
struct digits {
    int first, last, value;
};

struct alphabet {
    int bits; // In a digit.
    struct digits ranges[6];
};

static const struct alphabet base64 = {
    6, {{'A', 'Z', 0}, {'a', 'z', 26}, {'0', '9', 52}, {'+', '+', 62}, {'/', '/', 63}}};
static const struct alphabet hex = {4, {{'0', '9', 0}, {'A', 'F', 10}, {'a', 'f', 10}}};

// The bits of a word's four digits, the first highest. Flags the bytes that are no digit.
static vyre_value read_digits(vyre_builder *b, const struct alphabet *encoding, vyre_value word,
                              vyre_value *strays) {
    int bits = encoding->bits, largest = (1 << bits) - 1;
    vyre_value ascii = vyre_mask(b, word, ~VYRE_FLAGS), values = ascii, known = vyre_int(b, 0);
    for (const struct digits *range = encoding->ranges; range->first; range++) {
        vyre_value within = vyre_flag_between(b, ascii, range->first, range->last);
        int step = (range->value - range->first + 256) & largest;
        values = vyre_add(b, values, vyre_where_flagged(b, within, step));
        known = vyre_or(b, known, within);
    }
    *strays = vyre_mask(b, vyre_or(b, word, vyre_not(b, known)), VYRE_FLAGS);

    uint32_t even = 0x00010001U * (uint32_t)largest;
    vyre_value pairs = vyre_add(b, vyre_left(b, vyre_mask(b, values, even), bits),
                                vyre_mask(b, vyre_right(b, values, 8), even));
    return vyre_add(b, vyre_left(b, vyre_mask(b, pairs, 0xffff), 2 * bits),
                    vyre_right(b, pairs, 16));
}

// Decodes all of x. Only its first `digits` characters, a u32, are checked.
static vyre_value decode_text(vyre_builder *outer, const struct alphabet *encoding, vyre_value x,
                              vyre_value digits, vyre_value *invalid) {
    int64_t length = vyre_length(outer, x, 0), per_word = encoding->bits / 2;
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "decode_digits");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_U8, VYRE_SHAPE(length * per_word / 4));
    vyre_value verdict = vyre_kernel_zeros(&kernel, "invalid", VYRE_U32, NULL);
    vyre_value text = vyre_kernel_buffer(&kernel, "x", VYRE_IN, x);
    vyre_value end = vyre_kernel_scalar(&kernel, "digits", digits);
    vyre_value thread = vyre_kernel_spread(&kernel, vyre_parts(length, VYRE_RUN_BYTES));
    vyre_value at = vyre_times(b, thread, VYRE_RUN_BYTES), any = vyre_int(b, 0);
    vyre_value to = vyre_times(b, thread, (double)(VYRE_RUN_WORDS * per_word));

    vyre_value words[VYRE_RUN_WORDS], strays[VYRE_RUN_WORDS];
    vyre_load_words(b, text, at, words, VYRE_RUN_WORDS);
    for (int i = 0; i < VYRE_RUN_WORDS; i++) {
        vyre_value bits = read_digits(b, encoding, words[i], &strays[i]);
        for (int byte = (int)per_word - 1; byte >= 0; byte--, to = vyre_plus(b, to, 1))
            vyre_store(b, y, to, vyre_cast(b, VYRE_U8, vyre_right(b, bits, 8 * byte)));
        any = vyre_or(b, any, strays[i]);
    }

    vyre_if(b, vyre_cast(b, VYRE_BOOL, any));
    any = vyre_int(b, 0);
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        any = vyre_or(b, any,
                      vyre_and(b, strays[i], vyre_bytes_before(b, vyre_plus(b, at, 4 * i), end)));
    vyre_if(b, vyre_cast(b, VYRE_BOOL, any));
    vyre_store(b, verdict, vyre_int(b, 0), vyre_int(b, 1));
    vyre_end(b);
    vyre_end(b);
    vyre_value call = vyre_kernel_end(&kernel);
    *invalid = vyre_cast(outer, VYRE_BOOL, vyre_result(outer, call, 1));
    return vyre_result(outer, call, 0);
}

// Works in place, with few threads, since there is seldom more than a byte or two to clear.
static vyre_value clear_from(vyre_builder *outer, vyre_value bytes, vyre_value count) {
    enum { MOST_TURNS = 4096 };
    int64_t size = vyre_length(outer, bytes, 0);
    int64_t threads = vyre_parts(size, (int64_t)MOST_TURNS * VYRE_KERNEL_GROUP) * VYRE_KERNEL_GROUP;
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "clear_from");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_INOUT, bytes);
    vyre_value kept = vyre_maximum(b, vyre_kernel_scalar(&kernel, "count", count), vyre_int(b, 0));
    vyre_value start =
        vyre_add(b, vyre_cast(b, VYRE_U32, kept), vyre_kernel_spread(&kernel, threads));
    vyre_value stop = vyre_kernel_length(&kernel, "size", size);
    vyre_value step = vyre_kernel_length(&kernel, "threads", threads);
    vyre_store(b, y, vyre_for(b, start, stop, step), vyre_int(b, 0));
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// `padding` is how many characters at the end are no digits, and so how many bytes are missing.
static vyre_value decode(vyre_builder *b, struct vyre_args *a, const struct alphabet *encoding,
                         vyre_value padding) {
    vyre_value digits = vyre_sub(b, vyre_int(b, vyre_length(b, a->in[0], 0)), padding), invalid;
    vyre_value y = decode_text(b, encoding, a->in[0], vyre_cast(b, VYRE_U32, digits), &invalid);
    vyre_value count = vyre_sub(b, vyre_int(b, vyre_length(b, y, 0)), padding);
    a->out[1] = vyre_where(b, invalid, vyre_int(b, -1), count);
    return clear_from(b, y, a->out[1]);
}

static vyre_value base64_decode(vyre_builder *b, struct vyre_args *a) {
    vyre_value padding = vyre_number(b, VYRE_I32, 0), padded = vyre_const(b, VYRE_BOOL, 1);
    for (int back = 1; back <= 2; back++) {
        vyre_value at = vyre_number(b, VYRE_I32, (double)(4 * vyre_size(a, 'N') - back));
        padded = vyre_and(b, padded, vyre_is(b, vyre_take(b, a->in[0], at, 0), '='));
        padding = vyre_add(b, padding, vyre_cast(b, VYRE_I32, padded));
    }
    return decode(b, a, &base64, padding);
}

static vyre_value hex_decode(vyre_builder *b, struct vyre_args *a) {
    return decode(b, a, &hex, vyre_number(b, VYRE_I32, 0));
}

// An element's run is the number of runs that end at or before it.
static vyre_value rle_decode(vyre_builder *b, struct vyre_args *a) {
    int64_t size = vyre_attr_within(b, a, "size", 0, VYRE_MAX_ELEMENTS);
    vyre_value lengths = vyre_maximum(b, vyre_cast(b, VYRE_I64, a->in[1]), vyre_int(b, 0));
    lengths = vyre_minimum(b, lengths, vyre_int(b, size));
    vyre_value total = vyre_minimum(b, vyre_sum(b, lengths, 0), vyre_int(b, size));
    a->out[1] = vyre_reshape(b, vyre_cast(b, VYRE_I32, total), NULL);

    vyre_value none = vyre_broadcast(b, vyre_number(b, VYRE_I32, 0), VYRE_SHAPE(size));
    vyre_value ones = vyre_broadcast(b, vyre_number(b, VYRE_I32, 1), vyre_shape_of(b, lengths));
    vyre_value ends = vyre_add_at(b, none, vyre_cumsum(b, lengths, 0, false, false), ones, 0);
    return vyre_take(b, a->in[0], vyre_cumsum(b, ends, 0, false, false), 0);
}

#define FAMILY "decode"

const struct vyre_definition vyre_decode_ops[] = {
    {OP(base64_decode, "The bytes of base64 text with no line breaks, and their number"),
     INPUTS(BYTES("x", "[4*N]")), OUTPUTS("y", "count"),
     EXAMPLE("x=[84,87,69,61]", "y=[77,97,0] count=2")},
    {OP(hex_decode, "The bytes of hexadecimal text in either case, and their number"),
     INPUTS(BYTES("x", "[2*N]")), OUTPUTS("y", "count"),
     EXAMPLE("x=[52,68,54,101]", "y=[77,110] count=2")},
    {OP(rle_decode, "Each value as many times as its length says, cut at size, and their number"),
     INPUTS(ANY("values", SHAPED("[N]")), INDEX("lengths", SHAPED("[N]"))),
     ATTRIBUTES(ATTR(INT, "size")), OUTPUTS("y", "count"),
     EXAMPLE("values=[7,8,9] lengths=[2,0,1] size=4", "y=[7,7,9,0] count=3")},
    END_OF_OPS,
};
