// Promises room to all the buffers of a claim at once, or to none.
#include "daemon/engine/swap/swap.h"

// Sums over a claim's buffers, each counted once.
struct demand {
    uint64_t all;
    uint64_t missing;     // They have no promise of room.
    uint64_t own_missing; // Of those, the claimant's account owns these.
    uint64_t loaded;      // They must come over the bus.
    bool misses_recent;   // One of those was in use just before the claim.
    bool is_only_new;     // All that are not ready are new.
};

static bool has_promise(const struct buffer *buffer) {
    return buffer->residence != RESIDENCE_AWAY && buffer->residence != RESIDENCE_LEAVING;
}

static struct demand mark_buffers(const struct claim *claim, uint64_t mark) {
    struct demand demand = {.is_only_new = true};
    EACH_CLAIMED (buffer, claim) {
        if (buffer->mark == mark)
            continue;
        buffer->mark = mark;
        demand.all += buffer->charged;
        uint64_t missing = has_promise(buffer) ? 0 : buffer->charged;
        demand.missing += missing;
        demand.own_missing += buffer->account == claim->set->account ? missing : 0;
        if (buffer->residence == RESIDENCE_AWAY && buffer->copy.first) {
            demand.loaded += buffer->charged;
            demand.misses_recent |= claim->set->claimed_at < buffer->used_at + RECENT_NS;
        }
        demand.is_only_new &= buffer_is_new(buffer) || buffer_is_in_place(buffer);
    }
    return demand;
}

static void promise_room(struct claim *claim) {
    struct working_set *set = claim->set;
    EACH_CLAIMED (buffer, claim) {
        buffer->holds++;
        if (has_promise(buffer))
            continue;
        buffer->used_at = set->swapper->memory->env->now;
        buffer_set_lru(buffer, &set->lru);
        buffer_set_residence(buffer, buffer->chunk ? RESIDENCE_RESIDENT : RESIDENCE_ARRIVING);
    }
    claim->state = CLAIM_ADMITTED;
    set->account->waiting_claims--;
    list_remove(&set->swapper->waiting, &set->link);
    list_append(&set->swapper->admitted, &set->link);
}

static void refuse(struct claim *claim, const struct demand *demand) {
    const struct memory *memory = claim->set->swapper->memory;
    uint64_t room = memory_room(memory);
    struct vyre_error error;
    vyre_fail(&error, VYRE_E_DEVICE_MEMORY,
              "Work on less data in each job, or ask the administrator for more `memory`.",
              "the job needs %.1f MiB on the device at once, and that has room for %.1f%s%s",
              MEBIBYTES(demand->all), MEBIBYTES(room),
              memory->bounds.device_budget < memory->bounds.device ? " beside other programs" : "",
              demand->all > room ? "" : ", of which too much is taken by what cannot be swapped");
    claim_fail(claim, &error);
}

// Buffers that are held, arriving or moving cannot be victims now, but can be soon.
static bool is_under_way(const struct swapper *swapper) {
    const struct memory *memory = swapper->memory;
    return swapper->admitted.first || memory->arriving.first || memory->moving.first ||
           memory->relocating.first;
}

enum fit { FITS_NOW, FITS_SOON, FITS_AFTER_TURN, FITS_NEVER };

static enum fit make_room(struct eviction *eviction, const struct demand *demand) {
    const struct memory *memory = eviction->swapper->memory;
    uint64_t room = memory_room(memory), wanted = memory_promised(memory) + demand->missing;
    if (!demand->missing || wanted <= room)
        return FITS_NOW;
    if (demand->all > room)
        return FITS_NEVER;
    eviction->needed = wanted - room;
    if (evict(eviction))
        return FITS_NOW;
    if (eviction->meets_turn)
        return FITS_AFTER_TURN;
    return is_under_way(eviction->swapper) ? FITS_SOON : FITS_NEVER;
}

// Returns true if the claim waits only for what is under way. Younger claims must then add nothing
// to that, or it might never end. One that `must_yield` is admitted only if it adds next to
// nothing.
static bool admit(struct claim *claim, bool must_yield) {
    struct working_set *set = claim->set;
    struct swapper *swapper = set->swapper;
    struct demand demand = mark_buffers(claim, ++swapper->last_mark);
    struct eviction eviction = {swapper, set, .own_missing = demand.own_missing, swapper->last_mark,
                                demand.misses_recent};
    set->missing = demand.missing;
    if (must_yield && demand.missing > (demand.is_only_new ? swapper_margin(swapper) : 0)) {
        set->is_swapping |= memory_is_swapping(swapper->memory) || !demand.is_only_new;
        return false;
    }
    enum fit fit = make_room(&eviction, &demand);
    if (fit == FITS_NEVER) {
        memory_measure(swapper->memory);
        fit = make_room(&eviction, &demand);
    }
    set->is_swapping |= eviction.needed || !demand.is_only_new;
    if (fit == FITS_NEVER)
        refuse(claim, &demand);
    if (fit != FITS_NOW)
        return fit == FITS_SOON;
    uint64_t bytes = demand.loaded + eviction.copied;
    if (bytes)
        turn_begin_loading(set, bytes, eviction.takes_active || !turn_is_anothers(set));
    promise_room(claim);
    return false;
}

// While the pager lacks room, it may need a moment in which nothing is under way to find some.
void swapper_admit(struct swapper *swapper) {
    bool must_yield = swapper->lacks_room;
    EACH (set, &swapper->waiting, struct working_set, link)
        must_yield |= admit(set->claim, must_yield);
}
