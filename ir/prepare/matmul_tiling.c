// Chooses a matmul's tiles and parts, by an estimate of the time that each choice takes.
#include "ir/prepare/matmul_tiling.h"

#include "ir/base/math.h"
#include "ir/prepare/panels.h"

#include <math.h>

enum {
    THIN_SPLITS = 4,
    SHORTEST_SPLIT_DEPTH = 256,
    MOST_PARTS = 512,
    MOST_PARTIAL_BYTES = 1 << 27
};

// The estimate's constants are a least-squares fit to 2,000 timings on an H200, of 33 shapes from
// image models and transformers. Only their ratios matter. Times are in nanoseconds.
#define COPY_TIME 0.0147    // For a multiprocessor to move one element from memory to a panel.
#define LOAD_TIME 0.0139    // To move one from a panel to a matrix.
#define RESULT_TIME 0.142   // To take one through the epilogue.
#define MEMORY_TIME 0.0283  // For each byte of the operands, when all multiprocessors read at once.
#define PARTIAL_TIME 0.0428 // For each byte of the parts' results, likewise.
#define MULTIPLY_TIME 2.04  // For a subgroup to multiply two matrices.
#define LATENCY 660.0       // Of a step's loads.
#define GROUP_TIME 816.0    // To start a workgroup and to end it.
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
    {{1, 1}, {1, 1}, 2, 1, 1},
};

// A CPU's compiler is slow, and gains nothing from large blocks.
static const struct vyre_matmul_tiling cpu_tilings[] = {
    {{2, 2}, {1, 2}, 4, 1, 1}, {{2, 2}, {1, 1}, 4, 1, 1}, {{1, 4}, {1, 1}, 4, 1, 1},
    {{1, 1}, {1, 2}, 8, 4, 1}, {{1, 1}, {1, 1}, 4, 4, 1}, {{1, 1}, {1, 1}, 2, 1, 1},
};

static uint32_t panel_units(uint32_t across, uint32_t depth, bool k_major) {
    return k_major ? across * vyre_panel_pitch(depth) : depth * vyre_panel_pitch(across);
}

uint32_t vyre_matmul_units(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                           const struct vyre_matmul_tiling *t) {
    uint32_t side = target->matrix_size, depth = t->step * side;
    return VYRE_MAX(panel_units(vyre_tile_size(t, side, 0), depth, !shape->left_transposed) +
                        panel_units(vyre_tile_size(t, side, 1), depth, shape->right_transposed),
                    vyre_epilogue_units(target, vyre_count_subgroups(t), t->block[1]));
}

// How many workgroups a multiprocessor has room for.
static uint64_t count_resident(const struct vyre_target *target,
                               const struct vyre_matmul_shape *shape,
                               const struct vyre_matmul_tiling *t) {
    uint32_t threads = vyre_count_subgroups(t) * target->subgroup_size;
    uint32_t units = vyre_matmul_units(target, shape, t), fragment = vyre_fragment_size(target);
    uint32_t registers = USUAL_REGISTERS + fragment * t->block[0] * t->block[1] +
                         fragment / 2 * (t->block[0] + t->block[1]) +
                         t->prefetches * units * VYRE_WORDS_IN_UNIT / threads;
    return VYRE_MAX(
        VYRE_MIN(REGISTERS / (VYRE_MIN(registers, MOST_REGISTERS) * threads), SHARED_UNITS / units),
        1);
}

// The tensor cores are never the limit: moving the operands to them is. Costs that overlap are
// added in squares.
static double estimate(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                       const struct vyre_matmul_tiling *t) {
    uint32_t side = target->matrix_size, multiprocessors = VYRE_MAX(target->multiprocessors, 1);
    uint32_t rows = vyre_tile_size(t, side, 0), columns = vyre_tile_size(t, side, 1);
    uint64_t groups = vyre_div_up(shape->batches * vyre_div_up(shape->rows, rows) *
                                      vyre_div_up(shape->columns, columns),
                                  multiprocessors);
    uint64_t resident = VYRE_MIN(count_resident(target, shape, t), groups);
    // Two workgroups that started together also end together, so the last ones start in pairs too.
    groups = resident == 2 ? vyre_round_up(groups, 2) : groups;
    double rounds = (double)vyre_div_up(groups, resident), depth = t->step * side;
    double steps = (double)vyre_round_up(vyre_div_up(shape->depth, (uint64_t)depth), t->prefetches);
    double loaded = t->subgroups[0] * t->subgroups[1] * (t->block[0] + t->block[1]) * side;
    double step = depth * ((rows + columns) * COPY_TIME + loaded * LOAD_TIME);
    double multiplies = (double)t->block[0] * t->block[1] * t->step / t->splits;
    double waiting = LATENCY / t->prefetches + multiplies * MULTIPLY_TIME;
    double loop = steps * hypot((double)groups * step, rounds * waiting);
    double bytes = 2.0 * shape->batches * shape->depth * ((double)shape->rows + shape->columns);
    return hypot(loop, bytes * MEMORY_TIME / multiprocessors) + rounds * GROUP_TIME +
           (double)groups * rows * columns * t->splits * RESULT_TIME;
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

// Ranks the tilings that fit the device and have these splits, or any if that is 0.
static struct ranking rank(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                           uint32_t splits) {
    const struct vyre_matmul_tiling *t = target->is_cpu ? cpu_tilings : gpu_tilings;
    const struct vyre_matmul_tiling *end =
        t + (target->is_cpu ? VYRE_LEN(cpu_tilings) : VYRE_LEN(gpu_tilings));
    struct ranking r = {0};
    for (; t < end; t++)
        if ((!splits || t->splits == splits) &&
            vyre_matmul_units(target, shape, t) <= vyre_most_units(target) &&
            vyre_count_subgroups(t) * target->subgroup_size <= target->max_group_size)
            enter(&r, t, estimate(target, shape, t));
    return r;
}

static struct ranking rank_alike(const struct vyre_target *target,
                                 const struct vyre_matmul_shape *shape, bool thin) {
    uint32_t splits = !thin ? rank(target, shape, 0).tilings[0].splits
                      : shape->depth >= SHORTEST_SPLIT_DEPTH ? THIN_SPLITS
                                                             : 1;
    struct ranking r = rank(target, shape, splits);
    return r.count ? r : rank(target, shape, 1);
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
