// The cache on disk, with a checksummed file for each pipeline and for each tuned class of matmul.
// Threads, and daemons, may share it. No failure here costs more than time.
#pragma once

#include "daemon/engine/compile/cache.h"
#include "vulkan/backend.h"

#include <stdatomic.h>

// Starts zeroed but for the first two.
struct disk {
    void *context;
    void (*warn)(void *context, const char *message); // Of the first failure to write.
    char *path;                                       // For free(), or NULL if nothing is kept.
    atomic_uint_fast64_t limit, bytes;
    atomic_bool trimming, warned;
};

// Makes the folder if need be. `path` may be NULL.
void disk_open(struct disk *disk, const char *path);
// Returns the memory that `binary` points into, for free(); NULL if the file is missing or damaged.
void *disk_load(const struct disk *disk, const struct hash *key, struct vyre_binary *binary);
void disk_store(struct disk *disk, const struct hash *key, struct vyre_binary binary);
// Counts the files again, and removes the least recently used if they are over the limit.
void disk_trim(struct disk *disk);
