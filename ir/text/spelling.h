// How operations are written, for the parser and the printer alike.
#pragma once

#include <stdbool.h>
#include <vyre/opcodes.h>

struct infix {
    const char *text;
    vyre_opcode op;
    int precedence; // Higher binds tighter.
};

// Those of `||` and `&&`, which take only bools, and of the unary operators.
enum { PRECEDENCE_EITHER = 1, PRECEDENCE_BOTH, PRECEDENCE_UNARY = 10 };

struct function {
    const char *name;
    vyre_opcode op;
    unsigned arity;
    vyre_opcode combine; // For an atomic or a reduction.
};

// Each ends with an entry of zeros.
extern const struct infix vyre_infixes[];
extern const struct function vyre_functions[];

// VYRE_OP_NONE if the table of opcodes has no such name.
vyre_opcode vyre_opcode_named(const char *name);
