// Filters on RGBA images, in fixed point so that every device gives the same bytes.
#include "ops/bytes.h"

#include <math.h>

enum { CHANNELS = 4, ALPHA = 3, FRACTION_BITS = 16, LARGEST_RADIUS = 4096, LARGEST_AMOUNT = 100 };

static double to_fixed(double x) {
    return rint(ldexp(x, FRACTION_BITS));
}

static vyre_value clamp_to_byte(vyre_builder *b, vyre_value x) {
    return vyre_minimum(b, vyre_maximum(b, x, vyre_int(b, 0)), vyre_int(b, UINT8_MAX));
}

// The weights at distances 0 to radius, in u32.
static vyre_value blur_weights(vyre_builder *outer, int64_t radius, double sigma) {
    double total = 0;
    for (int64_t j = -radius; j <= radius; j++)
        total += exp(-pow((double)j / sigma, 2) / 2);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "blur_weights");
    vyre_builder *b = kernel.body;
    vyre_value weights = vyre_kernel_output(&kernel, "weights", VYRE_U32, VYRE_SHAPE(radius + 1));
    vyre_if(b, vyre_is(b, vyre_kernel_spread(&kernel, 1), 0));
    for (int64_t j = 0; j <= radius; j++) {
        double weight = to_fixed(exp(-pow((double)j / sigma, 2) / 2) / total);
        vyre_store(b, weights, vyre_int(b, j), vyre_number(b, VYRE_U32, weight));
    }
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value load_pixel(vyre_builder *b, vyre_value image, vyre_value pixel) {
    vyre_value word;
    vyre_load_words(b, image, vyre_times(b, pixel, CHANNELS), &word, 1);
    return word;
}

static vyre_value blur_along(vyre_builder *outer, vyre_value image, vyre_value weights, int axis) {
    int64_t height = vyre_length(outer, image, 0), width = vyre_length(outer, image, 1);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "gaussian_blur");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, image);
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, image);
    vyre_value w = vyre_kernel_buffer(&kernel, "weights", VYRE_IN, weights);
    vyre_value reach = vyre_kernel_length(&kernel, "reach", vyre_length(outer, weights, 0));
    vyre_value stride = vyre_kernel_length(&kernel, "stride", axis ? 1 : width);
    vyre_value length = vyre_kernel_length(&kernel, "length", axis ? width : height);
    vyre_value pixel = vyre_kernel_spread(&kernel, height * width), one = vyre_int(b, 1);
    vyre_value before = vyre_rem(b, vyre_div(b, pixel, stride), length);
    vyre_value after = vyre_sub(b, vyre_sub(b, length, one), before);

    vyre_value sums[CHANNELS], middle = load_pixel(b, x, pixel);
    vyre_value half = vyre_int(b, 1 << (FRACTION_BITS - 1)),
               weight = vyre_load(b, w, vyre_int(b, 0));
    for (int c = 0; c < CHANNELS; c++)
        sums[c] = vyre_var(b, vyre_fma(b, vyre_byte_of(b, middle, c), weight, half));
    vyre_value j = vyre_for(b, one, reach, one);
    vyre_value back = vyre_mul(b, vyre_minimum(b, j, before), stride);
    vyre_value p = load_pixel(b, x, vyre_sub(b, pixel, back));
    vyre_value q = load_pixel(b, x, vyre_fma(b, vyre_minimum(b, j, after), stride, pixel));
    weight = vyre_load(b, w, j);
    for (int c = 0; c < CHANNELS; c++) {
        vyre_value pair = vyre_add(b, vyre_byte_of(b, p, c), vyre_byte_of(b, q, c));
        vyre_set(b, sums[c], vyre_fma(b, pair, weight, vyre_get(b, sums[c])));
    }
    vyre_end(b);
    for (int c = 0; c < CHANNELS; c++) {
        vyre_value level = clamp_to_byte(b, vyre_right(b, vyre_get(b, sums[c]), FRACTION_BITS));
        vyre_store(b, y, vyre_plus(b, vyre_times(b, pixel, CHANNELS), c),
                   vyre_cast(b, VYRE_U8, level));
    }
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value gaussian_blur(vyre_builder *b, struct vyre_args *a) {
    int64_t radius = vyre_attr_within(b, a, "radius", 0, LARGEST_RADIUS);
    double sigma = vyre_attr(a, "sigma")->real;
    if (!(sigma > 0))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Give a sigma above 0, such as a third of radius.",
                           "sigma is %g", sigma);
    vyre_value weights = blur_weights(b, radius, sigma);
    return blur_along(b, blur_along(b, a->in[0], weights, 1), weights, 0);
}

static vyre_value channel(vyre_builder *b, vyre_value image, int which) {
    return vyre_narrow(b, image, -1, (struct vyre_stride){which, 1, 1});
}

static vyre_value alpha_over(vyre_builder *b, struct vyre_args *a) {
    vyre_value fg = vyre_cast(b, VYRE_U32, a->in[0]), bg = vyre_cast(b, VYRE_U32, a->in[1]);
    vyre_value full = vyre_int(b, UINT8_MAX), clear = vyre_sub(b, full, channel(b, fg, ALPHA));
    vyre_value seen = vyre_div(b, vyre_fma(b, bg, clear, vyre_int(b, UINT8_MAX / 2)), full);
    return vyre_cast(b, VYRE_U8, vyre_minimum(b, vyre_add(b, fg, seen), full));
}

static vyre_value downsample_2x(vyre_builder *b, struct vyre_args *a) {
    vyre_value sum = vyre_number(b, VYRE_U32, 2);
    for (int corner = 0; corner < 4; corner++) {
        struct vyre_stride every_other[] = {{corner / 2, 2, vyre_size(a, 'H')},
                                            {corner % 2, 2, vyre_size(a, 'W')},
                                            {0, 1, CHANNELS}};
        sum = vyre_add(b, sum, vyre_cast(b, VYRE_U32, vyre_slice(b, a->in[0], every_other)));
    }
    return vyre_cast(b, VYRE_U8, vyre_right(b, sum, 2));
}

static vyre_value upsample_2x(vyre_builder *b, struct vyre_args *a) {
    int64_t height = vyre_size(a, 'H'), width = vyre_size(a, 'W');
    vyre_value x = vyre_reshape(b, a->in[0], VYRE_SHAPE(height, 1, width, 1, CHANNELS));
    x = vyre_broadcast(b, x, VYRE_SHAPE(height, 2, width, 2, CHANNELS));
    return vyre_reshape(b, x, VYRE_SHAPE(2 * height, 2 * width, CHANNELS));
}

// Goes from p toward q, and beyond, by the amount that an attribute gives.
static vyre_value blend(vyre_builder *b, const struct vyre_args *a, const char *name, vyre_value p,
                        vyre_value q) {
    double amount = vyre_attr(a, name)->real;
    if (!(amount >= 0 && amount <= LARGEST_AMOUNT))
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Give an amount from 0 to 100, where 1 is 100%.",
                           "%s is %g", name, amount);
    vyre_value step = vyre_times(b, vyre_sub(b, q, p), to_fixed(amount));
    return clamp_to_byte(b, vyre_add(b, p, vyre_right(b, step, FRACTION_BITS)));
}

static vyre_value adjust_tone(vyre_builder *b, const struct vyre_args *a, vyre_value x) {
    return blend(b, a, "contrast", vyre_int(b, 128), blend(b, a, "brightness", vyre_int(b, 0), x));
}

static vyre_value color_filter(vyre_builder *b, struct vyre_args *a) {
    static const int luminance[] = {13933, 46871, 4732};
    vyre_value x = vyre_cast(b, VYRE_I32, a->in[0]), grey = vyre_int(b, 0);
    for (int c = 0; c < ALPHA; c++)
        grey = vyre_fma(b, adjust_tone(b, a, channel(b, x, c)), vyre_int(b, luminance[c]), grey);
    vyre_value v =
        blend(b, a, "saturate", vyre_right(b, grey, FRACTION_BITS), adjust_tone(b, a, x));
    v = blend(b, a, "invert", v, vyre_sub(b, vyre_int(b, UINT8_MAX), v));
    return vyre_cast(b, VYRE_U8, vyre_where(b, vyre_is(b, vyre_positions(b, x, -1), ALPHA), x, v));
}

#define FAMILY "visual"
#define IMAGE(id) BYTES(id, "[H,W,4]")
#define AMOUNT(id, value) ATTR(FLOAT, id, DEFAULT(value))

const struct vyre_definition vyre_visual_ops[] = {
    {OP(gaussian_blur, "Blurs along W and then along H, repeating the edges"), INPUTS(IMAGE("x")),
     ATTRIBUTES(ATTR(INT, "radius"), ATTR(FLOAT, "sigma")),
     EXAMPLE("x=[[[0,0,9,255],[200,0,9,255]]] radius=1 sigma=1",
             "y=[[[55,0,9,255],[145,0,9,255]]]")},
    {OP(alpha_over, "Lays fg over bg, both premultiplied"), INPUTS(IMAGE("fg"), IMAGE("bg")),
     EXAMPLE("fg=[[[128,0,0,128]]] bg=[[[0,0,255,255]]]", "y=[[[128,0,127,255]]]")},
    {OP(downsample_2x, "The rounded mean of each 2 by 2 block"), INPUTS(BYTES("x", "[2*H,2*W,4]")),
     EXAMPLE("x=[[[1,0,8,9],[2,0,0,9]],[[3,0,0,9],[4,1,0,9]]]", "y=[[[3,0,2,9]]]")},
    {OP(upsample_2x, "Makes each pixel a 2 by 2 block"), INPUTS(IMAGE("x")),
     EXAMPLE("x=[[[1,2,3,4]]]", "y=[[[1,2,3,4],[1,2,3,4]],[[1,2,3,4],[1,2,3,4]]]")},
    {OP(color_filter, "Applies these in turn to R, G and B, each by an amount from 0 to 100"),
     INPUTS(IMAGE("x")),
     ATTRIBUTES(AMOUNT("brightness", 1), AMOUNT("contrast", 1), AMOUNT("saturate", 1),
                AMOUNT("invert", 0)),
     EXAMPLE("x=[[[10,20,200,7]]] brightness=2 invert=1", "y=[[[235,215,0,7]]]")},
    END_OF_OPS,
};
