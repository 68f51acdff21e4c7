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

static void store_four(vyre_builder *b, vyre_value y, vyre_value first, const vyre_value *values) {
    for (int i = 0; i < 4; i++)
        vyre_store(b, y, vyre_plus(b, first, i), values[i]);
}

enum { UNIFORM, NORMAL };

// A thread makes all four numbers of one counter; an elementwise formula would keep one of them.
static vyre_value draw(vyre_builder *outer, struct vyre_args *a) {
    struct vyre_shape shape = vyre_attr_shape(a);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, a->definition->op.name);
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_F32, &shape);
    vyre_value seed = vyre_kernel_scalar(&kernel, "seed", vyre_attr(a, "seed")->value);
    vyre_value offset = vyre_kernel_scalar(&kernel, "offset", vyre_attr(a, "offset")->value);

    // The offset may skip up to three numbers of the first counter. Stores outside y are dropped.
    vyre_value thread =
        vyre_kernel_spread(&kernel, (vyre_shape_count(vyre_shape_of(b, y)) + 3 + 3) / 4);
    vyre_value first = vyre_times(b, thread, 4);
    vyre_value counter =
        vyre_shr(b, vyre_add(b, offset, vyre_cast(b, VYRE_U64, first)), vyre_int(b, 2));
    vyre_value skipped = vyre_and(b, low_half(b, offset), vyre_int(b, 3));

    vyre_value zero = vyre_number(b, VYRE_U32, 0);
    vyre_value w[4] = {low_half(b, counter), high_half(b, counter), zero, zero};
    philox(b, w, seed);
    for (int i = 0; i < 4; i++)
        w[i] = vyre_times(b, vyre_widen(b, vyre_shr(b, w[i], vyre_int(b, 8))), 0x1p-24);
    for (int i = 0; i < 4 && a->definition->variant == NORMAL; i += 2)
        make_normal(b, &w[i]);
    // The aligned case has a branch of its own, so that the compiler can merge its stores into one.
    vyre_if(b, vyre_eq(b, skipped, zero));
    store_four(b, y, first, w);
    vyre_else(b);
    store_four(b, y, vyre_sub(b, first, skipped), w);
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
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
    END_OF_OPS,
};
