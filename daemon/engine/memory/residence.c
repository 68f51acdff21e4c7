// Records where each buffer of device memory is, and keeps the lists and the sums that follow.
#include "daemon/engine/memory/memory.h"

static struct list *list_for(struct memory *memory, const struct buffer *buffer) {
    if (buffer->is_moving)
        return &memory->moving;
    if (buffer->residence == RESIDENCE_ARRIVING)
        return &memory->arriving;
    return buffer->residence == RESIDENCE_LEAVING ? &memory->leaving : &memory->relocating;
}

// Whether it is in one of those.
static bool is_listed(const struct buffer *buffer) {
    return !buffer_is_in_place(buffer) &&
           (buffer->is_moving || buffer->residence != RESIDENCE_AWAY);
}

// Adds to each sum that the buffer counts in. A negated size takes it out again.
static void count(struct buffer *buffer, uint64_t size) {
    struct account *account = buffer->account;
    enum residence residence = buffer->residence;
    bool is_on_device = residence >= RESIDENCE_RESIDENT;
    uint64_t swapped = !is_on_device && buffer->copy.first ? size : 0;
    account->memory->swapped_bytes += swapped;
    account->usage.swapped_bytes += swapped;
    if (residence == RESIDENCE_AWAY)
        return;
    account->memory->bytes_in[residence] += size;
    account->usage.resident_bytes += is_on_device ? size : 0;
    account->promised_bytes += residence == RESIDENCE_LEAVING ? 0 : size;
}

static struct buffer *buffer_at(struct link *link) {
    return OWNER(link, struct buffer, link);
}

// One that has not just been used goes among those that were used at about the same time.
static void insert_by_age(struct list *lru, struct buffer *buffer) {
    enum { LONGEST_SEARCH = 32 };
    struct link *previous = lru->last;
    for (int steps = 0; previous && buffer_at(previous)->used_at > buffer->used_at; steps++)
        previous = steps < LONGEST_SEARCH ? previous->previous : NULL;
    list_insert(lru, previous, &buffer->link);
}

// Every change to a buffer lies between these two.
static void detach(struct buffer *buffer) {
    struct memory *memory = buffer->account->memory;
    count(buffer, -buffer->charged);
    if (is_listed(buffer))
        list_remove(list_for(memory, buffer), &buffer->link);
    if (!buffer_is_in_place(buffer))
        return;
    list_remove(&memory->copied, &buffer->copied_link);
    list_remove(&buffer->lru->buffers, &buffer->link);
    if (!buffer->lru->buffers.first)
        list_remove(&memory->lrus, &buffer->lru->link);
}

static void attach(struct buffer *buffer) {
    struct memory *memory = buffer->account->memory;
    count(buffer, buffer->charged);
    if (is_listed(buffer))
        list_append(list_for(memory, buffer), &buffer->link);
    if (!buffer_is_in_place(buffer))
        return;
    if (buffer->copy.first)
        list_append(&memory->copied, &buffer->copied_link);
    if (!buffer->lru->buffers.first)
        list_append(&memory->lrus, &buffer->lru->link);
    insert_by_age(&buffer->lru->buffers, buffer);
}

void buffer_set_residence(struct buffer *buffer, enum residence residence) {
    detach(buffer);
    buffer->residence = residence;
    pool_free(buffer->account->memory, VYRE_MEMORY_DEVICE, buffer->target);
    buffer->target = NULL;
    if (residence == RESIDENCE_AWAY) {
        buffer_set_chunk(buffer, NULL);
        buffer->lru = &buffer->account->unused;
        buffer->account->memory->has_changed = true;
    }
    attach(buffer);
}

void buffer_set_moving(struct buffer *buffer, bool is_moving) {
    detach(buffer);
    buffer->is_moving = is_moving;
    attach(buffer);
}

void buffer_set_lru(struct buffer *buffer, struct lru *lru) {
    detach(buffer);
    buffer->lru = lru;
    attach(buffer);
}

void buffer_set_chunk(struct buffer *buffer, struct vyre_chunk *chunk) {
    struct memory *memory = buffer->account->memory;
    pool_free(memory, VYRE_MEMORY_DEVICE, buffer->chunk);
    buffer->chunk = chunk;
    buffer->placement = ++memory->placements;
    if (chunk)
        chunk->owner = buffer;
}

void buffer_allocate_copy(struct buffer *buffer) {
    struct vyre_heap *heap = heap_of(buffer->account->memory, VYRE_MEMORY_SWAP);
    detach(buffer);
    for (uint64_t done = 0; done < buffer->charged;) {
        struct vyre_chunk *part = vyre_heap_allocate_part(heap, buffer->charged - done);
        list_append(&buffer->copy, &part->link);
        done += part->size;
    }
    attach(buffer);
}

// The buffer keeps its place in its list.
void buffer_drop_copy(struct buffer *buffer) {
    count(buffer, -buffer->charged);
    list_remove(&buffer->account->memory->copied, &buffer->copied_link);
    for (struct link *link; (link = list_pop(&buffer->copy));)
        pool_free(buffer->account->memory, VYRE_MEMORY_SWAP, OWNER(link, struct vyre_chunk, link));
    count(buffer, buffer->charged);
}

bool memory_drop_oldest_copy(struct memory *memory) {
    struct buffer *oldest = OWNER(memory->copied.first, struct buffer, copied_link);
    if (oldest)
        buffer_drop_copy(oldest);
    return oldest;
}
