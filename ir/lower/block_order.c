// Finds where a block needs barriers, once its vectors are spread over threads.
#include "ir/lower/block_order.h"

#include "ir/base/math.h"

// Sums up some accesses to one buffer. It is VYRE_NO_VALUE if there are none. If they all give each
// element to the same thread, it is one of them, which stands for the rest. Otherwise it is MIXED.
typedef vyre_value pattern;
#define MIXED UINT32_MAX

// The accesses that may have happened since the last barrier.
struct unfenced_accesses {
    pattern reads[VYRE_MAX_KERNEL_BUFFERS], writes[VYRE_MAX_KERNEL_BUFFERS];
};

uint32_t vyre_moved_length(const struct vyre_body *block, const struct vyre_instr *instr) {
    if (instr->op == VYRE_OP_BLOCK_STORE)
        instr = &block->instrs[instr->args[3]];
    return (uint32_t)vyre_shape_count(instr->shape);
}

bool vyre_moves_distinct(const struct vyre_body *block, const struct vyre_instr *instr) {
    const struct vyre_instr *stride = &block->instrs[instr->args[2]];
    if (stride->op != VYRE_OP_CONST || stride->attrs[0] == 0)
        return false;
    // Indices wrap, and so repeat after 2^period_bits elements.
    unsigned period_bits = 8 * (unsigned)vyre_type_size(stride->type) -
                           (unsigned)__builtin_ctzll((uint64_t)stride->attrs[0]);
    return period_bits >= vyre_log2_up(vyre_moved_length(block, instr));
}

static bool same_value(const struct vyre_body *block, vyre_value x, vyre_value y) {
    const struct vyre_instr *left = &block->instrs[x], *right = &block->instrs[y];
    return x == y || (left->op == VYRE_OP_CONST && right->op == VYRE_OP_CONST &&
                      left->type == right->type && left->attrs[0] == right->attrs[0]);
}

static bool same_threads(const struct vyre_body *block, pattern x, pattern y) {
    if (x == MIXED || y == MIXED)
        return false;
    const struct vyre_instr *left = &block->instrs[x], *right = &block->instrs[y];
    uint32_t length = vyre_moved_length(block, left);
    if (length != vyre_moved_length(block, right))
        return false;
    return length <= 1 ||
           (same_value(block, left->args[1], right->args[1]) &&
            same_value(block, left->args[2], right->args[2]) && vyre_moves_distinct(block, left));
}

static bool conflicts(const struct vyre_body *block, pattern earlier, vyre_value access) {
    return earlier && !same_threads(block, earlier, access);
}

static pattern join(const struct vyre_body *block, pattern x, pattern y) {
    if (!x || !y)
        return x ? x : y;
    return same_threads(block, x, y) ? x : MIXED;
}

static void join_all(const struct vyre_body *block, struct unfenced_accesses *into,
                     const struct unfenced_accesses *from) {
    for (int i = 0; i < VYRE_MAX_KERNEL_BUFFERS; i++) {
        into->reads[i] = join(block, into->reads[i], from->reads[i]);
        into->writes[i] = join(block, into->writes[i], from->writes[i]);
    }
}

static unsigned buffer_number(const struct vyre_body *block, const struct vyre_instr *access) {
    unsigned number = 0;
    for (uint32_t i = 0; block->param_values[i] != access->args[0]; i++)
        number += block->params[i].access != VYRE_BY_VALUE;
    return number;
}

static void note(const struct vyre_body *block, struct unfenced_accesses *pending,
                 const struct vyre_instr *access, pattern how) {
    pattern *list = vyre_op_has(access->op, VYRE_TRAIT_STORE) ? pending->writes : pending->reads;
    pattern *entry = &list[buffer_number(block, access)];
    *entry = join(block, *entry, how);
}

// An iteration of a loop may follow all the accesses of an earlier one, which had other offsets.
static void note_earlier_iterations(const struct vyre_body *block,
                                    struct unfenced_accesses *pending, vyre_value loop) {
    for (vyre_value x = loop + 1, depth = 1; depth; x++) {
        const struct vyre_instr *instr = &block->instrs[x];
        depth += vyre_is_opener(instr->op);
        depth -= instr->op == VYRE_OP_END;
        if (!vyre_op_has(instr->op, VYRE_TRAITS_ACCESS))
            continue;
        bool steady = vyre_moved_length(block, instr) <= 1 || instr->args[1] < loop ||
                      block->instrs[instr->args[1]].op == VYRE_OP_CONST;
        note(block, pending, instr, steady ? x : MIXED);
    }
}

void vyre_find_fences(const struct vyre_body *block, bool *fenced) {
    struct unfenced_accesses now = {0};
    struct unfenced_accesses outside[VYRE_MAX_NESTING + 1] = {
        0}; // On the other paths around a construct.
    unsigned depth = 0;
    for (vyre_value x = 1; x < block->count; x++) {
        const struct vyre_instr *instr = &block->instrs[x];
        if (vyre_is_opener(instr->op)) {
            if (vyre_is_loop(instr->op))
                note_earlier_iterations(block, &now, x);
            outside[++depth] = now;
        } else if (instr->op == VYRE_OP_ELSE || instr->op == VYRE_OP_END) {
            join_all(block, &now, &outside[depth]);
            outside[depth] = now;
            depth -= instr->op == VYRE_OP_END && depth;
        } else if (vyre_op_has(instr->op, VYRE_TRAITS_ACCESS)) {
            unsigned buffer = buffer_number(block, instr);
            fenced[x] = conflicts(block, now.writes[buffer], x) ||
                        (vyre_op_has(instr->op, VYRE_TRAIT_STORE) &&
                         conflicts(block, now.reads[buffer], x));
            if (fenced[x])
                now = (struct unfenced_accesses){0};
            note(block, &now, instr, x);
        }
    }
}
