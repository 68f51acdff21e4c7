// Separates how values are stored from how they are computed, and ties scalars to their feeds.
//
// Afterwards 16-bit floats are f32 in registers and u16 in memory, bools are u8 in memory, indices
// are u32, and empty memory is never touched.
#include "ir/passes/passes.h"

static vyre_type memory_type(vyre_type type) {
    return vyre_type_is_half(type) || type == VYRE_BOOL ? vyre_bits_type(type) : type;
}

static vyre_value unpack(vyre_builder *b, vyre_type type, vyre_value stored) {
    if (vyre_type_is_half(type))
        return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_WIDEN, VYRE_VALUES(stored),
                         VYRE_ATTRS(type));
    return type == VYRE_BOOL ? vyre_cast(b, VYRE_BOOL, stored) : stored;
}

static vyre_value pack(vyre_builder *b, vyre_type type, vyre_value x) {
    if (vyre_type_is_half(type))
        return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_NARROW, VYRE_VALUES(x), VYRE_ATTRS(type));
    return vyre_cast(b, memory_type(type), x);
}

static vyre_value retype(vyre_builder *b, const struct vyre_instr *instr, vyre_type type) {
    return VYRE_EMIT(b, .op = instr->op, .type = type, .attributes = instr->attrs,
                     .attribute_count = instr->attr_count);
}

static vyre_value feed_scalar(vyre_builder *b, const struct vyre_instr *instr,
                              const struct vyre_feed *feed) {
    if (feed->kind == VYRE_FROM_SLOT) {
        vyre_value buffer = vyre_param_buffer(b, NULL, VYRE_IN, memory_type(instr->type), NULL);
        return unpack(b, instr->type, vyre_load(b, buffer, vyre_u32(b, 0)));
    }
    vyre_type type = vyre_register_type(instr->type);
    vyre_value scalar = vyre_param_scalar(b, NULL, type, NULL);
    if (feed->kind == VYRE_FROM_JOB)
        return scalar;
    return VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_EXTENT, .type = type,
                     VYRE_ATTRS((int64_t)feed->cell));
}

static vyre_value access_memory(struct vyre_pass *pass, vyre_value x) {
    vyre_builder *b = pass->b;
    const struct vyre_instr *instr = &pass->from->instrs[x];
    const struct vyre_instr *declared = &pass->from->instrs[instr->args[0]];
    vyre_type type = declared->type;
    if (vyre_shape_count(declared->shape) == 0)
        return vyre_const(b, vyre_register_type(type), 0);

    vyre_value memory = vyre_moved_arg(pass, x, 0);
    vyre_value index = vyre_to_index(b, vyre_moved_arg(pass, x, 1));
    if (instr->op == VYRE_OP_LOAD)
        return unpack(b, type, vyre_load_if(b, memory, index, vyre_moved_condition(pass, x)));
    vyre_value first = pack(b, type, vyre_moved_arg(pass, x, 2));
    if (instr->op == VYRE_OP_STORE) {
        vyre_store_if(b, memory, index, first, vyre_moved_condition(pass, x));
        return VYRE_NO_VALUE;
    }
    struct vyre_operation atomic = vyre_operation_of(instr);
    atomic.operands =
        (vyre_value[]){memory, index, first, vyre_moved_arg(pass, x, instr->arg_count - 1U)};
    return vyre_emit(b, &atomic);
}

static vyre_value convert(struct vyre_pass *pass, vyre_value x) {
    vyre_builder *b = pass->b;
    const struct vyre_instr *instr = &pass->from->instrs[x];
    vyre_type to = instr->type, from = pass->from->instrs[instr->args[0]].type;
    vyre_value value = vyre_moved_arg(pass, x, 0);
    if (instr->op == VYRE_OP_BITCAST)
        return unpack(b, to, vyre_bitcast(b, memory_type(to), pack(b, from, value)));
    value = vyre_cast(b, vyre_register_type(to), value);
    return vyre_type_is_half(to) ? unpack(b, to, pack(b, to, value)) : value;
}

static vyre_value lower(struct vyre_pass *pass, vyre_value x, uint32_t *param) {
    vyre_builder *b = pass->b;
    const struct vyre_instr *instr = &pass->from->instrs[x];
    switch (instr->op) {
    case VYRE_OP_SCALAR:
        return feed_scalar(b, instr, &pass->feeds[(*param)++]);
    case VYRE_OP_BUFFER:
        ++*param;
        return retype(b, instr, memory_type(instr->type));
    case VYRE_OP_SHARED:
    case VYRE_OP_ARRAY:
        return retype(b, instr, memory_type(instr->type));
    case VYRE_OP_CONST:
    case VYRE_OP_EXTENT:
        return retype(b, instr, vyre_register_type(instr->type));
    case VYRE_OP_CAST:
    case VYRE_OP_BITCAST:
        return convert(pass, x);
    case VYRE_OP_LOAD:
    case VYRE_OP_STORE:
        return access_memory(pass, x);
    default:
        return vyre_is_atomic(instr->op) ? access_memory(pass, x) : vyre_copy_instr(pass, x);
    }
}

void vyre_lower_storage(struct vyre_pass *pass) {
    uint32_t param = 0;
    for (vyre_value x = 1; x < pass->from->count; x++)
        pass->moved[x] = lower(pass, x, &param);
}
