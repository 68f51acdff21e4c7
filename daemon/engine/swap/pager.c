// Carries out what admission has promised: finds memory for each move, and starts it.
#include "daemon/engine/swap/swap.h"

#define MOST_MOVES 256 // That one review starts, since jobs wait meanwhile.

struct paging {
    struct swapper *swapper;
    struct memory *memory;
    uint32_t moves;
    bool awaits_jobs; // Some buffer cannot move until they end.
    uint64_t lacking; // The largest chunk that the device had no room for.
};

static void on_growth(struct waiter *waiter, const struct vyre_error *error) {
    if (error)
        OWNER(waiter, struct swapper, growth)->failure = *error;
}

void swapper_init(struct swapper *swapper, struct memory *memory) {
    swapper->memory = memory;
    swapper->review_at = NEVER;
    swapper->growth.resume = on_growth;
    // A guess at the bus's speed, which the first moves outweigh.
    swapper->moved_bytes = 1e6;
    swapper->move_ns = 1e5;
}

// After a failure nothing is started, so that a failure that lasts ends in a stall.
static bool may_move(const struct paging *paging) {
    return !paging->swapper->failure.code && paging->moves < MOST_MOVES;
}

static void start(struct paging *paging, enum move_kind kind, struct buffer *buffer,
                  struct vyre_chunk *chunk) {
    paging->moves++;
    move_start(paging->swapper, kind, buffer, chunk);
}

// Returns whether the pool is being resized now.
static bool grow(const struct paging *paging, struct growth growth) {
    growth.waiter = &paging->swapper->growth;
    return pool_is_busy(paging->memory, growth.kind) ||
           (!paging->swapper->failure.code && pool_grow(paging->memory, &growth));
}

static void grow_for(struct paging *paging, enum vyre_memory_kind kind, uint64_t size) {
    uint64_t wanted = vyre_heap_block_size(heap_of(paging->memory, kind), size);
    if (!grow(paging, (struct growth){kind, chunk_size(size), wanted}))
        paging->lacking = VYRE_MAX(paging->lacking, chunk_size(size));
}

// --- Leaving

// The copies of resident buffers spare later moves, so they go only if swap cannot grow.
static bool has_swap_for(const struct paging *paging, uint64_t size) {
    struct memory *memory = paging->memory;
    const struct vyre_heap *heap = heap_of(memory, VYRE_MEMORY_SWAP);
    struct growth growth = {VYRE_MEMORY_SWAP, VYRE_CHUNK_ALIGNMENT, heap->block_size};
    while (heap->bytes - heap->used < size) {
        if (grow(paging, growth) || !memory->copied.first)
            return false;
        buffer_drop_copy(OWNER(memory->copied.first, struct buffer, copied_link));
    }
    return true;
}

static void send_away(struct paging *paging) {
    EACH (buffer, &paging->memory->leaving, struct buffer, link) {
        if (buffer->pins) {
            paging->awaits_jobs = true;
        } else if (!buffer_needs_copy(buffer)) {
            buffer_set_residence(buffer, RESIDENCE_AWAY);
            paging->swapper->has_forced = false;
        } else if (may_move(paging) && has_swap_for(paging, buffer->charged)) {
            start(paging, MOVE_OUT, buffer, NULL);
        }
    }
}

// --- Relocating and arriving

// What fits no gap gets a block of just that size.
static void relocate(struct paging *paging) {
    struct vyre_heap *heap = heap_of(paging->memory, VYRE_MEMORY_DEVICE);
    uint64_t left = 0, least = 0;
    EACH (buffer, &paging->memory->relocating, struct buffer, link) {
        paging->awaits_jobs |= buffer->pins > 0;
        bool may_go = !buffer->pins && may_move(paging);
        struct vyre_chunk *chunk = may_go ? vyre_heap_allocate(heap, buffer->size) : NULL;
        if (chunk)
            start(paging, MOVE_ACROSS, buffer, chunk);
        else
            left += buffer->charged;
        least = may_go && !chunk ? buffer->charged : least;
    }
    uint64_t wanted = vyre_heap_is_small(heap, least) ? VYRE_MIN(left, heap->block_size) : least;
    if (least)
        grow(paging, (struct growth){VYRE_MEMORY_DEVICE, least, wanted, .closes_gaps = true});
}

// While room is still being freed, a load leaves the margin to new buffers.
static bool must_wait(const struct paging *paging, const struct buffer *buffer) {
    struct memory *memory = paging->memory;
    uint64_t used = heap_of(memory, VYRE_MEMORY_DEVICE)->used;
    if (memory->relocating.first || !may_move(paging))
        return true;
    return buffer->copy.first && (paging->swapper->moves_out || paging->awaits_jobs) &&
           used + buffer->charged + swapper_margin(paging->swapper) > memory_room(memory);
}

static bool place(struct paging *paging, struct buffer *buffer) {
    struct vyre_chunk *chunk =
        vyre_heap_allocate(heap_of(paging->memory, VYRE_MEMORY_DEVICE), buffer->size);
    if (chunk && buffer_is_new(buffer)) {
        buffer_set_chunk(buffer, chunk);
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
    } else if (chunk) {
        start(paging, buffer->copy.first ? MOVE_IN : MOVE_ZERO, buffer, chunk);
    }
    return chunk;
}

// A growth may free spare blocks, so every buffer first has its chance to take one.
static void bring_in(struct paging *paging) {
    uint64_t least = UINT64_MAX;
    EACH (buffer, &paging->memory->arriving, struct buffer, link) {
        if (!buffer->holds)
            buffer_set_residence(buffer, RESIDENCE_AWAY);
        else if (must_wait(paging, buffer))
            paging->lacking = VYRE_MAX(paging->lacking, buffer->charged);
        else if (!place(paging, buffer))
            least = VYRE_MIN(least, buffer->charged);
    }
    if (least != UINT64_MAX)
        grow_for(paging, VYRE_MEMORY_DEVICE, least);
}

static void give_arguments(struct paging *paging, const struct claim *claim) {
    if (!claim->argument_bytes || *claim->arguments)
        return;
    struct vyre_heap *heap = heap_of(paging->memory, VYRE_MEMORY_ARGUMENTS);
    if (!(*claim->arguments = vyre_heap_allocate(heap, claim->argument_bytes)))
        grow_for(paging, VYRE_MEMORY_ARGUMENTS, claim->argument_bytes);
}

// --- When that is not enough

static bool is_stalled(const struct paging *paging) {
    const struct memory *memory = paging->memory;
    return !paging->awaits_jobs && !memory->moving.first && !memory->borrowed_bytes &&
           !pool_is_busy(memory, VYRE_MEMORY_DEVICE) && !pool_is_busy(memory, VYRE_MEMORY_SWAP);
}

static bool force_out(struct swapper *swapper, struct working_set *claimant, uint64_t bytes) {
    if (!bytes || swapper->has_forced)
        return false;
    swapper->has_forced = true;
    return evict(
        &(struct eviction){swapper, claimant, bytes, ++swapper->last_mark, .is_forced = true});
}

// Admission counts only bytes, but gaps, a ceiling that has fallen or the driver may stand in the
// way. Returns false if there is nothing left to try.
static bool find_room(struct swapper *swapper, struct working_set *claimant, uint64_t lacking) {
    struct memory *memory = swapper->memory;
    uint64_t promised = memory_promised(memory), room = memory_room(memory);
    return force_out(swapper, claimant, promised - VYRE_MIN(room, promised)) ||
           (!swapper->failure.code && compaction_start(memory)) ||
           force_out(swapper, claimant, lacking);
}

static void fail_claim(struct swapper *swapper, struct claim *claim) {
    const struct memory *memory = swapper->memory;
    if (!swapper->failure.code)
        vyre_fail(&swapper->failure, VYRE_E_DEVICE_MEMORY, "Free some buffers, or try again later.",
                  "no room can be made for the job: the device has %.1f MiB in use and allows "
                  "%.1f, and swap has %.1f in use and the host allows %.1f",
                  MEBIBYTES(pools_on_device(memory)), MEBIBYTES(memory_device_ceiling(memory)),
                  MEBIBYTES(memory->swapped_bytes), MEBIBYTES(memory_swap_ceiling(memory)));
    claim_fail(claim, &swapper->failure);
}

static void end_stall(const struct paging *paging) {
    struct swapper *swapper = paging->swapper;
    struct memory *memory = paging->memory;
    struct working_set *oldest = OWNER(swapper->admitted.first, struct working_set, link);
    memory->has_changed = memory->leaving.first || memory->relocating.first;
    compaction_cancel(memory);
    EACH (buffer, &memory->leaving, struct buffer, link)
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);

    if (memory->may_be_over)
        pools_shrink(memory, memory_device_ceiling(memory));
    memory->may_be_over &= pools_on_device(memory) > memory_device_ceiling(memory);
    if (pool_is_busy(memory, VYRE_MEMORY_DEVICE) || (!oldest && !memory->may_be_over))
        return;
    if (find_room(swapper, oldest, paging->lacking)) {
        memory->has_changed = true;
        return;
    }
    memory->may_be_over = swapper->has_forced = false;
    if (oldest)
        fail_claim(swapper, oldest->claim);
}

// --- The review

static bool has_work(const struct swapper *swapper) {
    const struct memory *memory = swapper->memory;
    return swapper->waiting.first || swapper->admitted.first || memory->arriving.first ||
           memory->relocating.first || memory->leaving.first || memory->may_be_over;
}

bool swapper_is_due(const struct swapper *swapper) {
    return (swapper->memory->has_changed && has_work(swapper)) || swapper->failure.code ||
           swapper->memory->env->now >= swapper->review_at;
}

void swapper_review(struct swapper *swapper) {
    struct memory *memory = swapper->memory;
    struct paging paging = {swapper, memory};
    memory->has_changed = false;
    swapper->review_at = NEVER;
    EACH (set, &swapper->waiting, struct working_set, link)
        claim_admit(set->claim);
    send_away(&paging);
    relocate(&paging);
    bring_in(&paging);
    EACH (set, &swapper->admitted, struct working_set, link) {
        give_arguments(&paging, set->claim);
        if (claim_grant_if_ready(set->claim))
            swapper->has_forced = false;
    }
    memory->has_changed |= paging.moves == MOST_MOVES;
    if (memory->has_changed && has_work(swapper))
        return;
    if (is_stalled(&paging))
        end_stall(&paging);
    swapper->failure.code = VYRE_OK;
}
