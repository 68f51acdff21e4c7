// Builds the instructions that compute one element of a tensor value, from the roots below it.
#include "ir/kernels/evaluate.h"

#include "ir/kernels/views.h"

#include <math.h>

// An element whose operands are still being computed. The frames form an explicit stack, since a
// client decides how deep an expression is.
struct vyre_eval_frame {
    vyre_value node;
    uint32_t index; // Into the emitter's `indices`.
    unsigned done;  // How many operands are ready.
    vyre_value operands[3], condition;
};

static uint32_t number_index(struct vyre_emitter *k, struct vyre_index index) {
    uint32_t *number = vyre_map_at(&k->index_numbers, &k->arena, &index, sizeof index);
    if (number && !*number && VYRE_PUSH(&k->arena, &k->indices, index))
        *number = k->indices.count;
    return number && *number ? *number - 1 : vyre_exhausted(k->b);
}

// A whole number above 4 is often a length, such as the divisor of a mean. It becomes an extent, so
// that other shapes can share the pipeline. A u32 is more often a mask or a shift, which is best
// folded into the code. A negative integer may be a length too, as the least index of an axis is.
static vyre_value constant(vyre_builder *b, vyre_type type, vyre_cell cell) {
    double value = vyre_cell_to_double(type, cell);
    bool negated = value < 0 && (type == VYRE_I32 || type == VYRE_I64);
    double size = negated ? -value : value;
    if (type == VYRE_U32 || size <= 4 || size > VYRE_MAX_ELEMENTS || size != floor(size))
        return vyre_const(b, type, cell);
    vyre_value extent = VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_EXTENT, .type = type,
                                  VYRE_ATTRS(negated ? (int64_t)size : (int64_t)cell));
    return negated ? vyre_neg(b, extent) : extent;
}

static vyre_value in_register(vyre_builder *b, vyre_value x) {
    return vyre_cast(b, vyre_register_type(vyre_type_of(b, x)), x);
}

static bool is_input(const struct vyre_emitter *k, vyre_value x) {
    return k->g->nodes[x].root && k->g->nodes[x].fusion != k->number;
}

static vyre_value result_of(struct vyre_emitter *k, vyre_value x) {
    return k->only_loading ? vyre_const(k->b, vyre_register_type(k->g->instrs[x].type), 0)
                           : k->results[x];
}

// Builds an element that needs no operands, or returns VYRE_NO_VALUE if x is not of that kind.
static vyre_value leaf(struct vyre_emitter *k, vyre_value x, struct vyre_index at) {
    vyre_builder *b = k->b;
    const struct vyre_instr *instr = &k->g->instrs[x];
    if (is_input(k, x))
        return in_register(b, vyre_load_if(b, vyre_param_for(k, x), vyre_flat_index(b, at),
                                           at.needed ? at.needed : vyre_true(b)));
    switch (instr->op) {
    case VYRE_OP_CONST:
        return constant(b, vyre_register_type(instr->type), (vyre_cell)instr->attrs[0]);
    case VYRE_OP_SCALAR:
        return in_register(b, vyre_param_for(k, x));
    case VYRE_OP_IOTA:
        return in_register(
            b,
            vyre_cast(b, instr->type, vyre_coordinate(b, at, instr->shape, (int)instr->attrs[0])));
    case VYRE_OP_REDUCE:
    case VYRE_OP_STATISTICS_OF:
        return result_of(k, x);
    default:
        return vyre_op_has(instr->op, VYRE_TRAIT_CONTRACTION) ? result_of(k, x) : VYRE_NO_VALUE;
    }
}

// An intermediate that is stored in 16 bits is rounded for its own kernel too. Its readers could
// otherwise disagree, as in x == max(x).
static vyre_value as_stored(struct vyre_emitter *k, vyre_value x, vyre_value value) {
    const struct vyre_node *node = &k->g->nodes[x];
    if (!value || node->fusion != k->number || !node->stored || node->exact || node->keeps_type)
        return value;
    return in_register(k->b, vyre_cast(k->b, vyre_stored_type(k->g, x), value));
}

static vyre_value combine(struct vyre_emitter *k, const struct vyre_eval_frame *frame) {
    vyre_builder *b = k->b;
    const struct vyre_instr *instr = &k->g->instrs[frame->node];
    const vyre_value *xs = frame->operands;
    switch (instr->op) {
    case VYRE_OP_CAST:
        return in_register(b, vyre_cast(b, instr->type, xs[0]));
    case VYRE_OP_BITCAST:
        return in_register(b, vyre_bitcast(b, instr->type,
                                           vyre_cast(b, k->g->instrs[instr->args[0]].type, xs[0])));
    case VYRE_OP_PAD:
    case VYRE_OP_CONCAT:
        return vyre_where(b, frame->condition, xs[0], xs[1]);
    case VYRE_OP_GATHER:
        return vyre_where(b, frame->condition, xs[0],
                          vyre_const(b, vyre_register_type(instr->type), 0));
    default:
        return vyre_is_elementwise(instr->op) ? VYRE_EMIT(b, .op = instr->op, .operands = xs,
                                                          .operand_count = instr->arg_count)
                                              : xs[0];
    }
}

// A gather needs its index before its table.
static unsigned next_operand(const struct vyre_emitter *k, const struct vyre_eval_frame *frame) {
    return k->g->instrs[frame->node].op == VYRE_OP_GATHER ? 1 - frame->done : frame->done;
}

static void push(struct vyre_emitter *k, vyre_value x, struct vyre_index at) {
    struct vyre_eval_frame frame = {.node = x, .index = number_index(k, at)};
    if (!VYRE_PUSH(&k->arena, &k->frames, frame))
        vyre_exhausted(k->b);
}

// Takes one step for the frame on top of the stack. Returns its value if that completes it.
static vyre_value advance(struct vyre_emitter *k) {
    struct vyre_eval_frame *frame = &k->frames.items[k->frames.count - 1];
    const struct vyre_instr *instr = &k->g->instrs[frame->node];
    struct vyre_index at = k->indices.items[frame->index];
    uint32_t key[] = {frame->node, frame->index, k->only_loading && !is_input(k, frame->node)};
    uint32_t *known = vyre_map_at(&k->values, &k->arena, key, sizeof key);
    if (!known)
        return vyre_exhausted(k->b);
    if (frame->done == 0) {
        if (*known && vyre_in_scope(k->b, *known))
            return *known;
        if ((*known = as_stored(k, frame->node, leaf(k, frame->node, at))))
            return *known;
    }
    if (frame->done == instr->arg_count)
        return *known = as_stored(k, frame->node, combine(k, frame));
    unsigned i = next_operand(k, frame);
    push(k, instr->args[i],
         vyre_index_in_operand(k->b, k->g->instrs, frame->node, i, at, frame->operands[1],
                               &frame->condition));
    return VYRE_NO_VALUE;
}

vyre_value vyre_element(struct vyre_emitter *k, vyre_value x, struct vyre_index at) {
    k->frames.count = 0;
    push(k, x, at);
    while (!vyre_failed(k->b)) {
        vyre_value value = advance(k);
        if (!value)
            continue;
        if (--k->frames.count == 0)
            return value;
        struct vyre_eval_frame *user = &k->frames.items[k->frames.count - 1];
        user->operands[next_operand(k, user)] = value;
        user->done++;
    }
    return VYRE_NO_VALUE;
}

void vyre_compute_members(struct vyre_emitter *k, enum vyre_role role, struct vyre_index at,
                          vyre_writes *writes) {
    for (uint32_t i = 0; i < k->fusion->members.count; i++) {
        vyre_value x = k->fusion->members.items[i];
        const struct vyre_node *node = &k->g->nodes[x];
        if (!node->stored || (node->transpose ? VYRE_EACH_ELEMENT : node->role) != role)
            continue;
        struct vyre_write write = {x, .at = at};
        if (node->transpose)
            write.at = vyre_index_in_transpose(k->b, k->g->instrs, node->transpose, at);
        write.value = vyre_element(k, x, write.at);
        if (!VYRE_PUSH(&k->arena, writes, write))
            vyre_exhausted(k->b);
    }
}

// These compute from zeros, and leave all but the loads to be dropped as dead code.
void vyre_load_ahead(struct vyre_emitter *k, vyre_value x, struct vyre_index at) {
    k->only_loading = true;
    vyre_element(k, x, at);
    k->only_loading = false;
}

void vyre_load_inputs(struct vyre_emitter *k, struct vyre_index at) {
    k->only_loading = true;
    vyre_compute_members(k, VYRE_EACH_ELEMENT, at, &(vyre_writes){0});
    k->only_loading = false;
}

void vyre_store_all(struct vyre_emitter *k, vyre_writes *writes) {
    vyre_builder *b = k->b;
    for (uint32_t i = 0; i < writes->count; i++) {
        const struct vyre_write *write = &writes->items[i];
        vyre_store_if(b, vyre_param_for(k, write->member), vyre_flat_index(b, write->at),
                      vyre_cast(b, vyre_stored_type(k->g, write->member), write->value),
                      write->at.needed ? write->at.needed : vyre_true(b));
    }
    writes->count = 0;
}
