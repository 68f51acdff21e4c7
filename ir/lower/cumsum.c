// Running sums as kernels.
//
// Each line along the axis is cut into pieces. One launch sums the pieces, those sums are scanned
// in the same way, and another launch scans each piece from its sum. No group waits for another.
#include "ir/base/math.h"
#include "ir/lower/expand.h"
#include "ir/lower/routine.h"
#include "ir/shape.h"

enum {
    MOST_LEVELS = 8,       // Each is at least SHORTEST_PIECE times smaller than the one below.
    BATCH = 8,             // Elements that a thread loads at once, when it walks a piece alone.
    MOST_ITERATIONS = 512, // Batches or tiles in a piece.
    SHORTEST_PIECE = 64,
    // How many pieces keep a large device busy, if a thread takes each and if a workgroup does.
    ENOUGH_THREADS = 1 << 17,
    ENOUGH_GROUPS = 1 << 12,
    // Cutting a line at all costs a second read of it, so with this many lines none is cut.
    ENOUGH_THREAD_LINES = 1 << 15,
    ENOUGH_GROUP_LINES = 1 << 9,
    QUAD = 4,
    BANKS = 32,
};

// An array as [outer, length, inner], and how its scan is shared out.
struct scan_level {
    vyre_value x;
    int64_t outer, length, inner;
    bool exclusive, reverse;

    bool tiled; // A group takes a piece, through shared memory. Otherwise a thread takes one.
    uint32_t group_size;
    uint32_t run;         // Elements that a thread holds at once.
    int64_t span, pieces; // The length of a piece, and their number in a line.
    uint32_t lanes;       // Neighbours that a thread moves in one access.
    unsigned row_bits;    // A line takes up 2^row_bits places in a tile, so short ones share it.
};

static vyre_type sum_type(vyre_type type) {
    if (vyre_type_is_float(type))
        return VYRE_F32;
    return vyre_type_size(type) == sizeof(uint64_t) ? VYRE_U64 : VYRE_U32;
}

static void share_out(struct scan_level *level, const struct vyre_target *target, vyre_type type) {
    level->group_size = vyre_tile_threads(target);
    level->tiled = level->inner == 1 && level->length > BATCH;
    level->run = BATCH;
    if (level->tiled && vyre_type_size(type) < sizeof(uint64_t))
        level->run = VYRE_ROUTINE_RUN;

    uint64_t step = level->tiled ? level->run * level->group_size : BATCH;
    uint64_t enough = level->tiled ? ENOUGH_GROUPS : ENOUGH_THREADS;
    uint64_t lines = (uint64_t)(level->outer * level->inner), length = (uint64_t)level->length;
    bool whole = lines >= (level->tiled ? ENOUGH_GROUP_LINES : ENOUGH_THREAD_LINES);
    uint64_t span = whole ? length : vyre_div_up(length, enough / lines);
    span = vyre_round_up(VYRE_MIN(VYRE_MAX(span, SHORTEST_PIECE), MOST_ITERATIONS * step), step);
    level->span = (int64_t)span;
    level->pieces = (int64_t)vyre_div_up(length, span);
    level->row_bits = vyre_log2_up(VYRE_MIN(length, step));
    bool aligned = length % QUAD == 0 || (lines == 1 && !level->reverse);
    level->lanes = level->tiled && length >= step && aligned ? QUAD : 1;
}

// A kernel that visits each element of each piece. Pieces are numbered as [outer, pieces, inner].
struct scan_kernel {
    struct vyre_routine routine;
    const struct scan_level *level;
    vyre_type sum_type;
    vyre_value x, length, inner, row_bits;
    vyre_value piece, outer, column;
    vyre_value start, stop; // Positions in the line, in the order of summing.
};

static int64_t count_groups(const struct scan_level *level) {
    uint64_t pieces = (uint64_t)(level->outer * level->pieces * level->inner);
    uint32_t each = level->group_size;
    if (level->tiled)
        each = level->run * level->group_size >> level->row_bits;
    return (int64_t)vyre_div_up(pieces, each);
}

// Threads past the last piece need no guard, since all their indices are past the ends of the
// arrays.
static void start_scan(struct scan_kernel *scan, vyre_builder *caller,
                       const struct scan_level *level, const char *name) {
    struct vyre_routine *routine = &scan->routine;
    *routine = vyre_routine_start(caller, name, level->group_size, count_groups(level));
    vyre_builder *b = routine->b;
    scan->level = level;
    scan->sum_type = sum_type(vyre_type_of(caller, level->x));
    scan->x = vyre_routine_input(routine, "x", level->x);
    scan->length = vyre_routine_number(routine, "length", level->length);
    vyre_value span = vyre_routine_number(routine, "span", level->span);
    vyre_value pieces = vyre_routine_number(routine, "pieces", level->pieces), rest;
    if (level->tiled) {
        scan->row_bits = level->lanes > 1
                             ? vyre_u32(b, level->row_bits)
                             : vyre_routine_number(routine, "row_bits", level->row_bits);
        rest = scan->piece = vyre_group_id(b, 0);
    } else {
        scan->inner = vyre_routine_number(routine, "inner", level->inner);
        scan->piece = vyre_global_id(b, 0);
        scan->column = vyre_rem(b, scan->piece, scan->inner);
        rest = vyre_div(b, scan->piece, scan->inner);
    }
    scan->outer = level->tiled && level->outer == 1 ? vyre_u32(b, 0) : vyre_div(b, rest, pieces);
    scan->start = vyre_mul(b, vyre_rem(b, rest, pieces), span);
    scan->stop = vyre_minimum(b, vyre_add(b, scan->start, span), scan->length);
    if (level->tiled) {
        vyre_value tile = vyre_const(b, VYRE_U32, (vyre_cell)level->run * level->group_size);
        scan->outer = vyre_mul(b, scan->outer, vyre_shr(b, tile, scan->row_bits));
    }
}

// The place in a tile of the i-th element that a thread moves. Neighbours move neighbours.
static vyre_value place_of(const struct scan_kernel *scan, uint32_t i) {
    vyre_builder *b = scan->routine.b;
    uint32_t lanes = scan->level->lanes, ahead = i / lanes * lanes * scan->level->group_size;
    return vyre_affine(b, vyre_local_id(b, 0), lanes, ahead + i % lanes);
}

// The index in memory of a thread's i-th element, in the batch that starts at `position`. Sets
// `*inside` to whether it is within its line.
static vyre_value index_of(const struct scan_kernel *scan, vyre_value position, uint32_t i,
                           vyre_value *inside) {
    vyre_builder *b = scan->routine.b;
    vyre_value outer = scan->outer, ahead = vyre_int(b, i);
    if (scan->level->tiled) {
        vyre_value place = place_of(scan, i), row = vyre_shr(b, place, scan->row_bits);
        outer = vyre_add(b, outer, row);
        ahead = vyre_sub(b, place, vyre_shl(b, row, scan->row_bits));
    }
    position = vyre_add(b, position, ahead);
    *inside = vyre_lt(b, position, scan->length);
    if (scan->level->reverse)
        position = vyre_sub(b, vyre_sub(b, scan->length, vyre_int(b, 1)), position);
    vyre_value index = vyre_fma(b, outer, scan->length, position);
    return scan->level->tiled ? index : vyre_fma(b, index, scan->inner, scan->column);
}

// What a thread holds in one iteration of the loop over its piece.
struct scan_batch {
    vyre_value indices[VYRE_ROUTINE_RUN], inside[VYRE_ROUTINE_RUN], terms[VYRE_ROUTINE_RUN];
};

// Opens that loop, and loads the batch.
static struct scan_batch each_batch(const struct scan_kernel *scan) {
    vyre_builder *b = scan->routine.b;
    const struct scan_level *level = scan->level;
    uint32_t step = level->tiled ? level->run * level->group_size : level->run;
    vyre_value position = vyre_for(b, scan->start, scan->stop, vyre_int(b, step));
    struct scan_batch batch = {0};
    for (uint32_t i = 0; i < level->run; i++) {
        batch.indices[i] = index_of(scan, position, i, &batch.inside[i]);
        // The lanes of a wide access share one condition. Any that are past the end of the line are
        // past the end of the array too, so its guard drops them.
        vyre_value term =
            vyre_load_if(b, scan->x, batch.indices[i], batch.inside[i - i % level->lanes]);
        batch.terms[i] = vyre_cast(b, scan->sum_type, term);
    }
    return batch;
}

static vyre_value sum_pieces(vyre_builder *caller, const struct scan_level *level) {
    struct scan_kernel scan = {0};
    start_scan(&scan, caller, level, "cumsum_totals");
    vyre_builder *b = scan.routine.b;
    vyre_value result,
        totals =
            vyre_routine_output(&scan.routine, "totals", scan.sum_type,
                                VYRE_SHAPE(level->outer, level->pieces, level->inner), &result);

    vyre_value total = vyre_var(b, vyre_const(b, scan.sum_type, 0));
    struct scan_batch batch = each_batch(&scan);
    vyre_value sum = batch.terms[0];
    for (uint32_t i = 1; i < level->run; i++)
        sum = vyre_add(b, sum, batch.terms[i]);
    vyre_set(b, total, vyre_add(b, vyre_get(b, total), sum));
    vyre_end(b);

    vyre_value index = scan.piece;
    sum = vyre_get(b, total);
    if (level->tiled) {
        sum = vyre_group_reduce(b, VYRE_OP_ADD, sum);
        index = vyre_index_if(b, vyre_eq(b, vyre_local_id(b, 0), vyre_int(b, 0)), index);
    }
    vyre_store(b, totals, index, sum);
    vyre_routine_call(&scan.routine);
    return result;
}

// scan_alone() and scan_together() replace a batch's terms with running sums, and return the carry
// for the next batch.
static vyre_value scan_alone(const struct scan_kernel *scan, struct scan_batch *batch,
                             vyre_value carry) {
    vyre_builder *b = scan->routine.b;
    for (uint32_t i = 0; i < scan->level->run; i++) {
        vyre_value before = carry;
        carry = vyre_add(b, carry, batch->terms[i]);
        batch->terms[i] = scan->level->exclusive ? before : carry;
    }
    return carry;
}

// Pads a place in a tile. There are then no bank conflicts, whether each thread takes a run of the
// tile or every n-th place.
static vyre_value bank_padded(vyre_builder *b, vyre_value place) {
    return vyre_add(b, place, vyre_div(b, place, vyre_int(b, BANKS)));
}

// Each thread scans a run of the tile, and starts from the sum of the runs before it in its line.
static vyre_value scan_together(const struct scan_kernel *scan, struct scan_batch *batch,
                                vyre_value carry) {
    vyre_builder *b = scan->routine.b;
    const struct scan_level *level = scan->level;
    uint32_t size = level->run * level->group_size;
    vyre_value tile = vyre_shared_raw(b, scan->sum_type, size + size / BANKS);
    vyre_value total = vyre_shared_raw(b, scan->sum_type, 1), thread = vyre_local_id(b, 0);
    for (uint32_t i = 0; i < level->run; i++)
        vyre_store(b, tile, bank_padded(b, place_of(scan, i)), batch->terms[i]);
    vyre_shared_barrier(b);

    vyre_value run = bank_padded(b, vyre_affine(b, thread, level->run, 0));
    vyre_value sums[VYRE_ROUTINE_RUN], own = VYRE_NO_VALUE, one = vyre_u32(b, 1);
    for (uint32_t i = 0; i < level->run; i++) {
        vyre_value x = vyre_load(b, tile, vyre_affine(b, run, 1, i));
        sums[i] = own = i ? vyre_add(b, own, x) : x;
    }
    vyre_value line_threads =
        vyre_div(b, vyre_shl(b, one, scan->row_bits), vyre_int(b, level->run));
    vyre_value rank = vyre_and(b, thread, vyre_sub(b, line_threads, one));
    vyre_value start = vyre_add(b, carry, vyre_sum_of_lower(b, level->group_size, rank, own));
    vyre_value sum = start;
    for (uint32_t i = 0; i < level->run; i++) {
        vyre_value before = sum;
        sum = vyre_add(b, start, sums[i]);
        vyre_store(b, tile, vyre_affine(b, run, 1, i), level->exclusive ? before : sum);
    }
    // Only for the last thread is this index in range.
    vyre_store(b, total, vyre_sub(b, vyre_int(b, level->group_size - 1), thread), sum);
    vyre_shared_barrier(b);

    for (uint32_t i = 0; i < level->run; i++)
        batch->terms[i] = vyre_load(b, tile, bank_padded(b, place_of(scan, i)));
    return vyre_load(b, total, vyre_int(b, 0));
}

// `carries` has the sum before each piece, or is VYRE_NO_VALUE if lines are not cut.
static vyre_value scan_pieces(vyre_builder *caller, const struct scan_level *level,
                              vyre_value carries) {
    struct scan_kernel scan = {0};
    start_scan(&scan, caller, level, "cumsum");
    vyre_builder *b = scan.routine.b;
    vyre_type type = vyre_type_of(caller, level->x);
    vyre_value result;
    vyre_value y =
        vyre_routine_output(&scan.routine, "y", type, vyre_shape_of(caller, level->x), &result);

    vyre_value first = vyre_const(b, scan.sum_type, 0);
    if (carries)
        first = vyre_load(b, vyre_routine_input(&scan.routine, "carries", carries), scan.piece);
    vyre_value carry = vyre_var(b, first);
    struct scan_batch batch = each_batch(&scan);
    vyre_set(b, carry,
             (level->tiled ? scan_together : scan_alone)(&scan, &batch, vyre_get(b, carry)));
    for (uint32_t i = 0; i < level->run; i++)
        vyre_store_if(b, y, batch.indices[i], vyre_cast(b, type, batch.terms[i]), batch.inside[i]);
    vyre_end(b);
    vyre_routine_call(&scan.routine);
    return result;
}

vyre_value vyre_expand_cumsum(vyre_builder *b, const struct vyre_target *target, vyre_value x,
                              int axis, bool exclusive, bool reverse) {
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    vyre_type type = vyre_type_of(b, x);
    int64_t outer = vyre_shape_span(shape, 0, axis);
    int64_t inner = vyre_shape_span(shape, axis + 1, shape->rank);

    struct scan_level levels[MOST_LEVELS] = {{.x = x,
                                              .outer = outer,
                                              .length = shape->dims[axis],
                                              .inner = inner,
                                              .exclusive = exclusive,
                                              .reverse = reverse}};
    int top = 0;
    for (share_out(levels, target, type); levels[top].pieces > 1; top++) {
        levels[top + 1] = (struct scan_level){.x = sum_pieces(b, &levels[top]),
                                              .outer = outer,
                                              .length = levels[top].pieces,
                                              .inner = inner,
                                              .exclusive = true};
        share_out(&levels[top + 1], target, type);
    }
    vyre_value sums = VYRE_NO_VALUE;
    for (; top >= 0; top--)
        sums = scan_pieces(b, &levels[top], sums);
    return sums;
}
