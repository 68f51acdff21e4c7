// The compiler's own operations, and the table that says what kind each operation is.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <vyre/opcodes.h>

// Operations that only the compiler may make, in the form of <vyre/opcodes.h>. The compiler may
// also give some public operations more operands or attributes than a client can:
//
// - LOAD and STORE take a last operand, a bool that must hold for the access to happen.
// - GROUP_REDUCE {op, count, stride} reduces each cluster of `count` threads, `stride` apart.
// - SHARED {length, 1} is not zeroed.
// - BARRIER {kind} orders shared memory only, within the group or within a subgroup.
// - REDUCE {op, first, end, n} reduces each n elements, and lays the results along axis `first`.
// - ATTENTION {scale, n, heads} has that many heads end to end along the axis of its queries. If n
//   is not 0, each n keys are attended to alone, which gives f32 [B, H * parts, S, E].
// - MATMUL {1} gives partial sums, which are never rounded.
// - CALL {body, 1} promises that the callee writes every element of its `out` buffers.
#define VYRE_INTERNAL_OPCODES(X)                                                                   \
    X(EXTENT, 192, "extent", K, 0, 0, constant) /* typed {cell} that no pipeline depends on */     \
    X(LOAD_WIDE, 193, "load_wide", K, 3, 3, internal)     /* (memory, index, condition) {lanes} */ \
    X(LANE, 194, "lane", K, 1, 1, internal)               /* (LOAD_WIDE) {lane} */                 \
    X(STORE_WIDE, 195, "store_wide", K, 6, 34, internal)  /* (memory, index, (x, condition)..) */  \
    X(SHUFFLE_XOR, 196, "shuffle_xor", K, 1, 1, internal) /* (x) {mask}, in full subgroups */      \
    X(WIDEN, 197, "widen", K, 1, 1, internal)     /* (u16) {f16 or bf16}: those bits, as an f32 */ \
    X(NARROW, 198, "narrow", K, 1, 1, internal)   /* (f32) {f16 or bf16}: rounded, as a u16 */     \
    X(PACK, 199, "pack", K, 2, 2, internal)       /* (low u16, high u16), as a u32 */              \
    X(FAIL_IF, 200, "fail_if", K, 3, 3, internal) /* (bool, u32 site of a CHECK, u64 index) */     \
    VYRE_PREPARED_OPCODES(X)                                                                       \
    VYRE_MATRIX_OPCODES(X)

// Operations of a prepared tensor program, which each have a kernel.
//
// - STATISTICS_OF (ATTENTION) gives that attention's statistics, from the same kernel.
// - FUSED_GRADIENT is ATTENTION_GRADIENT, with the result replaced by each row's dot product with
//   its gradient, as f32 [B, H, S, 1]. Operand 3 stands for the keys and the values, side by side.
// - DIRECT_CONVOLUTION is a CONVOLUTION's result 0 with channels last. It takes x [B, X.., C] and
//   w [K.., C / groups, O], and gives [B, Y.., O]. Its padding may be negative.
#define VYRE_PREPARED_OPCODES(X)                                      \
    X(STATISTICS_OF, 201, "statistics_of", T, 1, 1, statistics_of)    \
    X(FUSED_GRADIENT, 202, "fused_gradient", T, 7, 8, fused_gradient) \
    X(DIRECT_CONVOLUTION, 203, "direct_convolution", T, 2, 2, direct_convolution)

// Operations on a subgroup's cooperative matrices, which are square until a pass gives them the
// device's shapes. They load from and store to shared memory of u32s, with offsets and pitches that
// count units of 16 bytes.
//
// - MATRIX declares an f32 accumulator, which starts as zeros.
// - MATRIX_LOAD has {pitch, column major, type, use}, and MATRIX_STORE has {pitch}.
// - MATRIX_SCALE multiplies its first operand by its second, element by element.
//
// These two reach the elements that one thread holds, and need the target's fragment layouts:
//
// - MATRIX_ELEMENT {number} reads one of an accumulator's.
// - MATRIX_OF {type, use} makes a matrix of them: f32s, or u32s that each hold two 16-bit floats.
#define VYRE_MATRIX_OPCODES(X)                                                                  \
    X(MATRIX, 208, "matrix", K, 0, 0, internal)                                                 \
    X(MATRIX_LOAD, 209, "matrix_load", K, 2, 2, internal)   /* (memory, offset) */              \
    X(MATRIX_STORE, 210, "matrix_store", K, 3, 3, internal) /* (memory, offset, accumulator) */ \
    X(MATRIX_MUL_ADD, 211, "matrix_mul_add", K, 3, 3, internal) /* (accumulator, a, b) */       \
    X(MATRIX_SCALE, 212, "matrix_scale", K, 2, 2, internal)                                     \
    X(MATRIX_ELEMENT, 213, "matrix_element", K, 1, 1, internal)                                 \
    X(MATRIX_OF, 214, "matrix_of", K, 1, 16, internal)

#define VYRE_AS_ENUM(id, number, text, levels, least, most, rule) VYRE_OP_##id = (number),
enum { VYRE_INTERNAL_OPCODES(VYRE_AS_ENUM) VYRE_OP_LIMIT = 256 };
#undef VYRE_AS_ENUM

enum { VYRE_UNIT_BYTES = 16 }; // What the offsets and pitches of matrices count.
enum vyre_matrix_use { VYRE_MATRIX_A, VYRE_MATRIX_B, VYRE_MATRIX_ACCUMULATOR, VYRE_MATRIX_USES };
enum { VYRE_SHARED_BARRIER = 1, VYRE_SUBGROUP_BARRIER };

// What a pass may ask about an operation. An opcode's number means nothing but its identity.
enum vyre_trait {
    VYRE_TRAIT_INTERNAL = 1 << 0, // Only the compiler may make it.
    VYRE_TRAIT_TYPED = 1 << 1,  // It is given its type, instead of deriving one from its operands.
    VYRE_TRAIT_PURE = 1 << 2,   // In a kernel, equal operands give an equal result and no effect.
    VYRE_TRAIT_EFFECT = 1 << 3, // It must stay, and in its place, even if nothing uses its value.

    VYRE_TRAIT_ELEMENTWISE = 1 << 4,
    VYRE_TRAIT_COMMUTATIVE = 1 << 5, // The simplifier may swap its operands.
    VYRE_TRAIT_COMPARISON = 1 << 6,  // It gives a bool, whatever the type of its operands.
    VYRE_TRAIT_FLOAT_ONLY = 1 << 7,  // It takes only floats, so the literal in sqrt(2) is an f32.
    VYRE_TRAIT_COSTLY = 1 << 8,      // It takes a GPU several instructions.
    VYRE_TRAIT_NO_OVERFLOW = 1 << 9, // On a narrow integer held in 32 bits, it needs no wrapping.

    VYRE_TRAIT_PARAMETER = 1 << 10,
    VYRE_TRAIT_MEMORY = 1 << 11, // It declares something that can be indexed.
    VYRE_TRAIT_LOAD = 1 << 12,
    VYRE_TRAIT_STORE = 1 << 13,
    VYRE_TRAIT_ATOMIC = 1 << 14,

    VYRE_TRAIT_NESTING = 1 << 15, // It opens, divides or closes an `if` or a loop.
    VYRE_TRAIT_OPENER = 1 << 16,  // An END closes it.
    VYRE_TRAIT_LOOP = 1 << 17,
    VYRE_TRAIT_JUMP = 1 << 18, // It skips the rest of a loop's body, or of the kernel.

    VYRE_TRAIT_POSITION = 1 << 19,   // It reads one axis of the launch's grid, as global_id.x does.
    VYRE_TRAIT_SEES_GROUP = 1 << 20, // It can tell how a client's threads are divided into groups.
    VYRE_TRAIT_COLLECTIVE = 1 << 21, // The collectives pass may have to rewrite it for the device.
    VYRE_TRAIT_SUBGROUP = 1 << 22,   // It is public, and depends on which threads share a subgroup.
    VYRE_TRAIT_MATRIX = 1 << 23,     // It works on cooperative matrices.
    VYRE_TRAIT_MATRIX_ACCESS = 1 << 24, // It moves one to or from shared memory.

    VYRE_TRAIT_PRIMITIVE = 1 << 25,   // It is an array primitive, which text spells as ir.NAME().
    VYRE_TRAIT_VIEW = 1 << 26,        // Each of its elements is an element of its one operand.
    VYRE_TRAIT_UPDATE = 1 << 27,      // It is its first operand, with some elements changed.
    VYRE_TRAIT_CONTRACTION = 1 << 28, // It sums products of its operands' elements, as matmuls do.

    VYRE_TRAITS_ACCESS = VYRE_TRAIT_LOAD | VYRE_TRAIT_STORE | VYRE_TRAIT_ATOMIC,
    VYRE_TRAITS_BRANCH = VYRE_TRAIT_NESTING | VYRE_TRAIT_JUMP,
};

struct vyre_opcode_info {
    const char *name; // NULL if no operation has this number.
    uint32_t traits;
    uint8_t levels; // Bit `level` is set for each level that may use it.
    uint16_t least_operands, most_operands;
};
extern const struct vyre_opcode_info vyre_op_table[VYRE_OP_LIMIT];

// The rest take any number, even one from a client.

static inline const char *vyre_opcode_name(unsigned op) {
    return op < VYRE_OP_LIMIT ? vyre_op_table[op].name : NULL;
}

// Whether an operation has any of these traits.
static inline bool vyre_op_has(unsigned op, uint32_t traits) {
    return op < VYRE_OP_LIMIT && (vyre_op_table[op].traits & traits);
}

// Whether the operation exists, and a client may use it.
static inline bool vyre_is_public(unsigned op) {
    return vyre_opcode_name(op) && !vyre_op_has(op, VYRE_TRAIT_INTERNAL);
}

static inline bool vyre_is_elementwise(unsigned op) {
    return vyre_op_has(op, VYRE_TRAIT_ELEMENTWISE);
}

static inline bool vyre_is_loop(unsigned op) {
    return vyre_op_has(op, VYRE_TRAIT_LOOP);
}

static inline bool vyre_is_opener(unsigned op) {
    return vyre_op_has(op, VYRE_TRAIT_OPENER);
}

static inline bool vyre_is_atomic(unsigned op) {
    return vyre_op_has(op, VYRE_TRAIT_ATOMIC);
}

static inline bool vyre_is_view(unsigned op) {
    return vyre_op_has(op, VYRE_TRAIT_VIEW);
}
