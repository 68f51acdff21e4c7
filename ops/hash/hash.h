// What the hashes share: reading each row of an array as one message.
#pragma once

#include "ops/bytes.h"

#define FAMILY "hash"
#define MESSAGES INPUTS(BYTES("x", "[..,L]"))

enum { VYRE_BLOCK_BYTES = 64, VYRE_BLOCK_WORDS = 16, VYRE_DIGEST_WORDS = 8 };

// What BLAKE3 and SHA-256 both start from.
extern const uint32_t vyre_first_digest[VYRE_DIGEST_WORDS];

// The message that a thread works on, and which of its parts.
struct vyre_message {
    vyre_value bytes, start, length;
    vyre_value thread, part;
    bool alone; // Nothing follows it in the buffer.
};

// Gives a kernel the messages x [rows,L], and `parts` threads for each. There must be no barrier.
struct vyre_message vyre_kernel_message(struct vyre_op_kernel *k, vyre_value x, int64_t parts);
// As vyre_load_words(), with zeros past the end of the message.
void vyre_read_message(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                       vyre_value *words, int count);

// The call's input as [rows,L].
vyre_value vyre_messages(vyre_builder *b, const struct vyre_args *a);

// A hash that must take in the blocks of a message one after another.
struct vyre_serial_hash {
    const char *name;
    int64_t blocks;
    // Updates the `state`, which is a vector of variables, with the block from byte `at` on.
    void (*absorb)(vyre_builder *b, const struct vyre_message *m, vyre_value at,
                   const vyre_value *state);
};
// Gives the last state of each message of x, as [rows,W]. `first` is [W], of at most a digest.
vyre_value vyre_hash_serially(vyre_builder *b, const struct vyre_serial_hash *hash, vyre_value x,
                              vyre_value first);
