// Matrix products with another sum and product.
#include "ops/arrays.h"
#include "ops/kernel.h"

#include <math.h>

enum {
    SIDE = 4, // Of the square of results that a thread keeps.
    // The inner axis is cut into parts of these lengths, until there are enough threads.
    SHORTEST_PART = 256,
    LONGEST_PART = 1 << 14,
    ENOUGH_THREADS = 1 << 17,
};

// In the order of the attribute's choices.
static const struct semiring {
    vyre_opcode add, multiply;
    double zero;
    bool on_bools;
} semirings[] = {
    {VYRE_OP_MINIMUM, VYRE_OP_ADD, INFINITY, false},
    {VYRE_OP_MAXIMUM, VYRE_OP_ADD, -INFINITY, false},
    {VYRE_OP_MAXIMUM, VYRE_OP_MUL, -INFINITY, false},
    {VYRE_OP_MAXIMUM, VYRE_OP_AND, 0, true},
};

// One thread's block of a matmul's result.
struct square {
    vyre_value x, y, depth, columns;
    vyre_value row, column;
    vyre_value sums[SIDE][SIDE];
};

static void add_products(vyre_builder *b, const struct semiring *ring, const struct square *s,
                         vyre_value k) {
    vyre_value xs[SIDE], ys[SIDE];
    for (int i = 0; i < SIDE; i++) {
        xs[i] = vyre_load(b, s->x, vyre_fma(b, vyre_plus(b, s->row, i), s->depth, k));
        ys[i] = vyre_load(b, s->y, vyre_plus(b, vyre_fma(b, k, s->columns, s->column), i));
    }
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            vyre_value term = vyre_binary(b, ring->multiply, xs[i], ys[j]), sum = s->sums[i][j];
            vyre_set(b, sum, vyre_binary(b, ring->add, vyre_get(b, sum), term));
        }
    }
}

// Returns [parts, M, N]. This is a kernel because a reduction of a broadcast would be limited to
// 2^31 terms.
static vyre_value multiply_in_parts(vyre_builder *outer, const struct vyre_args *a,
                                    const struct semiring *ring) {
    uint64_t m = (uint64_t)vyre_size(a, 'M'), n = (uint64_t)vyre_size(a, 'N');
    uint64_t k = (uint64_t)vyre_size(a, 'K'), across = vyre_div_up(n, SIDE);
    uint64_t squares = vyre_div_up(m, SIDE) * across;
    uint64_t length = k / vyre_div_up(ENOUGH_THREADS, VYRE_MAX(squares, 1));
    length = VYRE_MIN(VYRE_MAX(length, SHORTEST_PART), LONGEST_PART);
    int64_t parts = (int64_t)VYRE_MAX(vyre_div_up(k, length), 1);

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "semiring_matmul");
    vyre_builder *b = kernel.body;
    vyre_value out =
        vyre_kernel_output(&kernel, "parts", a->type, VYRE_SHAPE(parts, (int64_t)m, (int64_t)n));
    struct square s = {.x = vyre_kernel_buffer(&kernel, "a", VYRE_IN, a->in[0])};
    s.y = vyre_kernel_buffer(&kernel, "b", VYRE_IN, a->in[1]);
    s.depth = vyre_kernel_length(&kernel, "depth", (int64_t)k);
    s.columns = vyre_kernel_length(&kernel, "columns", (int64_t)n);
    vyre_value rows = vyre_kernel_length(&kernel, "rows", (int64_t)m);
    vyre_value span = vyre_kernel_length(&kernel, "span", (int64_t)length);
    vyre_value in_row = vyre_kernel_length(&kernel, "across", (int64_t)across);
    vyre_value in_part = vyre_kernel_length(&kernel, "squares", (int64_t)squares);
    vyre_value thread = vyre_kernel_thread(&kernel, parts * (int64_t)squares);
    vyre_value part = vyre_div(b, thread, in_part), start = vyre_mul(b, part, span);
    s.row = vyre_times(b, vyre_div(b, vyre_rem(b, thread, in_part), in_row), SIDE);
    s.column = vyre_times(b, vyre_rem(b, thread, in_row), SIDE);

    for (int i = 0; i < SIDE * SIDE; i++)
        s.sums[i / SIDE][i % SIDE] = vyre_var(b, vyre_number(b, a->type, ring->zero));
    vyre_value stop = vyre_minimum(b, vyre_add(b, start, span), s.depth);
    add_products(b, ring, &s, vyre_for(b, start, stop, vyre_int(b, 1)));
    vyre_end(b);
    for (int i = 0; i < SIDE * SIDE; i++) {
        vyre_value row = vyre_add(b, s.row, vyre_int(b, i / SIDE));
        vyre_value column = vyre_plus(b, s.column, i % SIDE);
        vyre_value inside = vyre_and(b, vyre_lt(b, row, rows), vyre_lt(b, column, s.columns));
        vyre_value at = vyre_fma(b, vyre_fma(b, part, rows, row), s.columns, column);
        vyre_store(b, out, vyre_only_if(b, inside, at), vyre_get(b, s.sums[i / SIDE][i % SIDE]));
    }
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value semiring_matmul(vyre_builder *b, struct vyre_args *a) {
    const struct semiring *ring = &semirings[vyre_attr(a, "semiring")->integer];
    if (ring->on_bools != (a->type == VYRE_BOOL))
        return vyre_refuse(b, VYRE_E_TYPE, "Use or_and for bools, and the others for floats.",
                           "this semiring does not take %s", vyre_describe_input(b, a, 0).text);
    return vyre_squeeze(b, vyre_reduce(b, ring->add, multiply_in_parts(b, a, ring), 1), 1);
}

#define FAMILY "math"
#define FACTOR(name, shape) SHARING(TYPES_FLOAT_OR_BOOL, VYRE_F32, name, SHAPED(shape))

const struct vyre_definition vyre_semiring_ops[] = {
    {OP(semiring_matmul, "A matrix product with another sum and product; or_and is for bools"),
     INPUTS(FACTOR("a", "[M,K]"), FACTOR("b", "[K,N]")),
     ATTRIBUTES(ATTR(WORD, "semiring", CHOICES("min_plus,max_plus,max_times,or_and"))),
     EXAMPLE("a=[[1,5]] b=[[7],[2]] semiring=min_plus", "y=[[7]]")},
    END_OF_OPS,
};
