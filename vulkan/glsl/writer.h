// What the parts of the GLSL generator share.
#pragma once

#include "ir/base/string.h"
#include "ir/lower/kernel.h"
#include "ir/shape.h"

// The .glsl files, in the order in which they may use each other.
#define VYRE_GLSL_LIBRARIES(X)    \
    X(INTEGERS, integers)         \
    X(FLOATS, floats)             \
    X(EXPONENTIALS, exponentials) \
    X(ANGLES, angles)             \
    X(HALVES, halves)             \
    X(SUBGROUPS, subgroups)       \
    X(CONTROL, control)           \
    X(CHECKS, checks)

#define VYRE_AS_NUMBER(id, name) VYRE_GLSL_##id##_NUMBER,
#define VYRE_AS_BIT(id, name) VYRE_GLSL_##id = 1 << VYRE_GLSL_##id##_NUMBER,
enum { VYRE_GLSL_LIBRARIES(VYRE_AS_NUMBER) };
enum { VYRE_GLSL_LIBRARIES(VYRE_AS_BIT) };
#undef VYRE_AS_NUMBER
#undef VYRE_AS_BIT

struct vyre_writer {
    const struct vyre_kernel *kernel;
    const struct vyre_target *target;
    const struct vyre_instr *instrs;
    const struct vyre_note *notes;

    struct vyre_string code; // The kernel's statements.
    unsigned indent;
    // What those statements need declared.
    unsigned libraries;
    // For each instruction that declares memory: a bit for each type that it is accessed as.
    uint16_t *views;
    bool uses_f16, uses_float_atomics, uses_wide_atomics;
    bool uses_matrices, uses_bf16_matrices;
    bool orders_buffers; // Its barriers must order accesses to buffers too.
};

// Appends a statement, on a line of its own.
void vyre_write(struct vyre_writer *w, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
struct vyre_phrase vyre_spell(const char *format, ...) __attribute__((format(printf, 1, 2)));

// The GLSL type that holds a value. Narrow integers are extended to 32 bits.
const char *vyre_glsl_type(vyre_type type);
// Its unsigned counterpart.
const char *vyre_glsl_unsigned(vyre_type type);

// Instruction x's value is named vX, unless it is a constant.
struct vyre_phrase vyre_glsl_value(const struct vyre_writer *w, vyre_value x);
struct vyre_phrase vyre_glsl_word(struct vyre_word word);
// The first gives the value whose bits are the low bits of an unsigned expression. The second gives
// a value's bits as an unsigned expression, whose other bits are zero.
struct vyre_phrase vyre_glsl_from_bits(vyre_type type, const char *bits);
struct vyre_phrase vyre_glsl_to_bits(vyre_type type, const char *value);
// An elementwise operation, in which the last operand is of `type`.
struct vyre_phrase vyre_glsl_apply(struct vyre_writer *w, unsigned op, vyre_type type,
                                   const char *const operands[3]);
// Two 16-bit integers, as a word.
struct vyre_phrase vyre_glsl_pack(struct vyre_writer *w, vyre_value low, vyre_value high);

#define VYRE_ARG(w, x, i) (vyre_glsl_value(w, (w)->instrs[x].args[i]).text)

// Each writes one instruction: a value that has no effect; a declaration of or an access to memory;
// or an operation on cooperative matrices.
void vyre_write_value(struct vyre_writer *w, vyre_value x);
void vyre_write_memory(struct vyre_writer *w, vyre_value x);
void vyre_write_matrix(struct vyre_writer *w, vyre_value x);
void vyre_write_statements(struct vyre_writer *w);

// For after the statements have been written.
void vyre_declare_memory(const struct vyre_writer *w, vyre_value x, struct vyre_string *out);
// Statements that zero shared memory, if it needs that.
bool vyre_zero_shared(const struct vyre_writer *w, vyre_value x, struct vyre_string *out);
// Lets the polls use an element of shared memory, of which the kernel must have some.
void vyre_lend_shared(const struct vyre_writer *w, struct vyre_string *out);
