// Programs to and from the bytes of a Program message.
#pragma once

#include "proto/wire.h"

#include <vyre/program.h>

// The bytes are for free().
vyre_status vyre_program_encode(const vyre_program *program, ProtobufCBinaryData *out,
                                struct vyre_error *error);

// Trusts nothing in the bytes: the program is built afresh, so it is as valid as any other. Time
// and memory are linear in their number.
vyre_status vyre_program_decode(const void *bytes, size_t size, vyre_program **out,
                                struct vyre_error *error);
