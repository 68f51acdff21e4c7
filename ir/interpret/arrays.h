// The meaning of each operation on whole arrays of cells.
#pragma once

#include "ir/program.h"

// Only a CALL has more.
enum { VYRE_MOST_ARRAY_OPERANDS = 2 + VYRE_MAX_RANK };

// Row-major elements, which belong to someone else.
struct vyre_cells {
    vyre_type type;
    const struct vyre_shape *shape;
    vyre_cell *items;
};

// Fills `out` for an elementwise or array instruction that has one result and touches no memory.
void vyre_compute_array(const struct vyre_instr *instr, const struct vyre_cells *in,
                        vyre_cell *out);

void vyre_compute_attention(const struct vyre_instr *instr, const struct vyre_cells *in,
                            vyre_cell *out);

void vyre_compute_attention_gradient(const struct vyre_instr *instr, const struct vyre_cells *in,
                                     vyre_cell *out);
void vyre_compute_convolution(const struct vyre_instr *instrs, const struct vyre_instr *instr,
                              const struct vyre_cells *in, vyre_cell *out);

// Fills both results of a SORT. False if memory ran out.
bool vyre_compute_sort(const struct vyre_instr *instr, const struct vyre_cells *x,
                       vyre_cell *values, vyre_cell *indices);

// A reduction under way. Floats are summed in double, so that a long sum is still a fair reference.
struct vyre_total {
    vyre_opcode op;
    vyre_type type;
    vyre_cell cell;
    double sum;
};

struct vyre_total vyre_total_start(vyre_opcode op, vyre_type type);
void vyre_total_take(struct vyre_total *total, vyre_cell x);
// For a sum. It rounds the two factors to the type first, as a matmul does.
void vyre_total_take_product(struct vyre_total *total, vyre_cell x, vyre_cell y);
