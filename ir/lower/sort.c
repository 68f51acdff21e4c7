// Stable sorts as kernels.
//
// Rows that fit in shared memory get a bitonic network. Longer ones get a radix sort, which takes a
// byte at a time from the lowest.
#include "ir/base/math.h"
#include "ir/lower/expand.h"
#include "ir/lower/routine.h"
#include "ir/scalar.h"
#include "ir/shape.h"

#include <math.h>

enum {
    RUN = VYRE_ROUTINE_RUN,
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    COUNTER_BITS = 16,
    MOST_SUBGROUPS = 8, // In a group of a radix sort. Each has a counter for each digit.
    SPARE_SHARED_BYTES = 1024,
};

// Rows that lie one after another.
struct sort {
    vyre_builder *caller;
    const struct vyre_target *target;
    vyre_type type;
    const struct vyre_shape *shape;
    int64_t rows, length;
    bool descending, wants_indices;
    uint32_t group_size;
    uint32_t run;               // Elements that a thread of a radix sort holds.
    vyre_value values, indices; // The result so far. There are no indices before the first pass.
};

// --- Keys

static vyre_type key_type(vyre_type type) {
    return vyre_slot_size(type) == sizeof(uint64_t) ? VYRE_U64 : VYRE_U32;
}

static vyre_value bits_of(vyre_builder *b, vyre_type type, vyre_value x) {
    return vyre_cast(b, key_type(type), vyre_bitcast(b, vyre_bits_type(type), x));
}

// An unsigned number that puts x in order. All NaNs have one key, and so do both zeros. Integer
// arithmetic keeps subnormals apart, whatever the device does with them.
static vyre_value key_of(vyre_builder *b, const struct sort *sort, vyre_value x) {
    uint64_t sign = UINT64_C(1) << (8 * vyre_type_size(sort->type) - 1), ones = sign | (sign - 1);
    vyre_value key = bits_of(b, sort->type, x);
    if (vyre_type_is_float(sort->type)) {
        vyre_cell infinity = vyre_cell_from_double(sort->type, INFINITY);
        infinity =
            vyre_evaluate(VYRE_OP_BITCAST, vyre_bits_type(sort->type), sort->type, &infinity);
        vyre_value middle = vyre_uint(b, sign),
                   magnitude = vyre_and(b, key, vyre_uint(b, sign - 1));
        key = vyre_where(b, vyre_ge(b, key, middle), vyre_sub(b, middle, magnitude),
                         vyre_add(b, middle, magnitude));
        key = vyre_where(b, vyre_gt(b, magnitude, vyre_uint(b, infinity)), vyre_uint(b, ones), key);
    } else if (vyre_type_is_signed(sort->type)) {
        key = vyre_xor(b, key, vyre_uint(b, sign));
    }
    return sort->descending ? vyre_xor(b, key, vyre_uint(b, ones)) : key;
}

// The place in a tile of the i-th element that a thread moves. Neighbours move neighbours.
static vyre_value place_of(vyre_builder *b, const struct sort *sort, uint32_t i) {
    return vyre_affine(b, vyre_local_id(b, 0), 1, (int64_t)i * sort->group_size);
}

static vyre_value low_bits(vyre_builder *b, vyre_value x, unsigned count) {
    return vyre_and(b, x, vyre_int(b, (1 << count) - 1));
}

// The buffers that a kernel leaves its rows in.
struct sort_outputs {
    vyre_value values, indices;
};

static struct sort_outputs declare_outputs(struct vyre_routine *routine, struct sort *sort) {
    struct sort_outputs outputs = {
        .values = vyre_routine_output(routine, "values", sort->type, sort->shape, &sort->values)};
    if (sort->wants_indices)
        outputs.indices =
            vyre_routine_output(routine, "indices", VYRE_I32, sort->shape, &sort->indices);
    return outputs;
}

// --- Short rows

// A tile of rows, each padded to 2^row_bits places. An element's column breaks ties, which makes
// the network stable and keeps the padding last.
struct network {
    vyre_builder *b;
    const struct sort *sort;
    uint32_t size;
    vyre_value keys, columns, length, row_bits;
};

static uint32_t largest_network(const struct sort *sort) {
    size_t entry = vyre_type_size(key_type(sort->type)) + sizeof(uint32_t);
    uint32_t size = RUN * sort->group_size;
    while (size * entry + SPARE_SHARED_BYTES > sort->target->max_shared_bytes)
        size /= 2;
    return size;
}

static void order_pair(const struct network *network, vyre_value low, vyre_value high) {
    vyre_builder *b = network->b;
    vyre_value keys[] = {vyre_load(b, network->keys, low), vyre_load(b, network->keys, high)};
    vyre_value columns[] = {vyre_load(b, network->columns, low),
                            vyre_load(b, network->columns, high)};
    vyre_if(b, vyre_where(b, vyre_eq(b, keys[0], keys[1]), vyre_gt(b, columns[0], columns[1]),
                          vyre_gt(b, keys[0], keys[1])));
    vyre_store(b, network->keys, low, keys[1]);
    vyre_store(b, network->keys, high, keys[0]);
    vyre_store(b, network->columns, low, columns[1]);
    vyre_store(b, network->columns, high, columns[0]);
    vyre_end(b);
}

// Each stage merges sorted runs in pairs. Its first step pairs mirror images, so that every
// comparison is in the same direction.
static void run_network(const struct network *network) {
    vyre_builder *b = network->b;
    vyre_value zero = vyre_const(b, VYRE_U32, 0), one = vyre_const(b, VYRE_U32, 1);
    vyre_value stage = vyre_for(b, zero, network->row_bits, one);
    vyre_value step = vyre_for(b, zero, vyre_add(b, stage, one), one);
    vyre_value gap = vyre_shl(b, one, vyre_sub(b, stage, step)), below = vyre_sub(b, gap, one);
    vyre_value flip = vyre_where(b, vyre_eq(b, step, zero), vyre_or(b, gap, below), gap);
    for (uint32_t i = 0; i < network->size / 2 / network->sort->group_size; i++) {
        vyre_value pair = place_of(b, network->sort, i);
        vyre_value low = vyre_add(b, pair, vyre_and(b, pair, vyre_not(b, below)));
        order_pair(network, low, vyre_xor(b, low, flip));
    }
    vyre_shared_barrier(b);
    vyre_end(b);
    vyre_end(b);
}

// Where a place in the tile is in memory. Rows past the last are past the end of the arrays.
struct tile_position {
    vyre_value place, row_start, column, inside, index;
};

static struct tile_position locate(const struct network *network, uint32_t i) {
    vyre_builder *b = network->b;
    struct tile_position at = {.place = place_of(b, network->sort, i)};
    vyre_value row = vyre_shr(b, at.place, network->row_bits);
    vyre_value rows = vyre_shr(b, vyre_const(b, VYRE_U32, network->size), network->row_bits);
    at.row_start = vyre_mul(b, vyre_fma(b, vyre_group_id(b, 0), rows, row), network->length);
    at.column = vyre_sub(b, at.place, vyre_shl(b, row, network->row_bits));
    at.inside = vyre_lt(b, at.column, network->length);
    at.index = vyre_index_if(b, at.inside, vyre_add(b, at.row_start, at.column));
    return at;
}

static void sort_short_rows(struct sort *sort) {
    unsigned row_bits = vyre_log2_up((uint64_t)sort->length);
    uint32_t size = VYRE_MAX(1U << row_bits, 2 * sort->group_size);
    while (sort->group_size < size / 2 && 2 * sort->group_size <= sort->target->max_group_size)
        sort->group_size *= 2;
    uint32_t each = size / sort->group_size;
    int64_t groups = (int64_t)vyre_div_up((uint64_t)sort->rows, size >> row_bits);
    struct vyre_routine routine =
        vyre_routine_start(sort->caller, "sort", sort->group_size, groups);
    vyre_builder *b = routine.b;
    vyre_value x = vyre_routine_input(&routine, "x", sort->values);
    struct sort_outputs outputs = declare_outputs(&routine, sort);
    struct network network = {.b = b, .sort = sort, .size = size};
    network.length = vyre_routine_number(&routine, "length", sort->length);
    network.row_bits = vyre_routine_number(&routine, "row_bits", row_bits);
    network.keys = vyre_shared_raw(b, key_type(sort->type), size);
    network.columns = vyre_shared_raw(b, VYRE_U32, size);

    vyre_type type = key_type(sort->type);
    vyre_value last = vyre_const(b, type, vyre_identity(VYRE_OP_MINIMUM, type));
    for (uint32_t i = 0; i < each; i++) {
        struct tile_position at = locate(&network, i);
        vyre_value key = key_of(b, sort, vyre_load(b, x, at.index));
        vyre_store(b, network.keys, at.place, vyre_where(b, at.inside, key, last));
        vyre_store(b, network.columns, at.place, at.column);
    }
    vyre_shared_barrier(b);
    run_network(&network);
    for (uint32_t i = 0; i < each; i++) {
        struct tile_position at = locate(&network, i);
        vyre_value column = vyre_load(b, network.columns, at.place);
        vyre_value value = vyre_load(b, x, vyre_add(b, at.row_start, column));
        vyre_store(b, outputs.values, at.index, value);
        if (outputs.indices)
            vyre_store(b, outputs.indices, at.index, vyre_cast(b, VYRE_I32, column));
    }
    vyre_routine_call(&routine);
}

// --- Long rows
//
// A pass counts each digit in each tile, as [rows, digits, tiles]. The running sum of all those
// counts is where each tile's elements with that digit go.

// One kernel of a radix pass, with a workgroup for each tile, once it has loaded its elements. Each
// subgroup has a contiguous part of the tile, and takes as many neighbours at a time as it has
// lanes.
struct pass {
    struct vyre_routine routine;
    const struct sort *sort;
    vyre_value tiles, first_count, shift;
    vyre_value first_column, first_index, filled;
    vyre_value places[RUN], values[RUN];
};

// The tile, the subgroups' counters, the digits' shifts and a scan must all fit in shared memory.
static uint32_t radix_threads(const struct sort *sort) {
    uint32_t lanes = sort->target->subgroup_size;
    uint32_t threads = VYRE_MIN(sort->group_size, MOST_SUBGROUPS * lanes);
    size_t entry = vyre_type_size(key_type(sort->type)) + sort->wants_indices * sizeof(int32_t);
    size_t each = sort->run * entry + (DIGITS / lanes + 4) * sizeof(uint32_t);
    while (threads * each + DIGITS * sizeof(uint32_t) > sort->target->max_shared_bytes)
        threads /= 2;
    return threads;
}

static int64_t count_tiles(const struct sort *sort) {
    return (int64_t)vyre_div_up((uint64_t)sort->length, (uint64_t)sort->run * sort->group_size);
}

static vyre_value subgroup_of(vyre_builder *b, const struct sort *sort) {
    return vyre_div(b, vyre_local_id(b, 0), vyre_int(b, sort->target->subgroup_size));
}

static vyre_value lane_of(vyre_builder *b, const struct sort *sort) {
    return vyre_rem(b, vyre_local_id(b, 0), vyre_int(b, sort->target->subgroup_size));
}

static void start_pass(struct pass *pass, const struct sort *sort, const char *name,
                       unsigned shift) {
    struct vyre_routine *routine = &pass->routine;
    *routine =
        vyre_routine_start(sort->caller, name, sort->group_size, sort->rows * count_tiles(sort));
    vyre_builder *b = routine->b;
    pass->sort = sort;
    pass->tiles = vyre_routine_number(routine, "tiles", count_tiles(sort));
    vyre_value x = vyre_routine_input(routine, "x", sort->values);
    vyre_value length = vyre_routine_number(routine, "length", sort->length);
    // The digit's top bit is passed instead of its shift. That is always odd, so the compiler knows
    // the same of its alignment in every pass, and the passes share a pipeline.
    vyre_value top = vyre_routine_number(routine, "top_bit", shift + DIGIT_BITS - 1);
    pass->shift = vyre_cast(b, key_type(sort->type), vyre_sub(b, top, vyre_int(b, DIGIT_BITS - 1)));

    vyre_value row = vyre_div(b, vyre_group_id(b, 0), pass->tiles);
    vyre_value tile = vyre_rem(b, vyre_group_id(b, 0), pass->tiles);
    pass->first_count = vyre_fma(b, vyre_affine(b, row, DIGITS, 0), pass->tiles, tile);
    pass->first_column = vyre_affine(b, tile, (int64_t)sort->run * sort->group_size, 0);
    pass->first_index = vyre_fma(b, row, length, pass->first_column);
    pass->filled = vyre_sub(b, length, pass->first_column);
    uint64_t lanes = sort->target->subgroup_size;
    vyre_value first = vyre_scaled(b, subgroup_of(b, sort), sort->run * lanes, lane_of(b, sort));
    for (uint32_t i = 0; i < sort->run; i++) {
        pass->places[i] = vyre_affine(b, first, 1, (int64_t)(i * lanes));
        pass->values[i] = vyre_load(b, x, vyre_add(b, pass->first_index, pass->places[i]));
    }
}

static vyre_value is_filled(const struct pass *pass, vyre_value place) {
    return vyre_lt(pass->routine.b, place, pass->filled);
}

static vyre_value digit_of(const struct pass *pass, vyre_value x) {
    vyre_builder *b = pass->routine.b;
    vyre_value upper = vyre_shr(b, key_of(b, pass->sort, x), pass->shift);
    return low_bits(b, vyre_cast(b, VYRE_U32, upper), DIGIT_BITS);
}

static vyre_value count_digits(const struct sort *sort, unsigned shift) {
    struct pass pass = {0};
    start_pass(&pass, sort, "sort_count", shift);
    vyre_builder *b = pass.routine.b;
    const struct vyre_shape *shape = VYRE_SHAPE(sort->rows * DIGITS * count_tiles(sort));
    vyre_value result;
    vyre_value counts = vyre_routine_output(&pass.routine, "counts", VYRE_U32, shape, &result);

    vyre_value seen = vyre_shared(b, VYRE_U32, DIGITS);
    for (uint32_t i = 0; i < sort->run; i++) {
        vyre_value digit = digit_of(&pass, pass.values[i]);
        vyre_atomic(b, VYRE_OP_ADD, seen, vyre_index_if(b, is_filled(&pass, pass.places[i]), digit),
                    vyre_int(b, 1));
    }
    vyre_shared_barrier(b);
    vyre_value digit =
        vyre_for(b, vyre_local_id(b, 0), vyre_int(b, DIGITS), vyre_int(b, sort->group_size));
    vyre_store(b, counts, vyre_fma(b, digit, pass.tiles, pass.first_count),
               vyre_load(b, seen, digit));
    vyre_end(b);
    vyre_routine_call(&pass.routine);
    return result;
}

// How many earlier elements in this subgroup's part of the tile have the same digit. A ballot on
// each bit finds the lanes with that digit, and the last of those adds them all to the counter.
static vyre_value count_alike(const struct pass *pass, vyre_value counters, vyre_value counter,
                              vyre_value digit) {
    vyre_builder *b = pass->routine.b;
    uint32_t lanes = pass->sort->target->subgroup_size, width = lanes > 32 ? 64 : 32;
    vyre_type type = lanes > 32 ? VYRE_U64 : VYRE_U32;
    vyre_value alike = vyre_const(b, type, UINT64_MAX >> (64 - lanes));
    for (int bit = 0; lanes > 1 && bit < DIGIT_BITS; bit++) {
        vyre_value set = vyre_cast(b, VYRE_BOOL, vyre_and(b, digit, vyre_int(b, 1 << bit)));
        vyre_value votes = vyre_cast(b, type, vyre_subgroup_ballot(b, set));
        alike = vyre_and(b, alike, vyre_where(b, set, votes, vyre_not(b, votes)));
    }
    vyre_value lane = lane_of(b, pass->sort), one = vyre_const(b, type, 1);
    vyre_value lower = vyre_sub(b, vyre_shl(b, one, vyre_cast(b, type, lane)), one);
    vyre_value before = vyre_cast(b, VYRE_U32, vyre_popcount(b, vyre_and(b, alike, lower)));
    vyre_value last =
        vyre_sub(b, vyre_int(b, width - 1), vyre_cast(b, VYRE_U32, vyre_clz(b, alike)));
    vyre_value earlier =
        vyre_atomic(b, VYRE_OP_ADD, counters, vyre_index_if(b, vyre_eq(b, lane, last), counter),
                    vyre_affine(b, before, 1, 1));
    return vyre_add(b, vyre_subgroup_shuffle(b, earlier, last), before);
}

// Turns the counters, which are [subgroups, digits], into the places where their elements start in
// the sorted tile. Returns shared memory that has, for each digit, what to add to a place in that
// tile to get a place in the output.
static vyre_value place_digits(const struct pass *pass, vyre_value counters,
                               const vyre_value *digit_starts) {
    vyre_builder *b = pass->routine.b;
    uint32_t threads = pass->sort->group_size, each = DIGITS / threads;
    uint32_t subgroups = threads / pass->sort->target->subgroup_size;
    vyre_value thread = vyre_local_id(b, 0), digit_shifts = vyre_shared_raw(b, VYRE_U32, DIGITS);
    vyre_value before[DIGITS], total = vyre_u32(b, 0);
    for (uint32_t i = 0; i < each * subgroups; i++) {
        vyre_value counter = vyre_affine(b, thread, each, i % subgroups * DIGITS + i / subgroups);
        before[i] = total;
        total = vyre_add(b, total, vyre_load(b, counters, counter));
    }
    vyre_value first = vyre_sum_of_lower(b, threads, thread, total);
    for (uint32_t i = 0; i < each * subgroups; i++) {
        vyre_value counter = vyre_affine(b, thread, each, i % subgroups * DIGITS + i / subgroups);
        vyre_value start = vyre_add(b, first, before[i]);
        vyre_store(b, counters, counter, start);
        if (i % subgroups == 0)
            vyre_store(b, digit_shifts, counter, vyre_sub(b, digit_starts[i / subgroups], start));
    }
    return digit_shifts;
}

// Gives each element a word with its counter in the lower half, and its rank among that counter's
// elements in the upper. Packing both into one word saves registers.
static void rank_elements(const struct pass *pass, vyre_value counters, vyre_value *ranks) {
    vyre_builder *b = pass->routine.b;
    for (uint32_t i = 0; i < pass->sort->run; i++) {
        // What lies past the end of the row stays last.
        vyre_value digit = vyre_where(b, is_filled(pass, pass->places[i]),
                                      digit_of(pass, pass->values[i]), vyre_int(b, DIGITS - 1));
        vyre_value counter = vyre_scaled(b, subgroup_of(b, pass->sort), DIGITS, digit);
        ranks[i] =
            vyre_scaled(b, count_alike(pass, counters, counter, digit), 1 << COUNTER_BITS, counter);
    }
}

// A sorted tile, in shared memory. Sorting there first lets neighbouring threads write neighbouring
// elements.
struct tile {
    vyre_value values, indices, digit_shifts;
};

// `order` has the indices from the passes so far. In the first pass there is none, and the indices
// are the elements' columns.
static struct tile sort_tile(const struct pass *pass, vyre_value offsets, vyre_value order) {
    vyre_builder *b = pass->routine.b;
    const struct sort *sort = pass->sort;
    uint32_t each = DIGITS / sort->group_size, size = sort->run * sort->group_size;
    uint32_t subgroups = sort->group_size / sort->target->subgroup_size;
    struct tile tile = {.values = vyre_shared_raw(b, key_type(sort->type), size)};
    tile.indices = sort->wants_indices ? vyre_shared_raw(b, VYRE_I32, size) : VYRE_NO_VALUE;
    vyre_value counters = vyre_shared(b, VYRE_U32, (int64_t)subgroups * DIGITS);
    vyre_value digit_starts[DIGITS] = {0}, ranks[RUN] = {0}, indices[RUN] = {0};
    for (uint32_t i = 0; i < each; i++) {
        vyre_value digit = vyre_affine(b, vyre_local_id(b, 0), each, i);
        digit_starts[i] = vyre_load(b, offsets, vyre_fma(b, digit, pass->tiles, pass->first_count));
    }
    rank_elements(pass, counters, ranks);
    // These loads are in flight while the counters are scanned.
    for (uint32_t i = 0; i < sort->run; i++)
        indices[i] = order
                         ? vyre_load(b, order, vyre_add(b, pass->first_index, pass->places[i]))
                         : vyre_cast(b, VYRE_I32, vyre_add(b, pass->first_column, pass->places[i]));
    vyre_shared_barrier(b);
    tile.digit_shifts = place_digits(pass, counters, digit_starts);
    vyre_shared_barrier(b);

    for (uint32_t i = 0; i < sort->run; i++) {
        vyre_value start = vyre_load(b, counters, low_bits(b, ranks[i], COUNTER_BITS));
        vyre_value place = vyre_add(b, start, vyre_shr(b, ranks[i], vyre_int(b, COUNTER_BITS)));
        vyre_store(b, tile.values, place, bits_of(b, sort->type, pass->values[i]));
        if (tile.indices)
            vyre_store(b, tile.indices, place, indices[i]);
    }
    vyre_shared_barrier(b);
    return tile;
}

static void write_tile(const struct pass *pass, struct tile tile, struct sort_outputs outputs) {
    vyre_builder *b = pass->routine.b;
    vyre_type type = pass->sort->type;
    for (uint32_t i = 0; i < pass->sort->run; i++) {
        vyre_value place = pass->places[i], filled = is_filled(pass, place);
        vyre_value bits = vyre_cast(b, vyre_bits_type(type), vyre_load(b, tile.values, place));
        vyre_value x = vyre_bitcast(b, type, bits);
        vyre_value destination =
            vyre_add(b, vyre_load(b, tile.digit_shifts, digit_of(pass, x)), place);
        vyre_store_if(b, outputs.values, destination, x, filled);
        if (outputs.indices)
            vyre_store_if(b, outputs.indices, destination, vyre_load(b, tile.indices, place),
                          filled);
    }
}

static void sort_by_digit(struct sort *sort, unsigned shift) {
    vyre_value counts = count_digits(sort, shift);
    vyre_value sums = vyre_expand_cumsum(sort->caller, sort->target, counts, 0, true, false);

    struct pass pass = {0};
    start_pass(&pass, sort, "sort_move", shift);
    vyre_value offsets = vyre_routine_input(&pass.routine, "offsets", sums);
    vyre_value order =
        sort->indices ? vyre_routine_input(&pass.routine, "order", sort->indices) : VYRE_NO_VALUE;
    struct sort_outputs outputs = declare_outputs(&pass.routine, sort);
    write_tile(&pass, sort_tile(&pass, offsets, order), outputs);
    vyre_routine_call(&pass.routine);
}

static void sort_long_rows(struct sort *sort) {
    // A CPU's compiler takes seconds over the ballots of a whole run.
    sort->run = sort->target->cpu_layouts ? RUN / 4 : RUN;
    sort->group_size = radix_threads(sort);
    for (unsigned shift = 0; shift < 8 * vyre_type_size(sort->type); shift += DIGIT_BITS)
        sort_by_digit(sort, shift);
}

// --- Any axis

// Exchanges an axis with the last. Doing it again undoes it.
static vyre_value swap_with_last(vyre_builder *b, vyre_value x, int axis) {
    int last = vyre_shape_of(b, x)->rank - 1, axes[VYRE_MAX_RANK];
    for (int i = 0; i <= last; i++)
        axes[i] = i == axis ? last : i == last ? axis : i;
    return axis == last ? x : vyre_transpose(b, x, axes);
}

vyre_value vyre_expand_sort(vyre_builder *b, const struct vyre_target *target, vyre_value x,
                            int axis, bool descending, vyre_value *indices) {
    struct sort sort = {
        .caller = b,
        .target = target,
        .type = vyre_type_of(b, x),
        .length = vyre_shape_of(b, x)->dims[axis],
        .descending = descending,
        .wants_indices = indices != NULL,
        .group_size = vyre_tile_threads(target),
        .values = swap_with_last(b, x, axis),
    };
    if (!vyre_builder_error(b)) {
        sort.shape = vyre_shape_of(b, sort.values);
        sort.rows = vyre_shape_count(sort.shape) / sort.length;
        if (sort.length <= largest_network(&sort))
            sort_short_rows(&sort);
        else
            sort_long_rows(&sort);
    }
    if (indices)
        *indices = swap_with_last(b, sort.indices, axis);
    return swap_with_last(b, sort.values, axis);
}
