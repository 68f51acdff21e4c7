// Chooses the buffers that leave the device.
#include "daemon/engine/swap/swap.h"

#include <limits.h>

#define LARGE_PART 8 // Of the device.

// Victims are taken in the order of these fields.
struct victim_rank {
    // A busy stream's own buffers come after all idle ones, or it would only ever swap itself.
    enum { TIER_IDLE, TIER_BUSY, TIER_OWN, TIER_ABOVE } tier;
    int standing;
    uint64_t used_at;
};

struct victim_search {
    struct eviction *eviction;
    struct memory *memory;
    int standing;    // The claimant's.
    bool spares_own; // It must wait for its turn, rather than swap its own recent buffers.
    struct buffer *first, **end;
    uint64_t chosen;
};

static bool is_within_share(const struct account *account) {
    const struct memory *memory = account->memory;
    double share = (double)memory_room(memory) * account->limits.weight;
    return (double)account->usage.device_bytes * (double)memory->device_weights <= share;
}

// How late its buffers leave: by priority, and then by whether it is within its fair share.
static int standing_of(const struct account *account, enum priority priority) {
    return 2 * priority + is_within_share(account);
}

// A fair share does not keep a large account from having to take turns with one that thrashes.
static bool is_above(const struct victim_search *search, const struct buffer *buffer,
                     int standing) {
    bool yields = search->eviction->is_thrashing &&
                  buffer->account->usage.device_bytes > memory_room(search->memory) / LARGE_PART;
    return (standing - (yields && is_within_share(buffer->account))) > search->standing;
}

static struct victim_rank rank_of(const struct victim_search *search, const struct buffer *buffer) {
    const struct working_set *user = user_of(buffer);
    enum priority priority = user ? working_set_priority(user) : buffer->account->limits.priority;
    struct victim_rank rank = {TIER_IDLE, standing_of(buffer->account, priority), buffer->used_at};
    if (!buffer_is_recent(buffer))
        return rank;
    if (user && user == search->eviction->claimant)
        rank.tier = TIER_OWN;
    else if (is_above(search, buffer, rank.standing))
        rank.tier = TIER_ABOVE;
    else if (user && working_set_is_active(user))
        rank.tier = TIER_BUSY;
    return rank;
}

static bool is_before(struct victim_rank a, struct victim_rank b) {
    return a.tier != b.tier           ? a.tier < b.tier
           : a.standing != b.standing ? a.standing < b.standing
                                      : a.used_at < b.used_at;
}

// Whether its account would be left with less than the amount that is never swapped.
static bool is_reserved(const struct victim_search *search, const struct buffer *buffer) {
    const struct eviction *eviction = search->eviction;
    const struct account *account = buffer->account;
    bool is_own = eviction->claimant && eviction->claimant->account == account;
    uint64_t arriving = is_own ? eviction->own_missing : 0;
    return account->promised_bytes + arriving - account->chosen_bytes - buffer->charged <
           account->limits.resident_bytes;
}

static bool may_take(const struct victim_search *search, const struct buffer *buffer) {
    struct eviction *eviction = search->eviction;
    if (buffer->mark == eviction->mark || is_reserved(search, buffer) ||
        (buffer_needs_copy(buffer) && !search->memory->bounds.swap))
        return false;
    return !buffer->holds && !(search->spares_own && user_of(buffer) == eviction->claimant &&
                               buffer_is_recent(buffer));
}

// Moves the LRU's cursor on to the first buffer that may be taken, and returns that or NULL.
static struct buffer *candidate_in(const struct victim_search *search, struct lru *lru) {
    while (lru->cursor && !may_take(search, lru->cursor))
        lru->cursor = OWNER(lru->cursor->link.next, struct buffer, link);
    return lru->cursor;
}

static void open_lrus(struct victim_search *search) {
    struct eviction *eviction = search->eviction;
    bool has_turns = eviction->claimant && !eviction->is_forced;
    search->spares_own = has_turns && turn_is_anothers(eviction->claimant);
    EACH (lru, &search->memory->lrus, struct lru, link) {
        struct buffer *first = OWNER(lru->buffers.first, struct buffer, link);
        struct working_set *user = user_of(first);
        lru->cursor = has_turns && user && turn_protects(user, eviction->claimant) ? NULL : first;
        eviction->meets_turn |= !lru->cursor;
    }
}

// Returns the LRU with the best candidate, or NULL. `limit` gets the rank of the second best.
static struct lru *best_lru(const struct victim_search *search, struct victim_rank *limit) {
    struct lru *best = NULL;
    struct victim_rank least = *limit = (struct victim_rank){TIER_ABOVE, INT_MAX};
    EACH (lru, &search->memory->lrus, struct lru, link) {
        if (!candidate_in(search, lru))
            continue;
        struct victim_rank rank = rank_of(search, lru->cursor);
        if (is_before(rank, least)) {
            *limit = least;
            least = rank;
            best = lru;
        } else if (is_before(rank, *limit)) {
            *limit = rank;
        }
    }
    return best;
}

// Whether its block could become part of a slab.
static bool has_own_block(const struct buffer *buffer) {
    const struct vyre_block *block = buffer->chunk->block;
    return !block->is_slab && buffer->chunk->size == block->size;
}

// Beyond what is needed, it frees the margin or enough for a slab, but only from victims like the
// last.
static void choose(struct victim_search *search) {
    const struct swapper *swapper = search->eviction->swapper;
    uint64_t needed = search->eviction->needed, wanted = needed + swapper_margin(swapper);
    struct victim_rank last = {0}, limit = {0};
    for (struct lru *lru = NULL; search->chosen < wanted;) {
        if (!lru || !candidate_in(search, lru) || is_before(limit, rank_of(search, lru->cursor)))
            lru = best_lru(search, &limit);
        if (!lru)
            return;
        struct buffer *victim = lru->cursor;
        struct victim_rank rank = rank_of(search, victim);
        if (search->chosen >= needed && (rank.tier != last.tier || rank.standing != last.standing))
            return;
        if (search->eviction->is_modest && rank.tier > TIER_BUSY)
            return;
        if (swapper_wants_slab(swapper, victim->charged) && has_own_block(victim))
            wanted = VYRE_MAX(wanted, swapper_least_slab(swapper));
        last = rank;
        lru->cursor = OWNER(victim->link.next, struct buffer, link);
        victim->account->chosen_bytes += victim->charged;
        search->chosen += victim->charged;
        victim->next_victim = NULL;
        *search->end = victim;
        search->end = &victim->next_victim;
    }
}

static void make_leave(const struct victim_search *search) {
    struct eviction *eviction = search->eviction;
    struct working_set *claimant = eviction->claimant;
    for (struct buffer *victim = search->first; victim; victim = victim->next_victim)
        eviction->copied += buffer_needs_copy(victim) ? victim->charged : 0;
    for (struct buffer *victim = search->first; victim; victim = victim->next_victim) {
        struct working_set *user = user_of(victim);
        if (claimant && user && user != claimant && buffer_is_recent(victim)) {
            eviction->takes_active |= working_set_is_active(user);
            turn_note_eviction(user, claimant->missing + eviction->copied);
        }
        buffer_set_residence(victim, RESIDENCE_LEAVING);
        if (claimant)
            buffer_set_lru(victim, &claimant->lru); // It pays for the move.
    }
}

bool evict(struct eviction *eviction) {
    const struct working_set *claimant = eviction->claimant;
    struct memory *memory = eviction->swapper->memory;
    struct victim_search search = {eviction, memory, INT_MAX, .end = &search.first};
    if (claimant)
        search.standing = standing_of(claimant->account, working_set_priority(claimant));
    open_lrus(&search);
    choose(&search);
    for (struct buffer *victim = search.first; victim; victim = victim->next_victim)
        victim->account->chosen_bytes = 0;
    if (search.chosen < (eviction->is_forced || eviction->is_modest ? 1 : eviction->needed))
        return false;
    make_leave(&search);
    return true;
}
