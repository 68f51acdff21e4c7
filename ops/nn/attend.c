// The core of attention, on the primitive that never stores its scores.
#include "ops/nn/nn.h"

// The primitive needs at least one feature, and a zero changes no score.
static vyre_value with_features(vyre_builder *b, vyre_value x) {
    if (vyre_shape_of(b, x)->dims[3] > 0)
        return x;
    return vyre_pad(b, x, (struct vyre_padding[]){{0}, {0}, {0}, {.after = 1}}, vyre_int(b, 0));
}

vyre_value vyre_attend(vyre_builder *b, const struct vyre_attention *attention) {
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    const int64_t *q = vyre_shape_of(b, attention->q)->dims;
    int64_t keys = vyre_shape_of(b, attention->k)->dims[2];
    vyre_value offsets =
        attention->offset ? attention->offset : vyre_number(b, VYRE_I32, (double)keys);
    offsets = vyre_broadcast(b, offsets, VYRE_SHAPE(q[0], 1, 1, 1));
    vyre_value operands[] = {with_features(b, attention->q), with_features(b, attention->k),
                             attention->v, vyre_reshape(b, offsets, VYRE_SHAPE(q[0])),
                             attention->mask};
    if (attention->mask)
        operands[4] = vyre_broadcast(b, attention->mask, VYRE_SHAPE(q[0], q[1], q[2], keys));
    int64_t scale = (int64_t)vyre_cell_from_double(VYRE_F32, attention->scale);
    return vyre_emit(b, &(struct vyre_operation){.op = VYRE_OP_ATTENTION,
                                                 .operands = operands,
                                                 .operand_count = attention->mask ? 5 : 4,
                                                 .attributes = &scale,
                                                 .attribute_count = 1});
}
