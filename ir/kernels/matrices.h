// What the layouts on cooperative matrices share: operand panels and accumulators.
#pragma once

#include "ir/kernels/emitter.h"
#include "ir/prepare/panels.h"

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

// A tile of one operand in shared memory, as lines of `length` neighbouring elements.
struct vyre_panel {
    vyre_value offset;
    uint32_t lines, length;
    // This many matrices take its lines in turns. A spare unit then follows each turn. 0 is as 1.
    uint32_t interleaved;
};

// The units from one line of a matrix to the next.
static inline uint32_t vyre_matrix_pitch(struct vyre_panel panel) {
    return vyre_panel_pitch(panel.length * VYRE_MAX(panel.interleaved, 1));
}

static inline uint32_t vyre_panel_units(struct vyre_panel panel) {
    return panel.lines / VYRE_MAX(panel.interleaved, 1) * vyre_matrix_pitch(panel);
}

// A range along one of an array's last two axes, from `first` on. If `limit` is set, elements at or
// past it count as zeros. Otherwise those past the axis's `extent` have arbitrary values.
struct vyre_axis_range {
    vyre_value first, limit;
    uint32_t extent;
};

// Whether an offset along the axis is before the range's limit.
vyre_value vyre_in_range(vyre_builder *b, vyre_value offset, struct vyre_axis_range range);

// The part of an array that fills a panel.
struct vyre_panel_source {
    vyre_value array;
    struct vyre_index outer; // The index of its other axes.
    struct vyre_axis_range lines, along;
    bool transposed; // `lines` is the array's last axis, and `along` the one before it.
};

// The element at this line and this far along it, or 0 if that is out of range or not `needed`.
vyre_value vyre_source_element(const struct vyre_matmul_context *c,
                               const struct vyre_panel_source *source, vyre_value line,
                               vyre_value along, vyre_value needed);

// Rounds two f32s to the operands' type, as one word.
vyre_value vyre_pack_pair(const struct vyre_matmul_context *c, vyre_value low, vyre_value high);

// The index in shared memory of word i of a panel's unit.
vyre_value vyre_word_in_panel(vyre_builder *b, struct vyre_panel panel, vyre_value line,
                              vyre_value unit, uint32_t i);

// A thread's share of a panel, between its load from a buffer and its store to shared memory. Work
// that is placed between those two hides the load's latency, so long as it does not pack them.
typedef VYRE_LIST(vyre_value) vyre_prefetch;
vyre_prefetch vyre_prefetch_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                                  const struct vyre_panel_source *source);
// Turns its elements into half as many words, in place.
vyre_prefetch vyre_pack_prefetch(const struct vyre_matmul_context *c, vyre_prefetch elements);
void vyre_store_panel(const struct vyre_matmul_context *c, struct vyre_panel panel,
                      vyre_prefetch words);

// Loads the matrix that starts at this line and unit of a panel. The lines of interleaved matrices
// count as one, end to end.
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
void vyre_store_accumulator(const struct vyre_matmul_context *c, vyre_value acc, vyre_value offset,
                            uint32_t pitch);
void vyre_subgroup_barrier(const struct vyre_matmul_context *c);
