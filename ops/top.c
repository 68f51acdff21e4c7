// Finds the greatest or least elements along an axis, without sorting all of it.
#include "ops/arrays.h"
#include "ops/ranking.h"

enum {
    MOST_PICKS = 8,
    LONGEST_PICKED_ROW = 1024,
    LONGEST_SELECTED_ROW = 1 << 17, // One group reads it, so a longer one is cut into chunks first.
    SHORTEST_CUT_ROW = 1024,
    SHORTEST_CHUNK = 4,
};

// What is wanted of each row of an array [rows, length]. The answer is its columns, [rows, k] i32.
struct top_query {
    int64_t k;
    bool largest;
};

static bool has_ranks(vyre_builder *b, vyre_value x) {
    return vyre_type_size(vyre_type_of(b, x)) <= sizeof(uint32_t);
}

// For a small k and a short row: one reduction for each element, all of which fuse.
static vyre_value pick_each(vyre_builder *b, vyre_value x, struct top_query query) {
    vyre_value ranks = vyre_rank_of(b, x, vyre_positions(b, x, 1), query.largest);
    vyre_value last = vyre_min(b, ranks, 1), columns = vyre_cast(b, VYRE_I32, last);
    for (int64_t i = 1; i < query.k; i++) {
        vyre_value later = vyre_where(b, vyre_gt(b, ranks, last), ranks, vyre_uint(b, UINT64_MAX));
        last = vyre_min(b, later, 1);
        columns = vyre_where(b, vyre_eq(b, vyre_count_up(b, query.k, 0), vyre_int(b, i)),
                             vyre_cast(b, VYRE_I32, last), columns);
    }
    return columns;
}

static bool can_select(vyre_builder *b, vyre_value x, struct top_query query) {
    return has_ranks(b, x) && vyre_length(b, x, 1) > 2 * query.k &&
           query.k <= vyre_ranking_threads(vyre_length(b, x, 1));
}

// A group finds the first k of its row, and each then counts those that come before it.
static vyre_value select_in_groups(vyre_builder *outer, vyre_value x, struct top_query query) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "topk");
    vyre_builder *b = kernel.body;
    vyre_value columns = vyre_kernel_output(&kernel, "columns", VYRE_I32,
                                            VYRE_SHAPE(vyre_length(outer, x, 0), query.k));
    vyre_value k = vyre_kernel_length(&kernel, "k", query.k);
    struct vyre_ranking r = vyre_kernel_ranking(&kernel, x, query.largest);
    struct vyre_candidates candidates =
        vyre_first_elements(&r, k, vyre_const(b, VYRE_U64, UINT64_MAX - 1));

    vyre_value own = vyre_get(b, candidates.own),
               chosen = vyre_le(b, own, vyre_get(b, candidates.high));
    vyre_barrier(b);
    vyre_value entry = vyre_sum_before(b, r.scratch, r.threads, vyre_cast(b, VYRE_U32, chosen));
    vyre_store(b, r.list, vyre_only_if(b, chosen, entry), own);
    vyre_barrier(b);

    vyre_if(b, chosen);
    vyre_value place = vyre_var(b, vyre_mul(b, vyre_group_id(b, 0), k));
    vyre_value other = vyre_load(b, r.list, vyre_for(b, vyre_int(b, 0), k, vyre_int(b, 1)));
    vyre_value precedes = vyre_cast(b, VYRE_U32, vyre_lt(b, other, own));
    vyre_set(b, place, vyre_add(b, vyre_get(b, place), precedes));
    vyre_end(b);
    vyre_store(b, columns, vyre_get(b, place), vyre_cast(b, VYRE_I32, own));
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value first_of(vyre_builder *b, vyre_value x, int64_t k) {
    return vyre_narrow(b, x, 1, (struct vyre_stride){0, 1, k});
}

static vyre_value top_of_whole_rows(vyre_builder *b, vyre_value x, struct top_query query) {
    if (has_ranks(b, x) && query.k <= MOST_PICKS && vyre_length(b, x, 1) <= LONGEST_PICKED_ROW)
        return pick_each(b, x, query);
    if (can_select(b, x, query))
        return select_in_groups(b, x, query);
    vyre_value order = VYRE_NO_VALUE;
    vyre_sort(b, x, 1, query.largest, &order);
    return first_of(b, order, query.k);
}

// Each row of x at that row's own columns.
static vyre_value take_in_rows(vyre_builder *b, vyre_value x, vyre_value columns) {
    vyre_value starts = vyre_times(b, vyre_positions(b, x, 0), (double)vyre_length(b, x, 1));
    return vyre_take(b, vyre_reshape(b, x, VYRE_SHAPE(-1)), vyre_add(b, starts, columns), 0);
}

// The first k elements lie in the k chunks whose best elements come first, or in the remainder
// after the last whole chunk.
static vyre_value top_of_chunks(vyre_builder *b, vyre_value x, struct top_query query,
                                int64_t chunk) {
    int64_t rows = vyre_length(b, x, 0), length = vyre_length(b, x, 1), chunks = length / chunk;
    vyre_value whole =
        vyre_reshape(b, first_of(b, x, chunks * chunk), VYRE_SHAPE(rows, chunks, chunk));
    vyre_value best = vyre_reduce(b, query.largest ? VYRE_OP_MAXIMUM : VYRE_OP_MINIMUM,
                                  vyre_sort_keys(b, whole), 1U << 2);
    vyre_value chosen = top_of_whole_rows(b, vyre_squeeze(b, best, 1U << 2), query);

    // In the order of the row, which breaks ties.
    chosen = vyre_reshape_tail(b, vyre_sort(b, chosen, 1, false, NULL), 0, VYRE_SHAPE(1));
    vyre_value columns =
        vyre_add(b, vyre_times(b, chosen, (double)chunk), vyre_count_up(b, chunk, 0));
    vyre_value rest = vyre_iota(b, VYRE_I32, VYRE_SHAPE(rows, length % chunk), 1);
    columns = vyre_concat(b, vyre_reshape(b, columns, VYRE_SHAPE(rows, query.k * chunk)),
                          vyre_plus(b, rest, (double)(chunks * chunk)), 1);
    return take_in_rows(b, columns, top_of_whole_rows(b, take_in_rows(b, x, columns), query));
}

static vyre_value top_columns(vyre_builder *b, vyre_value x, struct top_query query) {
    int64_t length = vyre_length(b, x, 1);
    // The power of 2 that makes the chunks about as many as the elements of the chosen ones.
    int64_t chunk = INT64_C(1) << vyre_log2_up((uint64_t)(length / query.k)) / 2;
    bool is_long = length > (can_select(b, x, query) ? LONGEST_SELECTED_ROW : SHORTEST_CUT_ROW);
    return is_long && chunk >= SHORTEST_CHUNK ? top_of_chunks(b, x, query, chunk)
                                              : top_of_whole_rows(b, x, query);
}

// Doing it again undoes it.
static vyre_value swap_with_last(vyre_builder *b, vyre_value x, int axis) {
    int axes[VYRE_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, last = vyre_axis(b, x, -1);
    axes[axis] = last;
    axes[last] = axis;
    return vyre_transpose(b, x, axes);
}

vyre_value vyre_top(vyre_builder *b, vyre_value x, int axis, int64_t k, bool largest,
                    vyre_value *indices) {
    axis = vyre_axis(b, x, axis);
    vyre_value none = vyre_narrow(b, x, axis, (struct vyre_stride){0, 1, k});
    if (vyre_builder_error(b) || vyre_shape_count(vyre_shape_of(b, none)) == 0) {
        *indices = vyre_cast(b, VYRE_I64, none);
        return none;
    }
    const struct vyre_shape *shape = vyre_shape_of(b, swap_with_last(b, none, axis));
    vyre_value rows =
        vyre_reshape(b, swap_with_last(b, x, axis), VYRE_SHAPE(-1, vyre_length(b, x, axis)));
    vyre_value columns = top_columns(b, rows, (struct top_query){k, largest});
    *indices = vyre_cast(b, VYRE_I64, swap_with_last(b, vyre_reshape(b, columns, shape), axis));
    return swap_with_last(b, vyre_reshape(b, take_in_rows(b, rows, columns), shape), axis);
}
