// A job on its way: tasks in a recording, commands in a script, parts in a lane's submissions.
#pragma once

#include "daemon/engine/plans.h"
#include "vulkan/encoder.h"
#include "vulkan/heap.h"

// --- recording.c and check.c

struct touch {
    struct vyre_buffer *buffer; // Holds a reference.
    uint64_t offset, size;
    uint32_t param;
    bool read, written;
    bool replaced; // Every byte is written.
};

struct task {
    struct vyre_task is; // Its arrays are the recording's.
    struct plan *plan;
    struct touch *touches;
    uint32_t touch_count;
    bool leased; // The account pays for its plan.
};

// Every job's tasks are kept as one of these, though most are played only once.
struct vyre_recording {
    uint32_t refs;
    struct vyre_account *account;
    uint64_t charged;
    struct task *tasks;
    struct touch *touches;
    size_t task_count, touch_count, slot_count;
    size_t tasks_ready; // These first ones have their pipelines.

    // For one that is replayed.
    uint64_t stream_id; // Never 0.
    const struct vyre_error *error;
    struct list scripts; // Those that no job has.
    uint32_t script_count;
};

// Checks what can be checked without a copy.
vyre_status check_tasks(const struct vyre_task *tasks, size_t count, size_t slot_count,
                        struct vyre_error *error);
vyre_status check_overlaps(struct vyre_recording *recording, struct vyre_error *error);

// If the tasks are `faulty`, it keeps only what they touch.
vyre_status recording_create(struct vyre_account *account, const struct vyre_task *tasks,
                             size_t count, bool faulty, struct vyre_recording **out,
                             struct vyre_error *error);
// Asks for its plans, pays for each that has been made, and asks for their pipelines. A plan is
// free until then, so once begun this is repeated after every chore, or the plans are dropped.
vyre_status recording_poll(struct vyre_recording *recording, struct vyre_error *error);
void recording_drop_plans(struct vyre_recording *recording); // It must have no script.

static inline bool recording_is_ready(const struct vyre_recording *recording) {
    return recording->tasks_ready == recording->task_count;
}

// --- script.c and clip.c

struct cue {
    struct vyre_command command;
    const struct task *task;
    struct pace *pace;
    struct pace *scales; // What `pace` is chosen from for each play, or NULL.
    double woven_ns;     // Its estimate, for a weaver, which may not look at the pace.
    bool loops;          // So it can be stopped, and its time may depend on the data.
    // The last cue of a repeat copies a word to this place. Unless it is 0, `back_to` comes next.
    uint32_t back_to;
    const void *flag;
};

// Cues first..end, recorded once.
struct clip {
    struct link link;
    uint32_t first, end;
    uint64_t slice_ns;
    struct vyre_encoder encoder;
};

// A recording's commands, with the memory for one play at a time.
struct script {
    struct link link;
    struct vyre_recording *recording;
    uint64_t charged;
    bool written; // Until then it is still gathering its memory.

    struct cue *cues;
    struct vyre_range *ranges;
    uint32_t *constants; // Of the launches that have checks, which differ from task to task.
    uint64_t constant_count;
    uint32_t cue_count, launch_count;
    bool loops, has_checks;
    uint32_t order; // A copy of that control word, which is slow to read.

    struct vyre_chunk *arguments; // The control block, then each task's scalars.
    struct vyre_chunk *transfer;  // What is read, then what is written.
    struct vyre_buffer **scratch; // The first `scratch_held` of `scratch_count` are set.
    uint64_t *scratch_bytes;      // What it needs of each.
    uint32_t scratch_count, scratch_held;
    uint64_t argument_bytes, transfer_bytes, read_bytes;

    struct list clips;
    uint64_t clipped_cues;
};

// Measures the recording, whose plans are ready, and charges for it.
vyre_status script_create(struct vyre_recording *recording, struct script **out,
                          struct vyre_error *error);
// Once it has its memory.
vyre_status script_write(struct script *script, struct vyre_error *error);
// Before each play.
void script_load(struct script *script, const vyre_cell *slots);
void script_destroy(struct script *script);

// These are for a script whose kernels poll, and work while it runs.
void script_set_cancel(struct script *script, bool cancel);
// Its echo changes when one of its kernels sees a new number. 0 ends the calls.
void script_call(struct script *script, uint32_t number);
uint32_t script_echo(const struct script *script);
uint32_t script_status(const struct script *script);
// While the device has none of its commands: the error of the check that failed, if one did.
vyre_status script_failed_check(const struct script *script, struct vyre_error *error);

// How work is to be cut.
struct cut {
    uint64_t slice_ns; // Between barriers.
    uint64_t turn_ns;  // In one submission.
    bool alone;
};

// Records part of a cue, after a barrier if the work since the last one would outgrow a slice.
void cue_encode(struct vyre_encoder *encoder, const struct cue *cue, uint64_t first, uint64_t units,
                uint64_t slice_ns, double *since_barrier);
// A clip that starts at this cue and suits the cut, and its time; NULL to record the cues afresh.
const struct clip *script_clip(struct script *script, uint32_t first, const struct cut *cut,
                               double *ns);
// While the device has none of them: drops the clips if there is no room for more, or if `all`.
void script_drop_clips(struct script *script, bool all);

// --- job.c, prepare.c and staging.c

enum job_kind { JOB_PLAY, JOB_COMPILE, JOB_EXPLAIN, JOB_CREATE };

struct position {
    uint32_t cue;
    uint64_t unit;
};

struct job {
    struct link link;
    struct vyre_stream *stream;
    enum job_kind kind;
    uint64_t tag, heard, charged;
    bool silent; // The engine's own: it has no completion.

    struct vyre_recording *recording;
    struct vyre_buffer *buffer; // That it creates.
    char *text;                 // Its explanation...
    struct chore *explainer;    // ...or the chore that is writing it.
    bool with_code;

    // Parts on the device, errands and chores. It ends only when there are none.
    uint32_t holds;
    bool awaits_room; // Its plans did not fit beside the jobs ahead of it.
    bool errand_done; // Its import or explanation has been tried.
    enum { UNSTAGED, STAGED_IN, STAGED_OUT } staging;
    struct script *script;
    bool ready, started, is_short;
    struct position at;
    bool undecided; // It has sent the last cue of a repeat, and has yet to look at the flag.

    const struct vyre_error *error;
    uint64_t queued_at, waiting_since, queue_ns, compile_ns;
    uint64_t device_ns;
    vyre_cell slots[];
};

// It takes over the caller's reference to the recording, which may be NULL, even if it fails.
vyre_status job_create(struct vyre_stream *stream, enum job_kind kind,
                       struct vyre_recording *recording, size_t slot_count, struct job **out,
                       struct vyre_error *error);
// Keeps the first failure, and stops the job's kernels.
void job_fail(struct job *job, const struct vyre_error *error);
// Fails it if its kernels say that they were stopped.
void job_check_stopped(struct job *job);
// Fails it if one of its programs' checks did not hold.
void job_check_conditions(struct job *job);
// Once an undecided job has nothing on the device: sends it round again, or lets it go on.
void job_decide(struct job *job);
// False if it reads what a failed job should have written. If it is its stream's first, it fails.
bool job_check_inputs(struct job *job);
// For the first job of a stream, once it holds nothing: reports it and destroys it.
void job_finish(struct job *job);

// Gathers what it needs for the device. False if it must wait, or has failed.
bool job_prepare(struct job *job);
bool job_explain(struct job *job);
void job_abandon_explanation(struct job *job);

// Copy what the job uses of staged buffers. Each is false until that is done.
bool job_stage_in(struct job *job);
bool job_stage_out(struct job *job);
void job_unstage(struct job *job);
