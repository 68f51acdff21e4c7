// Takes a claim through its states, and pins its buffers so that no review moves them.
#include "daemon/engine/swap/swap.h"

// A buffer moves to the end of an LRU at most this often, which spares most jobs the work.
#define LRU_RESOLUTION (10 * MILLISECOND)

static struct memory *memory_of(const struct claim *claim) {
    return claim->set->swapper->memory;
}

static inline bool is_ready(const struct claim *claim) {
    EACH_CLAIMED (buffer, claim) {
        if (!buffer_is_in_place(buffer))
            return false;
    }
    return !claim->argument_bytes || *claim->arguments;
}

static void drop_outdated_copies(const struct claim *claim) {
    for (size_t i = 0; i < claim->use_count + claim->scratch->held; i++) {
        struct buffer *buffer = claim_buffer(claim, i);
        if (buffer->copy.first && (i >= claim->use_count || claim->uses[i].written))
            buffer_drop_copy(buffer);
    }
}

static inline void pin(struct claim *claim) {
    uint64_t now = memory_of(claim)->env->now;
    claim->state = CLAIM_GRANTED;
    claim->placement = claim->recalled_at = 0;
    if (memory_of(claim)->copied.first)
        drop_outdated_copies(claim);
    EACH_CLAIMED (buffer, claim) {
        buffer->pins++;
        claim->placement = VYRE_MAX(claim->placement, buffer->placement);
        if (now >= buffer->used_at + LRU_RESOLUTION) {
            buffer->used_at = now;
            buffer_set_lru(buffer, &claim->set->lru);
        }
    }
}

// Most claims lack at most their arguments or a new buffer, and the pools have room for those.
static bool allocate_at_once(const struct claim *claim) {
    const struct swapper *swapper = claim->set->swapper;
    struct memory *memory = swapper->memory;
    if (claim->argument_bytes && !*claim->arguments)
        return (*claim->arguments = vyre_heap_allocate(heap_of(memory, VYRE_MEMORY_ARGUMENTS),
                                                       claim->argument_bytes));
    struct buffer *buffer = claim->use_count == 1 ? claim->uses->buffer : NULL;
    if (!buffer || !buffer_is_device_memory(buffer) || !buffer_is_new(buffer) ||
        (swapper_is_relocating(swapper) && swapper->relocation == RELOCATION_BLOCKS) ||
        memory_promised(memory) + buffer->charged > memory_room(memory))
        return false;
    buffer_set_chunk(buffer, vyre_heap_allocate(heap_of(memory, VYRE_MEMORY_DEVICE), buffer->size));
    if (buffer->chunk)
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
    return buffer->chunk;
}

static void start_waiting(struct claim *claim) {
    struct working_set *set = claim->set;
    claim->state = CLAIM_WAITING;
    set->claim = claim;
    set->claimed_at = memory_of(claim)->env->now;
    set->account->waiting_claims++;
    list_append(&set->swapper->waiting, &set->link);
    memory_of(claim)->has_changed = true;
}

// A check expires so that buffers which are in use keep their places in the LRU.
bool claim_acquire(struct claim *claim, struct claim_check *check) {
    if (claim->state != CLAIM_NONE)
        return claim->state == CLAIM_GRANTED;
    struct swapper *swapper = claim->set->swapper;
    const struct environment *env = swapper->memory->env;
    if (env->now < check->expires_at && check->reviews == swapper->reviews) {
        claim->state = CLAIM_GRANTED;
        list_append(&swapper->renewed, &claim->link);
    } else if (is_ready(claim) || (allocate_at_once(claim) && is_ready(claim))) {
        pin(claim);
        *check = (struct claim_check){swapper->reviews, env->now + env->settings.recheck_ns};
    } else {
        start_waiting(claim);
    }
    return claim->state == CLAIM_GRANTED;
}

void claims_pin_renewed(struct swapper *swapper) {
    for (struct link *link; (link = list_pop(&swapper->renewed));)
        pin(OWNER(link, struct claim, link));
}

uint64_t working_set_waited(const struct working_set *set, uint64_t now) {
    return set->waited_ns + (set->is_swapping ? vyre_sub_or_0(now, set->claimed_at) : 0);
}

static void stop_waiting(struct claim *claim) {
    struct working_set *set = claim->set;
    if (claim->state == CLAIM_WAITING) {
        list_remove(&set->swapper->waiting, &set->link);
        set->account->waiting_claims--;
    } else {
        list_remove(&set->swapper->admitted, &set->link);
        EACH_CLAIMED (buffer, claim)
            buffer->holds--;
        turn_end_loading(set);
    }
    set->waited_ns = working_set_waited(set, memory_of(claim)->env->now);
    set->is_swapping = false;
    set->claim = NULL;
    claim->state = CLAIM_NONE;
    memory_of(claim)->has_changed = true;
}

static void unpin(const struct claim *claim) {
    bool is_awaited = false;
    EACH_CLAIMED (buffer, claim)
        is_awaited |= !--buffer->pins && buffer->residence != RESIDENCE_RESIDENT;
    if (is_awaited)
        memory_of(claim)->has_changed = true;
}

void claim_release(struct claim *claim) {
    if (claim->state == CLAIM_NONE)
        return;
    struct list *renewed = &claim->set->swapper->renewed;
    if (claim->state != CLAIM_GRANTED)
        stop_waiting(claim);
    else if (list_has(renewed, &claim->link))
        list_remove(renewed, &claim->link);
    else
        unpin(claim);
    claim->state = CLAIM_NONE;
}

bool claim_grant_if_ready(struct claim *claim) {
    if (!is_ready(claim))
        return false;
    stop_waiting(claim);
    pin(claim);
    claim->set->resume(claim, NULL);
    return true;
}

void claim_fail(struct claim *claim, const struct vyre_error *error) {
    stop_waiting(claim);
    claim->set->resume(claim, error);
}

bool claim_poll_recall(struct claim *claim) {
    const struct memory *memory = memory_of(claim);
    uint64_t now = memory->env->now;
    if (!memory->leaving.first && !memory->relocating.first)
        claim->recalled_at = 0;
    else if (!claim->recalled_at)
        claim->recalled_at = now;
    if (!claim->recalled_at || now < claim->recalled_at + memory->env->settings.recall_ns)
        return false;
    claim->recalled_at = 0;
    return !is_ready(claim);
}

void claim_keep_scratch(const struct claim *claim, bool keeps) {
    for (uint32_t i = 0; i < claim->scratch->held; i++)
        claim->scratch->buffers[i]->keeps += keeps ? 1 : -1;
}

static void disown(struct list *buffers, const struct lru *lru) {
    // A buffer goes to the end of its list, where it is met again and passed over.
    EACH (buffer, buffers, struct buffer, link) {
        if (buffer->lru == lru)
            buffer_set_lru(buffer, &buffer->account->unused);
    }
}

void working_set_close(struct working_set *set) {
    struct memory *memory = set->swapper->memory;
    struct list *lists[] = {&set->lru.buffers, &memory->arriving, &memory->relocating,
                            &memory->leaving, &memory->moving};
    for (size_t i = 0; i < VYRE_LEN(lists); i++)
        disown(lists[i], &set->lru);
    memory->has_changed = true;
}
