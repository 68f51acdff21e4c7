// Builds a kernel as one step of a tensor program, for what no array primitive expresses.
#pragma once

#include "ops/define.h"

struct vyre_op_kernel {
    vyre_builder *outer;
    vyre_builder *body; // The kernel's own builder.
    vyre_value arguments[VYRE_MAX_KERNEL_BUFFERS];
    size_t count;
};

struct vyre_op_kernel vyre_kernel_begin(vyre_builder *outer, const char *name);
// The same for a tensor program, which can then repeat on its own.
struct vyre_op_kernel vyre_subprogram_begin(vyre_builder *outer, const char *name);

// These declare the next parameter, give it its argument, and return it as a value of the body.
// An `out` buffer takes only its type and shape from x.
vyre_value vyre_kernel_buffer(struct vyre_op_kernel *k, const char *name, vyre_access access,
                              vyre_value x);
vyre_value vyre_kernel_scalar(struct vyre_op_kernel *k, const char *name, vyre_value x);
// The kernel must write every element of an `out` buffer, unless it declares that to start as
// zeros.
vyre_value vyre_kernel_output(struct vyre_op_kernel *k, const char *name, vyre_type type,
                              const struct vyre_shape *shape);
vyre_value vyre_kernel_zeros(struct vyre_op_kernel *k, const char *name, vyre_type type,
                             const struct vyre_shape *shape);
// A u32 given at run time, so that one pipeline serves every length.
vyre_value vyre_kernel_length(struct vyre_op_kernel *k, const char *name, int64_t length);

// Sizes the launch, and returns the thread's number. Threads past the count return from the kernel
// here.
vyre_value vyre_kernel_thread(struct vyre_op_kernel *k, int64_t threads);
// Likewise, for threads that each take a run of elements or meet at barriers. The groups keep this
// size, and the threads that fill up the last one go on.
enum { VYRE_KERNEL_GROUP = 128 };
vyre_value vyre_kernel_spread(struct vyre_op_kernel *k, int64_t threads);

// Likewise, with a group of `threads` for each tile of an array. Gives where its tile starts.
vyre_value vyre_kernel_tiles(struct vyre_op_kernel *k, int threads, int64_t length, int64_t tile);

// The u32 index, or one that is out of range in any memory.
static inline vyre_value vyre_only_if(vyre_builder *b, vyre_value condition, vyre_value index) {
    return vyre_where(b, condition, index, vyre_int(b, UINT32_MAX));
}

// The sum of a u32 over the threads before this one. `scratch` is shared memory of two words a
// thread, and a barrier must come before it is used again.
vyre_value vyre_sum_before(vyre_builder *b, vyre_value scratch, int threads, vyre_value x);

// Finishes the body and calls it. Gives the call, for vyre_result().
vyre_value vyre_kernel_end(struct vyre_op_kernel *k);
