// Doubly linked lists whose links lie inside their items.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Both start zeroed.
struct link {
    struct link *next, *previous;
};
struct list {
    struct link *first, *last;
};

#define OWNER(pointer, type, member) ((type *)list_owner(pointer, offsetof(type, member)))

// The current item may be removed, but no other.
#define EACH(item, list, type, member)                                  \
    for (type *item = OWNER((list)->first, type, member), *item##_next; \
         item && (item##_next = OWNER(item->member.next, type, member), true); item = item##_next)

static inline void *list_owner(void *member, size_t offset) {
    return member ? (char *)member - offset : NULL;
}

static inline void list_append(struct list *list, struct link *link) {
    *link = (struct link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

// For a link that is in this list or in none.
static inline bool list_has(const struct list *list, const struct link *link) {
    return link->previous || list->first == link;
}

// Does nothing for a link that is in no list.
static inline void list_remove(struct list *list, struct link *link) {
    if (!list_has(list, link))
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    *link = (struct link){0};
}

static inline struct link *list_pop(struct list *list) {
    struct link *link = list->first;
    if (link)
        list_remove(list, link);
    return link;
}

// Inserts `link` after `previous`, or first if that is NULL.
static inline void list_insert(struct list *list, struct link *previous, struct link *link) {
    *link = (struct link){.previous = previous, .next = previous ? previous->next : list->first};
    *(link->next ? &link->next->previous : &list->last) = link;
    *(previous ? &previous->next : &list->first) = link;
}
