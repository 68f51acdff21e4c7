// Chooses the threads of a streamed matmul, so that enough loads are in flight to keep memory busy.
#include "ir/prepare/streamed.h"

#include "ir/base/math.h"
#include "ir/prepare/matmul_tiling.h"
#include "ir/prepare/tensors.h"

enum {
    LEAST_DEPTH = 256,
    LEAST_COLUMNS = 128,
    GROUP_SIZE = 8 * VYRE_STREAMED_TEAM,
    BUSY_THREADS = 768, // On each multiprocessor.
    FEW_COLUMNS = 4,
    LEAST_RUNS = 2, // For each thread.
};

bool vyre_is_streamed(const struct vyre_target *target, const struct vyre_matmul_shape *shape) {
    return vyre_type_is_float(shape->type) && !vyre_has_matrices(target, shape->type) &&
           target->max_group_size >= GROUP_SIZE && shape->depth >= LEAST_DEPTH &&
           shape->columns >= LEAST_COLUMNS;
}

static bool fills_device(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                         const struct vyre_streaming *s) {
    return (uint64_t)shape->batches * shape->columns / FEW_COLUMNS * s->along >=
           (uint64_t)target->multiprocessors * BUSY_THREADS;
}

// Neighbouring threads read neighbouring weights. A run is at least the nibbles of a word.
struct vyre_streaming vyre_choose_streaming(const struct vyre_target *target,
                                            const struct vyre_matmul_shape *shape) {
    uint32_t rows = (uint32_t)VYRE_MIN(vyre_power_of_2_up(shape->rows), VYRE_MOST_STREAMED_ROWS);
    if (target->cpu_layouts)
        return (struct vyre_streaming){1, 64, 8, VYRE_MIN(rows, 4), 1};
    struct vyre_streaming s = {VYRE_STREAMED_TEAM, .run = shape->right_transposed ? 8 : 16, rows,
                               FEW_COLUMNS};
    while (shape->right_transposed && s.along < GROUP_SIZE && !fills_device(target, shape, &s) &&
           2 * s.along * s.run * LEAST_RUNS <= shape->depth)
        s.along *= 2;
    s.across = GROUP_SIZE / s.along;
    // With many rows the limit is the cache, through which each block reads both operands again.
    s.columns = rows == VYRE_MOST_STREAMED_ROWS ? VYRE_MOST_STREAMED_COLUMNS : FEW_COLUMNS;
    s.round = VYRE_MIN(s.rows * s.columns, VYRE_STREAMED_TEAM);
    // A poll and the sums of the teams need a little shared memory too.
    while ((s.round + 2) * VYRE_STREAMED_RESULT_PITCH * sizeof(float) > target->max_shared_bytes)
        s.round /= 2;
    return s;
}

uint32_t vyre_count_streamed_parts(const struct vyre_target *target,
                                   const struct vyre_matmul_shape *shape) {
    struct vyre_matmul_shape part = *shape;
    for (; part.batches < VYRE_MOST_THIN_PARTS; part.batches *= 2, part.depth /= 2) {
        struct vyre_streaming s = vyre_choose_streaming(target, &part);
        bool is_enough = target->cpu_layouts || fills_device(target, &part, &s) ||
                         part.depth < 2 * s.along * s.run * LEAST_RUNS;
        if (is_enough && part.depth <= VYRE_LONGEST_SAFE_PART)
            break;
    }
    return part.batches;
}
