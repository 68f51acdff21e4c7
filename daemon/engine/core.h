// What the engine's files share.
#pragma once

#include "daemon/engine/disk.h"
#include "daemon/engine/lane.h"
#include "daemon/engine/tuner.h"
#include "ir/base/math.h"
#include "vulkan/clocks.h"

#include <inttypes.h>
#include <stdlib.h>

struct vyre_account {
    struct vyre_engine *engine;
    uint32_t refs;
    struct vyre_account_limits limits;
    struct vyre_account_usage usage;
    uint64_t leased; // The bytes of the plans that it holds or is making.
    uint64_t kept_errors;
    struct vyre_engine_stats *tally; // Where its jobs and buffers are counted.
    struct share share;
    struct docket docket;
};

struct vyre_stream {
    struct vyre_engine *engine;
    struct vyre_account *account;
    struct vyre_stream_params params;
    uint64_t id;
    bool closed;
    struct vyre_stream_usage usage;
    struct share share;

    struct list jobs;
    struct job *next;    // The first that has not gone to the device in full.
    uint64_t last_fault; // The tag of the last that failed.

    // All of its unfinished parts are in one lane, so that barriers can order them.
    enum lane_id lane;
    uint32_t parts;
    uint32_t followers; // Short jobs in the long lane since its last long one.
    uint64_t held_in_round;

    struct vyre_buffer **scratch; // Its jobs use these in turn. Any may be NULL.
    uint32_t scratch_count;
    bool scratch_used; // Since the engine last tidied.

    struct link stirred, blocked, with_scratch; // In the engine's lists.
};

struct vyre_buffer {
    uint32_t refs;
    struct vyre_account *account;
    uint64_t size;
    uint64_t device_charge, host_charge;
    bool is_scratch, read_only;

    uint64_t creator; // The stream whose job is still making it, or 0.
    bool awaited, failed;
    uint64_t spoiled_stream, spoiled_tag; // The last job that failed to write it.
    const struct vyre_error *error;       // For jobs that meet either failure.

    // The device uses a chunk, or an imported block. With both a chunk and a file it is staged.
    struct vyre_chunk *chunk;
    struct vyre_block *imported;
    bool has_file;
    int fd; // Until it is mapped.
    char *mapping;
    uint64_t mapping_size;
    int mapping_failure;      // An errno.
    const struct job *stager; // Which has the chunk to itself.
};

struct pool {
    struct vyre_heap heap;
    bool growing;
};

enum transfer_kind { TRANSFER_FILL, TRANSFER_COPY, TRANSFER_HOST, TRANSFER_KINDS };

#define COUNT_ONE(name, number) +1 // NOLINT(bugprone-macro-parentheses)

struct vyre_engine {
    uv_loop_t *loop;
    struct vyre_engine_params params;
    struct tuning tuning;
    struct vyre_engine_stats stats;
    struct vyre_device *device;
    struct vyre_clocks clocks;
    struct vyre_target target;
    struct vyre_error out_of_memory, cancelled;
    struct vyre_error
        terse[1 VYRE_STATUSES(COUNT_ONE)]; // By code, for when a cause cannot be kept.

    struct pool pools[VYRE_MEMORY_KINDS];
    uint64_t device_charges;

    struct crew crew;
    struct cache plans, pipelines;
    struct disk disk;
    struct hash toolchain;
    atomic_bool warned_of_disk;

    struct policy policy;
    struct lane lanes[LANE_COUNT];
    struct watchdog watchdog;
    struct tuner tuner;
    struct pace transfers[TRANSFER_KINDS];
    uint64_t lessons, plays, streams; // Counters that give each of those a number.
    uint64_t job_count;

    struct list stirred; // Streams that may be able to move on.
    struct list blocked; // Streams that wait for something outside themselves.
    struct list with_scratch;

    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_idle_t spinner;
    uv_timer_t timer;
    uv_async_t wake;
    uint64_t now; // As of this turn.
    uint64_t spin_until, tidy_at, watchdog_at, tuner_at;
    uint64_t jobs_when_tidied;
    bool poked, completed, littered, closing;
    void (*drained)(void *context);
};

// --- engine.c

vyre_status engine_start_thread(pthread_t *thread, void *(*run)(void *), void *argument,
                                struct vyre_error *error);
void engine_warn_of_disk(struct vyre_engine *engine, int cause); // On any thread.
_Noreturn void engine_lose_device(struct vyre_engine *engine, VkResult result);

// --- errors.c

void errors_init(struct vyre_engine *engine);
struct vyre_error *error_copy(const struct vyre_error *error); // For free(), or NULL.
// Never NULL: without room for a copy, it gives an error that says so.
const struct vyre_error *error_keep(struct vyre_account *account, const struct vyre_error *error);
void error_drop(struct vyre_account *account, const struct vyre_error *kept); // Accepts NULL.

// --- loop.c

vyre_status engine_attach(struct vyre_engine *engine, struct vyre_error *error);
void engine_wake_blocked(struct vyre_engine *engine);

// Slow work for libuv's threads. It is the start of a block from malloc(), which is freed after.
struct errand {
    uv_work_t request;
    struct vyre_engine *engine;
    struct job *job; // Held meanwhile, or NULL.
    void (*run)(struct errand *errand);
    void (*done)(struct errand *errand); // On the loop, or NULL.
};
void errand_start(struct errand *errand);
// An errand that needs nothing but the job, which fails if there is no memory for it.
void job_start_errand(struct job *job, void (*run)(struct errand *), void (*done)(struct errand *));

// --- tidy.c

// Something is being kept that should be let go if it stays unused.
void engine_tidy_later(struct vyre_engine *engine);
// Much host memory may have been freed, which the system should get back.
void engine_note_litter(struct vyre_engine *engine);
void engine_tidy(struct vyre_engine *engine); // Once `tidy_at` has come.

// --- account.c

enum charge {
    CHARGE_DEVICE,
    CHARGE_HOST,
    CHARGE_JOB // On the host, and allowed a little past the quota.
};

struct vyre_account *account_ref(struct vyre_account *account);
vyre_status account_charge(struct vyre_account *account, enum charge kind, uint64_t bytes,
                           struct vyre_error *error);
void account_refund(struct vyre_account *account, enum charge kind, uint64_t bytes);
uint64_t account_time_limit(const struct vyre_account *account);

// --- lease.c

// For memory that goes to plans, finished or not.
vyre_status lease_bytes(struct vyre_account *account, uint64_t bytes, struct vyre_error *error);
void lease_return_bytes(struct vyre_account *account, uint64_t bytes);
// For a plan that has been made.
vyre_status lease_take(struct plan *plan, struct vyre_account *account, struct vyre_error *error);
void lease_give(struct plan *plan, struct vyre_account *account);

// --- pool.c

static inline uint64_t chunk_size(uint64_t bytes) {
    return vyre_round_up(VYRE_MAX(bytes, 1), VYRE_CHUNK_ALIGNMENT);
}

void pools_create(struct vyre_engine *engine);
void pools_destroy(struct vyre_engine *engine);
void pools_shed(struct vyre_engine *engine);
// True once `*chunk` is set. Until then the job waits, and it fails if the device is full.
bool pool_claim(struct job *job, enum vyre_memory_kind kind, uint64_t size,
                struct vyre_chunk **chunk);
void pool_give(struct vyre_engine *engine, enum vyre_memory_kind kind, struct vyre_chunk *chunk);

// --- buffer.c

// Queues the job that makes it ahead of the stream's next.
vyre_status buffer_allocate_scratch(struct vyre_stream *stream, uint64_t size,
                                    struct vyre_buffer **out, struct vyre_error *error);
// As job_prepare(), for the memory of the buffer that the job creates.
bool buffer_prepare(struct job *job);
void buffer_keep_error(struct vyre_buffer *buffer, const struct vyre_error *error);
void buffer_created(struct vyre_buffer *buffer, const struct vyre_error *error);
// Whether the job may use it now. If it never may, the job fails.
bool buffer_is_usable(struct vyre_buffer *buffer, struct job *job);
struct vyre_range buffer_range(const struct vyre_buffer *buffer, uint64_t offset, uint64_t size);

static inline bool buffer_is_staged(const struct vyre_buffer *buffer) {
    return buffer->has_file && buffer->chunk;
}

// --- scratch.c

// Places the plan's scratch slots in as many buffers as they need. False if memory ran out.
bool scratch_lay_out(struct plan *plan);
// Takes a step toward giving the job's script its scratch, and sets `ready` once it has it all.
vyre_status scratch_obtain(struct job *job, bool *ready, struct vyre_error *error);
void stream_drop_scratch(struct vyre_stream *stream);

// --- stream.c

// Queues the job last, or ahead of the stream's next if it is silent.
void stream_enqueue(struct job *job, uint64_t tag);
void stream_stir(struct vyre_stream *stream);
// Finds the stream's next work for the device, and tells the policy.
void stream_advance(struct vyre_stream *stream);
// Finishes the jobs that are done, and advances. It destroys a closed stream that has none left.
void stream_settle(struct vyre_stream *stream);

static inline bool job_is_first(const struct job *job) {
    return !job->link.previous;
}
