// Ops that count, sum or place elements as their data says.
#include "ir/scalar.h"
#include "ops/arrays.h"
#include "ops/kernel.h"

enum { THREADS = 256, RUN = 16, TILE = THREADS * RUN };

static vyre_value count_nonzero(vyre_builder *b, struct vyre_args *a) {
    vyre_value ones = vyre_cast(b, VYRE_U32, vyre_cast(b, VYRE_BOOL, a->in[0]));
    return vyre_cast(b, VYRE_I64, vyre_reduce_as_asked(b, a, VYRE_OP_ADD, ones));
}

// --- histogram

enum {
    FEWEST_COUNTERS = 256,
    MOST_COUNTERS = 4096,
    LEAST_SPAN = 8 * TILE,     // What a group counts...
    SPAN_FOR_EACH_COUNTER = 32 // ...before it adds its counters to the result.
};

static void count_tile(vyre_builder *b, vyre_value x, vyre_value length, vyre_value start,
                       vyre_value counters) {
    int lanes = (int)(16 / vyre_type_size(vyre_type_of(b, x)));
    vyre_value first = vyre_add(b, start, vyre_times(b, vyre_local_id(b, 0), lanes));
    vyre_value places[RUN], values[RUN];
    for (int i = 0; i < RUN; i++) {
        places[i] = vyre_add(b, first, vyre_int(b, i / lanes * lanes * THREADS + i % lanes));
        values[i] = vyre_load(b, x, places[i]);
    }
    for (int i = 0; i < RUN; i++) {
        vyre_if(b, vyre_lt(b, places[i], length));
        vyre_atomic(b, VYRE_OP_ADD, counters, values[i], vyre_int(b, 1));
        vyre_end(b);
    }
}

static vyre_value count_in_groups(vyre_builder *outer, vyre_value values, int64_t bins) {
    int64_t count = vyre_shape_count(vyre_shape_of(outer, values));
    int64_t size = VYRE_MAX((int64_t)vyre_power_of_2_up((uint64_t)bins), FEWEST_COUNTERS);
    int64_t span = VYRE_MAX(SPAN_FOR_EACH_COUNTER * size, LEAST_SPAN);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "histogram");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_zeros(&kernel, "y", VYRE_U32, VYRE_SHAPE(bins));
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, values);
    vyre_value length = vyre_kernel_length(&kernel, "length", count);
    vyre_value start = vyre_kernel_tiles(&kernel, THREADS, count, span);
    vyre_value counters = vyre_shared(b, VYRE_U32, size);

    vyre_value ahead = vyre_for(b, vyre_int(b, 0), vyre_int(b, span), vyre_int(b, TILE));
    count_tile(b, x, length, vyre_add(b, start, ahead), counters);
    vyre_end(b);
    vyre_barrier(b);

    vyre_value bin = vyre_for(b, vyre_local_id(b, 0), vyre_int(b, size), vyre_int(b, THREADS));
    vyre_value seen = vyre_load(b, counters, bin);
    vyre_atomic(b, VYRE_OP_ADD, y, vyre_only_if(b, vyre_cast(b, VYRE_BOOL, seen), bin), seen);
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value histogram(vyre_builder *b, struct vyre_args *a) {
    int64_t bins = vyre_attr_within(b, a, "bins", 0, VYRE_MAX_ELEMENTS);
    return bins <= MOST_COUNTERS ? count_in_groups(b, a->in[0], bins)
                                 : vyre_tally(b, a->in[0], bins);
}

// --- segment_sum
//
// Each level holds the reductions of whole blocks of rows of the level below. A segment takes the
// rows at its two ends from each level, and leaves the rest to the next, so none costs a thread
// much.

enum { BLOCK = 32, MOST_LEVELS = 7 };

static vyre_value reduce_blocks(vyre_builder *b, vyre_opcode op, vyre_value x) {
    int64_t blocks = vyre_length(b, x, 0) / BLOCK, columns = vyre_length(b, x, 1);
    x = vyre_narrow(b, x, 0, (struct vyre_stride){0, 1, blocks * BLOCK});
    x = vyre_convert(b, vyre_register_type(vyre_type_of(b, x)), x);
    x = vyre_reshape(b, x, VYRE_SHAPE(blocks, BLOCK, columns));
    return vyre_squeeze(b, vyre_reduce(b, op, x, 2), 2);
}

struct segment {
    vyre_opcode op;
    vyre_value start, stop; // The rows that remain, in the next level.
    vyre_value column, columns, total;
};

static void take_rows(vyre_builder *b, const struct segment *s, vyre_value level, vyre_value start,
                      vyre_value stop) {
    vyre_value row = vyre_for(b, start, stop, vyre_int(b, 1)), total = vyre_get(b, s->total);
    vyre_value term = vyre_load(b, level, vyre_fma(b, row, s->columns, s->column));
    vyre_set(b, s->total,
             vyre_binary(b, s->op, total, vyre_convert(b, vyre_type_of(b, total), term)));
    vyre_end(b);
}

static void take_ends(vyre_builder *b, struct segment *s, vyre_value level) {
    vyre_value block = vyre_int(b, BLOCK);
    vyre_value head = vyre_div(b, vyre_plus(b, s->start, BLOCK - 1), block);
    vyre_value tail = vyre_maximum(b, vyre_div(b, s->stop, block), head);
    take_rows(b, s, level, s->start, vyre_minimum(b, vyre_mul(b, head, block), s->stop));
    take_rows(b, s, level, vyre_mul(b, tail, block), s->stop);
    s->start = head;
    s->stop = tail;
}

// Reduces the rows of x from each u32 bound to before the next. No rows give the op's identity.
static vyre_value reduce_segments(vyre_builder *outer, const char *name, vyre_opcode op,
                                  vyre_value x, vyre_value bounds) {
    static const char *const names[MOST_LEVELS] = {"x", "x1", "x2", "x3", "x4", "x5", "x6"};
    struct vyre_shape shape = *vyre_shape_of(outer, x);
    vyre_type type = vyre_type_of(outer, x), wide = vyre_register_type(type);
    int64_t rows = shape.dims[vyre_axis(outer, x, 0)];
    int64_t columns = vyre_shape_span(&shape, 1, shape.rank);
    vyre_value levels[MOST_LEVELS];
    x = vyre_reshape(outer, x, VYRE_SHAPE(rows, columns));
    if (vyre_builder_error(outer))
        return VYRE_NO_VALUE;
    shape.dims[0] = vyre_length(outer, bounds, 0) - 1;

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, name);
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", type, &shape);
    vyre_value offsets = vyre_kernel_buffer(&kernel, "offsets", VYRE_IN, bounds);
    int count = 0;
    for (; !count || rows >= BLOCK; count++) {
        if (count) {
            x = reduce_blocks(outer, op, x);
            rows /= BLOCK;
        }
        levels[count] = vyre_kernel_buffer(&kernel, names[count], VYRE_IN, x);
    }
    struct segment s = {.op = op, .columns = vyre_kernel_length(&kernel, "columns", columns)};
    vyre_value thread = vyre_kernel_thread(&kernel, shape.dims[0] * columns);
    vyre_value segment = vyre_div(b, thread, s.columns);
    s.column = vyre_rem(b, thread, s.columns);
    s.start = vyre_load(b, offsets, segment);
    s.stop = vyre_load(b, offsets, vyre_plus(b, segment, 1));
    s.total = vyre_var(b, vyre_const(b, wide, vyre_identity(op, wide)));
    for (int i = 0; i < count; i++)
        take_ends(b, &s, levels[i]);
    vyre_store(b, y, thread, vyre_convert(b, type, vyre_get(b, s.total)));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value segment_sum(vyre_builder *b, struct vyre_args *a) {
    vyre_value bounds = vyre_bounded_offsets(b, a->in[1], vyre_length(b, a->in[0], 0));
    return reduce_segments(b, "segment_sum", VYRE_OP_ADD, a->in[0], bounds);
}

// --- scatter and scatter_reduce

// Refuses updates that do not have the shape of gather(x, index).
static bool check_updates(vyre_builder *b, const struct vyre_args *a, vyre_value index, int axis) {
    const struct vyre_shape *taken = vyre_shape_of(b, vyre_take(b, a->in[0], index, axis));
    if (!vyre_shape_equal(taken, vyre_shape_of(b, a->in[2])))
        vyre_refuse(b, VYRE_E_SHAPE, "Give updates the shape of gather(x, index).",
                    "%s must have the shape %s", vyre_describe_input(b, a, 2).text,
                    vyre_shape_phrase(VYRE_VOID, taken).text);
    return !vyre_builder_error(b);
}

// For each place, where the last index that names it is, counted from 1; or 0.
static vyre_value last_writers(vyre_builder *outer, vyre_value index, int64_t places) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "scatter");
    vyre_builder *b = kernel.body;
    vyre_value writers = vyre_kernel_zeros(&kernel, "writers", VYRE_U32, VYRE_SHAPE(places));
    vyre_value indices = vyre_kernel_buffer(&kernel, "index", VYRE_IN, index);
    vyre_value i = vyre_kernel_thread(&kernel, vyre_shape_count(vyre_shape_of(outer, index)));
    vyre_atomic(b, VYRE_OP_MAXIMUM, writers, vyre_load(b, indices, i), vyre_plus(b, i, 1));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value scatter(vyre_builder *b, struct vyre_args *a) {
    int axis = vyre_attr_axis(b, a);
    vyre_value x = a->in[0], index = vyre_wrapped_index(b, a, axis);
    if (!check_updates(b, a, index, axis))
        return VYRE_NO_VALUE;
    struct vyre_shape flat = *vyre_shape_of(b, x);
    vyre_value writers = last_writers(b, index, flat.dims[axis]);
    flat.dims[axis] = vyre_shape_count(vyre_shape_of(b, index));
    vyre_value chosen =
        vyre_take(b, vyre_reshape(b, a->in[2], &flat), vyre_sub(b, writers, vyre_int(b, 1)), axis);
    writers = vyre_reshape(b, writers, vyre_shape_of(b, vyre_positions(b, x, axis)));
    return vyre_where(b, vyre_cast(b, VYRE_BOOL, writers), chosen, x);
}

// Sorted by index, the updates of each place are one segment, which is reduced in a fixed order.
static vyre_value scatter_reduce(vyre_builder *b, struct vyre_args *a) {
    static const vyre_opcode ops[] = {VYRE_OP_MINIMUM, VYRE_OP_MAXIMUM, VYRE_OP_MUL};
    vyre_opcode op = ops[vyre_attr(a, "reduce")->integer];
    int axis = vyre_attr_axis(b, a);
    vyre_value x = a->in[0], index = vyre_wrapped_index(b, a, axis), order = VYRE_NO_VALUE;
    if (!check_updates(b, a, index, axis))
        return VYRE_NO_VALUE;
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    int64_t places = shape->dims[axis], count = vyre_shape_count(vyre_shape_of(b, index));

    // An index out of range goes after the last segment.
    index = vyre_reshape(b, index, VYRE_SHAPE(count));
    vyre_value keys = vyre_where(b, vyre_lt(b, index, vyre_int(b, 0)), vyre_int(b, places), index);
    keys = vyre_bounded_offsets(b, keys, places);
    vyre_sort(b, keys, 0, false, &order);
    vyre_value bounds = vyre_cumsum(b, vyre_tally(b, keys, places + 1), 0, true, false);

    const int swap[] = {1, 0, 2};
    vyre_type wide = vyre_register_type(a->type);
    vyre_value rows = vyre_reshape(b, vyre_convert(b, wide, a->in[2]),
                                   VYRE_SHAPE(vyre_shape_span(shape, 0, axis), count,
                                              vyre_shape_span(shape, axis + 1, shape->rank)));
    rows = vyre_take(b, vyre_transpose(b, rows, swap), order, 0);
    rows = vyre_transpose(b, reduce_segments(b, "scatter_reduce", op, rows, bounds), swap);
    return vyre_convert(b, a->type,
                        vyre_binary(b, op, vyre_convert(b, wide, x), vyre_reshape(b, rows, shape)));
}

// --- compact

// Declares the mask, and a group for each tile of it. Each thread has a run of flags.
struct marks {
    vyre_value start, flags[RUN], count;
};

static struct marks load_marks(struct vyre_op_kernel *kernel, const struct vyre_args *a) {
    vyre_builder *b = kernel->body;
    vyre_value mask = vyre_kernel_buffer(kernel, "mask", VYRE_IN, a->in[1]);
    struct marks m = {.start = vyre_kernel_tiles(kernel, THREADS, vyre_size(a, 'N'), TILE)};
    vyre_value first = vyre_add(b, m.start, vyre_times(b, vyre_local_id(b, 0), RUN));
    m.count = vyre_int(b, 0);
    for (int i = 0; i < RUN; i++) {
        m.flags[i] = vyre_load(b, mask, vyre_plus(b, first, i));
        m.count = vyre_add(b, m.count, vyre_cast(b, VYRE_U32, m.flags[i]));
    }
    return m;
}

static vyre_value count_marks(vyre_builder *outer, const struct vyre_args *a) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "compact_count");
    vyre_builder *b = kernel.body;
    int64_t tiles = (int64_t)vyre_div_up((uint64_t)vyre_size(a, 'N'), TILE);
    vyre_value counts = vyre_kernel_output(&kernel, "counts", VYRE_U32, VYRE_SHAPE(tiles));
    vyre_value count = vyre_group_reduce(b, VYRE_OP_ADD, load_marks(&kernel, a).count);
    vyre_value leads = vyre_eq(b, vyre_local_id(b, 0), vyre_int(b, 0));
    vyre_store(b, counts, vyre_only_if(b, leads, vyre_group_id(b, 0)), count);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// A group lists the places of its tile's marks, so that neighbours can then write neighbours. For
// each of its other elements it writes one of the zeros at the end.
static vyre_value compact(vyre_builder *outer, struct vyre_args *a) {
    vyre_value sums = vyre_cumsum(outer, count_marks(outer, a), 0, false, false);
    vyre_value last = vyre_number(outer, VYRE_I32, (double)(vyre_length(outer, sums, 0) - 1));
    a->out[1] = vyre_cast(outer, VYRE_I32, vyre_take(outer, sums, last, 0));

    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "compact");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, a->in[0]);
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, a->in[0]);
    vyre_value ends = vyre_kernel_buffer(&kernel, "ends", VYRE_IN, sums);
    struct marks m = load_marks(&kernel, a);
    vyre_value thread = vyre_local_id(b, 0), group = vyre_group_id(b, 0);
    vyre_value one = vyre_int(b, 1), end = vyre_load(b, ends, group);
    vyre_value goal = vyre_load(b, ends, vyre_sub(b, group, one)), count = vyre_sub(b, end, goal);
    vyre_value total = vyre_load(b, ends, vyre_sub(b, vyre_group_count(b, 0), one));
    vyre_value zeros_goal = vyre_add(b, m.start, vyre_sub(b, total, end));

    vyre_value list = vyre_shared(b, VYRE_U32, TILE);
    vyre_value next = vyre_sum_before(b, vyre_shared(b, VYRE_U32, 2L * THREADS), THREADS, m.count);
    vyre_value first = vyre_add(b, m.start, vyre_times(b, thread, RUN));
    for (int i = 0; i < RUN; i++) {
        vyre_store(b, list, vyre_only_if(b, m.flags[i], next), vyre_plus(b, first, i));
        next = vyre_add(b, next, vyre_cast(b, VYRE_U32, m.flags[i]));
    }
    vyre_barrier(b);

    vyre_value values[RUN], places[RUN];
    for (int i = 0; i < RUN; i++) {
        vyre_value entry = vyre_plus(b, thread, i * THREADS), used = vyre_lt(b, entry, count);
        values[i] = vyre_load(b, x, vyre_only_if(b, used, vyre_load(b, list, entry)));
        places[i] = vyre_add(b, vyre_where(b, used, goal, zeros_goal), entry);
    }
    for (int i = 0; i < RUN; i++)
        vyre_store(b, y, places[i], values[i]);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

#define FAMILY "reduce"

const struct vyre_definition vyre_reduce_ops[] = {
    {OP(count_nonzero, "The number of elements that are not 0"), INPUTS(ANY("x")),
     ATTRIBUTES(ATTR(LIST, "axis", DERIVED("all")), FLAG("keepdims", false)),
     EXAMPLE("x=[[0,5],[7,2]] axis=1", "y=[1,2]")},
    {OP(histogram, "How often each number from 0 to bins - 1 occurs"), INPUTS(INTEGER("x")),
     ATTRIBUTES(ATTR(INT, "bins")), EXAMPLE("x=[2,0,2,9] bins=3", "y=[1,0,2]")},
    {OP(segment_sum, "The sum of the rows from each offset to before the next"),
     INPUTS(NUMBER("x"), INDEX("offsets", SHAPED("[G+1]"))),
     EXAMPLE("x=[1,2,3,4] offsets=[0,3,3,4]", "y=[6,0,4]")},
    {OP(scatter, "x with updates put where gather would read them; the last repeat wins"),
     INPUTS(ANY("x"), INDEX("index"), ANY("updates")), ATTRIBUTES(AXIS(0)),
     EXAMPLE("x=[9,9,9] index=[0,-1,0] updates=[1,2,3]", "y=[3,9,2]")},
    {OP(scatter_reduce, "x combined with updates where gather would read them; NaN propagates"),
     INPUTS(NUMBER("x"), INDEX("index"), NUMBER("updates")),
     ATTRIBUTES(ATTR(WORD, "reduce", CHOICES("min,max,mul")), AXIS(0)),
     EXAMPLE("x=[2,9,9] index=[0,-1,0] updates=[1,2,3] reduce=max", "y=[3,9,9]")},
    {OP(compact, "The elements where mask is true, then zeros, and their number"),
     INPUTS(ANY("x", SHAPED("[N]")), ONLY(BOOL, "mask", SHAPED("[N]"))), OUTPUTS("y", "count"),
     EXAMPLE("x=[4,5,6] mask=[true,false,true]", "y=[4,6,0] count=2")},
    END_OF_OPS,
};
