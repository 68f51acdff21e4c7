// A builder for the compiler, which simplifies as it goes.
//
// It folds constants, applies identities and ranges, and reuses common subexpressions. Every pass
// and every layout builds with one.
#pragma once

#include "ir/builder/emit.h"
#include "ir/passes/range.h"

// A kernel builder with flat groups.
vyre_builder *vyre_simplifier_create(struct vyre_meter *meter, uint32_t group_size);

struct vyre_range vyre_range_of(const vyre_builder *b, vyre_value x);

static inline vyre_value vyre_u32(vyre_builder *b, uint64_t value) {
    return vyre_const(b, VYRE_U32, (uint32_t)value);
}

static inline vyre_value vyre_true(vyre_builder *b) {
    return vyre_const(b, VYRE_BOOL, 1);
}

// A u32 that reaches the kernel as a push constant, so that other shapes can share the pipeline. 0
// and 1 become plain constants, since they let so much code fold away.
vyre_value vyre_extent(vyre_builder *b, uint64_t value);

// x * factor + offset. The factor is compiled into the pipeline.
vyre_value vyre_scaled(vyre_builder *b, vyre_value x, uint64_t factor, vyre_value offset);

// An integer of any type as a u32 index that is out of range whenever the integer is.
vyre_value vyre_to_index(vyre_builder *b, vyre_value x);

vyre_value vyre_load_if(vyre_builder *b, vyre_value memory, vyre_value index, vyre_value condition);
void vyre_store_if(vyre_builder *b, vyre_value memory, vyre_value index, vyre_value x,
                   vyre_value condition);

// Shared memory that is not zeroed, and a barrier for shared memory alone.
vyre_value vyre_shared_raw(vyre_builder *b, vyre_type type, int64_t length);
void vyre_shared_barrier(vyre_builder *b);
