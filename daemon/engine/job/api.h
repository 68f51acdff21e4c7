// The engine's calls for streams, jobs and recordings. See "daemon/engine/engine.h" for the rules.
//
// Each call that takes a `tag` queues a job, and each queued job gets one completion, in its
// stream's order. Tags are the caller's, and must grow. If such a call fails it has queued nothing.
#pragma once

#include "daemon/engine/compile/api.h"

struct stream;    // Jobs that keep their order. Each connection has one.
struct recording; // Tasks that can be replayed. It counts its references.
struct profile;   // The measured times of a stream's commands. It counts its references.

// --- Streams

struct completion {
    uint64_t tag;
    const struct vyre_error *error; // NULL if the job succeeded.
    const void *data;               // What its reads gave, end to end, or the explanation.
    size_t size;
    bool was_merged; // It shared a matmul with other streams' jobs.
    uint64_t queue_ns, compile_ns, swap_ns, device_ns;
    uint64_t arrival_ns, latency_ns; // When it was queued, by uv_hrtime(), and how long ago.
};

struct stream_params {
    void *context;
    // What `completion` points to lasts only for the call.
    void (*completed)(void *context, const struct completion *completion);
};

struct stream_usage {
    uint64_t jobs_queued, device_ns;
};

// Cancels the stream's jobs, and makes no more callbacks. Accepts NULL.
void stream_close(struct stream *stream);
void stream_usage(const struct stream *stream, struct stream_usage *usage);
// Stops the jobs whose tags lie in first..last, running or not. Each ends with VYRE_E_CANCELLED
// unless it was too late. Jobs that create something are not stopped.
void stream_cancel(struct stream *stream, uint64_t first, uint64_t last);

// --- Buffers
//
// A buffer is charged to the account of the stream that made it, until its last reference goes. Any
// stream may use it at once: jobs wait for its creation, and fail with its error if that fails.
// Jobs of different streams have no order, except that a completion comes before later jobs.

// Zeroed device memory. VYRE_E_QUOTA comes from the call, and VYRE_E_DEVICE_MEMORY from the job.
vyre_status buffer_allocate(struct stream *stream, uint64_t tag, uint64_t size, struct buffer **out,
                            struct vyre_error *error);

// The first `size` bytes of a memfd that is sealed against shrinking. It takes `fd` over, even if
// it fails. The device uses the memory directly if the driver allows, and if the file's length is
// at least `size` rounded up to IMPORT_ALIGNMENT. Otherwise each job copies what it uses.
vyre_status buffer_import(struct stream *stream, uint64_t tag, int fd, uint64_t size,
                          struct buffer **out, struct vyre_error *error);

// --- Jobs

struct place {
    struct buffer *buffer;
    uint64_t offset; // In bytes.
    // A task that would write here is refused. Thin matmuls that read here may be merged with those
    // of other streams.
    bool is_published;
};

struct binding {
    struct place place; // For a buffer parameter.
    vyre_cell scalar;   // For a scalar parameter: its value...
    bool from_slot;     // ...or, in a recording, the number of the slot that holds it.
};

enum task_kind {
    TASK_RUN,   // `executable` on `bindings`, one for each parameter.
    TASK_COPY,  // `size` bytes of `from` to `to`, which may not overlap.
    TASK_FILL,  // `size` bytes at `to` with `pattern`. Offset and size must be multiples of 4,
                // unless the pattern's four bytes are equal.
    TASK_WRITE, // `size` bytes of `data` to `to`.
    TASK_READ,  // `size` bytes of `from` to the completion.
};

struct task {
    enum task_kind kind;
    struct executable *executable;
    const struct binding *bindings;
    size_t binding_count;
    struct place from, to;
    uint64_t size;
    uint32_t pattern;
    const void *data;
};

#define MAX_INLINE_BYTES (16u << 20) // That one job may write, and likewise read.

// All of it is copied. A job with no tasks only marks a place in the order.
struct job_params {
    const struct task *tasks;
    size_t task_count;

    // In place of tasks: a recording that this stream made, and a value for each of its slots.
    struct recording *recording;
    const vyre_cell *slots;
    size_t slot_count;

    // The last tag whose completion the client had seen when it asked for this job. The job fails
    // with VYRE_E_DEPENDENCY if it reads what a failed job with a later tag should have written.
    uint64_t heard;
    // If the caller has found the job faulty, it fails with this error in its turn, and so do the
    // jobs that depend on it. Executables and buffers may then be NULL.
    const struct vyre_error *refusal;
};

// The completion reports faulty tasks, such as a buffer that is too small, an unaligned offset, or
// a written parameter that overlaps another. The call fails only if the job cannot be stored.
vyre_status stream_submit(struct stream *stream, uint64_t tag, const struct job_params *params,
                          struct vyre_error *error);
// Plans and compiles a program ahead of its first run.
vyre_status stream_compile(struct stream *stream, uint64_t tag, struct executable *executable,
                           struct vyre_error *error);
// The completion's data is text with no NUL: the plan's steps, and their GLSL if `with_code`.
vyre_status stream_explain(struct stream *stream, uint64_t tag, struct executable *executable,
                           bool with_code, struct vyre_error *error);

// Its job compiles the tasks, and runs nothing. Replays may be queued at once, and fail with that
// job's error if it fails. Here the call itself reports faulty tasks.
vyre_status recording_create(struct stream *stream, uint64_t tag, const struct task *tasks,
                             size_t task_count, size_t slot_count, struct recording **out,
                             struct vyre_error *error);
void recording_unref(struct recording *recording); // Accepts NULL.

// --- Profiles

// The sums over all commands of one kernel, size and source.
struct profile_row {
    const char *source, *layout; // In printable ASCII.
    uint64_t count, device_ns, bytes, operations;
    bool uses_matrices;
};

struct profile_report {
    const struct profile_row *rows; // In no order. They belong to the profile.
    size_t row_count;
    uint64_t
        contended_ns;    // The part of their time that other streams' short jobs may have added to.
    uint64_t room_bytes; // The largest buffer that the account could make now.
};

// Times each command of the jobs that are queued from now on. A stream has one profile at a time.
vyre_status stream_start_profile(struct stream *stream, struct vyre_error *error);
// Ends that, and queues a job with no tasks. The profile is complete when that job is.
vyre_status stream_stop_profile(struct stream *stream, uint64_t tag, struct profile **out,
                                struct vyre_error *error);
void profile_report(const struct profile *profile, struct profile_report *report);
void profile_unref(struct profile *profile); // Accepts NULL.
