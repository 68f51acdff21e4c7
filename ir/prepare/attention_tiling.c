// Chooses the parts and the tiles of attention and of its gradient.
#include "ir/prepare/attention_tiling.h"

#include "ir/base/math.h"
#include "ir/prepare/panels.h"
#include "ir/prepare/tensors.h"
#include "ir/shape.h"

enum {
    WIDEST_SHARED_HEAD = 128,
    WIDEST_CPU_GRADIENT = 32, // A CPU's compiler takes minutes over the kernels for wider heads.
    SUBGROUPS = 4,
    FEWEST_MATRIX_QUERIES = 4,
    SHORTEST_MATRIX_PART = 256,
    SHORTEST_THREAD_PART = 512,
    // A cache is seldom full, so a single query is split only if its cache is at least this long.
    LONG_CACHE = 4096,
    PLENTY_OF_THREAD_GROUPS = 4096,
};

uint32_t vyre_attention_units(const struct vyre_target *target,
                              const struct vyre_attention_shape *shape,
                              const struct vyre_attention_tiling *t) {
    uint32_t side = target->matrix_size;
    // A query's line has a unit for its statistics too.
    uint32_t line = vyre_panel_pitch((uint32_t)vyre_round_up(shape->features, side)) +
                    vyre_panel_pitch((uint32_t)vyre_round_up(shape->values, side)) +
                    (shape->gradient > VYRE_QUERIES);
    uint32_t scratch = vyre_converts_in_registers(target) ? 0 : vyre_strip_units(side, 1);
    return t->stages * t->step * side * line + t->subgroups * scratch;
}

bool vyre_attention_suits_matrices(const struct vyre_target *target, vyre_type type,
                                   uint32_t features, uint32_t values) {
    struct vyre_attention_shape shape = {VYRE_KEYS, features, values};
    struct vyre_attention_tiling smallest = {.subgroups = 1, .step = 1, .stages = 1};
    return vyre_has_matrices(target, type) && vyre_fragment_size(target) >= 2 &&
           VYRE_MAX(features, values) <= VYRE_WIDEST_MATRIX_HEAD &&
           vyre_attention_units(target, &shape, &smallest) <= vyre_most_units(target);
}

bool vyre_attends_on_matrices(const struct vyre_target *target, vyre_type type, uint32_t features,
                              uint32_t values, uint64_t queries) {
    return queries >= FEWEST_MATRIX_QUERIES &&
           vyre_attention_suits_matrices(target, type, features, values);
}

// The length of the parts that turn `groups` workgroups into about `wanted`, or 0 if it would give
// fewer than `fewest_parts`.
static int64_t chunk_of(uint64_t keys, uint64_t groups, uint64_t wanted, uint64_t shortest,
                        uint64_t fewest_parts) {
    uint64_t chunk = VYRE_MAX(shortest, vyre_power_of_2_up(keys * groups / wanted));
    return keys / chunk >= fewest_parts ? (int64_t)chunk : 0;
}

struct vyre_attention_split vyre_split_attention(const struct vyre_target *target, vyre_type type,
                                                 const struct vyre_shape *queries,
                                                 const struct vyre_shape *values) {
    const int64_t *q = queries->dims, *v = values->dims;
    uint64_t keys = (uint64_t)v[2], processors = VYRE_MAX(target->multiprocessors, 1);
    uint32_t height = SUBGROUPS * target->matrix_size;
    int64_t heads = q[2] < height ? q[1] / v[1] : 1;
    if (vyre_attends_on_matrices(target, type, (uint32_t)q[3], (uint32_t)v[3],
                                 (uint64_t)(q[2] * heads))) {
        uint64_t groups =
            (uint64_t)(q[0] * q[1] / heads) * vyre_div_up((uint64_t)(q[2] * heads), height);
        bool is_enough = q[2] >= FEWEST_MATRIX_QUERIES, fills = 2 * groups > processors;
        int64_t chunk = fills || (!is_enough && keys < LONG_CACHE)
                            ? 0
                            : chunk_of(keys, groups, 4 * processors, SHORTEST_MATRIX_PART, 4);
        if (fills || chunk)
            return (struct vyre_attention_split){chunk, heads};
        if (is_enough)
            return (struct vyre_attention_split){0, 1};
    }
    return (struct vyre_attention_split){chunk_of(keys, (uint64_t)vyre_shape_span(queries, 0, 3),
                                                  PLENTY_OF_THREAD_GROUPS, SHORTEST_THREAD_PART,
                                                  LONG_CACHE / SHORTEST_THREAD_PART),
                                         1};
}

bool vyre_fuses_attention_gradient(const struct vyre_target *target, vyre_type type,
                                   uint32_t features, uint32_t values) {
    return vyre_attention_suits_matrices(target, type, features, values) &&
           (!target->is_cpu || VYRE_MAX(features, values) <= WIDEST_CPU_GRADIENT);
}

bool vyre_gradients_share_a_kernel(const struct vyre_target *target, uint32_t features,
                                   uint32_t values) {
    return !target->few_registers && features % target->matrix_size == 0 &&
           features + values <= 2 * WIDEST_SHARED_HEAD;
}

// A gradient that holds two operands of a wide head has the registers for half of its width.
static uint32_t choose_width(const struct vyre_attention_shape *shape, uint32_t side) {
    uint32_t features = (uint32_t)vyre_div_up(shape->features, side);
    uint32_t values = (uint32_t)vyre_div_up(shape->values, side);
    if (shape->gradient == VYRE_NO_GRADIENT || shape->gradient == VYRE_VALUES)
        return values;
    if (shape->gradient == VYRE_KEYS_AND_VALUES)
        return features + values;
    return shape->features > WIDEST_SHARED_HEAD ? (features + 1) / 2 : features;
}

static bool fits(const struct vyre_target *target, const struct vyre_attention_shape *shape,
                 const struct vyre_attention_tiling *t) {
    uint32_t threads = t->subgroups * target->subgroup_size;
    // A thread copies the statistics of at most one query in a step.
    return vyre_attention_units(target, shape, t) <= vyre_most_units(target) &&
           threads <= target->max_group_size && t->step * target->matrix_size <= threads;
}

// Whether steps of half the length save an eighth of the work, in padding. While the device has
// room to spare, fewer steps matter more.
static bool pads_much(const struct vyre_target *target, const struct vyre_attention_shape *shape,
                      const struct vyre_attention_tiling *t) {
    uint32_t side = target->matrix_size, step = t->step * side;
    uint64_t groups = shape->heads * vyre_div_up(shape->rows, t->subgroups * side);
    return t->step == VYRE_LONGEST_STEP && groups >= 4 * (uint64_t)target->multiprocessors &&
           8 * vyre_round_up(shape->columns, step / 2) <= 7 * vyre_round_up(shape->columns, step);
}

struct vyre_attention_tiling
vyre_choose_attention_tiling(const struct vyre_target *target,
                             const struct vyre_attention_shape *shape) {
    uint32_t side = target->matrix_size;
    uint32_t longest = target->few_registers ? 1 : target->is_cpu ? 2 : VYRE_LONGEST_STEP;
    bool is_gradient = shape->gradient != VYRE_NO_GRADIENT;
    struct vyre_attention_tiling t = {
        .subgroups = (uint32_t)VYRE_MIN(SUBGROUPS, VYRE_MAX(vyre_div_up(shape->rows, side), 2)),
        .step = (uint32_t)VYRE_MIN(longest, vyre_power_of_2_up(vyre_div_up(shape->columns, side))),
        .stages = is_gradient ? 2 : 1,
        .width = choose_width(shape, side),
        .staggered = !is_gradient};
    // Where heads are so wide that one stage is left, more subgroups share the work of filling it.
    if (shape->features + shape->values > 2 * WIDEST_SHARED_HEAD) {
        t.stages = 1;
        t.subgroups = is_gradient ? 2 * t.subgroups : SUBGROUPS;
    }
    if (!is_gradient && pads_much(target, shape, &t))
        t.step /= 2;
    while (t.step > 1 && !fits(target, shape, &t))
        t.step /= 2;
    t.stages = fits(target, shape, &t) ? t.stages : 1;
    while (t.subgroups > 1 && !fits(target, shape, &t))
        t.subgroups /= 2;
    return t;
}
