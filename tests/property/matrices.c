// Simulates cooperative matrices with plain threads.
//
// A thread holds a run of one row of each accumulator, and every element of A and B that the run
// needs.
#include "tests/property/matrices.h"

#include "ir/builder/state.h"

#include <check.h>

enum { UNIT_BYTES = 16 };

static uint32_t run_length(const struct matrices *m) {
    return m->target->matrix_size * m->target->matrix_size / m->target->subgroup_size;
}

static vyre_value plus(vyre_builder *b, vyre_value x, uint32_t n) {
    return n ? vyre_add(b, x, vyre_uint(b, n)) : x;
}

// Where a thread's run starts.
static vyre_value run_start(const struct matrices *m, vyre_opcode div_or_rem) {
    vyre_builder *b = m->b;
    vyre_value first = vyre_mul(b, vyre_subgroup_lane(b), vyre_uint(b, run_length(m)));
    return vyre_binary(b, div_or_rem, first, vyre_uint(b, m->target->matrix_size));
}

// The index, in elements of this type, of an access's first element, plus rows and columns.
static vyre_value index_in_shared(const struct matrices *m, const struct vyre_instr *access,
                                  vyre_type type, vyre_value line, vyre_value along) {
    vyre_builder *b = m->b;
    vyre_value unit = vyre_add(b, m->moved[access->args[1]],
                               vyre_mul(b, line, vyre_uint(b, (uint64_t)access->attrs[0])));
    return vyre_add(b, vyre_mul(b, unit, vyre_uint(b, UNIT_BYTES / vyre_type_size(type))), along);
}

static vyre_value load_element(const struct matrices *m, const struct vyre_instr *load,
                               vyre_value row, vyre_value column) {
    vyre_builder *b = m->b;
    vyre_type type = (vyre_type)load->attrs[2];
    vyre_value shared = m->moved[load->args[0]];
    vyre_value index = load->attrs[1] ? index_in_shared(m, load, type, column, row)
                                      : index_in_shared(m, load, type, row, column);
    if (type == VYRE_F32)
        return vyre_bitcast(b, type, vyre_load(b, shared, index));
    vyre_value word = vyre_load(b, shared, vyre_shr(b, index, vyre_uint(b, 1)));
    vyre_value shift = vyre_shl(b, vyre_and(b, index, vyre_uint(b, 1)), vyre_uint(b, 4));
    vyre_value bits = vyre_cast(b, VYRE_U16, vyre_shr(b, word, shift));
    return vyre_cast(b, VYRE_F32, vyre_bitcast(b, type, bits));
}

// An accumulator's elements are variables. A thread loads a whole row of A, and its run's whole
// columns of B.
static void load(const struct matrices *m, const struct vyre_instr *instr, vyre_value *elements) {
    vyre_builder *b = m->b;
    uint32_t side = m->target->matrix_size, run = run_length(m);
    vyre_value row = run_start(m, VYRE_OP_DIV), column = run_start(m, VYRE_OP_REM);
    for (uint32_t i = 0; instr->attrs[3] == VYRE_MATRIX_ACCUMULATOR && i < run; i++)
        elements[i] = vyre_var(b, load_element(m, instr, row, plus(b, column, i)));
    for (uint32_t i = 0; instr->attrs[3] == VYRE_MATRIX_A && i < side; i++)
        elements[i] = load_element(m, instr, row, vyre_uint(b, i));
    for (uint32_t i = 0; instr->attrs[3] == VYRE_MATRIX_B && i < side * run; i++)
        elements[i] = load_element(m, instr, vyre_uint(b, i / run), plus(b, column, i % run));
}

static vyre_value bits_of(vyre_builder *b, vyre_type type, vyre_value variable) {
    vyre_value x = vyre_cast(b, type, vyre_get(b, variable));
    return vyre_cast(b, VYRE_U32, vyre_bitcast(b, vyre_bits_type(type), x));
}

static void store(const struct matrices *m, const struct vyre_instr *instr) {
    vyre_builder *b = m->b;
    vyre_type type = (vyre_type)instr->attrs[1];
    const vyre_value *acc = m->elements[instr->args[2]];
    uint32_t in_word = type == VYRE_F32 ? 1 : 2;
    vyre_value first =
        index_in_shared(m, instr, type, run_start(m, VYRE_OP_DIV), run_start(m, VYRE_OP_REM));
    for (uint32_t i = 0; i < run_length(m); i += in_word) {
        vyre_value word = bits_of(b, type, acc[i]);
        if (in_word == 2)
            word = vyre_or(b, word, vyre_shl(b, bits_of(b, type, acc[i + 1]), vyre_uint(b, 16)));
        vyre_store(b, m->moved[instr->args[0]],
                   vyre_div(b, plus(b, first, i), vyre_uint(b, in_word)), word);
    }
}

// Element i of the accumulator that is an operation's first operand, after that operation.
static vyre_value updated(const struct matrices *m, const struct vyre_instr *instr, uint32_t i) {
    vyre_builder *b = m->b;
    const vyre_value *args = instr->args;
    vyre_value x = vyre_get(b, m->elements[args[0]][i]);
    if (instr->op == VYRE_OP_MATRIX_MUL_ADD) {
        for (uint32_t k = 0; k < m->target->matrix_size; k++)
            x = vyre_fma(b, m->elements[args[1]][k], m->elements[args[2]][k * run_length(m) + i],
                         x);
        return x;
    }
    vyre_value y = vyre_get(b, m->elements[args[instr->arg_count - 1]][i]);
    if (instr->op == VYRE_OP_MATRIX_COMBINE)
        return instr->attr_count ? vyre_binary(b, (vyre_opcode)instr->attrs[0], x, y) : y;
    x = vyre_fma(b, x, m->moved[args[1]], vyre_neg(b, y));
    return instr->op == VYRE_OP_MATRIX_EXP2 ? vyre_unary(b, VYRE_OP_EXP2, x) : x;
}

vyre_value spell_matrix(const struct matrices *m, const struct vyre_instr *instr, vyre_value x) {
    vyre_builder *b = m->b;
    uint32_t run = run_length(m);
    vyre_value zero = vyre_const(b, VYRE_F32, 0), excess = zero;
    m->elements[x] = VYRE_NEW(&b->scratch, vyre_value, (size_t)run * m->target->matrix_size);
    ck_assert_ptr_nonnull(m->elements[x]);
    switch (instr->op) {
    case VYRE_OP_MATRIX:
        for (uint32_t i = 0; i < run; i++)
            m->elements[x][i] = vyre_var(b, zero);
        break;
    case VYRE_OP_MATRIX_LOAD:
        load(m, instr, m->elements[x]);
        break;
    case VYRE_OP_MATRIX_STORE:
        store(m, instr);
        break;
    case VYRE_OP_MATRIX_EXCESS:
        for (uint32_t i = 0; i < run; i++)
            excess = vyre_fmax(b, excess, updated(m, instr, i));
        return excess;
    default:
        for (uint32_t i = 0; i < run; i++)
            vyre_set(b, m->elements[instr->args[0]][i], updated(m, instr, i));
    }
    return VYRE_NO_VALUE;
}
