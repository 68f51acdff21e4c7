// Simulates cooperative matrices with plain threads.
//
// A thread holds its fragment of each accumulator, and every row of A and column of B that the
// fragment needs. Where the target does not know its layouts, a fragment is a run of one row.
#include "tests/property/matrices.h"

#include "ir/base/math.h"
#include "ir/builder/emit.h"

#include <check.h>

enum { ROW = 0, COLUMN = 1 };

// N. Only in a cube, where it is M and K too, does a thread reach the elements of an operand.
static uint32_t width_of(const struct matrices *m) {
    return vyre_matrix_shape_of(m->target, VYRE_MATRIX_ACCUMULATOR).columns;
}

static uint32_t depth_of(const struct matrices *m) {
    return vyre_matrix_shape_of(m->target, VYRE_MATRIX_A).columns;
}

static uint32_t fragment_size(const struct matrices *m) {
    return vyre_matrix_shape_of(m->target, VYRE_MATRIX_ACCUMULATOR).rows * width_of(m) /
           m->target->subgroup_size;
}

// The bit of row * width + column that bit j of lane * size + element stands for.
static unsigned bit_of(const struct matrices *m, enum vyre_matrix_use use, unsigned j) {
    return m->target->knows_fragments ? m->target->fragments[use].bits[j] : j;
}

// How far element i lies from the thread's first, along one axis.
static uint32_t offset_of(const struct matrices *m, enum vyre_matrix_use use, uint32_t i,
                          int axis) {
    uint32_t place = 0;
    for (unsigned j = 0; i >> j; j++)
        place |= (i >> j & 1) << bit_of(m, use, j);
    return axis == ROW ? place / width_of(m) : place % width_of(m);
}

static vyre_value plus(vyre_builder *b, vyre_value x, uint32_t n) {
    return n ? vyre_add(b, x, vyre_uint(b, n)) : x;
}

static void find_first(const struct matrices *m, enum vyre_matrix_use use, vyre_value first[2]) {
    vyre_builder *b = m->b;
    vyre_value place = vyre_const(b, VYRE_U32, 0), lane = vyre_subgroup_lane(b);
    for (unsigned j = 0; j < vyre_log2_up(m->target->subgroup_size); j++) {
        vyre_value bit = vyre_and(b, vyre_shr(b, lane, vyre_uint(b, j)), vyre_uint(b, 1));
        unsigned to = bit_of(m, use, j + vyre_log2_up(fragment_size(m)));
        place = vyre_or(b, place, vyre_shl(b, bit, vyre_uint(b, to)));
    }
    first[ROW] = vyre_div(b, place, vyre_uint(b, width_of(m)));
    first[COLUMN] = vyre_rem(b, place, vyre_uint(b, width_of(m)));
}

// A matrix in shared memory.
struct stored {
    vyre_value memory, offset; // The offset and the pitch count units.
    uint32_t pitch;
    vyre_type type;
    bool by_columns;
};

// Counted in elements of its type.
static vyre_value index_in(vyre_builder *b, const struct stored *s, vyre_value row,
                           vyre_value column) {
    vyre_value line = s->by_columns ? column : row, along = s->by_columns ? row : column;
    vyre_value unit = vyre_add(b, s->offset, vyre_mul(b, line, vyre_uint(b, s->pitch)));
    return vyre_add(b, vyre_mul(b, unit, vyre_uint(b, VYRE_UNIT_BYTES / vyre_type_size(s->type))),
                    along);
}

static vyre_value half_of(vyre_builder *b, vyre_type type, vyre_value word, vyre_value which) {
    vyre_value shift = vyre_shl(b, vyre_and(b, which, vyre_uint(b, 1)), vyre_uint(b, 4));
    vyre_value bits = vyre_cast(b, VYRE_U16, vyre_shr(b, word, shift));
    return vyre_cast(b, VYRE_F32, vyre_bitcast(b, type, bits));
}

static vyre_value load_element(const struct matrices *m, const struct stored *s, vyre_value row,
                               vyre_value column) {
    vyre_builder *b = m->b;
    vyre_value index = index_in(b, s, row, column);
    if (s->memory == m->exchange)
        return vyre_bitcast(b, VYRE_F32,
                            vyre_atomic(b, VYRE_OP_OR, s->memory, index, vyre_uint(b, 0)));
    if (s->type == VYRE_F32)
        return vyre_bitcast(b, VYRE_F32, vyre_load(b, s->memory, index));
    return half_of(b, s->type, vyre_load(b, s->memory, vyre_shr(b, index, vyre_uint(b, 1))), index);
}

// An accumulator's elements are variables. An operand's are indexed by the offset of a row of A or
// a column of B, and then by the place along that.
static void load(const struct matrices *m, const struct stored *s, enum vyre_matrix_use use,
                 vyre_value *elements) {
    vyre_builder *b = m->b;
    vyre_value first[2];
    find_first(m, VYRE_MATRIX_ACCUMULATOR, first);
    for (uint32_t i = 0; i < fragment_size(m); i++) {
        uint32_t row = offset_of(m, VYRE_MATRIX_ACCUMULATOR, i, ROW);
        uint32_t column = offset_of(m, VYRE_MATRIX_ACCUMULATOR, i, COLUMN);
        vyre_value down = plus(b, first[ROW], row), over = plus(b, first[COLUMN], column);
        if (use == VYRE_MATRIX_ACCUMULATOR)
            elements[i] = vyre_var(b, load_element(m, s, down, over));
        for (uint32_t k = 0; use == VYRE_MATRIX_A && !column && k < depth_of(m); k++)
            elements[row * depth_of(m) + k] = load_element(m, s, down, vyre_uint(b, k));
        for (uint32_t k = 0; use == VYRE_MATRIX_B && !row && k < depth_of(m); k++)
            elements[column * depth_of(m) + k] = load_element(m, s, vyre_uint(b, k), over);
    }
}

// Stores a thread's f32 elements. As exchanges, the stores to m->exchange race with nothing.
static void store(const struct matrices *m, const struct stored *s, enum vyre_matrix_use use,
                  const vyre_value *values) {
    vyre_builder *b = m->b;
    vyre_value first[2];
    find_first(m, use, first);
    for (uint32_t i = 0; i < fragment_size(m); i++) {
        vyre_value index = index_in(b, s, plus(b, first[ROW], offset_of(m, use, i, ROW)),
                                    plus(b, first[COLUMN], offset_of(m, use, i, COLUMN)));
        vyre_value word = vyre_bitcast(b, VYRE_U32, values[i]);
        if (s->memory == m->exchange)
            vyre_atomic_exchange(b, s->memory, index, word);
        else
            vyre_store(b, s->memory, index, word);
    }
}

// The subgroup's threads hand each other their words of an operand, and meet at ballots.
static void make_operand(const struct matrices *m, const struct vyre_instr *instr,
                         vyre_value *elements) {
    vyre_builder *b = m->b;
    enum vyre_matrix_use use = (enum vyre_matrix_use)instr->attrs[1];
    vyre_value values[16] = {0};
    for (uint32_t i = 0; i < fragment_size(m); i++)
        values[i] = half_of(b, (vyre_type)instr->attrs[0], m->moved[instr->args[i / 2]],
                            vyre_const(b, VYRE_U32, i));
    uint32_t pitch = width_of(m) * sizeof(float) / VYRE_UNIT_BYTES;
    vyre_value subgroup = vyre_div(b, vyre_local_id(b, 0), vyre_uint(b, m->target->subgroup_size));
    struct stored s = {m->exchange, vyre_mul(b, subgroup, vyre_uint(b, pitch * width_of(m))), pitch,
                       VYRE_F32};
    store(m, &s, use, values);
    vyre_subgroup_ballot(b, vyre_const(b, VYRE_BOOL, 1));
    load(m, &s, use, elements);
    vyre_subgroup_ballot(b, vyre_const(b, VYRE_BOOL, 1));
}

// Element i of the accumulator that is an operation's first operand, after that operation.
static vyre_value updated(const struct matrices *m, const struct vyre_instr *instr, uint32_t i) {
    vyre_builder *b = m->b;
    const vyre_value *args = instr->args;
    vyre_value x = vyre_get(b, m->elements[args[0]][i]);
    if (instr->op == VYRE_OP_MATRIX_SCALE)
        return vyre_mul(b, x, vyre_get(b, m->elements[args[1]][i]));
    uint32_t row = offset_of(m, VYRE_MATRIX_ACCUMULATOR, i, ROW) * depth_of(m);
    uint32_t column = offset_of(m, VYRE_MATRIX_ACCUMULATOR, i, COLUMN) * depth_of(m);
    for (uint32_t k = 0; k < depth_of(m); k++)
        x = vyre_fma(b, m->elements[args[1]][row + k], m->elements[args[2]][column + k], x);
    return x;
}

static struct stored accessed_by(const struct matrices *m, const struct vyre_instr *access) {
    bool loads = access->op == VYRE_OP_MATRIX_LOAD;
    return (struct stored){
        m->moved[access->args[0]], m->moved[access->args[1]], (uint32_t)access->attrs[0],
        loads ? (vyre_type)access->attrs[2] : VYRE_F32, loads && access->attrs[1]};
}

vyre_value declare_exchange(vyre_builder *b, const struct vyre_target *target, uint32_t threads) {
    int64_t each = (int64_t)target->matrix_size * target->matrix_size;
    return VYRE_EMIT(b, .op = VYRE_OP_SHARED, .type = VYRE_U32,
                     VYRE_ATTRS(threads / target->subgroup_size * each));
}

vyre_value spell_matrix(const struct matrices *m, const struct vyre_instr *instr, vyre_value x) {
    vyre_builder *b = m->b;
    vyre_value *elements = m->elements[x] =
        VYRE_NEW(&b->scratch, vyre_value, (size_t)m->target->matrix_size * m->target->matrix_size);
    ck_assert_ptr_nonnull(elements);
    ck_assert(m->target->knows_fragments ||
              (instr->op != VYRE_OP_MATRIX_ELEMENT && instr->op != VYRE_OP_MATRIX_OF));
    if (instr->op == VYRE_OP_MATRIX_ELEMENT)
        return vyre_get(b, m->elements[instr->args[0]][instr->attrs[0]]);
    if (instr->op == VYRE_OP_MATRIX_OF && instr->attrs[0] != VYRE_F32) {
        make_operand(m, instr, elements);
        return VYRE_NO_VALUE;
    }
    for (uint32_t i = 0; instr->op != VYRE_OP_MATRIX_LOAD && i < fragment_size(m); i++) {
        if (instr->op == VYRE_OP_MATRIX)
            elements[i] = vyre_var(b, vyre_const(b, VYRE_F32, 0));
        else if (instr->op == VYRE_OP_MATRIX_OF)
            elements[i] = vyre_var(b, m->moved[instr->args[i]]);
        else if (instr->op == VYRE_OP_MATRIX_STORE)
            elements[i] = vyre_get(b, m->elements[instr->args[2]][i]);
        else
            vyre_set(b, m->elements[instr->args[0]][i], updated(m, instr, i));
    }
    if (vyre_op_has(instr->op, VYRE_TRAIT_MATRIX_ACCESS)) {
        struct stored s = accessed_by(m, instr);
        if (instr->op == VYRE_OP_MATRIX_LOAD)
            load(m, &s, (enum vyre_matrix_use)instr->attrs[3], elements);
        else
            store(m, &s, VYRE_MATRIX_ACCUMULATOR, elements);
    }
    return VYRE_NO_VALUE;
}
