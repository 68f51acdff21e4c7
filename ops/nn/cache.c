// Appends to the cache of keys or values that attention reads.
#include "ops/kernel.h"
#include "ops/nn/nn.h"

// This is one kernel, since an update_slice for each sequence would take a launch for each.
static vyre_value append_each(vyre_builder *outer, const struct vyre_args *a, vyre_value starts) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "kv_cache_append");
    vyre_builder *b = kernel.body;
    vyre_value cache = vyre_kernel_buffer(&kernel, "cache", VYRE_INOUT, a->in[0]);
    vyre_value chunk = vyre_kernel_buffer(&kernel, "chunk", VYRE_IN, a->in[1]);
    vyre_value offsets = vyre_kernel_buffer(&kernel, "offsets", VYRE_IN, starts);
    vyre_value capacity = vyre_kernel_length(&kernel, "capacity", vyre_size(a, 'T'));
    vyre_value length = vyre_kernel_length(&kernel, "length", vyre_size(a, 'S'));
    vyre_value heads = vyre_int(b, vyre_size(a, 'H')), width = vyre_int(b, vyre_size(a, 'D'));

    vyre_value i = vyre_kernel_thread(&kernel, vyre_shape_count(vyre_shape_of(outer, a->in[1])));
    vyre_value token = vyre_div(b, i, width), head = vyre_div(b, token, length);
    vyre_value start = vyre_cast(b, VYRE_U32, vyre_load(b, offsets, vyre_div(b, head, heads)));
    vyre_value position = vyre_add(b, start, vyre_rem(b, token, length));
    vyre_if(b, vyre_lt(b, position, capacity));
    vyre_value row = vyre_fma(b, head, capacity, position);
    vyre_store(b, cache, vyre_fma(b, row, width, vyre_rem(b, i, width)), vyre_load(b, chunk, i));
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

vyre_value vyre_check_offset(vyre_builder *b, const struct vyre_args *a, vyre_value offsets,
                             int what) {
    const struct vyre_attribute *offset = vyre_attr(a, "offset");
    int64_t length = vyre_size(a, 'S'), last = vyre_size(a, 'T') - length;
    if (offset->integer < 0 || offset->integer > last)
        return vyre_refuse(b, VYRE_E_SHAPE, "Make it longer, or keep offset from 0 to T - S.",
                           "a sequence of %lld does not fit in %s from offset %lld",
                           (long long)length, vyre_describe_input(b, a, what).text,
                           (long long)offset->integer);
    if (offsets)
        return vyre_reshape_tail(b, vyre_check_range(b, offsets, 0, last, NULL), 0,
                                 VYRE_SHAPE(1, 1, 1));
    vyre_cell cell;
    if (vyre_const_value(b, offset->value, &cell))
        return VYRE_NO_VALUE;
    return vyre_check_range(b, offset->value, 0, last, NULL);
}

static vyre_value kv_cache_append(vyre_builder *b, struct vyre_args *a) {
    const struct vyre_attribute *offset = vyre_attr(a, "offset");
    if (!offset->given && !a->in[2])
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Set offset, or give the input offsets.",
                           "the offset is missing");
    vyre_value fits = vyre_check_offset(b, a, a->in[2], 0);
    vyre_value start = vyre_sequence_offset(b, a, a->in[2], 0), zero = vyre_number(b, VYRE_I32, 0);
    // No part of a chunk that does not fit is written.
    if (fits)
        start = vyre_where(b, fits, start, vyre_int(b, vyre_size(a, 'T')));
    if (a->in[2])
        return append_each(b, a, start);
    return vyre_update_slice(b, a->in[0], a->in[1], (vyre_value[]){zero, zero, start, zero});
}

#define FAMILY "nn"

const struct vyre_definition vyre_cache_ops[] = {
    {OP(kv_cache_append, "Writes chunk into the cache from token offset"),
     INPUTS(FLOAT("cache", SHAPED("[B,H,T,D]"), INOUT), FLOAT("chunk", SHAPED("[B,H,S,D]")),
            OFFSETS),
     ATTRIBUTES(ATTR(INT, "offset", DERIVED("offsets"), RUN_TIME(I32))), OUTPUTS(NULL),
     EXAMPLE("cache=[[[[1],[0],[0]]]] chunk=[[[[7]]]] offset=1", "cache=[[[[1],[7],[0]]]]")},
    END_OF_OPS,
};
