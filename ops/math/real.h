// What the formulas of real functions are written with. Values are f32 unless a comment says not.
//
// Gradients come from differentiating these formulas. So a range is chosen with where(), since
// abs(), minimum() and maximum() have the wrong slope at a tie. A fitted polynomial, from fit.py,
// has more terms than the value needs, so that its derivative is accurate too.
#pragma once

#include "ops/arrays.h"

// The coefficients start with the constant one.
vyre_value vyre_polynomial(vyre_builder *b, vyre_value x, const double *coefficients, size_t count);
#define POLYNOMIAL(b, x, coefficients) vyre_polynomial(b, x, coefficients, VYRE_LEN(coefficients))

static inline vyre_value vyre_is_below(vyre_builder *b, vyre_value x, double bound) {
    return vyre_lt(b, x, vyre_float(b, bound));
}

static inline vyre_value vyre_is_above(vyre_builder *b, vyre_value x, double bound) {
    return vyre_gt(b, x, vyre_float(b, bound));
}

static inline vyre_value vyre_is_exactly(vyre_builder *b, vyre_value x, double value) {
    return vyre_eq(b, x, vyre_float(b, value));
}

// `value` where the condition holds, and x elsewhere.
static inline vyre_value vyre_replace(vyre_builder *b, vyre_value condition, double value,
                                      vyre_value x) {
    return vyre_where(b, condition, vyre_float(b, value), x);
}

static inline vyre_value vyre_negate_if(vyre_builder *b, vyre_value condition, vyre_value x) {
    return vyre_where(b, condition, vyre_neg(b, x), x);
}

// For any float type.
vyre_value vyre_sign_bit(vyre_builder *b, vyre_value x);

// x, negated if the sign bit of `by` is set. An odd function is flip(f(flip(x, x)), x), which keeps
// both the sign of -0 and the slope at 0.
static inline vyre_value vyre_flip(vyre_builder *b, vyre_value x, vyre_value by) {
    return vyre_negate_if(b, vyre_sign_bit(b, by), x);
}

// 2^n exactly, for a whole n from -126 to 127. It has no gradient.
vyre_value vyre_power_of_2(vyre_builder *b, vyre_value n);
// log2(x) rounded, and limited to ±126 so that both 2^n and 2^-n are normal.
vyre_value vyre_nearest_exponent(vyre_builder *b, vyre_value x);

// exp(x + small), without rounding the sum. `small` may be VYRE_NO_VALUE. Unlike that of a
// device's exp(), its error does not grow with x.
vyre_value vyre_exp_of_sum(vyre_builder *b, vyre_value x, vyre_value small);
vyre_value vyre_log1p(vyre_builder *b, vyre_value x);
vyre_value vyre_logaddexp(vyre_builder *b, vyre_value x, vyre_value y);

// These define an op's formula, from a function of f32 values.
#define IN_F32(formula, function)                                              \
    static vyre_value formula(vyre_builder *b, struct vyre_args *a) {          \
        return vyre_convert(b, a->type, function(b, vyre_widen(b, a->in[0]))); \
    }
#define BOTH_IN_F32(formula, function)                                       \
    static vyre_value formula(vyre_builder *b, struct vyre_args *a) {        \
        vyre_value x = vyre_widen(b, a->in[0]), y = vyre_widen(b, a->in[1]); \
        return vyre_convert(b, a->type, function(b, x, y));                  \
    }

// Table entries, for an op whose formula is its name followed by _op.
// clang-format off
#define OF_X(id, summary, x, y) \
    {OP_AS(#id, id##_op, 0, summary), INPUTS(FLOAT("x")), EXAMPLE("x=" x, "y=" y)}
#define OF_A_AND_B(id, summary, given, y) \
    {OP_AS(#id, id##_op, 0, summary), INPUTS(FLOAT("a"), FLOAT("b")), EXAMPLE(given, "y=" y)}
// clang-format on
