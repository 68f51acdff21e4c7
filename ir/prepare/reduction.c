// Splits long reductions into parts, so that the whole device works on them.
#include "ir/prepare/rewrites.h"

#include <float.h>
#include <math.h>

enum {
    ROW_PART = 8192,        // The elements in one part of a row.
    COLUMNS_IN_GROUP = 128, // Roughly.
    ENOUGH_GROUPS = 512,    // This many fill a large GPU.
    // This many elements cost a workgroup as much as another launch would.
    LONG_FOR_A_GROUP = 1 << 16,
    // More would keep other jobs waiting too long for the workgroup to end.
    TOO_LONG_FOR_A_GROUP = 1 << 20,
    PAST_THE_CACHE = 1 << 23,
};

void vyre_note_reduction(struct vyre_rewriter *r, const struct vyre_shape *operand,
                         const struct vyre_instr *reduce) {
    struct vyre_domain d = vyre_domain_of(operand, reduce->attrs, reduce->attr_count);
    if (d.inner > 1 || d.length > VYRE_LONGEST_SHARED_ROW)
        return;
    uint32_t key[] = {d.outer, d.length};
    uint32_t *seen = vyre_map_at(&r->row_shapes, r->arena, key, sizeof key);
    if (seen)
        *seen = true;
}

// The length of a part, or 0 to reduce each row whole.
static uint32_t choose_chunk(const struct vyre_rewriter *r, struct vyre_domain d) {
    uint64_t width = VYRE_MIN(d.inner, COLUMNS_IN_GROUP), work = d.length * width;
    uint64_t groups = d.outer * vyre_div_up(d.inner, COLUMNS_IN_GROUP);
    // If the program also reduces the rows of an array of this shape, that kernel may sum the
    // columns too. Each of its workgroups then makes one part.
    uint32_t key[] = {d.length, d.inner};
    if (d.outer == 1 && d.length >= ENOUGH_GROUPS && vyre_map_get(&r->row_shapes, key, sizeof key))
        return (uint32_t)VYRE_MIN(VYRE_MAX(vyre_power_of_2_up(d.length / (2 * ENOUGH_GROUPS)), 8),
                                  vyre_power_of_2_up(TOO_LONG_FOR_A_GROUP / 4 / d.inner));
    if (work <= (groups < ENOUGH_GROUPS ? LONG_FOR_A_GROUP : TOO_LONG_FOR_A_GROUP))
        return 0;
    uint64_t shortest = vyre_power_of_2_up(ROW_PART / width);
    if (d.inner == 1)
        return ROW_PART;
    uint64_t even = vyre_power_of_2_up(d.length * groups / (2 * ENOUGH_GROUPS));
    return (uint32_t)VYRE_MIN(VYRE_MAX(shortest, even), 8 * shortest);
}

static vyre_value reduce_in_stages(struct vyre_rewriter *r, vyre_opcode op, vyre_value x,
                                   struct vyre_domain d) {
    x = vyre_reshape(r->b, x, VYRE_SHAPE(d.outer, d.length, d.inner));
    while (d.length > 1) {
        uint32_t chunk = choose_chunk(r, d);
        x = VYRE_EMIT(r->b, .op = VYRE_OP_REDUCE, VYRE_VALUES(x),
                      .attributes = (int64_t[]){op, 1, 2, chunk}, .attribute_count = chunk ? 4 : 3);
        d.length = chunk ? (uint32_t)vyre_div_up(d.length, chunk) : 1;
    }
    return x;
}

// A softmax reads a row once for its maximum m, and again for sum(exp(x - m)), if the row is too
// long for registers. Parts of it do fit. So each part is summed about its own maximum, and those
// sums are rescaled afterwards. This says whether that is worth doing.
static bool is_reduced_in_parts(const struct vyre_rewriter *r, vyre_value x, struct vyre_domain d) {
    uint64_t count = (uint64_t)d.outer * d.length;
    return d.inner == 1 && vyre_type_is_float(vyre_type_of(r->b, x)) &&
           d.length > VYRE_LONGEST_HELD_ROW && count < VYRE_MAX_ELEMENTS / 2 &&
           (count >= PAST_THE_CACHE || choose_chunk(r, d));
}

static vyre_value as_parts(vyre_builder *b, vyre_value x, struct vyre_domain d, double fill) {
    int64_t parts = (int64_t)vyre_div_up(d.length, ROW_PART);
    x = vyre_reshape(b, x, VYRE_SHAPE(d.outer, d.length));
    if (d.length % ROW_PART)
        x = vyre_pad(b, x, (struct vyre_padding[]){{0}, {.after = parts * ROW_PART - d.length}},
                     vyre_float(b, fill));
    return vyre_reshape(b, x, VYRE_SHAPE(d.outer, parts, ROW_PART));
}

static vyre_value over_parts(struct vyre_rewriter *r, vyre_opcode op, vyre_value each_part) {
    const int64_t *dims = vyre_shape_of(r->b, each_part)->dims;
    return reduce_in_stages(r, op, each_part,
                            (struct vyre_domain){(uint32_t)dims[0], (uint32_t)dims[1], 1});
}

// The key in r->maxima of a maximum over rows of this length.
struct maximum_key {
    vyre_value maximum;
    uint32_t length;
};

static vyre_value maximum_in_parts(struct vyre_rewriter *r, vyre_value x, struct vyre_domain d) {
    vyre_value maximum =
        over_parts(r, VYRE_OP_MAXIMUM,
                   vyre_reduce(r->b, VYRE_OP_MAXIMUM, as_parts(r->b, x, d, -INFINITY), 1U << 2));
    struct maximum_key key = {maximum, d.length};
    uint32_t *of = vyre_map_at(&r->maxima, r->arena, &key, sizeof key);
    if (of)
        *of = vyre_unshaped(r->b->instrs.items, x);
    return maximum;
}

// Matches x as exp(y - m), where m is the maximum of each row of y and was taken in parts. Returns
// m and sets `*y`, or returns VYRE_NO_VALUE.
static vyre_value match_shifted_exp(const struct vyre_rewriter *r, vyre_value x,
                                    struct vyre_domain d, vyre_value *y) {
    const struct vyre_instr *instrs = r->b->instrs.items, *exp = &instrs[vyre_unshaped(instrs, x)];
    if (d.inner != 1 || exp->op != VYRE_OP_EXP || instrs[exp->args[0]].op != VYRE_OP_SUB)
        return VYRE_NO_VALUE;
    const vyre_value *terms = instrs[exp->args[0]].args;
    const struct vyre_instr *broadcast = &instrs[terms[1]];
    if (broadcast->op != VYRE_OP_BROADCAST)
        return VYRE_NO_VALUE;
    struct vyre_index_map map = vyre_broadcast_map(instrs, terms[1]);
    struct maximum_key key = {vyre_unshaped(instrs, broadcast->args[0]), d.length};
    *y = vyre_unshaped(instrs, terms[0]);
    bool by_rows = map.kind == VYRE_INDEX_BROADCAST && map.length == d.length && map.inner == 1;
    return by_rows && vyre_map_get(&r->maxima, &key, sizeof key) == *y ? key.maximum
                                                                       : VYRE_NO_VALUE;
}

static vyre_value sum_exp_in_parts(struct vyre_rewriter *r, vyre_value y, vyre_value maximum,
                                   struct vyre_domain d) {
    vyre_builder *b = r->b;
    vyre_value parts = as_parts(b, y, d, -INFINITY),
               maxima = vyre_reduce(b, VYRE_OP_MAXIMUM, parts, 1U << 2);
    // A part that is all -inf adds nothing, rather than NaN.
    vyre_value shift = vyre_maximum(b, maxima, vyre_float(b, -FLT_MAX));
    vyre_value sums = vyre_reduce(b, VYRE_OP_ADD, vyre_exp(b, vyre_sub(b, parts, shift)), 1U << 2);
    return over_parts(r, VYRE_OP_ADD, vyre_mul(b, sums, vyre_exp(b, vyre_sub(b, maxima, maximum))));
}

vyre_value vyre_rewrite_reduction(struct vyre_rewriter *r, vyre_opcode op, vyre_value x,
                                  struct vyre_domain domain) {
    if (vyre_failed(r->b))
        return VYRE_NO_VALUE;
    if (op == VYRE_OP_MAXIMUM && is_reduced_in_parts(r, x, domain))
        return maximum_in_parts(r, x, domain);
    vyre_value y, maximum = op == VYRE_OP_ADD ? match_shifted_exp(r, x, domain, &y) : VYRE_NO_VALUE;
    if (maximum)
        return sum_exp_in_parts(r, y, maximum, domain);
    // Another sum over rows that are being read in parts can share that pass.
    if (op == VYRE_OP_ADD && r->maxima.count && is_reduced_in_parts(r, x, domain))
        return over_parts(r, op, vyre_reduce(r->b, op, as_parts(r->b, x, domain, 0), 1U << 2));
    return reduce_in_stages(r, op, x, domain);
}
