// Random numbers from a counter, so that an element depends only on the seed and its position.
#include "ops/arrays.h"
#include "ops/kernel.h"

#include <math.h>

static vyre_value low_half(vyre_builder *b, vyre_value x) {
    return vyre_cast(b, VYRE_U32, x);
}

static vyre_value high_half(vyre_builder *b, vyre_value x) {
    return low_half(b, vyre_shr(b, x, vyre_int(b, 32)));
}

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
static void philox(vyre_builder *b, vyre_value w[4], vyre_value seed) {
    vyre_value multiplier[2] = {vyre_uint(b, 0xd2511f53), vyre_uint(b, 0xcd9e8d57)};
    vyre_value key[2] = {low_half(b, seed), high_half(b, seed)};
    for (int round = 0; round < 10; round++) {
        vyre_value first = w[0], third = w[2];
        w[0] = vyre_xor(b, vyre_mul_high(b, third, multiplier[1]), vyre_xor(b, w[1], key[0]));
        w[1] = vyre_mul(b, third, multiplier[1]);
        w[2] = vyre_xor(b, vyre_mul_high(b, first, multiplier[0]), vyre_xor(b, w[3], key[1]));
        w[3] = vyre_mul(b, first, multiplier[0]);
        key[0] = vyre_add(b, key[0], vyre_uint(b, 0x9e3779b9));
        key[1] = vyre_add(b, key[1], vyre_uint(b, 0xbb67ae85));
    }
}

// Box and Muller's transform, of two uniform numbers into two normal ones.
static void make_normal(vyre_builder *b, vyre_value pair[2]) {
    vyre_value log_u = vyre_log(b, vyre_plus(b, pair[0], 0x1p-24));
    // A device's logarithm may come out a little above 0 just under 1.
    vyre_value radius = vyre_sqrt(b, vyre_times(b, vyre_abs(b, log_u), 2));
    vyre_value angle = vyre_times(b, pair[1], 2 * M_PI);
    pair[0] = vyre_mul(b, radius, vyre_cos(b, angle));
    pair[1] = vyre_mul(b, radius, vyre_sin(b, angle));
}

enum { UNIFORM, NORMAL };

// A thread makes all four numbers of one counter; an elementwise formula would keep one of them.
static vyre_value draw(vyre_builder *outer, struct vyre_args *a) {
    struct vyre_shape shape = vyre_attr_shape(a);
    vyre_value model = vyre_broadcast(outer, vyre_number(outer, VYRE_F32, 0), &shape);
    struct vyre_kernel kernel = vyre_kernel_begin(outer, a->definition->op.name);
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, model);
    vyre_value seed = vyre_kernel_scalar(&kernel, "seed", vyre_attr(a, "seed")->value);
    vyre_value offset = vyre_kernel_scalar(&kernel, "offset", vyre_attr(a, "offset")->value);

    // The offset may skip up to three numbers of the first counter. Stores outside y are dropped.
    vyre_value thread = vyre_kernel_thread(&kernel, (vyre_shape_count(&shape) + 3 + 3) / 4);
    vyre_value first = vyre_times(b, thread, 4);
    vyre_value counter =
        vyre_shr(b, vyre_add(b, offset, vyre_cast(b, VYRE_U64, first)), vyre_int(b, 2));
    first = vyre_sub(b, first, vyre_and(b, low_half(b, offset), vyre_int(b, 3)));

    vyre_value zero = vyre_number(b, VYRE_U32, 0);
    vyre_value w[4] = {low_half(b, counter), high_half(b, counter), zero, zero};
    philox(b, w, seed);
    for (int i = 0; i < 4; i++)
        w[i] = vyre_times(b, vyre_widen(b, vyre_shr(b, w[i], vyre_int(b, 8))), 0x1p-24);
    for (int i = 0; i < 4 && a->definition->variant == NORMAL; i += 2)
        make_normal(b, &w[i]);
    for (int i = 0; i < 4; i++)
        vyre_store(b, y, vyre_plus(b, first, i), w[i]);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value count_true(vyre_builder *b, vyre_value condition) {
    return vyre_sum(b, vyre_cast(b, VYRE_I32, condition), -1);
}

// The element of each row of x [R,V] at its `place` [R,1].
static vyre_value element_at(vyre_builder *b, vyre_value x, vyre_value place) {
    vyre_value start = vyre_times(b, vyre_positions(b, x, 0), (double)vyre_length(b, x, 1));
    vyre_value flat = vyre_reshape(b, x, VYRE_SHAPE(vyre_shape_count(vyre_shape_of(b, x))));
    return vyre_take(b, flat, vyre_add(b, start, place), 0);
}

// Works on weights that are not divided by their sum, and so scales top_p instead.
static vyre_value sample(vyre_builder *b, struct vyre_args *a) {
    const struct vyre_attribute *temperature = vyre_attr(a, "temperature");
    int64_t rows = vyre_rows(a), choices = vyre_size(a, 'V');
    if (temperature->known && !(temperature->real >= 0))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Use 0 for the likeliest token, or more.",
                           "the temperature is %g", temperature->real);
    if (!choices)
        return vyre_refuse(b, VYRE_E_SHAPE, "Give at least one logit in each row.",
                           "%s has no token to pick", vyre_describe_input(b, a, 0).text);
    vyre_value top_k = vyre_attr(a, "top_k")->value, zero = vyre_int(b, 0);
    vyre_value logits = vyre_reshape(b, a->in[0], VYRE_SHAPE(rows, choices)),
               tokens = VYRE_NO_VALUE;
    logits = vyre_widen(b, vyre_sort(b, logits, 1, true, &tokens));
    vyre_value rank = vyre_cast(b, VYRE_U32, vyre_positions(b, logits, 1));
    vyre_value kept = vyre_or(b, vyre_eq(b, top_k, zero), vyre_lt(b, rank, top_k));
    vyre_value z = vyre_sub(b, logits, vyre_narrow(b, logits, 1, (struct vyre_stride){0, 1, 1}));
    vyre_value weight = vyre_or_zero(b, kept, vyre_exp(b, vyre_div(b, z, temperature->value)));
    vyre_value running = vyre_cumsum(b, weight, 1, false, false);
    vyre_value total = vyre_narrow(b, running, 1, (struct vyre_stride){choices - 1, 1, 1});

    // However the sums were rounded, the prefix ends at a token whose weight is not 0.
    vyre_value possible = count_true(b, vyre_gt(b, weight, zero));
    vyre_value last =
        count_true(b, vyre_lt(b, running, vyre_mul(b, total, vyre_attr(a, "top_p")->value)));
    last = vyre_minimum(b, last, vyre_maximum(b, vyre_plus(b, possible, -1), zero));
    vyre_value u = vyre_reshape(b, a->in[1], VYRE_SHAPE(rows, 1));
    vyre_value passed =
        count_true(b, vyre_le(b, running, vyre_mul(b, u, element_at(b, running, last))));
    vyre_value pick =
        vyre_or_zero(b, vyre_gt(b, temperature->value, zero), vyre_minimum(b, passed, last));
    return vyre_with_leading(b, a, vyre_cast(b, VYRE_I64, element_at(b, tokens, pick)), NULL);
}

#define FAMILY "random"
#define STREAM                                                                    \
    ATTRIBUTES(ATTR(LIST, "shape"), ATTR(INT, "seed", DEFAULT(0), RUN_TIME(U64)), \
               ATTR(INT, "offset", DEFAULT(0), RUN_TIME(U64)))

const struct vyre_definition vyre_random_ops[] = {
    {OP_AS("random_uniform", draw, UNIFORM,
           "Uniform f32 in [0,1), from element offset of the seed's Philox stream"),
     STREAM, EXAMPLE("shape=4", "y=[0.39905,0.88052,0.73571,0.60548]")},
    {OP_AS("random_normal", draw, NORMAL,
           "Standard normal f32, from element offset of the seed's Philox stream"),
     STREAM, EXAMPLE("shape=4", "y=[0.99114,-0.92466,-0.61761,-0.48207]")},
    {OP(sample, "The token that u in [0,1) picks, after temperature, top_k and top_p"),
     INPUTS(FLOAT("logits", SHAPED("[..,V]")), ONLY(F32, "u", SHAPED("[..]"))),
     ATTRIBUTES(ATTR(FLOAT, "temperature", DEFAULT(1), RUN_TIME(F32)),
                ATTR(INT, "top_k", DEFAULT(0), RUN_TIME(U32)),
                ATTR(FLOAT, "top_p", DEFAULT(1), RUN_TIME(F32))),
     OUTPUTS("token"), EXAMPLE("logits=[[1,3,2],[1,3,2]] u=[0.1,0.99] top_k=2", "token=[1,2]")},
    END_OF_OPS,
};
