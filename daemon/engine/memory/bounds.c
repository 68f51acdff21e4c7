// The bounds on all accounts together: of the device, of swap, and of other host memory.
#include "daemon/engine/base/host_memory.h"
#include "daemon/engine/memory/memory.h"

// An account with no more than its floor is a newcomer, and only newcomers may take from the
// reserve. Greedy accounts that come late take a floor each too, so the reserve has more than four.
#define FLOOR 2 // In percent of a bound, as is OVERHEAD.
#define FLOORS 7
#define OVERHEAD 1 // Of the device. No buffer gets this.

// The percentages of the host's memory that swap leaves available: as a rule, and when a newcomer
// or data that exists already would otherwise be locked out.
#define HOST_MARGIN 10
#define LEAST_HOST_MARGIN 2
#define LEAST_HOST_BYTES (UINT64_C(64) << 20)
#define MEASURE_EVERY (100 * MILLISECOND)

static uint64_t size_of(struct amount amount, uint64_t whole, uint64_t by_default) {
    return amount.bytes     ? amount.bytes
           : amount.percent ? vyre_percent_of(whole, amount.percent)
                            : by_default;
}

void memory_set_limits(struct memory *memory, const struct memory_limits *limits) {
    const struct vyre_device_properties *device = memory->env->properties;
    struct memory_bounds *bounds = &memory->bounds;
    uint64_t own = device->info.memory_bytes;
    uint64_t allowed = bounds->host_allows = host_memory_read("").total;
    bounds->device =
        size_of(limits->device, own, vyre_percent_of(own, device->is_discrete ? 90 : 50));
    bounds->swap = limits->has_no_swap
                       ? 0
                       : size_of(limits->swap, allowed, device->is_discrete ? allowed / 2 : 0);
    bounds->host = size_of(limits->host, allowed,
                           VYRE_MAX(VYRE_MIN(bounds->device, allowed / 2), LEAST_HOST_BYTES));
    bounds->default_quota =
        vyre_percent_of(bounds->device, 100 - FLOORS * FLOOR - OVERHEAD) + bounds->swap;
    bounds->measured_at = 0;
    memory->may_shrink = true;
    memory_measure(memory);
    pools_configure(memory);
}

uint64_t measure_swap_budget(uint64_t held) {
    struct host_memory host = host_memory_read("");
    return vyre_sub_or_0(held + host.available, vyre_percent_of(host.total, LEAST_HOST_MARGIN));
}

void memory_set_budgets(struct memory *memory, uint64_t device, uint64_t swap) {
    memory->bounds.device_budget = device;
    memory->bounds.swap_budget = swap;
    memory->may_shrink |= pools_on_device(memory) > device;
    memory->has_changed = true;
}

void memory_measure(struct memory *memory) {
    uint64_t now = uv_hrtime();
    if (memory->bounds.measured_at && now < memory->bounds.measured_at + MEASURE_EVERY)
        return;
    memory->bounds.measured_at = now;
    uint64_t held = heap_of(memory, VYRE_MEMORY_SWAP)->bytes;
    memory_set_budgets(memory, vyre_device_budget(memory->env->device),
                       memory->bounds.swap ? measure_swap_budget(held) : 0);
}

uint64_t memory_device_ceiling(const struct memory *memory) {
    return VYRE_MIN(memory->bounds.device, memory->bounds.device_budget);
}

// One block is kept free to close gaps with, and large chunks may have as much again in excess.
uint64_t memory_room(const struct memory *memory) {
    uint64_t ceiling = memory_device_ceiling(memory);
    uint64_t needed = 2 * memory->pools[VYRE_MEMORY_DEVICE].heap.block_size +
                      memory->pools[VYRE_MEMORY_ARGUMENTS].heap.bytes;
    return vyre_sub_or_0(ceiling, VYRE_MAX(ceiling / 100 * OVERHEAD, needed));
}

bool memory_is_swapping(const struct memory *memory) {
    return memory->bounds.swap && memory->device_charges > memory_room(memory);
}

uint64_t memory_largest_slab(const struct memory *memory) {
    uint64_t most = VYRE_MIN(memory->bounds.device / 2, memory->bounds.swap / 8);
    return VYRE_MIN(most, memory->max_buffer_bytes) / VYRE_CHUNK_ALIGNMENT * VYRE_CHUNK_ALIGNMENT;
}

static uint64_t floor_of(uint64_t bound) {
    return vyre_chunk_size(vyre_percent_of(bound, FLOOR));
}

static uint64_t largest_buffer(const struct memory *memory) {
    for (size_t i = VYRE_LEN(memory->size_classes); i--;)
        if (memory->size_classes[i].count)
            return memory->size_classes[i].largest;
    return 0;
}

// What swap keeps free. With twice the largest buffer, one side or the other can always take the
// next that must move.
static uint64_t exchange_bytes(const struct memory *memory, uint64_t largest) {
    largest = VYRE_MAX(VYRE_MAX(largest, largest_buffer(memory)), floor_of(memory->bounds.device));
    return 2 * largest + memory_largest_slab(memory);
}

uint64_t memory_swap_needed(const struct memory *memory) {
    uint64_t excess = vyre_sub_or_0(memory->device_charges, memory_room(memory));
    return excess ? excess + exchange_bytes(memory, 0) : 0;
}

// The most that swap may hold if the host's usual margin may be used, or if not.
static uint64_t swap_within(const struct memory_bounds *bounds, bool uses_margin) {
    uint64_t margin = vyre_percent_of(bounds->host_allows, HOST_MARGIN - LEAST_HOST_MARGIN);
    return VYRE_MIN(bounds->swap, vyre_sub_or_0(bounds->swap_budget, uses_margin ? 0 : margin));
}

uint64_t memory_swap_ceiling(const struct memory *memory) {
    uint64_t needed = VYRE_MIN(memory_swap_needed(memory), swap_within(&memory->bounds, true));
    return VYRE_MAX(swap_within(&memory->bounds, false), needed);
}

// The part of a bound that an account may not take, if it would then have so much. A quota that
// was stated is the administrator's own division of the memory.
static uint64_t reserve_for(const struct account *account, uint64_t bytes, uint64_t bound) {
    uint64_t floor = floor_of(bound);
    return account->limits.memory_bytes || bytes <= floor ? 0 : VYRE_MIN(FLOORS * floor, bound);
}

static const char *note_on(uint64_t reserve) {
    return reserve ? ", beside what is kept for newcomers" : "";
}

vyre_status check_device_bound(const struct account *account, uint64_t bytes, uint64_t largest,
                               struct vyre_error *error) {
    const struct memory *memory = account->memory;
    uint64_t room = memory_room(memory), used = memory->device_charges;
    uint64_t own = account->usage.device_bytes + bytes;
    uint64_t swap = swap_within(&memory->bounds, own <= floor_of(memory->bounds.device));
    uint64_t reserve = reserve_for(account, own, memory->bounds.device);
    if (used + bytes + reserve <= room && bytes <= room)
        return VYRE_OK;
    if (swap && bytes > room)
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY,
                         "Work on less data at a time, or ask the administrator for more `memory`.",
                         "%" PRIu64 " bytes can never be on the device at once: it has room for "
                         "%.1f MiB",
                         bytes, MEBIBYTES(room));
    uint64_t limit =
        vyre_sub_or_0(room + vyre_sub_or_0(swap, exchange_bytes(memory, largest)), reserve);
    if (fits_within(bytes, used, limit))
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Free some buffers, or try again later.",
                     "the device%s no room for %" PRIu64 " more bytes: all tenants together use "
                     "%.1f MiB, and the limit is %.1f%s",
                     swap ? " and its swap have" : " has", bytes, MEBIBYTES(used), MEBIBYTES(limit),
                     note_on(reserve));
}

vyre_status check_host_bound(const struct account *account, uint64_t bytes,
                             struct vyre_error *error) {
    const struct memory *memory = account->memory;
    uint64_t used = memory->host_charges;
    uint64_t reserve = reserve_for(account, account->usage.host_bytes + bytes, memory->bounds.host);
    uint64_t limit = memory->bounds.host - reserve;
    if (fits_within(bytes, used, limit))
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_QUOTA,
                     "Free some shared buffers, or ask the administrator for more `host_memory`.",
                     "%" PRIu64 " more bytes would pass the limit on host memory: all tenants "
                     "together use %.1f MiB, and the limit is %.1f%s",
                     bytes, MEBIBYTES(used), MEBIBYTES(limit), note_on(reserve));
}
