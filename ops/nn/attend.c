// The core of attention, on the primitives that never store its scores.
#include "ops/nn/nn.h"

// The primitives need at least one feature, and a zero changes no score.
static vyre_value with_features(vyre_builder *b, vyre_value x) {
    if (vyre_shape_of(b, x)->dims[3] > 0)
        return x;
    return vyre_pad(b, x, (struct vyre_padding[]){{0}, {0}, {0}, {.after = 1}}, vyre_int(b, 0));
}

// Emits a primitive. A gradient has `more` operands, and is for the operand numbered `which`.
static vyre_value emit(vyre_builder *b, vyre_opcode op, const struct vyre_attention *attention,
                       const vyre_value more[3], int which) {
    if (vyre_builder_error(b))
        return VYRE_NO_VALUE;
    const int64_t *q = vyre_shape_of(b, attention->q)->dims;
    int64_t keys = vyre_shape_of(b, attention->k)->dims[2];
    vyre_value offsets =
        attention->offset ? attention->offset : vyre_number(b, VYRE_I32, (double)keys);
    offsets = vyre_broadcast(b, offsets, VYRE_SHAPE(q[0], 1, 1, 1));
    vyre_value operands[8] = {with_features(b, attention->q), with_features(b, attention->k),
                              attention->v, vyre_reshape(b, offsets, VYRE_SHAPE(q[0]))};
    size_t count = 4;
    if (attention->mask)
        operands[count++] = vyre_broadcast(b, attention->mask, VYRE_SHAPE(q[0], q[1], q[2], keys));
    for (int i = 0; more && i < 3; i++)
        operands[count++] = more[i];
    int64_t attrs[] = {(int64_t)vyre_cell_from_double(VYRE_F32, attention->scale), which};
    return vyre_emit(b,
                     &(struct vyre_operation){op, VYRE_VOID, operands, count, attrs, 1 + !!more});
}

vyre_value vyre_attend(vyre_builder *b, const struct vyre_attention *attention) {
    return emit(b, VYRE_OP_ATTENTION, attention, NULL, 0);
}

vyre_value vyre_attention_statistics(vyre_builder *b, const struct vyre_attention *attention) {
    return emit(b, VYRE_OP_ATTENTION_STATISTICS, attention, NULL, 0);
}

vyre_value vyre_attention_gradient(vyre_builder *b, const struct vyre_attention *attention,
                                   const vyre_value saved[3], int which) {
    vyre_value operand = (vyre_value[]){attention->q, attention->k, attention->v}[which];
    if (!vyre_shape_count(vyre_shape_of(b, operand)))
        return operand;
    return emit(b, VYRE_OP_ATTENTION_GRADIENT, attention, saved, which);
}
