// A first-in, first-out queue of bytes that stays in one piece.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Starts zeroed. A queue that only ever holds one type keeps it aligned.
struct vyre_queue {
    uint8_t *bytes;
    size_t start, end, capacity;
};

static inline size_t vyre_queue_size(const struct vyre_queue *queue) {
    return queue->end - queue->start;
}

// NULL if it is empty.
static inline void *vyre_queue_front(const struct vyre_queue *queue) {
    return queue->start < queue->end ? queue->bytes + queue->start : NULL;
}

// Room for `size` more bytes, at least one, which join the queue when the caller adds to `end`.
// NULL if memory ran out. The contents may move.
void *vyre_queue_reserve(struct vyre_queue *queue, size_t size);
bool vyre_queue_push(struct vyre_queue *queue, const void *bytes, size_t size);
// A large queue gives its memory back when this empties it.
void vyre_queue_pop(struct vyre_queue *queue, size_t size);
void vyre_queue_free(struct vyre_queue *queue);
