// Makes the builder's calls refuse a plain number for an operand: see <vyre/arguments.h>.
#ifndef VYRE_OPERANDS_H
#define VYRE_OPERANDS_H

#include <vyre/builder.h>

#ifdef VYRE_CHECKS_ARGUMENTS

static inline vyre_value vyre_checked_const(vyre_builder *b, vyre_type type, vyre_cell cell,
                                            bool is_signed) {
    if (vyre_type_is_float(type) && vyre_is_plain_number(cell, is_signed))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Make the cell with vyre_cell_from_double().",
                           "vyre_const() was given an integer for the bits of an %s",
                           vyre_type_name(type));
    return vyre_const(b, type, cell);
}

#define vyre_const(b, type, ...) \
    vyre_checked_const(b, type, VYRE_INTEGER(__VA_ARGS__), VYRE_IS_SIGNED(__VA_ARGS__))
#define vyre_int(b, ...) vyre_int(b, VYRE_INTEGER(__VA_ARGS__))
#define vyre_uint(b, ...) vyre_uint(b, VYRE_INTEGER(__VA_ARGS__))

#define vyre_neg(b, x) vyre_neg(b, VYRE_VALUE(x))
#define vyre_abs(b, x) vyre_abs(b, VYRE_VALUE(x))
#define vyre_sign(b, x) vyre_sign(b, VYRE_VALUE(x))
#define vyre_sqrt(b, x) vyre_sqrt(b, VYRE_VALUE(x))
#define vyre_rsqrt(b, x) vyre_rsqrt(b, VYRE_VALUE(x))
#define vyre_recip(b, x) vyre_recip(b, VYRE_VALUE(x))
#define vyre_exp(b, x) vyre_exp(b, VYRE_VALUE(x))
#define vyre_exp2(b, x) vyre_exp2(b, VYRE_VALUE(x))
#define vyre_log(b, x) vyre_log(b, VYRE_VALUE(x))
#define vyre_log2(b, x) vyre_log2(b, VYRE_VALUE(x))
#define vyre_sin(b, x) vyre_sin(b, VYRE_VALUE(x))
#define vyre_cos(b, x) vyre_cos(b, VYRE_VALUE(x))
#define vyre_tanh(b, x) vyre_tanh(b, VYRE_VALUE(x))
#define vyre_erf(b, x) vyre_erf(b, VYRE_VALUE(x))
#define vyre_floor(b, x) vyre_floor(b, VYRE_VALUE(x))
#define vyre_ceil(b, x) vyre_ceil(b, VYRE_VALUE(x))
#define vyre_round(b, x) vyre_round(b, VYRE_VALUE(x))
#define vyre_not(b, x) vyre_not(b, VYRE_VALUE(x))
#define vyre_popcount(b, x) vyre_popcount(b, VYRE_VALUE(x))
#define vyre_clz(b, x) vyre_clz(b, VYRE_VALUE(x))

#define vyre_add(b, x, y) vyre_add(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_sub(b, x, y) vyre_sub(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_mul(b, x, y) vyre_mul(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_div(b, x, y) vyre_div(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_rem(b, x, y) vyre_rem(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_pow(b, x, y) vyre_pow(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_minimum(b, x, y) vyre_minimum(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_maximum(b, x, y) vyre_maximum(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_fmin(b, x, y) vyre_fmin(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_fmax(b, x, y) vyre_fmax(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_eq(b, x, y) vyre_eq(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_ne(b, x, y) vyre_ne(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_lt(b, x, y) vyre_lt(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_le(b, x, y) vyre_le(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_gt(b, x, y) vyre_gt(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_ge(b, x, y) vyre_ge(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_and(b, x, y) vyre_and(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_or(b, x, y) vyre_or(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_xor(b, x, y) vyre_xor(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_shl(b, x, y) vyre_shl(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_shr(b, x, y) vyre_shr(b, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_mul_high(b, x, y) vyre_mul_high(b, VYRE_VALUE(x), VYRE_VALUE(y))

#define vyre_settle(b, x, type) vyre_settle(b, VYRE_VALUE(x), type)
#define vyre_unary(b, op, x) vyre_unary(b, op, VYRE_VALUE(x))
#define vyre_binary(b, op, x, y) vyre_binary(b, op, VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_fma(b, x, y, z) vyre_fma(b, VYRE_VALUE(x), VYRE_VALUE(y), VYRE_VALUE(z))
#define vyre_where(b, condition, x, y) \
    vyre_where(b, VYRE_VALUE(condition), VYRE_VALUE(x), VYRE_VALUE(y))
#define vyre_cast(b, type, x) vyre_cast(b, type, VYRE_VALUE(x))
#define vyre_bitcast(b, type, x) vyre_bitcast(b, type, VYRE_VALUE(x))
#define vyre_var(b, first) vyre_var(b, VYRE_VALUE(first))
#define vyre_set(b, var, x) vyre_set(b, VYRE_VALUE(var), VYRE_VALUE(x))
#define vyre_if(b, condition) vyre_if(b, VYRE_VALUE(condition))
#define vyre_for(b, start, stop, step) \
    vyre_for(b, VYRE_VALUE(start), VYRE_VALUE(stop), VYRE_VALUE(step))
#define vyre_break_unless(b, condition) vyre_break_unless(b, VYRE_VALUE(condition))
#define vyre_load(b, memory, index) vyre_load(b, VYRE_VALUE(memory), VYRE_VALUE(index))
#define vyre_store(b, memory, index, x) \
    vyre_store(b, VYRE_VALUE(memory), VYRE_VALUE(index), VYRE_VALUE(x))
#define vyre_atomic(b, op, memory, index, x) \
    vyre_atomic(b, op, VYRE_VALUE(memory), VYRE_VALUE(index), VYRE_VALUE(x))
#define vyre_atomic_exchange(b, memory, index, x) \
    vyre_atomic_exchange(b, VYRE_VALUE(memory), VYRE_VALUE(index), VYRE_VALUE(x))
#define vyre_atomic_compare_exchange(b, memory, index, expected, x)                              \
    vyre_atomic_compare_exchange(b, VYRE_VALUE(memory), VYRE_VALUE(index), VYRE_VALUE(expected), \
                                 VYRE_VALUE(x))
#define vyre_group_reduce(b, op, x) vyre_group_reduce(b, op, VYRE_VALUE(x))
#define vyre_subgroup_reduce(b, op, x) vyre_subgroup_reduce(b, op, VYRE_VALUE(x))
#define vyre_subgroup_ballot(b, condition) vyre_subgroup_ballot(b, VYRE_VALUE(condition))
#define vyre_subgroup_shuffle(b, x, lane) vyre_subgroup_shuffle(b, VYRE_VALUE(x), VYRE_VALUE(lane))
#define vyre_block_load(b, buffer, offset, length, stride) \
    vyre_block_load(b, VYRE_VALUE(buffer), VYRE_VALUE(offset), length, VYRE_VALUE(stride))
#define vyre_block_store(b, buffer, offset, length, stride, x)                              \
    vyre_block_store(b, VYRE_VALUE(buffer), VYRE_VALUE(offset), length, VYRE_VALUE(stride), \
                     VYRE_VALUE(x))
#define vyre_broadcast(b, x, ...) vyre_broadcast(b, VYRE_VALUE(x), __VA_ARGS__)
#define vyre_take(b, x, index, axis) vyre_take(b, VYRE_VALUE(x), VYRE_VALUE(index), axis)
#define vyre_add_at(b, x, index, update, axis) \
    vyre_add_at(b, VYRE_VALUE(x), VYRE_VALUE(index), VYRE_VALUE(update), axis)
#define vyre_assign(b, buffer, x) vyre_assign(b, VYRE_VALUE(buffer), VYRE_VALUE(x))
#define vyre_output(b, name, x) vyre_output(b, name, VYRE_VALUE(x))
#define vyre_repeat_if(b, condition) vyre_repeat_if(b, VYRE_VALUE(condition))
#define vyre_check(b, condition) vyre_check(b, VYRE_VALUE(condition))
#define vyre_check_range(b, index, ...) vyre_check_range(b, VYRE_VALUE(index), __VA_ARGS__)
#define vyre_check_index(b, index, ...) vyre_check_index(b, VYRE_VALUE(index), __VA_ARGS__)

#endif
#endif
