// FNV-1a, in 32 and 64 bits.
#include "ops/hash/hash.h"

static void absorb(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                   const vyre_value *state) {
    vyre_value hash = vyre_get(b, *state), words[VYRE_BLOCK_WORDS];
    vyre_type type = vyre_type_of(b, hash);
    vyre_value prime = vyre_const(b, type, type == VYRE_U32 ? 0x01000193 : 0x100000001b3);
    vyre_read_message(b, m, at, words, VYRE_BLOCK_WORDS);
    vyre_value left = vyre_sub(b, m->length, at);
    for (int i = 0; i < VYRE_BLOCK_BYTES; i++) {
        vyre_value byte = vyre_convert(b, type, vyre_byte_of(b, words[i / 4], i % 4));
        vyre_value factor = vyre_where(b, vyre_lt(b, vyre_int(b, i), left), prime, vyre_int(b, 1));
        hash = vyre_mul(b, vyre_xor(b, hash, byte), factor);
    }
    vyre_set(b, *state, hash);
}

static vyre_value fnv1a(vyre_builder *b, struct vyre_args *a) {
    vyre_type type = (vyre_type)a->definition->variant;
    vyre_value basis = vyre_const(b, type, type == VYRE_U32 ? 0x811c9dc5 : 0xcbf29ce484222325);
    struct vyre_serial_hash hash = {a->definition->op.name,
                                    vyre_parts(vyre_size(a, 'L'), VYRE_BLOCK_BYTES), absorb};
    vyre_value y =
        vyre_hash_serially(b, &hash, vyre_messages(b, a), vyre_reshape(b, basis, VYRE_SHAPE(1)));
    return vyre_with_leading(b, a, y, NULL);
}

const struct vyre_definition vyre_fnv_ops[] = {
    {OP_AS("fnv1a32", fnv1a, VYRE_U32, "The 32-bit FNV-1a hash of each row"), MESSAGES,
     EXAMPLE("x=[97,98,99]", "y=440920331")},
    {OP_AS("fnv1a64", fnv1a, VYRE_U64, "The 64-bit FNV-1a hash of each row"), MESSAGES,
     EXAMPLE("x=[0]", "y=12638153115695167455")},
    END_OF_OPS,
};
