// The engine: everything between a validated program and the device. See docs/architecture.md.
//
// Unless a comment says otherwise, each call belongs on the thread of the engine's loop and returns
// at once. Callbacks come from that loop, never from inside a call, and may make any call.
#pragma once

#include "daemon/engine/compile/api.h"
#include "daemon/engine/job/api.h"
#include "daemon/engine/memory/api.h"
#include "daemon/engine/schedule/api.h"
#include "vulkan/backend.h"

#include <uv.h>

struct engine;

// The settings that can change while it runs. Zero means the default.
struct engine_limits {
    uint64_t cache_bytes; // On disk.
    struct memory_limits memory;
    bool lets_clocks_fall; // See vyre_device_hold_clocks().
};

struct engine_params {
    const char *device;    // "auto" (or NULL), "gpu", "cpu", an index or a UUID.
    const char *cache_dir; // It is made if need be. NULL keeps nothing on disk.
    struct engine_limits limits;
    const char *testing; // $VYRE_TESTING or NULL. See docs/scheduling.md.

    // Each callback may be NULL.
    void *context;
    // Something that an administrator should know, in one line. It may come from any thread.
    void (*warn)(void *context, const char *message);
    // Follows each series of completions, so that the replies which they queued can be sent.
    void (*flush)(void *context);
    // The device has failed for good, and the engine with it. If this returns, the process aborts.
    void (*lost)(void *context, const char *cause);
};

// Blocks while it opens the device. The process must ignore SIGPIPE.
vyre_status engine_create(uv_loop_t *loop, const struct engine_params *params, struct engine **out,
                          struct vyre_error *error);
void engine_set_limits(struct engine *engine, const struct engine_limits *limits);

// Says that a request has just arrived, so that the loop spins for a moment before it sleeps. Jobs
// go to the device together, after the loop's poll phase.
void engine_poke(struct engine *engine);

// Calls `drained` once, when no job is left. To hurry it, cancel or close the streams.
void engine_drain(struct engine *engine, void (*drained)(void *context));

// To end: close every stream, drop every reference, call engine_close(), let uv_run() return, and
// call engine_destroy(). That returns false if the validation layers found a fault.
void engine_close(struct engine *engine);
bool engine_destroy(struct engine *engine); // Accepts NULL.

struct engine_stats {
    const struct vyre_device_info *device; // It lasts as long as the engine.
    const char *matrices_lack;             // Why matmuls do not use cooperative matrices, or NULL.
    const char *build_lacks;               // Tensor cores that only this build keeps out of use.
    bool imports_memory;                   // Otherwise shared buffers are staged.
    uint64_t max_buffer_bytes, max_binding_bytes;

    uint64_t memory_limit, swap_limit, host_limit;
    uint64_t buffer_bytes;    // The sizes of all buffers, as they were asked for.
    uint64_t scratch_bytes;   // In use, or kept for the next job.
    uint64_t allocated_bytes; // Taken from the device.
    uint64_t swapped_bytes;   // Of the buffers that are only on the host.
    uint64_t swap_held_bytes; // Taken from the host for those, and for copies of resident ones.
    uint64_t host_bytes;      // What counts against `host_limit`.
    uint64_t compacted_bytes; // Moved within the device so far, to close gaps.

    uint64_t jobs_queued;
    uint64_t jobs_done, jobs_failed, launches; // Of the jobs from stream_submit().
    uint64_t submissions, device_ns;
    uint64_t interleaved; // Submissions that interleave several streams' long jobs.
    uint64_t plans_made, pipelines_compiled, pipelines_from_disk, cache_bytes;
    uint64_t matmuls_tuned; // Classes of them.
};
void engine_stats(const struct engine *engine, struct engine_stats *stats);
struct progress engine_progress(struct engine *engine);
// Whether a thread is in a call that may rightly hold up submissions for seconds, such as making a
// pipeline or importing memory. Safe on any thread.
bool engine_is_in_slow_call(const struct engine *engine);

// The two that create return NULL if memory ran out.
struct account *account_create(struct engine *engine, const struct account_limits *limits);
void account_set_limits(struct account *account, const struct account_limits *limits);
void account_usage(const struct account *account, struct account_usage *usage);
struct stream *stream_create(struct account *account, const struct stream_params *params);
