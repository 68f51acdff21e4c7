// The layouts: each writes a whole kernel, for one kind of fusion.
#pragma once

#include "ir/kernels/attention.h"
#include "ir/kernels/matmul.h"

void vyre_emit_map(struct vyre_emitter *k);
void vyre_emit_update(struct vyre_emitter *k);
void vyre_emit_reduction(struct vyre_emitter *k);
void vyre_emit_convolution_kernel(struct vyre_emitter *k);

// Those for subgroups use cooperative matrices, and the others run on any device.
void vyre_emit_thread_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *problem);
void vyre_emit_streamed_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p);
void vyre_emit_subgroup_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p);
void vyre_emit_thread_attention(struct vyre_attention_problem *a);
void vyre_emit_subgroup_attention(struct vyre_attention_problem *a);
void vyre_emit_attention_gradient(struct vyre_attention_problem *a);
