// Rules for control flow, memory and the operations of threads and blocks.
#include "ir/builder/rules.h"

#include <inttypes.h>

static bool gives(struct vyre_draft *d, vyre_type type) {
    d->type = type;
    return true;
}

static bool gives_operand(struct vyre_draft *d, size_t i) {
    d->shape = *vyre_operand(d, i)->shape;
    return gives(d, vyre_operand(d, i)->type);
}

bool vyre_rule_marker(struct vyre_draft *d) {
    return (d->b->is_compiler || vyre_need_attrs(d, 0)) && gives(d, VYRE_VOID);
}

bool vyre_rule_condition(struct vyre_draft *d) {
    return vyre_need_single(d, 0, VYRE_BOOLS) && vyre_rule_marker(d);
}

bool vyre_rule_range(struct vyre_draft *d) {
    return vyre_need_single(d, 0, VYRE_INTS) && vyre_rule_integer(d);
}

bool vyre_rule_var(struct vyre_draft *d) {
    return vyre_rule_any(d);
}

bool vyre_rule_get(struct vyre_draft *d) {
    if (vyre_operand(d, 0)->op != VYRE_OP_VAR)
        return vyre_reject(d, VYRE_E_PROGRAM, "Declare it with var.", "%s is not a variable",
                           VYRE_OPERAND_TEXT(d, 0));
    return vyre_need_attrs(d, 0) && gives_operand(d, 0);
}

bool vyre_rule_set(struct vyre_draft *d) {
    bool valid = vyre_rule_get(d) && vyre_need_same_type(d, 0, 1) && vyre_need_same_shape(d, 0, 1);
    d->shape = vyre_single;
    return valid && gives(d, VYRE_VOID);
}

bool vyre_rule_position(struct vyre_draft *d) {
    if (!vyre_need_attrs(d, 1))
        return false;
    return d->attrs[0] >= 0 && d->attrs[0] < 3
               ? gives(d, VYRE_U32)
               : vyre_reject(d, VYRE_E_PROGRAM, "Use 0, 1 or 2, for x, y or z.",
                             "axis %" PRId64 " does not exist", d->attrs[0]);
}

bool vyre_rule_array(struct vyre_draft *d) {
    if (d->b->is_compiler) {
        d->shape = *VYRE_SHAPE(d->attrs[0]);
        return true;
    }
    if (!vyre_need_typed(d) || !vyre_need_attrs(d, 1) || !vyre_read_dims(d, 0))
        return false;
    bool shared = d->op == VYRE_OP_SHARED;
    uint64_t *used = shared ? &d->b->shared_bytes : &d->b->array_bytes;
    uint64_t limit = shared ? VYRE_MAX_SHARED_BYTES : VYRE_MAX_ARRAY_BYTES;
    uint64_t length = (uint64_t)d->attrs[0];
    *used += length > VYRE_MAX_ELEMENTS ? limit + 1 : length * vyre_slot_size(d->type);
    return *used <= limit ||
           vyre_reject(d, VYRE_E_LIMIT, "Use smaller arrays, or a buffer.",
                       "%" PRIu64 " more elements take %s past the limit of %" PRIu64 " bytes",
                       length, shared ? "shared memory" : "a thread's arrays", limit);
}

static bool need_memory(struct vyre_draft *d) {
    if (!vyre_op_has(vyre_operand(d, 0)->op, VYRE_TRAIT_MEMORY))
        return vyre_reject(d, VYRE_E_PROGRAM, "Index a buffer, shared memory or an array.",
                           "%s cannot be indexed", VYRE_OPERAND_TEXT(d, 0));
    return vyre_need_single(d, 1, VYRE_INTS);
}

// Only the compiler may add a condition after the usual operands.
static bool need_condition(struct vyre_draft *d, size_t usual) {
    if (d->arg_count == usual)
        return vyre_need_attrs(d, 0);
    return d->b->is_compiler
               ? vyre_need_single(d, usual, VYRE_BOOLS)
               : vyre_reject(d, VYRE_E_PROGRAM, "Give the operands that <vyre/opcodes.h> lists.",
                             "it takes %zu operands", usual);
}

static bool need_element(struct vyre_draft *d, size_t i) {
    return vyre_need_single(d, i, VYRE_ANY_TYPE) && vyre_need_same_type(d, 0, i);
}

bool vyre_rule_load(struct vyre_draft *d) {
    return need_memory(d) && need_condition(d, 2) && gives(d, vyre_operand(d, 0)->type);
}

bool vyre_rule_store(struct vyre_draft *d) {
    return need_memory(d) && vyre_need_writable(d, 0, true) && need_element(d, 2) &&
           need_condition(d, 3) && gives(d, VYRE_VOID);
}

static bool is_atomic_combiner(int64_t op) {
    return op == VYRE_OP_ADD || op == VYRE_OP_MINIMUM || op == VYRE_OP_MAXIMUM ||
           op == VYRE_OP_AND || op == VYRE_OP_OR || op == VYRE_OP_XOR;
}

bool vyre_rule_atomic(struct vyre_draft *d) {
    bool combines = d->op == VYRE_OP_ATOMIC;
    if (!need_memory(d) || !vyre_need_writable(d, 0, true) || !vyre_need_attrs(d, combines) ||
        !need_element(d, 2) || !need_element(d, d->arg_count - 1))
        return false;
    if (vyre_operand(d, 0)->op == VYRE_OP_ARRAY)
        return vyre_reject(d, VYRE_E_PROGRAM, "Use a plain load and store.",
                           "%s belongs to one thread", VYRE_OPERAND_TEXT(d, 0));
    if (combines && !is_atomic_combiner(d->attrs[0]))
        return vyre_reject(d, VYRE_E_PROGRAM, "Use add, minimum, maximum, and, or or xor.",
                           "operation %" PRId64 " cannot be atomic", d->attrs[0]);
    vyre_type type = vyre_operand(d, 0)->type;
    if (!vyre_type_is_int(type) && !(type == VYRE_F32 && combines && d->attrs[0] == VYRE_OP_ADD))
        return vyre_reject(d, VYRE_E_TYPE, "Use integers, or f32 for atomic_add.",
                           "it cannot work on %s", VYRE_OPERAND_TEXT(d, 0));
    return gives(d, type);
}

bool vyre_rule_collective(struct vyre_draft *d) {
    bool clustered = d->b->is_compiler && d->attr_count == 3;
    return (clustered || vyre_need_attrs(d, 1)) && vyre_need_reducer(d) && gives_operand(d, 0);
}

bool vyre_rule_lane(struct vyre_draft *d) {
    return vyre_need_attrs(d, 0) && gives(d, VYRE_U32);
}

bool vyre_rule_ballot(struct vyre_draft *d) {
    return vyre_rule_condition(d) && gives(d, VYRE_U64);
}

bool vyre_rule_shuffle(struct vyre_draft *d) {
    if (!vyre_need_attrs(d, 0) || !vyre_need_value(d, 0, VYRE_ANY_TYPE) ||
        !vyre_need_value(d, 1, VYRE_INTS))
        return false;
    return vyre_operand(d, 1)->type == VYRE_U32
               ? gives_operand(d, 0)
               : vyre_reject(d, VYRE_E_TYPE, "Cast the lane to u32.", "the lane is %s, not a u32",
                             VYRE_OPERAND_TEXT(d, 1));
}

// The compiler's own operations are taken on trust.
bool vyre_rule_internal(struct vyre_draft *d) {
    switch (d->op) {
    case VYRE_OP_STORE_WIDE:
    case VYRE_OP_FAIL_IF:
        return gives(d, VYRE_VOID);
    case VYRE_OP_WIDEN:
    case VYRE_OP_MATRIX_ELEMENT:
        return gives(d, VYRE_F32);
    case VYRE_OP_NARROW:
        return gives(d, VYRE_U16);
    case VYRE_OP_PACK:
        return gives(d, VYRE_U32);
    default:
        return gives(d,
                     vyre_op_has(d->op, VYRE_TRAIT_MATRIX) ? VYRE_VOID : vyre_operand(d, 0)->type);
    }
}

static bool need_run(struct vyre_draft *d) {
    return need_memory(d) && vyre_need_single(d, 2, VYRE_INTS) && vyre_need_same_type(d, 1, 2);
}

bool vyre_rule_block_load(struct vyre_draft *d) {
    return need_run(d) && vyre_need_attrs(d, 1) && vyre_read_dims(d, 0) &&
           gives(d, vyre_operand(d, 0)->type);
}

bool vyre_rule_block_store(struct vyre_draft *d) {
    if (!need_run(d) || !vyre_need_writable(d, 0, false) || !vyre_need_same_type(d, 0, 3))
        return false;
    return vyre_operand(d, 3)->shape->rank == 1
               ? vyre_rule_marker(d)
               : vyre_reject(d, VYRE_E_SHAPE, "Broadcast it to the length to store.",
                             "%s is not a vector", VYRE_OPERAND_TEXT(d, 3));
}
