// Reads each row of an array as one message.
#include "ops/hash/hash.h"

const uint32_t vyre_first_digest[] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                      0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

vyre_value vyre_messages(vyre_builder *b, const struct vyre_args *a) {
    return vyre_reshape(b, a->in[0], VYRE_SHAPE(vyre_rows(a), vyre_size(a, 'L')));
}

struct vyre_message vyre_kernel_message(struct vyre_op_kernel *k, vyre_value x, int64_t parts) {
    vyre_builder *b = k->body;
    int64_t rows = vyre_length(k->outer, x, 0);
    struct vyre_message m = {.alone = rows == 1};
    m.bytes = vyre_kernel_buffer(k, "x", VYRE_IN, x);
    m.length = vyre_kernel_length(k, "length", vyre_length(k->outer, x, 1));
    m.thread = vyre_kernel_spread(k, rows * parts);
    vyre_if(b, vyre_ge(b, m.thread, vyre_kernel_length(k, "threads", rows * parts)));
    vyre_return(b);
    vyre_end(b);

    // One message is aligned for wide loads, whatever its length.
    vyre_value each = vyre_kernel_length(k, "parts", parts);
    m.part = m.alone ? m.thread : vyre_rem(b, m.thread, each);
    m.start = m.alone ? vyre_int(b, 0) : vyre_mul(b, vyre_div(b, m.thread, each), m.length);
    return m;
}

void vyre_read_message(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                       vyre_value *words, int count) {
    vyre_load_words(b, m->bytes, vyre_add(b, at, m->start), words, count);
    for (int i = 0; !m->alone && i < count; i++)
        words[i] = vyre_and(b, words[i], vyre_bytes_before(b, vyre_plus(b, at, 4 * i), m->length));
}

static vyre_value absorb_blocks(vyre_builder *outer, const struct vyre_serial_hash *hash,
                                vyre_value x, vyre_value states, int64_t first, int64_t end) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, hash->name);
    vyre_builder *b = kernel.body;
    int width = (int)vyre_length(outer, states, 1);
    vyre_value kept = vyre_kernel_buffer(&kernel, "state", VYRE_INOUT, states);
    vyre_value start = vyre_kernel_length(&kernel, "first", first);
    vyre_value stop = vyre_kernel_length(&kernel, "end", end);
    struct vyre_message m = vyre_kernel_message(&kernel, x, 1);

    vyre_value state[VYRE_DIGEST_WORDS], home = vyre_times(b, m.thread, width);
    for (int i = 0; i < width; i++)
        state[i] = vyre_var(b, vyre_load(b, kept, vyre_plus(b, home, i)));
    vyre_value block = vyre_for(b, start, stop, vyre_int(b, 1));
    hash->absorb(b, &m, vyre_times(b, block, VYRE_BLOCK_BYTES), state);
    vyre_end(b);
    for (int i = 0; i < width; i++)
        vyre_store(b, kept, vyre_plus(b, home, i), vyre_get(b, state[i]));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

vyre_value vyre_hash_serially(vyre_builder *b, const struct vyre_serial_hash *hash, vyre_value x,
                              vyre_value first) {
    int64_t stint = VYRE_MAX(32768, vyre_parts(hash->blocks, 128));
    vyre_value states =
        vyre_broadcast(b, first, VYRE_SHAPE(vyre_length(b, x, 0), vyre_length(b, first, 0)));
    for (int64_t block = 0; block < hash->blocks; block += stint)
        states = absorb_blocks(b, hash, x, states, block, VYRE_MIN(block + stint, hash->blocks));
    return states;
}
