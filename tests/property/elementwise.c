// Adds random elementwise operations to a program.
#include "ir/op_table.h"
#include "tests/property/maker.h"

static struct item partner(struct maker *m, struct item x) {
    return pick_as(m, vyre_type_of(m->b, x.value), vyre_shape_of(m->b, x.value));
}

static struct item exact_partner(struct maker *m, struct item x) {
    return pick_within(m, vyre_type_of(m->b, x.value), vyre_shape_of(m->b, x.value), ANY_FLOATS);
}

static vyre_value in_any_order(struct maker *m, int64_t op, struct item x, struct item y) {
    return one_in(m->r, 2) ? vyre_binary(m->b, (vyre_opcode)op, x.value, y.value)
                           : vyre_binary(m->b, (vyre_opcode)op, y.value, x.value);
}

static void add_logic(struct maker *m, struct item x) {
    int64_t op = ONE_OF(m->r, VYRE_OP_AND, VYRE_OP_OR, VYRE_OP_XOR, VYRE_OP_NOT);
    keep(m, op == VYRE_OP_NOT ? vyre_not(m->b, x.value) : in_any_order(m, op, x, partner(m, x)),
         x.fact);
}

static void add_integer(struct maker *m, struct item x) {
    int64_t op = ONE_OF(m->r, VYRE_OP_NEG, VYRE_OP_ABS, VYRE_OP_SIGN, VYRE_OP_POPCOUNT, VYRE_OP_CLZ,
                        VYRE_OP_ADD, VYRE_OP_ADD, VYRE_OP_SUB, VYRE_OP_SUB, VYRE_OP_MUL,
                        VYRE_OP_MUL, VYRE_OP_DIV, VYRE_OP_DIV, VYRE_OP_REM, VYRE_OP_REM,
                        VYRE_OP_POW, VYRE_OP_SHL, VYRE_OP_SHR, VYRE_OP_MUL_HIGH, VYRE_OP_FMA);
    if (vyre_op_table[op].most_operands == 1) {
        keep(m, vyre_unary(m->b, (vyre_opcode)op, x.value), x.fact);
        return;
    }
    struct item y = partner(m, x);
    if (op == VYRE_OP_FMA || (op == VYRE_OP_MUL_HIGH && vyre_type_of(m->b, x.value) != VYRE_U32))
        keep(m, vyre_fma(m->b, x.value, y.value, partner(m, x).value), x.fact);
    else
        keep(m, in_any_order(m, op, x, y), x.fact);
}

// Keeps exact numbers from growing out of what arithmetic on them is exact for.
static struct item modest(struct maker *m, struct item x) {
    bool shrinks = x.fact.error == 0 && (isinf(x.fact.bound) || one_in(m->r, 2));
    return shrinks ? confine(m, x, (struct fact){SMALL, 0, x.fact.special}) : x;
}

static void add_arithmetic(struct maker *m, struct item x) {
    x = modest(m, x);
    struct item y = modest(m, partner(m, x));
    int64_t op = ONE_OF(m->r, VYRE_OP_ADD, VYRE_OP_SUB, VYRE_OP_MUL, VYRE_OP_FMA);
    if (op == VYRE_OP_FMA) {
        struct item z = modest(m, partner(m, x));
        keep_computed(m, vyre_fma(m->b, x.value, y.value, z.value),
                      plus(product_of(x.fact, y.fact), z.fact));
    } else {
        keep_computed(m, in_any_order(m, op, x, y),
                      (op == VYRE_OP_MUL ? product_of : plus)(x.fact, y.fact));
    }
}

static void add_exact_unary(struct maker *m, struct item x) {
    int64_t op = ONE_OF(m->r, VYRE_OP_NEG, VYRE_OP_ABS);
    if (x.fact.error == 0 && !one_in(m->r, 3))
        op = ONE_OF(m->r, VYRE_OP_SIGN, VYRE_OP_FLOOR, VYRE_OP_CEIL, VYRE_OP_ROUND);
    keep(m, vyre_unary(m->b, (vyre_opcode)op, x.value), x.fact);
}

// For arguments up to 3 in magnitude, or for `positive` ones from 1 to 4. The errors leave room
// above those that the test of functions holds every device to.
static const struct function {
    vyre_opcode op;
    bool positive;
    double bound, slope, error;
} functions[] = {
    {VYRE_OP_EXP, false, 21, 21, 1e-4}, {VYRE_OP_EXP2, false, 8, 6, 1e-4},
    {VYRE_OP_TANH, false, 1, 1, 1e-5},  {VYRE_OP_ERF, false, 1, 1.2, 1e-5},
    {VYRE_OP_SIN, false, 1, 1, 1e-3},   {VYRE_OP_COS, false, 1, 1, 1e-3},
    {VYRE_OP_SQRT, true, 2, 0.5, 1e-5}, {VYRE_OP_RSQRT, true, 1, 0.5, 1e-5},
    {VYRE_OP_RECIP, true, 1, 1, 1e-5},  {VYRE_OP_LOG, true, 1.4, 1, 1e-5},
    {VYRE_OP_LOG2, true, 2, 1.5, 1e-5}, {VYRE_OP_DIV, true, 3, 3, 1e-5},
};

static void add_function(struct maker *m, struct item x) {
    vyre_builder *b = m->b;
    const struct function *f = &ANY_OF(m->r, functions);
    // Clamping makes no error larger, and this kind removes NaNs.
    vyre_value y = vyre_fmax(b, vyre_fmin(b, x.value, vyre_int(b, 3)), vyre_int(b, -3));
    if (isinf(x.fact.bound))
        y = vyre_floor(b, y);
    double error = x.fact.error;
    if (f->positive) {
        y = vyre_add(b, vyre_abs(b, y), vyre_int(b, 1));
        error += error > 0 ? (vyre_type_of(b, y) == VYRE_F32 ? 0x1p-21 : 0x1p-5) : 0;
    }
    y = f->op == VYRE_OP_DIV ? vyre_div(b, vyre_int(b, 3), y) : vyre_unary(b, f->op, y);
    keep_computed(m, y, (struct fact){f->bound, f->slope * error + f->error, false});
}

static void add_choice(struct maker *m, struct item x) {
    struct item y = partner(m, x);
    if (isinf(either(x.fact, y.fact).bound) && either(x.fact, y.fact).error > 0)
        y = x;
    int64_t op = ONE_OF(m->r, VYRE_OP_MINIMUM, VYRE_OP_MAXIMUM, VYRE_OP_FMIN, VYRE_OP_FMAX);
    if (vyre_type_of(m->b, x.value) == VYRE_BOOL && (op == VYRE_OP_FMIN || op == VYRE_OP_FMAX))
        op = VYRE_OP_MINIMUM;
    if (one_in(m->r, 2)) {
        keep(m, in_any_order(m, op, x, y), either(x.fact, y.fact));
        return;
    }
    struct item condition = pick_as(m, VYRE_BOOL, vyre_shape_of(m->b, x.value));
    keep(m, vyre_where(m->b, condition.value, x.value, y.value), either(x.fact, y.fact));
}

static void add_comparison(struct maker *m, struct item x) {
    int64_t op = random_int(m->r, VYRE_OP_EQ, VYRE_OP_GE);
    keep(m, in_any_order(m, op, x, exact_partner(m, x)), x.fact);
}

static void add_conversion(struct maker *m, struct item x) {
    vyre_type from = vyre_type_of(m->b, x.value), to = some_type(m);
    // The bits of a computed zero or NaN are not defined, so floats take no part in bitcasts here.
    if (vyre_type_is_int(from) && vyre_type_is_int(to) &&
        vyre_type_size(from) == vyre_type_size(to)) {
        keep(m, vyre_bitcast(m->b, to, x.value), x.fact);
    } else if (x.fact.error == 0) {
        x = convert(m, x, to);
        keep(m, x.value, x.fact);
    } else if (vyre_type_is_float(to)) {
        keep_computed(m, vyre_cast(m->b, to, x.value), x.fact);
    }
}

void add_elementwise(struct maker *m) {
    struct item x = pick(m);
    vyre_type type = vyre_type_of(m->b, x.value);
    int64_t roll = random_int(m->r, 0, 11);
    if (roll < 2)
        add_conversion(m, x);
    else if (roll < 4)
        add_choice(m, x);
    else if (roll < 5 && x.fact.error == 0)
        add_comparison(m, x);
    else if (type == VYRE_BOOL || (roll < 7 && vyre_type_is_int(type)))
        add_logic(m, x);
    else if (vyre_type_is_int(type))
        add_integer(m, x);
    else if (roll < 6)
        add_exact_unary(m, x);
    else if (roll < 8)
        add_function(m, x);
    else
        add_arithmetic(m, x);
}
