// The layouts: each writes a whole kernel, for one kind of fusion.
#pragma once

#include "ir/kernels/attention.h"
#include "ir/kernels/matmul.h"

void vyre_emit_map(struct vyre_emitter *k);
void vyre_emit_update(struct vyre_emitter *k);
void vyre_emit_reduction(struct vyre_emitter *k);

// Those for subgroups use cooperative matrices, and those for threads run on any device.
void vyre_emit_thread_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *problem);
void vyre_emit_subgroup_matmul(struct vyre_emitter *k, const struct vyre_matmul_problem *p);
void vyre_emit_thread_attention(struct vyre_attention_problem *a);
// Returns false, having written nothing, if this attention does not suit cooperative matrices.
bool vyre_emit_subgroup_attention(struct vyre_attention_problem *a);
