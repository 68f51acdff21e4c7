// Keeps the values of a random program, and what is known of each.
#include "tests/property/maker.h"

#include <stdio.h>

static vyre_type any_type(struct random *r) {
    return (vyre_type)random_int(r, VYRE_BOOL, VYRE_F32);
}

void maker_start(struct maker *m, struct random *r, vyre_level level) {
    *m = (struct maker){.r = r, .b = vyre_builder_create(level, "sample")};
    m->palette[0] = (vyre_type)ONE_OF(r, VYRE_F32, VYRE_F32, VYRE_BF16, VYRE_F16, VYRE_I32);
    m->palette[1] = any_type(r);
    m->palette[2] = one_in(r, 2) ? m->palette[0] : any_type(r);
}

vyre_type some_type(struct maker *m) {
    return one_in(m->r, 8) ? any_type(m->r) : ANY_OF(m->r, m->palette);
}

vyre_type some_int_type(struct maker *m) {
    return (vyre_type)(one_in(m->r, 2) ? random_int(m->r, VYRE_I8, VYRE_U64)
                                       : ONE_OF(m->r, VYRE_I32, VYRE_U32));
}

struct fact some_fact(struct maker *m, vyre_type type) {
    if (!vyre_type_is_float(type))
        return (struct fact){0};
    return one_in(m->r, 5) ? ANY_FLOATS : (struct fact){SMALL, 0, one_in(m->r, 5)};
}

vyre_cell some_cell(struct random *r, vyre_type type, struct fact fact) {
    static const double specials[] = {INFINITY, -INFINITY, NAN};
    if (!vyre_type_is_float(type) || isinf(fact.bound))
        return random_cell(r, type);
    if (fact.special && one_in(r, 64))
        return vyre_cell_from_double(type, ANY_OF(r, specials));
    int64_t bound = (int64_t)VYRE_MIN(fact.bound, SMALL);
    return vyre_cell_from_int(type, random_int(r, -bound, bound));
}

struct item declare(struct maker *m, vyre_access access, vyre_type type,
                    const struct vyre_shape *shape, struct fact fact) {
    char name[16];
    snprintf(name, sizeof name, "p%u", m->param_count);
    m->params[m->param_count++] = fact;
    return (struct item){access == VYRE_BY_VALUE
                             ? vyre_param_scalar(m->b, name, type, NULL)
                             : vyre_param_buffer(m->b, name, access, type, shape),
                         fact};
}

// --- Facts

#define F32_ROUNDING 0x1p-23

struct fact either(struct fact x, struct fact y) {
    return (struct fact){fmax(x.bound, y.bound), fmax(x.error, y.error), x.special || y.special};
}

struct fact plus(struct fact x, struct fact y) {
    return (struct fact){x.bound + y.bound, x.error + y.error, x.special || y.special};
}

struct fact sum_of(struct fact x, int64_t n) {
    struct fact sum = {x.bound * (double)n, x.error * (double)n, x.special};
    // In whatever order they are added, each of the partial sums is rounded once.
    if (sum.error > 0 || sum.bound > 0x1p24)
        sum.error += (double)n * sum.bound * F32_ROUNDING;
    return sum;
}

struct fact product_of(struct fact x, struct fact y) {
    // Infinity times a number near zero could be anything.
    bool wild = (x.special && y.error > 0) || (y.special && x.error > 0);
    double error = x.error * y.bound + y.error * x.bound + x.error * y.error;
    return (struct fact){x.bound * y.bound, wild ? INFINITY : error, x.special || y.special};
}

struct item keep(struct maker *m, vyre_value value, struct fact fact) {
    struct item item = {value,
                        vyre_type_is_float(vyre_type_of(m->b, value)) ? fact : (struct fact){0}};
    if (m->item_count < MOST_ITEMS)
        m->items[m->item_count++] = item;
    return item;
}

void keep_computed(struct maker *m, vyre_value value, struct fact fact) {
    vyre_type type = vyre_type_of(m->b, value);
    double exact_up_to = type == VYRE_BF16 ? 0x1p8 : type == VYRE_F16 ? 0x1p11 : 0x1p24;
    if (fact.error > 0 || fact.bound > exact_up_to) {
        fact.error += 2 * (fact.bound + fact.error + 1) / exact_up_to;
        fact.bound += fact.error;
    }
    bool usable =
        fact.bound < (type == VYRE_F16 ? 6e4 : 1e9) && fact.error < 0.25 + fact.bound / 32;
    if (usable || !vyre_type_is_float(type))
        keep(m, value, fact);
}

// --- Choosing operands

struct item pick(struct maker *m) {
    int64_t last = (int64_t)m->item_count - 1, reach = ONE_OF(m->r, 0, 1, 3, MOST_ITEMS);
    return m->items[random_int(m->r, VYRE_MAX(last - reach, 0), last)];
}

static bool spreads_to(const struct maker *m, struct item x, const struct vyre_shape *shape) {
    const struct vyre_shape *own = vyre_shape_of(m->b, x.value);
    struct vyre_shape joint;
    if (vyre_level_of(m->b) == VYRE_BLOCK)
        return own->rank == 0 || vyre_shape_equal(own, shape);
    return vyre_shape_unify(own, shape, &joint) && vyre_shape_equal(&joint, shape);
}

// A constant, or in a tensor program an input such as a bias or a scale for each row.
static struct item fresh(struct maker *m, vyre_type type, const struct vyre_shape *shape) {
    struct fact fact = some_fact(m, type);
    if (vyre_level_of(m->b) != VYRE_TENSOR || m->param_count >= MOST_PARAMS / 2 || one_in(m->r, 4))
        return (struct item){vyre_const(m->b, type, some_cell(m->r, type, fact)), fact};
    struct vyre_shape part = *shape;
    for (int axis = 0; axis < part.rank; axis++)
        part.dims[axis] = one_in(m->r, 4) ? 1 : part.dims[axis];
    return declare(m, VYRE_IN, type, &part, fact);
}

static struct item find(struct maker *m, vyre_type type, const struct vyre_shape *shape,
                        double most_error) {
    enum { TRIES_FOR_TYPE = 4, TRIES = 6 };
    for (int i = one_in(m->r, 5) ? TRIES : 0; i < TRIES; i++) {
        struct item x = pick(m);
        if (!spreads_to(m, x, shape) || x.fact.error > most_error)
            continue;
        if (vyre_type_of(m->b, x.value) == type)
            return x;
        if (i >= TRIES_FOR_TYPE && x.fact.error == 0)
            return convert(m, x, type);
    }
    return fresh(m, type, shape);
}

struct item pick_as(struct maker *m, vyre_type type, const struct vyre_shape *shape) {
    return find(m, type, shape, INFINITY);
}

struct item pick_within(struct maker *m, vyre_type type, const struct vyre_shape *shape,
                        struct fact fact) {
    return confine(m, find(m, type, shape, 0), fact);
}

struct item convert(struct maker *m, struct item x, vyre_type type) {
    vyre_type from = vyre_type_of(m->b, x.value);
    struct item y = {.value = vyre_cast(m->b, type, x.value)};
    if (from == VYRE_BOOL)
        y.fact.bound = 1;
    else if (!vyre_type_is_float(from) && vyre_type_size(from) == 1)
        y.fact.bound = 0x1p8;
    else
        y.fact = vyre_type_is_float(from) && x.fact.bound <= 0x1p8 ? x.fact : ANY_FLOATS;
    return vyre_type_is_float(type) ? y : (struct item){.value = y.value};
}

struct item confine(struct maker *m, struct item x, struct fact fact) {
    vyre_builder *b = m->b;
    if (!vyre_type_is_float(vyre_type_of(b, x.value)) ||
        (x.fact.bound <= fact.bound && x.fact.special <= fact.special))
        return x;
    vyre_value y = isinf(x.fact.bound) ? vyre_floor(b, x.value) : x.value;
    y = vyre_binary(b, fact.special ? VYRE_OP_MINIMUM : VYRE_OP_FMIN, y, vyre_float(b, fact.bound));
    return (struct item){vyre_maximum(b, y, vyre_float(b, -fact.bound)), fact};
}

struct fact plan_reduction(struct maker *m, struct item *x, int64_t n, vyre_opcode *op) {
    vyre_type type = vyre_type_of(m->b, x->value);
    *op = (vyre_opcode)ONE_OF(m->r, VYRE_OP_MINIMUM, VYRE_OP_MAXIMUM);
    if (n > 0 && (type == VYRE_BOOL || one_in(m->r, 3)))
        return x->fact;
    if (type == VYRE_BOOL)
        *x = convert(m, *x, VYRE_U32);
    *op = x->fact.error == 0 && one_in(m->r, 5) ? VYRE_OP_MUL : VYRE_OP_ADD;
    if (*op == VYRE_OP_MUL) {
        // Factors that are not zero, so that the product of many says something.
        vyre_value zero = vyre_const(m->b, vyre_type_of(m->b, x->value), 0);
        *x = confine(m, *x, (struct fact){1, 0, x->fact.special});
        x->value = vyre_type_is_float(type) ? vyre_where(m->b, vyre_eq(m->b, x->value, zero),
                                                         vyre_int(m->b, 1), x->value)
                                            : vyre_or(m->b, x->value, vyre_int(m->b, 1));
        return (struct fact){1, 0, x->fact.special};
    }
    if (x->fact.error == 0)
        *x = confine(m, *x, (struct fact){SMALL, 0, x->fact.special});
    return sum_of(x->fact, n);
}

void keep_reduced(struct maker *m, vyre_opcode op, vyre_value value, struct fact fact) {
    if (op == VYRE_OP_ADD)
        keep_computed(m, value, fact);
    else
        keep(m, value, fact);
}
