// Writes a job's rows of a merged matmul's operand, and reads its rows of the result.
//
// Both arrays are [rows, parts, length], so that each job's share of them is in one piece.
#include "ir/kernels/merged_rows.h"

#include "ir/kernels/evaluate.h"
#include "ir/kernels/held_operand.h"
#include "ir/kernels/prologue.h"

enum { MOST_LANES = 8 };

static vyre_value declare_rows(struct vyre_emitter *k, vyre_access access, vyre_type type,
                               const struct vyre_matmul_shape *shape, uint32_t length) {
    vyre_value rows = vyre_param_buffer(k->b, NULL, access, type,
                                        VYRE_SHAPE(shape->rows, shape->batches, length));
    return VYRE_PUSH(&k->arena, &k->params, (struct vyre_emitter_param){VYRE_NO_VALUE, rows})
               ? rows
               : vyre_exhausted(k->b);
}

// The neighbouring elements that one thread takes.
struct lanes {
    uint32_t count;
    vyre_value places[MOST_LANES];    // In the merged matmul's array.
    struct vyre_index at[MOST_LANES]; // In the fusion's, which is [parts, rows, length].
};

static struct lanes begin_kernel(struct vyre_emitter *k, const struct vyre_matmul_shape *shape,
                                 uint32_t length) {
    struct lanes lanes = {vyre_aligned_lanes(k->g->p->target->is_cpu ? 1 : MOST_LANES, length)};
    uint32_t size = vyre_usual_group_size(k);
    uint64_t count = (uint64_t)shape->rows * shape->batches * length;
    vyre_begin_kernel(k, size, vyre_div_up(count, (uint64_t)size * lanes.count));
    vyre_builder *b = k->b;
    vyre_value thread = vyre_scaled(b, vyre_group_id(b, 0), size, vyre_local_id(b, 0));
    vyre_value row = thread, run = vyre_take_digit(b, &row, length / lanes.count);
    vyre_value part = vyre_take_digit(b, &row, shape->batches);
    for (uint32_t i = 0; i < lanes.count; i++) {
        lanes.places[i] = vyre_scaled(b, thread, lanes.count, vyre_u32(b, i));
        vyre_push_digit(b, &lanes.at[i], part, shape->batches);
        vyre_push_bounded(b, &lanes.at[i], row, shape->rows);
        vyre_push_digit(b, &lanes.at[i], vyre_scaled(b, run, lanes.count, vyre_u32(b, i)), length);
    }
    return lanes;
}

// The order of a held operand's reductions depends on the workgroup, so this has the same one.
static void gather_with_reductions(struct vyre_emitter *k, const struct vyre_matmul_problem *p,
                                   uint32_t group_size) {
    vyre_begin_kernel(k, group_size, p->shape.batches);
    struct vyre_matmul_context c = {k, k->b, .threads = group_size};
    struct vyre_held_operand held = {p, .rows = p->shape.held_rows};
    vyre_push_digit(k->b, &held.batch, vyre_group_id(k->b, 0), p->shape.batches);
    vyre_write_held_operand(&c, &held,
                            declare_rows(k, VYRE_OUT, p->shape.type, &p->shape, p->shape.depth));
}

void vyre_emit_gather(struct vyre_emitter *k, uint32_t group_size) {
    struct vyre_matmul_problem p = vyre_matmul_problem_of(k);
    k->layout = "as the operand of a merged product";
    k->skips_checks = true;
    if (k->fusion->reductions.count) {
        gather_with_reductions(k, &p, group_size);
        return;
    }
    struct lanes lanes = begin_kernel(k, &p.shape, p.shape.depth);
    vyre_value rows = declare_rows(k, VYRE_OUT, p.shape.type, &p.shape, p.shape.depth);
    for (uint32_t i = 0; i < lanes.count; i++) {
        vyre_value element = vyre_element(k, p.operands[0].operand, lanes.at[i]);
        vyre_store_if(k->b, rows, lanes.places[i], vyre_cast(k->b, p.shape.type, element),
                      lanes.at[i].needed);
    }
}

void vyre_emit_scatter(struct vyre_emitter *k) {
    struct vyre_matmul_shape shape = vyre_matmul_problem_of(k).shape;
    k->layout = "as the epilogue of a merged product";
    struct lanes lanes = begin_kernel(k, &shape, shape.columns);
    vyre_value rows =
        declare_rows(k, VYRE_IN, vyre_register_type(shape.type), &shape, shape.columns);
    vyre_writes writes = {0};
    for (uint32_t i = 0; i < lanes.count; i++) {
        k->results[k->fusion->members.items[0]] = vyre_load(k->b, rows, lanes.places[i]);
        vyre_compute_members(k, VYRE_EACH_ELEMENT, lanes.at[i], &writes);
    }
    vyre_store_all(k, &writes);
}
