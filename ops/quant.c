// Quantisation, packing into 32-bit words, and matmuls with packed weights.
#include "ops/arrays.h"

static vyre_value as_column(vyre_builder *b, vyre_value x) {
    return vyre_reshape_tail(b, x, 0, VYRE_SHAPE(1));
}

static vyre_value quantize_int8(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = vyre_widen(b, a->in[0]);
    vyre_value scale = vyre_div(b, vyre_detached_max(b, vyre_abs(b, x), -1), vyre_int(b, 127));
    vyre_value q =
        vyre_or_zero(b, vyre_ne(b, scale, vyre_int(b, 0)), vyre_round(b, vyre_div(b, x, scale)));
    a->out[1] = vyre_reshape_tail(b, scale, 1, NULL);
    return vyre_cast(b, VYRE_I8, q);
}

static vyre_value dequantize_int8(vyre_builder *b, struct vyre_args *a) {
    vyre_value scale = vyre_widen(b, as_column(b, a->in[1]));
    return vyre_convert(b, a->type, vyre_mul(b, vyre_cast(b, VYRE_F32, a->in[0]), scale));
}

static int chosen_bits(vyre_builder *b, const struct vyre_args *a) {
    return (int)vyre_attr_within(b, a, "bits", 1, 8);
}

// The lowest bit of each field of a word, followed by `trailing` axes of length 1.
static vyre_value field_shifts(vyre_builder *b, int bits, int trailing) {
    return vyre_cast(b, VYRE_U32, vyre_times(b, vyre_count_up(b, 32 / bits, trailing), bits));
}

// The i32 fields of `words`, along the axis of length 1 that has `trailing` axes after it.
static vyre_value fields(vyre_builder *b, vyre_value words, int bits, bool is_signed,
                         int trailing) {
    vyre_value shifted = vyre_shr(b, words, field_shifts(b, bits, trailing));
    vyre_value field = vyre_cast(b, VYRE_I32, vyre_and(b, shifted, vyre_int(b, (1 << bits) - 1)));
    if (!is_signed)
        return field;
    vyre_value sign = vyre_int(b, 1 << (bits - 1));
    return vyre_sub(b, vyre_xor(b, field, sign), sign);
}

// [rows,W] to [rows,W*P].
static vyre_value unpack(vyre_builder *b, vyre_value words, int bits, bool is_signed) {
    int64_t length = vyre_length(b, words, -1) * (32 / bits);
    return vyre_reshape_tail(b, fields(b, as_column(b, words), bits, is_signed, 0), 2,
                             VYRE_SHAPE(length));
}

static vyre_value pack_bits(vyre_builder *b, struct vyre_args *a) {
    int bits = chosen_bits(b, a);
    int64_t rows = vyre_rows(a), length = vyre_size(a, 'K'), per_word = 32 / bits;
    int64_t words = (length + per_word - 1) / per_word;
    vyre_value x = vyre_cast(b, VYRE_U32, vyre_reshape(b, a->in[0], VYRE_SHAPE(rows, length)));
    struct vyre_padding spare[2] = {[1].after = words * per_word - length};
    x = vyre_pad(b, vyre_and(b, x, vyre_int(b, (1 << bits) - 1)), spare,
                 vyre_number(b, VYRE_U32, 0));
    x = vyre_shl(b, vyre_reshape(b, x, VYRE_SHAPE(rows, words, per_word)),
                 field_shifts(b, bits, 0));
    return vyre_with_leading(b, a, vyre_sum(b, x, -1), VYRE_SHAPE(words));
}

static vyre_value unpack_bits(vyre_builder *b, struct vyre_args *a) {
    vyre_value words = vyre_reshape(b, a->in[0], VYRE_SHAPE(vyre_rows(a), vyre_size(a, 'W')));
    vyre_value y = unpack(b, words, chosen_bits(b, a), vyre_attr(a, "signed")->integer);
    return vyre_with_leading(b, a, y, VYRE_SHAPE(vyre_length(b, y, -1)));
}

static vyre_value dequantize_blocks(vyre_builder *b, struct vyre_args *a) {
    vyre_value q = vyre_cast(b, a->type, unpack(b, a->in[0], chosen_bits(b, a), false));
    return vyre_weigh(b, q, as_column(b, a->in[1]), as_column(b, a->in[2]));
}

// A thin matmul unpacks its weights as it loads them. With few rows it is faster in f32, where they
// need no rounding.
enum { MOST_THIN_ROWS = 64, FEW_ROWS = 8 };

static vyre_type product_type(const struct vyre_args *a) {
    return vyre_rows(a) <= FEW_ROWS ? VYRE_F32 : a->type;
}

// Two f32 arrays whose difference is the nibbles of some words.
struct nibbles {
    vyre_value raised, bases;
};

// The nibbles go along the axis of length 1 that has `trailing` axes after it.
//
// A cast would take longer than reading them, and a shift for each nearly as long. So a nibble
// stays where it lies in its half of the word, and becomes the fraction of a float in which it
// counts ones.
static struct nibbles raise_nibbles(vyre_builder *b, vyre_value words, int trailing) {
    enum { FRACTION_BITS = 23, UNIT_EXPONENT = 127 + FRACTION_BITS };
    vyre_value shifts = field_shifts(b, 4, trailing), place = vyre_and(b, shifts, vyre_int(b, 15));
    vyre_value base =
        vyre_times(b, vyre_sub(b, vyre_int(b, UNIT_EXPONENT), place), 1 << FRACTION_BITS);
    vyre_value half = vyre_shr(b, words, vyre_and(b, shifts, vyre_int(b, 16)));
    vyre_value wanted = vyre_or(b, vyre_shl(b, vyre_int(b, 15), place), base);
    vyre_value bits = vyre_and(b, vyre_or(b, half, vyre_int(b, 255 << FRACTION_BITS)), wanted);
    vyre_value raised = vyre_bitcast(b, VYRE_F32, bits);
    return (struct nibbles){
        raised, vyre_broadcast(b, vyre_bitcast(b, VYRE_F32, base), vyre_shape_of(b, raised))};
}

// An array [rows,N] as [rows,1,N], or if `turned` as [N,rows,1].
static vyre_value spread(vyre_builder *b, vyre_value x, bool turned) {
    if (turned)
        return as_column(b, vyre_transposed(b, x));
    return vyre_reshape_tail(b, x, 1, VYRE_SHAPE(1, vyre_length(b, x, 1)));
}

static vyre_value linear_4bit(vyre_builder *b, struct vyre_args *a) {
    vyre_value scale = a->in[2], zero = a->in[3];
    int64_t depth = vyre_size(a, 'K'), width = vyre_size(a, 'N');
    int64_t groups = scale || zero ? vyre_size(a, 'G') : 1;
    if (!groups || depth % groups)
        return vyre_refuse(b, VYRE_E_SHAPE, "Use a number of groups G that divides K.",
                           "the groups of %s do not divide the columns of %s",
                           vyre_describe_input(b, a, scale ? 2 : 3).text,
                           vyre_describe_input(b, a, 0).text);
    // A thin matmul in 16 bits takes the nibbles of a word together only if they lie along a row.
    vyre_type type = product_type(a);
    bool turned = type != VYRE_F32 && vyre_rows(a) <= MOST_THIN_ROWS;
    struct nibbles nibbles = raise_nibbles(b, spread(b, a->in[1], turned), !turned);
    const struct vyre_shape *by_group = turned ? VYRE_SHAPE(width, groups, depth / groups)
                                               : VYRE_SHAPE(groups, depth / groups, width);
    zero = zero ? vyre_cast(b, VYRE_F32, vyre_cast(b, VYRE_I32, spread(b, zero, turned)))
                : vyre_number(b, VYRE_F32, 0);
    vyre_value w = vyre_sub(b, vyre_reshape(b, nibbles.raised, by_group),
                            vyre_add(b, vyre_reshape(b, nibbles.bases, by_group), zero));
    if (scale)
        w = vyre_mul(b, w, vyre_widen(b, spread(b, scale, turned)));
    w = vyre_convert(b, type, w);
    w = turned ? vyre_transposed(b, vyre_reshape(b, w, VYRE_SHAPE(width, depth)))
               : vyre_reshape(b, w, VYRE_SHAPE(depth, width));
    vyre_value y = vyre_matmul(b, vyre_convert(b, type, a->in[0]), w);
    return vyre_weigh(b, vyre_convert(b, a->type, y), VYRE_NO_VALUE, a->in[4]);
}

// Every float type holds -8 to 7 exactly, so this can use the device's fastest matmul.
static vyre_value signed_nibbles(vyre_builder *b, vyre_type type, vyre_value words) {
    words = vyre_xor(b, as_column(b, words), vyre_int(b, 0x88888888)); // Adds 8 to each.
    struct nibbles nibbles = raise_nibbles(b, words, 0);
    vyre_value w = vyre_sub(b, nibbles.raised, vyre_plus(b, nibbles.bases, 8));
    w = vyre_reshape_tail(b, w, 2, VYRE_SHAPE(vyre_length(b, w, -2) * 8));
    if (type != VYRE_BF16)
        return vyre_convert(b, type, w);
    // A cast would spend several instructions on rounding.
    vyre_value upper = vyre_shr(b, vyre_bitcast(b, VYRE_U32, w), vyre_int(b, 16));
    return vyre_bitcast(b, VYRE_BF16, vyre_cast(b, VYRE_U16, upper));
}

static vyre_value matvec_int4(vyre_builder *b, struct vyre_args *a) {
    vyre_type type = product_type(a);
    vyre_value w = vyre_transposed(b, signed_nibbles(b, type, a->in[1]));
    vyre_value y = vyre_matmul(b, vyre_convert(b, type, a->in[0]), w);
    return vyre_convert(b, a->type, vyre_mul(b, y, vyre_convert(b, type, a->in[2])));
}

static vyre_value matmul_int4(vyre_builder *b, struct vyre_args *a) {
    vyre_value product = vyre_matmul(b, signed_nibbles(b, a->type, a->in[0]),
                                     vyre_transposed(b, signed_nibbles(b, a->type, a->in[1])));
    return vyre_mul(b, vyre_mul(b, product, as_column(b, a->in[2])), a->in[3]);
}

static vyre_value gptq_round(vyre_builder *b, struct vyre_args *a) {
    vyre_value level =
        vyre_maximum(b, vyre_round(b, vyre_div(b, a->in[0], a->in[1])), vyre_int(b, 0));
    return vyre_minimum(b, level, vyre_number(b, a->type, vyre_attr(a, "max_val")->real));
}

static vyre_value gptq_sdclip(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0], variance = vyre_variance_over(b, x, vyre_axis_bit(b, x, -1));
    vyre_value limit = vyre_times(b, vyre_sqrt(b, variance), vyre_attr(a, "k")->real);
    return vyre_minimum(b, vyre_maximum(b, x, vyre_neg(b, limit)), limit);
}

#define FAMILY "quant"
#define X FLOAT("x", SHAPED("[..,K]"))
#define WORDS(id, pattern) ONLY(U32, id, SHAPED(pattern))
#define BITS ATTR(INT, "bits", DEFAULT(4))

const struct vyre_definition vyre_quant_ops[] = {
    {OP(quantize_int8, "Rounds each row to i8, with an f32 scale of max(abs(x)) / 127"), INPUTS(X),
     OUTPUTS("q", "scale"), EXAMPLE("x=[[-254,7.5],[0,0]]", "q=[[-127,4],[0,0]] scale=[2,0]")},
    {OP(dequantize_int8, "q times its row's scale"),
     INPUTS(ONLY(I8, "q", SHAPED("[..,K]")), FLOAT("scale", SHAPED("[..]"))),
     EXAMPLE("q=[[-127,4]] scale=[2]", "y=[[-254,8]]")},
    {OP(pack_bits, "Packs the low bits of each value into u32 words, lowest first"),
     INPUTS(ONLY(U8, "x", SHAPED("[..,K]"))), ATTRIBUTES(BITS), EXAMPLE("x=[1,2,15]", "y=[3873]")},
    {OP(unpack_bits, "The fields of each word as i32, lowest first"), INPUTS(WORDS("x", "[..,W]")),
     ATTRIBUTES(BITS, FLAG("signed", false)),
     EXAMPLE("x=[3873] signed=true", "y=[1,2,-1,0,0,0,0,0]")},
    {OP(dequantize_blocks, "unpack_bits(packed) * scales + mins, row by row"),
     INPUTS(WORDS("packed", "[G,W]"), FLOAT("scales", SHAPED("[G]")), FLOAT("mins", SHAPED("[G]"))),
     ATTRIBUTES(BITS), EXAMPLE("packed=[[513]] scales=[10] mins=[-1] bits=8", "y=[[9,19,-1,-1]]")},
    {OP(linear_4bit,
        "x @ ((nibbles - zero) * scale) + bias, with a zero and scale for each K/G rows"),
     INPUTS(X, WORDS("weight", "[K/8,N]"), FLOAT("scale", SHAPED("[G,N]"), OPTIONAL),
            ONLY(U32, "zero", SHAPED("[G,N]"), OPTIONAL), FLOAT("bias", SHAPED("[N]"), OPTIONAL)),
     EXAMPLE("x=[1,1,1,0,0,0,0,0] weight=[[3873]] scale=[[2]] zero=[[1]]", "y=[30]")},
    {OP(matvec_int4, "(x @ w') * scale, where w is the signed nibbles of weight"),
     INPUTS(X, WORDS("weight", "[N,K/8]"), FLOAT("scale", SHAPED("[N]"))),
     EXAMPLE("x=[1,1,1,0,0,0,0,0] weight=[[3873]] scale=[3]", "y=[6]")},
    {OP(matmul_int4, "(a @ b') * a_scale * b_scale, over signed nibbles"),
     INPUTS(WORDS("a", "[M,W]"), WORDS("b", "[N,W]"), FLOAT("a_scale", SHAPED("[M]")),
            FLOAT("b_scale", SHAPED("[N]"))),
     EXAMPLE("a=[[3873]] b=[[3873]] a_scale=[2] b_scale=[10]", "y=[[120]]")},
    {OP(gptq_round, "clamp(round(x / scale), 0, max_val)"), INPUTS(FLOAT("x"), FLOAT("scale")),
     ATTRIBUTES(ATTR(FLOAT, "max_val", DEFAULT(63))),
     EXAMPLE("x=[-4,7.5,200] scale=2", "y=[0,4,63]")},
    {OP(gptq_sdclip, "Clamps each row to k of its standard deviations about 0"), INPUTS(X),
     ATTRIBUTES(ATTR(FLOAT, "k")), EXAMPLE("x=[-1,7] k=0.5", "y=[-1,2]")},
    END_OF_OPS,
};
