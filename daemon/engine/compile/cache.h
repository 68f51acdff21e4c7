// A table of shared entries under their hashes, which keeps unused ones up to a total weight.
#pragma once

#include "ir/base/link.h"

#include <stdint.h>
#include <string.h>

struct hash {
    unsigned char bytes[32];
};

// BLAKE2b of the bytes, keyed by another hash unless that is NULL.
struct hash hash_bytes(const struct hash *key, const void *bytes, size_t size);

static inline bool hash_equal(const struct hash *a, const struct hash *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

struct cache_entry {
    struct hash key;
    uint64_t weight; // It changes only while the entry has users.
    uint32_t users;
    bool listed;
    struct link in_bucket, in_idle;
};

#define CACHE_BUCKETS 4096

// Starts zeroed but for the first two.
struct cache {
    uint64_t capacity;
    void (*destroy)(struct cache_entry *entry);
    struct list buckets[CACHE_BUCKETS];
    struct list idle; // Least recently used first.
    uint64_t idle_weight;
};

// Both make the caller a user of the entry.
struct cache_entry *cache_find(struct cache *cache, const struct hash *key);
void cache_add(struct cache *cache, struct cache_entry *entry, const struct hash *key);

// The entry will not be found again, and is destroyed when its last user releases it.
void cache_unlist(struct cache *cache, struct cache_entry *entry);
void cache_release(struct cache *cache, struct cache_entry *entry);
// Destroys entries that have no user, until those that are left weigh at most this much.
void cache_shrink(struct cache *cache, uint64_t weight);
