// The meaning of each elementwise operation on single values.
#pragma once

#include <vyre/opcodes.h>
#include <vyre/types.h>

// `type` is the result's, and `operand_type` that of the last operand.
vyre_cell vyre_evaluate(vyre_opcode op, vyre_type type, vyre_type operand_type,
                        const vyre_cell *operands);

// x as a store and a load would leave it, which rounds a 16-bit float.
vyre_cell vyre_as_stored(vyre_type type, vyre_cell x);

// The value that leaves any other as it is under ADD, MUL, MINIMUM or MAXIMUM.
vyre_cell vyre_identity(vyre_opcode op, vyre_type type);

// How many iterations a FOR makes.
uint64_t vyre_trip_count(vyre_type type, vyre_cell start, vyre_cell stop, vyre_cell step);
