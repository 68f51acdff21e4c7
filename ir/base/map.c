// A hash table from bytes to numbers, with linear probing.
#include "ir/base/map.h"

#include "ir/base/math.h"

#include <string.h>

struct vyre_map_entry {
    const void *key; // NULL in a free entry.
    uint32_t size, hash, number;
};

static uint32_t hash_bytes(const void *key, size_t size) {
    // Seeded by an address, which the system randomises, so that a client cannot prepare keys that
    // collide. Nothing reads the table in order, so no result depends on the seed.
    static const char anchor;
    uint64_t hash = (uintptr_t)&anchor ^ size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key + at, VYRE_MIN(size - at, sizeof word));
        __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return (uint32_t)(hash ^ hash >> 32);
}

// The key's entry, or the free one where it belongs.
static struct vyre_map_entry *find(const struct vyre_map *map, const void *key, size_t size,
                                   uint32_t hash) {
    for (uint32_t at = hash;; at++) {
        struct vyre_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static bool grow(struct vyre_map *map, struct vyre_arena *arena) {
    struct vyre_map larger = {.count = map->count, .capacity = VYRE_MAX(16, 4 * map->capacity)};
    larger.entries = VYRE_NEW(arena, struct vyre_map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (uint32_t i = 0; i < map->capacity; i++) {
        const struct vyre_map_entry *entry = &map->entries[i];
        if (entry->key)
            *find(&larger, entry->key, entry->size, entry->hash) = *entry;
    }
    *map = larger;
    return true;
}

uint32_t vyre_map_get(const struct vyre_map *map, const void *key, size_t size) {
    return map->count ? find(map, key, size, hash_bytes(key, size))->number : 0;
}

uint32_t *vyre_map_at(struct vyre_map *map, struct vyre_arena *arena, const void *key,
                      size_t size) {
    if (map->count >= map->capacity - map->capacity / 4 && !grow(map, arena))
        return NULL;
    uint32_t hash = hash_bytes(key, size);
    struct vyre_map_entry *entry = find(map, key, size, hash);
    if (!entry->key) {
        const void *copy = vyre_arena_copy(arena, key, size, 1);
        if (!copy)
            return NULL;
        *entry = (struct vyre_map_entry){.key = copy, .size = (uint32_t)size, .hash = hash};
        map->count++;
    }
    return &entry->number;
}
