// What an open file is made of, for the readers of each format.
#pragma once

#include "client/files/convert.h"
#include "ir/base/map.h"

#include <sys/stat.h>
#include <vyre/files.h>

// Both formats are little-endian unless they say otherwise, and are written as memory lies.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files need a little-endian machine");

// One file on disk. It is read and never mapped, so that its shrinking raises no signal.
struct shard {
    const char *path;
    int fd;
    struct stat status;
    uint64_t size;
    char *bytes; // All of it, once that has been needed, as it always is of a pipe.
};

struct file_entry {
    struct vyre_file_tensor tensor; // First, so that a pointer to it is one to the entry.
    struct encoding encoding;
    bool column_major;
    bool too_large;
    struct shard *shard;
    uint64_t offset, size;
};

struct vyre_file {
    struct vyre_arena arena;
    const char *path;
    VYRE_LIST(struct shard *) shards;
    VYRE_LIST(struct file_entry) entries;
    struct vyre_map numbers; // Of entries, by name, from 1.
};

vyre_status vyre_shard_open(vyre_file *file, const char *path, struct shard **out,
                            struct vyre_error *error);
vyre_status vyre_shard_read(const struct shard *shard, uint64_t offset, void *data, size_t size,
                            struct vyre_error *error);
vyre_status vyre_shard_check_unchanged(const struct shard *shard, struct vyre_error *error);
// Fills in `bytes`.
vyre_status vyre_shard_load(struct shard *shard, struct vyre_error *error);
// Fails with a word on what the file is instead, where its first bytes tell.
vyre_status vyre_shard_refuse(const struct shard *shard, const char *format,
                              struct vyre_error *error);

// Whether this file on disk is one of those that it reads.
bool vyre_file_uses(const vyre_file *file, const struct stat *status);

// Appends a dimension to the entry's shape, and multiplies its size by it, saturating.
void vyre_entry_extend(struct file_entry *entry, uint64_t dimension);
// Copies its texts. A NULL name stands for the file's own.
vyre_status vyre_file_add(vyre_file *file, struct file_entry entry, struct vyre_error *error);

// Fails with the reason that errno gives.
vyre_status vyre_file_failure(struct vyre_error *error, const char *verb, const char *path);
bool vyre_path_ends(const char *path, const char *ending); // In any letter case.
