// Kernels that the compiler writes for itself and calls from a tensor program.
#include "ir/lower/routine.h"

#include "ir/base/math.h"
#include "ir/builder/builder.h"

enum {
    MOST_THREADS = 256,
    SCAN_FAN_IN = 4,       // Sums that a thread adds between two barriers.
    WORDS_PER_THREAD = 30, // Of shared memory: a run, its gaps, two scans and some to spare.
};

struct vyre_routine vyre_routine_start(vyre_builder *caller, const char *name, uint32_t group_size,
                                       int64_t groups) {
    struct vyre_routine routine = {
        .caller = caller, .b = vyre_metered_builder(caller->arena.meter, VYRE_KERNEL, name)};
    if (!vyre_failed(routine.b))
        routine.b->is_compiler = true;
    vyre_set_group(routine.b, group_size, 1, 1);
    vyre_set_groups(routine.b, groups, 1, 1);
    return routine;
}

vyre_value vyre_routine_input(struct vyre_routine *routine, const char *name, vyre_value x) {
    routine->arguments[routine->count++] = x;
    return vyre_param_buffer(routine->b, name, VYRE_IN, vyre_type_of(routine->caller, x),
                             vyre_shape_of(routine->caller, x));
}

vyre_value vyre_routine_output(struct vyre_routine *routine, const char *name, vyre_type type,
                               const struct vyre_shape *shape, vyre_value *result) {
    *result = VYRE_NO_VALUE;
    routine->results[routine->count++] = result;
    return vyre_param_buffer(routine->b, name, VYRE_OUT, type, shape);
}

vyre_value vyre_routine_number(struct vyre_routine *routine, const char *name, int64_t u32) {
    routine->arguments[routine->count++] = vyre_const(routine->caller, VYRE_U32, (vyre_cell)u32);
    return vyre_param_scalar(routine->b, name, VYRE_U32, NULL);
}

void vyre_routine_call(struct vyre_routine *routine) {
    vyre_program *kernel = NULL;
    struct vyre_error error;
    if (vyre_builder_finish(routine->b, &kernel, &error) != VYRE_OK) {
        vyre_refuse(routine->caller, error.code, error.fix, "%s", error.cause);
        return;
    }
    vyre_value call = vyre_call_filling(routine->caller, kernel, routine->arguments);
    for (unsigned i = 0; i < routine->count; i++)
        if (routine->results[i])
            *routine->results[i] = vyre_result(routine->caller, call, i);
    vyre_program_destroy(kernel);
}

uint32_t vyre_tile_threads(const struct vyre_target *target) {
    uint32_t threads = MOST_THREADS;
    while (threads > target->max_group_size ||
           threads * WORDS_PER_THREAD * sizeof(uint32_t) > target->max_shared_bytes)
        threads /= 2;
    return threads;
}

vyre_value vyre_index_if(vyre_builder *b, vyre_value condition, vyre_value index) {
    return vyre_where(b, condition, index, vyre_uint(b, UINT32_MAX));
}

vyre_value vyre_affine(vyre_builder *b, vyre_value x, int64_t factor, int64_t term) {
    if (factor != 1)
        x = vyre_mul(b, x, vyre_int(b, factor));
    return term ? vyre_add(b, x, vyre_int(b, term)) : x;
}

// Each round multiplies the number of threads that a partial sum covers, and the last looks one
// thread further back to leave out the thread's own x.
vyre_value vyre_sum_of_lower(vyre_builder *b, uint32_t group_size, vyre_value rank, vyre_value x) {
    vyre_value thread = vyre_local_id(b, 0);
    vyre_type type = vyre_type_of(b, x);
    for (uint32_t covered = 1;; covered *= SCAN_FAN_IN) {
        bool last = covered * SCAN_FAN_IN >= group_size;
        vyre_value partials = vyre_shared_raw(b, type, group_size);
        vyre_store(b, partials, thread, x);
        vyre_shared_barrier(b);
        if (last)
            x = vyre_const(b, type, 0);
        for (uint32_t i = !last; i < SCAN_FAN_IN; i++) {
            vyre_value back = vyre_int(b, i * covered + last);
            vyre_value from = vyre_index_if(b, vyre_ge(b, rank, back), vyre_sub(b, thread, back));
            x = vyre_add(b, x, vyre_load(b, partials, from));
        }
        if (last)
            return x;
    }
}
