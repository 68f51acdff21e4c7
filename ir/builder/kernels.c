// Shorthand for the instructions of kernels and blocks.
#include "ir/builder/emit.h"
#include "ir/builder/literals.h"

vyre_value vyre_global_id(vyre_builder *b, int axis) {
    return VYRE_EMIT(b, .op = VYRE_OP_GLOBAL_ID, VYRE_ATTRS(axis));
}

vyre_value vyre_local_id(vyre_builder *b, int axis) {
    return VYRE_EMIT(b, .op = VYRE_OP_LOCAL_ID, VYRE_ATTRS(axis));
}

vyre_value vyre_group_id(vyre_builder *b, int axis) {
    return VYRE_EMIT(b, .op = VYRE_OP_GROUP_ID, VYRE_ATTRS(axis));
}

vyre_value vyre_group_count(vyre_builder *b, int axis) {
    return VYRE_EMIT(b, .op = VYRE_OP_GROUP_COUNT, VYRE_ATTRS(axis));
}

vyre_value vyre_var(vyre_builder *b, vyre_value first) {
    return VYRE_EMIT(b, .op = VYRE_OP_VAR, VYRE_VALUES(first));
}

vyre_value vyre_get(vyre_builder *b, vyre_value var) {
    return VYRE_EMIT(b, .op = VYRE_OP_GET, VYRE_VALUES(var));
}

void vyre_set(vyre_builder *b, vyre_value var, vyre_value x) {
    x = vyre_settle_like(b, x, var);
    if (vyre_level_of(b) == VYRE_BLOCK && vyre_shape_of(b, x)->rank == 0)
        x = vyre_broadcast(b, x, vyre_shape_of(b, var));
    VYRE_EMIT(b, .op = VYRE_OP_SET, VYRE_VALUES(var, x));
}

void vyre_if(vyre_builder *b, vyre_value condition) {
    VYRE_EMIT(b, .op = VYRE_OP_IF, VYRE_VALUES(condition));
}

void vyre_else(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_ELSE);
}

// Gives the literals among these the type that they all share.
static void settle_alike(vyre_builder *b, vyre_value *xs, size_t count) {
    vyre_type type = vyre_common_type(b, xs, count);
    for (size_t i = 0; i < count; i++)
        xs[i] = vyre_settle(b, xs[i], type);
}

vyre_value vyre_for(vyre_builder *b, vyre_value start, vyre_value stop, vyre_value step) {
    vyre_value range[] = {start, stop, step};
    settle_alike(b, range, 3);
    return VYRE_EMIT(b, .op = VYRE_OP_FOR, .operands = range, .operand_count = 3);
}

void vyre_loop(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_LOOP);
}

void vyre_end(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_END);
}

void vyre_break(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_BREAK);
}

void vyre_break_unless(vyre_builder *b, vyre_value condition) {
    // Left as it is when it is no bool, so that the error is the condition's.
    vyre_if(b, vyre_type_of(b, condition) == VYRE_BOOL ? vyre_not(b, condition) : condition);
    vyre_break(b);
    vyre_end(b);
}

void vyre_continue(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_CONTINUE);
}

void vyre_return(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_RETURN);
}

vyre_value vyre_shared(vyre_builder *b, vyre_type type, int64_t length) {
    return VYRE_EMIT(b, .op = VYRE_OP_SHARED, .type = type, VYRE_ATTRS(length));
}

vyre_value vyre_array(vyre_builder *b, vyre_type type, int64_t length) {
    return VYRE_EMIT(b, .op = VYRE_OP_ARRAY, .type = type, VYRE_ATTRS(length));
}

vyre_value vyre_load(vyre_builder *b, vyre_value memory, vyre_value index) {
    return VYRE_EMIT(b, .op = VYRE_OP_LOAD, VYRE_VALUES(memory, index));
}

void vyre_store(vyre_builder *b, vyre_value memory, vyre_value index, vyre_value x) {
    x = vyre_settle_like(b, x, memory);
    VYRE_EMIT(b, .op = VYRE_OP_STORE, VYRE_VALUES(memory, index, x));
}

vyre_value vyre_atomic(vyre_builder *b, vyre_opcode op, vyre_value memory, vyre_value index,
                       vyre_value x) {
    x = vyre_settle_like(b, x, memory);
    return VYRE_EMIT(b, .op = VYRE_OP_ATOMIC, VYRE_VALUES(memory, index, x), VYRE_ATTRS(op));
}

vyre_value vyre_atomic_exchange(vyre_builder *b, vyre_value memory, vyre_value index,
                                vyre_value x) {
    x = vyre_settle_like(b, x, memory);
    return VYRE_EMIT(b, .op = VYRE_OP_EXCHANGE, VYRE_VALUES(memory, index, x));
}

vyre_value vyre_atomic_compare_exchange(vyre_builder *b, vyre_value memory, vyre_value index,
                                        vyre_value expected, vyre_value x) {
    expected = vyre_settle_like(b, expected, memory);
    x = vyre_settle_like(b, x, memory);
    return VYRE_EMIT(b, .op = VYRE_OP_COMPARE_EXCHANGE, VYRE_VALUES(memory, index, expected, x));
}

void vyre_barrier(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_BARRIER);
}

vyre_value vyre_group_reduce(vyre_builder *b, vyre_opcode op, vyre_value x) {
    return VYRE_EMIT(b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(x), VYRE_ATTRS(op));
}

vyre_value vyre_subgroup_size(vyre_builder *b) {
    return VYRE_EMIT(b, .op = VYRE_OP_SUBGROUP_SIZE);
}

vyre_value vyre_subgroup_lane(vyre_builder *b) {
    return VYRE_EMIT(b, .op = VYRE_OP_SUBGROUP_LANE);
}

vyre_value vyre_subgroup_reduce(vyre_builder *b, vyre_opcode op, vyre_value x) {
    return VYRE_EMIT(b, .op = VYRE_OP_SUBGROUP_REDUCE, VYRE_VALUES(x), VYRE_ATTRS(op));
}

vyre_value vyre_subgroup_ballot(vyre_builder *b, vyre_value condition) {
    return VYRE_EMIT(b, .op = VYRE_OP_SUBGROUP_BALLOT, VYRE_VALUES(condition));
}

vyre_value vyre_subgroup_shuffle(vyre_builder *b, vyre_value x, vyre_value lane) {
    return VYRE_EMIT(b, .op = VYRE_OP_SUBGROUP_SHUFFLE, VYRE_VALUES(x, lane));
}

vyre_value vyre_block_load(vyre_builder *b, vyre_value buffer, vyre_value offset, int64_t length,
                           vyre_value stride) {
    vyre_value run[] = {offset, stride};
    settle_alike(b, run, 2);
    return VYRE_EMIT(b, .op = VYRE_OP_BLOCK_LOAD, VYRE_VALUES(buffer, run[0], run[1]),
                     VYRE_ATTRS(length));
}

void vyre_block_store(vyre_builder *b, vyre_value buffer, vyre_value offset, int64_t length,
                      vyre_value stride, vyre_value x) {
    x = vyre_broadcast(b, vyre_settle_like(b, x, buffer), VYRE_SHAPE(length));
    vyre_value run[] = {offset, stride};
    settle_alike(b, run, 2);
    VYRE_EMIT(b, .op = VYRE_OP_BLOCK_STORE, VYRE_VALUES(buffer, run[0], run[1], x));
}
