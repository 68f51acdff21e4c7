// Element types, shapes, single values, and the limits on programs.
#ifndef VYRE_TYPES_H
#define VYRE_TYPES_H

#include <stdbool.h>
#include <stdint.h>
#include <vyre/arguments.h>
#include <vyre/error.h>

#ifdef __cplusplus
extern "C" {
#endif

// Numbers are part of the protocol.
typedef enum vyre_type {
    VYRE_VOID = 0,
    VYRE_BOOL,
    VYRE_I8,
    VYRE_U8,
    VYRE_I16,
    VYRE_U16,
    VYRE_I32,
    VYRE_U32,
    VYRE_I64,
    VYRE_U64,
    VYRE_F16,
    VYRE_BF16,
    VYRE_F32,
    VYRE_TYPE_COUNT
} vyre_type;

VYRE_API const char *vyre_type_name(vyre_type type);
VYRE_API vyre_type vyre_type_named(const char *name); // VYRE_VOID if there is none.
VYRE_API size_t vyre_type_size(vyre_type type);       // Bytes in memory.
VYRE_API bool vyre_type_is_float(vyre_type type);
VYRE_API bool vyre_type_is_int(vyre_type type);    // Not bool.
VYRE_API bool vyre_type_is_signed(vyre_type type); // Signed integers only.

#define VYRE_MAX_RANK 8
#define VYRE_MAX_ELEMENTS INT64_C(2147483647) // In one array.
#define VYRE_MAX_INSTRUCTIONS 1000000         // In a program.
#define VYRE_MAX_KERNEL_INSTRUCTIONS 65536    // In a kernel or block body.
#define VYRE_MAX_BODIES 4096
#define VYRE_MAX_PARAMETERS 4096
#define VYRE_MAX_SCALARS 1024
#define VYRE_MAX_KERNEL_BUFFERS 28
#define VYRE_MAX_NAME 255 // Bytes.
#define VYRE_MAX_NESTING 64
#define VYRE_MAX_CALL_DEPTH 8 // Of tensor programs that call tensor programs.
#define VYRE_MAX_GROUP_SIZE 1024
#define VYRE_MAX_GROUPS INT64_C(2147483647)
#define VYRE_MAX_SHARED_BYTES 65536 // An element counts as 4 bytes, or 8 if it is that wide.
#define VYRE_MAX_ARRAY_BYTES 16384  // A thread's own arrays together, counted likewise.
#define VYRE_MAX_BLOCK_LENGTH 65536
#define VYRE_MAX_HEAD_WIDTH 1024 // The features or values of one head, in attention.

struct vyre_shape {
    int rank;
    int64_t dims[VYRE_MAX_RANK];
};

// VYRE_SHAPE(2, 3) is a pointer to a shape. Calls take NULL as the shape of a single value.
#define VYRE_SHAPE(...) \
    (&(struct vyre_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// The number of elements, or -1 if the shape is invalid or has more than VYRE_MAX_ELEMENTS.
VYRE_API int64_t vyre_shape_count(const struct vyre_shape *shape);
VYRE_API bool vyre_shape_equal(const struct vyre_shape *a, const struct vyre_shape *b);

// One value outside memory. An integer is extended to 64 bits by its own signedness, a bool is 0 or
// 1, and a float of any type is the bits of an f32, since that is what it is computed in.
typedef uint64_t vyre_cell;

// These convert as a cast does, except that a 16-bit float is not rounded until it is stored.
VYRE_API vyre_cell vyre_cell_from_int(vyre_type type, int64_t value);
VYRE_API vyre_cell vyre_cell_from_double(vyre_type type, double value);
VYRE_API double vyre_cell_to_double(vyre_type type, vyre_cell cell);

// Element `index` of an array in memory, which need not be aligned. A store after a load keeps
// every bit, except that a bool becomes 0 or 1.
VYRE_API vyre_cell vyre_cell_load(vyre_type type, const void *array, size_t index);
VYRE_API void vyre_cell_store(vyre_type type, void *array, size_t index, vyre_cell cell);

#ifdef VYRE_CHECKS_ARGUMENTS
#define vyre_cell_from_int(type, ...) vyre_cell_from_int(type, VYRE_INTEGER(__VA_ARGS__))
#define vyre_cell_to_double(type, ...) vyre_cell_to_double(type, VYRE_INTEGER(__VA_ARGS__))
#define vyre_cell_store(type, array, index, ...) \
    vyre_cell_store(type, array, index, VYRE_INTEGER(__VA_ARGS__))
#endif

#ifdef __cplusplus
}
#endif
#endif
