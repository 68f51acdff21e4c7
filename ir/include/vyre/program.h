// A finished program, and its parameters.
#ifndef VYRE_PROGRAM_H
#define VYRE_PROGRAM_H

#include <vyre/types.h>

#ifdef __cplusplus
extern "C" {
#endif

// Always valid and never changed, so threads may share it.
typedef struct vyre_program vyre_program;

// The numbers in both enums are part of the protocol.
typedef enum vyre_level { VYRE_KERNEL = 1, VYRE_BLOCK, VYRE_TENSOR } vyre_level;
typedef enum vyre_access { VYRE_BY_VALUE = 0, VYRE_IN, VYRE_OUT, VYRE_INOUT } vyre_access;

struct vyre_param {
    const char *name;
    vyre_access access; // VYRE_BY_VALUE for a scalar.
    vyre_type type;
    const struct vyre_shape *shape;
    uint64_t size; // Of a buffer, in bytes.
    bool has_default;
    vyre_cell fallback;
};

VYRE_API void vyre_program_destroy(vyre_program *program); // Accepts NULL.

// What these return lasts as long as the program.
VYRE_API const char *vyre_program_name(const vyre_program *program);
VYRE_API vyre_level vyre_program_level(const vyre_program *program);
VYRE_API size_t vyre_program_param_count(const vyre_program *program);
// NULL past the last one.
VYRE_API const struct vyre_param *vyre_program_param(const vyre_program *program, size_t index);

#ifdef __cplusplus
}
#endif
#endif
