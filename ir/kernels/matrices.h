// What the layouts on cooperative matrices share: panels of 16-bit floats in shared memory, and
// blocks of sums that a subgroup keeps.
#pragma once

#include "ir/kernels/emitter.h"

// All shared memory is one pool, so that later uses can overlay earlier ones. Places in it count
// units of 16 bytes.
enum { VYRE_HALVES_IN_UNIT = 8, VYRE_WORDS_IN_UNIT = 4, VYRE_UNIT_BYTES = 16 };

struct vyre_matmul_context {
    struct vyre_emitter *k;
    vyre_builder *b;
    vyre_type type;
    uint32_t side;           // Of a matrix.
    uint32_t lanes, threads; // In a subgroup, and in the group.
    vyre_value shared, subgroup, lane;
};

struct vyre_matmul_context vyre_begin_matrix_kernel(struct vyre_emitter *k, vyre_type type,
                                                    uint32_t subgroups, uint64_t groups,
                                                    uint32_t shared_units);

// Lines of neighbouring elements. A spare unit after each keeps lines out of each other's banks.
struct vyre_panel {
    vyre_value offset;
    uint32_t lines, length;
};

static inline uint32_t vyre_panel_pitch(uint32_t length) {
    return length / VYRE_HALVES_IN_UNIT + 1;
}

static inline uint32_t vyre_panel_units(struct vyre_panel panel) {
    return panel.lines * vyre_panel_pitch(panel.length);
}

// One of the last two axes of an array, from `first` on. Elements at or past `limit`, if that is
// set, count as zeros; others past the end are merely meaningless.
struct vyre_axis_range {
    vyre_value first, limit;
    uint32_t extent;
};

struct vyre_panel_source {
    vyre_value array;
    struct vyre_index outer; // The index of its other axes.
    struct vyre_axis_range lines, along;
    bool transposed; // Lines count along the array's last axis.
};

// A thread's share of a panel, on its way from memory.
typedef VYRE_LIST(vyre_value) vyre_prefetch;
vyre_prefetch vyre_prefetch_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                  const struct vyre_panel_source *source);
void vyre_store_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                      vyre_prefetch prefetch);
// Rounds eight values, and stores them as one unit.
void vyre_store_unit(const struct vyre_matmul_context *c, vyre_value offset,
                     const vyre_value *values, vyre_value condition);

// The matrix that starts at a unit of a line.
vyre_value vyre_load_matrix(const struct vyre_matmul_context *c, struct vyre_panel panel,
                            vyre_value line, vyre_value unit, enum vyre_matrix_use use,
                            bool column_major);

enum { VYRE_MOST_ACCUMULATORS = 32 };

// Row by row, in matrices.
struct vyre_accumulators {
    uint32_t rows, columns;
    vyre_value matrices[VYRE_MOST_ACCUMULATORS];
};

struct vyre_accumulators vyre_zero_accumulators(const struct vyre_matmul_context *c, uint32_t rows,
                                                uint32_t columns);
void vyre_matrix_mul_add(const struct vyre_matmul_context *c, vyre_value acc, vyre_value left,
                         vyre_value right);
void vyre_store_accumulator(const struct vyre_matmul_context *c, vyre_value acc, vyre_type type,
                            vyre_value offset, uint32_t pitch);
void vyre_subgroup_barrier(const struct vyre_matmul_context *c);

// The units of the pool that vyre_emit_epilogue() needs for each subgroup.
uint32_t vyre_epilogue_units(uint32_t side, uint32_t columns);
// Passes the sums to the group's members, as the elements of the first, and stores those. The whole
// pool must be free.
void vyre_emit_epilogue(const struct vyre_matmul_context *c, const struct vyre_accumulators *acc,
                        struct vyre_index outer, struct vyre_axis_range rows,
                        struct vyre_axis_range columns);
