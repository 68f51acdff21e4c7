// The engine: everything between a validated program and the device.
//
// Unless a comment says otherwise, each call belongs on the thread of the engine's loop and returns
// at once. Callbacks come from that loop, never from inside a call, and may make any call.
#pragma once

#include "vulkan/listing.h"

#include <uv.h>
#include <vyre/program.h>

struct vyre_engine;
struct vyre_account;    // Who pays: a tenant.
struct vyre_stream;     // Jobs that keep their order: a connection.
struct vyre_buffer;     // Counts its references, as do the next two. Jobs hold their own.
struct vyre_executable; // A program, ready to be run.
struct vyre_recording;  // Tasks, ready to be replayed.

// --- The engine

// The engine compiles shaders in copies of its own executable, so main() must begin with:
//     if (vyre_is_compile_child(argc, argv))
//         return vyre_compile_child_main();
bool vyre_is_compile_child(int argc, char **argv);
int vyre_compile_child_main(void);
// Kills one, and has it reaped in the background.
void vyre_end_compile_child(pid_t pid);

// The settings that can change while it runs. Zero means the default.
struct vyre_engine_limits {
    uint64_t cache_bytes;  // On disk.
    uint64_t memory_bytes; // Of the device, for all accounts together...
    double memory_percent; // ...or that as a part of what the device has.
    bool lets_clocks_fall; // See vulkan/clocks.h.
};

struct vyre_engine_params {
    const char *device;    // "auto" (or NULL), "gpu", "cpu", an index or a UUID.
    const char *cache_dir; // Made if need be. NULL keeps nothing on disk.
    struct vyre_engine_limits limits;
    const char *testing; // $VYRE_TESTING or NULL. See docs/scheduling.md.

    // Each callback may be NULL.
    void *context;
    // Something that an administrator should know, in one line. It may come from any thread.
    void (*warn)(void *context, const char *message);
    // Follows each burst of completions: the time to send the replies that they queued.
    void (*flush)(void *context);
    // The device has failed for good, and the engine with it. If this returns, the process aborts.
    void (*lost)(void *context, const char *cause);
};

// Blocks while it opens the device. The process must ignore SIGPIPE.
vyre_status vyre_engine_create(uv_loop_t *loop, const struct vyre_engine_params *params,
                               struct vyre_engine **out, struct vyre_error *error);
void vyre_engine_set_limits(struct vyre_engine *engine, const struct vyre_engine_limits *limits);

// Says that a request has just arrived, so that the loop polls for a moment before it sleeps. Jobs
// go to the device after the loop's poll phase, together.
void vyre_engine_poke(struct vyre_engine *engine);

// Calls `drained` once, when no job is left. To hurry it, cancel or close the streams.
void vyre_engine_drain(struct vyre_engine *engine, void (*drained)(void *context));

// To end: close every stream, drop every reference, call vyre_engine_close(), let uv_run() return,
// and call vyre_engine_destroy(), which gives false if the validation layers found a fault.
void vyre_engine_close(struct vyre_engine *engine);
bool vyre_engine_destroy(struct vyre_engine *engine); // Accepts NULL.

struct vyre_engine_stats {
    const struct vyre_device_info *device; // Lasts as long as the engine.
    const char *matrices_lack;             // Why products do not use cooperative matrices, or NULL.
    bool imports_memory;                   // Else shared buffers are staged.
    uint64_t max_buffer_bytes, max_binding_bytes;

    uint64_t memory_limit;
    uint64_t buffer_bytes;    // The sizes of all buffers, as they were asked for.
    uint64_t scratch_bytes;   // In use or kept for the next job.
    uint64_t allocated_bytes; // Taken from the device.

    uint64_t jobs_queued;
    uint64_t jobs_done, jobs_failed; // Of vyre_stream_submit(), as are the launches.
    uint64_t launches, submissions, device_ns;
    uint64_t weaves; // Submissions that interleave several streams' long jobs.
    uint64_t plans_made, pipelines_compiled, pipelines_from_disk, cache_bytes;
    uint64_t products_tuned; // Classes of them.
};
void vyre_engine_stats(const struct vyre_engine *engine, struct vyre_engine_stats *stats);
// For how much longer than its jobs' time limits can explain the device has held a submission.
uint64_t vyre_engine_overdue_ns(struct vyre_engine *engine);

struct vyre_progress {
    bool is_idle;       // No submission is unfinished.
    bool awaits_submit; // The next one to finish has not reached the driver yet.
    uint64_t at;        // When the device last made progress, by uv_hrtime().
    // The device has stalled if `at` stays the same for this long...
    uint64_t bound_ns;
    // ...or for this long while the whole process sleeps. It is UINT64_MAX on a GPU.
    uint64_t asleep_bound_ns;
};
struct vyre_progress vyre_engine_progress(struct vyre_engine *engine);
// Whether a worker is in a call that may rightly hold up submissions for seconds, such as making a
// pipeline or importing memory. Safe on any thread.
bool vyre_engine_is_in_slow_call(const struct vyre_engine *engine);

// --- Accounts

typedef enum vyre_urgency {
    VYRE_URGENCY_LOW = -1,
    VYRE_URGENCY_NORMAL,
    VYRE_URGENCY_HIGH
} vyre_urgency;

// Zero means the default.
struct vyre_account_limits {
    uint32_t weight;
    vyre_urgency priority;
    uint64_t memory_bytes;  // For all that it causes, on the device and in the daemon.
    uint64_t time_limit_ns; // For one slice: 500 ms on a GPU, and 10 s on a CPU.
    uint32_t imports;       // Imported buffers at once.
};

struct vyre_account_usage {
    uint64_t memory_limit;
    uint64_t device_bytes, host_bytes; // Their sum counts against the limit.
    uint32_t imports;
    uint64_t jobs_queued, jobs_done, jobs_failed;
    uint64_t device_ns;
    bool suspended; // For a while, after repeated time-outs: its jobs wait.
};

// NULL if memory ran out. It lives on after its release while anything is charged to it.
struct vyre_account *vyre_account_create(struct vyre_engine *engine,
                                         const struct vyre_account_limits *limits);
void vyre_account_release(struct vyre_account *account); // Accepts NULL.
void vyre_account_set_limits(struct vyre_account *account,
                             const struct vyre_account_limits *limits);
void vyre_account_usage(const struct vyre_account *account, struct vyre_account_usage *usage);

// For memory that the caller holds on the account's behalf, programs included. The engine itself
// charges for buffers, scratch, jobs and recordings. Fails with VYRE_E_QUOTA.
vyre_status vyre_account_charge(struct vyre_account *account, uint64_t bytes,
                                struct vyre_error *error);
void vyre_account_refund(struct vyre_account *account, uint64_t bytes);

// --- Streams
//
// Every call that takes a `tag` queues a job, and each job that was queued gets one completion, in
// the stream's order. Tags are the caller's, and must grow. If such a call returns an error it has
// queued nothing.

struct vyre_completion {
    uint64_t tag;
    const struct vyre_error *error; // NULL if it succeeded.
    const void *data;               // What its reads gave, end to end, or the explanation.
    size_t size;
    uint64_t queue_ns, compile_ns, device_ns;
    uint64_t arrival_ns, latency_ns; // When it was queued, by uv_hrtime(), and how long ago.
};

struct vyre_stream_params {
    void *context;
    // What `completion` points to lasts only for the call.
    void (*completed)(void *context, const struct vyre_completion *completion);
};

struct vyre_stream_usage {
    uint64_t jobs_queued, jobs_done, jobs_failed;
    uint64_t device_ns;
};

// NULL if memory ran out.
struct vyre_stream *vyre_stream_create(struct vyre_account *account,
                                       const struct vyre_stream_params *params);
// Cancels its jobs, and makes no more callbacks. Accepts NULL.
void vyre_stream_close(struct vyre_stream *stream);
// The stream has the lower of this priority and its account's.
void vyre_stream_set_priority(struct vyre_stream *stream, vyre_urgency priority);
void vyre_stream_usage(const struct vyre_stream *stream, struct vyre_stream_usage *usage);
// Stops the jobs whose tags lie in first..last, running or not; each ends with VYRE_E_CANCELLED
// unless it was too late. Jobs that create something run on.
void vyre_stream_cancel(struct vyre_stream *stream, uint64_t first, uint64_t last);

// --- Buffers
//
// Each is charged to the account of the stream that made it, until its last reference goes. Any
// stream may use it at once: jobs wait for its creation, and fail with its error if that fails.
// Jobs of different streams have no order, except that a completion comes before later jobs.

// Zeroed device memory. VYRE_E_QUOTA comes from the call, and VYRE_E_DEVICE_MEMORY from the job.
vyre_status vyre_buffer_allocate(struct vyre_stream *stream, uint64_t tag, uint64_t size,
                                 struct vyre_buffer **out, struct vyre_error *error);

// The first `size` bytes of a memfd that is sealed against shrinking. Takes `fd` over, even if it
// fails. The device reaches the memory directly if the driver allows, and if the file's length is
// `size` rounded up to this, or more; otherwise each job copies what it uses.
#define VYRE_IMPORT_ALIGNMENT 65536
vyre_status vyre_buffer_import(struct vyre_stream *stream, uint64_t tag, int fd, uint64_t size,
                               struct vyre_buffer **out, struct vyre_error *error);

struct vyre_buffer *vyre_buffer_ref(struct vyre_buffer *buffer);
void vyre_buffer_unref(struct vyre_buffer *buffer); // Accepts NULL.
uint64_t vyre_buffer_bytes(const struct vyre_buffer *buffer);

// --- Executables

// Hashes the program and takes it over, even if it fails. NULL if memory ran out. Safe on any
// thread, and worth a worker for a large program.
struct vyre_executable *vyre_executable_create(vyre_program *program);
struct vyre_executable *vyre_executable_ref(struct vyre_executable *executable);
void vyre_executable_unref(struct vyre_executable *executable); // Accepts NULL.
const vyre_program *vyre_executable_program(const struct vyre_executable *executable);
// Charges the account, once, until the executable's last reference goes. Fails with VYRE_E_QUOTA.
vyre_status vyre_executable_charge(struct vyre_executable *executable, struct vyre_account *account,
                                   uint64_t bytes, struct vyre_error *error);

// Plans and compiles it ahead of its first run.
vyre_status vyre_stream_compile(struct vyre_stream *stream, uint64_t tag,
                                struct vyre_executable *executable, struct vyre_error *error);
// Plans it. The completion's data is text, with no NUL: the steps, and their GLSL if `with_code`.
vyre_status vyre_stream_explain(struct vyre_stream *stream, uint64_t tag,
                                struct vyre_executable *executable, bool with_code,
                                struct vyre_error *error);

// --- Jobs

struct vyre_place {
    struct vyre_buffer *buffer;
    uint64_t offset; // In bytes.
    bool read_only;  // A task that would write here is refused.
};

struct vyre_binding {
    struct vyre_place place; // For a buffer parameter.
    vyre_cell scalar;        // For a scalar one: its value...
    bool from_slot;          // ...or, in a recording, the number of the slot that holds it.
};

typedef enum vyre_task_kind {
    VYRE_TASK_RUN,   // `executable` on `bindings`, one for each parameter.
    VYRE_TASK_COPY,  // `size` bytes of `from` to `to`, which may not overlap.
    VYRE_TASK_FILL,  // `size` bytes at `to` with `pattern`; offset and size are multiples of 4,
                     // unless the pattern's four bytes are equal.
    VYRE_TASK_WRITE, // `size` bytes of `data` to `to`.
    VYRE_TASK_READ,  // `size` bytes of `from` to the completion.
} vyre_task_kind;

struct vyre_task {
    vyre_task_kind kind;
    struct vyre_executable *executable;
    const struct vyre_binding *bindings;
    size_t binding_count;
    struct vyre_place from, to;
    uint64_t size;
    uint32_t pattern;
    const void *data;
};

#define VYRE_MAX_INLINE_BYTES (16u << 20) // Written by one job, and likewise read.

// All of it is copied. With no tasks, a job only marks a place in the order.
struct vyre_job_params {
    const struct vyre_task *tasks;
    size_t task_count;

    // In place of tasks: a recording that this stream made, and a value for each of its slots.
    struct vyre_recording *recording;
    const vyre_cell *slots;
    size_t slot_count;

    // The last tag whose completion the client had seen when it asked for this job. The job fails
    // with VYRE_E_DEPENDENCY if it reads what a failed job with a later tag should have written.
    uint64_t heard;
    // If the caller has found the job faulty: it fails with this, in its turn, and so do the jobs
    // that depend on it. Executables and buffers may then be NULL.
    const struct vyre_error *refusal;
};

// Faulty tasks (a buffer too small, an offset that is no multiple of the element's size, a written
// parameter that overlaps another) are reported by the completion. The call itself fails only if
// the job cannot be stored.
vyre_status vyre_stream_submit(struct vyre_stream *stream, uint64_t tag,
                               const struct vyre_job_params *params, struct vyre_error *error);

// --- Recordings

// The job compiles the tasks, and runs nothing. Replays may be queued at once, and fail with its
// error if it fails. Here faulty tasks are reported by the call.
vyre_status vyre_recording_create(struct vyre_stream *stream, uint64_t tag,
                                  const struct vyre_task *tasks, size_t task_count,
                                  size_t slot_count, struct vyre_recording **out,
                                  struct vyre_error *error);
void vyre_recording_unref(struct vyre_recording *recording); // Accepts NULL.
