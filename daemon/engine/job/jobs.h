// The job layer: takes each stream's jobs up to the device, and finishes them in order.
// It says which job of a stream is ready, and leaves the choice between streams to the scheduler.
#pragma once

#include "daemon/engine/job/commands.h"
#include "ir/base/map.h"

struct jobs {
    struct environment *env;
    struct swapper *swapper;
    uint64_t count, last_stream_id;
    struct list runnable; // Streams that may be able to move on.
    struct list blocked;  // Streams that wait for something that is not their own.
    bool completed;       // A completion has been reported since the loop last cleared this.
    struct estimate transfers[TRANSFER_KINDS];
    void (*timed_out)(struct stream *stream); // One of its jobs has met the time limit.
};

struct stream {
    struct jobs *jobs;
    struct account *account;
    struct compile_queue *compile_queue;
    struct stream_params params;
    uint64_t id;
    bool closed;
    struct stream_usage usage;
    struct scratch_cache scratch;
    struct working_set working_set;
    struct profile *profile; // For the jobs that are queued now, or NULL.

    struct list queue;     // Its unfinished jobs.
    struct job *next;      // The first of them that has not been submitted in full.
    uint64_t last_failure; // The tag of the last that failed.
    struct link runnable, blocked;
};

enum job_kind { JOB_RUN, JOB_COMPILE, JOB_EXPLAIN, JOB_CREATE };

// A job goes down this list, and skips what it does not need. Only job.c changes the state.
enum job_state {
    JOB_QUEUED,        // It has asked for nothing yet.
    JOB_EXPLAINING,    // A compile worker writes its text.
    JOB_MAPPING,       // A background thread maps and imports the buffer that it creates.
    JOB_COMPILING,     // It waits for its plans and pipelines.
    JOB_DEFERRED,      // Its plans did not fit the quota. It compiles again when it is first.
    JOB_ALLOCATING,    // It waits for its buffers, a command list, scratch, or its claim.
    JOB_STAGING_IN,    // A background thread copies its staged buffers.
    JOB_READY,         // It waits for the scheduler.
    JOB_RUNNING,       // Some of its commands have been submitted.
    JOB_REPEATING,     // It waits to read the condition of a repeat_if().
    JOB_PAUSING,       // Others need its room, so it waits for its parts to end...
    JOB_PAUSED,        // ...and then for a new claim.
    JOB_BETWEEN_TASKS, // It runs a task at a time, and waits for the last one to end.
    JOB_SUBMITTED,     // It has no more commands to submit.
    JOB_STAGING_OUT,   // A background thread copies its results back.
    JOB_FAILED,        // It may come here from any state, and stays until it is finished.
};

// A place in a command list.
struct position {
    uint32_t command;
    uint64_t unit;
};

struct job {
    struct link link;
    struct stream *stream;
    enum job_kind kind;
    enum job_state state;
    // `pending` counts its parts of submissions too. The job is not finished while it has any.
    struct waiter waiter;
    uint64_t tag, heard, charged;

    struct recording *recording;
    struct recording *task; // If its buffers do not fit the device together: the one that it is at.
    struct command_list *list;
    struct claim claim;
    struct position at;              // How much of the list has been submitted.
    bool is_staged;                  // It has locked staged buffers.
    struct buffer *buffer;           // For JOB_CREATE.
    struct explanation *explanation; // For JOB_EXPLAIN...
    bool with_code;                  // ...as is this.
    struct profile *profile;         // If set, each of its commands is timed.

    const struct vyre_error *error; // In JOB_FAILED.
    bool was_merged;
    uint64_t queued_at, compiling_since, queue_ns, compile_ns, swap_ns, device_ns;
    uint64_t swap_mark; // How long its stream had waited for swapping, when that was last counted.
    vyre_cell slots[];
};

static inline bool job_is_first(const struct job *job) {
    return !job->link.previous;
}

// The engine queues such a job for itself, so it has no completion.
static inline bool job_is_internal(const struct job *job) {
    return job->buffer && job->buffer->kind == BUFFER_SCRATCH;
}

// Has the loop look at the stream in its next iteration.
static inline void stream_mark_runnable(struct stream *stream) {
    if (!list_has(&stream->jobs->runnable, &stream->runnable))
        list_append(&stream->jobs->runnable, &stream->runnable);
}

static inline void jobs_wake_blocked(struct jobs *jobs) {
    for (struct link *link; (link = list_pop(&jobs->blocked));)
        stream_mark_runnable(OWNER(link, struct stream, blocked));
}

// --- stream.c

void jobs_init(struct jobs *jobs, struct swapper *swapper); // `jobs` starts zeroed.
void stream_init(struct stream *stream, struct jobs *jobs, struct compile_queue *compile_queue,
                 const struct stream_params *params);
// Prepares the stream's next job. Returns it if it has commands that can be submitted now, or NULL.
struct job *stream_advance(struct stream *stream);
// Finishes the jobs that are over. Returns true if the stream is closed and has no more.
bool stream_finish_jobs(struct stream *stream);
void stream_deinit(struct stream *stream); // After that.

// --- submit.c

vyre_status stream_create_scratch(struct scratch_cache *cache, uint64_t size, struct buffer **out,
                                  struct vyre_error *error);

// --- job.c

// Queues a job like `model`, which has a stream, a kind, a tag, a recording and whatever its kind
// needs. The job takes over a reference to the recording, even if this fails.
vyre_status job_create(const struct job *model, const vyre_cell *slots, size_t slot_count,
                       struct job **out, struct vyre_error *error);
// For a stream's next job: moves it on until it must wait, or has commands to submit.
void job_advance(struct job *job);
// Between submissions: pauses a running job, if it has long kept others from its room.
void job_pause_if_recalled(struct job *job);
void job_resume_claim(struct claim *claim, const struct vyre_error *error);
// Says that the job's commands up to `to` are in a submission. Call job_part_done() when that ends.
void job_part_submitted(struct job *job, struct position to);
void job_part_done(struct job *job, uint64_t device_ns);
// Keeps the job's first error, and orders its kernels to stop.
void job_fail(struct job *job, const struct vyre_error *error);
// Fails the job if its kernels report that they were stopped.
void job_check_stopped(struct job *job);
// For a stream's first job: whether nothing is left but to finish it.
bool job_is_over(struct job *job);

// --- gather.c

// Each takes a step, and returns true once it is done. Otherwise the job must wait, unless `error`
// has been given a code. The first gets a command list and its memory. The second claims the job's
// buffers, and makes the commands agree with where those are.
bool job_gather(struct job *job, struct vyre_error *error);
bool job_bind(struct job *job, struct vyre_error *error);
// Gives up the job's claim and its command list, which the device must have finished.
void job_drop_list(struct job *job);
// Has a job whose claim has failed start again a task at a time. Returns false if it cannot.
bool job_split(struct job *job);
// For such a job: whether there is another task, and the step to that.
bool job_has_next_task(const struct job *job);
void job_next_task(struct job *job);

// --- finish.c

// The error of an earlier job that should have written what this one reads, or NULL.
const struct vyre_error *job_poisoned_input(const struct job *job);
// For a job that is over: records its effects on its buffers, reports it, and destroys it.
void job_finish(struct job *job);

// --- profile.c

// Room for the timestamps of as many submissions as a queue can hold.
#define PROFILE_STAMP_BYTES (sizeof(uint64_t) * VYRE_MAX_TIMESTAMPS * VYRE_QUEUE_DEPTH)

struct profile {
    uint32_t refs;
    struct account *account;
    struct vyre_chunk *stamps; // Its first job gathers this.
    uint64_t contended_ns;

    struct vyre_arena arena;  // Holds the rest, and has a limit.
    struct vyre_map numbers;  // Of the rows, from 1.
    struct profile_row *rows; // The first sums the commands that there is no room to list.
    uint32_t row_count;
};

// Counts `units` of one of a profiled job's commands, from `first_unit`, which took `ns`.
void profile_add(const struct job *job, const struct command *command, uint64_t first_unit,
                 uint64_t units, uint64_t ns);
