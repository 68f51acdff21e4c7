// Memory that is freed all at once.
#include "ir/base/arena.h"

#include "ir/base/math.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CHUNK = 4 << 10, LARGEST_CHUNK = 1 << 20 };

struct vyre_arena_chunk {
    struct vyre_arena_chunk *next;
    alignas(max_align_t) char bytes[];
};

bool vyre_meter_take(struct vyre_meter *meter, size_t bytes) {
    if (!meter)
        return true;
    if (!meter->ask(meter, meter->used + bytes))
        return false;
    meter->used += bytes;
    return true;
}

static void give_back(struct vyre_meter *meter, size_t bytes) {
    if (meter)
        meter->used -= bytes;
}

static void *refuse(struct vyre_arena *arena) {
    arena->failed = true;
    return NULL;
}

void *vyre_arena_alloc(struct vyre_arena *arena, size_t count, size_t size) {
    if (size && count > SIZE_MAX / 2 / size)
        return refuse(arena);
    size_t bytes = vyre_round_up(count * size, alignof(max_align_t));
    if (!arena->chunks || bytes > arena->room) {
        size_t usual = VYRE_MIN(VYRE_MAX(arena->total / 2, SMALLEST_CHUNK), LARGEST_CHUNK);
        size_t room = VYRE_MAX(bytes, vyre_round_up(usual, SMALLEST_CHUNK));
        if ((arena->limit && arena->total + room > arena->limit) ||
            !vyre_meter_take(arena->meter, room))
            return refuse(arena);
        struct vyre_arena_chunk *chunk = malloc(sizeof *chunk + room);
        if (!chunk) {
            give_back(arena->meter, room);
            return refuse(arena);
        }
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->room = room;
        arena->total += room;
    }
    arena->room -= bytes;
    return memset(arena->chunks->bytes + arena->room, 0, bytes);
}

void *vyre_arena_copy(struct vyre_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = vyre_arena_alloc(arena, count, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

char *vyre_arena_string(struct vyre_arena *arena, const char *text) {
    return vyre_arena_copy(arena, text, strlen(text) + 1, 1);
}

bool vyre_arena_grow(struct vyre_arena *arena, void *items, uint32_t count, uint32_t *capacity,
                     size_t size) {
    if (count < *capacity)
        return true;
    uint32_t larger = VYRE_MAX(8, 2 * count);
    void *moved = larger > count ? vyre_arena_alloc(arena, larger, size) : refuse(arena);
    if (!moved)
        return false;
    void *old;
    memcpy(&old, items, sizeof old);
    if (count)
        memcpy(moved, old, count * size);
    memcpy(items, &moved, sizeof moved);
    *capacity = larger;
    return true;
}

void vyre_arena_free(struct vyre_arena *arena) {
    for (struct vyre_arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    give_back(arena->meter, arena->total);
    *arena = (struct vyre_arena){.meter = arena->meter, .limit = arena->limit};
}
