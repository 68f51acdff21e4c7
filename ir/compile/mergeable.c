// Copies a matmul and its right operand out of a prepared program, as a program of their own.
#include "ir/compile/mergeable.h"

#include "ir/builder/builder.h"
#include "ir/builder/emit.h"
#include "ir/prepare/matmul_tiling.h"

#include <assert.h>
#include <string.h>

static_assert((int)VYRE_MOST_MERGED_ROWS <= VYRE_MOST_THIN_ROWS, "merging must not change bits");

enum { LARGEST_OPERAND = 96 }; // In instructions.

// The instructions that a right operand is made of, from the last to the first.
struct right_operand {
    uint32_t count;
    vyre_value values[LARGEST_OPERAND];
};

static uint32_t place_of(const struct right_operand *operand, vyre_value x) {
    uint32_t place = 0;
    while (place < operand->count && operand->values[place] > x)
        place++;
    return place;
}

// Returns false if they are too many.
static bool list_operand(const struct vyre_instr *instrs, vyre_value matmul,
                         struct right_operand *out) {
    *out = (struct right_operand){1, {instrs[matmul].args[1]}};
    for (uint32_t i = 0; i < out->count; i++) {
        const struct vyre_instr *instr = &instrs[out->values[i]];
        for (unsigned j = 0; j < instr->arg_count; j++) {
            uint32_t place = place_of(out, instr->args[j]);
            if (place < out->count && out->values[place] == instr->args[j])
                continue;
            if (out->count == LARGEST_OPERAND || !instr->args[j])
                return false;
            vyre_value *at = &out->values[place];
            memmove(at + 1, at, (out->count++ - place) * sizeof *at);
            *at = instr->args[j];
        }
    }
    return true;
}

static vyre_value copy_operand(vyre_builder *b, const struct vyre_instr *instrs,
                               const struct right_operand *operand) {
    vyre_value copies[LARGEST_OPERAND] = {0};
    for (uint32_t i = operand->count; i--;) {
        struct vyre_operation operation = vyre_operation_of(&instrs[operand->values[i]]);
        vyre_value args[3];
        for (size_t j = 0; j < operation.operand_count; j++)
            args[j] = copies[place_of(operand, operation.operands[j])];
        operation.operands = args;
        operation.name = NULL;
        copies[i] = vyre_emit(b, &operation);
    }
    return copies[0];
}

static vyre_status make_matmul(struct vyre_meter *meter, const struct vyre_instr *instrs,
                               vyre_value matmul, uint32_t rows, vyre_program **out,
                               struct vyre_error *error) {
    static const int rows_and_parts[] = {0, 2, 1, 3};
    struct vyre_matmul_shape shape = vyre_matmul_shape_at(instrs, matmul);
    struct right_operand operand;
    (void)list_operand(instrs, matmul, &operand);
    vyre_builder *b = vyre_metered_builder(meter, VYRE_TENSOR, "merged");
    if (b)
        b->is_compiler = true;
    vyre_type sums = vyre_register_type(shape.type);
    vyre_value x = vyre_param_buffer(b, NULL, VYRE_IN, shape.type,
                                     VYRE_SHAPE(1, rows, shape.batches, shape.depth));
    vyre_value result = vyre_param_buffer(b, NULL, VYRE_OUT, sums,
                                          VYRE_SHAPE(1, rows, shape.batches, shape.columns));
    vyre_value w = copy_operand(b, instrs, &operand);
    vyre_value y = VYRE_EMIT(b, .op = VYRE_OP_MATMUL,
                             VYRE_VALUES(vyre_transpose(b, x, rows_and_parts), w), VYRE_ATTRS(1));
    vyre_assign(b, result, vyre_transpose(b, vyre_cast(b, sums, y), rows_and_parts));
    return vyre_builder_finish(b, out, error);
}

vyre_status vyre_merged_matmul(const struct vyre_mergeable *mergeable, uint32_t rows,
                               vyre_program **out, struct vyre_error *error) {
    vyre_value matmul = 1;
    while (mergeable->matmul.instrs[matmul].op != VYRE_OP_MATMUL)
        matmul++;
    return make_matmul(NULL, mergeable->matmul.instrs, matmul, rows, out, error);
}

// Lists the slots of the operand's arrays, in the order in which a copy declares them. Returns
// the bytes that it reads of them, or 0 if the kernel reads anything for it that is not published.
static uint64_t list_weights(const struct vyre_graph *g, const struct right_operand *operand,
                             uint32_t *slots) {
    uint64_t bytes = 0;
    for (uint32_t i = operand->count; i--;) {
        const struct vyre_instr *instr = &g->instrs[operand->values[i]];
        const struct vyre_node *node = &g->nodes[operand->values[i]];
        if (instr->op == VYRE_OP_BUFFER && node->feed.is_published) {
            *slots++ = node->feed.place;
            bytes += vyre_count_of(instr) * vyre_type_size(instr->type);
        } else if (node->root || instr->op == VYRE_OP_SCALAR) {
            return 0;
        }
    }
    // It may be a small part of them.
    return VYRE_MIN(bytes, vyre_count_of(&g->instrs[operand->values[0]]) * sizeof(float));
}

// A prepared matmul is [batches, parts, rows, columns].
static bool has_one_batch(const struct vyre_instr *matmul) {
    const struct vyre_shape *shape = matmul->shape;
    return shape->rank == 4 && shape->dims[0] == 1 && (matmul->attr_count || shape->dims[1] == 1);
}

struct vyre_mergeable *vyre_find_mergeable(struct vyre_graph *g, const struct vyre_fusion *fusion) {
    vyre_value matmul = fusion->kind == VYRE_FUSION_MATMUL ? fusion->members.items[0] : 0;
    struct right_operand operand;
    uint32_t slots[LARGEST_OPERAND] = {0};
    if (!matmul || !has_one_batch(&g->instrs[matmul]) || !list_operand(g->instrs, matmul, &operand))
        return NULL;
    struct vyre_matmul_shape shape = vyre_matmul_shape_at(g->instrs, matmul);
    if (list_weights(g, &operand, slots) < VYRE_MAX(g->p->target->least_merged_bytes, 1) ||
        shape.rows >= VYRE_MOST_MERGED_ROWS || shape.depth > VYRE_LONGEST_SAFE_PART)
        return NULL;

    struct vyre_arena *arena = &g->p->plan->arena;
    struct vyre_mergeable *mergeable = VYRE_NEW(arena, struct vyre_mergeable, 1);
    vyre_program *program;
    if (!mergeable || make_matmul(arena->meter, g->instrs, matmul, 1, &program, &g->p->error))
        return NULL;
    const struct vyre_body *body = vyre_entry(program);
    mergeable->rows = shape.rows;
    mergeable->slots =
        vyre_arena_copy(arena, slots, body->param_count - VYRE_MERGED_WEIGHTS, sizeof *slots);
    bool copied = vyre_body_copy(arena, body, &mergeable->matmul);
    vyre_program_destroy(program);
    return copied ? mergeable : NULL;
}
