// Finds room when admission has counted enough bytes, but the pager can get no further. What stands
// in the way is gaps, a ceiling that has fallen, a full swap or the driver.
#include "daemon/engine/swap/swap.h"

struct stall {
    struct swapper *swapper;
    struct working_set *claimant; // The oldest that is admitted, or NULL.
    uint64_t lacking;
    // Each is false if the last attempt of that kind has come to nothing.
    bool may_evict, may_relocate;
};

static bool force_out(const struct stall *stall, uint64_t bytes) {
    struct swapper *swapper = stall->swapper;
    if (!bytes || swapper->has_forced)
        return false;
    swapper->has_forced = true;
    return evict(&(struct eviction){swapper, stall->claimant, bytes, .mark = ++swapper->last_mark,
                                    .is_forced = true});
}

static bool evict_in_turn(const struct stall *stall) {
    struct swapper *swapper = stall->swapper;
    return stall->may_evict && stall->lacking && memory_is_swapping(swapper->memory) &&
           evict(&(struct eviction){swapper, stall->claimant, stall->lacking,
                                    .mark = ++swapper->last_mark, .is_modest = true});
}

// After the first, each way disturbs more than those before it.
static bool find_room(const struct stall *stall) {
    struct swapper *swapper = stall->swapper;
    uint64_t promised = memory_promised(swapper->memory), room = memory_room(swapper->memory);
    return force_out(stall, vyre_sub_or_0(promised, room)) ||
           (stall->may_relocate && stall->lacking && compact_window(swapper, stall->lacking)) ||
           evict_in_turn(stall) || (stall->may_relocate && compact_blocks(swapper)) ||
           force_out(stall, VYRE_MAX(stall->lacking, 1)) ||
           (stall->may_relocate && compact_through_swap(swapper));
}

// Returns false once it has given back all that it should, or can.
static bool shrink(const struct stall *stall) {
    struct memory *memory = stall->swapper->memory;
    uint64_t ceiling = memory_device_ceiling(memory);
    pools_shrink(memory, ceiling);
    if (pool_is_busy(memory, VYRE_MEMORY_DEVICE))
        return true;
    if (pools_on_device(memory) > ceiling)
        return find_room(stall);
    return stall->may_relocate && !memory_is_swapping(memory) &&
           compact_sparse_slab(stall->swapper);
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

void swapper_end_stall(struct swapper *swapper, uint64_t lacking) {
    struct memory *memory = swapper->memory;
    bool may_relocate = !swapper->failure.code && !memory->relocating.first;
    struct stall stall = {swapper, OWNER(swapper->admitted.first, struct working_set, link),
                          lacking, may_relocate && !memory->leaving.first, may_relocate};
    compaction_cancel(swapper);
    EACH (buffer, &memory->leaving, struct buffer, link) {
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
        buffer_set_lru(buffer, &buffer->account->unused);
    }

    bool goes_on = stall.claimant ? find_room(&stall) : memory->may_shrink && shrink(&stall);
    memory->has_changed = goes_on || !stall.may_evict;
    if (goes_on)
        return;
    swapper->has_forced = false;
    if (stall.claimant)
        fail_claim(swapper, stall.claimant->claim);
    else
        memory->may_shrink = false;
}
