// Rewrites convolutions with their channels last: as matmuls over a view of the windows, or for
// small groups as direct convolutions.
#include "ir/builder/layers.h"
#include "ir/prepare/phases.h"
#include "ir/prepare/rewrites.h"

enum {
    CHANNEL_ALIGNMENT = 4, // A matmul's loads are at least this many channels wide.
    SMALL_GROUP = 8,       // A group with this few channels would leave a matmul's tiles empty.
};

// x, or a copy of it if its last axis does not lie in order in memory.
static vyre_value with_last_in_order(vyre_builder *b, vyre_value x) {
    int last = vyre_shape_of(b, x)->rank - 1;
    return vyre_failed(b) || vyre_stride_along(b->instrs.items, x, last) <= 1
               ? x
               : vyre_stored_copy(b, x);
}

// x with its last axis, of channels, padded for wide loads.
static vyre_value with_aligned_channels(vyre_builder *b, vyre_value x) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    int64_t channels = vyre_failed(b) ? 0 : shape->dims[shape->rank - 1];
    if (channels % CHANNEL_ALIGNMENT == 0)
        return x;
    int64_t grain = channels < CHANNEL_ALIGNMENT ? CHANNEL_ALIGNMENT : 2 * CHANNEL_ALIGNMENT;
    return vyre_stored_copy(
        b, vyre_padded_to(b, x, shape->rank - 1,
                          (int64_t)vyre_round_up((uint64_t)channels, (uint64_t)grain)));
}

// An array [N, C, ..] as [N, places, C].
static vyre_value channels_last(struct vyre_rewriter *r, vyre_value x) {
    const struct vyre_shape *shape = vyre_shape_of(r->b, x);
    x = vyre_reshape(r->b, vyre_rounded(r, x), VYRE_SHAPE(shape->dims[0], shape->dims[1], -1));
    return vyre_transpose(r->b, x, (int[]){0, 2, 1});
}

static vyre_value channels_first(vyre_builder *b, vyre_value x) {
    return vyre_transpose(b, x, (int[]){0, 2, 1});
}

// Whether the windows are just the elements of x in order: each is a window, or all are one window.
static bool reads_in_order(const struct vyre_convolution *c) {
    bool each = true, all = true;
    for (const struct vyre_conv_axis *axis = c->axes; axis < c->axes + c->rank; axis++) {
        const int64_t *n = axis->lengths;
        each &= !axis->padding && n[VYRE_CONV_W] == 1 && n[VYRE_CONV_Y] == n[VYRE_CONV_X] &&
                (axis->stride == 1 || n[VYRE_CONV_Y] == 1);
        all &= !axis->padding && n[VYRE_CONV_Y] == 1 && n[VYRE_CONV_W] == n[VYRE_CONV_X] &&
               axis->dilation == 1;
    }
    return each || all;
}

// The place in x of each tap of each window, or -1 in the padding.
static vyre_value places_of(vyre_builder *b, const struct vyre_convolution *c) {
    struct vyre_shape shape = {2 * c->rank};
    for (int i = 0; i < c->rank; i++) {
        shape.dims[i] = c->axes[i].lengths[VYRE_CONV_Y];
        shape.dims[c->rank + i] = c->axes[i].lengths[VYRE_CONV_W];
    }
    vyre_value places = VYRE_NO_VALUE, inside = VYRE_NO_VALUE;
    for (int i = 0; i < c->rank; i++) {
        const struct vyre_conv_axis *axis = &c->axes[i];
        vyre_value start =
            vyre_mul(b, vyre_iota(b, VYRE_I32, &shape, i), vyre_int(b, axis->stride));
        vyre_value tap =
            vyre_mul(b, vyre_iota(b, VYRE_I32, &shape, c->rank + i), vyre_int(b, axis->dilation));
        vyre_value at = vyre_add(b, vyre_sub(b, start, vyre_int(b, axis->padding)), tap);
        vyre_value length = vyre_const(b, VYRE_I32, (vyre_cell)axis->lengths[VYRE_CONV_X]);
        places = i ? vyre_add(b, vyre_mul(b, places, length), at) : at;
        int64_t last = (shape.dims[i] - 1) * axis->stride +
                       (shape.dims[c->rank + i] - 1) * axis->dilation - axis->padding;
        if (axis->padding <= 0 && last < axis->lengths[VYRE_CONV_X])
            continue;
        // As u32, a coordinate before the start is past the end too.
        vyre_value within = vyre_lt(b, vyre_cast(b, VYRE_U32, at), vyre_cast(b, VYRE_U32, length));
        inside = inside ? vyre_and(b, inside, within) : within;
    }
    places = inside ? vyre_where(b, inside, places, vyre_int(b, -1)) : places;
    return vyre_reshape(b, places, VYRE_SHAPE(-1));
}

// What the windows read of x [B, places, G, C], as a view [B * windows, taps, G, C].
static vyre_value windows_of(vyre_builder *b, const struct vyre_convolution *c, vyre_value x) {
    int64_t channels = vyre_shape_of(b, x)->dims[3];
    x = reads_in_order(c) ? x : vyre_take(b, x, places_of(b, c), 1);
    return vyre_reshape(b, x,
                        VYRE_SHAPE(-1, vyre_conv_volume(c, VYRE_CONV_W), c->groups, channels));
}

// The windows of x [B, places, G * C] as the rows of a matrix for each group.
static vyre_value window_rows(vyre_builder *b, const struct vyre_convolution *c, vyre_value x) {
    const struct vyre_shape *grouped = VYRE_SHAPE(c->batches, -1, c->groups, c->inputs);
    x = c->inputs % CHANNEL_ALIGNMENT ? with_aligned_channels(b, vyre_reshape(b, x, grouped))
                                      : vyre_reshape(b, with_last_in_order(b, x), grouped);
    x = vyre_transpose(b, windows_of(b, c, x), (int[]){2, 0, 1, 3});
    return vyre_reshape(b, x,
                        VYRE_SHAPE(c->groups, c->batches * vyre_conv_volume(c, VYRE_CONV_Y), -1));
}

static vyre_value convolve_directly(vyre_builder *b, struct vyre_convolution c, vyre_value x,
                                    vyre_value w) {
    struct vyre_shape image = {2 + c.rank, {c.batches}}, filters = {2 + c.rank};
    for (int i = 0; i < c.rank; i++) {
        image.dims[1 + i] = c.axes[i].lengths[VYRE_CONV_X];
        filters.dims[i] = c.axes[i].lengths[VYRE_CONV_W];
    }
    image.dims[1 + c.rank] = c.groups * c.inputs;
    filters.dims[c.rank] = c.inputs;
    filters.dims[1 + c.rank] = c.groups * c.outputs;
    w = vyre_transpose(b, w, (int[]){1, 2, 0});
    if (c.batches * vyre_conv_volume(&c, VYRE_CONV_Y) * c.groups * c.outputs > VYRE_SMALL_IMAGE ||
        vyre_failed(b) || vyre_stride_along(b->instrs.items, x, 2) <= 1) {
        x = with_last_in_order(b, x);
        w = with_last_in_order(b, w);
    }
    c.arrays[VYRE_CONV_X] = vyre_reshape(b, x, &image);
    c.arrays[VYRE_CONV_W] = vyre_reshape(b, w, &filters);
    return vyre_emit_convolution(b, VYRE_OP_DIRECT_CONVOLUTION, &c);
}

static vyre_value convolve_as_matmul(struct vyre_rewriter *r, const struct vyre_convolution *c,
                                     vyre_value x, vyre_value w) {
    vyre_builder *b = r->b;
    x = window_rows(b, c, x);
    w = with_aligned_channels(b, w);
    // A matmul can read the filters along either axis.
    if (!vyre_failed(b) && vyre_stride_along(b->instrs.items, w, 0) != 1)
        w = with_last_in_order(b, w);
    w = vyre_transpose(b, vyre_reshape(b, w, VYRE_SHAPE(c->groups, c->outputs, -1)),
                       (int[]){0, 2, 1});
    vyre_value y =
        vyre_reshape(b, vyre_rewrite_matmul(r, x, w), VYRE_SHAPE(c->groups, -1, c->outputs));
    return vyre_transpose(b, y, (int[]){1, 0, 2});
}

// Takes x [B, places, G * C] and w [G * O, taps, C], and gives y [B, windows, G * O].
static vyre_value convolve(struct vyre_rewriter *r, const struct vyre_convolution *c, vyre_value x,
                           vyre_value w) {
    bool is_direct = c->inputs <= SMALL_GROUP && (c->groups > 1 || c->outputs < SMALL_GROUP);
    vyre_value y = is_direct ? convolve_directly(r->b, *c, x, w) : convolve_as_matmul(r, c, x, w);
    return vyre_reshape(r->b, y, VYRE_SHAPE(c->batches, -1, c->groups * c->outputs));
}

// Takes y and w as convolve() has them, and gives x.
static vyre_value convolve_transposed(struct vyre_rewriter *r, const struct vyre_convolution *c,
                                      vyre_value y, vyre_value w) {
    struct vyre_phases phases = vyre_plan_phases(c);
    vyre_value z = convolve(r, &phases.forward, y, vyre_phase_filters(r->b, &phases, w));
    return vyre_interleave_phases(r->b, &phases, z);
}

// Takes y and x as convolve() has them, and gives w.
static vyre_value correlate(struct vyre_rewriter *r, const struct vyre_convolution *c, vyre_value y,
                            vyre_value x) {
    vyre_builder *b = r->b;
    int64_t taps = vyre_conv_volume(c, VYRE_CONV_W), filters = c->groups * c->outputs;
    int64_t windows = c->batches * vyre_conv_volume(c, VYRE_CONV_Y);
    y = vyre_reshape(b, with_last_in_order(b, y), VYRE_SHAPE(windows, c->groups, c->outputs));
    if (c->groups > 1 && c->inputs == 1) {
        x = vyre_reshape(b, with_last_in_order(b, x), VYRE_SHAPE(c->batches, -1, c->groups, 1));
        vyre_value terms = vyre_mul(b, windows_of(b, c, x),
                                    vyre_reshape(b, y, VYRE_SHAPE(windows, 1, c->groups, -1)));
        struct vyre_domain domain = {1, (uint32_t)windows, (uint32_t)(taps * filters)};
        vyre_value w = vyre_rewrite_reduction(r, VYRE_OP_ADD, terms, domain);
        return vyre_transpose(b, vyre_reshape(b, w, VYRE_SHAPE(taps, filters, 1)),
                              (int[]){1, 0, 2});
    }
    vyre_value w =
        vyre_rewrite_matmul(r, vyre_transpose(b, y, (int[]){1, 2, 0}), window_rows(b, c, x));
    return vyre_slice_axis(b, vyre_reshape(b, w, VYRE_SHAPE(filters, taps, -1)), 2, 0, c->inputs);
}

vyre_value vyre_rewrite_convolution(struct vyre_rewriter *r,
                                    const struct vyre_operation *convolution) {
    static vyre_value (*const rewrites[])(struct vyre_rewriter *, const struct vyre_convolution *,
                                          vyre_value, vyre_value) = {
        [VYRE_CONV_Y] = convolve, [VYRE_CONV_X] = convolve_transposed, [VYRE_CONV_W] = correlate};
    struct vyre_convolution c = vyre_convolution_of(r->b->instrs.items, convolution);
    vyre_value first = channels_last(r, convolution->operands[0]);
    vyre_value second = channels_last(r, convolution->operands[1]);
    return channels_first(r->b, rewrites[c.result](r, &c, first, second));
}
