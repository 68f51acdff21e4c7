// How operations are written, for the parser and the printer alike.
#include "ir/text/spelling.h"

#include "ir/program.h"

#include <string.h>

const struct infix vyre_infixes[] = {
    {"+", VYRE_OP_ADD, 8},
    {"-", VYRE_OP_SUB, 8},
    {"*", VYRE_OP_MUL, 9},
    {"/", VYRE_OP_DIV, 9},
    {"%", VYRE_OP_REM, 9},
    {"@", VYRE_OP_MATMUL, 9},
    {"<<", VYRE_OP_SHL, 7},
    {">>", VYRE_OP_SHR, 7},
    {"&", VYRE_OP_AND, 6},
    {"^", VYRE_OP_XOR, 5},
    {"|", VYRE_OP_OR, 4},
    {"==", VYRE_OP_EQ, 3},
    {"!=", VYRE_OP_NE, 3},
    {"<", VYRE_OP_LT, 3},
    {"<=", VYRE_OP_LE, 3},
    {">", VYRE_OP_GT, 3},
    {">=", VYRE_OP_GE, 3},
    {"&&", VYRE_OP_AND, PRECEDENCE_BOTH},
    {"||", VYRE_OP_OR, PRECEDENCE_EITHER},
    {0},
};

#define AS_FUNCTION(id, number, text, levels, least, most, rule) \
    {text, VYRE_OP_##id, least, VYRE_OP_NONE},

const struct function vyre_functions[] = {
    {"atomic_add", VYRE_OP_ATOMIC, 3, VYRE_OP_ADD},
    {"atomic_min", VYRE_OP_ATOMIC, 3, VYRE_OP_MINIMUM},
    {"atomic_max", VYRE_OP_ATOMIC, 3, VYRE_OP_MAXIMUM},
    {"atomic_and", VYRE_OP_ATOMIC, 3, VYRE_OP_AND},
    {"atomic_or", VYRE_OP_ATOMIC, 3, VYRE_OP_OR},
    {"atomic_xor", VYRE_OP_ATOMIC, 3, VYRE_OP_XOR},
    {"atomic_exchange", VYRE_OP_EXCHANGE, 3, VYRE_OP_NONE},
    {"atomic_compare_exchange", VYRE_OP_COMPARE_EXCHANGE, 4, VYRE_OP_NONE},
    {"barrier", VYRE_OP_BARRIER, 0, VYRE_OP_NONE},
    {"group_sum", VYRE_OP_GROUP_REDUCE, 1, VYRE_OP_ADD},
    {"group_prod", VYRE_OP_GROUP_REDUCE, 1, VYRE_OP_MUL},
    {"group_min", VYRE_OP_GROUP_REDUCE, 1, VYRE_OP_MINIMUM},
    {"group_max", VYRE_OP_GROUP_REDUCE, 1, VYRE_OP_MAXIMUM},
    {"subgroup_size", VYRE_OP_SUBGROUP_SIZE, 0, VYRE_OP_NONE},
    {"subgroup_lane", VYRE_OP_SUBGROUP_LANE, 0, VYRE_OP_NONE},
    {"subgroup_sum", VYRE_OP_SUBGROUP_REDUCE, 1, VYRE_OP_ADD},
    {"subgroup_prod", VYRE_OP_SUBGROUP_REDUCE, 1, VYRE_OP_MUL},
    {"subgroup_min", VYRE_OP_SUBGROUP_REDUCE, 1, VYRE_OP_MINIMUM},
    {"subgroup_max", VYRE_OP_SUBGROUP_REDUCE, 1, VYRE_OP_MAXIMUM},
    {"subgroup_ballot", VYRE_OP_SUBGROUP_BALLOT, 1, VYRE_OP_NONE},
    {"subgroup_shuffle", VYRE_OP_SUBGROUP_SHUFFLE, 2, VYRE_OP_NONE},
    {"load", VYRE_OP_BLOCK_LOAD, 4, VYRE_OP_NONE},
    {"store", VYRE_OP_BLOCK_STORE, 5, VYRE_OP_NONE},
    {"iota", VYRE_OP_IOTA, 1, VYRE_OP_NONE},
    {"sum", VYRE_OP_REDUCE, 1, VYRE_OP_ADD},
    {"prod", VYRE_OP_REDUCE, 1, VYRE_OP_MUL},
    {"min", VYRE_OP_REDUCE, 1, VYRE_OP_MINIMUM},
    {"max", VYRE_OP_REDUCE, 1, VYRE_OP_MAXIMUM},
    {"repeat_if", VYRE_OP_REPEAT_IF, 1, VYRE_OP_NONE},
    {"check", VYRE_OP_CHECK, 1, VYRE_OP_NONE},
    {"detach", VYRE_OP_DETACH, 1, VYRE_OP_NONE},
    VYRE_ELEMENTWISE_OPCODES(AS_FUNCTION){0},
};

vyre_opcode vyre_opcode_named(const char *name) {
    for (unsigned op = 1; op < VYRE_OP_LIMIT; op++)
        if (vyre_is_public(op) && strcmp(vyre_opcode_name(op), name) == 0)
            return (vyre_opcode)op;
    return VYRE_OP_NONE;
}
