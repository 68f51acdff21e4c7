// What the layouts on cooperative matrices share: operand panels, accumulators and the epilogue.
#pragma once

#include "ir/kernels/emitter.h"

// A kernel's shared memory is a single array, so that later uses can overlay earlier ones. Offsets
// into it count units of 16 bytes.
enum { VYRE_HALVES_IN_UNIT = 8, VYRE_WORDS_IN_UNIT = 4, VYRE_UNIT_BYTES = 16 };

struct vyre_matmul_context {
    struct vyre_emitter *k;
    vyre_builder *b;
    vyre_type type;
    uint32_t side;             // Of a matrix.
    uint32_t lanes, threads;   // In a subgroup, and in the group.
    vyre_value shared;         // All of the kernel's shared memory.
    vyre_value subgroup, lane; // This thread's.
};

// As vyre_begin_kernel(), with this many subgroups in a workgroup. `type` is that of the operands.
struct vyre_matmul_context vyre_begin_matrix_kernel(struct vyre_emitter *k, vyre_type type,
                                                    uint32_t subgroups, uint64_t groups,
                                                    uint32_t shared_units);

// A tile of one operand in shared memory, as lines of `length` neighbouring elements. A spare unit
// after each line prevents bank conflicts.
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

// A range along one of an array's last two axes, from `first` on. If `limit` is set, elements at or
// past it count as zeros. Otherwise those past the axis's `extent` have arbitrary values.
struct vyre_axis_range {
    vyre_value first, limit;
    uint32_t extent;
};

// The part of an array that fills a panel.
struct vyre_panel_source {
    vyre_value array;
    struct vyre_index outer; // The index of its other axes.
    struct vyre_axis_range lines, along;
    bool transposed; // `lines` is the array's last axis, and `along` the one before it.
};

// The registers that hold a thread's share of a panel, between its load from a buffer and its store
// to shared memory. Work that is placed between those two hides the load's latency.
typedef VYRE_LIST(vyre_value) vyre_prefetch;
vyre_prefetch vyre_prefetch_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                  const struct vyre_panel_source *source);
void vyre_store_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                      vyre_prefetch prefetch);
// Rounds eight values to 16 bits, and stores them as one unit if the condition holds.
void vyre_store_unit(const struct vyre_matmul_context *c, vyre_value offset,
                     const vyre_value *values, vyre_value condition);

// Loads the matrix that starts at this line and unit of a panel.
vyre_value vyre_load_matrix(const struct vyre_matmul_context *c, struct vyre_panel panel,
                            vyre_value line, vyre_value unit, enum vyre_matrix_use use,
                            bool column_major);

enum { VYRE_MOST_ACCUMULATORS = 32 };

// A subgroup's block of f32 accumulators, as `rows` by `columns` matrices in row-major order.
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

// The units of shared memory that vyre_emit_epilogue() needs for each subgroup.
uint32_t vyre_epilogue_units(uint32_t side, uint32_t columns);
// Takes the accumulators as the value of the fusion's first member, computes the other members from
// them, and stores the results. It may overwrite any part of shared memory.
void vyre_emit_epilogue(const struct vyre_matmul_context *c, const struct vyre_accumulators *acc,
                        struct vyre_index outer, struct vyre_axis_range rows,
                        struct vyre_axis_range columns);
