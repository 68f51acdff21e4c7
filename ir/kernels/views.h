// Maps the index of an element to the indices in its operands.
#pragma once

#include "ir/kernels/index.h"

// Where the element `at` of x reads the given operand. For a gather's table, `choice` is the index
// that the gather's other operand gave. A pad, concat or gather sets `*condition` to whether the
// element comes from operand 0.
struct vyre_index vyre_index_in_operand(vyre_builder *b, const struct vyre_instr *instrs,
                                        vyre_value x, unsigned operand, struct vyre_index at,
                                        vyre_value choice, vyre_value *condition);

// The other way round: where a TRANSPOSE puts the element `at` of its operand.
struct vyre_index vyre_index_in_transpose(vyre_builder *b, const struct vyre_instr *instrs,
                                          vyre_value transpose, struct vyre_index at);

// For the element `at` of an array that is `taken` from a table along an axis: where its index is
// in the array of indices.
struct vyre_index vyre_index_in_indices(vyre_builder *b, const struct vyre_shape *taken,
                                        const struct vyre_shape *table, int axis,
                                        struct vyre_index at);

// Where that element is in the table, given that its index is `choice`. Sets `*inside` to whether
// the choice is in range.
struct vyre_index vyre_index_in_table(vyre_builder *b, const struct vyre_shape *taken,
                                      const struct vyre_shape *table, int axis,
                                      struct vyre_index at, vyre_value choice, vyre_value *inside);
