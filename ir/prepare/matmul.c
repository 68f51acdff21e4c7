// Rewrites matmuls: rounds and aligns their operands, and splits a long K into parts.
#include "ir/prepare/matmul_tiling.h"
#include "ir/prepare/rewrites.h"
#include "ir/prepare/streamed.h"

enum {
    ALIGNMENT = 8,     // In elements.
    MUCH_REUSED = 512, // With this many uses of each element, an aligned copy pays for itself.
    FEW_PARTS = 8,
    LONGEST_THIN_VECTOR = 65536, // Past this, a tile for one column would waste too much.

    // Without cooperative matrices:
    TILE = 128,           // Roughly the side of a workgroup's tile.
    FEW_GROUPS = 200,     // Fewer leave a large GPU waiting for memory.
    VERY_FEW_GROUPS = 48, // Fewer leave most of a large GPU idle.
    ENOUGH_TILES = 256,
    SHORTEST_DEPTH = 512, // The least K in one part.
    // A thin matmul only waits for memory, so it needs more workgroups, with less for each to do.
    THIN_TILE = 64,
    THIN_GROUPS = 1024,
    THIN_DEPTH = 256,
};

static bool is_thin(int64_t batches, int64_t rows) {
    return batches == 1 && rows <= VYRE_MOST_THIN_ROWS;
}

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

// Pads the `inner` axis of an operand [batches, rows, columns] to `depth`. If its lines do not
// start on 16 bytes and it is `reused`, the result is a view of a copy in which they do.
static vyre_value aligned(vyre_builder *b, vyre_value x, int inner, int64_t depth, bool reused) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    int line = vyre_is_transposed(b->instrs.items, x) ? 1 : 2, outer = 3 - inner;
    int64_t outer_length = vyre_shape_of(b, x)->dims[outer];
    bool copies = reused && vyre_shape_of(b, x)->dims[line] % ALIGNMENT;
    x = vyre_padded_to(b, x, inner, depth);
    if (!copies)
        return x;
    x = vyre_padded_to(b, x, outer, (int64_t)vyre_round_up((uint64_t)outer_length, ALIGNMENT));
    return vyre_slice_axis(b, vyre_private_copy(b, x), outer, 0, outer_length);
}

// Split-K: a matmul with few tiles and a long K becomes the sum of this many shorter ones.
static int64_t count_parts(const struct vyre_target *target, struct vyre_matmul_shape shape) {
    bool thin = is_thin(shape.batches, shape.rows);
    if (vyre_has_matrices(target, shape.type))
        return vyre_choose_matmul_parts(target, shape, thin);
    if (thin && vyre_is_streamed(target, &shape))
        return vyre_count_streamed_parts(target, &shape);
    int64_t depth = shape.depth, rows = shape.rows, columns = shape.columns;
    if (thin) {
        uint64_t wanted =
            VYRE_MIN(THIN_GROUPS / vyre_div_up(shape.columns, THIN_TILE), VYRE_MOST_THIN_PARTS);
        return (int64_t)vyre_power_of_2_up(VYRE_MIN(wanted, shape.depth / THIN_DEPTH) / 2 + 1);
    }
    uint64_t tiles =
        shape.batches * vyre_div_up(shape.rows, TILE) * vyre_div_up(shape.columns, TILE);
    // The partial results should be small beside the operands, unless the device would otherwise
    // idle.
    int64_t share = tiles < VERY_FEW_GROUPS ? 2 : 8;
    int64_t most = VYRE_MIN(depth / SHORTEST_DEPTH, depth / (share * VYRE_MIN(rows, columns)));
    // A power of two seldom needs padding.
    most = (int64_t)vyre_power_of_2_up((uint64_t)most / 2 + 1);
    return tiles < FEW_GROUPS && most >= 4 ? VYRE_MIN(most, (int64_t)(ENOUGH_TILES / tiles)) : 1;
}

// Adds up x [batches, parts, rows, columns]. A few parts are added element by element, which any
// kernel that reads the sum can do as it goes. So are a thin matmul's, since the order of a
// reduction depends on its shape.
static vyre_value add_parts(struct vyre_rewriter *r, vyre_value x, bool thin) {
    const int64_t *dims = vyre_shape_of(r->b, x)->dims;
    if (dims[1] > FEW_PARTS && !thin)
        return vyre_rewrite_reduction(r, VYRE_OP_ADD, x,
                                      (struct vyre_domain){(uint32_t)dims[0], (uint32_t)dims[1],
                                                           (uint32_t)(dims[2] * dims[3])});
    vyre_value sum = vyre_slice_axis(r->b, x, 1, 0, 1);
    for (int64_t part = 1; part < dims[1]; part++)
        sum = vyre_add(r->b, sum, vyre_slice_axis(r->b, x, 1, part, 1));
    return sum;
}

// Direct and streamed kernels load x again for every few columns, so it should be simple to find.
static bool needs_plain_rows(const struct vyre_rewriter *r, vyre_value x,
                             const struct vyre_matmul_shape *shape) {
    if (vyre_has_matrices(r->target, shape->type))
        return shape->left_transposed && vyre_can_be_direct(r->target, shape);
    const struct vyre_instr *instrs = r->b->instrs.items;
    unsigned op = instrs[vyre_unshaped(instrs, x)].op;
    return vyre_is_streamed(r->target, shape) && vyre_is_read_in_place(op) &&
           (op != VYRE_OP_SLICE || shape->left_transposed);
}

static vyre_value matrix_matrix(struct vyre_rewriter *r, vyre_value x, vyre_value y,
                                int64_t batches, int64_t rows, int64_t depth, int64_t columns) {
    vyre_builder *b = r->b;
    struct vyre_matmul_shape shape = {vyre_type_of(b, y),
                                      (uint32_t)batches,
                                      (uint32_t)rows,
                                      (uint32_t)depth,
                                      (uint32_t)columns,
                                      vyre_is_transposed(b->instrs.items, x),
                                      vyre_is_transposed(b->instrs.items, y)};
    if (is_thin(batches, rows) && needs_plain_rows(r, x, &shape)) {
        x = vyre_stored_copy(b, x);
        shape.left_transposed = false;
    }
    int64_t parts = count_parts(r->target, shape);
    bool reused = VYRE_MIN(rows, columns) >= MUCH_REUSED && !r->target->is_cpu;
    uint64_t grain = parts > 1 ? VYRE_PART_GRAIN : reused ? ALIGNMENT : 1;
    int64_t each = (int64_t)vyre_round_up(vyre_div_up((uint64_t)depth, (uint64_t)parts), grain);
    x = aligned(b, vyre_reshape(b, x, VYRE_SHAPE(batches, rows, depth)), 2, parts * each, reused);
    y = aligned(b, vyre_reshape(b, y, VYRE_SHAPE(batches, depth, columns)), 1, parts * each,
                reused);
    x = vyre_transpose(b, vyre_reshape(b, x, VYRE_SHAPE(batches, rows, parts, each)),
                       (int[]){0, 2, 1, 3});
    y = vyre_reshape(b, y, VYRE_SHAPE(batches, parts, each, columns));
    vyre_value partial = VYRE_EMIT(b, .op = VYRE_OP_MATMUL, VYRE_VALUES(x, y),
                                   .attributes = (int64_t[]){1}, .attribute_count = parts > 1);
    return add_parts(r, partial, is_thin(batches, rows));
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
    int64_t batches = vyre_shape_span(left, 0, last - 1);
    bool thin = is_thin(batches, rows) && (columns > 1 || left->dims[last] <= LONGEST_THIN_VECTOR);
    if (rows == 1 && !thin)
        return matrix_vector(r, y, x, false);
    if (columns == 1 && !thin)
        return matrix_vector(r, x, y, true);
    return matrix_matrix(r, x, y, batches, rows, left->dims[last], columns);
}
