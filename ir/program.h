// What a program is made of: a table of bodies, each a flat array of instructions.
#pragma once

#include "ir/base/arena.h"

#include <vyre/builder.h>

// Operations that only the compiler may make. For it, some others take more:
// - LOAD and STORE, a last operand: a bool that must hold for the access to happen;
// - GROUP_REDUCE, {op, count, stride}: over each set of `count` threads that lie `stride` apart;
// - SHARED, {length, 1}: it is not zeroed;
// - BARRIER, {kind}: it orders shared memory only, in the group or in a subgroup;
// - REDUCE, {op, first, end, n}: each n in turn are reduced, and the results lie along `first`;
// - ATTENTION, {.., n}: each n keys in turn give a row of sums, then their peak and their weight;
// - CALL, {body, 1}: the callee writes all of its `out` buffers.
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
    VYRE_MATRIX_OPCODES(X)

// On a subgroup's cooperative matrices, which are square. Their memory is shared u32s, and places
// in it are counted in units of 16 bytes.
//
// - MATRIX is a variable for f32 sums, which start at 0.
// - MATRIX_LOAD has {pitch, by columns, type, use}, and MATRIX_STORE {pitch, type}.
// - MATRIX_COMBINE updates its first operand with {ADD or MUL} of both, element by element, or
//   copies the second if it has no attribute.
// - MATRIX_EXCESS is the greatest of 0 and x * scale - peaks, over this thread's elements, and
//   MATRIX_WEIGH sets x to 2 to the power of that difference.
#define VYRE_MATRIX_OPCODES(X)                                                                    \
    X(MATRIX, 208, "matrix", K, 0, 0, internal)                                                   \
    X(MATRIX_LOAD, 209, "matrix_load", K, 2, 2, internal)   /* (memory, place) */                 \
    X(MATRIX_STORE, 210, "matrix_store", K, 3, 3, internal) /* (memory, place, sums) */           \
    X(MATRIX_ADD_PRODUCT, 211, "matrix_add_product", K, 3, 3, internal) /* (sums, left, right) */ \
    X(MATRIX_COMBINE, 212, "matrix_combine", K, 2, 2, internal)                                   \
    X(MATRIX_EXCESS, 213, "matrix_excess", K, 3, 3, internal) /* (x, scale, peaks) */             \
    X(MATRIX_WEIGH, 214, "matrix_weigh", K, 3, 3, internal)   /* (x, scale, peaks) */

enum vyre_matrix_use { VYRE_LEFT_FACTOR, VYRE_RIGHT_FACTOR, VYRE_SUMS };
enum { VYRE_SHARED_BARRIER = 1, VYRE_SUBGROUP_BARRIER };

#define VYRE_AS_ENUM(id, number, text, levels, least, most, rule) VYRE_OP_##id = (number),
enum { VYRE_INTERNAL_OPCODES(VYRE_AS_ENUM) VYRE_OP_FIRST_INTERNAL = 192, VYRE_OP_LIMIT = 256 };
#undef VYRE_AS_ENUM

// The name in the table, or NULL if there is no such operation.
const char *vyre_opcode_name(unsigned op);

static inline bool vyre_is_elementwise(unsigned op) {
    return op > VYRE_OP_NONE && op < VYRE_OP_CONST;
}

static inline bool vyre_is_written(int64_t access) {
    return access == VYRE_OUT || access == VYRE_INOUT;
}

static inline bool vyre_is_loop(unsigned op) {
    return op == VYRE_OP_FOR || op == VYRE_OP_LOOP;
}

// Whether an END closes it.
static inline bool vyre_is_opener(unsigned op) {
    return op == VYRE_OP_IF || vyre_is_loop(op);
}

// Whether it opens, divides, closes or leaves a construct.
static inline bool vyre_is_branch(unsigned op) {
    return op >= VYRE_OP_IF && op <= VYRE_OP_RETURN;
}

static inline bool vyre_is_atomic(unsigned op) {
    return op == VYRE_OP_ATOMIC || op == VYRE_OP_EXCHANGE || op == VYRE_OP_COMPARE_EXCHANGE;
}

static inline bool vyre_is_matrix_op(unsigned op) {
    return op >= VYRE_OP_MATRIX && op <= VYRE_OP_MATRIX_WEIGH;
}

static inline bool vyre_is_matrix_access(unsigned op) {
    return op == VYRE_OP_MATRIX_LOAD || op == VYRE_OP_MATRIX_STORE;
}

struct vyre_instr {
    uint16_t op;
    vyre_type type; // Of the result, or of the elements of memory. VYRE_VOID if it has none.
    uint32_t label; // Into the program's labels.
    uint16_t arg_count, attr_count;
    const vyre_value *args; // Earlier instructions. Only a CALL may have VYRE_NO_VALUE.
    const int64_t *attrs;
    const struct vyre_shape *shape; // Never NULL. Memory has its declared shape.
    const char *name;               // Or NULL.
};

struct vyre_body {
    const char *name;
    vyre_level level;
    uint32_t group[3];  // Threads in a kernel's group; otherwise ones.
    uint32_t groups[3]; // In the launch of a kernel or block; otherwise ones.

    struct vyre_instr *instrs; // The first is a placeholder, which VYRE_NO_VALUE names.
    uint32_t count;
    // How deep its calls of tensor bodies go, and how many instructions they come to in all.
    uint32_t call_depth, called_count;
    bool has_checks; // It or a body that it calls has a CHECK.

    // In order of declaration, derived from the BUFFER and SCALAR instructions.
    struct vyre_param *params;
    vyre_value *param_values;
    uint32_t param_count;
};

// Of a body's `group` or `groups`.
static inline uint32_t vyre_volume(const uint32_t sizes[3]) {
    return sizes[0] * sizes[1] * sizes[2];
}

struct vyre_program {
    struct vyre_arena arena;  // Holds everything here.
    struct vyre_body *bodies; // Each may call those before it. The last is the entry.
    uint32_t body_count;
    struct vyre_label *labels; // The first is empty.
    uint32_t label_count;
};

static inline const struct vyre_body *vyre_entry(const vyre_program *program) {
    return &program->bodies[program->body_count - 1];
}

// One body and those that it may call, borrowed from `program`.
static inline vyre_program vyre_subprogram(const vyre_program *program, int64_t body) {
    return (vyre_program){.bodies = program->bodies,
                          .body_count = (uint32_t)body + 1,
                          .labels = program->labels,
                          .label_count = program->label_count};
}

// Both return false if memory ran out. A copy keeps its label numbers.
bool vyre_body_copy(struct vyre_arena *arena, const struct vyre_body *from, struct vyre_body *to);
bool vyre_body_list_params(struct vyre_arena *arena, struct vyre_body *body);

// Adds a program's bodies to a tensor builder's table, and gives the number of its entry, for CALL
// to name. Bodies are numbered from 0 as they are added.
uint32_t vyre_add_body(vyre_builder *b, const vyre_program *callee);

// For a decoder, whose bodies share one table. The first lends the table of `outer` to the builder
// of its next body, and the second adds that body alone.
void vyre_lend_bodies(const vyre_builder *outer, vyre_builder *inner);
void vyre_add_entry(vyre_builder *b, const vyre_program *callee);

// An instruction made so far, for a transformation that appends to a builder. `x` is no literal.
// The pointer lasts until the next instruction is added; what it points to lasts with the builder.
const struct vyre_instr *vyre_instr_of(const vyre_builder *b, vyre_value x);
uint32_t vyre_instr_count(const vyre_builder *b);
struct vyre_label vyre_label_of(const vyre_builder *b, vyre_value x);
