// Rotary position embedding.
#include "ops/nn/nn.h"

// x is [B,M,S,2P] and `positions` is [B,1,S]. With each pair on an axis of its own, an element's
// partner is a reversed view, and the rotation is elementwise.
static vyre_value rotate(vyre_builder *b, const struct vyre_args *a, vyre_value x,
                         vyre_value positions) {
    int64_t pairs = vyre_size(a, 'P');
    bool interleaved = vyre_attr(a, "interleaved")->integer;
    int pair_axis = interleaved ? -1 : -2;
    const struct vyre_shape *split = interleaved ? VYRE_SHAPE(pairs, 2) : VYRE_SHAPE(2, pairs);
    const struct vyre_shape *angles = interleaved ? VYRE_SHAPE(pairs, 1) : VYRE_SHAPE(1, pairs);
    vyre_value cosine = vyre_reshape_tail(b, vyre_take(b, a->in[1], positions, 0), 1, angles);
    vyre_value sine = vyre_reshape_tail(b, vyre_take(b, a->in[2], positions, 0), 1, angles);

    x = vyre_reshape_tail(b, vyre_widen(b, x), 1, split);
    vyre_value partner = vyre_narrow(b, x, pair_axis, (struct vyre_stride){1, -1, 2});
    // Forward, the first of a pair subtracts its partner; backward, the second does.
    vyre_value subtracts =
        vyre_eq(b, vyre_positions(b, x, pair_axis), vyre_int(b, a->definition->variant));
    vyre_value turn = vyre_mul(b, partner, vyre_where(b, subtracts, vyre_neg(b, sine), sine));
    vyre_value y = vyre_convert(b, a->type, vyre_add(b, vyre_mul(b, x, cosine), turn));
    return vyre_reshape_tail(b, y, 2, VYRE_SHAPE(2 * pairs));
}

static vyre_value rope(vyre_builder *b, struct vyre_args *a) {
    vyre_value offsets = a->in[3];
    int64_t length = vyre_size(a, 'S'), width = vyre_size(a, 'D'), turned = 2 * vyre_size(a, 'P');
    int64_t batch = offsets ? vyre_size(a, 'B') : 1;
    if (turned > width)
        return vyre_refuse(b, VYRE_E_SHAPE, "Give cos and sin at most D/2 columns.",
                           "%s has more pairs than %s", vyre_describe_input(b, a, 1).text,
                           vyre_describe_input(b, a, 0).text);
    if (offsets && (!a->leading.rank || a->leading.dims[0] != batch))
        return vyre_refuse(b, VYRE_E_SHAPE, "Give one offset for each entry of the first axis.",
                           "%s does not agree with %s", vyre_describe_input(b, a, 3).text,
                           vyre_describe_input(b, a, 0).text);

    vyre_check_offset(b, a, offsets, 1);
    vyre_value start =
        vyre_reshape(b, vyre_sequence_offset(b, a, offsets, 0), VYRE_SHAPE(batch, 1, 1));
    vyre_value positions = vyre_add(b, start, vyre_count_up(b, length, 0));
    vyre_value x = vyre_reshape(b, a->in[0],
                                VYRE_SHAPE(batch, batch ? vyre_rows(a) / batch : 0, length, width));
    vyre_value y =
        rotate(b, a, vyre_narrow(b, x, -1, (struct vyre_stride){0, 1, turned}), positions);
    if (turned < width)
        y = vyre_concat(b, y,
                        vyre_narrow(b, x, -1, (struct vyre_stride){turned, 1, width - turned}), -1);
    return vyre_reshape(b, y, vyre_shape_of(b, a->in[0]));
}

#define FAMILY "nn"
#define ROTATING(id)                                                         \
    INPUTS(FLOAT(id, SHAPED("[..,S,D]")), ONLY(F32, "cos", SHAPED("[T,P]")), \
           ONLY(F32, "sin", SHAPED("[T,P]")), OFFSETS),                      \
        ATTRIBUTES(ATTR(INT, "offset", DEFAULT(0), RUN_TIME(I32)), FLAG("interleaved", true))

const struct vyre_definition vyre_rope_ops[] = {
    {OP_AS("rope", rope, 0,
           "Rotates P pairs, neighbours or P apart, by row offset + position of the tables"),
     ROTATING("x"), EXAMPLE("x=[[1,2,3]] cos=[[1],[0]] sin=[[0],[1]] offset=1", "y=[[-2,1,3]]")},
    {OP_AS("rope_backward", rope, 1, "The gradient of rope: the opposite rotation"),
     ROTATING("grad_out"), OUTPUTS("grad_in"),
     EXAMPLE("grad_out=[[-2,1,3]] cos=[[0]] sin=[[1]]", "grad_in=[[1,2,3]]")},
    END_OF_OPS,
};
