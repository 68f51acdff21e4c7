// The derivative of each primitive.
//
// Where a rule can use either an operand or the result it uses the result, which costs nothing more
// to compute. Zeros are broadcasts and padding, which take no memory.
#include "ir/grad/rules.h"

#include "ir/base/math.h"
#include "ir/builder/emit.h"
#include "ir/builder/layers.h"
#include "ir/shape.h"

#include <math.h>

bool vyre_has_slope(unsigned op) {
    return op != VYRE_OP_SIGN && op != VYRE_OP_FLOOR && op != VYRE_OP_CEIL && op != VYRE_OP_ROUND &&
           op != VYRE_OP_BITCAST && op != VYRE_OP_DETACH && op != VYRE_OP_ATTENTION_STATISTICS;
}

vyre_value vyre_zeros_like(vyre_builder *b, vyre_value x) {
    return vyre_broadcast(b, vyre_const(b, vyre_type_of(b, x), 0), vyre_shape_of(b, x));
}

static vyre_value times(vyre_builder *b, vyre_value x, double factor) {
    return vyre_mul(b, x, vyre_float(b, factor));
}

static vyre_value is_zero(vyre_builder *b, vyre_value x) {
    return vyre_eq(b, x, vyre_int(b, 0));
}

static vyre_value is_nan(vyre_builder *b, vyre_value x) {
    return vyre_ne(b, x, x);
}

// These select instead of multiplying, so that an infinite x is still masked.
static vyre_value only_if(vyre_builder *b, vyre_value condition, vyre_value x) {
    return vyre_where(b, condition, x, vyre_int(b, 0));
}

static vyre_value unless(vyre_builder *b, vyre_value condition, vyre_value x) {
    return vyre_where(b, condition, vyre_int(b, 0), x);
}

// --- Elementwise operations

static vyre_value of_unary(const struct vyre_adjoint *a) {
    vyre_builder *b = a->b;
    vyre_value x = a->instr.args[0], y = a->y, g = a->g;
    switch (a->instr.op) {
    case VYRE_OP_NEG:
        return vyre_neg(b, g);
    case VYRE_OP_ABS:
        return vyre_mul(b, g, vyre_sign(b, x));
    case VYRE_OP_SQRT:
        return vyre_div(b, times(b, g, 0.5), y);
    case VYRE_OP_RSQRT:
        return vyre_mul(b, vyre_mul(b, times(b, g, -0.5), y), vyre_mul(b, y, y));
    case VYRE_OP_RECIP:
        return vyre_neg(b, vyre_mul(b, vyre_mul(b, g, y), y));
    case VYRE_OP_EXP:
        return vyre_mul(b, g, y);
    case VYRE_OP_EXP2:
        return vyre_mul(b, g, times(b, y, M_LN2));
    case VYRE_OP_LOG:
        return vyre_div(b, g, x);
    case VYRE_OP_LOG2:
        return vyre_div(b, g, times(b, x, M_LN2));
    case VYRE_OP_SIN:
        return vyre_mul(b, g, vyre_cos(b, x));
    case VYRE_OP_COS:
        return vyre_neg(b, vyre_mul(b, g, vyre_sin(b, x)));
    case VYRE_OP_TANH:
        return vyre_mul(b, g, vyre_sub(b, vyre_int(b, 1), vyre_mul(b, y, y)));
    case VYRE_OP_ERF:
        return vyre_mul(b, g, times(b, vyre_exp(b, vyre_neg(b, vyre_mul(b, x, x))), M_2_SQRTPI));
    default: // A cast between floats.
        return vyre_type_of(b, x) == a->instr.type ? g : vyre_cast(b, vyre_type_of(b, x), g);
    }
}

// The power is constant where the exponent or the base is 0, although the formulas give NaN there.
static vyre_value of_pow(const struct vyre_adjoint *a, int k) {
    vyre_builder *b = a->b;
    vyre_value base = a->instr.args[0], exponent = a->instr.args[1];
    if (k == 0) {
        vyre_value lower = vyre_pow(b, base, vyre_sub(b, exponent, vyre_int(b, 1)));
        return unless(b, is_zero(b, exponent), vyre_mul(b, a->g, vyre_mul(b, exponent, lower)));
    }
    vyre_value slope = vyre_mul(b, a->y, vyre_log(b, base));
    return unless(b, is_zero(b, base), vyre_mul(b, a->g, slope));
}

static vyre_value of_choice(const struct vyre_adjoint *a, int k) {
    vyre_builder *b = a->b;
    unsigned op = a->instr.op;
    vyre_value x = a->instr.args[k], rival = a->instr.args[1 - k];
    bool larger = op == VYRE_OP_MAXIMUM || op == VYRE_OP_FMAX;
    vyre_value loses = larger ? vyre_lt(b, x, rival) : vyre_gt(b, x, rival);
    if (op == VYRE_OP_FMIN || op == VYRE_OP_FMAX)
        loses = vyre_or(b, loses, is_nan(b, x));
    return unless(b, loses, vyre_where(b, vyre_eq(b, x, rival), times(b, a->g, 0.5), a->g));
}

static vyre_value of_elementwise(const struct vyre_adjoint *a, int k) {
    vyre_builder *b = a->b;
    const vyre_value *in = a->instr.args;
    vyre_value g = a->g;
    switch (a->instr.op) {
    case VYRE_OP_ADD:
        return g;
    case VYRE_OP_SUB:
        return k == 0 ? g : vyre_neg(b, g);
    case VYRE_OP_MUL:
    case VYRE_OP_FMA:
        return k == 2 ? g : vyre_mul(b, g, in[1 - k]);
    case VYRE_OP_DIV: {
        vyre_value ratio = vyre_div(b, g, in[1]);
        return k == 0 ? ratio : vyre_neg(b, vyre_mul(b, ratio, a->y));
    }
    case VYRE_OP_REM:
        if (k == 0)
            return g;
        return vyre_mul(b, g, vyre_round(b, vyre_div(b, vyre_sub(b, a->y, in[0]), in[1])));
    case VYRE_OP_POW:
        return of_pow(a, k);
    case VYRE_OP_MINIMUM:
    case VYRE_OP_MAXIMUM:
    case VYRE_OP_FMIN:
    case VYRE_OP_FMAX:
        return of_choice(a, k);
    case VYRE_OP_WHERE:
        return k == 1 ? only_if(b, in[0], g) : unless(b, in[0], g);
    default:
        return of_unary(a);
    }
}

// Whether the rule multiplies g by a slope, and does not just hand it on or drop it.
static bool scales_gradient(unsigned op) {
    return op != VYRE_OP_NEG && op != VYRE_OP_ADD && op != VYRE_OP_SUB && op != VYRE_OP_WHERE &&
           op != VYRE_OP_CAST && op != VYRE_OP_MINIMUM && op != VYRE_OP_MAXIMUM &&
           op != VYRE_OP_FMIN && op != VYRE_OP_FMAX;
}

// A gradient of 0, as in the branch that a `where` did not take, stays 0 whatever the slope. A
// slope of 0 stops an infinite gradient, as under the square root of a variance of 0. Only NaN is
// replaced, since a share that is merely 0 still has a derivative of its own.
static vyre_value without_needless_nan(const struct vyre_adjoint *a, int k, vyre_value share) {
    vyre_builder *b = a->b;
    if (!scales_gradient(a->instr.op))
        return share;
    if (vyre_slope_may_be_infinite(a, k))
        share = unless(b, vyre_and(b, is_nan(b, share), is_zero(b, a->g)), share);
    if (a->nodes[a->y].may_be_steep) {
        vyre_value infinite = vyre_eq(b, vyre_abs(b, a->g), vyre_float(b, INFINITY));
        vyre_value stopped = vyre_and(b, infinite, vyre_eq(b, a->y, a->y));
        share = unless(b, vyre_and(b, is_nan(b, share), stopped), share);
    }
    return share;
}

// --- Reductions

static unsigned reduced_axes(const struct vyre_adjoint *a) {
    return (1U << a->instr.attrs[2]) - (1U << a->instr.attrs[1]);
}

static vyre_value count_along(const struct vyre_adjoint *a, vyre_value flags) {
    return vyre_reduce(a->b, VYRE_OP_ADD, vyre_cast(a->b, a->instr.type, flags), reduced_axes(a));
}

// The product of the others, without dividing by a zero.
static vyre_value of_product(const struct vyre_adjoint *a) {
    vyre_builder *b = a->b;
    vyre_value x = a->instr.args[0], zero = is_zero(b, x);
    vyre_value factors = vyre_where(b, zero, vyre_int(b, 1), x);
    vyre_value product = vyre_reduce(b, VYRE_OP_MUL, factors, reduced_axes(a));
    vyre_value no_other_zero = vyre_eq(b, count_along(a, zero), vyre_cast(b, a->instr.type, zero));
    return only_if(b, no_other_zero, vyre_div(b, vyre_mul(b, a->g, product), factors));
}

static vyre_value of_extreme(const struct vyre_adjoint *a) {
    vyre_builder *b = a->b;
    // The casts round 16-bit floats, since one side may have been through memory and the other not.
    vyre_value x = vyre_cast(b, a->instr.type, a->instr.args[0]);
    vyre_value wins = vyre_or(b, vyre_eq(b, x, vyre_cast(b, a->instr.type, a->y)), is_nan(b, x));
    return only_if(b, wins, vyre_div(b, a->g, count_along(a, wins)));
}

static vyre_value of_reduce(const struct vyre_adjoint *a) {
    if (a->instr.attrs[0] == VYRE_OP_ADD)
        return vyre_broadcast(a->b, a->g, vyre_shape_of(a->b, a->instr.args[0]));
    return a->instr.attrs[0] == VYRE_OP_MUL ? of_product(a) : of_extreme(a);
}

// The sum of g over the axes along which `shape` is broadcast to it.
static vyre_value sum_to(vyre_builder *b, vyre_value g, const struct vyre_shape *shape) {
    const struct vyre_shape *spread = vyre_shape_of(b, g);
    int added = spread->rank - shape->rank;
    unsigned axes = 0;
    for (int axis = 0; axis < spread->rank; axis++)
        if (spread->dims[axis] != (axis < added ? 1 : shape->dims[axis - added]))
            axes |= 1U << axis;
    return vyre_reshape(b, axes ? vyre_reduce(b, VYRE_OP_ADD, g, axes) : g, shape);
}

// --- Operations that move elements

static vyre_value of_transpose(const struct vyre_adjoint *a) {
    int inverse[VYRE_MAX_RANK] = {0};
    for (int axis = 0; axis < a->instr.shape->rank; axis++)
        inverse[a->instr.attrs[axis]] = axis;
    return vyre_transpose(a->b, a->g, inverse);
}

// Along one axis, from `start` in steps of `step`.
static vyre_value slice_along(vyre_builder *b, vyre_value x, int axis, struct vyre_stride range) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    struct vyre_stride ranges[VYRE_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        ranges[i] = i == axis ? range : (struct vyre_stride){0, 1, shape->dims[i]};
    return vyre_slice(b, x, ranges);
}

static vyre_value of_slice(const struct vyre_adjoint *a) {
    const struct vyre_shape *whole = vyre_shape_of(a->b, a->instr.args[0]);
    struct vyre_padding padding[VYRE_MAX_RANK];
    vyre_value g = a->g;
    const int64_t *range = a->instr.attrs;
    for (int axis = 0; axis < whole->rank; axis++, range += 3) {
        int64_t count = range[2], step = count > 1 ? range[1] : 1;
        int64_t first = range[0], last = first + (count - 1) * step;
        if (step < 0)
            g = slice_along(a->b, g, axis, (struct vyre_stride){count - 1, -1, count});
        padding[axis] =
            (struct vyre_padding){.before = VYRE_MIN(first, last),
                                  .after = whole->dims[axis] - 1 - VYRE_MAX(first, last),
                                  .between = VYRE_MAX(step, -step) - 1};
    }
    return vyre_pad(a->b, g, padding, vyre_const(a->b, a->instr.type, 0));
}

static vyre_value of_pad(const struct vyre_adjoint *a, int k) {
    vyre_builder *b = a->b;
    const struct vyre_shape *inner = vyre_shape_of(b, a->instr.args[0]);
    struct vyre_stride ranges[VYRE_MAX_RANK];
    struct vyre_padding padding[VYRE_MAX_RANK];
    const int64_t *counts = a->instr.attrs;
    for (int axis = 0; axis < inner->rank; axis++, counts += 3) {
        ranges[axis] = (struct vyre_stride){counts[0], counts[2] + 1, inner->dims[axis]};
        padding[axis] = (struct vyre_padding){counts[0], counts[1], counts[2]};
    }
    if (k == 0)
        return vyre_slice(b, a->g, ranges);
    vyre_value none = vyre_broadcast(b, vyre_const(b, VYRE_BOOL, 0), inner);
    vyre_value is_padding = vyre_pad(b, none, padding, vyre_const(b, VYRE_BOOL, 1));
    return sum_to(b, only_if(b, is_padding, a->g), vyre_shape_of(b, a->instr.args[1]));
}

static vyre_value of_concat(const struct vyre_adjoint *a, int k) {
    int axis = (int)a->instr.attrs[0];
    int64_t length = vyre_shape_of(a->b, a->instr.args[k])->dims[axis];
    int64_t start = k == 0 ? 0 : a->instr.shape->dims[axis] - length;
    return slice_along(a->b, a->g, axis, (struct vyre_stride){start, 1, length});
}

// `length` elements along an axis from a start that may be computed, with zeros for those outside.
static vyre_value window(vyre_builder *b, vyre_value x, int axis, vyre_value start,
                         int64_t length) {
    int64_t whole = vyre_shape_of(b, x)->dims[axis];
    vyre_cell known;
    if (vyre_const_value(b, start, &known) && length <= whole &&
        known <= (uint64_t)(whole - length))
        return slice_along(b, x, axis, (struct vyre_stride){(int64_t)known, 1, length});

    // All starts that miss x altogether give zeros, so they are clamped to the nearest such start,
    // which fits an i32.
    bool is_signed = vyre_type_is_signed(vyre_type_of(b, start));
    start = vyre_cast(b, is_signed ? VYRE_I64 : VYRE_U64, start);
    start = vyre_minimum(b, start, vyre_int(b, whole));
    start = vyre_maximum(b, start, vyre_int(b, is_signed ? -length : 0));
    vyre_value steps = vyre_iota(b, VYRE_I32, VYRE_SHAPE(length), 0);
    return vyre_take(b, x, vyre_add(b, steps, vyre_cast(b, VYRE_I32, start)), axis);
}

static vyre_value of_update_slice(const struct vyre_adjoint *a, int k) {
    vyre_value update = a->instr.args[1], g = a->g;
    const vyre_value *starts = &a->instr.args[2];
    if (k == 0)
        return vyre_update_slice(a->b, g, vyre_zeros_like(a->b, update), starts);
    const struct vyre_shape *shape = vyre_shape_of(a->b, update);
    for (int axis = 0; axis < shape->rank; axis++)
        g = window(a->b, g, axis, starts[axis], shape->dims[axis]);
    return g;
}

// --- The rest

static vyre_value of_matmul(const struct vyre_adjoint *a, int k) {
    int rank = a->instr.shape->rank, axes[VYRE_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    vyre_value other = vyre_transpose(a->b, a->instr.args[1 - k], axes);
    return k == 0 ? vyre_matmul(a->b, a->g, other) : vyre_matmul(a->b, other, a->g);
}

// The operand becomes the result, and the gradient takes the old result's place.
static vyre_value of_convolution(const struct vyre_adjoint *a, int k) {
    struct vyre_operation operation = vyre_operation_of(&a->instr);
    struct vyre_convolution c = vyre_convolution_of(a->b->instrs.items, &operation);
    c.arrays[c.result] = a->g;
    c.result = vyre_conv_operand(c.result, k);
    return vyre_emit_convolution(a->b, VYRE_OP_CONVOLUTION, &c);
}

// Each gradient goes back to the place that its element came from.
static vyre_value unsort(const struct vyre_adjoint *a, vyre_value so_far) {
    vyre_builder *b = a->b;
    const struct vyre_shape *shape = vyre_shape_of(b, so_far);
    const struct vyre_shape *flat = VYRE_SHAPE(vyre_shape_count(shape));
    int axis = (int)a->instr.attrs[0];
    int64_t stride = vyre_shape_span(shape, axis + 1, shape->rank);
    vyre_value moved = vyre_sub(b, vyre_result(b, a->y, 1), vyre_iota(b, VYRE_I32, shape, axis));
    vyre_value origin = vyre_fma(b, vyre_reshape(b, moved, flat), vyre_int(b, stride),
                                 vyre_iota(b, VYRE_I32, flat, 0));
    vyre_value sum =
        vyre_add_at(b, vyre_reshape(b, so_far, flat), origin, vyre_reshape(b, a->g, flat), 0);
    return vyre_reshape(b, sum, shape);
}

static vyre_value share_of(const struct vyre_adjoint *a, int k) {
    vyre_builder *b = a->b;
    const int64_t *attrs = a->instr.attrs;
    switch (a->instr.op) {
    case VYRE_OP_BROADCAST:
        return sum_to(b, a->g, vyre_shape_of(b, a->instr.args[0]));
    case VYRE_OP_REDUCE:
        return of_reduce(a);
    case VYRE_OP_RESHAPE:
        return vyre_reshape(b, a->g, vyre_shape_of(b, a->instr.args[0]));
    case VYRE_OP_TRANSPOSE:
        return of_transpose(a);
    case VYRE_OP_SLICE:
        return of_slice(a);
    case VYRE_OP_PAD:
        return of_pad(a, k);
    case VYRE_OP_CONCAT:
        return of_concat(a, k);
    case VYRE_OP_UPDATE_SLICE:
        return of_update_slice(a, k);
    case VYRE_OP_SCATTER_ADD:
        return k == 0 ? a->g : vyre_take(b, a->g, a->instr.args[1], (int)attrs[0]);
    case VYRE_OP_CUMSUM:
        return vyre_cumsum(b, a->g, (int)attrs[0], attrs[1], !attrs[2]);
    case VYRE_OP_MATMUL:
        return of_matmul(a, k);
    case VYRE_OP_CONVOLUTION:
        return of_convolution(a, k);
    case VYRE_OP_RESULT: // A sort's values.
        return a->g;
    default:
        return without_needless_nan(a, k, of_elementwise(a, k));
    }
}

vyre_value vyre_pull_back(const struct vyre_adjoint *adjoint, int k, vyre_value so_far) {
    vyre_builder *b = adjoint->b;
    const struct vyre_instr *instr = &adjoint->instr;
    if (instr->op != VYRE_OP_GATHER && instr->op != VYRE_OP_SORT) {
        vyre_value share = share_of(adjoint, k);
        return so_far ? vyre_add(b, so_far, share) : share;
    }
    // A scatter adds straight into the gradient so far, which saves an array of zeros and a sum.
    if (!so_far)
        so_far = vyre_zeros_like(b, instr->args[0]);
    if (instr->op == VYRE_OP_SORT)
        return unsort(adjoint, so_far);
    return vyre_add_at(b, so_far, instr->args[1], adjoint->g, (int)instr->attrs[0]);
}
