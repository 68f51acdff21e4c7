// Builds programs, at any of the three levels, one instruction at a time.
//
// A builder checks each instruction as it comes and keeps its first error. After that, calls do
// nothing and give VYRE_NO_VALUE, so a caller checks once, at vyre_builder_finish(). They treat a
// NULL builder as one that ran out of memory. A builder belongs to one thread at a time.
#ifndef VYRE_BUILDER_H
#define VYRE_BUILDER_H

#include <vyre/opcodes.h>
#include <vyre/program.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vyre_builder vyre_builder;

// Names a result within one builder.
typedef uint32_t vyre_value;
#define VYRE_NO_VALUE ((vyre_value)0)

// The name is copied, here and wherever a builder takes one.
VYRE_API vyre_builder *vyre_builder_create(vyre_level level, const char *name);
// Destroys the builder, whether or not it succeeds.
VYRE_API vyre_status vyre_builder_finish(vyre_builder *b, vyre_program **out,
                                         struct vyre_error *error);
VYRE_API void vyre_builder_destroy(vyre_builder *b);

// The first error, or NULL if there has been none.
VYRE_API const struct vyre_error *vyre_builder_error(const vyre_builder *b);
// Records an error of the caller's own, unless there is one already. Gives VYRE_NO_VALUE.
VYRE_API vyre_value vyre_refuse(vyre_builder *b, vyre_status code, const char *fix,
                                const char *cause, ...) __attribute__((format(printf, 4, 5)));

VYRE_API vyre_level vyre_level_of(const vyre_builder *b);
VYRE_API vyre_type vyre_type_of(const vyre_builder *b, vyre_value x);
// Never NULL. It lasts as long as the builder.
VYRE_API const struct vyre_shape *vyre_shape_of(const vyre_builder *b, vyre_value x);

// Says which library op (or NULL) and which place in the source (or 0) make the instructions that
// follow, for errors and explanations.
struct vyre_label {
    const char *op;
    unsigned line, column;
};
// Returns the label that it replaces, for the caller to put back.
VYRE_API struct vyre_label vyre_set_label(vyre_builder *b, struct vyre_label label);
// Gives a value a name for errors to use, unless it has one. Returns x.
VYRE_API vyre_value vyre_name(vyre_builder *b, vyre_value x, const char *name);

// Any instruction, exactly as <vyre/opcodes.h> describes it. The calls below are all shorthand.
struct vyre_operation {
    vyre_opcode op;
    vyre_type type; // Read only for a typed operation.
    const vyre_value *operands;
    size_t operand_count;
    const int64_t *attributes;
    size_t attribute_count;
    const char *name; // Needed for a parameter.
};
VYRE_API vyre_value vyre_emit(vyre_builder *b, const struct vyre_operation *operation);

// --- Parameters and constants

VYRE_API vyre_value vyre_param_buffer(vyre_builder *b, const char *name, vyre_access access,
                                      vyre_type type, const struct vyre_shape *shape);
// `fallback` is the default, or NULL for none.
VYRE_API vyre_value vyre_param_scalar(vyre_builder *b, const char *name, vyre_type type,
                                      const vyre_cell *fallback);

VYRE_API vyre_value vyre_const(vyre_builder *b, vyre_type type, vyre_cell cell);
// Literals take the type that their context needs. With none, an integer is u32 (i32 if negative;
// 64 bits if it needs them) and a decimal is f32. One that does not fit its type is refused.
VYRE_API vyre_value vyre_int(vyre_builder *b, int64_t value);
VYRE_API vyre_value vyre_uint(vyre_builder *b, uint64_t value);
VYRE_API vyre_value vyre_float(vyre_builder *b, double value);
VYRE_API bool vyre_is_literal(vyre_value x);
// A literal as a constant of `type` (VYRE_VOID for its own). Any other value is returned as it is.
VYRE_API vyre_value vyre_settle(vyre_builder *b, vyre_value x, vyre_type type);
// Whether x is a literal or a constant; if so, stores its value as one of vyre_type_of(x).
VYRE_API bool vyre_const_value(const vyre_builder *b, vyre_value x, vyre_cell *cell);

// --- Elementwise operations. Operands broadcast as in NumPy.

VYRE_API vyre_value vyre_unary(vyre_builder *b, vyre_opcode op, vyre_value x);
VYRE_API vyre_value vyre_binary(vyre_builder *b, vyre_opcode op, vyre_value x, vyre_value y);
VYRE_API vyre_value vyre_fma(vyre_builder *b, vyre_value x, vyre_value y, vyre_value z);
VYRE_API vyre_value vyre_where(vyre_builder *b, vyre_value condition, vyre_value x, vyre_value y);
// A cast to a 16-bit float rounds, even from the same type.
VYRE_API vyre_value vyre_cast(vyre_builder *b, vyre_type type, vyre_value x);
VYRE_API vyre_value vyre_bitcast(vyre_builder *b, vyre_type type, vyre_value x);

// vyre_neg(b, x), vyre_exp(b, x) and so on; vyre_add(b, x, y), vyre_lt(b, x, y) and so on.
// clang-format off
#define VYRE_UNARY_CALLS(X)                                                                       \
    X(neg, NEG) X(abs, ABS) X(sign, SIGN) X(sqrt, SQRT) X(rsqrt, RSQRT) X(recip, RECIP)           \
    X(exp, EXP) X(exp2, EXP2) X(log, LOG) X(log2, LOG2) X(sin, SIN) X(cos, COS) X(tanh, TANH)     \
    X(erf, ERF) X(floor, FLOOR) X(ceil, CEIL) X(round, ROUND) X(not, NOT) X(popcount, POPCOUNT)   \
    X(clz, CLZ)
#define VYRE_BINARY_CALLS(X)                                                                      \
    X(add, ADD) X(sub, SUB) X(mul, MUL) X(div, DIV) X(rem, REM) X(pow, POW) X(minimum, MINIMUM)   \
    X(maximum, MAXIMUM) X(fmin, FMIN) X(fmax, FMAX) X(eq, EQ) X(ne, NE) X(lt, LT) X(le, LE)       \
    X(gt, GT) X(ge, GE) X(and, AND) X(or, OR) X(xor, XOR) X(shl, SHL) X(shr, SHR)                 \
    X(mul_high, MUL_HIGH)
// clang-format on
#define VYRE_AS_UNARY(name, id)                                           \
    static inline vyre_value vyre_##name(vyre_builder *b, vyre_value x) { \
        return vyre_unary(b, VYRE_OP_##id, x);                            \
    }
#define VYRE_AS_BINARY(name, id)                                                        \
    static inline vyre_value vyre_##name(vyre_builder *b, vyre_value x, vyre_value y) { \
        return vyre_binary(b, VYRE_OP_##id, x, y);                                      \
    }
VYRE_UNARY_CALLS(VYRE_AS_UNARY)
VYRE_BINARY_CALLS(VYRE_AS_BINARY)
#undef VYRE_AS_UNARY
#undef VYRE_AS_BINARY

// --- Kernels and blocks

// Threads in a kernel's group: 64 by default.
VYRE_API void vyre_set_group(vyre_builder *b, int64_t x, int64_t y, int64_t z);
// The size of the launch. A kernel with neither has a thread for each element of its largest
// written buffer. Threads are rounded up to whole groups.
VYRE_API void vyre_set_groups(vyre_builder *b, int64_t x, int64_t y, int64_t z);
VYRE_API void vyre_set_threads(vyre_builder *b, int64_t x, int64_t y, int64_t z);

VYRE_API vyre_value vyre_global_id(vyre_builder *b, int axis);
VYRE_API vyre_value vyre_local_id(vyre_builder *b, int axis);
VYRE_API vyre_value vyre_group_id(vyre_builder *b, int axis);
VYRE_API vyre_value vyre_group_count(vyre_builder *b, int axis);

VYRE_API vyre_value vyre_var(vyre_builder *b, vyre_value first);
VYRE_API vyre_value vyre_get(vyre_builder *b, vyre_value var);
VYRE_API void vyre_set(vyre_builder *b, vyre_value var, vyre_value x);

VYRE_API void vyre_if(vyre_builder *b, vyre_value condition);
VYRE_API void vyre_else(vyre_builder *b);
// Gives the index. It counts from start toward stop, which it never reaches or wraps past: upward
// for a positive step and downward for a negative one. A step of 0 makes no turn.
VYRE_API vyre_value vyre_for(vyre_builder *b, vyre_value start, vyre_value stop, vyre_value step);
VYRE_API void vyre_loop(vyre_builder *b);
VYRE_API void vyre_end(vyre_builder *b); // Closes an if, a for or a loop.
VYRE_API void vyre_break(vyre_builder *b);
VYRE_API void vyre_break_unless(vyre_builder *b, vyre_value condition);
VYRE_API void vyre_continue(vyre_builder *b);
VYRE_API void vyre_return(vyre_builder *b);

// Shared memory is zero when its group starts; an array is zeroed each time that it is declared.
VYRE_API vyre_value vyre_shared(vyre_builder *b, vyre_type type, int64_t length);
VYRE_API vyre_value vyre_array(vyre_builder *b, vyre_type type, int64_t length);
VYRE_API vyre_value vyre_load(vyre_builder *b, vyre_value memory, vyre_value index);
VYRE_API void vyre_store(vyre_builder *b, vyre_value memory, vyre_value index, vyre_value x);
// `op` is ADD (integers and f32), MINIMUM, MAXIMUM, AND, OR or XOR. These give the old value.
VYRE_API vyre_value vyre_atomic(vyre_builder *b, vyre_opcode op, vyre_value memory,
                                vyre_value index, vyre_value x);
VYRE_API vyre_value vyre_atomic_exchange(vyre_builder *b, vyre_value memory, vyre_value index,
                                         vyre_value x);
VYRE_API vyre_value vyre_atomic_compare_exchange(vyre_builder *b, vyre_value memory,
                                                 vyre_value index, vyre_value expected,
                                                 vyre_value x);

// Orders a group's accesses to shared memory and to buffers.
VYRE_API void vyre_barrier(vyre_builder *b);
// `op` is ADD, MUL, MINIMUM or MAXIMUM, in these and in vyre_reduce().
VYRE_API vyre_value vyre_group_reduce(vyre_builder *b, vyre_opcode op, vyre_value x);
// Subgroup operations take in the lanes that reach them together. The size is a power of two from
// 1 to 64. A shuffle takes its lane modulo the size, and gives 0 from a lane that takes no part.
VYRE_API vyre_value vyre_subgroup_size(vyre_builder *b);
VYRE_API vyre_value vyre_subgroup_lane(vyre_builder *b);
VYRE_API vyre_value vyre_subgroup_reduce(vyre_builder *b, vyre_opcode op, vyre_value x);
VYRE_API vyre_value vyre_subgroup_ballot(vyre_builder *b, vyre_value condition);
VYRE_API vyre_value vyre_subgroup_shuffle(vyre_builder *b, vyre_value x, vyre_value lane);

// Element i is at offset + i * stride, computed in the type that those two share. Where a store
// meets one element twice, the later wins.
VYRE_API vyre_value vyre_block_load(vyre_builder *b, vyre_value buffer, vyre_value offset,
                                    int64_t length, vyre_value stride);
VYRE_API void vyre_block_store(vyre_builder *b, vyre_value buffer, vyre_value offset,
                               int64_t length, vyre_value stride, vyre_value x);

// --- Arrays: the primitives under <vyre/ops.h>. Negative axes count from the end.

// The axis of x as a number from 0. If it has no such axis, the builder fails and this gives 0.
VYRE_API int vyre_axis(vyre_builder *b, vyre_value x, int64_t axis);

VYRE_API vyre_value vyre_iota(vyre_builder *b, vyre_type type, const struct vyre_shape *shape,
                              int axis);
VYRE_API vyre_value vyre_broadcast(vyre_builder *b, vyre_value x, const struct vyre_shape *shape);
// Bit i of `axes` reduces axis i, which stays with a length of 1. In a block the result is a
// scalar. MINIMUM and MAXIMUM refuse an empty axis.
VYRE_API vyre_value vyre_reduce(vyre_builder *b, vyre_opcode op, vyre_value x, unsigned axes);
// One dimension may be -1.
VYRE_API vyre_value vyre_reshape(vyre_builder *b, vyre_value x, const struct vyre_shape *shape);
// The result's axis i is axes[i] of x. NULL reverses them.
VYRE_API vyre_value vyre_transpose(vyre_builder *b, vyre_value x, const int *axes);

// Elements start, start + step and so on, all of which must exist.
struct vyre_stride {
    int64_t start, step, count;
};
VYRE_API vyre_value vyre_slice(vyre_builder *b, vyre_value x, const struct vyre_stride *each_axis);
// How many copies of the value go before, after and between the elements.
struct vyre_padding {
    int64_t before, after, between;
};
VYRE_API vyre_value vyre_pad(vyre_builder *b, vyre_value x, const struct vyre_padding *each_axis,
                             vyre_value value);
VYRE_API vyre_value vyre_concat(vyre_builder *b, vyre_value x, vyre_value y, int axis);
// Each start is a single integer, which may be computed. What falls outside x is dropped.
VYRE_API vyre_value vyre_update_slice(vyre_builder *b, vyre_value x, vyre_value update,
                                      const vyre_value *each_start);
// As numpy.take and its transpose. An index that is negative or too large reads 0, or is dropped.
VYRE_API vyre_value vyre_take(vyre_builder *b, vyre_value x, vyre_value index, int axis);
VYRE_API vyre_value vyre_add_at(vyre_builder *b, vyre_value x, vyre_value index, vyre_value update,
                                int axis);
VYRE_API vyre_value vyre_cumsum(vyre_builder *b, vyre_value x, int axis, bool exclusive,
                                bool reverse);
// Stable, with NaN largest. `indices` may be NULL; they are i32.
VYRE_API vyre_value vyre_sort(vyre_builder *b, vyre_value x, int axis, bool descending,
                              vyre_value *indices);
// As numpy.matmul. 16-bit operands are rounded first, and their products are summed in f32.
VYRE_API vyre_value vyre_matmul(vyre_builder *b, vyre_value x, vyre_value y);
VYRE_API vyre_value vyre_detach(vyre_builder *b, vyre_value x);

// Runs a program of any level, which is copied, as one step. `arguments` has an entry for each of
// its parameters: an array of that type and number of elements, a single value for a scalar, or
// VYRE_NO_VALUE for a scalar's default or an `out` buffer that starts as zeros. Nothing changes in
// place: what a written buffer holds afterwards is vyre_result() of its parameter's number.
VYRE_API vyre_value vyre_call(vyre_builder *b, const vyre_program *callee,
                              const vyre_value *arguments);
// The same, for a callee that writes every element of each `out` buffer that has no argument. Those
// are not cleared first, so an element that it leaves is unspecified, but holds nobody else's data.
VYRE_API vyre_value vyre_call_filling(vyre_builder *b, const vyre_program *callee,
                                      const vyre_value *arguments);
VYRE_API vyre_value vyre_result(vyre_builder *b, vyre_value call, size_t index);

// Stores x, broadcast if need be, when the program ends. The last assignment to a buffer wins.
VYRE_API void vyre_assign(vyre_builder *b, vyre_value buffer, vyre_value x);
// Declares an `out` parameter with the type and shape of x, and assigns x to it.
VYRE_API void vyre_output(vyre_builder *b, const char *name, vyre_value x);
// If any such condition, a single bool, holds, the program runs again once it has ended, on what it
// has assigned. To repeat only a part of a program, make that part a program and call it.
VYRE_API void vyre_repeat_if(vyre_builder *b, vyre_value condition);

// Fails the job with VYRE_E_CHECK if any element of a bool array is false, whatever else the
// program uses. The error names the current label. The job is not cut short, so a check does not
// keep anything from being written.
VYRE_API void vyre_check(vyre_builder *b, vyre_value condition);
// Likewise with VYRE_E_INDEX, unless each integer is from `least` to `most`, or is `*also`, which
// may be NULL. Gives which of them are.
VYRE_API vyre_value vyre_check_range(vyre_builder *b, vyre_value index, int64_t least, int64_t most,
                                     const int64_t *also);
// Checks indices of any integer type into an axis, and gives them as i32 counted from its start. If
// `from_end`, negative ones count from its end. A bad one gives `length`, which no write lands at.
VYRE_API vyre_value vyre_check_index(vyre_builder *b, vyre_value index, int64_t length,
                                     bool from_end);

#ifdef __cplusplus
}
#endif

#include <vyre/operands.h>
#endif
