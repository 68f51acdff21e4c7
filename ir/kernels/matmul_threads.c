// A matmul without cooperative matrices.
//
// Tiles of the operands pass through shared memory, which is double-buffered, and each thread
// accumulates a block of the result in registers.
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/matmul.h"
#include "ir/kernels/prologue.h"

enum { SIDE = 16, FEWEST_ROW_THREADS = 4, RUN = 4, MOST_RESULTS = 8, ENOUGH_GROUPS = 128 };

// One side of the workgroup's tile: the rows of the left operand, or the columns of the right one.
struct operand_tile {
    vyre_value operand;
    uint32_t length;
    bool is_left, k_major;
    uint32_t threads, results; // Along this side: the threads, and the results of each.
    vyre_value first, thread; // Where the group's tile starts on this side, and the thread's place.
    vyre_value tile;          // Shared memory, with room for two tiles.
};

struct thread_matmul {
    struct vyre_emitter *k;
    vyre_type type;
    uint32_t batches, depth;
    uint32_t step;   // How much of K a tile holds.
    uint32_t unroll; // Steps in the loop's body. With two, each tile's address is a constant.
    vyre_value batch;
    struct operand_tile sides[2];
    vyre_value acc[MOST_RESULTS][MOST_RESULTS];
};

// An element that has been prefetched into a register, and its slot in the tile.
struct fetch {
    vyre_value value, inside, slot;
    vyre_value exists; // A thin tile may have fewer elements than there are threads.
};

static uint32_t tile_size(const struct operand_tile *side) {
    return side->threads * side->results;
}

// A tile is [step, pitch]. The padding keeps transposing stores free of bank conflicts.
static uint32_t pitch(const struct operand_tile *side) {
    return tile_size(side) + RUN;
}

static uint32_t fetches(const struct thread_matmul *p, const struct operand_tile *side) {
    return (uint32_t)vyre_div_up((uint64_t)tile_size(side) * p->step, vyre_usual_group_size(p->k));
}

static struct fetch fetch(struct thread_matmul *p, const struct operand_tile *side,
                          vyre_value k_offset, uint32_t i) {
    vyre_builder *b = p->k->b;
    uint32_t run = VYRE_MIN(RUN, fetches(p, side)),
             line = side->k_major ? p->step : tile_size(side);
    vyre_value element =
        vyre_scaled(b, vyre_local_id(b, 0), run,
                    vyre_u32(b, i / run * run * vyre_usual_group_size(p->k) + i % run));
    vyre_value minor = vyre_rem(b, element, vyre_u32(b, line));
    vyre_value major = vyre_div(b, element, vyre_u32(b, line));
    vyre_value down = side->k_major ? minor : major, over = side->k_major ? major : minor;
    vyre_value inner = vyre_add(b, k_offset, down), outer = vyre_add(b, side->first, over);

    vyre_value exists = vyre_lt(b, element, vyre_u32(b, (uint64_t)tile_size(side) * p->step));
    struct vyre_index at = {.needed =
                                vyre_and(b, exists, vyre_lt(b, inner, vyre_extent(b, p->depth)))};
    vyre_push_digit(b, &at, p->batch, p->batches);
    vyre_push_digit(b, &at, side->is_left ? outer : inner, side->is_left ? side->length : p->depth);
    vyre_push_digit(b, &at, side->is_left ? inner : outer, side->is_left ? p->depth : side->length);
    return (struct fetch){vyre_element(p->k, side->operand, at), at.needed,
                          vyre_scaled(b, down, pitch(side), over), exists};
}

// Where, in a side's shared memory, the tile for this offset along K starts.
static vyre_value tile_at(const struct thread_matmul *p, const struct operand_tile *side,
                          vyre_value k_offset) {
    vyre_builder *b = p->k->b;
    vyre_value half = vyre_rem(b, vyre_div(b, k_offset, vyre_u32(b, p->step)), vyre_u32(b, 2));
    return vyre_mul(b, half, vyre_u32(b, (uint64_t)p->step * pitch(side)));
}

// Where a thread's result i lies along one side. Its results come in runs, with those of the other
// threads between them.
static vyre_value place_in_tile(vyre_builder *b, const struct operand_tile *side, uint32_t i) {
    uint32_t run = VYRE_MIN(RUN, side->results);
    return vyre_scaled(b, side->thread, run, vyre_u32(b, i / run * run * side->threads + i % run));
}

static void multiply_tiles(struct thread_matmul *p, vyre_value k_offset) {
    vyre_builder *b = p->k->b;
    const struct operand_tile *left = &p->sides[0], *right = &p->sides[1];
    for (uint32_t down = 0; down < p->step; down++) {
        vyre_value operands[2][MOST_RESULTS];
        for (const struct operand_tile *side = left; side <= right; side++) {
            vyre_value row =
                vyre_add(b, tile_at(p, side, k_offset), vyre_u32(b, down * pitch(side)));
            for (uint32_t i = 0; i < side->results; i++)
                operands[side - left][i] =
                    vyre_load(b, side->tile, vyre_add(b, row, place_in_tile(b, side, i)));
        }
        for (uint32_t i = 0; i < left->results; i++)
            for (uint32_t j = 0; j < right->results; j++)
                vyre_set(b, p->acc[i][j],
                         vyre_fma(b, operands[0][i], operands[1][j], vyre_get(b, p->acc[i][j])));
    }
}

// Fills the tiles for the offset `next` along K. While those loads are in flight, it multiplies the
// tiles for `current`, unless that is VYRE_NO_VALUE.
static void advance(struct thread_matmul *p, vyre_value current, vyre_value next) {
    enum { MOST_FETCHES = 32 };
    vyre_builder *b = p->k->b;
    struct fetch fetched[2][MOST_FETCHES] = {0};
    for (int s = 0; s < 2; s++)
        for (uint32_t i = 0; i < fetches(p, &p->sides[s]); i++)
            fetched[s][i] = fetch(p, &p->sides[s], next, i);
    if (current)
        multiply_tiles(p, current);
    for (int s = 0; s < 2; s++) {
        const struct operand_tile *side = &p->sides[s];
        for (const struct fetch *f = fetched[s]; f < fetched[s] + fetches(p, side); f++)
            vyre_store_if(b, side->tile, vyre_add(b, tile_at(p, side, next), f->slot),
                          vyre_where(b, f->inside, f->value, vyre_const(b, p->type, 0)), f->exists);
    }
    vyre_shared_barrier(b);
}

static void store_results(struct thread_matmul *p) {
    struct vyre_emitter *k = p->k;
    vyre_builder *b = k->b;
    vyre_writes writes = {0};
    for (uint32_t i = 0; i < p->sides[0].results; i++) {
        for (uint32_t j = 0; j < p->sides[1].results; j++) {
            struct vyre_index at = {0};
            vyre_push_digit(b, &at, p->batch, p->batches);
            for (const struct operand_tile *side = p->sides; side < p->sides + 2; side++) {
                vyre_value place =
                    vyre_add(b, side->first, place_in_tile(b, side, side->is_left ? i : j));
                vyre_push_bounded(b, &at, place, side->length);
            }
            k->results[k->fusion->members.items[0]] = vyre_get(b, p->acc[i][j]);
            vyre_compute_members(k, VYRE_EACH_ELEMENT, at, &writes);
        }
        vyre_store_all(k, &writes);
    }
}

static void halve_block(struct thread_matmul *p) {
    struct operand_tile *larger = &p->sides[p->sides[0].results < p->sides[1].results];
    larger->results = VYRE_MAX(larger->results / 2, 1);
}

// Whether all four tiles fit in shared memory, beside the word that a poll needs.
static bool fits(const struct thread_matmul *p, uint32_t step) {
    size_t elements = 2 * (size_t)step * (pitch(&p->sides[0]) + pitch(&p->sides[1]));
    return elements * vyre_slot_size(p->type) + sizeof(uint32_t) <=
           p->k->g->p->target->max_shared_bytes;
}

static uint32_t least_step(const struct thread_matmul *p) {
    return VYRE_MIN(p->sides[0].results, p->sides[1].results) == MOST_RESULTS ? 8 : 16;
}

// Chooses the largest block of results for a thread that still leaves enough workgroups to fill the
// device. Autotuning may choose a smaller one.
static void choose_tiles(struct thread_matmul *p, const struct vyre_matmul_problem *problem) {
    enum { TILINGS = 3 };
    const struct vyre_target *target = p->k->g->p->target;
    struct operand_tile *left = &p->sides[0], *right = &p->sides[1];
    uint32_t most = target->is_cpu || vyre_type_size(p->type) == 8 ? 2 : MOST_RESULTS;
    for (struct operand_tile *side = left; side <= right; side++)
        side->results =
            (uint32_t)VYRE_MIN(most, vyre_power_of_2_up(vyre_div_up(side->length, side->threads)));
    while (!target->is_cpu && left->results * right->results > 1 &&
           vyre_count_tiles(problem, tile_size(left), tile_size(right)) < ENOUGH_GROUPS)
        halve_block(p);
    unsigned count = VYRE_MIN(TILINGS, vyre_log2_up(left->results * right->results) + 1);
    for (unsigned tiling = vyre_tuned_tiling(p->k, problem, count); tiling; tiling--)
        halve_block(p);
    while (left->results * right->results > 1 && !fits(p, least_step(p)))
        halve_block(p);
    p->step = least_step(p);
    p->unroll = 16 / p->step;
    // Small tiles mostly wait for memory, so they get as long a step as one wide load from each
    // thread can fill. Thin ones do little else, and get four.
    uint32_t enough = tile_size(left) <= SIDE ? 4 * RUN : RUN;
    while (!target->is_cpu && p->step < p->depth && fits(p, 2 * p->step) &&
           VYRE_MAX(fetches(p, left), fetches(p, right)) < enough)
        p->step *= 2;
}

void vyre_emit_thread_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *problem) {
    struct thread_matmul p = {.k = k,
                              .type = vyre_register_type(problem->shape.type),
                              .batches = problem->shape.batches,
                              .depth = problem->shape.depth};
    // Threads that a thin matmul has no rows for take more columns instead.
    uint64_t rows = VYRE_MAX(vyre_power_of_2_up(problem->operands[0].length), FEWEST_ROW_THREADS);
    uint32_t down = (uint32_t)VYRE_MIN(rows, vyre_usual_group_size(k) / SIDE);
    for (int s = 0; s < 2; s++)
        p.sides[s] = (struct operand_tile){.operand = problem->operands[s].operand,
                                           .length = problem->operands[s].length,
                                           .is_left = s == 0,
                                           .k_major = problem->operands[s].k_major,
                                           .threads = s ? vyre_usual_group_size(k) / down : down};
    choose_tiles(&p, problem);
    uint32_t tile_sizes[] = {tile_size(&p.sides[0]), tile_size(&p.sides[1])};
    vyre_begin_kernel(k, vyre_usual_group_size(k),
                      vyre_count_tiles(problem, tile_sizes[0], tile_sizes[1]));
    k->layout = "as a tiled product";

    vyre_builder *b = k->b;
    vyre_value firsts[2], thread = vyre_local_id(b, 0);
    p.batch = vyre_place_tile(b, problem, tile_sizes, firsts);
    // Neighbouring threads cover a patch of 4 by 8, and so share what they read.
    vyre_value near = vyre_take_fixed_digit(b, &thread, SIDE / 2);
    p.sides[0].thread = vyre_take_fixed_digit(b, &thread, p.sides[0].threads);
    p.sides[1].thread = vyre_scaled(b, thread, SIDE / 2, near);
    for (int s = 0; s < 2; s++) {
        p.sides[s].first = firsts[s];
        p.sides[s].tile = vyre_shared_raw(b, p.type, 2 * p.step * pitch(&p.sides[s]));
    }
    for (uint32_t i = 0; i < p.sides[0].results; i++)
        for (uint32_t j = 0; j < p.sides[1].results; j++)
            p.acc[i][j] = vyre_var(b, vyre_const(b, p.type, 0));

    vyre_value zero = vyre_u32(b, 0), step = vyre_u32(b, p.step);
    advance(&p, VYRE_NO_VALUE, zero);
    vyre_value k_offset =
        vyre_for(b, zero, vyre_extent(b, p.depth), vyre_u32(b, p.step * p.unroll));
    for (uint32_t i = 0; i < p.unroll; i++, k_offset = vyre_add(b, k_offset, step))
        advance(&p, k_offset, vyre_add(b, k_offset, step));
    vyre_end(b);
    store_results(&p);
}
