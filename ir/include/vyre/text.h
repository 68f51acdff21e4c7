// The text form of programs, read and printed.
#ifndef VYRE_TEXT_H
#define VYRE_TEXT_H

#include <vyre/program.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VYRE_MAX_TEXT_BYTES 67108864
#define VYRE_MAX_TEXT_DEPTH 256 // Brackets and operators open at once in an expression.

// Settles sizes: the shape of the array that a buffer will be given, or the value of one size.
struct vyre_given {
    const char *name;
    const struct vyre_shape *shape; // For a buffer. NULL is a single value.
    int64_t size;                   // For a size.
};

// Reads a program that calls no library op, as every kernel, block and printed program is.
// vyre_parse() of <vyre/ops.h> reads any program. The text need not end with a NUL. Errors have a
// line and a column where the text is at fault.
VYRE_API vyre_status vyre_parse_ir(const char *text, size_t length, const struct vyre_given *given,
                                   size_t given_count, vyre_program **out,
                                   struct vyre_error *error);

// Makes text, for free(), that parses to the same program.
VYRE_API vyre_status vyre_print(const vyre_program *program, char **text, struct vyre_error *error);

// What a text's program takes, which can be known before its sizes are.
typedef struct vyre_signature vyre_signature;

// Reads headers only, so errors in a body are not found.
VYRE_API vyre_status vyre_signature_read(const char *text, size_t length, vyre_signature **out,
                                         struct vyre_error *error);
VYRE_API void vyre_signature_destroy(vyre_signature *signature); // Accepts NULL.

// What these return lasts as long as the signature. Past the last one they give NULL.
VYRE_API const char *vyre_signature_name(const vyre_signature *signature);
// A buffer's shape has its rank, with -1 for each dimension, and its size is 0.
VYRE_API const struct vyre_param *vyre_signature_param(const vyre_signature *signature,
                                                       size_t index);
// The sizes that the header names, in order of appearance.
VYRE_API const char *vyre_signature_size(const vyre_signature *signature, size_t index);
// Whether an array given for that buffer settles that size, which stands alone in its shape.
VYRE_API bool vyre_signature_gives(const vyre_signature *signature, const char *buffer,
                                   const char *size);

#ifdef __cplusplus
}
#endif
#endif
