// A table of shared entries under their hashes, which keeps unused ones up to a total weight.
#pragma once

#include "ir/base/link.h"

#include <stdint.h>

struct hash {
    unsigned char bytes[32];
};

struct cached {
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
    void (*destroy)(struct cached *entry);
    struct list buckets[CACHE_BUCKETS];
    struct list idle; // Least recently used first.
    uint64_t idle_weight;
};

// Both make the caller a user of the entry.
struct cached *cache_find(struct cache *cache, const struct hash *key);
void cache_add(struct cache *cache, struct cached *entry, const struct hash *key);

// The entry is found no more, and goes with its last user.
void cache_unlist(struct cache *cache, struct cached *entry);
void cache_release(struct cache *cache, struct cached *entry);
// Destroys the entries that have no user.
void cache_clear(struct cache *cache);
