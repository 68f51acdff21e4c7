// Memory that is freed all at once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Counts what several arenas on one thread hold, for someone who pays for it.
struct vyre_meter {
    size_t used;
    // Whether `used` may grow to `needed`. Long work asks often, so a refusal can interrupt it.
    bool (*ask)(struct vyre_meter *meter, size_t needed);
};

// False if it is refused. Without a meter, anything goes.
bool vyre_meter_take(struct vyre_meter *meter, size_t bytes);

// Starts zeroed.
struct vyre_arena {
    struct vyre_meter *meter; // Or NULL.
    struct vyre_arena_chunk *chunks;
    size_t room;  // Left in the newest chunk.
    size_t total; // Taken from the system.
    size_t limit; // On the total, or 0 for none.
    bool failed;  // Some allocation has failed.
};

// Zeroed and aligned for any type, or NULL. A count of 0 succeeds.
void *vyre_arena_alloc(struct vyre_arena *arena, size_t count, size_t size);
void *vyre_arena_copy(struct vyre_arena *arena, const void *items, size_t count, size_t size);
char *vyre_arena_string(struct vyre_arena *arena, const char *text);
// Leaves it empty, with its meter and limit, and ready for use.
void vyre_arena_free(struct vyre_arena *arena);

#define VYRE_NEW(arena, type, count) ((type *)vyre_arena_alloc(arena, count, sizeof(type)))

// A growing array in an arena. Starts zeroed.
#define VYRE_LIST(type)           \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }

// Appends the item that the last arguments spell; false if memory ran out. Items may move.
#define VYRE_PUSH(arena, list, ...)                                              \
    (vyre_arena_grow(arena, &(list)->items, (list)->count, &(list)->capacity,    \
                     sizeof(__typeof__((list)->items[0])))                       \
         ? ((list)->items[(list)->count] = (__VA_ARGS__), (list)->count++, true) \
         : false)

// Makes room for one more item in the array that `items` is the address of.
bool vyre_arena_grow(struct vyre_arena *arena, void *items, uint32_t count, uint32_t *capacity,
                     size_t size);
