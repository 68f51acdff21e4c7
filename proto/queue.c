// A first-in, first-out queue of bytes that stays in one piece.
#include "proto/queue.h"

#include "ir/base/math.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST = 256, LARGEST_KEPT = 16 << 10 };

void *vyre_queue_reserve(struct vyre_queue *queue, size_t size) {
    if (size <= queue->capacity - queue->end)
        return queue->bytes + queue->end;

    // The contents slide to the front only if that frees as much as it moves, which keeps the cost
    // of each byte constant.
    size_t held = vyre_queue_size(queue);
    if (queue->start && queue->start >= held) {
        memmove(queue->bytes, queue->bytes + queue->start, held);
        queue->start = 0;
        queue->end = held;
    }
    if (size > queue->capacity - queue->end) {
        size_t capacity = VYRE_MAX(queue->end + VYRE_MAX(size, queue->end), SMALLEST);
        uint8_t *bytes = realloc(queue->bytes, capacity);
        if (!bytes)
            return NULL;
        queue->bytes = bytes;
        queue->capacity = capacity;
    }
    return queue->bytes + queue->end;
}

bool vyre_queue_push(struct vyre_queue *queue, const void *bytes, size_t size) {
    void *room = vyre_queue_reserve(queue, size);
    if (!room)
        return false;
    memcpy(room, bytes, size);
    queue->end += size;
    return true;
}

void vyre_queue_pop(struct vyre_queue *queue, size_t size) {
    queue->start += size;
    if (queue->start < queue->end)
        return;
    queue->start = queue->end = 0;
    if (queue->capacity > LARGEST_KEPT)
        vyre_queue_free(queue);
}

void vyre_queue_free(struct vyre_queue *queue) {
    free(queue->bytes);
    *queue = (struct vyre_queue){0};
}
