// Literals, and arithmetic on them before their type is known.
#pragma once

#include <vyre/opcodes.h>
#include <vyre/types.h>

enum number_kind { NUMBER_INTEGER, NUMBER_DECIMAL, NUMBER_BOOL };

// `~0 >> 1` and `1 / N` depend on the type that their context will need, so a number is computed in
// every type at once.
struct number {
    __int128_t exact; // With no context. Of no use in a decimal.
    double real;      // As a float.
    enum number_kind kind;
    bool undefined;            // `exact` overflowed, or came of a division by zero.
    uint32_t fits;             // Bit `type` is set if each of its literals fits that integer type.
    vyre_cell cells[VYRE_F16]; // As each of those types.
};

struct number vyre_number_integer(__int128_t value);
struct number vyre_number_decimal(double value);
struct number vyre_number_bool(bool value);

// False if the text is malformed, or too large for every type.
bool vyre_number_read(const char *text, size_t length, struct number *out);

// Replaces x with the result, for which a unary operation takes x as y too. False, with x
// unchanged, if the operation must be left to the program.
bool vyre_number_fold(vyre_opcode op, struct number *x, const struct number *y);

// The type that it has with no context, or VYRE_VOID if it fits none.
vyre_type vyre_number_type(const struct number *x);
// False if it cannot have that type.
bool vyre_number_cell(const struct number *x, vyre_type type, vyre_cell *cell);

// The shortest literal that reads back as this value, but for the payload of a NaN.
struct numeral {
    char text[32];
};
struct numeral vyre_numeral(vyre_type type, vyre_cell cell);
