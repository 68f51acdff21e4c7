// Turns the descriptions of attention and of convolutions into operands and attributes.
#include "ir/builder/layers.h"

#include "ir/builder/emit.h"

vyre_value vyre_emit_attention(vyre_builder *b, unsigned op, const struct vyre_attention_args *args,
                               int operand) {
    vyre_value operands[VYRE_MOST_ATTENTION_OPERANDS];
    bool is_gradient = vyre_is_attention_gradient(op);
    size_t count = 0;
    for (int i = 0; i < VYRE_MASK + !!args->own[VYRE_MASK]; i++)
        operands[count++] = args->own[i];
    for (int i = 0; is_gradient && i < VYRE_GRADIENT_OPERANDS; i++)
        operands[count++] = args->more[i];
    return vyre_emit(b, &(struct vyre_operation){(vyre_opcode)op, VYRE_VOID, operands, count,
                                                 (int64_t[]){(int64_t)args->scale, operand},
                                                 1 + is_gradient});
}

vyre_value vyre_emit_convolution(vyre_builder *b, unsigned op, const struct vyre_convolution *c) {
    int64_t attrs[VYRE_CONV_FIRST_AXIS + VYRE_MAX_SPATIAL_AXES * VYRE_CONV_PER_AXIS] = {c->result,
                                                                                        c->groups};
    size_t count = VYRE_CONV_FIRST_AXIS;
    for (const struct vyre_conv_axis *axis = c->axes; axis < c->axes + c->rank; axis++) {
        attrs[count++] = axis->stride;
        attrs[count++] = axis->dilation;
        attrs[count++] = axis->padding;
        attrs[count++] = axis->lengths[c->result];
    }
    return VYRE_EMIT(b, .op = (vyre_opcode)op,
                     VYRE_VALUES(c->arrays[vyre_conv_operand(c->result, 0)],
                                 c->arrays[vyre_conv_operand(c->result, 1)]),
                     .attributes = attrs, .attribute_count = count);
}
