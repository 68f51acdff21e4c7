// Finds entries by hash, and drops the least recently used.
#include "daemon/engine/compile/cache.h"

#include <sodium.h>
#include <string.h>

struct hash hash_bytes(const struct hash *key, const void *bytes, size_t size) {
    struct hash hash;
    crypto_generichash(hash.bytes, sizeof hash, bytes, size, key ? key->bytes : NULL,
                       key ? sizeof *key : 0);
    return hash;
}

static struct list *bucket_of(struct cache *cache, const struct hash *key) {
    uint32_t bits;
    memcpy(&bits, key->bytes, sizeof bits);
    return &cache->buckets[bits % CACHE_BUCKETS];
}

static void leave_idle(struct cache *cache, struct cache_entry *entry) {
    list_remove(&cache->idle, &entry->in_idle);
    cache->idle_weight -= entry->weight;
}

struct cache_entry *cache_find(struct cache *cache, const struct hash *key) {
    EACH (entry, bucket_of(cache, key), struct cache_entry, in_bucket) {
        if (memcmp(entry->key.bytes, key->bytes, sizeof key->bytes) != 0)
            continue;
        if (entry->users++ == 0)
            leave_idle(cache, entry);
        return entry;
    }
    return NULL;
}

void cache_add(struct cache *cache, struct cache_entry *entry, const struct hash *key) {
    *entry = (struct cache_entry){.key = *key, .weight = 1, .users = 1, .listed = true};
    list_append(bucket_of(cache, key), &entry->in_bucket);
}

void cache_unlist(struct cache *cache, struct cache_entry *entry) {
    list_remove(bucket_of(cache, &entry->key), &entry->in_bucket);
    entry->listed = false;
}

void cache_shrink(struct cache *cache, uint64_t weight) {
    EACH (entry, &cache->idle, struct cache_entry, in_idle) {
        if (cache->idle_weight <= weight)
            return;
        leave_idle(cache, entry);
        cache_unlist(cache, entry);
        cache->destroy(entry);
    }
}

void cache_release(struct cache *cache, struct cache_entry *entry) {
    if (--entry->users)
        return;
    if (!entry->listed) {
        cache->destroy(entry);
        return;
    }
    list_append(&cache->idle, &entry->in_idle);
    cache->idle_weight += entry->weight;
    cache_shrink(cache, cache->capacity);
}
