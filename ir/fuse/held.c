// Finds what a matmul's held operand may compute. Every workgroup repeats that work, which for a
// few rows takes less time than a launch of its own.
#include "ir/fuse/held.h"

#include "ir/prepare/matmul_tiling.h"

enum {
    LARGEST_VALUE = 1 << 15, // In elements.
    MOST_REPEATED =
        1 << 27, // The elements of an operand, or of what it reduces, times the columns.
    COSTLIEST_OPERAND = 64,
};

// The rows of a matmul's left operand, if it is held and worth computing. Otherwise 0.
static uint8_t rows_to_compute(const struct vyre_graph *g, vyre_value matmul) {
    struct vyre_matmul_shape shape = vyre_matmul_shape_at(g->instrs, matmul);
    uint64_t count = vyre_count_of(&g->instrs[g->instrs[matmul].args[0]]);
    return !g->p->counts_bindings && vyre_count_held_rows(g->p->target, &shape) &&
                   count * shape.columns <= MOST_REPEATED
               ? (uint8_t)shape.rows
               : 0;
}

// Whether each of `rows` equal parts of x reads only the same part of its operands.
static bool keeps_rows(const struct vyre_graph *g, vyre_value x, uint32_t rows) {
    const struct vyre_instr *instr = &g->instrs[x];
    if (instr->op == VYRE_OP_REDUCE) {
        struct vyre_domain d =
            vyre_domain_of(g->instrs[instr->args[0]].shape, instr->attrs, instr->attr_count);
        return d.outer == rows && d.inner == 1 && !d.chunk && d.length <= LARGEST_VALUE / rows &&
               vyre_register_type(instr->type) == VYRE_F32;
    }
    if (vyre_is_elementwise(instr->op) || instr->op == VYRE_OP_RESHAPE)
        return true;
    if (rows == 1)
        return vyre_is_view(instr->op) || instr->op == VYRE_OP_PAD;
    if (instr->op != VYRE_OP_BROADCAST)
        return false;
    struct vyre_index_map map = vyre_broadcast_map(g->instrs, x);
    return map.kind == VYRE_INDEX_BROADCAST &&
           vyre_count_of(instr) / rows % (map.length * map.inner) == 0;
}

// What an instruction's use of an operand allows for that operand's `operand_rows`.
static uint8_t rows_in_use(const struct vyre_graph *g, vyre_value x, unsigned operand) {
    if (g->instrs[x].op != VYRE_OP_MATMUL)
        return g->nodes[x].root ? 0 : g->nodes[x].operand_rows;
    uint8_t rows = operand == 0 ? rows_to_compute(g, x) : 0;
    // In a batch or in parts, a workgroup's rows are only some of the operand's. They can then
    // share a reduction only if there is one row.
    bool is_batch = vyre_shape_span(g->instrs[x].shape, 0, g->instrs[x].shape->rank - 2) > 1;
    return rows > 1 && is_batch ? 0 : rows;
}

// Whether x is too much work to repeat for this many columns of results.
static bool is_too_large(const struct vyre_graph *g, vyre_value x, uint64_t columns) {
    const struct vyre_instr *instr = &g->instrs[x];
    return vyre_count_of(instr) > LARGEST_VALUE ||
           (instr->op == VYRE_OP_REDUCE &&
            vyre_count_of(&g->instrs[instr->args[0]]) * columns > MOST_REPEATED);
}

void vyre_find_held_values(struct vyre_graph *g) {
    // For each value, the most columns of a matmul that needs it. It is 0 until a use is seen.
    uint64_t *columns = VYRE_NEW(g->arena, uint64_t, g->count);
    for (vyre_value x = g->count - 1; columns && x; x--) {
        const struct vyre_instr *instr = &g->instrs[x];
        struct vyre_node *node = &g->nodes[x];
        if (!node->live)
            continue;
        if (node->operand_rows &&
            (is_too_large(g, x, columns[x]) || !keeps_rows(g, x, node->operand_rows)))
            node->operand_rows = 0;
        node->root |= instr->op == VYRE_OP_REDUCE && !node->operand_rows;
        if (instr->op == VYRE_OP_MATMUL)
            columns[x] =
                vyre_count_of(instr) / (uint64_t)instr->shape->dims[instr->shape->rank - 2];
        for (unsigned i = 0; i < instr->arg_count; i++) {
            vyre_value operand = instr->args[i];
            uint8_t rows = rows_in_use(g, x, i), *known = &g->nodes[operand].operand_rows;
            *known = !columns[operand] || *known == rows ? rows : 0;
            columns[operand] = VYRE_MAX(columns[operand], VYRE_MAX(columns[x], 1));
        }
    }
}

// Whether the current expression would cost nothing at the end of the kernel that it reads from.
// If it reads two contractions, it would make one of them wait for the other.
static bool is_epilogue(const struct vyre_graph *g) {
    uint32_t contractions = 0, reductions = 0;
    for (uint32_t i = 0; i < g->expr.reads.count; i++) {
        struct vyre_read read = g->expr.reads.items[i];
        unsigned op = g->instrs[read.root].op;
        contractions += read.map.kind == VYRE_INDEX_SAME && vyre_op_has(op, VYRE_TRAIT_CONTRACTION);
        reductions += op == VYRE_OP_REDUCE;
    }
    return !g->expr.reductions.count && (contractions == 1 || reductions);
}

bool vyre_is_left_to_matmuls(const struct vyre_graph *g, vyre_value x) {
    return g->nodes[x].operand_rows && !is_epilogue(g);
}

bool vyre_should_hold(const struct vyre_graph *g, vyre_value matmul) {
    return rows_to_compute(g, matmul) && g->expr.cost <= COSTLIEST_OPERAND && !is_epilogue(g);
}

void vyre_take_reductions(struct vyre_graph *g, struct vyre_fusion *fusion) {
    for (vyre_value last = VYRE_NO_VALUE, next = g->count;; last = next, next = g->count) {
        for (uint32_t i = 0; i < g->expr.reductions.count; i++)
            if (g->expr.reductions.items[i] > last)
                next = VYRE_MIN(next, g->expr.reductions.items[i]);
        if (next == g->count || !VYRE_PUSH(g->arena, &fusion->reductions, next))
            return;
    }
}
