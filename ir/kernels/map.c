// The layouts whose elements are independent: a linear map, a transposed map, and an update.
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/prologue.h"
#include "ir/kernels/views.h"

static struct vyre_index linear_index(struct vyre_emitter *k, uint32_t lanes, uint32_t lane) {
    vyre_builder *b = k->b;
    vyre_value thread =
        vyre_scaled(b, vyre_group_id(b, 0), vyre_usual_group_size(k), vyre_local_id(b, 0));
    vyre_value element = vyre_scaled(b, thread, lanes, vyre_u32(b, lane));
    struct vyre_index at = {.needed = vyre_lt(b, element, vyre_extent(b, k->fusion->count))};
    vyre_push_digit(b, &at, element, k->fusion->count);
    return at;
}

static void begin_linear(struct vyre_emitter *k, uint32_t lanes) {
    uint32_t threads = vyre_usual_group_size(k);
    vyre_begin_kernel(k, threads, vyre_div_up(k->fusion->count, (uint64_t)threads * lanes));
}

static void emit_linear(struct vyre_emitter *k) {
    uint32_t lanes = k->fusion->count > 1 ? vyre_preferred_lanes(k) : 1;
    begin_linear(k, lanes);
    k->layout = "element by element";
    k->per_group = (uint64_t)vyre_usual_group_size(k) * lanes;
    vyre_writes writes = {0};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        struct vyre_index at = linear_index(k, lanes, lane);
        // The guards on the buffers already cover the elements past the last, so the index needs no
        // condition, unless it has no digit to guard.
        at.needed = at.count ? VYRE_NO_VALUE : at.needed;
        vyre_compute_members(k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(k, &writes);
}

// One axis of a tile. Along it, each of `threads` threads takes `run` elements.
struct tile_axis {
    uint32_t length, lanes, run, threads;
    vyre_value tile, thread;
};

static uint64_t tiles_on(const struct tile_axis *side) {
    return vyre_div_up(side->length, (uint64_t)side->threads * side->run);
}

static vyre_value place_on(vyre_builder *b, const struct tile_axis *side, uint32_t i) {
    uint32_t offset = i / side->lanes * side->threads * side->lanes + i % side->lanes;
    vyre_value in_tile = vyre_scaled(b, side->thread, side->lanes, vyre_u32(b, offset));
    return vyre_scaled(b, side->tile, (uint64_t)side->threads * side->run, in_tile);
}

// Each thread transposes a small square in its registers, so both its loads and its stores are
// wide. A subgroup's squares form a block, so that both also fill whole cache sectors.
static void emit_transposed(struct vyre_emitter *k) {
    enum { SIDE = 16, NEIGHBOURS = 8, LIGHT = 24 };
    struct vyre_transposition transposition = k->fusion->transposition;
    uint32_t threads = vyre_usual_group_size(k);
    uint32_t lanes = VYRE_MIN(vyre_preferred_lanes(k), k->fusion->size <= LIGHT ? 8 : 4);
    struct tile_axis along = {transposition.along, vyre_aligned_lanes(lanes, transposition.along),
                              lanes, SIDE};
    struct tile_axis across = {transposition.across,
                               vyre_aligned_lanes(lanes, transposition.across), lanes,
                               threads / SIDE};
    uint32_t planes = k->fusion->count / transposition.along / transposition.across;
    vyre_begin_kernel(k, threads, planes * tiles_on(&along) * tiles_on(&across));
    k->layout = "in transposed tiles";

    vyre_builder *b = k->b;
    vyre_value thread = vyre_local_id(b, 0), group = vyre_group_id(b, 0);
    vyre_value block = vyre_div(b, thread, vyre_u32(b, NEIGHBOURS));
    along.thread = vyre_scaled(b, vyre_div(b, block, vyre_u32(b, across.threads)), NEIGHBOURS,
                               vyre_rem(b, thread, vyre_u32(b, NEIGHBOURS)));
    across.thread = vyre_rem(b, block, vyre_u32(b, across.threads));
    along.tile = vyre_take_digit(b, &group, tiles_on(&along));
    across.tile = vyre_take_digit(b, &group, tiles_on(&across));
    vyre_value middle = vyre_take_digit(b, &group, transposition.middle);

    vyre_writes writes = {0};
    for (uint32_t i = 0; i < lanes * lanes; i++) {
        vyre_value row = place_on(b, &across, i / lanes), column = place_on(b, &along, i % lanes);
        struct vyre_index at = {.needed =
                                    vyre_and(b, vyre_lt(b, row, vyre_extent(b, across.length)),
                                             vyre_lt(b, column, vyre_extent(b, along.length)))};
        vyre_push_digit(b, &at, group, planes / transposition.middle);
        vyre_push_digit(b, &at, row, across.length);
        vyre_push_digit(b, &at, middle, transposition.middle);
        vyre_push_digit(b, &at, column, along.length);
        vyre_compute_members(k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(k, &writes);
}

void vyre_emit_map(struct vyre_emitter *k) {
    if (k->fusion->transposition.across)
        emit_transposed(k);
    else
        emit_linear(k);
}

// Converts a slice's start to a u32. It is clamped first, so that adding a coordinate gives an
// index in range only if the exact sum would.
static vyre_value bounded_start(vyre_builder *b, vyre_value start) {
    vyre_type type = vyre_type_of(b, start);
    if (type == VYRE_I64)
        start = vyre_maximum(b, start, vyre_int(b, INT32_MIN));
    if (type == VYRE_U32 || vyre_type_size(type) == 8)
        start = vyre_minimum(b, start, vyre_int(b, INT32_MAX));
    return vyre_cast(b, VYRE_U32, start);
}

static struct vyre_index place_in_slice(struct vyre_emitter *k, const struct vyre_instr *update,
                                        struct vyre_index at) {
    vyre_builder *b = k->b;
    struct vyre_shape shape = *k->g->instrs[update->args[1]].shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        vyre_value start = vyre_element(k, update->args[2 + axis], (struct vyre_index){0});
        uint32_t length = (uint32_t)update->shape->dims[axis];
        vyre_cell cell;
        if (shape.dims[axis] == length && vyre_const_value(b, start, &cell) && cell == 0)
            continue;
        vyre_value to = vyre_add(b, vyre_coordinate(b, at, &shape, axis), bounded_start(b, start));
        at.needed = vyre_and(b, at.needed, vyre_lt(b, to, vyre_extent(b, length)));
        at = vyre_replace_axes(b, at, &shape, axis, axis + 1, (struct vyre_digit){to, length});
        shape.dims[axis] = length;
    }
    return at;
}

static void write_slice(struct vyre_emitter *k, vyre_value x) {
    const struct vyre_instr *update = &k->g->instrs[x];
    uint32_t lanes = vyre_aligned_lanes(vyre_preferred_lanes(k), k->fusion->count);
    begin_linear(k, lanes);
    vyre_writes writes = {0};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        struct vyre_index at = linear_index(k, lanes, lane);
        struct vyre_write write = {x, vyre_element(k, update->args[1], at)};
        write.at = place_in_slice(k, update, at);
        (void)VYRE_PUSH(&k->arena, &writes, write);
    }
    vyre_store_all(k, &writes);
}

static void add_scattered(struct vyre_emitter *k, vyre_value x) {
    const struct vyre_instr *scatter = &k->g->instrs[x];
    const struct vyre_shape *taken = k->g->instrs[scatter->args[2]].shape;
    int axis = (int)scatter->attrs[0];
    begin_linear(k, 1);
    vyre_builder *b = k->b;
    struct vyre_index at = linear_index(k, 1, 0);
    vyre_value inside,
        choice = vyre_element(k, scatter->args[1],
                              vyre_index_in_indices(b, taken, scatter->shape, axis, at));
    vyre_value term = vyre_element(k, scatter->args[2], at);
    at = vyre_index_in_table(b, taken, scatter->shape, axis, at, choice, &inside);
    vyre_if(b, at.needed);
    vyre_atomic(b, VYRE_OP_ADD, vyre_param_for(k, x), vyre_flat_index(b, at), term);
    vyre_end(b);
}

void vyre_emit_update(struct vyre_emitter *k) {
    vyre_value x = k->fusion->members.items[0];
    k->layout = "in place";
    if (k->g->instrs[x].op == VYRE_OP_UPDATE_SLICE)
        write_slice(k, x);
    else
        add_scattered(k, x);
}
