// Range analysis: bounds and alignment of 32-bit integers.
#include "ir/passes/range.h"

#include "ir/base/math.h"

static const struct vyre_range unknown = {0, UINT32_MAX, 0};

// Bounds that overflow say nothing, but alignment survives wrapping.
static struct vyre_range between(uint64_t low, uint64_t high, unsigned zeros) {
    bool wraps = high > UINT32_MAX;
    return (struct vyre_range){wraps ? 0 : (uint32_t)low, wraps ? UINT32_MAX : (uint32_t)high,
                               (uint8_t)VYRE_MIN(zeros, 32)};
}

static unsigned zeros_of(uint32_t value) {
    return value ? (unsigned)__builtin_ctz(value) : 32;
}

// A pipeline depends on every fact that is known about an extent, so only the facts that make code
// faster are kept: that it is positive, and a multiple of 4, 8 or 16.
static struct vyre_range of_extent(uint32_t value) {
    if (value == 0 || value > INT32_MAX)
        return unknown;
    unsigned zeros = zeros_of(value);
    return between(1, INT32_MAX, zeros < 2 ? 0 : VYRE_MIN(zeros, 4));
}

static struct vyre_range of_cast(vyre_type from, struct vyre_range x) {
    if (vyre_type_is_word(from))
        return x;
    if (from == VYRE_BOOL)
        return between(0, 1, 0);
    if (from == VYRE_U8 || from == VYRE_U16)
        return between(0, from == VYRE_U8 ? UINT8_MAX : UINT16_MAX, 0);
    return unknown;
}

// For operations whose meaning depends on the sign, when neither operand is negative.
static struct vyre_range of_unsigned(unsigned op, struct vyre_range x, struct vyre_range y) {
    unsigned zeros = VYRE_MIN(x.zeros, y.zeros);
    switch (op) {
    case VYRE_OP_DIV:
        return y.low ? between(x.low / y.high, x.high / y.low, 0) : unknown;
    case VYRE_OP_REM:
        return between(0, VYRE_MIN(x.high, y.high ? y.high - 1 : 0), zeros);
    case VYRE_OP_SHR:
        return between(0, x.high, 0);
    case VYRE_OP_MINIMUM:
        return between(VYRE_MIN(x.low, y.low), VYRE_MIN(x.high, y.high), zeros);
    case VYRE_OP_MAXIMUM:
        return between(VYRE_MAX(x.low, y.low), VYRE_MAX(x.high, y.high), zeros);
    default:
        return unknown;
    }
}

static struct vyre_range of_binary(const struct vyre_instr *instr, struct vyre_range x,
                                   struct vyre_range y) {
    unsigned zeros = VYRE_MIN(x.zeros, y.zeros);
    uint32_t higher = VYRE_MAX(x.high, y.high);
    switch (instr->op) {
    case VYRE_OP_ADD:
        return between((uint64_t)x.low + y.low, (uint64_t)x.high + y.high, zeros);
    case VYRE_OP_SUB:
        return x.low >= y.high ? between(x.low - y.high, x.high - y.low, zeros)
                               : between(0, UINT32_MAX, zeros);
    case VYRE_OP_MUL:
        return between((uint64_t)x.low * y.low, (uint64_t)x.high * y.high, x.zeros + y.zeros);
    case VYRE_OP_AND:
        return between(0, VYRE_MIN(x.high, y.high), VYRE_MAX(x.zeros, y.zeros));
    case VYRE_OP_OR:
    case VYRE_OP_XOR:
        return between(0, vyre_power_of_2_up((uint64_t)higher + 1) - 1, zeros);
    default:
        return instr->type == VYRE_U32 || higher <= INT32_MAX ? of_unsigned(instr->op, x, y)
                                                              : unknown;
    }
}

static struct vyre_range of_index(vyre_type type, struct vyre_range start, struct vyre_range stop,
                                  struct vyre_range step) {
    unsigned zeros = VYRE_MIN(start.zeros, step.zeros);
    if (type == VYRE_I32 && (start.high | stop.high | step.high) > INT32_MAX)
        return between(0, UINT32_MAX, zeros);
    return between(start.low, VYRE_MAX(start.low, stop.high ? stop.high - 1 : 0), zeros);
}

struct vyre_range vyre_deduce_range(const struct vyre_instr *instrs, vyre_value x,
                                    const struct vyre_range *ranges, const uint32_t group[3]) {
    const struct vyre_instr *instr = &instrs[x];
    const vyre_value *args = instr->args;
    if (!vyre_type_is_word(instr->type))
        return unknown;
    switch (instr->op) {
    case VYRE_OP_CONST: {
        uint32_t value = (uint32_t)instr->attrs[0];
        return between(value, value, zeros_of(value));
    }
    case VYRE_OP_EXTENT:
        return of_extent((uint32_t)instr->attrs[0]);
    case VYRE_OP_LOCAL_ID:
        return between(0, group[instr->attrs[0]] - 1, 0);
    case VYRE_OP_GROUP_ID:
        return between(0, VYRE_MAX_GROUPS, 0);
    case VYRE_OP_CAST:
        return of_cast(instrs[args[0]].type, ranges[args[0]]);
    case VYRE_OP_FOR:
        return of_index(instr->type, ranges[args[0]], ranges[args[1]], ranges[args[2]]);
    case VYRE_OP_WHERE: {
        struct vyre_range a = ranges[args[1]], b = ranges[args[2]];
        return between(VYRE_MIN(a.low, b.low), VYRE_MAX(a.high, b.high),
                       VYRE_MIN(a.zeros, b.zeros));
    }
    default:
        return vyre_is_elementwise(instr->op) && instr->arg_count == 2
                   ? of_binary(instr, ranges[args[0]], ranges[args[1]])
                   : unknown;
    }
}

struct vyre_range *vyre_deduce_ranges(struct vyre_arena *arena, const struct vyre_body *body) {
    struct vyre_range *ranges = VYRE_NEW(arena, struct vyre_range, body->count);
    for (vyre_value x = 0; ranges && x < body->count; x++)
        ranges[x] = vyre_deduce_range(body->instrs, x, ranges, body->group);
    return ranges;
}
