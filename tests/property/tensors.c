// Makes random tensor programs.
#include "tests/property/maker.h"

#include <stdlib.h>

enum { MOST_RANK = 5, MOST_STATES = 2, CALLEE_STEPS = 8, LARGE = 600000 };
// Elements of any type that fit the 128 MiB that every device can bind. A matmul needs them whole.
enum { BINDABLE = 1 << 24 };

struct graph {
    struct maker *m;
    bool large;
    int64_t most_elements;
    struct state {
        struct item item;
        unsigned param;
    } states[MOST_STATES]; // The inout parameters.
    unsigned state_count;
};

static struct vyre_shape shape_of(const struct graph *g, struct item x) {
    return *vyre_shape_of(g->m->b, x.value);
}

static vyre_type type_of(const struct graph *g, struct item x) {
    return vyre_type_of(g->m->b, x.value);
}

static int any_axis(struct graph *g, const struct vyre_shape *shape) {
    return one_in(g->m->r, 2) ? shape->rank - 1 : (int)random_int(g->m->r, 0, shape->rank - 1);
}

// A length that keeps an array within the program's size, if its other axes hold `others`.
static int64_t some_length(struct graph *g, int64_t others) {
    struct random *r = g->m->r;
    for (;;) {
        int64_t length = one_in(r, 2) ? ONE_OF(r, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17)
                                      : ONE_OF(r, 31, 32, 33, 64, 100, 128, 129, 256, 768, 1000,
                                               1024, 2049, 4096, 5000, 20000, 65536, 100003);
        if (length == 1 || length * VYRE_MAX(others, 1) <= g->most_elements)
            return one_in(r, 100) ? 0 : length;
    }
}

static int64_t room_taken(const struct vyre_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= VYRE_MAX(shape->dims[axis], 1);
    return count;
}

static void insert_axis(struct vyre_shape *shape, int axis, int64_t length) {
    for (int i = shape->rank++; i > axis; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = length;
}

static struct vyre_shape some_shape(struct graph *g) {
    struct vyre_shape shape = {0};
    for (int64_t rank = ONE_OF(g->m->r, 0, 1, 1, 2, 2, 2, 2, 3, 3, 4); shape.rank < rank;) {
        int64_t length = some_length(g, room_taken(&shape));
        if (g->large && shape.rank == rank - 1) {
            length = random_int(g->m->r, LARGE / 2, LARGE) / room_taken(&shape) + 1;
            length -= length > 64 && one_in(g->m->r, 2) ? length % ONE_OF(g->m->r, 8, 64) : 0;
        }
        insert_axis(&shape, (int)random_int(g->m->r, 0, shape.rank), length);
    }
    return shape;
}

// The elements of x in another shape, cut off or padded if there are too many or too few.
static struct item pour(struct graph *g, struct item x, const struct vyre_shape *shape) {
    vyre_builder *b = g->m->b;
    int64_t have = vyre_shape_count(vyre_shape_of(b, x.value)), want = vyre_shape_count(shape);
    vyre_value y = have == want ? x.value : vyre_reshape(b, x.value, VYRE_SHAPE(have));
    if (have > want)
        y = vyre_slice(b, y, &(struct vyre_stride){random_int(g->m->r, 0, have - want), 1, want});
    if (have < want)
        y = vyre_pad(b, y, &(struct vyre_padding){.after = want - have}, vyre_int(b, 0));
    return (struct item){vyre_reshape(b, y, shape), x.fact};
}

// An array of exactly this type and shape, with no error.
static struct item array_of(struct graph *g, vyre_type type, const struct vyre_shape *shape,
                            struct fact fact) {
    struct maker *m = g->m;
    struct item x = pick(m);
    if (x.fact.error == 0 && room_taken(vyre_shape_of(m->b, x.value)) * 2 > room_taken(shape) &&
        one_in(m->r, 2))
        return pour(g, confine(m, type_of(g, x) == type ? x : convert(m, x, type), fact), shape);
    x = pick_within(m, type, shape, fact);
    return (struct item){vyre_broadcast(m->b, x.value, shape), x.fact};
}

// For values that end up side by side with x.
static struct fact beside(struct item x) {
    return x.fact.error > 0 ? (struct fact){SMALL, 0, true} : ANY_FLOATS;
}

// --- Views. From here on, x has at least one axis.

static void add_reshape(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    int axis = any_axis(g, &shape);
    int64_t factor = ONE_OF(g->m->r, 2, 2, 3, 4, 5, 8, 16, 32);
    if (one_in(g->m->r, 4)) {
        shape = (struct vyre_shape){1, {vyre_shape_count(&shape)}};
    } else if (axis > 0 && (shape.rank >= MOST_RANK || one_in(g->m->r, 2))) {
        shape.dims[axis - 1] *= shape.dims[axis];
        for (shape.rank--; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis + 1];
    } else if (shape.rank < MOST_RANK) {
        factor = shape.dims[axis] % factor ? 1 : factor;
        shape.dims[axis] /= factor;
        insert_axis(&shape, axis + one_in(g->m->r, 2), factor);
    }
    keep(g->m, vyre_reshape(g->m->b, x.value, &shape), x.fact);
}

static void add_transpose(struct graph *g, struct item x) {
    int axes[VYRE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape_of(g, x).rank; axis++) {
        int other = (int)random_int(g->m->r, 0, axis);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    keep(g->m, vyre_transpose(g->m->b, x.value, one_in(g->m->r, 3) ? NULL : axes), x.fact);
}

static void add_broadcast(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    if (shape.rank < MOST_RANK && one_in(g->m->r, 2))
        insert_axis(&shape, 0, 1);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1)
            shape.dims[axis] = some_length(g, room_taken(&shape));
    keep(g->m, vyre_broadcast(g->m->b, x.value, &shape), x.fact);
}

static void add_slice(struct graph *g, struct item x) {
    struct random *r = g->m->r;
    struct vyre_shape shape = shape_of(g, x);
    struct vyre_stride ranges[VYRE_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t length = shape.dims[axis], step = ONE_OF(r, 1, 1, 1, 2, 3, -1, -2);
        ranges[axis] = (struct vyre_stride){0, 1, length};
        if (length == 0 || one_in(r, 2))
            continue;
        int64_t skipped = one_in(r, 2) ? 0 : random_int(r, 0, length / 2);
        int64_t most = (length - 1 - skipped) / VYRE_MAX(step, -step) + 1;
        ranges[axis] = (struct vyre_stride){step > 0 ? skipped : length - 1 - skipped, step,
                                            one_in(r, 2) ? most : random_int(r, most / 2, most)};
    }
    keep(g->m, vyre_slice(g->m->b, x.value, ranges), x.fact);
}

static void add_pad(struct graph *g, struct item x) {
    struct random *r = g->m->r;
    struct vyre_shape shape = shape_of(g, x);
    struct vyre_padding padding[VYRE_MAX_RANK] = {0};
    for (int64_t i = random_int(r, 1, 2); i > 0 && room_taken(&shape) <= g->most_elements; i--) {
        struct vyre_padding *one = &padding[any_axis(g, &shape)];
        one->before = ONE_OF(r, 0, 1, 2, 4);
        one->after = ONE_OF(r, 0, 1, 3, 4);
        one->between = one_in(r, 5);
    }
    struct item value = pick_within(g->m, type_of(g, x), &vyre_single, beside(x));
    keep(g->m, vyre_pad(g->m->b, x.value, padding, value.value), either(x.fact, value.fact));
}

static void add_concat(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    int axis = any_axis(g, &shape);
    if (one_in(g->m->r, 2) || room_taken(&shape) > g->most_elements) {
        shape.dims[axis] = 1;
        shape.dims[axis] = some_length(g, room_taken(&shape));
    }
    struct item y = array_of(g, type_of(g, x), &shape, beside(x));
    bool first = one_in(g->m->r, 2);
    keep(g->m, vyre_concat(g->m->b, first ? x.value : y.value, first ? y.value : x.value, axis),
         either(x.fact, y.fact));
}

// --- Indexing

// Mostly below `length`.
static vyre_value indices_of(struct graph *g, const struct vyre_shape *shape, int64_t length) {
    struct maker *m = g->m;
    vyre_type type = some_int_type(m);
    vyre_value index = array_of(g, type, shape, ANY_FLOATS).value;
    if (one_in(m->r, 4))
        return index;
    return vyre_rem(m->b, index, vyre_const(m->b, type, vyre_cell_from_int(type, length + 1)));
}

// Most checks hold, so that the results are compared too, but would not for a lane past the end.
static void add_check(struct graph *g, struct item x) {
    struct maker *m = g->m;
    struct vyre_shape shape = shape_of(g, x);
    vyre_value index = indices_of(g, &shape, 100);
    if (one_in(m->r, 8)) {
        vyre_check_range(m->b, index, -100, random_int(m->r, 97, 100), NULL);
        return;
    }
    vyre_value place = vyre_iota(m->b, VYRE_I64, &shape, 0);
    vyre_value bit = vyre_and(m->b, vyre_cast(m->b, VYRE_I64, index), vyre_int(m->b, 1));
    vyre_check_range(m->b, vyre_sub(m->b, place, bit), -1, shape.dims[0] - 1, NULL);
}

static void add_update(struct graph *g, struct item x) {
    struct maker *m = g->m;
    if (g->state_count && one_in(m->r, 2))
        x = g->states[random_int(m->r, 0, g->state_count - 1)].item;
    struct vyre_shape shape = shape_of(g, x);
    vyre_value starts[VYRE_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t whole = shape.dims[axis];
        shape.dims[axis] = one_in(m->r, 2) ? whole : random_int(m->r, whole > 0, whole);
        starts[axis] = one_in(m->r, 4)
                           ? indices_of(g, &vyre_single, whole)
                           : vyre_int(m->b, random_int(m->r, 0, whole - shape.dims[axis]));
    }
    struct item update = array_of(g, type_of(g, x), &shape, beside(x));
    keep(m, vyre_update_slice(m->b, x.value, update.value, starts), either(x.fact, update.fact));
}

static void add_indexing(struct graph *g, struct item x) {
    struct maker *m = g->m;
    struct vyre_shape shape = shape_of(g, x), places = {0};
    int axis = any_axis(g, &shape);
    int64_t length = shape.dims[axis], others = room_taken(&shape) / VYRE_MAX(length, 1);
    for (int64_t rank = ONE_OF(m->r, 0, 1, 1, 1, 1 + (shape.rank < MOST_RANK)); places.rank < rank;)
        insert_axis(&places, 0, some_length(g, others * room_taken(&places)));
    vyre_value index = indices_of(g, &places, length);
    vyre_value taken = vyre_take(m->b, x.value, index, axis);

    // Atomic sums round at every step, so they must stay exact.
    vyre_type type = type_of(g, x);
    int64_t count = vyre_shape_count(&places);
    if (type == VYRE_BOOL || x.fact.error > 0 || one_in(m->r, 2) ||
        (vyre_type_is_half(type) && count > 100)) {
        keep(m, taken, x.fact);
        return;
    }
    x = confine(m, x, (struct fact){SMALL, 0, true});
    struct item update = array_of(g, type, vyre_shape_of(m->b, taken), (struct fact){2, 0, true});
    keep(m, vyre_add_at(m->b, x.value, index, update.value, axis),
         (struct fact){SMALL + 2 * (double)count, 0, x.fact.special || update.fact.special});
}

// --- Along axes

// A number that can be summed.
static struct item summable(struct graph *g, struct item x) {
    if (type_of(g, x) == VYRE_BOOL)
        return convert(g->m, x, VYRE_I32);
    return x.fact.error > 0 ? x : confine(g->m, x, (struct fact){SMALL, 0, x.fact.special});
}

static void add_reduce(struct graph *g, struct item x) {
    struct maker *m = g->m;
    struct vyre_shape shape = shape_of(g, x);
    unsigned axes = one_in(m->r, 3) ? (unsigned)random_int(m->r, 1, (1 << shape.rank) - 1)
                                    : 1U << any_axis(g, &shape);
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= axes >> axis & 1 ? shape.dims[axis] : 1;
    vyre_opcode op;
    struct item terms = x;
    struct fact fact = plan_reduction(m, &terms, count, &op);
    // Several runs of axes make several reductions, each of which may round.
    if (fact.error == 0 && fact.bound > 0x1p8 && vyre_type_is_half(type_of(g, terms)))
        terms = convert(m, terms, VYRE_F32);
    else if (fact.error > 0 && op == VYRE_OP_ADD && vyre_type_is_half(type_of(g, terms)))
        fact.error += fact.bound * 0x1p-7 * (__builtin_popcount(axes) - 1);
    vyre_value reduced = vyre_reduce(m->b, op, terms.value, axes);
    keep_reduced(m, op, reduced, fact);
    // The result often goes back onto its rows, as in a softmax or a norm.
    struct item total = m->items[m->item_count - 1];
    if (total.value == reduced && type_of(g, total) == type_of(g, x) &&
        type_of(g, x) != VYRE_BOOL && one_in(m->r, 2)) {
        x = summable(g, x);
        total = isinf(total.fact.bound) ? summable(g, total) : total;
        keep_computed(m, vyre_sub(m->b, x.value, total.value), plus(x.fact, total.fact));
    } else if (one_in(m->r, 2)) {
        keep(m, x.value, x.fact);
    }
}

static void add_cumsum(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    int axis = any_axis(g, &shape);
    int64_t flags = random_int(g->m->r, 0, 3);
    x = summable(g, x);
    keep_computed(g->m, vyre_cumsum(g->m->b, x.value, axis, flags & 1, flags & 2),
                  sum_of(x.fact, shape.dims[axis]));
}

static void add_sort(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    if (x.fact.error > 0 || type_of(g, x) == VYRE_BOOL)
        return;
    int axis = any_axis(g, &shape);
    vyre_value indices;
    keep(g->m, vyre_sort(g->m->b, x.value, axis, one_in(g->m->r, 2), &indices), x.fact);
    if (one_in(g->m->r, 2))
        keep(g->m, indices, x.fact);
}

static void add_matmul(struct graph *g, struct item x) {
    x = summable(g, x);
    struct vyre_shape shape = shape_of(g, x);
    int64_t depth = shape.dims[shape.rank - 1], taken = room_taken(&shape);
    int64_t rows = shape.rank > 1 ? VYRE_MAX(shape.dims[shape.rank - 2], 1) : 1;
    // The width multiplies the work, the result and the other factor, and each has its bound.
    int64_t work = taken / (g->large ? 64 : 8), result = taken / VYRE_MAX(depth, 1);
    int64_t factor = taken / rows / (BINDABLE / LARGE);
    int64_t width = some_length(g, VYRE_MAX(VYRE_MAX(work, result), factor));
    if (shape.rank < 3 || one_in(g->m->r, 2))
        shape.rank = 2;
    shape.dims[shape.rank - 2] = depth;
    shape.dims[shape.rank - 1] = width;
    struct item y = array_of(g, type_of(g, x), &shape, (struct fact){SMALL, 0, true});
    keep_computed(g->m, vyre_matmul(g->m->b, x.value, y.value),
                  sum_of(product_of(x.fact, y.fact), depth));
}

// --- The whole program

static void add_iota(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    int axis = any_axis(g, &shape);
    keep_computed(g->m, vyre_iota(g->m->b, some_type(g->m), &shape, axis),
                  (struct fact){(double)shape.dims[axis], 0, false});
}

static void add_call(struct graph *g) {
    struct maker *m = g->m, *inner = malloc(sizeof *inner);
    ck_assert_ptr_nonnull(inner);
    maker_start(inner, m->r, one_in(m->r, 2) ? VYRE_KERNEL : VYRE_BLOCK);
    make_launch(inner, CALLEE_STEPS);
    struct host callee = host_finish(inner->b);

    vyre_value arguments[MOST_PARAMS] = {0};
    for (size_t i = 0; i < callee.count; i++) {
        const struct vyre_param *param = host_param(&callee, i);
        struct fact fact = {VYRE_MIN(inner->params[i].bound, SMALL), 0, inner->params[i].special};
        if (param->access != VYRE_OUT || one_in(m->r, 2))
            arguments[i] = array_of(g, param->type, param->shape, fact).value;
    }
    vyre_value call = vyre_call(m->b, callee.program, arguments);
    for (size_t i = 0; i < callee.count; i++) {
        struct fact fact = inner->params[i];
        if (host_param(&callee, i)->access >= VYRE_OUT && !(isinf(fact.bound) && fact.error > 0))
            keep(m, vyre_result(m->b, call, i), fact);
    }
    host_destroy(&callee);
    free(inner);
}

static void add_input(struct graph *g) {
    struct maker *m = g->m;
    vyre_type type = some_type(m);
    struct vyre_shape shape = some_shape(g);
    bool is_state = g->state_count < MOST_STATES && one_in(m->r, 2);
    vyre_access access = is_state                             ? VYRE_INOUT
                         : shape.rank == 0 && one_in(m->r, 2) ? VYRE_BY_VALUE
                                                              : VYRE_IN;
    struct item x = declare(m, access, type, &shape, some_fact(m, type));
    keep(m, x.value, x.fact);
    if (is_state)
        g->states[g->state_count++] = (struct state){x, m->param_count - 1};
}

// The newest value that fits, which is often one made from the state itself.
static void update_state(struct graph *g, const struct state *state) {
    struct maker *m = g->m;
    struct vyre_shape shape = shape_of(g, state->item);
    struct item x = state->item;
    for (unsigned i = 0; i < m->item_count; i++)
        if (type_of(g, m->items[i]) == type_of(g, x) &&
            vyre_shape_count(vyre_shape_of(m->b, m->items[i].value)) == vyre_shape_count(&shape))
            x = m->items[i];
    if (x.value == state->item.value)
        x = array_of(g, type_of(g, x), &shape, ANY_FLOATS);
    m->params[state->param].error = x.fact.error;
    vyre_assign(m->b, state->item.value, vyre_reshape(m->b, x.value, &shape));
}

static void add_output(struct graph *g, struct item x) {
    struct vyre_shape shape = shape_of(g, x);
    vyre_assign(g->m->b, declare(g->m, VYRE_OUT, type_of(g, x), &shape, x.fact).value, x.value);
}

void make_tensors(struct maker *m, unsigned steps, bool large) {
    static void (*const operations[])(struct graph *, struct item) = {
        add_reshape, add_reshape, add_transpose, add_transpose, add_broadcast, add_slice,
        add_slice,   add_pad,     add_concat,    add_update,    add_indexing,  add_indexing,
        add_reduce,  add_reduce,  add_reduce,    add_reduce,    add_reduce,    add_cumsum,
        add_sort,    add_matmul,  add_iota,      add_check};
    struct graph g = {.m = m, .large = large};
    g.most_elements = large ? LARGE : ONE_OF(m->r, 100, 2000, 2000, 20000, 20000);
    add_input(&g);
    for (unsigned step = 0; step < steps; step++) {
        struct item x = pick(m);
        bool has_room = m->param_count < MOST_PARAMS / 2;
        if (has_room && one_in(m->r, 16))
            (one_in(m->r, 4) ? add_call : add_input)(&g);
        else if (shape_of(&g, x).rank == 0 || one_in(m->r, 2))
            add_elementwise(m);
        else
            ANY_OF(m->r, operations)(&g, x);
    }
    for (unsigned i = 0; i < g.state_count; i++)
        update_state(&g, &g.states[i]);
    add_output(&g, m->items[m->item_count - 1]);
    for (int64_t i = ONE_OF(m->r, 0, 0, 1, 2, 3, 8); i > 0; i--)
        add_output(&g, pick(m));
}
