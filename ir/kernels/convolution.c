// A convolution with few channels in each group, such as a depthwise one.
//
// Channels are last. Each thread takes a few neighbouring channels of a run of neighbouring
// windows, so it loads an element of x once for all the windows of the run that have it. A
// small x may lie in memory with its channels first, and neighbouring threads then share a channel.
#include "ir/builder/convolution.h"
#include "ir/kernels/evaluate.h"
#include "ir/kernels/layouts.h"
#include "ir/kernels/prologue.h"

enum {
    MOST_LANES = 8,
    LONGEST_RUN = 8,
    MOST_UNROLLED_TAPS = 11,   // Along the last axis.
    MOST_UNROLLED_TERMS = 800, // A thread with more loops over the other axes' taps.
    MANY_TAPS = 25, // With more, arithmetic is the limit, and wider loads leave more room for it.
    THREADS_FOR_EACH = 128, // This many on each multiprocessor keep it busy.
};

struct direct_convolution {
    struct vyre_emitter *k;
    vyre_builder *b;
    struct vyre_convolution c;
    const struct vyre_conv_axis *last; // The axis along which a run lies.
    uint32_t channels, lanes, run;     // Those of y; and a thread's channels and windows.
    bool channels_first;

    vyre_value batch, block;                   // The thread's. Its channels start at block * lanes.
    vyre_value windows[VYRE_MAX_SPATIAL_AXES]; // Its first window, on each axis.
    vyre_value acc[LONGEST_RUN][MOST_LANES];
};

static uint32_t length_of(const struct vyre_conv_axis *axis, enum vyre_conv_array array) {
    return (uint32_t)axis->lengths[array];
}

static uint64_t count_threads(const struct direct_convolution *d) {
    uint32_t length = length_of(d->last, VYRE_CONV_Y);
    return d->k->fusion->count / d->lanes / length * vyre_div_up(length, d->run);
}

// Takes the longest runs that leave enough threads, and then evens them out over the axis.
static void choose_runs(struct direct_convolution *d) {
    const struct vyre_target *target = d->k->g->p->target;
    uint32_t length = length_of(d->last, VYRE_CONV_Y);
    uint64_t enough = (uint64_t)target->multiprocessors * THREADS_FOR_EACH;
    uint64_t taps = (uint64_t)vyre_conv_volume(&d->c, VYRE_CONV_W);
    bool is_large = !target->cpu_layouts && taps > MANY_TAPS && d->c.inputs == 1 &&
                    d->k->fusion->count >= enough * MOST_LANES * LONGEST_RUN;
    uint32_t most_lanes = is_large ? MOST_LANES : MOST_LANES / 2;
    d->lanes = d->channels_first ? 1 : vyre_aligned_lanes(most_lanes, d->channels);
    d->run = target->cpu_layouts ? 2 : LONGEST_RUN;
    while (d->run > 1 && count_threads(d) < enough)
        d->run /= 2;
    d->run = (uint32_t)vyre_div_up(length, vyre_div_up(length, d->run));
}

static vyre_value output_channel(const struct direct_convolution *d, uint32_t lane) {
    return vyre_scaled(d->b, d->block, d->lanes, vyre_u32(d->b, lane));
}

// The channel of x that is number `input` in the group of a lane's own channel.
static vyre_value input_channel(const struct direct_convolution *d, uint32_t lane, uint32_t input) {
    vyre_builder *b = d->b;
    uint32_t outputs = (uint32_t)d->c.outputs;
    vyre_value group =
        d->lanes % outputs
            ? vyre_div(b, output_channel(d, lane), vyre_u32(b, outputs))
            : vyre_scaled(b, d->block, d->lanes / outputs, vyre_u32(b, lane / outputs));
    return vyre_scaled(b, group, (uint64_t)d->c.inputs, vyre_u32(b, input));
}

// Adds the digit for where a tap of a window lies in x.
static void push_place(vyre_builder *b, struct vyre_index *at, const struct vyre_conv_axis *axis,
                       vyre_value window, vyre_value tap) {
    vyre_value offset =
        vyre_scaled(b, tap, (uint64_t)axis->dilation, vyre_u32(b, (uint64_t)-axis->padding));
    vyre_push_bounded(b, at, vyre_scaled(b, window, (uint64_t)axis->stride, offset),
                      length_of(axis, VYRE_CONV_X));
}

// Adds the terms of `count` taps along the last axis, from `first` on. `image` and `filter` have
// the digits of the axes before it.
static void add_taps(struct direct_convolution *d, struct vyre_index image,
                     struct vyre_index filter, vyre_value first, uint32_t count) {
    vyre_builder *b = d->b;
    vyre_value sums[LONGEST_RUN][MOST_LANES] = {{0}};
    for (uint32_t i = 0; i < d->run * d->lanes; i++)
        sums[i / d->lanes][i % d->lanes] = vyre_get(b, d->acc[i / d->lanes][i % d->lanes]);
    for (uint32_t term = 0; term < count * d->c.inputs * d->lanes; term++) {
        uint32_t lane = term % d->lanes, input = term / d->lanes % (uint32_t)d->c.inputs;
        vyre_value tap = vyre_add(b, first, vyre_u32(b, term / d->lanes / (uint32_t)d->c.inputs));
        struct vyre_index at = filter;
        vyre_push_digit(b, &at, tap, length_of(d->last, VYRE_CONV_W));
        vyre_push_digit(b, &at, vyre_u32(b, input), (uint64_t)d->c.inputs);
        vyre_push_digit(b, &at, output_channel(d, lane), d->channels);
        vyre_value weight = vyre_element(d->k, d->c.arrays[VYRE_CONV_W], at);
        for (uint32_t i = 0; i < d->run; i++) {
            at = image;
            push_place(b, &at, d->last, vyre_add(b, d->windows[d->c.rank - 1], vyre_u32(b, i)),
                       tap);
            vyre_push_digit(b, &at, input_channel(d, lane, input),
                            (uint64_t)(d->c.groups * d->c.inputs));
            vyre_value x = vyre_element(d->k, d->c.arrays[VYRE_CONV_X], at);
            x = vyre_where(b, at.needed, x, vyre_const(b, vyre_type_of(b, x), 0));
            sums[i][lane] = vyre_fma(b, x, weight, sums[i][lane]);
        }
    }
    for (uint32_t i = 0; i < d->run * d->lanes; i++)
        vyre_set(b, d->acc[i / d->lanes][i % d->lanes], sums[i / d->lanes][i % d->lanes]);
}

// Adds the terms of one line of taps. `line` counts through the taps of the axes before the last.
static void add_line(struct direct_convolution *d, vyre_value line) {
    vyre_builder *b = d->b;
    vyre_value taps[VYRE_MAX_SPATIAL_AXES] = {0};
    for (int i = d->c.rank - 2; i >= 0; i--)
        taps[i] = vyre_take_fixed_digit(b, &line, length_of(&d->c.axes[i], VYRE_CONV_W));
    struct vyre_index image = {0}, filter = {0};
    vyre_push_digit(b, &image, d->batch, (uint64_t)d->c.batches);
    for (int i = 0; i < d->c.rank - 1; i++) {
        push_place(b, &image, &d->c.axes[i], d->windows[i], taps[i]);
        vyre_push_digit(b, &filter, taps[i], length_of(&d->c.axes[i], VYRE_CONV_W));
    }
    uint32_t width = length_of(d->last, VYRE_CONV_W);
    uint32_t step = VYRE_MAX(LONGEST_RUN / (uint32_t)d->c.inputs, 1);
    uint32_t looped = width * d->c.inputs > 3 * LONGEST_RUN || width > MOST_UNROLLED_TAPS
                          ? width - width % step
                          : 0;
    if (looped) {
        add_taps(d, image, filter,
                 vyre_for(b, vyre_u32(b, 0), vyre_extent(b, looped), vyre_u32(b, step)), step);
        vyre_end(b);
    }
    add_taps(d, image, filter, vyre_u32(b, looped), width - looped);
}

static void store_results(struct direct_convolution *d) {
    vyre_builder *b = d->b;
    vyre_writes writes = {0};
    for (uint32_t i = 0; i < d->run * d->lanes; i++) {
        struct vyre_index at = {0};
        vyre_push_bounded(b, &at, d->batch, (uint64_t)d->c.batches);
        for (int axis = 0; axis < d->c.rank - 1; axis++)
            vyre_push_digit(b, &at, d->windows[axis], length_of(&d->c.axes[axis], VYRE_CONV_Y));
        vyre_push_bounded(b, &at, vyre_add(b, d->windows[d->c.rank - 1], vyre_u32(b, i / d->lanes)),
                          length_of(d->last, VYRE_CONV_Y));
        vyre_push_digit(b, &at, output_channel(d, i % d->lanes), d->channels);
        d->k->results[d->k->fusion->members.items[0]] =
            vyre_get(b, d->acc[i / d->lanes][i % d->lanes]);
        vyre_compute_members(d->k, VYRE_EACH_ELEMENT, at, &writes);
    }
    vyre_store_all(d->k, &writes);
}

static void place_thread(struct direct_convolution *d, uint32_t group_size) {
    vyre_builder *b = d->b;
    vyre_value thread = vyre_scaled(b, vyre_group_id(b, 0), group_size, vyre_local_id(b, 0));
    if (!d->channels_first)
        d->block = vyre_take_digit(b, &thread, d->channels / d->lanes);
    for (int i = d->c.rank - 1; i >= 0; i--) {
        uint32_t run = i == d->c.rank - 1 ? d->run : 1;
        uint64_t runs = vyre_div_up(length_of(&d->c.axes[i], VYRE_CONV_Y), run);
        d->windows[i] = vyre_mul(b, vyre_take_digit(b, &thread, runs), vyre_u32(b, run));
    }
    if (d->channels_first)
        d->block = vyre_take_digit(b, &thread, d->channels);
    d->batch = thread;
}

void vyre_emit_convolution_kernel(struct vyre_emitter *k) {
    const struct vyre_instr *instr = &k->g->instrs[k->fusion->members.items[0]];
    struct vyre_operation operation = vyre_operation_of(instr);
    struct direct_convolution d = {.k = k, .c = vyre_convolution_of(k->g->instrs, &operation)};
    d.last = &d.c.axes[d.c.rank - 1];
    d.channels = (uint32_t)(d.c.groups * d.c.outputs);
    d.channels_first = vyre_stride_along(k->g->instrs, d.c.arrays[VYRE_CONV_X], 1 + d.c.rank) > 1;
    choose_runs(&d);
    uint32_t group_size = vyre_usual_group_size(k) / 2;
    vyre_begin_kernel(k, group_size, vyre_div_up(count_threads(&d), group_size));
    k->layout = "as a direct convolution";

    vyre_builder *b = d.b = k->b;
    place_thread(&d, group_size);
    for (uint32_t i = 0; i < d.run * d.lanes; i++)
        d.acc[i / d.lanes][i % d.lanes] =
            vyre_var(b, vyre_const(b, vyre_register_type(instr->type), 0));
    uint64_t taps = (uint64_t)vyre_conv_volume(&d.c, VYRE_CONV_W);
    uint64_t lines = taps / length_of(d.last, VYRE_CONV_W);
    if (lines > 1 && (k->g->p->target->is_cpu ||
                      taps * (uint64_t)d.c.inputs * d.run * d.lanes > MOST_UNROLLED_TERMS)) {
        add_line(&d, vyre_for(b, vyre_u32(b, 0), vyre_u32(b, lines), vyre_u32(b, 1)));
        vyre_end(b);
    } else {
        for (uint64_t line = 0; line < lines; line++)
            add_line(&d, vyre_u32(b, line));
    }
    store_results(&d);
}
