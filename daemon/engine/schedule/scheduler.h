// The schedule layer: chooses whose ready jobs go to the device, submits them, and times them.
//
// There are two queues. The short one takes batches of whole jobs. The long one takes slices of one
// stream's work, or interleaves several streams' commands, and may merge their matmuls.
#pragma once

#include "daemon/engine/job/jobs.h"
#include "daemon/engine/schedule/policy.h"

#define MAX_PARTS 64
#define MAX_SPANS (2 * MAX_PARTS) // In a batch, or among slices.
#define MAX_MERGES 16             // In one submission.
#define MAX_MERGED_SPANS (8 * MAX_PARTS)

// What one job has in one submission.
struct part {
    struct job *job;
    struct position from, to;
    double estimate;

    // What the watchdog has seen of it, once the submission is late.
    struct watch {
        bool has_heartbeat, running;
        bool expired; // It has used up its time limit.
        uint32_t acknowledgement;
        uint64_t ran_ns, counted_to;
    } watch;
};

// A probe is one slice of a command that has never been measured.
enum submission_kind {
    SUBMISSION_BATCH,
    SUBMISSION_SLICES,
    SUBMISSION_PROBE,
    SUBMISSION_INTERLEAVED,
    SUBMISSION_MERGED
};

struct submission {
    struct device_queue *queue;
    enum submission_kind kind;
    uint64_t serial, sent_at;
    uint64_t other_retired; // The other queue's `retired` when this was sent.
    bool timed, can_stop;
    struct profile *profile; // If set, all its jobs have this, and each span is one timed command.
    double estimate;
    struct part parts[MAX_PARTS];
    uint32_t part_count;

    // For SUBMISSION_MERGED: its time if the streams' launches overlap, and its matmuls' part of
    // that.
    double overlapped_ns, matmuls_ns;
    struct estimate *matmuls[MAX_MERGES];
    uint32_t matmul_count;

    // What is to be encoded, a stage at a time. A stage has one chain of spans for each stream.
    uint32_t span_count, chain_count, stage_count;
    uint16_t stage_starts[MAX_MERGED_SPANS + 1]; // In `chains`.
    struct command_span *chains[MAX_MERGED_SPANS], spans[MAX_MERGED_SPANS];
    double slice_ns;
    struct work work;  // For the submit thread.
    uint32_t barriers; // At each of these, the other queue's work can hold it up.
};

// A thread that encodes interleaved submissions.
struct encode_thread {
    struct work_queue thread;
    struct work work;
    unsigned number;               // From 1.
    struct submission *submission; // NULL while it is idle.
};

struct device_queue {
    struct scheduler *scheduler;
    enum queue_id id;
    struct device_queue *other;
    struct vyre_command_queue *handle;
    struct submission submissions[VYRE_QUEUE_DEPTH]; // By serial.
    uint64_t issued, finished, retired;              // The last serial to reach each stage.

    struct work_queue wait_thread; // Wakes a sleeping loop when a submission has finished.
    struct work wait;
    uint64_t awaited; // That submission's serial, or 0.

    double pending_ns;    // The estimates of the submissions that have not been retired.
    double used_ns;       // The time of those that have.
    double since_barrier; // The work after the last barrier of the last submission of slices.
    double slice_ns;      // The longest stretch between barriers in the last submission.
    uint64_t started_at;  // When the oldest submission could begin...
    double other_used_ns; // ...and the other queue's `used_ns` at that time.
};

struct watchdog {
    uint32_t heartbeat;
    uint64_t beat_at, acknowledged_at;
    struct job *candidate; // It has been ordered to stop, to see whether it is the one that runs.
    uint64_t review_at;    // When that is decided.
    uint32_t candidates_tried;
};

// What the scheduler knows of a stream that has lately had a job with merge points.
struct sharer {
    struct link link;
    uint64_t tag;         // Of the last such job, which the next four describe.
    struct hash key;      // Of its first point.
    double job_ns;        // Its estimate...
    double weights_ns;    // ...and that of its points alone, which is what merging can save.
    uint64_t finished_at; // Or 0.
    bool has_company;     // Another stream's began with the same point, and merging saves much.
    bool is_prompt;       // It followed the one before it closely.
    bool waits;           // It is held back for a stream that is about to send its next.
    bool has_waited, was_merged;
    uint32_t backoff, jobs_to_skip; // After waits that brought no merge, some jobs do not wait.
};

struct scheduler {
    struct environment *env;
    struct memory *memory;
    struct jobs *jobs;
    struct policy policy;
    struct device_queue queues[QUEUE_COUNT];
    struct watchdog watchdog;

    struct work_queue submit_thread; // Encodes and submits the batches of a burst.
    uint64_t burst;                  // How many short jobs have lately come close together.
    struct encode_thread encoders[VYRE_MAX_ENCODE_THREADS];
    uint32_t encoder_count;

    uint64_t light_job_follows; // The last batch that a light stream's long job has waited for.
    struct list sharers;
    uint64_t waits_end_at; // When a sharer may next stop waiting, or NEVER.
    struct list merges;    // Those that are under way, or on the device.

    uint64_t submissions, stages, interleaved, device_ns;
    uint64_t samples, jobs_started;
};

struct scheduled_stream {
    struct stream base;
    struct scheduler *scheduler;
    struct share share;
    bool next_is_short; // Its next job is short...
    double short_ns;    // ...and has this estimate.

    // All its unfinished parts are in one queue, so that barriers can order them.
    enum queue_id queue;
    uint32_t parts;
    uint32_t followers; // Its short jobs in the long queue since its last long one.

    uint64_t swap_waited_ns; // What its credit has paid for so far.

    struct command_span *last_span; // The end of its chain...
    uint64_t last_span_in;          // ...in the stage with this number, over all submissions.

    struct sharer sharer;
    struct merge *merge;      // Its next job's rows are in this one, and have yet to come back.
    struct merged_part *part; // Only while a submission with merges is being made.
};

static inline struct scheduled_stream *stream_of(const struct job *job) {
    return OWNER(job->stream, struct scheduled_stream, base);
}

static inline uint64_t queue_depth(const struct device_queue *queue) {
    return queue->issued - queue->retired;
}

static inline struct submission *queue_at(struct device_queue *queue, uint64_t serial) {
    return &queue->submissions[serial % VYRE_QUEUE_DEPTH];
}

static inline struct submission *queue_oldest(struct device_queue *queue) {
    return queue_depth(queue) ? queue_at(queue, queue->retired + 1) : NULL;
}

// Whether its oldest submission was sent before the other queue's. In a tie, short went first.
static inline bool queue_is_ahead(struct device_queue *queue) {
    const struct submission *own = queue_oldest(queue), *other = queue_oldest(queue->other);
    return own && (!other || own->sent_at < other->sent_at ||
                   (own->sent_at == other->sent_at && queue->id == QUEUE_SHORT));
}

// By its estimates. It is negative if they were too low.
static inline double queue_time_left(const struct device_queue *queue) {
    return queue->pending_ns - (double)(queue->scheduler->env->now - queue->started_at);
}

static inline void queue_restart_clock(struct device_queue *queue) {
    queue->started_at = queue->scheduler->env->now;
    queue->other_used_ns = queue->other->used_ns;
}

static inline bool has_two_queues(const struct scheduler *scheduler) {
    return scheduler->env->properties->can & VYRE_CAN_SECOND_QUEUE;
}

// --- What the loop calls: lifecycle.c, streams.c, retire.c, issue.c, watchdog.c and progress.c

// `scheduler` starts zeroed, and is to be destroyed even if this fails.
vyre_status scheduler_start(struct scheduler *scheduler, struct memory *memory, struct jobs *jobs,
                            struct vyre_error *error);
void scheduler_stop_threads(struct scheduler *scheduler);
void scheduler_destroy(struct scheduler *scheduler);

// `account` is the share of the compile queue's account. Returns NULL if memory ran out.
struct stream *scheduler_add_stream(struct scheduler *scheduler,
                                    struct compile_queue *compile_queue, struct share *account,
                                    const struct stream_params *params);

// The steps of a loop iteration, in order. The first fails only if the device is lost.
vyre_status scheduler_retire(struct scheduler *scheduler, struct vyre_error *error);
void scheduler_run_streams(struct scheduler *scheduler);
void scheduler_issue(struct scheduler *scheduler);
uint64_t watchdog_check(struct scheduler *scheduler); // Returns when it is next due, or NEVER.

// Whether some submission, or a wait for company, is so near its end that the loop should spin.
bool scheduler_expects_completion(const struct scheduler *scheduler);
// Before the loop sleeps: has it woken when a submission finishes.
void scheduler_watch_queues(struct scheduler *scheduler);
struct progress scheduler_progress(struct scheduler *scheduler);

// --- streams.c

// Prepares the stream's next job, and tells the policy which queue that needs.
void stream_reschedule(struct scheduled_stream *stream);
void stream_timed_out(struct stream *stream);
// The stream whose work should go to this queue next, or NULL.
struct scheduled_stream *queue_pick(struct device_queue *queue);
struct slicing stream_slicing(const struct scheduled_stream *stream);

// Whether a command can go among other streams', as it is. This notes its time.
static inline bool command_is_whole(struct command *command, const struct slicing *slicing) {
    return command_plan(command) <= (double)slicing->slice_ns && command->estimate->known &&
           !command->repeat_if;
}

// --- submission.c

struct submission *submission_begin(struct device_queue *queue, enum submission_kind kind);
// What is added from now on is encoded after all that has been so far.
void submission_begin_stage(struct submission *submission);
// Adds commands that are to be encoded after the stream's earlier ones. With no stream, they make
// up a stage of their own.
void submission_add_span(struct submission *submission, struct scheduled_stream *stream,
                         struct command_span span);
// Says that it holds the stream's next job up to `to`, and charges the stream for that.
void submission_add_part(struct submission *submission, struct scheduled_stream *stream,
                         struct position to, double estimate);
// Counts it as sent. From then on, any thread may encode it and hand it to the driver.
void submission_end(struct submission *submission);
void submission_encode(struct submission *submission, unsigned thread);

// --- batch.c, slices.c, interleave.c and merged_submission.c. Each sends one submission, if it
// can.

bool issue_batch(struct scheduler *scheduler);

#define WHOLE_JOB UINT32_MAX
// For a stream that the long queue may take. It stops before the command `until` of its next job.
bool issue_slices(struct scheduled_stream *stream, uint32_t until);

enum issue_result { ISSUE_NOTHING, ISSUE_MUST_WAIT, ISSUE_SENT };
// Both start from the stream that the policy has picked.
enum issue_result issue_interleaved(struct scheduled_stream *first);
// With ISSUE_NOTHING it may lower `until`, which the stream should then not pass by itself.
enum issue_result issue_merged(struct scheduled_stream *first, uint32_t *until);

// Whether the long queue has room for more slices.
bool slices_have_room(const struct device_queue *queue, const struct slicing *slicing);
// For a submission that is encoded afresh: an idle thread, or NULL if it must wait for one.
struct encode_thread *encoder_find(struct scheduler *scheduler, const struct slicing *slicing);
void encoder_start(struct encode_thread *encoder, struct submission *submission);

// --- sharers.c

// Call it whenever the stream's jobs move on. `job` is the one that is ready, or NULL.
void sharer_update(struct scheduled_stream *stream, const struct job *job);
// Holds back the jobs that would soon have company, and lets the others go.
void sharers_review(struct scheduler *scheduler);
// The first merge point of the stream's next job that has not been begun at `at`, or NULL.
const struct merge_point *sharer_point(const struct scheduled_stream *stream, struct position at);
// Whether it is a light client, and not one of those that keep the device busy together.
static inline bool sharer_is_light(const struct scheduled_stream *stream) {
    return policy_is_light(&stream->share) &&
           !(stream->sharer.is_prompt && stream->sharer.has_company);
}

// A light client has the device to itself, but for others like it.
static inline bool may_accompany(const struct scheduled_stream *stream,
                                 const struct scheduled_stream *first) {
    return !sharer_is_light(first) || sharer_is_light(stream);
}

// --- profiling.c: for a submission that has a profile

void profiled_encode(struct submission *submission, struct vyre_encoder *encoder);
void profiled_retire(const struct submission *submission);

// For a queue's oldest submission, when it has finished.
void watchdog_release(struct scheduler *scheduler, const struct submission *submission);
