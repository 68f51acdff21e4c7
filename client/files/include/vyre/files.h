// Reads, writes and publishes arrays in files: .npy, safetensors and raw bytes.
//
// This is a library of its own, since it needs a JSON parser and libvyre-client does not. A file
// belongs to one thread at a time.
#ifndef VYRE_FILES_H
#define VYRE_FILES_H

#include <vyre/client.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum vyre_format {
    VYRE_FORMAT_RAW = 0, // One array of u8.
    VYRE_FORMAT_NPY,
    VYRE_FORMAT_SAFETENSORS, // To read: also the index of shards, or a checkpoint's folder.
} vyre_format;

// By the end of the name, in any letter case: .npy; .safetensors, .safetensors.index.json or a
// folder; or anything else.
VYRE_API vyre_format vyre_format_of(const char *path);

// --- Reading

typedef struct vyre_file vyre_file;

struct vyre_file_tensor {
    const char *name;   // A file of one unnamed array lends it its own, without the extension.
    const char *stored; // The type in the file, such as "f32", "f64" or "F8_E4M3".
    vyre_type type;     // f32 for f64. VYRE_VOID if vyre cannot hold it, and reading says why.
    struct vyre_shape shape;
};

// Reads and checks the headers only.
VYRE_API vyre_status vyre_file_open(const char *path, vyre_format format, vyre_file **out,
                                    struct vyre_error *error);
VYRE_API void vyre_file_close(vyre_file *file); // Accepts NULL.

// The files on disk that it reads: an index, if there is one, and each shard. NULL past the last.
VYRE_API const char *vyre_file_path(const vyre_file *file, size_t index);
// Fails if one of them has been written to since it was opened. Call it after the last read.
VYRE_API vyre_status vyre_file_check_unchanged(const vyre_file *file, struct vyre_error *error);

// Tensors last until their file is closed. NULL past the last one.
VYRE_API const struct vyre_file_tensor *vyre_file_tensor(const vyre_file *file, size_t index);
// Finds one that can be read. A NULL name asks for the file's only tensor.
VYRE_API vyre_status vyre_file_find(const vyre_file *file, const char *name,
                                    const struct vyre_file_tensor **out, struct vyre_error *error);

// Reads `count` elements from the `first`, in row-major order, as `type`. Floats are rounded to a
// narrower float, but not to infinity; any other conversion that would change a value is refused,
// naming it.
VYRE_API vyre_status vyre_file_read(vyre_file *file, const struct vyre_file_tensor *tensor,
                                    vyre_type type, uint64_t first, size_t count, void *data,
                                    struct vyre_error *error);

// --- Writing

struct vyre_host_tensor {
    const char *name; // Only safetensors keeps it.
    vyre_type type;
    struct vyre_shape shape;
    const void *data;
};

// The file appears whole or not at all. Only safetensors holds more than one tensor. NumPy has no
// bf16, so .npy gets f32 in its place.
VYRE_API vyre_status vyre_file_write(const char *path, vyre_format format,
                                     const struct vyre_host_tensor *tensors, size_t count,
                                     struct vyre_error *error);

// --- Publishing

// In bytes. Returning false stops the upload with VYRE_E_CANCELLED.
typedef bool vyre_progress(void *user, uint64_t done, uint64_t total);

struct vyre_publish_file_params {
    const char *name; // These three are as in vyre_publish().
    uint32_t mode;
    bool replace;
    vyre_progress *progress; // Or NULL.
    void *user;
    uint32_t group; // These two are as in vyre_publish().
    uint32_t expire_after_ms;
    uint32_t reserved[6];
};

// Uploads every tensor of the file, a piece at a time, and publishes all of them or none.
VYRE_API vyre_status vyre_publish_file(vyre_client *client, vyre_file *file,
                                       const struct vyre_publish_file_params *params,
                                       struct vyre_error *error);

#ifdef __cplusplus
}
#endif
#endif
