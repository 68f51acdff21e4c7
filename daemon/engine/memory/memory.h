// The memory layer: who pays for memory, and where it comes from. It knows nothing of jobs.
#pragma once

#include "daemon/engine/base/environment.h"
#include "daemon/engine/base/recycler.h"
#include "daemon/engine/memory/api.h"

// Sums over a set of accounts.
struct totals {
    uint64_t buffer_bytes, scratch_bytes;
    uint64_t jobs_queued, jobs_done, jobs_failed, launches;
};

#define COUNT_ONE(name, number) +1 // NOLINT(bugprone-macro-parentheses)

// Where a buffer of device memory is. The swap layer moves it between these.
enum residence {
    RESIDENCE_AWAY,       // It has no chunk. Its data is in its copy; with none, it is all zeros.
    RESIDENCE_ARRIVING,   // The same, but room has been promised to it.
    RESIDENCE_RESIDENT,   // Jobs can use it, unless it is moving.
    RESIDENCE_RELOCATING, // It is to get another chunk, so that its block can be freed.
    RESIDENCE_LEAVING,    // It still has its chunk, but its room has been promised to another.
    RESIDENCES
};

// Resident buffers, from the least recently used.
struct lru {
    struct list buffers;
    struct link link;
    struct buffer *cursor; // Only while victims are being chosen.
};

// What holds for all accounts together.
struct memory_bounds {
    uint64_t device, swap, host; // As configured.
    uint64_t default_quota;
    uint64_t host_allows; // This process, in all.
    // What other processes left for the first two, when that was last measured.
    uint64_t device_budget, swap_budget;
    uint64_t measured_at;
};

struct memory {
    struct environment *env;
    struct memory_bounds bounds;
    uint64_t device_charges, host_charges;
    uint64_t device_weights; // The sum over the accounts that have device charges.
    uint64_t max_buffer_bytes;
    bool imports;         // The device can use a memfd in place.
    struct totals totals; // Of the clients' accounts.
    // The buffers of device memory, by the logarithm of their size.
    struct size_class {
        uint64_t count, largest;
    } size_classes[65];

    struct memory_pool {
        struct vyre_heap heap;
        bool is_resizing;
    } pools[VYRE_MEMORY_KINDS];
    uint64_t borrowed_bytes, may_borrow_at;

    // Each buffer that is neither away nor shared is in one LRU, or in one of the next four lists.
    struct list lrus; // Those that hold any.
    struct list arriving, relocating, leaving, moving;
    struct list copied; // Resident buffers that have a copy, which can be dropped.
    uint64_t bytes_in[RESIDENCES], swapped_bytes;
    uint64_t placements; // How often a buffer has been given a chunk.
    bool has_changed;    // Something that the swap layer may be waiting for has happened.
    bool may_shrink;     // It may hold more of the device than it is allowed, or than it needs.

    struct recycler recycler;   // For jobs, recordings and command lists.
    struct list scratch_caches; // Those that hold any buffers.
    // Frees the memory that an account keeps only in case. NULL stands for all accounts.
    void (*reclaim)(struct memory *memory, const struct account *account);

    uint64_t trim_at;       // When memory_trim() is next due, or NEVER.
    uint64_t jobs_at_trim;  // How many had ended when it last looked.
    bool malloc_needs_trim; // Much host memory has been freed since malloc_trim() last ran.

    // Errors that take no memory to keep. The last are by code, and stand in for a lost cause.
    struct vyre_error out_of_memory, cancelled, terse[1 VYRE_STATUSES(COUNT_ONE)];
};

// --- lifecycle.c

// `memory` starts zeroed.
void memory_init(struct memory *memory, struct environment *env,
                 const struct memory_limits *limits);
void memory_destroy(struct memory *memory);
// Frees what has stayed unused. Call it once `trim_at` has come.
void memory_trim(struct memory *memory, bool has_jobs);

// Says that something is being kept which should be freed if it stays unused.
static inline void memory_schedule_trim(struct memory *memory) {
    if (memory->trim_at == NEVER)
        memory->trim_at = uv_hrtime() + memory->env->settings.trim_ns;
}

// Says that much host memory may have been freed, which the system should get back.
static inline void memory_note_freed(struct memory *memory) {
    memory->malloc_needs_trim = true;
    memory_schedule_trim(memory);
}

// --- bounds.c

void memory_set_limits(struct memory *memory, const struct memory_limits *limits);
// How much of the swap's memory the host can spare, if `held` is in use. It is slow, and safe on
// any thread.
uint64_t measure_swap_budget(uint64_t held);
// Measures both budgets, unless that has just been done. It is for a request that would otherwise
// be refused, since it may block.
void memory_measure(struct memory *memory);
void memory_set_budgets(struct memory *memory, uint64_t device, uint64_t swap);

// The most that the device's pools may hold together, and that the swap's may.
uint64_t memory_device_ceiling(const struct memory *memory);
uint64_t memory_swap_ceiling(const struct memory *memory);
// How much swap it takes to exchange the buffers that exist.
uint64_t memory_swap_needed(const struct memory *memory);
// How much of the device is for buffers. The rest is for arguments, and for closing gaps.
uint64_t memory_room(const struct memory *memory);
// Whether there is more data than the device can hold.
bool memory_is_swapping(const struct memory *memory);
// Allocating and freeing device memory can each take as long as copying it over the bus, and can
// hold up every submission. So buffers that are swapped share slabs, which stay. This is the most
// that one may have, and so much of swap is kept for emptying one.
uint64_t memory_largest_slab(const struct memory *memory);
// Whether an account can be charged so much more, as far as the bounds on all accounts go.
vyre_status check_device_bound(const struct account *account, uint64_t bytes, uint64_t largest,
                               struct vyre_error *error);
vyre_status check_host_bound(const struct account *account, uint64_t bytes,
                             struct vyre_error *error);

static inline bool fits_within(uint64_t bytes, uint64_t in_use, uint64_t limit) {
    return in_use <= limit && bytes <= limit - in_use;
}

#define MEBIBYTES(bytes) ((double)(bytes) / (1 << 20))

// --- account.c and errors.c

// It is the start of a block from malloc(), which is freed once nothing uses the account.
struct account {
    struct memory *memory;
    uint32_t refs;
    struct account_limits limits;
    struct account_usage usage;
    struct totals *totals; // Where its jobs and buffers are counted.
    uint64_t plan_bytes;   // Of the plans that it holds or is making.
    uint64_t job_bytes;    // Its charges of CHARGE_JOB.
    uint64_t kept_errors;
    bool is_exempt; // From all limits on memory.

    struct lru unused;       // Its resident buffers whose last user has gone.
    uint64_t promised_bytes; // Of its buffers that are resident, or are going to be.
    uint64_t chosen_bytes;   // Of those, only while victims are being chosen.
    uint32_t waiting_claims;
};

// CHARGE_JOB is host memory that may go a little past the quota.
enum charge { CHARGE_DEVICE, CHARGE_HOST, CHARGE_JOB };

struct account *account_ref(struct account *account);
uint64_t account_memory_limit(const struct account *account);
// The largest buffer that it could make now, without having anything swapped.
uint64_t account_room(const struct account *account);
void account_configure(struct account *account, const struct account_limits *limits);
uint64_t account_time_limit(const struct account *account);
vyre_status account_charge_as(struct account *account, enum charge kind, uint64_t bytes,
                              struct vyre_error *error);
// Says whether device memory could be charged, if no one buffer has more than `largest` of it.
vyre_status account_check_device(struct account *account, uint64_t bytes, uint64_t largest,
                                 struct vyre_error *error);
void account_refund_as(struct account *account, enum charge kind, uint64_t bytes);
// Gives a block of `size` bytes for a job. It charges for those, and for `extra` bytes that the job
// gets elsewhere.
vyre_status account_allocate(struct account *account, size_t size, uint64_t extra, void **out,
                             struct vyre_error *error);
void account_free(struct account *account, void *block, size_t size, uint64_t extra);
// For plans, finished or not. An account pays only for those beyond its reserve.
vyre_status account_charge_plan(struct account *account, uint64_t bytes, struct vyre_error *error);
void account_refund_plan(struct account *account, uint64_t bytes);

void errors_init(struct memory *memory);
// Returns a copy that is charged to the account. Without room for one, it returns a stock error.
const struct vyre_error *error_keep(struct account *account, const struct vyre_error *error);
void error_drop(struct account *account, const struct vyre_error *kept); // Accepts NULL.

// --- pool.c

static inline struct vyre_heap *heap_of(struct memory *memory, enum vyre_memory_kind kind) {
    return &memory->pools[kind].heap;
}

void pools_configure(struct memory *memory); // For new limits.
void pools_fill(struct memory *memory);      // Spares the first job a wait. It is slow.
void pools_destroy(struct memory *memory);
void pools_trim(struct memory *memory);
uint64_t pools_on_device(const struct memory *memory);      // The size of their blocks there.
uint64_t pools_free_on_device(const struct memory *memory); // For new ones, if spares are freed.
// Frees spare blocks in the background, until the pools on the device have at most so much.
void pools_shrink(struct memory *memory, uint64_t bytes);
// Whether the kind's pool is being resized, or another that counts against the same ceiling.
bool pool_is_busy(const struct memory *memory, enum vyre_memory_kind kind);

struct growth {
    enum vyre_memory_kind kind;
    uint64_t least, wanted; // The size of the block.
    bool is_slab;
    bool closes_gaps;      // It may take what is kept free for that.
    struct waiter *waiter; // It gets an error if the driver or the host refuses. It may be NULL.
    struct vyre_chunk **chunk; // If set, it is given a chunk of the least size.
};

// Adds a block to a pool that is not busy, in the background. Returns false if the ceiling forbids.
bool pool_grow(struct memory *memory, const struct growth *growth);
// For mapped host memory. Returns true once `*chunk` is set. Otherwise the pool is growing, for
// this waiter or for another: call again when any waiter has been resumed.
bool pool_allocate_host(struct memory *memory, uint64_t size, struct vyre_chunk **chunk,
                        struct waiter *waiter);
void pool_free(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk);

// Lends memory on the device for a moment, if no buffer needs it. Nobody is charged. If this
// returns NULL, the pool may grow for a later call.
struct vyre_chunk *pool_borrow(struct memory *memory, enum vyre_memory_kind kind, uint64_t size);
void pool_return(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk);

// --- buffer.c and import.c

// The first two are device memory. An alias stands for a chunk that something else owns.
enum buffer_kind { BUFFER_DEVICE, BUFFER_SCRATCH, BUFFER_SHARED, BUFFER_ALIAS };

struct buffer {
    // Every job reads these, so they lie together.
    uint32_t refs;
    uint32_t pins; // Jobs whose commands have its address. Only swapper_review() sees all.
    enum buffer_kind kind;
    enum residence residence;
    bool is_moving; // The device is copying it, or zeroing it for the swap layer.
    bool read_only;
    bool failed;  // It could not be created, and has no memory.
    bool awaited; // Another stream is waiting for its creation.
    struct account *account;
    uint64_t size;
    uint64_t creator;         // The id of the stream that is still creating it, or 0.
    struct vyre_chunk *chunk; // A shared buffer that has one is staged.
    uint64_t placement;       // The memory's `placements` when it was given that.
    uint64_t used_at;

    uint64_t charged;
    uint64_t poisoned_stream, poisoned_tag; // The last job that should have written it, and failed.
    const struct vyre_error *error;         // For the jobs that meet either kind of failure.

    // For a shared buffer.
    struct vyre_block *imported; // What the device uses, if it has no chunk.
    int fd;                      // Its file until that is mapped, and otherwise -1.
    bool is_locked;              // A job is using the staged copy.
    char *mapping;
    uint64_t mapping_size;

    // For device memory. Only residence.c changes where it is.
    struct lru *lru; // Where it belongs while it is resident.
    struct link link, copied_link;
    struct list copy;          // Chunks of swap, which hold its data end to end.
    struct vyre_chunk *target; // While it is relocating: its next chunk, if that has been chosen.
    uint32_t holds;            // Admitted jobs that pin it once their other buffers have arrived.
    uint32_t keeps;            // Paused jobs that have data in it, if it is scratch.
    uint64_t mark;             // Of the last admission that has needed it.
    struct buffer *next_victim;
};

// Charges for a buffer, which has no memory yet.
vyre_status buffer_create(struct account *account, enum buffer_kind kind, uint64_t size,
                          struct buffer **out, struct vyre_error *error);
// The same for a shared buffer. It takes `fd` over, even if it fails.
vyre_status buffer_create_shared(struct account *account, int fd, uint64_t size,
                                 struct buffer **out, struct vyre_error *error);
// Whether the device imports a small memfd.
bool memory_try_import(const struct environment *env);
// Maps a shared buffer's file in the background, and imports it if the device can.
void buffer_map(struct buffer *buffer, struct waiter *waiter);
// Returns NULL if memory ran out.
struct buffer *buffer_create_alias(struct account *account, struct vyre_chunk *chunk);
// Says that the buffer could not be created. Its memory and its charges go at once.
void buffer_fail(struct buffer *buffer, const struct vyre_error *error);
void buffer_set_error(struct buffer *buffer, const struct vyre_error *error);
// The result never reaches past the buffer's padding, whatever is asked for.
struct vyre_memory_range buffer_range(const struct buffer *buffer, uint64_t offset, uint64_t size);

static inline bool buffer_is_device_memory(const struct buffer *buffer) {
    return buffer->kind <= BUFFER_SCRATCH;
}

// --- residence.c

// Whether a job could use it now. Just such buffers are in an LRU.
static inline bool buffer_is_in_place(const struct buffer *buffer) {
    return buffer->residence == RESIDENCE_RESIDENT && !buffer->is_moving;
}

// The room that has been promised to buffers. It should not exceed memory_room().
static inline uint64_t memory_promised(const struct memory *memory) {
    return memory->bytes_in[RESIDENCE_ARRIVING] + memory->bytes_in[RESIDENCE_RESIDENT] +
           memory->bytes_in[RESIDENCE_RELOCATING];
}

// Each of these takes the buffer out of its list, and puts it in the one that is now right. One
// that goes away loses its chunk.
void buffer_set_residence(struct buffer *buffer, enum residence residence);
void buffer_set_moving(struct buffer *buffer, bool is_moving);
void buffer_set_lru(struct buffer *buffer, struct lru *lru);

void buffer_set_chunk(struct buffer *buffer, struct vyre_chunk *chunk); // It frees the old one.
// Gives a buffer the chunks for a copy. The swap's pool must have that much free.
void buffer_allocate_copy(struct buffer *buffer);
void buffer_drop_copy(struct buffer *buffer);
bool memory_drop_oldest_copy(struct memory *memory); // False if no resident buffer has one.

// --- staging.c

// A range of a buffer that a task reads or writes.
struct buffer_use {
    struct buffer *buffer; // Holds a reference.
    uint64_t offset, size;
    uint32_t param;
    bool read, written;
    bool replaced; // Every byte of the range is written.
};

bool staging_is_needed(const struct buffer_use *uses, size_t count);
// Locks the staged buffers among these. If any is locked already, it locks none and returns false.
bool staging_lock(const struct buffer_use *uses, size_t count);
void staging_unlock(const struct buffer_use *uses, size_t count);
// Copies the used ranges from the clients' files to the staged copies, or the written ones back.
void staging_copy(struct memory *memory, const struct buffer_use *uses, size_t count, bool back,
                  struct waiter *waiter);

// --- scratch.c

// The buffers for one job's intermediate arrays. The first `held` of them are set.
struct scratch {
    struct buffer **buffers;
    uint64_t *sizes;
    uint32_t count, held;
};

// Scratch buffers that one stream's jobs use in turn. It starts zeroed but for the first two.
struct scratch_cache {
    struct account *account;
    // Creates a scratch buffer, and sees to it that the buffer is zeroed before its first use.
    vyre_status (*create)(struct scratch_cache *cache, uint64_t size, struct buffer **out,
                          struct vyre_error *error);
    struct buffer **buffers; // Any may be NULL.
    uint32_t count;
    bool used; // Since the last trim.
    struct link link;
};

// Fills `scratch` from the cache. It returns early after creating a buffer, so that a failure to
// allocate that one is known before the next is created.
vyre_status scratch_obtain(struct scratch_cache *cache, struct scratch *scratch,
                           struct vyre_error *error);
void scratch_cache_clear(struct scratch_cache *cache);
