// The meaning of each elementwise operation on single values.
#include "ir/scalar.h"

#include "ir/base/math.h"
#include "ir/shape.h"

#include <math.h>
#include <string.h>

#define FLOAT_SIGN UINT32_C(0x80000000)

static float as_float(vyre_cell cell) {
    uint32_t bits = (uint32_t)cell;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static vyre_cell float_cell(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static unsigned width_of(vyre_type type) {
    return 8 * (unsigned)vyre_type_size(type);
}

// The bits that an integer or a bool has in memory.
static uint64_t mask_of(vyre_type type) {
    return type == VYRE_BOOL ? 1 : UINT64_MAX >> (64 - width_of(type));
}

static vyre_cell highest(vyre_type type) {
    return mask_of(type) >> vyre_type_is_signed(type);
}

static vyre_cell lowest(vyre_type type) {
    return vyre_type_is_signed(type) ? ~highest(type) : 0;
}

// The low bits of x, extended as a cell.
static vyre_cell wrap(vyre_type type, uint64_t x) {
    return vyre_cell_from_int(type, (int64_t)(x & mask_of(type)));
}

static bool is_negative(vyre_type type, vyre_cell x) {
    return vyre_type_is_signed(type) && x >> 63;
}

static uint64_t magnitude(vyre_type type, vyre_cell x) {
    return is_negative(type, x) ? -x : x;
}

static bool is_less(vyre_type type, vyre_cell x, vyre_cell y) {
    if (vyre_type_is_float(type))
        return as_float(x) < as_float(y);
    return vyre_type_is_signed(type) ? (int64_t)x < (int64_t)y : x < y;
}

static bool is_equal(vyre_type type, vyre_cell x, vyre_cell y) {
    return vyre_type_is_float(type) ? as_float(x) == as_float(y) : x == y;
}

// --- Integers and bools. Working on magnitudes leaves MIN / -1 nothing to overflow.

static uint64_t divide(vyre_type type, vyre_cell x, vyre_cell y) {
    if (y == 0)
        return UINT64_MAX;
    uint64_t quotient = magnitude(type, x) / magnitude(type, y);
    return is_negative(type, x) != is_negative(type, y) ? -quotient : quotient;
}

static uint64_t raise_to(vyre_type type, vyre_cell base, vyre_cell exponent) {
    if (is_negative(type, exponent))
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static uint64_t evaluate_int(vyre_opcode op, vyre_type type, const vyre_cell *in) {
    vyre_cell x = in[0];
    unsigned width = width_of(type);
    switch (op) {
    case VYRE_OP_NEG:
        return -x;
    case VYRE_OP_ABS:
        return magnitude(type, x);
    case VYRE_OP_SIGN:
        return is_negative(type, x) ? UINT64_MAX : x != 0;
    case VYRE_OP_NOT:
        return ~x;
    case VYRE_OP_POPCOUNT:
        return (uint64_t)__builtin_popcountll(x & mask_of(type));
    case VYRE_OP_CLZ:
        return x ? (uint64_t)__builtin_clzll(x << (64 - width)) : width;
    case VYRE_OP_ADD:
        return x + in[1];
    case VYRE_OP_SUB:
        return x - in[1];
    case VYRE_OP_MUL:
        return x * in[1];
    case VYRE_OP_DIV:
        return divide(type, x, in[1]);
    case VYRE_OP_REM:
        return in[1] ? x - divide(type, x, in[1]) * in[1] : 0;
    case VYRE_OP_POW:
        return raise_to(type, x, in[1]);
    case VYRE_OP_MINIMUM:
    case VYRE_OP_FMIN:
        return is_less(type, in[1], x) ? in[1] : x;
    case VYRE_OP_MAXIMUM:
    case VYRE_OP_FMAX:
        return is_less(type, x, in[1]) ? in[1] : x;
    case VYRE_OP_AND:
        return x & in[1];
    case VYRE_OP_OR:
        return x | in[1];
    case VYRE_OP_XOR:
        return x ^ in[1];
    case VYRE_OP_SHL:
        return x << (in[1] & (width - 1));
    case VYRE_OP_SHR:
        return is_negative(type, x) ? ~(~x >> (in[1] & (width - 1))) : x >> (in[1] & (width - 1));
    case VYRE_OP_MUL_HIGH:
        return x * in[1] >> 32;
    case VYRE_OP_FMA:
        return x * in[1] + in[2];
    default:
        return 0;
    }
}

// --- Floats. Functions are computed in double, so that the result is the nearest f32.

static double apply_function(vyre_opcode op, double x) {
    switch (op) {
    case VYRE_OP_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case VYRE_OP_SQRT:
        return sqrt(x);
    case VYRE_OP_RSQRT:
        return 1 / sqrt(x);
    case VYRE_OP_RECIP:
        return 1 / x;
    case VYRE_OP_EXP:
        return exp(x);
    case VYRE_OP_EXP2:
        return exp2(x);
    case VYRE_OP_LOG:
        return log(x);
    case VYRE_OP_LOG2:
        return log2(x);
    case VYRE_OP_SIN:
        return sin(x);
    case VYRE_OP_COS:
        return cos(x);
    case VYRE_OP_TANH:
        return tanh(x);
    case VYRE_OP_ERF:
        return erf(x);
    case VYRE_OP_FLOOR:
        return floor(x);
    case VYRE_OP_CEIL:
        return ceil(x);
    case VYRE_OP_ROUND:
        // Unlike nearbyint(), this does not depend on the rounding mode.
        return isfinite(x) ? copysign(x - remainder(x, 1), x) : x;
    default:
        return 0;
    }
}

// One of the operands, bit for bit.
static vyre_cell choose_float(vyre_cell x, vyre_cell y, bool larger, bool keep_nan) {
    if (isnan(as_float(x)))
        return keep_nan ? x : y;
    if (isnan(as_float(y)))
        return keep_nan ? y : x;
    return (larger ? as_float(x) < as_float(y) : as_float(y) < as_float(x)) ? y : x;
}

static vyre_cell evaluate_float(vyre_opcode op, const vyre_cell *in) {
    float x = as_float(in[0]);
    switch (op) {
    case VYRE_OP_NEG:
        return in[0] ^ FLOAT_SIGN;
    case VYRE_OP_ABS:
        return in[0] & ~FLOAT_SIGN;
    case VYRE_OP_ADD:
        return float_cell(x + as_float(in[1]));
    case VYRE_OP_SUB:
        return float_cell(x - as_float(in[1]));
    case VYRE_OP_MUL:
        return float_cell(x * as_float(in[1]));
    case VYRE_OP_DIV:
        return float_cell(x / as_float(in[1]));
    case VYRE_OP_REM:
        return float_cell(fmodf(x, as_float(in[1])));
    case VYRE_OP_POW:
        return float_cell((float)pow((double)x, (double)as_float(in[1])));
    case VYRE_OP_MINIMUM:
    case VYRE_OP_MAXIMUM:
        return choose_float(in[0], in[1], op == VYRE_OP_MAXIMUM, true);
    case VYRE_OP_FMIN:
    case VYRE_OP_FMAX:
        return choose_float(in[0], in[1], op == VYRE_OP_FMAX, false);
    case VYRE_OP_FMA:
        return float_cell(fmaf(x, as_float(in[1]), as_float(in[2])));
    default:
        return float_cell((float)apply_function(op, x));
    }
}

// --- Conversions

static vyre_cell through_memory(vyre_type to, vyre_type from, vyre_cell x) {
    unsigned char bytes[sizeof x] = {0};
    vyre_cell_store(from, bytes, 0, x);
    return vyre_cell_load(to, bytes, 0);
}

vyre_cell vyre_as_stored(vyre_type type, vyre_cell x) {
    return vyre_type_is_half(type) ? through_memory(type, type, x) : x;
}

static vyre_cell cast(vyre_type to, vyre_type from, vyre_cell x) {
    if (to == VYRE_BOOL)
        return !is_equal(from, x, 0);
    if (!vyre_type_is_float(to))
        return vyre_type_is_float(from) ? vyre_cell_from_double(to, as_float(x)) : wrap(to, x);
    if (!vyre_type_is_float(from))
        x = float_cell(vyre_type_is_signed(from) ? (float)(int64_t)x : (float)x);
    return vyre_as_stored(to, x);
}

vyre_cell vyre_evaluate(vyre_opcode op, vyre_type type, vyre_type operand_type,
                        const vyre_cell *operands) {
    const vyre_cell *in = operands;
    switch (op) {
    case VYRE_OP_EQ:
        return is_equal(operand_type, in[0], in[1]);
    case VYRE_OP_NE:
        return !is_equal(operand_type, in[0], in[1]);
    case VYRE_OP_LT:
        return is_less(operand_type, in[0], in[1]);
    case VYRE_OP_LE:
        return is_less(operand_type, in[0], in[1]) || is_equal(operand_type, in[0], in[1]);
    case VYRE_OP_GT:
        return is_less(operand_type, in[1], in[0]);
    case VYRE_OP_GE:
        return is_less(operand_type, in[1], in[0]) || is_equal(operand_type, in[0], in[1]);
    case VYRE_OP_WHERE:
        return in[0] ? in[1] : in[2];
    case VYRE_OP_CAST:
        return cast(type, operand_type, in[0]);
    case VYRE_OP_BITCAST:
        return through_memory(type, operand_type, in[0]);
    default:
        return vyre_type_is_float(type) ? evaluate_float(op, in)
                                        : wrap(type, evaluate_int(op, type, in));
    }
}

vyre_cell vyre_identity(vyre_opcode op, vyre_type type) {
    bool is_float = vyre_type_is_float(type);
    switch (op) {
    case VYRE_OP_MUL:
        return is_float ? float_cell(1) : 1;
    case VYRE_OP_MINIMUM:
        return is_float ? float_cell(INFINITY) : highest(type);
    case VYRE_OP_MAXIMUM:
        return is_float ? float_cell(-INFINITY) : lowest(type);
    default:
        return 0;
    }
}

uint64_t vyre_trip_count(vyre_type type, vyre_cell start, vyre_cell stop, vyre_cell step) {
    bool downward = is_negative(type, step);
    vyre_cell low = downward ? stop : start, high = downward ? start : stop;
    if (step == 0 || !is_less(type, low, high))
        return 0;
    return vyre_div_up(high - low, magnitude(type, step));
}
