// Rewrites matmuls: rounds and aligns their operands, and splits a long K into parts.
#include "ir/prepare/rewrites.h"

enum {
    ALIGNMENT = 8,        // In elements.
    MUCH_REUSED = 512,    // With this many uses of each element, an aligned copy pays for itself.
    TILE = 128,           // Roughly the side of a workgroup's tile.
    THIN = 16,            // A matmul with no more rows than this...
    NARROW_TILE = 64,     // ...gets tiles of this width.
    FEW_GROUPS = 200,     // Fewer leave a large GPU waiting for memory.
    VERY_FEW_GROUPS = 48, // Fewer leave most of a large GPU idle.
    ENOUGH_TILES = 256,
    SHORTEST_DEPTH = 512, // The least K in one part.
};

// Multiplies a matrix by a vector along one of the matrix's last two axes, as a reduction. That
// runs along or across the rows as they lie in memory, so that the matrix is read once and in
// order.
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

// Pads the `inner` axis of an operand [batches, rows, columns] to `depth`. If its lines do not
// start on 16 bytes and it is `reused`, the result is a view of a copy in which they do.
static vyre_value aligned(vyre_builder *b, vyre_value x, int inner, int64_t depth, bool reused) {
    int line = vyre_is_transposed(b->instrs.items, x) ? 1 : 2, outer = 3 - inner;
    int64_t outer_length = vyre_shape_of(b, x)->dims[outer];
    bool copies = reused && vyre_shape_of(b, x)->dims[line] % ALIGNMENT;
    x = padded_to(b, x, inner, depth);
    if (!copies)
        return x;
    x = padded_to(b, x, outer, (int64_t)vyre_round_up((uint64_t)outer_length, ALIGNMENT));
    return vyre_slice_axis(b, vyre_private_copy(b, x), outer, 0, outer_length);
}

// Split-K: a matmul with few tiles and a long K becomes the sum of this many shorter ones.
static int64_t count_parts(int64_t batches, int64_t rows, int64_t depth, int64_t columns) {
    uint64_t width = rows <= THIN ? NARROW_TILE : TILE;
    uint64_t tiles = (uint64_t)batches * vyre_div_up((uint64_t)rows, TILE) *
                     vyre_div_up((uint64_t)columns, width);
    // The partial results should be small beside the operands, unless the device would otherwise
    // idle.
    int64_t share = tiles < VERY_FEW_GROUPS ? 2 : 8;
    int64_t most = VYRE_MIN(depth / SHORTEST_DEPTH, depth / (share * VYRE_MIN(rows, columns)));
    // A power of two seldom needs padding.
    most = (int64_t)vyre_power_of_2_up((uint64_t)most / 2 + 1);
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
    x = vyre_rounded(r, x);
    y = vyre_rounded(r, y);
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    const struct vyre_shape *left = vyre_shape_of(b, x);
    int last = left->rank - 1;
    int64_t rows = left->dims[last - 1], columns = vyre_shape_of(b, y)->dims[last];
    // A reduction down columns takes two launches, whereas a wide enough matmul takes one.
    bool wide = vyre_has_matrices(r->target, vyre_type_of(b, y)) &&
                columns >= FEW_GROUPS * NARROW_TILE && !vyre_is_transposed(b->instrs.items, y);
    if (rows == 1 && !wide)
        return matrix_vector(r, y, x, false);
    if (columns == 1)
        return matrix_vector(r, x, y, true);
    return matrix_matrix(r, x, y, vyre_shape_span(left, 0, last - 1), rows, left->dims[last],
                         columns);
}
