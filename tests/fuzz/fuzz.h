// What the fuzzers share, and libFuzzer's names for their parts.
#pragma once

#include "tests/support/sizes.h"

#include <stdbool.h>
#include <stdint.h>
#include <vyre/files.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
// Each fuzzer may also define these.
int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
// libFuzzer's own changes to bytes.
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

// Reports a finding, and aborts.
_Noreturn void found(const char *format, ...) __attribute__((format(printf, 1, 2)));

// For a call whose last argument is `&error`: these declare it. The first gives whether it
// succeeded; a failure must be a clear refusal of the input, and no fault of vyre's.
#define ACCEPTS(call)                  \
    __extension__({                    \
        struct vyre_error error = {0}; \
        accepted((call), &error);      \
    })
#define MUST(call)                                                                 \
    do {                                                                           \
        struct vyre_error error = {0};                                             \
        if ((call) != VYRE_OK)                                                     \
            found("%s: %s: %s", #call, vyre_status_name(error.code), error.cause); \
    } while (0)
bool accepted(vyre_status status, const struct vyre_error *error);

// A path in a folder that is removed at exit. It lasts until the next call, as does the next one's.
const char *private_path(const char *name);
const char *write_file(const char *name, const void *data, size_t size);
void write_path(const char *path, const void *data, size_t size);
// With a NUL after it, for free().
char *read_path(const char *path, size_t *size);

// Takes a valid program through its text, its message and plans, to GLSL that must compile.
void check_program(const vyre_program *program);
// Opens a file, and reads each of its tensors in several types.
void check_arrays(const char *path, vyre_format format);
