// Builds a kernel as one step of a tensor program.
#include "ops/kernel.h"

#include "ops/arrays.h"

struct vyre_op_kernel vyre_kernel_begin(vyre_builder *outer, const char *name) {
    return (struct vyre_op_kernel){.outer = outer, .body = vyre_builder_create(VYRE_KERNEL, name)};
}

struct vyre_op_kernel vyre_subprogram_begin(vyre_builder *outer, const char *name) {
    return (struct vyre_op_kernel){.outer = outer, .body = vyre_builder_create(VYRE_TENSOR, name)};
}

vyre_value vyre_kernel_buffer(struct vyre_op_kernel *k, const char *name, vyre_access access,
                              vyre_value x) {
    k->arguments[k->count++] = access == VYRE_OUT ? VYRE_NO_VALUE : x;
    return vyre_param_buffer(k->body, name, access, vyre_type_of(k->outer, x),
                             vyre_shape_of(k->outer, x));
}

vyre_value vyre_kernel_output(struct vyre_op_kernel *k, const char *name, vyre_type type,
                              const struct vyre_shape *shape) {
    k->arguments[k->count++] = VYRE_NO_VALUE;
    return vyre_param_buffer(k->body, name, VYRE_OUT, type, shape);
}

vyre_value vyre_kernel_zeros(struct vyre_op_kernel *k, const char *name, vyre_type type,
                             const struct vyre_shape *shape) {
    k->arguments[k->count++] = vyre_filled(k->outer, type, shape, 0);
    return vyre_param_buffer(k->body, name, VYRE_OUT, type, shape);
}

vyre_value vyre_kernel_scalar(struct vyre_op_kernel *k, const char *name, vyre_value x) {
    k->arguments[k->count++] = x;
    return vyre_param_scalar(k->body, name, vyre_type_of(k->outer, x), NULL);
}

vyre_value vyre_kernel_length(struct vyre_op_kernel *k, const char *name, int64_t length) {
    return vyre_kernel_scalar(k, name, vyre_number(k->outer, VYRE_U32, (double)length));
}

vyre_value vyre_kernel_thread(struct vyre_op_kernel *k, int64_t threads) {
    vyre_set_threads(k->body, threads, 1, 1);
    vyre_value count = vyre_kernel_length(k, "thread_count", threads);
    vyre_value thread = vyre_global_id(k->body, 0);
    vyre_if(k->body, vyre_ge(k->body, thread, count));
    vyre_return(k->body);
    vyre_end(k->body);
    return thread;
}

vyre_value vyre_kernel_spread(struct vyre_op_kernel *k, int64_t threads) {
    vyre_builder *b = k->body;
    vyre_set_group(b, VYRE_KERNEL_GROUP, 1, 1);
    vyre_set_threads(b, threads, 1, 1);
    return vyre_fma(b, vyre_group_id(b, 0), vyre_int(b, VYRE_KERNEL_GROUP), vyre_local_id(b, 0));
}

vyre_value vyre_kernel_tiles(struct vyre_op_kernel *k, int threads, int64_t length, int64_t tile) {
    vyre_set_group(k->body, threads, 1, 1);
    vyre_set_groups(k->body, (length + tile - 1) / tile, 1, 1);
    return vyre_mul(k->body, vyre_group_id(k->body, 0), vyre_int(k->body, tile));
}

// Each round makes a sum cover four times as many threads. The rounds alternate between the two
// halves of `scratch`, so that each needs only one barrier.
vyre_value vyre_sum_before(vyre_builder *b, vyre_value scratch, int threads, vyre_value x) {
    vyre_value thread = vyre_local_id(b, 0), sum = x;
    for (int covered = 1, half = 0; covered < threads; covered *= 4, half = threads - half) {
        vyre_store(b, scratch, vyre_plus(b, thread, half), sum);
        vyre_barrier(b);
        for (int back = covered; back < 4 * covered && back < threads; back += covered) {
            vyre_value from = vyre_sub(b, vyre_plus(b, thread, half), vyre_int(b, back));
            from = vyre_only_if(b, vyre_ge(b, thread, vyre_int(b, back)), from);
            sum = vyre_add(b, sum, vyre_load(b, scratch, from));
        }
    }
    return vyre_sub(b, sum, x);
}

vyre_value vyre_kernel_end(struct vyre_op_kernel *k) {
    vyre_program *program;
    struct vyre_error error;
    if (vyre_builder_finish(k->body, &program, &error))
        return vyre_refuse(k->outer, error.code, error.fix, "%s", error.cause);
    vyre_value call = vyre_call_filling(k->outer, program, k->arguments);
    vyre_program_destroy(program);
    return call;
}
