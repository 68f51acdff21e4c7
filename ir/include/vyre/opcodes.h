// The one table of IR operations.
#ifndef VYRE_OPCODES_H
#define VYRE_OPCODES_H

// X(id, number, text, levels, least and most operands, rule). Numbers are part of the protocol.
// Levels are K(ernel), B(lock) and T(ensor). The comments give (operands) and {attributes}; an
// operation marked "typed" is told its type, and the others derive theirs.

// The same at every level. All operands have one shape.
#define VYRE_ELEMENTWISE_OPCODES(X)                                                    \
    X(NEG, 1, "neg", KBT, 1, 1, number)                                                \
    X(ABS, 2, "abs", KBT, 1, 1, number)                                                \
    X(SIGN, 3, "sign", KBT, 1, 1, number)                                              \
    X(SQRT, 4, "sqrt", KBT, 1, 1, real)                                                \
    X(RSQRT, 5, "rsqrt", KBT, 1, 1, real)                                              \
    X(RECIP, 6, "recip", KBT, 1, 1, real)                                              \
    X(EXP, 7, "exp", KBT, 1, 1, real)                                                  \
    X(EXP2, 8, "exp2", KBT, 1, 1, real)                                                \
    X(LOG, 9, "log", KBT, 1, 1, real)                                                  \
    X(LOG2, 10, "log2", KBT, 1, 1, real)                                               \
    X(SIN, 11, "sin", KBT, 1, 1, real)                                                 \
    X(COS, 12, "cos", KBT, 1, 1, real)                                                 \
    X(TANH, 13, "tanh", KBT, 1, 1, real)                                               \
    X(ERF, 14, "erf", KBT, 1, 1, real)                                                 \
    X(FLOOR, 15, "floor", KBT, 1, 1, real)                                             \
    X(CEIL, 16, "ceil", KBT, 1, 1, real)                                               \
    X(ROUND, 17, "round", KBT, 1, 1, real)                                             \
    X(NOT, 18, "not", KBT, 1, 1, logical)                                              \
    X(POPCOUNT, 19, "popcount", KBT, 1, 1, integer)                                    \
    X(CLZ, 20, "clz", KBT, 1, 1, integer)                                              \
    X(ADD, 21, "add", KBT, 2, 2, number)                                               \
    X(SUB, 22, "sub", KBT, 2, 2, number)                                               \
    X(MUL, 23, "mul", KBT, 2, 2, number)                                               \
    X(DIV, 24, "div", KBT, 2, 2, number)                                               \
    X(REM, 25, "rem", KBT, 2, 2, number)                                               \
    X(POW, 26, "pow", KBT, 2, 2, number)                                               \
    X(MINIMUM, 27, "minimum", KBT, 2, 2, any)                                          \
    X(MAXIMUM, 28, "maximum", KBT, 2, 2, any)                                          \
    X(FMIN, 29, "fmin", KBT, 2, 2, number)                                             \
    X(FMAX, 30, "fmax", KBT, 2, 2, number)                                             \
    X(EQ, 31, "eq", KBT, 2, 2, compare)                                                \
    X(NE, 32, "ne", KBT, 2, 2, compare)                                                \
    X(LT, 33, "lt", KBT, 2, 2, compare)                                                \
    X(LE, 34, "le", KBT, 2, 2, compare)                                                \
    X(GT, 35, "gt", KBT, 2, 2, compare)                                                \
    X(GE, 36, "ge", KBT, 2, 2, compare)                                                \
    X(AND, 37, "and", KBT, 2, 2, logical)                                              \
    X(OR, 38, "or", KBT, 2, 2, logical)                                                \
    X(XOR, 39, "xor", KBT, 2, 2, logical)                                              \
    X(SHL, 40, "shl", KBT, 2, 2, integer)                                              \
    X(SHR, 41, "shr", KBT, 2, 2, integer)                                              \
    X(MUL_HIGH, 42, "mul_high", KBT, 2, 2, word) /* The upper half of a u32 product */ \
    X(FMA, 43, "fma", KBT, 3, 3, number)                                               \
    X(WHERE, 44, "where", KBT, 3, 3, where)                                            \
    X(CAST, 45, "cast", KBT, 1, 1, cast)          /* typed */                          \
    X(BITCAST, 46, "bitcast", KBT, 1, 1, bitcast) /* typed */

#define VYRE_PARAMETER_OPCODES(X)                                           \
    X(CONST, 64, "const", KBT, 0, 0, constant) /* typed {cell} */           \
    X(BUFFER, 65, "buffer", KBT, 0, 0, buffer) /* typed {access, dims..} */ \
    X(SCALAR, 66, "scalar", KBT, 0, 0, scalar) /* typed {[default cell]} */

// A value can be used until the ELSE or END of the construct that it was made in.
#define VYRE_CONTROL_OPCODES(X)                                                             \
    X(VAR, 80, "var", KB, 1, 1, var) /* (first value) */                                    \
    X(GET, 81, "get", KB, 1, 1, get) /* (var) */                                            \
    X(SET, 82, "set", KB, 2, 2, set) /* (var, value) */                                     \
    X(IF, 83, "if", KB, 1, 1, condition)                                                    \
    X(ELSE, 84, "else", KB, 0, 0, marker)                                                   \
    X(FOR, 85, "for", KB, 3, 3, range)    /* (start, stop, step); its value is the index */ \
    X(LOOP, 86, "loop", KB, 0, 0, marker) /* Repeats until a BREAK */                       \
    X(END, 87, "end", KB, 0, 0, marker)                                                     \
    X(BREAK, 88, "break", KB, 0, 0, marker)                                                 \
    X(CONTINUE, 89, "continue", KB, 0, 0, marker)                                           \
    X(RETURN, 90, "return", KB, 0, 0, marker)

// "memory" is a BUFFER, SHARED or ARRAY; "op" is the elementwise opcode that combines two values.
#define VYRE_KERNEL_OPCODES(X)                                                                   \
    X(GLOBAL_ID, 96, "global_id", K, 0, 0, position)      /* {axis} */                           \
    X(LOCAL_ID, 97, "local_id", K, 0, 0, position)        /* {axis} */                           \
    X(GROUP_ID, 98, "group_id", KB, 0, 0, position)       /* {axis} */                           \
    X(GROUP_COUNT, 99, "group_count", KB, 0, 0, position) /* {axis} */                           \
    X(SHARED, 100, "shared", K, 0, 0, array)              /* typed {length} */                   \
    X(ARRAY, 101, "array", K, 0, 0, array)                /* typed {length} */                   \
    X(LOAD, 102, "load", KB, 2, 3, load)                  /* (memory, index) */                  \
    X(STORE, 103, "store", KB, 3, 4, store)               /* (memory, index, x) */               \
    X(ATOMIC, 104, "atomic", K, 3, 3, atomic)             /* (memory, index, x) {op} */          \
    X(EXCHANGE, 105, "atomic_exchange", K, 3, 3, atomic)  /* (memory, index, x) */               \
    X(COMPARE_EXCHANGE, 106, "atomic_compare_exchange", K, 4, 4, atomic) /* (.., expected, x) */ \
    X(BARRIER, 107, "barrier", K, 0, 0, marker)                                                  \
    X(GROUP_REDUCE, 108, "group_reduce", K, 1, 1, collective) /* (x) {op} */                     \
    X(SUBGROUP_SIZE, 109, "subgroup_size", K, 0, 0, lane)                                        \
    X(SUBGROUP_LANE, 110, "subgroup_lane", K, 0, 0, lane)                                        \
    X(SUBGROUP_REDUCE, 111, "subgroup_reduce", K, 1, 1, collective) /* (x) {op} */               \
    X(SUBGROUP_BALLOT, 112, "subgroup_ballot", K, 1, 1, ballot)     /* (bool), as a u64 */       \
    X(SUBGROUP_SHUFFLE, 113, "subgroup_shuffle", K, 2, 2, shuffle)  /* (x, u32 lane) */

// ATTENTION is softmax(scale * q @ k' + mask) @ v, for q [B, H, S, D], k [B, G, T, D], v [B, G, T,
// E], i32 offsets [B] and a mask [B, H, S, T], with the scale as an f32's cell. G divides H. Query
// i sees the keys up to i + offset, and gives 0 if it sees none.
//
// ATTENTION_STATISTICS takes the same, and gives f32 [B, H, S, 2]: each query's greatest score, and
// the sum of exp(score - greatest), or two zeros if it sees no key. It has no gradient.
//
// ATTENTION_GRADIENT gives the gradient of operand 0, 1 or 2. After the attention's operands come
// its statistics, its result, and that result's gradient. Its own gradient holds only if those
// statistics and that result are the true ones.
//
// CONVOLUTION relates y [B, O, Y..], x [B, C, X..] and w [O, C / groups, K..], which have 1 to 3
// spatial axes. Element j of y, tap k of w and element j * stride + k * dilation - padding of x
// belong together. One of the three arrays, numbered in that order, is the result, and has the
// given lengths. It is the sum of the products of the other two, which are the operands. So result
// 0 is the usual convolution, and results 1 and 2 are its gradients.
//
// CHECK fails the job if any element of `holds` is false. Its index and attributes only serve the
// error, which names the element of `index` at such a place, and the values that are allowed.
#define VYRE_ARRAY_OPCODES(X)                                                                     \
    X(BLOCK_LOAD, 128, "block_load", B, 3, 3, block_load)    /* (buffer, offset, stride) {n} */   \
    X(BLOCK_STORE, 129, "block_store", B, 4, 4, block_store) /* (buffer, offset, stride, x) */    \
    X(IOTA, 130, "iota", BT, 0, 0, iota)                     /* typed {axis, dims..} */           \
    X(BROADCAST, 131, "broadcast", BT, 1, 1, broadcast)      /* {dims..} */                       \
    X(REDUCE, 132, "reduce", BT, 1, 1, reduce)               /* {op, first axis, end axis} */     \
    X(RESHAPE, 133, "reshape", T, 1, 1, reshape)             /* {dims..} */                       \
    X(TRANSPOSE, 134, "transpose", T, 1, 1, transpose)       /* {axes..} */                       \
    X(SLICE, 135, "slice", T, 1, 1, slice)                   /* {(start, step, count)..} */       \
    X(PAD, 136, "pad", T, 2, 2, pad)          /* (x, value) {(before, after, between)..} */       \
    X(CONCAT, 137, "concat", T, 2, 2, concat) /* {axis} */                                        \
    X(UPDATE_SLICE, 138, "update_slice", T, 2, 10, update_slice) /* (x, update, starts..) */      \
    X(GATHER, 139, "gather", T, 2, 2, gather)                    /* (x, index) {axis} */          \
    X(SCATTER_ADD, 140, "scatter_add", T, 3, 3, scatter)         /* (x, index, update) {axis} */  \
    X(CUMSUM, 141, "cumsum", T, 1, 1, cumsum)                    /* {axis, exclusive, reverse} */ \
    X(SORT, 142, "sort", T, 1, 1, sort)       /* {axis, descending}: values, then i32 indices */  \
    X(MATMUL, 143, "matmul", T, 2, 2, matmul) /* ([.., M, K], [.., K, N]) */                      \
    X(ATTENTION, 161, "attention", T, 4, 5, attention) /* (q, k, v, offsets[, mask]) {scale} */   \
    X(ATTENTION_STATISTICS, 163, "attention_statistics", T, 4, 5, attention_statistics)           \
    X(ATTENTION_GRADIENT, 164, "attention_gradient", T, 7, 8,                                     \
      attention_gradient) /* {scale, operand} */                                                  \
    /* {result, groups, (stride, dilation, padding, length)..} */                                 \
    X(CONVOLUTION, 165, "convolution", T, 2, 2, convolution)                                      \
    X(DETACH, 144, "detach", T, 1, 1, any)    /* x, with no gradient */                           \
    X(CALL, 145, "call", T, 0, 4096, call)    /* (each parameter) {body[, 1: fills]} */           \
    X(RESULT, 146, "result", T, 1, 1, result) /* (SORT or CALL) {result, or parameter} */         \
    X(REPEAT_IF, 160, "repeat_if", T, 1, 1, condition)                                            \
    X(CHECK, 162, "check", T, 1, 2, check)    /* (holds[, index]) {[least, most[, also]]} */      \
    X(ASSIGN, 147, "assign", T, 2, 2, assign) /* (buffer, x) */

#define VYRE_OPCODES(X)         \
    VYRE_ELEMENTWISE_OPCODES(X) \
    VYRE_PARAMETER_OPCODES(X)   \
    VYRE_CONTROL_OPCODES(X)     \
    VYRE_KERNEL_OPCODES(X)      \
    VYRE_ARRAY_OPCODES(X)

typedef enum vyre_opcode {
    VYRE_OP_NONE = 0,
#define VYRE_AS_ENUM(id, number, text, levels, least, most, rule) VYRE_OP_##id = (number),
    VYRE_OPCODES(VYRE_AS_ENUM)
#undef VYRE_AS_ENUM
} vyre_opcode;

#endif
