// The memory layer: who pays for memory, and where it comes from. It knows nothing of jobs.
#pragma once

#include "daemon/engine/base/environment.h"
#include "daemon/engine/memory/api.h"

// Sums over a set of accounts.
struct totals {
    uint64_t buffer_bytes, scratch_bytes;
    uint64_t jobs_queued, jobs_done, jobs_failed, launches;
};

#define COUNT_ONE(name, number) +1 // NOLINT(bugprone-macro-parentheses)

struct memory {
    struct environment *env;
    uint64_t limit, device_charges; // Of device memory, for all accounts together.
    uint64_t max_buffer_bytes;
    struct totals totals; // Of the clients' accounts.

    struct memory_pool {
        struct vyre_heap heap;
        bool growing;
    } pools[VYRE_MEMORY_KINDS];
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

void memory_init(struct memory *memory, struct environment *env); // `memory` starts zeroed.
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

// --- account.c and errors.c

// It is the start of a block from malloc(), which is freed once nothing uses the account.
struct account {
    struct memory *memory;
    uint32_t refs;
    struct account_limits limits;
    struct account_usage usage;
    struct totals *totals; // Where its jobs and buffers are counted.
    uint64_t plan_bytes;   // Of the plans that it holds or is making.
    uint64_t kept_errors;
};

// CHARGE_JOB is host memory that may go a little past the quota.
enum charge { CHARGE_DEVICE, CHARGE_HOST, CHARGE_JOB };

struct account *account_ref(struct account *account);
uint64_t account_memory_limit(const struct account *account);
uint64_t account_room(const struct account *account); // The largest buffer that it could make now.
uint64_t account_time_limit(const struct account *account);
vyre_status account_charge_as(struct account *account, enum charge kind, uint64_t bytes,
                              struct vyre_error *error);
void account_refund_as(struct account *account, enum charge kind, uint64_t bytes);
// For plans, finished or not. An account pays only for those beyond its reserve.
vyre_status account_charge_plan(struct account *account, uint64_t bytes, struct vyre_error *error);
void account_refund_plan(struct account *account, uint64_t bytes);

void errors_init(struct memory *memory);
// Returns a copy that is charged to the account. Without room for one, it returns a stock error.
const struct vyre_error *error_keep(struct account *account, const struct vyre_error *error);
void error_drop(struct account *account, const struct vyre_error *kept); // Accepts NULL.

// --- pool.c

static inline uint64_t chunk_size(uint64_t bytes) {
    return vyre_round_up(VYRE_MAX(bytes, 1), VYRE_CHUNK_ALIGNMENT);
}

void pools_destroy(struct memory *memory);
void pools_trim(struct memory *memory);
// Returns true once `*chunk` is set. Otherwise the pool is growing, for this waiter or for another:
// call again when any waiter has been resumed. This one gets an error if the device is full.
bool pool_allocate(struct memory *memory, enum vyre_memory_kind kind, uint64_t size,
                   struct vyre_chunk **chunk, struct waiter *waiter);
void pool_free(struct memory *memory, enum vyre_memory_kind kind, struct vyre_chunk *chunk);

// --- buffer.c and import.c

enum buffer_kind { BUFFER_DEVICE, BUFFER_SCRATCH, BUFFER_SHARED };

struct buffer {
    uint32_t refs;
    struct account *account;
    enum buffer_kind kind;
    uint64_t size, charged;
    bool read_only;

    // The device uses either a chunk or an imported block. A shared buffer with a chunk is staged.
    struct vyre_chunk *chunk;
    struct vyre_block *imported;
    int fd; // A shared buffer's file until it is mapped, and otherwise -1.
    char *mapping;
    uint64_t mapping_size;
    bool is_locked; // A job is using the staged copy.

    // The jobs that create and write the buffer keep these.
    uint64_t creator;                       // The id of the stream that is still creating it, or 0.
    bool awaited;                           // Another stream is waiting for that.
    bool failed;                            // It could not be created, and has no memory.
    uint64_t poisoned_stream, poisoned_tag; // The last job that should have written it, and failed.
    const struct vyre_error *error;         // For the jobs that meet either kind of failure.
};

// Charges for a buffer, which has no memory yet.
vyre_status buffer_create(struct account *account, enum buffer_kind kind, uint64_t size,
                          struct buffer **out, struct vyre_error *error);
// The same for a shared buffer. It takes `fd` over, even if it fails.
vyre_status buffer_create_shared(struct account *account, int fd, uint64_t size,
                                 struct buffer **out, struct vyre_error *error);
// Maps a shared buffer's file in the background, and imports it if the device can.
void buffer_map(struct buffer *buffer, struct waiter *waiter);
// Gives memory to a buffer that has not been imported, as pool_allocate() does.
bool buffer_allocate_chunk(struct buffer *buffer, struct waiter *waiter);
// Says that the buffer could not be created. Its memory and its charges go at once.
void buffer_fail(struct buffer *buffer, const struct vyre_error *error);
void buffer_set_error(struct buffer *buffer, const struct vyre_error *error);
// The result never reaches past the buffer's padding, whatever is asked for.
struct vyre_memory_range buffer_range(const struct buffer *buffer, uint64_t offset, uint64_t size);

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
