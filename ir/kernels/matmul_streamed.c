// A streamed matmul.
//
// The threads along K take runs of it in turn, each for the same block of results. At the end the
// blocks are added up through shared memory, so that each thread has the epilogue of one result.
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/prologue.h"
#include "ir/prepare/streamed.h"

struct streamed_matmul {
    struct vyre_emitter *k;
    const struct vyre_matmul_problem *p;
    struct vyre_streaming s;
    vyre_value batch, firsts[2]; // Where the workgroup's tile starts.
    vyre_value turn, block;      // The thread's place along K, and across the columns.
    vyre_value acc[VYRE_MOST_STREAMED_ROWS * VYRE_MOST_STREAMED_COLUMNS];
};

// An element of the left operand, or of the right one, on a line of the block.
static vyre_value element(const struct streamed_matmul *m, int side, uint32_t line,
                          vyre_value inner) {
    vyre_builder *b = m->k->b;
    const struct vyre_matmul_shape *shape = &m->p->shape;
    vyre_value first = vyre_scaled(b, m->block, side ? m->s.columns : 0, m->firsts[side]);
    struct vyre_digit digits[] = {
        {vyre_add(b, first, vyre_u32(b, line)), m->p->operands[side].length},
        {inner, shape->depth}};
    struct vyre_index at = {0};
    vyre_push_digit(b, &at, m->batch, shape->batches);
    for (int i = 0; i < 2; i++)
        vyre_push_digit(b, &at, digits[i ^ side].value, digits[i ^ side].extent);
    if (shape->depth % m->s.run == 0)
        return vyre_element(m->k, m->p->operands[side].operand, at);
    at.needed = vyre_lt(b, inner, vyre_extent(b, shape->depth));
    return vyre_where(b, at.needed, vyre_element(m->k, m->p->operands[side].operand, at),
                      vyre_float(b, 0));
}

// Adds the products of one run to `sums`.
static void multiply_run(const struct streamed_matmul *m, vyre_value first, vyre_value *sums) {
    vyre_builder *b = m->k->b;
    for (uint32_t i = 0; i < m->s.run; i++) {
        vyre_value inner = vyre_add(b, first, vyre_u32(b, i)), weights[VYRE_MOST_STREAMED_COLUMNS];
        for (uint32_t column = 0; column < m->s.columns; column++)
            weights[column] = element(m, 1, column, inner);
        for (uint32_t row = 0; row < m->s.rows; row++) {
            vyre_value x = element(m, 0, row, inner), *own = sums + (size_t)row * m->s.columns;
            for (uint32_t column = 0; column < m->s.columns; column++)
                own[column] = vyre_fma(b, x, weights[column], own[column]);
        }
    }
}

static void accumulate(const struct streamed_matmul *m) {
    vyre_builder *b = m->k->b;
    uint32_t depth = m->p->shape.depth, step = m->s.along * m->s.run,
             count = m->s.rows * m->s.columns;
    // A thread with little to multiply should have more loads in flight.
    bool pairs = m->s.rows <= 2 && depth % (2 * step) == 0 && !m->k->g->p->target->is_cpu;
    uint32_t runs = pairs ? 2 : 1;
    vyre_value start =
        vyre_for(b, vyre_u32(b, 0), vyre_extent(b, depth), vyre_u32(b, (uint64_t)runs * step));
    vyre_value first = vyre_scaled(b, m->turn, m->s.run, start), sums[VYRE_LEN(m->acc)] = {0};
    if (depth % step)
        vyre_if(b, vyre_lt(b, first, vyre_extent(b, depth)));
    for (uint32_t i = 0; i < count; i++)
        sums[i] = vyre_get(b, m->acc[i]);
    for (uint32_t run = 0; run < runs; run++)
        multiply_run(m, vyre_add(b, first, vyre_u32(b, (uint64_t)run * step)), sums);
    for (uint32_t i = 0; i < count; i++)
        vyre_set(b, m->acc[i], sums[i]);
    if (depth % step)
        vyre_end(b);
    vyre_end(b);
}

// Computes the members for one result of a block, whose total this is.
static void compute_result(const struct streamed_matmul *m, vyre_value total, vyre_value block,
                           vyre_value result, vyre_value needed, vyre_writes *writes) {
    vyre_builder *b = m->k->b;
    struct vyre_index at = {.needed = needed};
    vyre_value column =
        vyre_scaled(b, block, m->s.columns, vyre_take_fixed_digit(b, &result, m->s.columns));
    vyre_push_digit(b, &at, m->batch, m->p->shape.batches);
    vyre_push_bounded(b, &at, vyre_add(b, m->firsts[0], result), m->p->shape.rows);
    vyre_push_bounded(b, &at, vyre_add(b, m->firsts[1], column), m->p->shape.columns);
    m->k->results[m->k->fusion->members.items[0]] = total;
    vyre_compute_members(m->k, VYRE_EACH_ELEMENT, at, writes);
}

// The threads of a block form teams. Each thread adds up one result of one team, and then its
// neighbours add up the teams of that block.
static void add_blocks(const struct streamed_matmul *m, vyre_value shared, uint32_t first,
                       vyre_writes *writes) {
    vyre_builder *b = m->k->b;
    uint32_t count = m->s.round, teams = m->s.along / VYRE_STREAMED_TEAM;
    vyre_value team = m->turn, member = vyre_take_fixed_digit(b, &team, VYRE_STREAMED_TEAM);
    vyre_value slot =
        vyre_scaled(b, member, VYRE_STREAMED_MEMBER_PITCH, vyre_scaled(b, m->block, teams, team));
    for (uint32_t i = 0; i < count; i++)
        vyre_store(b, shared,
                   vyre_add(b, slot, vyre_u32(b, (uint64_t)i * VYRE_STREAMED_RESULT_PITCH)),
                   vyre_get(b, m->acc[first + i]));
    vyre_shared_barrier(b);

    vyre_value result = vyre_local_id(b, 0),
               block = vyre_take_fixed_digit(b, &result, (uint64_t)m->s.across * teams);
    vyre_value exists = vyre_lt(b, result, vyre_u32(b, count));
    vyre_value sum = vyre_var(b, vyre_const(b, VYRE_F32, 0)), total = VYRE_NO_VALUE;
    slot = vyre_scaled(b, result, VYRE_STREAMED_RESULT_PITCH, block);
    vyre_if(b, exists);
    for (uint32_t i = 0; i < VYRE_STREAMED_TEAM; i++) {
        vyre_value part = vyre_load(
            b, shared, vyre_add(b, slot, vyre_u32(b, (uint64_t)i * VYRE_STREAMED_MEMBER_PITCH)));
        total = i ? vyre_add(b, total, part) : part;
    }
    vyre_set(b, sum, total);
    vyre_end(b);
    total = vyre_get(b, sum);
    if (teams > 1)
        total = VYRE_EMIT(b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(total),
                          VYRE_ATTRS(VYRE_OP_ADD, teams, 1));
    vyre_value is_first = vyre_eq(b, vyre_take_fixed_digit(b, &block, teams), vyre_u32(b, 0));
    compute_result(m, total, block, vyre_add(b, result, vyre_u32(b, first)),
                   vyre_and(b, exists, is_first), writes);
}

static void store_results(const struct streamed_matmul *m) {
    vyre_builder *b = m->k->b;
    vyre_writes writes = {0};
    uint32_t count = m->s.rows * m->s.columns;
    if (m->s.along == 1) {
        for (uint32_t i = 0; i < count; i++)
            compute_result(m, vyre_get(b, m->acc[i]), m->block, vyre_u32(b, i), VYRE_NO_VALUE,
                           &writes);
    } else {
        vyre_value shared =
            vyre_shared_raw(b, VYRE_F32, (int64_t)m->s.round * VYRE_STREAMED_RESULT_PITCH);
        for (uint32_t first = 0; first < count; first += m->s.round) {
            if (first)
                vyre_shared_barrier(b);
            add_blocks(m, shared, first, &writes);
        }
    }
    vyre_store_all(m->k, &writes);
}

void vyre_emit_streamed_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p) {
    struct streamed_matmul m = {k, p, vyre_choose_streaming(k->g->p->target, &p->shape)};
    uint32_t tile_sizes[] = {m.s.rows, m.s.across * m.s.columns};
    vyre_begin_kernel(k, m.s.along * m.s.across, vyre_count_tiles(p, tile_sizes[0], tile_sizes[1]));
    k->layout = "as a streamed product";

    vyre_builder *b = k->b;
    m.batch = vyre_place_tile(b, p, tile_sizes, m.firsts);
    vyre_value slow = vyre_local_id(b, 0);
    bool along_is_fast = p->shape.right_transposed;
    vyre_value fast = vyre_take_fixed_digit(b, &slow, along_is_fast ? m.s.along : m.s.across);
    m.turn = along_is_fast ? fast : slow;
    m.block = along_is_fast ? slow : fast;
    for (uint32_t i = 0; i < m.s.rows * m.s.columns; i++)
        m.acc[i] = vyre_var(b, vyre_const(b, VYRE_F32, 0));
    accumulate(&m);
    store_results(&m);
}
