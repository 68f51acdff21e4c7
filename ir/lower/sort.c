// Stable sorts as kernels: a bitonic network for rows that fit in shared memory, and for longer
// ones a radix sort that takes a byte at a time, from the lowest.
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
    NIBBLE_BITS = 4, // As many values as a run is long, so a tile has room for all the counters.
    PLACE_BITS = 16, // A ticket is a digit, then the place in the tile that it came from.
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
    vyre_value values, indices; // So far. There are no indices before the first pass.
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
struct outputs {
    vyre_value values, indices;
};

static struct outputs declare_outputs(struct vyre_routine *routine, struct sort *sort) {
    struct outputs outputs = {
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
    vyre_barrier(b);
    vyre_end(b);
    vyre_end(b);
}

// Where a place in the tile is in memory. Rows past the last are past the end of the arrays.
struct spot {
    vyre_value place, row_start, column, inside, index;
};

static struct spot find_spot(const struct network *network, uint32_t i) {
    vyre_builder *b = network->b;
    struct spot spot = {.place = place_of(b, network->sort, i)};
    vyre_value row = vyre_shr(b, spot.place, network->row_bits);
    vyre_value rows = vyre_shr(b, vyre_const(b, VYRE_U32, network->size), network->row_bits);
    spot.row_start = vyre_mul(b, vyre_fma(b, vyre_group_id(b, 0), rows, row), network->length);
    spot.column = vyre_sub(b, spot.place, vyre_shl(b, row, network->row_bits));
    spot.inside = vyre_lt(b, spot.column, network->length);
    spot.index = vyre_index_if(b, spot.inside, vyre_add(b, spot.row_start, spot.column));
    return spot;
}

static void sort_short_rows(struct sort *sort) {
    unsigned row_bits = vyre_log2_up((uint64_t)sort->length);
    uint32_t size = VYRE_MAX(1U << row_bits, 2 * sort->group_size), each = size / sort->group_size;
    int64_t groups = (int64_t)vyre_div_up((uint64_t)sort->rows, size >> row_bits);
    struct vyre_routine routine =
        vyre_routine_start(sort->caller, "sort", sort->group_size, groups);
    vyre_builder *b = routine.b;
    vyre_value x = vyre_routine_input(&routine, "x", sort->values);
    struct outputs outputs = declare_outputs(&routine, sort);
    struct network network = {.b = b, .sort = sort, .size = size};
    network.length = vyre_routine_number(&routine, "length", sort->length);
    network.row_bits = vyre_routine_number(&routine, "row_bits", row_bits);
    network.keys = vyre_shared(b, key_type(sort->type), size);
    network.columns = vyre_shared(b, VYRE_U32, size);

    vyre_type type = key_type(sort->type);
    vyre_value last = vyre_const(b, type, vyre_identity(VYRE_OP_MINIMUM, type));
    for (uint32_t i = 0; i < each; i++) {
        struct spot spot = find_spot(&network, i);
        vyre_value key = key_of(b, sort, vyre_load(b, x, spot.index));
        vyre_store(b, network.keys, spot.place, vyre_where(b, spot.inside, key, last));
        vyre_store(b, network.columns, spot.place, spot.column);
    }
    vyre_barrier(b);
    run_network(&network);
    for (uint32_t i = 0; i < each; i++) {
        struct spot spot = find_spot(&network, i);
        vyre_value column = vyre_load(b, network.columns, spot.place);
        vyre_value value = vyre_load(b, x, vyre_add(b, spot.row_start, column));
        vyre_store(b, outputs.values, spot.index, value);
        if (outputs.indices)
            vyre_store(b, outputs.indices, spot.index, vyre_cast(b, VYRE_I32, column));
    }
    vyre_routine_call(&routine);
}

// --- Long rows
//
// A pass counts each digit in each tile, as [rows, digits, tiles]. The running sum of all those
// counts is where each tile's elements with that digit go.

// A kernel with a group for each tile, which has loaded its elements.
struct pass {
    struct vyre_routine routine;
    const struct sort *sort;
    vyre_value tiles, first_count;
    vyre_value first_column, first_index;
    vyre_value inside[RUN], values[RUN], digits[RUN]; // For each of the thread's places.
};

static int64_t count_tiles(const struct sort *sort) {
    return (int64_t)vyre_div_up((uint64_t)sort->length, (uint64_t)RUN * sort->group_size);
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
    // Always odd, so that what the compiler notes of its alignment is the same in every pass.
    vyre_value top = vyre_routine_number(routine, "top_bit", shift + DIGIT_BITS - 1);
    vyre_value by =
        vyre_cast(b, key_type(sort->type), vyre_sub(b, top, vyre_int(b, DIGIT_BITS - 1)));

    vyre_value row = vyre_div(b, vyre_group_id(b, 0), pass->tiles);
    vyre_value tile = vyre_rem(b, vyre_group_id(b, 0), pass->tiles);
    pass->first_count = vyre_fma(b, vyre_affine(b, row, DIGITS, 0), pass->tiles, tile);
    pass->first_column = vyre_affine(b, tile, (int64_t)RUN * sort->group_size, 0);
    pass->first_index = vyre_fma(b, row, length, pass->first_column);
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value place = place_of(b, sort, i);
        pass->inside[i] = vyre_lt(b, place, vyre_sub(b, length, pass->first_column));
        pass->values[i] = vyre_load(b, x, vyre_add(b, pass->first_index, place));
        vyre_value upper = vyre_shr(b, key_of(b, sort, pass->values[i]), by);
        pass->digits[i] = low_bits(b, vyre_cast(b, VYRE_U32, upper), DIGIT_BITS);
    }
}

static vyre_value count_digits(const struct sort *sort, unsigned shift) {
    struct pass pass = {0};
    start_pass(&pass, sort, "sort_count", shift);
    vyre_builder *b = pass.routine.b;
    const struct vyre_shape *shape = VYRE_SHAPE(sort->rows * DIGITS * count_tiles(sort));
    vyre_value result;
    vyre_value counts = vyre_routine_output(&pass.routine, "counts", VYRE_U32, shape, &result);

    vyre_value seen = vyre_shared(b, VYRE_U32, DIGITS);
    for (uint32_t i = 0; i < RUN; i++)
        vyre_atomic(b, VYRE_OP_ADD, seen, vyre_index_if(b, pass.inside[i], pass.digits[i]),
                    vyre_int(b, 1));
    vyre_barrier(b);
    for (uint32_t i = 0; i < DIGITS / sort->group_size; i++) {
        vyre_value digit = place_of(b, sort, i);
        vyre_store(b, counts, vyre_fma(b, digit, pass.tiles, pass.first_count),
                   vyre_load(b, seen, digit));
    }
    vyre_routine_call(&pass.routine);
    return result;
}

// Sorts a tile of tickets, stably, by the nibble at `shift`. While the tickets are in registers,
// the tile holds a counter for each nibble and thread, whose running sums are the new places.
static void sort_tickets(vyre_builder *b, const struct sort *sort, vyre_value tile,
                         vyre_value shift) {
    vyre_value thread = vyre_local_id(b, 0), zero = vyre_const(b, VYRE_U32, 0);
    vyre_value tickets[RUN], counters[RUN], places[RUN];
    for (uint32_t i = 0; i < RUN; i++)
        tickets[i] = vyre_tile_load(b, tile, vyre_affine(b, thread, RUN, i));
    vyre_barrier(b);

    for (uint32_t i = 0; i < RUN; i++)
        vyre_tile_store(b, tile, place_of(b, sort, i), zero);
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value nibble = low_bits(b, vyre_shr(b, tickets[i], shift), NIBBLE_BITS);
        counters[i] = vyre_add(b, vyre_affine(b, nibble, sort->group_size, 0), thread);
        places[i] = vyre_tile_load(b, tile, counters[i]);
        vyre_tile_store(b, tile, counters[i], vyre_affine(b, places[i], 1, 1));
    }
    vyre_barrier(b);
    vyre_scan_tile(b, &(struct vyre_tile_scan){.tile = tile,
                                               .rank = thread,
                                               .carry = zero,
                                               .group_size = sort->group_size,
                                               .run = RUN,
                                               .exclusive = true});
    vyre_barrier(b);
    for (uint32_t i = 0; i < RUN; i++)
        places[i] = vyre_add(b, places[i], vyre_tile_load(b, tile, counters[i]));
    vyre_barrier(b);

    for (uint32_t i = 0; i < RUN; i++)
        vyre_tile_store(b, tile, places[i], tickets[i]);
    vyre_barrier(b);
}

// For each of a thread's places in the sorted tile: where its element was, and where it goes.
// Sorting the tile first lets neighbouring threads write neighbouring elements.
struct routes {
    vyre_value tile;
    vyre_value from[RUN], to[RUN];
};

static void sort_tile(const struct pass *pass, vyre_value tile) {
    vyre_builder *b = pass->routine.b;
    for (uint32_t i = 0; i < RUN; i++) {
        // What lies past the end of the row stays last.
        vyre_value digit = vyre_where(b, pass->inside[i], pass->digits[i], vyre_int(b, DIGITS - 1));
        vyre_value place = place_of(b, pass->sort, i);
        vyre_tile_store(b, tile, place,
                        vyre_or(b, vyre_shl(b, digit, vyre_int(b, PLACE_BITS)), place));
    }
    vyre_barrier(b);
    vyre_value shift = vyre_for(b, vyre_const(b, VYRE_U32, PLACE_BITS),
                                vyre_int(b, PLACE_BITS + DIGIT_BITS), vyre_int(b, NIBBLE_BITS));
    sort_tickets(b, pass->sort, tile, shift);
    vyre_end(b);
}

static struct routes find_routes(const struct pass *pass, vyre_value offsets) {
    vyre_builder *b = pass->routine.b;
    const struct sort *sort = pass->sort;
    struct routes routes = {.tile = vyre_tile(b, VYRE_U32, RUN * sort->group_size)};
    // Where each digit's first element goes, and where it is in the sorted tile.
    vyre_value goals = vyre_shared(b, VYRE_U32, DIGITS), starts = vyre_shared(b, VYRE_U32, DIGITS);
    for (uint32_t i = 0; i < DIGITS / sort->group_size; i++) {
        vyre_value digit = place_of(b, sort, i);
        vyre_store(b, goals, digit,
                   vyre_load(b, offsets, vyre_fma(b, digit, pass->tiles, pass->first_count)));
    }
    sort_tile(pass, routes.tile);

    vyre_value digits[RUN], to_digit = vyre_int(b, PLACE_BITS);
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value place = place_of(b, sort, i), ticket = vyre_tile_load(b, routes.tile, place);
        routes.from[i] = low_bits(b, ticket, PLACE_BITS);
        digits[i] = vyre_shr(b, ticket, to_digit);
        // The first place compares with itself: its start is the 0 that shared memory begins with.
        vyre_value left = vyre_sub(b, vyre_maximum(b, place, vyre_int(b, 1)), vyre_int(b, 1));
        vyre_value neighbour = vyre_shr(b, vyre_tile_load(b, routes.tile, left), to_digit);
        vyre_store(b, starts, vyre_index_if(b, vyre_ne(b, digits[i], neighbour), digits[i]), place);
    }
    vyre_barrier(b);
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value rank = vyre_sub(b, place_of(b, sort, i), vyre_load(b, starts, digits[i]));
        routes.to[i] =
            vyre_index_if(b, pass->inside[i], vyre_add(b, vyre_load(b, goals, digits[i]), rank));
    }
    return routes;
}

// Puts u32 words, one for each of the thread's places, in the sorted order.
static void reorder(const struct pass *pass, const struct routes *routes, vyre_value *words) {
    vyre_builder *b = pass->routine.b;
    for (uint32_t i = 0; i < RUN; i++)
        vyre_tile_store(b, routes->tile, place_of(b, pass->sort, i), words[i]);
    vyre_barrier(b);
    for (uint32_t i = 0; i < RUN; i++)
        words[i] = vyre_tile_load(b, routes->tile, routes->from[i]);
    vyre_barrier(b);
}

static void move_values(const struct pass *pass, const struct routes *routes, vyre_value to) {
    vyre_builder *b = pass->routine.b;
    vyre_type type = pass->sort->type, wide = key_type(type);
    vyre_value sorted[RUN] = {0}, words[RUN];
    for (int64_t shift = 0; shift < 8 * (int64_t)vyre_type_size(wide); shift += 32) {
        vyre_value by = vyre_int(b, shift);
        for (uint32_t i = 0; i < RUN; i++)
            words[i] = vyre_cast(b, VYRE_U32, vyre_shr(b, bits_of(b, type, pass->values[i]), by));
        reorder(pass, routes, words);
        for (uint32_t i = 0; i < RUN; i++) {
            vyre_value part = vyre_shl(b, vyre_cast(b, wide, words[i]), by);
            sorted[i] = shift ? vyre_or(b, sorted[i], part) : part;
        }
    }
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value bits = vyre_cast(b, vyre_bits_type(type), sorted[i]);
        vyre_store(b, to, routes->to[i], vyre_bitcast(b, type, bits));
    }
}

// With no buffer to take them `from`, indices are the elements' columns.
static void move_indices(const struct pass *pass, const struct routes *routes, vyre_value from,
                         vyre_value to) {
    vyre_builder *b = pass->routine.b;
    vyre_value words[RUN];
    for (uint32_t i = 0; i < RUN; i++) {
        vyre_value index = vyre_add(b, pass->first_index, place_of(b, pass->sort, i));
        words[i] = from ? vyre_cast(b, VYRE_U32, vyre_load(b, from, index))
                        : vyre_add(b, pass->first_column, routes->from[i]);
    }
    if (from)
        reorder(pass, routes, words);
    for (uint32_t i = 0; i < RUN; i++)
        vyre_store(b, to, routes->to[i], vyre_cast(b, VYRE_I32, words[i]));
}

static void sort_by_digit(struct sort *sort, unsigned shift) {
    vyre_value counts = count_digits(sort, shift);
    vyre_value sums = vyre_expand_cumsum(sort->caller, sort->target, counts, 0, true, false);

    struct pass pass = {0};
    start_pass(&pass, sort, "sort_move", shift);
    vyre_value offsets = vyre_routine_input(&pass.routine, "offsets", sums);
    vyre_value indices =
        sort->indices ? vyre_routine_input(&pass.routine, "order", sort->indices) : VYRE_NO_VALUE;
    struct outputs outputs = declare_outputs(&pass.routine, sort);
    struct routes routes = find_routes(&pass, offsets);
    move_values(&pass, &routes, outputs.values);
    if (outputs.indices)
        move_indices(&pass, &routes, indices, outputs.indices);
    vyre_routine_call(&pass.routine);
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
            for (unsigned shift = 0; shift < 8 * vyre_type_size(sort.type); shift += DIGIT_BITS)
                sort_by_digit(&sort, shift);
    }
    if (indices)
        *indices = swap_with_last(b, sort.indices, axis);
    return swap_with_last(b, sort.values, axis);
}
