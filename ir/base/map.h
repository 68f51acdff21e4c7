// A hash table from bytes to numbers, in an arena.
#pragma once

#include "ir/base/arena.h"

// Starts zeroed.
struct vyre_map {
    struct vyre_map_entry *entries;
    uint32_t count, capacity;
};

// The number for a key, or 0 if it has none.
uint32_t vyre_map_get(const struct vyre_map *map, const void *key, size_t size);

// Where the number for a key is kept, until the next key is added. A new key is copied, and its
// number starts as 0. NULL if memory ran out.
uint32_t *vyre_map_at(struct vyre_map *map, struct vyre_arena *arena, const void *key, size_t size);
