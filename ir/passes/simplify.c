// Constant folding and common subexpressions, as a filter on a builder.
#include "ir/passes/simplify.h"

#include "ir/builder/builder.h"
#include "ir/passes/identities.h"
#include "ir/scalar.h"

struct simplifier {
    struct vyre_map made; // From a pure operation to the last value that it gave.
    VYRE_LIST(struct vyre_range) ranges;
};

// Whether equal operands always give an equal result, and nothing else happens.
static bool is_pure(const vyre_builder *b, const struct vyre_operation *operation) {
    if (!vyre_op_has(operation->op, VYRE_TRAIT_LOAD))
        return vyre_op_has(operation->op, VYRE_TRAIT_PURE);
    const struct vyre_instr *memory = vyre_instr_of(b, operation->operands[0]);
    return memory->op == VYRE_OP_BUFFER && memory->attrs[0] == VYRE_IN;
}

static vyre_value fold(vyre_builder *b, const struct vyre_operation *operation) {
    vyre_opcode op = operation->op;
    vyre_cell cells[3];
    if (!vyre_is_elementwise(op))
        return VYRE_NO_VALUE;
    for (size_t i = 0; i < operation->operand_count; i++)
        if (!vyre_const_value(b, operation->operands[i], &cells[i]))
            return VYRE_NO_VALUE;
    vyre_type from = vyre_type_of(b, operation->operands[operation->operand_count - 1]);
    vyre_type type = vyre_op_has(op, VYRE_TRAIT_COMPARISON) ? VYRE_BOOL : from;
    type = vyre_op_has(op, VYRE_TRAIT_TYPED) ? operation->type : type;
    return vyre_const(b, type, vyre_evaluate(op, type, from, cells));
}

// Appends a pure operation, unless its value is already in scope. Such an operation has at most
// three operands and one attribute.
static vyre_value reuse(vyre_builder *b, const struct vyre_operation *operation) {
    struct simplifier *s = b->filter_state;
    struct {
        uint16_t op, type;
        vyre_value operands[3];
        int64_t attribute;
    } key = {(uint16_t)operation->op,
             (uint16_t)(vyre_op_has(operation->op, VYRE_TRAIT_TYPED) ? operation->type : VYRE_VOID),
             {0},
             operation->attribute_count ? operation->attributes[0] : 0};
    for (size_t i = 0; i < operation->operand_count; i++)
        key.operands[i] = operation->operands[i];
    uint32_t *made = vyre_map_at(&s->made, &b->scratch, &key, sizeof key);
    if (!made)
        return vyre_exhausted(b);
    if (!*made || !vyre_in_scope(b, *made))
        *made = vyre_emit_plain(b, operation);
    return *made;
}

static vyre_value simplify(vyre_builder *b, const struct vyre_operation *operation) {
    vyre_value x = VYRE_NO_VALUE;
    if (is_pure(b, operation)) {
        x = fold(b, operation);
        x = x ? x : vyre_apply_identities(b, operation);
        x = x ? x : reuse(b, operation);
    } else {
        x = vyre_emit_plain(b, operation);
    }
    struct simplifier *s = b->filter_state;
    while (s->ranges.count < b->instrs.count) {
        struct vyre_range range =
            vyre_deduce_range(b->instrs.items, s->ranges.count, s->ranges.items, b->body.group);
        if (!VYRE_PUSH(&b->scratch, &s->ranges, range))
            return vyre_exhausted(b);
    }
    return x;
}

vyre_builder *vyre_simplifier_create(struct vyre_meter *meter, uint32_t group_size) {
    vyre_builder *b = vyre_metered_builder(meter, VYRE_KERNEL, "kernel");
    if (vyre_failed(b))
        return b;
    b->is_compiler = true;
    b->filter = simplify;
    b->filter_state = VYRE_NEW(&b->scratch, struct simplifier, 1);
    if (!b->filter_state)
        vyre_exhausted(b);
    vyre_set_group(b, group_size, 1, 1);
    return b;
}

struct vyre_range vyre_range_of(const vyre_builder *b, vyre_value x) {
    const struct simplifier *s = vyre_failed(b) ? NULL : b->filter_state;
    return s && x < s->ranges.count ? s->ranges.items[x] : (struct vyre_range){0, UINT32_MAX, 0};
}

vyre_value vyre_extent(vyre_builder *b, uint64_t value) {
    if (value <= 1)
        return vyre_u32(b, value);
    return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_EXTENT, .type = VYRE_U32,
                     VYRE_ATTRS((uint32_t)value));
}

vyre_value vyre_scaled(vyre_builder *b, vyre_value x, uint64_t factor, vyre_value offset) {
    return vyre_add(b, vyre_mul(b, x, vyre_u32(b, factor)), offset);
}

vyre_value vyre_to_index(vyre_builder *b, vyre_value x) {
    // No array reaches 2^31 elements, so a negative index stays out of range as a u32.
    if (vyre_type_size(vyre_type_of(b, x)) == 8)
        x = vyre_minimum(b, vyre_cast(b, VYRE_U64, x), vyre_const(b, VYRE_U64, UINT32_MAX));
    return vyre_cast(b, VYRE_U32, x);
}

vyre_value vyre_load_if(vyre_builder *b, vyre_value memory, vyre_value index,
                        vyre_value condition) {
    return VYRE_EMIT(b, .op = VYRE_OP_LOAD, VYRE_VALUES(memory, index, condition));
}

void vyre_store_if(vyre_builder *b, vyre_value memory, vyre_value index, vyre_value x,
                   vyre_value condition) {
    VYRE_EMIT(b, .op = VYRE_OP_STORE, VYRE_VALUES(memory, index, x, condition));
}

vyre_value vyre_shared_raw(vyre_builder *b, vyre_type type, int64_t length) {
    return VYRE_EMIT(b, .op = VYRE_OP_SHARED, .type = type, VYRE_ATTRS(length, 1));
}

void vyre_shared_barrier(vyre_builder *b) {
    VYRE_EMIT(b, .op = VYRE_OP_BARRIER, VYRE_ATTRS(VYRE_SHARED_BARRIER));
}
