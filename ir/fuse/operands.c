// Rewrites products and attention: rounds and aligns their operands, and splits their long sums.
#include "ir/builder/attention.h"
#include "ir/fuse/rewrite.h"
#include "ir/scalar.h"

enum {
    MOST_VIEWS = 8,
    ALIGNMENT = 8,        // Elements.
    MUCH_REUSED = 512,    // Uses of each element, which pay for copying it.
    TILE = 128,           // About the side of a group's share of a product.
    THIN = 16,            // Rows, which meet a matrix...
    NARROW_TILE = 64,     // ...in tiles this wide.
    FEW_GROUPS = 200,     // They leave a large GPU waiting for memory.
    VERY_FEW_GROUPS = 48, // They leave most of one with nothing to do.
    ENOUGH_TILES = 256,
    PLENTY_OF_GROUPS = 1024,
    SHORTEST_DEPTH = 512, // Of a part of a product.
    FEWEST_KEYS = 512,    // In a part of attention.
};

static bool derive_exactness(const struct vyre_rewriter *r, const struct vyre_instr *instr) {
    const bool *exact = r->exact.items;
    if (!vyre_type_is_half(instr->type))
        return true;
    switch (instr->op) {
    case VYRE_OP_BUFFER:
    case VYRE_OP_RESULT:
    case VYRE_OP_UPDATE_SLICE:
    case VYRE_OP_CAST:
    case VYRE_OP_BITCAST:
        return true;
    case VYRE_OP_CONST:
        return vyre_as_stored(instr->type, (vyre_cell)instr->attrs[0]) ==
               (vyre_cell)instr->attrs[0];
    case VYRE_OP_PAD:
    case VYRE_OP_CONCAT:
        return exact[instr->args[0]] && exact[instr->args[1]];
    case VYRE_OP_GATHER:
    case VYRE_OP_DETACH:
        return exact[instr->args[0]];
    default:
        return vyre_is_view(instr->op) && exact[instr->args[0]];
    }
}

bool vyre_is_exact(struct vyre_rewriter *r, vyre_value x) {
    while (r->exact.count <= x) {
        bool exact = derive_exactness(r, vyre_instr_of(r->b, r->exact.count));
        if (!VYRE_PUSH(r->arena, &r->exact, exact))
            return vyre_exhausted(r->b);
    }
    return r->exact.items[x];
}

// Rounds beneath any views, where the kernel that computes the values can do it as it stores them.
static vyre_value rounded(struct vyre_rewriter *r, vyre_value x) {
    if (vyre_is_exact(r, x))
        return x;
    vyre_value views[MOST_VIEWS];
    unsigned count = 0;
    for (; count < MOST_VIEWS && vyre_is_view(vyre_instr_of(r->b, x)->op); count++) {
        views[count] = x;
        x = vyre_instr_of(r->b, x)->args[0];
    }
    x = vyre_cast(r->b, vyre_type_of(r->b, x), x);
    while (count--) {
        struct vyre_operation view = vyre_operation_of(vyre_instr_of(r->b, views[count]));
        view.operands = (vyre_value[]){x};
        x = vyre_emit(r->b, &view);
    }
    return x;
}

bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x) {
    for (unsigned i = 0; i < MOST_VIEWS; i++, x = instrs[x].args[0]) {
        const struct vyre_instr *instr = &instrs[x];
        int last = instr->shape->rank - 1;
        if (instr->op == VYRE_OP_TRANSPOSE && instr->attrs[last] != last)
            return true;
        if (!vyre_is_view(instr->op) && instr->op != VYRE_OP_CAST)
            break;
    }
    return false;
}

// The vector meets one of the matrix's last two axes. The sum runs along or across the rows as they
// lie in memory, so that the matrix is read once and in order.
static vyre_value matrix_vector(struct vyre_rewriter *r, vyre_value matrix, vyre_value vector,
                                bool meets_last) {
    vyre_builder *b = r->b;
    int last = vyre_shape_of(b, matrix)->rank - 1;
    if (vyre_is_transposed(b->instrs.items, matrix)) {
        int axes[] = {0, 1, 2, 3, 4, 5, 6, 7};
        axes[last - 1] = last;
        axes[last] = last - 1;
        matrix = vyre_transpose(b, matrix, axes);
        meets_last = !meets_last;
    }
    struct vyre_shape shape = *vyre_shape_of(b, matrix), line = shape;
    int axis = meets_last ? last : last - 1;
    line.dims[meets_last ? last - 1 : last] = 1;
    vyre_value terms = vyre_mul(b, matrix, vyre_reshape(b, vector, &line));
    return vyre_rewrite_reduction(
        r, VYRE_OP_ADD, terms, vyre_domain_of(&shape, (int64_t[]){VYRE_OP_ADD, axis, axis + 1}, 3));
}

// Adds zeros to the end of one axis.
static vyre_value padded_to(vyre_builder *b, vyre_value x, int axis, int64_t length) {
    struct vyre_padding padding[VYRE_MAX_RANK] = {{0}};
    padding[axis].after = length - vyre_shape_of(b, x)->dims[axis];
    return padding[axis].after ? vyre_pad(b, x, padding, vyre_int(b, 0)) : x;
}

// The elements of one axis from `start` on.
static vyre_value sliced(vyre_builder *b, vyre_value x, int axis, int64_t start, int64_t count) {
    struct vyre_stride runs[VYRE_MAX_RANK];
    for (int i = 0; i < vyre_shape_of(b, x)->rank; i++)
        runs[i] = (struct vyre_stride){0, 1, vyre_shape_of(b, x)->dims[i]};
    runs[axis] = (struct vyre_stride){start, 1, count};
    return vyre_slice(b, x, runs);
}

// A factor, as [batches, rows, columns], with its inner axis lengthened. If its lines do not start
// on 16 bytes and it is `reused`, it is a view of a copy in which they do.
static vyre_value aligned(vyre_builder *b, vyre_value x, int inner, int64_t depth, bool reused) {
    int line = vyre_is_transposed(b->instrs.items, x) ? 1 : 2, outer = 3 - inner;
    int64_t outer_length = vyre_shape_of(b, x)->dims[outer];
    bool copies = reused && vyre_shape_of(b, x)->dims[line] % ALIGNMENT;
    x = padded_to(b, x, inner, depth);
    if (!copies)
        return x;
    x = padded_to(b, x, outer, (int64_t)vyre_round_up((uint64_t)outer_length, ALIGNMENT));
    return sliced(b, vyre_private_copy(b, x), outer, 0, outer_length);
}

// A product with few tiles and a long inner dimension is the sum of several shallower ones.
static int64_t count_parts(int64_t batches, int64_t rows, int64_t depth, int64_t columns) {
    uint64_t width = rows <= THIN ? NARROW_TILE : TILE;
    uint64_t tiles = (uint64_t)batches * vyre_div_up((uint64_t)rows, TILE) *
                     vyre_div_up((uint64_t)columns, width);
    // Its parts' results should be small beside its operands, unless the device would be idle.
    int64_t share = tiles < VERY_FEW_GROUPS ? 2 : 8;
    int64_t most = VYRE_MIN(depth / SHORTEST_DEPTH, depth / (share * VYRE_MIN(rows, columns)));
    most = (int64_t)vyre_power_of_2_up((uint64_t)most / 2 + 1); // Which seldom needs padding.
    return tiles < FEW_GROUPS && most >= 4 ? VYRE_MIN(most, (int64_t)(ENOUGH_TILES / tiles)) : 1;
}

static vyre_value matrix_matrix(struct vyre_rewriter *r, vyre_value x, vyre_value y,
                                int64_t batches, int64_t rows, int64_t depth, int64_t columns) {
    vyre_builder *b = r->b;
    int64_t parts = count_parts(batches, rows, depth, columns);
    bool reused = VYRE_MIN(rows, columns) >= MUCH_REUSED && !r->target->is_cpu;
    uint64_t grain = parts > 1 ? 8 * ALIGNMENT : reused ? ALIGNMENT : 1;
    int64_t each = (int64_t)vyre_round_up(vyre_div_up((uint64_t)depth, (uint64_t)parts), grain);
    x = aligned(b, vyre_reshape(b, x, VYRE_SHAPE(batches, rows, depth)), 2, parts * each, reused);
    y = aligned(b, vyre_reshape(b, y, VYRE_SHAPE(batches, depth, columns)), 1, parts * each,
                reused);
    x = vyre_transpose(b, vyre_reshape(b, x, VYRE_SHAPE(batches, rows, parts, each)),
                       (int[]){0, 2, 1, 3});
    y = vyre_reshape(b, y, VYRE_SHAPE(batches, parts, each, columns));
    struct vyre_domain domain = {(uint32_t)batches, (uint32_t)parts, (uint32_t)(rows * columns)};
    return vyre_rewrite_reduction(r, VYRE_OP_ADD,
                                  VYRE_EMIT(b, .op = VYRE_OP_MATMUL, VYRE_VALUES(x, y)), domain);
}

vyre_value vyre_rewrite_matmul(struct vyre_rewriter *r, vyre_value x, vyre_value y) {
    vyre_builder *b = r->b;
    x = rounded(r, x);
    y = rounded(r, y);
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    const struct vyre_shape *left = vyre_shape_of(b, x);
    int last = left->rank - 1;
    int64_t rows = left->dims[last - 1], columns = vyre_shape_of(b, y)->dims[last];
    // A sum down columns takes two launches, where a wide product can do with one.
    bool wide = vyre_has_matrices(r->target, vyre_type_of(b, y)) &&
                columns >= FEW_GROUPS * NARROW_TILE && !vyre_is_transposed(b->instrs.items, y);
    if (rows == 1 && !wide)
        return matrix_vector(r, y, x, false);
    if (columns == 1)
        return matrix_vector(r, x, y, true);
    return matrix_matrix(r, x, y, vyre_shape_span(left, 0, last - 1), rows, left->dims[last],
                         columns);
}

// Merges parts of [queries, parts, width + 2]. All three reductions have one shape, and so one
// kernel.
static vyre_value merge_parts(vyre_builder *b, vyre_value parts, int64_t width) {
    vyre_value sums = sliced(b, parts, 2, 0, width);
    const struct vyre_shape *shape = vyre_shape_of(b, sums);
    vyre_value maxima = vyre_broadcast(b, sliced(b, parts, 2, width, 1), shape);
    vyre_value totals = sliced(b, parts, 2, width + 1, 1);
    vyre_value rescale =
        vyre_exp(b, vyre_sub(b, maxima, vyre_reduce(b, VYRE_OP_MAXIMUM, maxima, 1U << 1)));
    vyre_value total = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, totals, rescale), 1U << 1);
    vyre_value sum = vyre_reduce(b, VYRE_OP_ADD, vyre_mul(b, sums, rescale), 1U << 1);
    return vyre_where(b, vyre_eq(b, total, vyre_int(b, 0)), vyre_int(b, 0),
                      vyre_div(b, sum, total));
}

vyre_value vyre_rewrite_attention(struct vyre_rewriter *r, struct vyre_operation attention) {
    vyre_builder *b = r->b;
    vyre_value operands[VYRE_ATTENTION_OPERANDS] = {0};
    for (size_t i = 0; i < attention.operand_count; i++)
        operands[i] = i < VYRE_OFFSETS ? rounded(r, attention.operands[i]) : attention.operands[i];
    attention.operands = operands;
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    uint64_t queries = (uint64_t)vyre_shape_span(vyre_shape_of(b, operands[VYRE_QUERIES]), 0, 3);
    const int64_t *v = vyre_shape_of(b, operands[VYRE_VALUES])->dims;
    int64_t chunk = (int64_t)VYRE_MAX(
        FEWEST_KEYS, vyre_power_of_2_up((uint64_t)v[2] * queries / (4 * PLENTY_OF_GROUPS)));
    if (v[2] < 8 * chunk)
        return vyre_emit(b, &attention);
    attention.attributes = (int64_t[]){attention.attributes[0], chunk};
    attention.attribute_count = 2;
    vyre_type type = vyre_type_of(b, operands[VYRE_QUERIES]);
    return vyre_cast(b, type, merge_parts(b, vyre_emit(b, &attention), v[3]));
}
