// Chooses the layout that writes a fusion's kernel.
#include "ir/kernels/emit.h"

#include "ir/kernels/layouts.h"
#include "ir/prepare/attention_tiling.h"
#include "ir/prepare/streamed.h"

static void emit_matmul(struct vyre_emitter *k) {
    struct vyre_matmul_problem problem = vyre_matmul_problem_of(k);
    if (vyre_has_matrices(k->g->p->target, problem.shape.type))
        vyre_emit_subgroup_matmul(k, &problem);
    else if (problem.thin && vyre_is_streamed(k->g->p->target, &problem.shape))
        vyre_emit_streamed_matmul(k, &problem);
    else
        vyre_emit_thread_matmul(k, &problem);
}

static void emit_attention(struct vyre_emitter *k) {
    struct vyre_attention_problem problem = vyre_attention_problem_of(k);
    const struct vyre_target *target = k->g->p->target;
    if (problem.instr->op == VYRE_OP_FUSED_GRADIENT)
        vyre_emit_attention_gradient(&problem);
    else if (vyre_attends_on_matrices(target, problem.type, problem.features, problem.values,
                                      problem.queries))
        vyre_emit_subgroup_attention(&problem);
    else
        vyre_emit_thread_attention(&problem);
}

void vyre_emit_kernel(struct vyre_emitter *k) {
    static void (*const layouts[])(struct vyre_emitter *) = {
        [VYRE_FUSION_MAP] = vyre_emit_map,
        [VYRE_FUSION_REDUCTION] = vyre_emit_reduction,
        [VYRE_FUSION_MATMUL] = emit_matmul,
        [VYRE_FUSION_ATTENTION] = emit_attention,
        [VYRE_FUSION_UPDATE] = vyre_emit_update,
        [VYRE_FUSION_CONVOLUTION] = vyre_emit_convolution_kernel,
    };
    layouts[k->fusion->kind](k);
}
