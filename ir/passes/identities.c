// Algebraic identities. Most serve to show that neighbouring elements have neighbouring indices.
//
// An identity builds its result through the simplifier again, but only from operands that are
// simplified already, so the depth of those calls does not depend on the program.
#include "ir/passes/identities.h"

#include "ir/base/math.h"
#include "ir/passes/simplify.h"

struct vyre_sum vyre_as_sum(const struct vyre_instr *instrs, vyre_value x) {
    const struct vyre_instr *instr = &instrs[x];
    if (instr->op == VYRE_OP_CONST)
        return (struct vyre_sum){VYRE_NO_VALUE, (uint32_t)instr->attrs[0]};
    if (instr->op == VYRE_OP_ADD && instrs[instr->args[1]].op == VYRE_OP_CONST)
        return (struct vyre_sum){instr->args[0], (uint32_t)instrs[instr->args[1]].attrs[0]};
    return (struct vyre_sum){x, 0};
}

// A binary operation on 32-bit integers.
struct word_operands {
    vyre_builder *b;
    vyre_type type;
    vyre_value x, y;
    struct vyre_sum left, right;
};

static vyre_value word(const struct word_operands *p, uint32_t value) {
    return vyre_const(p->b, p->type, vyre_cell_from_int(p->type, value));
}

static vyre_value plus(const struct word_operands *p, vyre_value x, uint32_t offset) {
    return offset ? vyre_add(p->b, x, word(p, offset)) : x;
}

static vyre_value add_words(const struct word_operands *p) {
    uint32_t offset = p->left.offset + p->right.offset;
    if (!p->right.base)
        return p->left.offset || !offset ? plus(p, p->left.base, offset) : VYRE_NO_VALUE;
    if (!p->left.offset && !p->right.offset)
        return VYRE_NO_VALUE;
    return plus(p, vyre_add(p->b, p->left.base, p->right.base), offset);
}

static vyre_value subtract_words(const struct word_operands *p) {
    uint32_t offset = p->left.offset - p->right.offset;
    if (p->left.base == p->right.base)
        return word(p, offset);
    if (!p->right.base)
        return plus(p, p->left.base, offset);
    if (!p->left.base || (!p->left.offset && !p->right.offset))
        return VYRE_NO_VALUE;
    return plus(p, vyre_sub(p->b, p->left.base, p->right.base), offset);
}

static vyre_value multiply_words(const struct word_operands *p) {
    uint32_t factor = p->right.offset;
    if (p->right.base)
        return VYRE_NO_VALUE;
    if (factor <= 1)
        return factor ? p->x : p->y;
    if (p->left.offset)
        return plus(p, vyre_mul(p->b, p->left.base, p->y), p->left.offset * factor);
    struct vyre_instr inner = *vyre_instr_of(p->b, p->x);
    vyre_cell first;
    if (inner.op == VYRE_OP_MUL && vyre_const_value(p->b, inner.args[1], &first))
        return vyre_mul(p->b, inner.args[0], word(p, (uint32_t)first * factor));
    return VYRE_NO_VALUE;
}

// The low bits of x's offset, below the alignment of both x's base and y. They cannot carry x past
// a multiple of y, so they can be set aside in a division or a comparison.
static uint32_t spare_offset(const struct word_operands *p) {
    if (!p->left.base)
        return 0;
    unsigned zeros =
        VYRE_MIN(vyre_range_of(p->b, p->left.base).zeros, vyre_range_of(p->b, p->y).zeros);
    return p->left.offset & (uint32_t)((UINT64_C(1) << zeros) - 1);
}

// Simplifies a DIV, REM, LT or GE, by the ranges of its operands.
static vyre_value measure_words(const struct word_operands *p, vyre_opcode op) {
    struct vyre_range x = vyre_range_of(p->b, p->x), y = vyre_range_of(p->b, p->y);
    bool compares = op == VYRE_OP_LT || op == VYRE_OP_GE;
    bool is_unsigned = p->type == VYRE_U32 || (x.high | y.high) <= INT32_MAX;
    if (compares && is_unsigned && (x.high < y.low || x.low >= y.high))
        return vyre_const(p->b, VYRE_BOOL, (x.high < y.low) == (op == VYRE_OP_LT));
    if (!compares && (!is_unsigned || y.low == 0))
        return VYRE_NO_VALUE;
    if (!compares && x.high < y.low)
        return op == VYRE_OP_DIV ? word(p, 0) : p->x;
    if (op == VYRE_OP_DIV && y.high == 1)
        return p->x;
    if (op == VYRE_OP_REM && y.low == y.high && vyre_is_power_of_2(y.low) && x.zeros >= y.zeros)
        return word(p, 0);
    uint32_t spare = spare_offset(p);
    if (!spare)
        return VYRE_NO_VALUE;
    vyre_value result = vyre_binary(p->b, op, plus(p, p->left.base, p->left.offset - spare), p->y);
    return op == VYRE_OP_REM ? plus(p, result, spare) : result;
}

// Shifts and masks by constants become products, quotients and remainders.
static vyre_value spell_as_arithmetic(const struct word_operands *p, vyre_opcode op) {
    uint32_t k = p->right.offset;
    if (p->right.base || (op != VYRE_OP_SHL && p->type != VYRE_U32))
        return VYRE_NO_VALUE;
    if (op == VYRE_OP_AND)
        return vyre_is_power_of_2(k + 1) ? vyre_rem(p->b, p->x, word(p, k + 1)) : VYRE_NO_VALUE;
    return vyre_binary(p->b, op == VYRE_OP_SHL ? VYRE_OP_MUL : VYRE_OP_DIV, p->x,
                       word(p, 1U << k % 32));
}

static vyre_value combine_words(vyre_builder *b, vyre_opcode op, vyre_value x, vyre_value y) {
    struct word_operands p = {b,
                              vyre_type_of(b, x),
                              x,
                              y,
                              vyre_as_sum(b->instrs.items, x),
                              vyre_as_sum(b->instrs.items, y)};
    switch (op) {
    case VYRE_OP_ADD:
        return add_words(&p);
    case VYRE_OP_SUB:
        return subtract_words(&p);
    case VYRE_OP_MUL:
        return multiply_words(&p);
    case VYRE_OP_DIV:
    case VYRE_OP_REM:
    case VYRE_OP_LT:
    case VYRE_OP_GE:
        return measure_words(&p, op);
    case VYRE_OP_GT:
        return vyre_lt(b, y, x);
    case VYRE_OP_LE:
        return vyre_ge(b, y, x);
    case VYRE_OP_SHL:
    case VYRE_OP_SHR:
    case VYRE_OP_AND:
        return spell_as_arithmetic(&p, op);
    default:
        return VYRE_NO_VALUE;
    }
}

// Only an addition becomes an FMA. The two sides of a subtraction are often equal, and must then
// cancel exactly. Of two products it takes the second, so a formula rounds alike in any kernel.
static vyre_value fuse_multiply_add(vyre_builder *b, vyre_value x, vyre_value y) {
    bool second = vyre_instr_of(b, y)->op == VYRE_OP_MUL;
    const struct vyre_instr *product = vyre_instr_of(b, second ? y : x);
    return product->op == VYRE_OP_MUL
               ? vyre_fma(b, product->args[0], product->args[1], second ? x : y)
               : VYRE_NO_VALUE;
}

static vyre_value combine(vyre_builder *b, vyre_opcode op, vyre_value x, vyre_value y) {
    vyre_cell cell;
    bool x_known = vyre_const_value(b, x, &cell), y_known = vyre_const_value(b, y, &cell);
    vyre_type type = vyre_type_of(b, x);
    vyre_value fused = type == VYRE_F32 && op == VYRE_OP_ADD ? fuse_multiply_add(b, x, y) : 0;
    if (fused)
        return fused;
    if (vyre_op_has(op, VYRE_TRAIT_COMMUTATIVE) && !y_known && (x_known || x > y))
        return vyre_binary(b, op, y, x);
    if (type == VYRE_BOOL && (op == VYRE_OP_AND || op == VYRE_OP_OR) && (y_known || x == y))
        return y_known && cell == (op == VYRE_OP_OR) ? y : x;
    if (vyre_type_is_float(type) && (op == VYRE_OP_MUL || op == VYRE_OP_DIV) && y_known)
        return vyre_cell_to_double(type, cell) == 1 ? x : VYRE_NO_VALUE;
    return vyre_type_is_word(type) ? combine_words(b, op, x, y) : VYRE_NO_VALUE;
}

static vyre_value convert(vyre_builder *b, vyre_type type, vyre_value x) {
    struct vyre_instr from = *vyre_instr_of(b, x);
    if (from.type == type)
        return vyre_type_is_half(type) ? VYRE_NO_VALUE : x;
    if (!vyre_type_is_word(type) || !vyre_type_is_word(from.type))
        return VYRE_NO_VALUE;
    if (from.op == VYRE_OP_CAST && vyre_type_of(b, from.args[0]) == type)
        return from.args[0];
    struct vyre_sum sum = vyre_as_sum(b->instrs.items, x);
    if (!sum.offset)
        return VYRE_NO_VALUE;
    return plus(&(struct word_operands){.b = b, .type = type}, vyre_cast(b, type, sum.base),
                sum.offset);
}

// The bits of x as a 16-bit float, if it is one already or is a constant that is exactly one.
static vyre_value exact_half(vyre_builder *b, vyre_value x, vyre_type format) {
    const struct vyre_instr *instr = vyre_instr_of(b, x);
    if (instr->op == VYRE_OP_WIDEN && instr->attrs[0] == format)
        return instr->args[0];
    vyre_cell cell;
    uint16_t bits;
    if (!vyre_const_value(b, x, &cell))
        return VYRE_NO_VALUE;
    vyre_cell_store(format, &bits, 0, cell);
    return vyre_cell_load(format, &bits, 0) == cell ? vyre_const(b, VYRE_U16, bits) : VYRE_NO_VALUE;
}

// Whether x is y, or a short conjunction that has y as a term.
// NOLINTNEXTLINE(misc-no-recursion): `depth` limits it.
static bool implies(const vyre_builder *b, vyre_value x, vyre_value y, unsigned depth) {
    const struct vyre_instr *instr = vyre_instr_of(b, x);
    return x == y ||
           (depth && instr->op == VYRE_OP_AND &&
            (implies(b, instr->args[0], y, depth - 1) || implies(b, instr->args[1], y, depth - 1)));
}

static vyre_value choose(vyre_builder *b, vyre_value condition, vyre_value x, vyre_value y) {
    vyre_cell cell = 1;
    if (x == y || vyre_const_value(b, condition, &cell))
        return cell ? x : y;
    const struct vyre_instr *load = vyre_instr_of(b, x);
    // A load that does not happen gives 0 by itself.
    if (load->op == VYRE_OP_LOAD && load->arg_count == 3 && vyre_const_value(b, y, &cell) &&
        cell == 0 && implies(b, load->args[2], condition, 4))
        return x;
    // Choosing between the bits of 16-bit floats keeps a copy exact, and saves rounding it again.
    const struct vyre_instr *widened = vyre_instr_of(b, x);
    widened = widened->op == VYRE_OP_WIDEN ? widened : vyre_instr_of(b, y);
    if (widened->op != VYRE_OP_WIDEN)
        return VYRE_NO_VALUE;
    vyre_type format = (vyre_type)widened->attrs[0];
    x = exact_half(b, x, format);
    y = exact_half(b, y, format);
    if (!x || !y)
        return VYRE_NO_VALUE;
    return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_WIDEN,
                     VYRE_VALUES(vyre_where(b, condition, x, y)), VYRE_ATTRS(format));
}

// Two halves that are chosen by one condition are chosen as a word, and so can be rounded as a
// pair.
static vyre_value pack(vyre_builder *b, vyre_value low, vyre_value high) {
    struct vyre_instr x = *vyre_instr_of(b, low), y = *vyre_instr_of(b, high);
    if (x.op != VYRE_OP_WHERE || y.op != VYRE_OP_WHERE || x.args[0] != y.args[0] ||
        vyre_instr_of(b, x.args[1])->op != VYRE_OP_NARROW)
        return VYRE_NO_VALUE;
    vyre_value words[2];
    for (int i = 0; i < 2; i++)
        words[i] = VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_PACK,
                             VYRE_VALUES(x.args[1 + i], y.args[1 + i]));
    return vyre_where(b, x.args[0], words[0], words[1]);
}

vyre_value vyre_apply_identities(vyre_builder *b, const struct vyre_operation *operation) {
    const vyre_value *xs = operation->operands;
    switch ((unsigned)operation->op) {
    case VYRE_OP_CAST:
        return convert(b, operation->type, xs[0]);
    case VYRE_OP_WHERE:
        return choose(b, xs[0], xs[1], xs[2]);
    case VYRE_OP_FMA:
        return vyre_type_is_word(vyre_type_of(b, xs[0]))
                   ? vyre_add(b, vyre_mul(b, xs[0], xs[1]), xs[2])
                   : VYRE_NO_VALUE;
    case VYRE_OP_NARROW:
        return exact_half(b, xs[0], (vyre_type)operation->attributes[0]);
    case VYRE_OP_PACK:
        return pack(b, xs[0], xs[1]);
    case VYRE_OP_NOT: {
        const struct vyre_instr *inner = vyre_instr_of(b, xs[0]);
        return inner->op == VYRE_OP_NOT ? inner->args[0] : VYRE_NO_VALUE;
    }
    default:
        return vyre_is_elementwise(operation->op) && operation->operand_count == 2
                   ? combine(b, operation->op, xs[0], xs[1])
                   : VYRE_NO_VALUE;
    }
}
