// Carries out what admission has promised: finds memory for each move, and starts it.
#include "daemon/engine/swap/swap.h"

#define MOST_MOVES 256 // That one review starts, since jobs wait meanwhile.

struct paging {
    struct swapper *swapper;
    struct memory *memory;
    uint32_t moves;
    bool awaits_jobs; // Some buffer cannot move until they end.
    uint64_t lacking; // The size of the first buffer that could not be placed.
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

static void grow_for(const struct paging *paging, enum vyre_memory_kind kind, uint64_t size) {
    uint64_t wanted = vyre_heap_block_size(heap_of(paging->memory, kind), size);
    grow(paging, (struct growth){kind, vyre_chunk_size(size), wanted});
}

// --- Leaving

// The copies of resident buffers spare later moves, so they go only if swap cannot grow.
static bool find_swap_for(const struct paging *paging, const struct buffer *buffer) {
    struct memory *memory = paging->memory;
    const struct vyre_heap *heap = heap_of(memory, VYRE_MEMORY_SWAP);
    uint64_t kept = buffer->residence == RESIDENCE_LEAVING ? memory_largest_slab(memory) : 0;
    while (heap->used + buffer->charged + kept > VYRE_MAX(memory->bounds.swap, heap->bytes))
        if (!memory_drop_oldest_copy(memory))
            return false;
    struct growth growth = {VYRE_MEMORY_SWAP, VYRE_CHUNK_ALIGNMENT, heap->block_size};
    while (heap->used + buffer->charged > heap->bytes)
        if (grow(paging, growth) || !memory_drop_oldest_copy(memory))
            return false;
    return true;
}

// Takes a step toward a buffer's giving up its chunk, and returns true once it can.
static bool save(struct paging *paging, struct buffer *buffer) {
    paging->awaits_jobs |= buffer->pins > 0;
    if (buffer->pins || !buffer_needs_copy(buffer))
        return !buffer->pins;
    if (may_move(paging) && find_swap_for(paging, buffer))
        start(paging, MOVE_OUT, buffer, NULL);
    return false;
}

static void send_away(struct paging *paging) {
    EACH (buffer, &paging->memory->leaving, struct buffer, link) {
        if (save(paging, buffer)) {
            buffer_set_residence(buffer, RESIDENCE_AWAY);
            paging->swapper->has_forced = false;
        }
    }
}

// --- Relocating and arriving

static enum move_kind move_to_device(const struct buffer *buffer) {
    return buffer->chunk ? MOVE_ACROSS : buffer->copy.first ? MOVE_IN : MOVE_ZERO;
}

// Once the slab is empty, its buffers come back as those of any other block would.
static void empty_slab(struct paging *paging) {
    bool is_empty = true;
    EACH (buffer, &paging->memory->relocating, struct buffer, link) {
        if (buffer->chunk && save(paging, buffer))
            buffer_set_chunk(buffer, NULL);
        is_empty &= !buffer->chunk;
    }
    if (is_empty && !paging->swapper->moves_out)
        paging->swapper->relocation = RELOCATION_BLOCKS;
}

// What fits no gap gets a block of just that size.
static void relocate(struct paging *paging) {
    struct vyre_heap *heap = heap_of(paging->memory, VYRE_MEMORY_DEVICE);
    uint64_t small_bytes = 0, least = 0;
    EACH (buffer, &paging->memory->relocating, struct buffer, link) {
        paging->awaits_jobs |= buffer->pins > 0;
        if (!buffer->target && !(buffer->target = vyre_heap_allocate(heap, buffer->size))) {
            least = VYRE_MAX(least, buffer->charged);
            small_bytes += vyre_heap_is_small(heap, buffer->charged) ? buffer->charged : 0;
        } else if (!buffer->pins && may_move(paging)) {
            struct vyre_chunk *target = buffer->target;
            buffer->target = NULL;
            start(paging, move_to_device(buffer), buffer, target);
        }
    }
    uint64_t wanted =
        vyre_heap_is_small(heap, least) ? VYRE_MIN(small_bytes, heap->block_size) : least;
    if (least)
        grow(paging, (struct growth){VYRE_MEMORY_DEVICE, least, wanted, .closes_gaps = true});
}

static bool is_freeing_room(const struct paging *paging) {
    return paging->swapper->moves_out || paging->awaits_jobs ||
           (paging->memory->leaving.first && pool_is_busy(paging->memory, VYRE_MEMORY_SWAP));
}

// While room is still being freed, a load leaves the margin to new buffers.
static bool must_wait(const struct paging *paging, const struct buffer *buffer) {
    struct memory *memory = paging->memory;
    uint64_t used = heap_of(memory, VYRE_MEMORY_DEVICE)->used;
    if (swapper_is_relocating(paging->swapper) || !may_move(paging))
        return true;
    return buffer->copy.first && is_freeing_room(paging) &&
           used + buffer->charged + swapper_margin(paging->swapper) > memory_room(memory);
}

static bool place(struct paging *paging, struct buffer *buffer) {
    struct vyre_heap *heap = heap_of(paging->memory, VYRE_MEMORY_DEVICE);
    struct vyre_chunk *chunk = swapper_wants_slab(paging->swapper, buffer->charged)
                                   ? vyre_heap_allocate_shared(heap, buffer->size)
                                   : vyre_heap_allocate(heap, buffer->size);
    if (chunk && buffer_is_new(buffer)) {
        buffer_set_chunk(buffer, chunk);
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
    } else if (chunk) {
        start(paging, move_to_device(buffer), buffer, chunk);
    }
    return chunk;
}

// A slab takes all the memory that is free. If that is little and more is being freed, it waits.
static void grow_by_slab(const struct paging *paging, uint64_t least) {
    struct memory *memory = paging->memory;
    uint64_t free = pools_free_on_device(memory);
    if (is_freeing_room(paging) && free < swapper_least_slab(paging->swapper))
        return;
    // Arguments cannot use a slab, so it leaves them a block, beside the one for closing gaps.
    free = vyre_sub_or_0(free, 2 * heap_of(memory, VYRE_MEMORY_DEVICE)->block_size);
    uint64_t wanted = VYRE_MIN(vyre_chunk_size(VYRE_MAX(free, least)), memory_largest_slab(memory));
    grow(paging, (struct growth){VYRE_MEMORY_DEVICE, least, wanted, .is_slab = true});
}

// A growth may free spare blocks, so every buffer first has its chance to take one.
static void bring_in(struct paging *paging) {
    uint64_t least = UINT64_MAX;
    EACH (buffer, &paging->memory->arriving, struct buffer, link) {
        bool waits = buffer->holds && must_wait(paging, buffer);
        if (!buffer->holds) {
            buffer_set_residence(buffer, RESIDENCE_AWAY);
        } else if (waits || !place(paging, buffer)) {
            paging->lacking = paging->lacking ? paging->lacking : buffer->charged;
            least = waits ? least : VYRE_MIN(least, buffer->charged);
        }
    }
    if (least != UINT64_MAX && swapper_wants_slab(paging->swapper, least))
        grow_by_slab(paging, least);
    else if (least != UINT64_MAX)
        grow_for(paging, VYRE_MEMORY_DEVICE, least);
}

static void give_arguments(const struct paging *paging, const struct claim *claim) {
    if (!claim->argument_bytes || *claim->arguments)
        return;
    struct vyre_heap *heap = heap_of(paging->memory, VYRE_MEMORY_ARGUMENTS);
    if (!(*claim->arguments = vyre_heap_allocate(heap, claim->argument_bytes)))
        grow_for(paging, VYRE_MEMORY_ARGUMENTS, claim->argument_bytes);
}

// --- The review

static bool is_stalled(const struct paging *paging) {
    const struct memory *memory = paging->memory;
    return !paging->awaits_jobs && !memory->moving.first && !memory->borrowed_bytes &&
           !pool_is_busy(memory, VYRE_MEMORY_DEVICE) && !pool_is_busy(memory, VYRE_MEMORY_SWAP);
}

static bool has_work(const struct swapper *swapper) {
    const struct memory *memory = swapper->memory;
    return swapper->waiting.first || swapper->admitted.first || memory->arriving.first ||
           memory->relocating.first || memory->leaving.first || memory->may_shrink ||
           swapper->window.first || swapper->lacks_room;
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
    swapper->reviews++;
    claims_pin_renewed(swapper);
    swapper_admit(swapper);
    send_away(&paging);
    if (swapper->relocation == RELOCATION_SLAB)
        empty_slab(&paging);
    if (swapper->relocation != RELOCATION_SLAB)
        relocate(&paging);
    if (!swapper_is_relocating(swapper))
        compaction_end(swapper);
    bring_in(&paging);
    EACH (set, &swapper->admitted, struct working_set, link) {
        give_arguments(&paging, set->claim);
        if (claim_grant_if_ready(set->claim))
            swapper->has_forced = false;
    }
    memory->has_changed |= paging.moves == MOST_MOVES || (swapper->lacks_room && !paging.lacking);
    swapper->lacks_room = paging.lacking;
    if (memory->has_changed && has_work(swapper))
        return;
    if (is_stalled(&paging))
        swapper_end_stall(swapper, paging.lacking);
    swapper->failure.code = VYRE_OK;
}
