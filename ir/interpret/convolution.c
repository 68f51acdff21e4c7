// The meaning of CONVOLUTION.
#include "ir/builder/convolution.h"
#include "ir/builder/emit.h"
#include "ir/interpret/arrays.h"
#include "ir/scalar.h"

// Elements of the three arrays that belong together.
struct term {
    int64_t batch, group, input, output;
    int64_t places[VYRE_CONV_ARRAYS]; // Flat, over each array's spatial axes.
};

static int64_t take_digit(int64_t *number, int64_t extent) {
    int64_t digit = *number % extent;
    *number /= extent;
    return digit;
}

// Sets the place in `wanted`, which is x or y, from the two others. False if there is none.
static bool find_place(const struct vyre_convolution *c, struct term *t,
                       enum vyre_conv_array wanted) {
    enum vyre_conv_array known = wanted == VYRE_CONV_X ? VYRE_CONV_Y : VYRE_CONV_X;
    int64_t from = t->places[known], taps = t->places[VYRE_CONV_W], step = 1;
    t->places[wanted] = 0;
    for (int i = c->rank - 1; i >= 0; i--) {
        const struct vyre_conv_axis *axis = &c->axes[i];
        int64_t at = take_digit(&from, axis->lengths[known]);
        int64_t shift =
            take_digit(&taps, axis->lengths[VYRE_CONV_W]) * axis->dilation - axis->padding;
        if (wanted == VYRE_CONV_Y && (at - shift) % axis->stride)
            return false;
        at = wanted == VYRE_CONV_X ? at * axis->stride + shift : (at - shift) / axis->stride;
        if (at < 0 || at >= axis->lengths[wanted])
            return false;
        t->places[wanted] += at * step;
        step *= axis->lengths[wanted];
    }
    return true;
}

static int64_t index_in(const struct vyre_convolution *c, const struct term *t,
                        enum vyre_conv_array array) {
    int64_t slab = t->batch * c->groups + t->group, plane;
    if (array == VYRE_CONV_W)
        plane = (t->group * c->outputs + t->output) * c->inputs + t->input;
    else
        plane = array == VYRE_CONV_X ? slab * c->inputs + t->input : slab * c->outputs + t->output;
    return plane * vyre_conv_volume(c, array) + t->places[array];
}

// Term `number` of the result's element `index`. False if it lies in the padding.
static bool find_term(const struct vyre_convolution *c, int64_t index, int64_t number,
                      struct term *t) {
    t->places[c->result] = take_digit(&index, vyre_conv_volume(c, c->result));
    if (c->result == VYRE_CONV_W) {
        t->input = take_digit(&index, c->inputs);
        t->output = take_digit(&index, c->outputs);
        t->group = index;
        t->places[VYRE_CONV_Y] = take_digit(&number, vyre_conv_volume(c, VYRE_CONV_Y));
        t->batch = number;
        return find_place(c, t, VYRE_CONV_X);
    }
    bool forward = c->result == VYRE_CONV_Y;
    *(forward ? &t->output : &t->input) = take_digit(&index, forward ? c->outputs : c->inputs);
    t->group = take_digit(&index, c->groups);
    t->batch = index;
    t->places[VYRE_CONV_W] = take_digit(&number, vyre_conv_volume(c, VYRE_CONV_W));
    *(forward ? &t->input : &t->output) = number;
    return find_place(c, t, forward ? VYRE_CONV_X : VYRE_CONV_Y);
}

static int64_t count_terms(const struct vyre_convolution *c) {
    if (c->result == VYRE_CONV_W)
        return c->batches * vyre_conv_volume(c, VYRE_CONV_Y);
    return (c->result == VYRE_CONV_Y ? c->inputs : c->outputs) * vyre_conv_volume(c, VYRE_CONV_W);
}

void vyre_compute_convolution(const struct vyre_instr *instrs, const struct vyre_instr *instr,
                              const struct vyre_cells *in, vyre_cell *out) {
    struct vyre_operation operation = vyre_operation_of(instr);
    struct vyre_convolution c = vyre_convolution_of(instrs, &operation);
    bool has_terms = vyre_shape_count(in[0].shape) && vyre_shape_count(in[1].shape);
    for (int64_t index = 0; index < vyre_shape_count(instr->shape); index++) {
        struct vyre_total total = vyre_total_start(VYRE_OP_ADD, instr->type);
        for (int64_t number = 0, count = has_terms ? count_terms(&c) : 0; number < count;
             number++) {
            struct term t = {0};
            if (find_term(&c, index, number, &t))
                vyre_total_take_product(
                    &total, in[0].items[index_in(&c, &t, vyre_conv_operand(c.result, 0))],
                    in[1].items[index_in(&c, &t, vyre_conv_operand(c.result, 1))]);
        }
        out[index] = total.cell;
    }
}
