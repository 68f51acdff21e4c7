// Gives jobs their scratch buffers, and keeps those for the jobs that follow.
#include "daemon/engine/memory/memory.h"

void scratch_cache_clear(struct scratch_cache *cache) {
    list_remove(&cache->account->memory->scratch_caches, &cache->link);
    for (uint32_t i = 0; i < cache->count; i++)
        buffer_unref(cache->buffers[i]);
    free(cache->buffers);
    cache->buffers = NULL;
    cache->count = 0;
}

static bool is_cached(const struct scratch_cache *cache, uint32_t index, uint64_t size) {
    const struct buffer *buffer = index < cache->count ? cache->buffers[index] : NULL;
    return buffer && !buffer->failed && buffer->size >= size;
}

// Refuses scratch that cannot all fit, before any of it is created. If it fits only without the
// buffers that are cached, the check frees those.
static vyre_status check_room(struct scratch_cache *cache, const struct scratch *scratch,
                              struct vyre_error *error) {
    uint64_t total = 0, largest = 0;
    bool has_all = true;
    for (uint32_t i = 0; i < scratch->count; i++) {
        total += scratch->sizes[i];
        largest = VYRE_MAX(largest, scratch->sizes[i]);
        has_all &= is_cached(cache, i, scratch->sizes[i]);
    }
    return has_all ? VYRE_OK : account_check_device(cache->account, total, largest, error);
}

// If memory runs out here, the next job just creates a buffer of its own.
static void keep(struct scratch_cache *cache, uint32_t index, struct buffer *buffer) {
    struct memory *memory = cache->account->memory;
    if (index >= cache->count) {
        struct buffer **longer = reallocarray(cache->buffers, index + 1, sizeof(struct buffer *));
        if (!longer)
            return;
        cache->buffers = longer;
        while (cache->count <= index)
            longer[cache->count++] = NULL;
    }
    cache->buffers[index] = buffer_ref(buffer);
    if (!list_has(&memory->scratch_caches, &cache->link))
        list_append(&memory->scratch_caches, &cache->link);
    memory_schedule_trim(memory);
}

// Creates the next buffer, in place of the one that is cached.
static vyre_status create_next(struct scratch_cache *cache, struct scratch *scratch,
                               struct vyre_error *error) {
    uint32_t i = scratch->held;
    if (i < cache->count) {
        buffer_unref(cache->buffers[i]);
        cache->buffers[i] = NULL;
    }
    vyre_status status = cache->create(cache, scratch->sizes[i], &scratch->buffers[i], error);
    if (status == VYRE_OK)
        keep(cache, i, scratch->buffers[scratch->held++]);
    return status;
}

vyre_status scratch_obtain(struct scratch_cache *cache, struct scratch *scratch,
                           struct vyre_error *error) {
    cache->used |= scratch->count > 0;
    vyre_status status =
        scratch->count > 1 && !scratch->held ? check_room(cache, scratch, error) : VYRE_OK;
    for (uint32_t i = scratch->held; status == VYRE_OK && i < scratch->count; i++) {
        if (!is_cached(cache, i, scratch->sizes[i]))
            return create_next(cache, scratch, error);
        scratch->buffers[scratch->held++] = buffer_ref(cache->buffers[i]);
    }
    return status;
}
