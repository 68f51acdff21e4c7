// Chooses a matmul's tiles and parts, by an estimate of the time that each choice takes.
#include "ir/prepare/matmul_tiling.h"

#include "ir/base/math.h"
#include "ir/prepare/panels.h"
#include "ir/prepare/tensors.h"
#include "ir/shape.h"

#include <math.h>

enum {
    THIN_SPLITS = 4,  // With panels.
    SHORT_DEPTH = 64, // Panels take this much in one step, and are then the faster.
    SHORTEST_SPLIT_DEPTH = 256,
    MOST_PARTS = 512,
    MOST_PARTIAL_BYTES = 1 << 27,
    HELD_GRAIN = 1024,
    REDUCTION_UNITS = 32, // Left for the reductions that a held operand may need.
};

// The estimate's constants are least-squares fits to 5,000 timings on an H200, of shapes from image
// models and transformers. Only their ratios matter. Times are in nanoseconds.
static const struct costs {
    double copy;     // For a multiprocessor to fetch an element of a workgroup's operands.
    double load;     // To move one into a subgroup's matrix.
    double result;   // To take one through the epilogue.
    double multiply; // For a subgroup to multiply two matrices.
    double latency;  // Of a step's loads.
    double group;    // To start a workgroup and to end it.
} panel_costs = {0.0147, 0.0139, 0.142, 2.04, 660, 816},
  direct_costs = {0.0178, 0.0009, 0.071, 14.7, 545, 653};
#define HELD_TIME 0.13      // For a multiprocessor to compute an element of a held operand.
#define MEMORY_TIME 0.0283  // For each byte of the operands, when all multiprocessors read at once.
#define PARTIAL_TIME 0.0428 // For each byte of the parts' results, likewise.
#define LAUNCH_TIME 3560.0
#define WORTH_PARTS 1.05 // They must gain this much, since the estimate is no more exact.
enum { REGISTERS = 65536, MOST_REGISTERS = 255, USUAL_REGISTERS = 30, SHARED_UNITS = 12800 };

static const struct vyre_matmul_tiling gpu_tilings[] = {
    {{2, 2}, {4, 4}, 4, 1, 1},  {{4, 1}, {4, 4}, 4, 1, 1},  {{2, 2}, {4, 3}, 4, 1, 1},
    {{2, 2}, {4, 2}, 4, 1, 1},  {{2, 2}, {2, 2}, 4, 1, 1},  {{4, 1}, {2, 4}, 2, 1, 1},
    {{4, 1}, {2, 2}, 2, 1, 1},  {{4, 1}, {2, 1}, 2, 1, 1},  {{2, 2}, {2, 3}, 8, 1, 2},
    {{2, 2}, {1, 2}, 8, 1, 1},  {{2, 2}, {1, 2}, 4, 1, 1},  {{2, 2}, {1, 1}, 4, 1, 1},
    {{1, 4}, {1, 1}, 4, 1, 1},  {{1, 2}, {2, 2}, 8, 2, 2},  {{1, 1}, {4, 2}, 8, 4, 2},
    {{1, 1}, {2, 4}, 8, 4, 2},  {{1, 1}, {2, 2}, 16, 4, 2}, {{1, 1}, {1, 2}, 16, 4, 2},
    {{1, 1}, {1, 1}, 16, 4, 2}, {{1, 1}, {1, 1}, 16, 4, 1}, {{1, 1}, {1, 1}, 4, 4, 1},
    {{1, 1}, {1, 1}, 2, 1, 1},  {{1, 1}, {4, 4}, 4, 4, 2},  {{1, 2}, {1, 2}, 8, 4, 1},
    {{2, 2}, {2, 2}, 8, 2, 2},
};

static const struct vyre_matmul_tiling direct_tilings[] = {
    {{1, 4}, {1, 1}, 2, 1, 2, true},  {{1, 4}, {2, 2}, 2, 1, 2, true},
    {{1, 2}, {1, 1}, 4, 2, 4, true},  {{1, 2}, {1, 4}, 4, 2, 2, true},
    {{1, 2}, {2, 2}, 4, 2, 4, true},  {{1, 2}, {2, 4}, 4, 2, 2, true},
    {{1, 1}, {2, 2}, 8, 4, 2, true},  {{1, 1}, {1, 1}, 16, 8, 2, true},
    {{1, 1}, {1, 1}, 16, 8, 4, true}, {{1, 2}, {1, 1}, 16, 8, 2, true},
    {{1, 1}, {2, 1}, 16, 8, 2, true}, {{1, 1}, {2, 2}, 16, 8, 2, true},
    {{1, 1}, {2, 4}, 16, 8, 2, true},
};
// A thin matmul keeps its splits whatever its rows. These have tilings for one row, and for more.
static const uint32_t thin_direct_splits[] = {1, 2, 8};

// With few registers, a large tile is made of many subgroups with small blocks and short steps.
static const struct vyre_matmul_tiling few_register_tilings[] = {
    {{8, 4}, {1, 2}, 2, 1, 1}, {{4, 4}, {1, 2}, 2, 1, 1}, {{4, 4}, {1, 1}, 2, 1, 1},
    {{2, 4}, {1, 1}, 2, 1, 1}, {{1, 4}, {1, 1}, 1, 1, 1}, {{1, 2}, {1, 1}, 1, 1, 1},
    {{2, 2}, {1, 1}, 4, 4, 1}, {{1, 4}, {1, 1}, 4, 4, 1}, {{1, 1}, {1, 1}, 4, 4, 1},
};

// A CPU's compiler is slow, and gains nothing from large blocks.
static const struct vyre_matmul_tiling cpu_tilings[] = {
    {{2, 2}, {1, 2}, 4, 1, 1}, {{2, 2}, {1, 1}, 4, 1, 1}, {{1, 4}, {1, 1}, 4, 1, 1},
    {{1, 1}, {1, 2}, 8, 4, 1}, {{1, 1}, {1, 1}, 4, 4, 1}, {{1, 1}, {1, 1}, 2, 1, 1},
};

static uint32_t panel_units(uint32_t across, uint32_t depth, bool k_major) {
    return k_major ? across * vyre_panel_pitch(depth) : depth * vyre_panel_pitch(across);
}

struct vyre_matmul_shape vyre_matmul_shape_at(const struct vyre_instr *instrs, vyre_value matmul) {
    const struct vyre_instr *instr = &instrs[matmul];
    int last = instr->shape->rank - 1;
    return (struct vyre_matmul_shape){instr->type,
                                      (uint32_t)vyre_shape_span(instr->shape, 0, last - 1),
                                      (uint32_t)instr->shape->dims[last - 1],
                                      (uint32_t)instrs[instr->args[0]].shape->dims[last],
                                      (uint32_t)instr->shape->dims[last],
                                      vyre_is_transposed(instrs, instr->args[0]),
                                      vyre_is_transposed(instrs, instr->args[1])};
}

bool vyre_is_thin(const struct vyre_instr *instrs, vyre_value matmul) {
    const struct vyre_shape *shape = instrs[matmul].shape;
    bool is_parts = instrs[matmul].attr_count;
    return shape->dims[shape->rank - 2] <= VYRE_MOST_THIN_ROWS &&
           (is_parts || vyre_shape_span(shape, 0, shape->rank - 2) == 1);
}

// Rounded up, so that similar depths share a pipeline.
static uint64_t held_depth(const struct vyre_matmul_shape *shape) {
    return VYRE_MIN(vyre_power_of_2_up(shape->depth), vyre_round_up(shape->depth, HELD_GRAIN));
}

uint32_t vyre_count_held_rows(const struct vyre_target *target,
                              const struct vyre_matmul_shape *shape) {
    uint64_t rows = vyre_power_of_2_up(shape->rows);
    uint64_t bytes = 2 * rows * held_depth(shape);
    bool fits = rows < target->matrix_size && 3 * bytes <= 2 * (uint64_t)target->max_shared_bytes;
    return fits && vyre_has_matrices(target, shape->type) && !shape->left_transposed
               ? (uint32_t)rows
               : 0;
}

uint32_t vyre_left_lines(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                         const struct vyre_matmul_tiling *t) {
    uint32_t rows = shape->held_rows, step = t->step * target->matrix_size;
    if (!rows)
        return t->direct ? 0 : vyre_tile_size(t, target->matrix_size, 0);
    uint64_t steps = vyre_div_up(held_depth(shape), step);
    return rows * (uint32_t)vyre_round_up(steps, t->prefetches);
}

uint32_t vyre_matmul_units(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                           const struct vyre_matmul_tiling *t) {
    uint32_t side = target->matrix_size, depth = t->step * side;
    return VYRE_MAX(
        panel_units(vyre_left_lines(target, shape, t), depth,
                    t->direct || !shape->left_transposed) +
            (t->direct ? 0
                       : panel_units(vyre_tile_size(t, side, 1), depth, shape->right_transposed)),
        vyre_epilogue_units(target, vyre_count_subgroups(t), t->block[1]));
}

static bool fits(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                 const struct vyre_matmul_tiling *t) {
    bool holds = shape->held_rows;
    uint64_t steps = vyre_div_up(shape->depth, (uint64_t)t->step * target->matrix_size);
    // With more than a quarter of its registers in accumulators, ANV spills them in the loop.
    uint32_t sums = t->block[0] * t->block[1] * target->matrix_size * target->matrix_size;
    if (target->few_registers && 4 * sums > target->few_registers)
        return false;
    return vyre_matmul_units(target, shape, t) + (holds ? REDUCTION_UNITS : 0) <=
               vyre_most_units(target) &&
           vyre_count_subgroups(t) * target->subgroup_size <= target->max_group_size &&
           (!holds || t->subgroups[0] * t->block[0] == 1) && t->prefetches <= VYRE_MAX(steps, 2);
}

// The lines of both operands that a workgroup's subgroups move into matrices, counted for each.
static uint32_t count_loaded_lines(uint32_t side, const struct vyre_matmul_tiling *t,
                                   uint32_t fetched_rows) {
    uint32_t rows = t->direct ? fetched_rows : vyre_tile_size(t, side, 0);
    return t->subgroups[1] * rows + t->subgroups[0] * vyre_tile_size(t, side, 1);
}

// How many workgroups a multiprocessor has room for.
static uint64_t count_resident(const struct vyre_target *target,
                               const struct vyre_matmul_shape *shape,
                               const struct vyre_matmul_tiling *t) {
    uint32_t threads = vyre_count_subgroups(t) * target->subgroup_size;
    uint32_t units = vyre_matmul_units(target, shape, t), fragment = vyre_fragment_size(target);
    uint32_t side = target->matrix_size, rows = shape->held_rows ? 0 : vyre_tile_size(t, side, 0);
    uint32_t lines =
        t->direct ? count_loaded_lines(side, t, rows) : rows + vyre_tile_size(t, side, 1);
    uint32_t registers = USUAL_REGISTERS + fragment * t->block[0] * t->block[1] +
                         fragment / 2 * (t->block[0] + t->block[1]) +
                         t->prefetches * lines * t->step * side / 2 / threads;
    return VYRE_MAX(
        VYRE_MIN(REGISTERS / (VYRE_MIN(registers, MOST_REGISTERS) * threads), SHARED_UNITS / units),
        1);
}

// Costs that overlap are added in squares. hypot() would tie the packages to glibc 2.35.
static double overlap(double a, double b) {
    return sqrt(a * a + b * b);
}

// The tensor cores are never the limit: moving the operands to them is.
static double estimate(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                       const struct vyre_matmul_tiling *t) {
    uint32_t side = target->matrix_size, multiprocessors = VYRE_MAX(target->multiprocessors, 1);
    uint32_t rows = vyre_tile_size(t, side, 0), columns = vyre_tile_size(t, side, 1);
    uint64_t groups = vyre_div_up(shape->batches * vyre_div_up(shape->rows, rows) *
                                      vyre_div_up(shape->columns, columns),
                                  multiprocessors);
    uint64_t resident = VYRE_MIN(count_resident(target, shape, t), groups);
    // Two workgroups that started together also end together, so the last ones start in pairs too.
    groups = resident == 2 && !t->direct ? vyre_round_up(groups, 2) : groups;
    double rounds = (double)vyre_div_up(groups, resident), depth = t->step * side;
    double steps = (double)vyre_round_up(vyre_div_up(shape->depth, (uint64_t)depth), t->prefetches);
    const struct costs *cost = t->direct ? &direct_costs : &panel_costs;
    uint32_t fetched_rows = shape->held_rows ? 0 : VYRE_MIN(rows, shape->rows);
    double step = depth * ((fetched_rows + columns) * cost->copy +
                           count_loaded_lines(side, t, fetched_rows) * cost->load);
    double multiplies = (double)t->block[0] * t->block[1] * t->step / t->splits;
    double waiting = cost->latency / t->prefetches + multiplies * cost->multiply;
    double loop = steps * overlap((double)groups * step, rounds * waiting);
    double bytes = 2.0 * shape->batches * shape->depth * ((double)shape->rows + shape->columns);
    double ends = (double)shape->held_rows * shape->depth * HELD_TIME +
                  (double)rows * columns * t->splits * cost->result;
    return overlap(loop, bytes * MEMORY_TIME / multiprocessors) + rounds * cost->group +
           (double)groups * ends;
}

struct ranking {
    unsigned count;
    double times[VYRE_MOST_TILINGS];
    struct vyre_matmul_tiling tilings[VYRE_MOST_TILINGS];
};

static void enter(struct ranking *r, const struct vyre_matmul_tiling *t, double time) {
    unsigned place = r->count;
    r->count = VYRE_MIN(r->count + 1, VYRE_MOST_TILINGS);
    for (; place && time < r->times[place - 1]; place--) {
        if (place < VYRE_MOST_TILINGS) {
            r->times[place] = r->times[place - 1];
            r->tilings[place] = r->tilings[place - 1];
        }
    }
    if (place < VYRE_MOST_TILINGS) {
        r->times[place] = time;
        r->tilings[place] = *t;
    }
}

// What decides the order of a matmul's sums. With 0 splits, any order will do.
struct sum_order {
    uint32_t splits;
    bool direct;
};

// Given the choice, a matmul is direct only if it is worth splitting K among the subgroups.
static bool suits(const struct vyre_matmul_shape *shape, struct sum_order order,
                  const struct vyre_matmul_tiling *t) {
    if (order.splits)
        return t->splits == order.splits && t->direct == order.direct;
    return !t->direct || (!shape->left_transposed && shape->depth > SHORT_DEPTH && t->splits > 1);
}

static void enter_table(struct ranking *r, const struct vyre_target *target,
                        const struct vyre_matmul_shape *shape, struct sum_order order,
                        const struct vyre_matmul_tiling *table, size_t count) {
    for (const struct vyre_matmul_tiling *t = table; t < table + count; t++)
        if (suits(shape, order, t) && fits(target, shape, t))
            enter(r, t, estimate(target, shape, t));
}

bool vyre_can_be_direct(const struct vyre_target *target, const struct vyre_matmul_shape *shape) {
    return !target->is_cpu && shape->right_transposed && vyre_loads_fragments(target);
}

// Ranks the tilings that fit the device and sum in this order.
static struct ranking rank(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                           struct sum_order order) {
    struct ranking r = {0};
    if (target->is_cpu)
        enter_table(&r, target, shape, order, cpu_tilings, VYRE_LEN(cpu_tilings));
    else if (target->few_registers)
        enter_table(&r, target, shape, order, few_register_tilings, VYRE_LEN(few_register_tilings));
    else
        enter_table(&r, target, shape, order, gpu_tilings, VYRE_LEN(gpu_tilings));
    if (vyre_can_be_direct(target, shape))
        enter_table(&r, target, shape, order, direct_tilings, VYRE_LEN(direct_tilings));
    return r;
}

// It depends on the right operand alone, and should suit one row as well as typical ones.
static struct sum_order choose_thin_order(const struct vyre_target *target,
                                          struct vyre_matmul_shape shape) {
    struct sum_order best = {shape.depth >= SHORTEST_SPLIT_DEPTH ? THIN_SPLITS : 1, false};
    shape.held_rows = 0;
    struct vyre_matmul_shape single = shape;
    single.rows = 1;
    shape.rows = VYRE_TYPICAL_ROWS;
    double least = INFINITY;
    for (size_t i = 0; i < VYRE_LEN(thin_direct_splits) && vyre_can_be_direct(target, &shape);
         i++) {
        struct sum_order order = {thin_direct_splits[i], true};
        double product =
            rank(target, &single, order).times[0] * rank(target, &shape, order).times[0];
        if (product > 0 && product < least) {
            best = order;
            least = product;
        }
    }
    return best;
}

static struct ranking rank_alike(const struct vyre_target *target,
                                 const struct vyre_matmul_shape *shape, bool thin) {
    struct sum_order order = {0};
    if (thin) {
        order = choose_thin_order(target, *shape);
    } else {
        struct vyre_matmul_tiling best = rank(target, shape, order).tilings[0];
        order = (struct sum_order){best.splits, best.direct};
    }
    struct ranking r = rank(target, shape, order);
    return r.count ? r : rank(target, shape, (struct sum_order){1, false});
}

unsigned vyre_rank_matmul_tilings(const struct vyre_target *target,
                                  const struct vyre_matmul_shape *shape, bool thin,
                                  struct vyre_matmul_tiling tilings[VYRE_MOST_TILINGS]) {
    struct ranking r = rank_alike(target, shape, thin);
    memcpy(tilings, r.tilings, sizeof r.tilings);
    return r.count;
}

uint32_t vyre_choose_matmul_parts(const struct vyre_target *target, struct vyre_matmul_shape shape,
                                  bool thin) {
    shape.rows = thin ? VYRE_TYPICAL_ROWS : shape.rows;
    shape.left_transposed &= !thin; // One row never is.
    double bytes = 2.0 * sizeof(float) * shape.batches * shape.rows * shape.columns;
    double each = bytes * PARTIAL_TIME / VYRE_MAX(target->multiprocessors, 1);
    double least = rank_alike(target, &shape, thin).times[0] / WORTH_PARTS;
    uint32_t best = 1, most = thin ? VYRE_MOST_THIN_PARTS : MOST_PARTS;
    for (uint32_t parts = 2; parts <= VYRE_MIN(most, shape.depth / SHORTEST_SPLIT_DEPTH) &&
                             (double)parts * bytes < MOST_PARTIAL_BYTES;
         parts += (uint32_t)vyre_power_of_2_up(parts + 1) / 4) {
        struct vyre_matmul_shape part = shape;
        part.batches *= parts;
        part.depth = (uint32_t)vyre_round_up(vyre_div_up(shape.depth, parts), VYRE_PART_GRAIN);
        bool is_thin = part.rows <= VYRE_MOST_THIN_ROWS;
        double time = rank_alike(target, &part, is_thin).times[0] + LAUNCH_TIME + parts * each;
        best = time < least ? parts : best;
        least = fmin(time, least);
    }
    return best;
}
