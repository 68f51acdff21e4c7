// Lines and UTF-8.
#include "ops/bytes.h"

static vyre_value line_index(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0];
    vyre_value at = vyre_iota(b, VYRE_U32, VYRE_SHAPE(vyre_size(a, 'L')), 0);
    vyre_value next = vyre_take(b, x, vyre_plus(b, at, 1), 0);
    vyre_value lone_return = vyre_and_not(b, vyre_is(b, x, '\r'), vyre_is(b, next, '\n'));
    return vyre_count_before(b, vyre_or(b, vyre_is(b, x, '\n'), lone_return));
}

// Flags for the bytes of a word that start a well-formed sequence of at least so many bytes.
struct starts {
    vyre_value two, three, four;
};

// The bits of each byte from bit `low` to bit `high`, moved to bit `to` on.
static vyre_value field(vyre_builder *b, vyre_value word, int high, int low, int to) {
    vyre_value moved = to > low ? vyre_left(b, word, to - low) : vyre_right(b, word, low - to);
    return vyre_mask(b, moved, VYRE_EACH_BYTE(((2U << (high - low)) - 1) << to));
}

// `words` is that word and the next. The top bits of the code point rule out what is too long for
// its value, a surrogate, or past U+10FFFF.
static struct starts find_starts(vyre_builder *b, const vyre_value *words) {
    vyre_value word = words[0], second = vyre_word_at(b, words, 8), later[2];
    for (int i = 0; i < 2; i++)
        later[i] = vyre_and_not(b, words[i], vyre_left(b, words[i], 1));

    // At least n leading ones, and then n - 1 later bytes.
    vyre_value formed[3], so_far = word;
    for (int i = 0; i < 3; i++) {
        vyre_value more = vyre_and(b, vyre_left(b, word, i + 1), vyre_word_at(b, later, 8 * i + 8));
        so_far = vyre_and(b, so_far, more);
        formed[i] = vyre_and_not(b, so_far, vyre_left(b, word, i + 2));
    }
    vyre_value top = vyre_or(b, field(b, word, 3, 0, 2), field(b, second, 5, 4, 0));
    vyre_value four = vyre_and(b, formed[2], vyre_flag_between(b, top, 0x01, 0x10));
    vyre_value three = vyre_and_not(b, vyre_flag_between(b, top, 0x02, 0x7f),
                                    vyre_flag_between(b, top, 0x36, 0x37));
    three = vyre_or(b, vyre_and(b, formed[1], three), four);
    vyre_value two = vyre_flag_between(b, field(b, word, 4, 0, 0), 0x02, 0x7f);
    return (struct starts){vyre_or(b, vyre_and(b, formed[0], two), three), three, four};
}

// `starts` is for the word before, and for this one.
static vyre_value classify(vyre_builder *b, vyre_value word, const struct starts *starts) {
    vyre_value later = vyre_word_at(b, (vyre_value[]){starts[0].two, starts[1].two}, 24);
    later =
        vyre_or(b, later, vyre_word_at(b, (vyre_value[]){starts[0].three, starts[1].three}, 16));
    later = vyre_or(b, later, vyre_word_at(b, (vyre_value[]){starts[0].four, starts[1].four}, 8));
    struct starts own = starts[1];
    // The classes 1 to 5, one bit at a time.
    vyre_value fours = vyre_and_not(b, word, own.two);
    vyre_value ones =
        vyre_or(b, vyre_and_not(b, vyre_and_not(b, word, later), own.three), own.four);
    vyre_value classes = vyre_where_flagged(b, ones, 1);
    classes = vyre_add(b, classes, vyre_where_flagged(b, own.three, 2));
    return vyre_add(b, classes, vyre_where_flagged(b, fours, 4));
}

// A byte's class depends only on the three bytes on each side of it.
static vyre_value utf8_validate(vyre_builder *outer, struct vyre_args *a) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "utf8_validate");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, a->in[0]);
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, a->in[0]);
    vyre_value thread = vyre_kernel_spread(&kernel, vyre_parts(vyre_size(a, 'L'), VYRE_RUN_BYTES));
    vyre_value at = vyre_times(b, thread, VYRE_RUN_BYTES);

    vyre_value words[VYRE_RUN_WORDS + 2], classes[VYRE_RUN_WORDS];
    struct starts starts[VYRE_RUN_WORDS + 1];
    vyre_load_words(b, x, vyre_sub(b, at, vyre_int(b, 4)), words, VYRE_RUN_WORDS + 2);
    for (int i = 0; i <= VYRE_RUN_WORDS; i++)
        starts[i] = find_starts(b, &words[i]);
    for (int i = 0; i < VYRE_RUN_WORDS; i++)
        classes[i] = classify(b, words[i + 1], &starts[i]);
    vyre_store_words(b, y, at, classes, VYRE_RUN_WORDS);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

#define FAMILY "text"

const struct vyre_definition vyre_text_ops[] = {
    {OP(line_index, "The number of line ends (LF, or CR with no LF next) before each byte"),
     INPUTS(BYTES("x", "[L]")), EXAMPLE("x=[97,13,10,98,13,99]", "y=[0,0,0,1,1,2]")},
    {OP(utf8_validate, "0 for ASCII; 1, 2 or 3 for the first byte of a well-formed sequence of 2, "
                       "3 or 4; 4 for a later byte of one; else 5"),
     INPUTS(BYTES("x", "[L]")), EXAMPLE("x=[65,226,130,172,192]", "y=[0,2,4,4,5]")},
    END_OF_OPS,
};
