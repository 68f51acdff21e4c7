// The cache on disk: a checksummed file for each pipeline, and for each of the tuner's verdicts.
// Threads, and daemons, may share it. No failure here costs more than time.
#pragma once

#include "daemon/engine/cache.h"

#include <stdatomic.h>

struct disk {
    char *path; // NULL if nothing is kept.
    atomic_uint_fast64_t limit, bytes;
    atomic_bool trimming;
};

struct disk_entry {
    const void *spirv, *saved;
    size_t spirv_size, saved_size;
    void *memory; // For free(), after a load.
};

// `disk` starts zeroed. False, with errno, if the folder cannot be made.
bool disk_open(struct disk *disk, const char *path);
void disk_close(struct disk *disk);

// False if the entry is missing or damaged.
bool disk_load(const struct disk *disk, const struct hash *key, struct disk_entry *entry);
// False, with errno, if it cannot be written.
bool disk_store(struct disk *disk, const struct hash *key, const struct disk_entry *entry);

// Counts the files again, and removes the least recently used if they are over the limit.
void disk_trim(struct disk *disk);
