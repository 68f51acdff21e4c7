// Changes to inputs that keep their form, so that a fuzzer gets past the first checks.
#pragma once

#include "tests/support/random.h"

#include <protobuf-c/protobuf-c.h>

// Small, or near a power of two.
int64_t any_number(struct random *r);

// Both work in place on `size` bytes that may grow to `room`, and give the new size.
size_t replace_bytes(uint8_t *data, size_t size, size_t room, size_t start, size_t length,
                     const void *with, size_t with_length);
size_t mutate_message(struct random *r, const ProtobufCMessageDescriptor *type, uint8_t *data,
                      size_t size, size_t room);
